#include "engine/eval/workspace.h"

#include <stdlib.h>

#include "engine/await.h"
#include "engine/residence.h"
#include "engine/transfer.h"

enum {
    HOST_BYTES =
        64 << 10, /* An eval's kernels read this much across the link, and write as much. */
    /* Evals keep their slices while they queue, so they get only part of the bounce area. */
    ALL_HOST_BYTES = 4 << 20,
};

/* Count `size_bytes` in `*own_bytes`, if both the eval and the engine may keep that much more. */
static bool host_admit(struct workspace *space, uint64_t *own_bytes, uint64_t size_bytes)
{
    uint64_t *all_bytes = &task_engine(space->task)->eval_host_bytes;

    if (size_bytes > min_u64(HOST_BYTES - *own_bytes, ALL_HOST_BYTES - *all_bytes))
        return false;
    *own_bytes += size_bytes;
    *all_bytes += size_bytes;
    return true;
}

static bool is_inline_array(const struct scope *scope, size_t symbol)
{
    return scope->operands[symbol].kind == OPERAND_ARRAY && !scope->referents[symbol].slot &&
           scope->referents[symbol].binding->data;
}

gpuc_status workspace_open(struct workspace *space, struct scope *scope,
                           const struct params *params)
{
    struct task *task = scope->txn->task;
    uint64_t size_bytes = sizeof(struct ir_report);

    space->task = task;
    space->scope = scope;
    for (size_t i = 0; i < scope->n_symbols; i++) {
        if (is_inline_array(scope, i)) {
            scope->referents[i].offset = round_up(size_bytes, IR_BUFFER_ALIGN);
            size_bytes = scope->referents[i].offset + type_bytes(&scope->operands[i].type);
        }
    }

    bool stay_on_host = size_bytes == sizeof(struct ir_report) ||
                        host_admit(space, &space->host_bound_bytes, size_bytes);
    gpuc_status st = value_room_open(&space->room, task, params);
    if (st == GPUC_OK)
        st = await_block(task, stay_on_host ? 0 : size_bytes, task->caller->quota, &space->bound);
    if (st == GPUC_OK)
        st = await_slice(task, size_bytes);
    if (st != GPUC_OK)
        return st;

    for (size_t i = 0; i < scope->n_symbols; i++) {
        if (is_inline_array(scope, i)) {
            const struct referent *referent = &scope->referents[i];
            uint64_t array_bytes = type_bytes(&scope->operands[i].type);

            memcpy(task->slice.host + referent->offset, referent->binding->data, array_bytes);
            traffic_count_up(task, ROAD_INLINE, array_bytes);
            scope->operands[i].in_host_memory = stay_on_host;
        }
    }
    space->bound_address = task->slice.address;
    if (stay_on_host)
        return GPUC_OK;

    /* Large arrays go on to the device, so that a large slice is not held while the stages run. */
    space->bound_address = hold_address(&space->bound);
    st = await_copy(task, JOB_UPLOAD, space->bound_address, task->slice.address, size_bytes);
    return st == GPUC_OK ? await_slice(task, sizeof(struct ir_report)) : st;
}

static void buffer_release(struct workspace *space, struct eval_buffer *buffer)
{
    hold_release(&buffer->hold);
    bounce_give(&task_store(space->task)->bounce, &buffer->slice);
    free(buffer->copy);
    *buffer = (struct eval_buffer){ 0 };
}

void workspace_deinit(struct workspace *space)
{
    for (size_t i = 0; i < space->n_buffers; i++) {
        buffer_release(space, space->buffers[i]);
        free(space->buffers[i]);
    }
    free(space->buffers);
    free(space->addresses);
    hold_release(&space->bound);
    if (space->task)
        task_engine(space->task)->eval_host_bytes -=
            space->host_bound_bytes + space->host_result_bytes;
    *space = (struct workspace){ 0 };
}

uint64_t workspace_needed_bytes(const struct plan_stage *stage)
{
    uint64_t total_bytes = 0;

    for (const struct plan_buffer *buffer = stage->buffers;
         buffer < stage->buffers + stage->n_buffers; buffer++) {
        bool on_device = buffer->role == PLAN_DEVICE ||
                         (buffer->role == PLAN_RESULT && buffer->size_bytes > HOST_BYTES);

        if (on_device && !buffer->dead)
            total_bytes = min_u64(total_bytes + buffer->size_bytes, UINT64_C(1) << 62);
    }
    return total_bytes;
}

/* Waits, if the array is in pinned memory and has to be copied to the device. */
static gpuc_status leased_array_place(struct workspace *space, const struct plan_stage *stage,
                                      size_t index, const struct binding *binding)
{
    struct task *task = space->task;
    struct eval_buffer *buffer = space->buffers[index];
    uint64_t size_bytes = type_bytes(&binding->operand.type), *address = &space->addresses[index];
    struct lease *upload;
    uint64_t from;
    gpuc_status st;

    if (binding->upload.given) {
        st = upload_find_whole(task, binding->upload.value, size_bytes, &upload);
        if (st == GPUC_OK)
            st = await_resident(task, upload->hold.block);
        if (st == GPUC_OK) {
            buffer->block = upload->hold.block;
            *address = hold_address(&upload->hold);
        }
        return st;
    }

    st = pinned_array_find(task, binding, &from);
    if (st != GPUC_OK)
        return st;
    traffic_count_up(task, ROAD_PINNED, size_bytes);
    if (from % IR_BUFFER_ALIGN == 0 && pinned_suits(stage, index)) {
        space->pinned_bytes += size_bytes;
        *address = from;
        return GPUC_OK;
    }
    st = await_block(task, size_bytes, task->caller->quota, &buffer->hold);
    buffer->block = buffer->hold.block;
    *address = hold_address(&buffer->hold);
    return st == GPUC_OK ? await_copy(task, JOB_UPLOAD, *address, from, size_bytes) : st;
}

/* True if the kernel is to write this result straight into the request's `buffer`. */
static bool result_take_room(struct workspace *space, const struct plan_stage *stage, size_t index)
{
    uint64_t size_bytes = stage->buffers[index].size_bytes;
    struct maybe *offset = &space->buffers[index]->buffer_offset;

    if (space->room.end_offset && pinned_suits(stage, index))
        *offset = value_room_take(&space->room, size_bytes);
    if (offset->given)
        space->pinned_bytes += size_bytes;
    return offset->given;
}

/* Waits, if it takes device memory. */
static gpuc_status buffer_place(struct workspace *space, const struct plan_stage *stage,
                                size_t index, const struct params *params)
{
    struct task *task = space->task;
    const struct plan_buffer *planned = &stage->buffers[index];
    struct eval_buffer *buffer = space->buffers[index];
    uint64_t *address = &space->addresses[index];

    if (planned->role == PLAN_REPORT) {
        *address = task->slice.address;
    } else if (planned->role == PLAN_OPERAND) {
        const struct referent *referent = &space->scope->referents[planned->symbol];

        if (referent->slot) {
            buffer->block = referent->vector->hold.block;
            buffer->offset = referent->vector->hold.offset;
            *address = hold_address(&referent->vector->hold);
        } else if (referent->held) {
            buffer->block = referent->held;
            *address = block_address(referent->held, 0);
        } else if (!referent->binding->data) {
            return leased_array_place(space, stage, index, referent->binding);
        } else {
            buffer->host = referent->binding->data;
            *address = space->bound_address + referent->offset;
        }
    } else if (planned->role == PLAN_RESULT && result_take_room(space, stage, index)) {
        *address = space->room.buffer_address + buffer->buffer_offset.value;
    } else if (planned->role == PLAN_RESULT &&
               planned->size_bytes <= maybe_or(params->max_inline, UINT64_MAX) &&
               host_admit(space, &space->host_result_bytes, planned->size_bytes) &&
               bounce_try(&task_store(task)->bounce, planned->size_bytes, &buffer->slice)) {
        buffer->host = buffer->slice.host;
        *address = buffer->slice.address;
    } else {
        gpuc_status st = await_block(task, planned->dead ? 0 : planned->size_bytes,
                                     task->caller->quota, &buffer->hold);
        buffer->block = buffer->hold.block;
        *address = hold_address(&buffer->hold);
        return st;
    }
    return GPUC_OK;
}

gpuc_status workspace_fit(struct workspace *space, const struct plan_stage *stage,
                          const struct params *params)
{
    for (size_t i = 0; i < space->n_buffers; i++)
        if (stage->buffers[i].dead)
            buffer_release(space, space->buffers[i]);

    struct eval_buffer **buffers = reallocarray(space->buffers, stage->n_buffers, sizeof *buffers);
    if (buffers)
        space->buffers = buffers;
    uint64_t *addresses = reallocarray(space->addresses, stage->n_buffers, sizeof *addresses);
    if (addresses)
        space->addresses = addresses;
    if (!buffers || !addresses)
        return error_no_memory(space->task->err);

    gpuc_status st = GPUC_OK;
    for (size_t i = space->n_buffers; st == GPUC_OK && i < stage->n_buffers; i++) {
        buffers[i] = malloc(sizeof *buffers[i]);
        if (!buffers[i])
            return error_no_memory(space->task->err);

        *buffers[i] = (struct eval_buffer){ 0 };
        space->n_buffers++;
        st = buffer_place(space, stage, i, params);
    }
    return st;
}

gpuc_status workspace_give_slices(struct workspace *space, const struct plan_stage *stage)
{
    for (size_t i = 0; i < space->n_buffers; i++) {
        struct eval_buffer *buffer = space->buffers[i];
        uint64_t size_bytes = stage->buffers[i].size_bytes;

        if (!buffer->slice.extent)
            continue;
        buffer->copy = malloc(size_bytes + 1);
        if (!buffer->copy)
            return error_no_memory(space->task->err);
        buffer->host = memcpy(buffer->copy, buffer->slice.host, size_bytes);
        bounce_give(&task_store(space->task)->bounce, &buffer->slice);
    }
    return GPUC_OK;
}
