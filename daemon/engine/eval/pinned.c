#include "engine/eval/pinned.h"

#include "wire/limits.h"

gpuc_status value_room_open(struct value_room *room, struct task *task, const struct params *params)
{
    uint64_t offset = params->buffer_offset.value, address;

    *room = (struct value_room){ 0 };
    if (params->buffer.given != params->size.given)
        return error_set(task->err, GPUC_E_INVALID, "'size' and 'buffer' go together");
    if (!params->buffer.given)
        return GPUC_OK;

    gpuc_status st = buffer_address(task, params, params->size.value, &address);
    if (st == GPUC_OK)
        *room = (struct value_room){ address - offset, offset, offset + params->size.value };
    return st;
}

struct maybe value_room_take(struct value_room *room, uint64_t size_bytes)
{
    uint64_t offset = round_up(room->next_offset, IR_BUFFER_ALIGN);

    if (offset >= room->end_offset || size_bytes > room->end_offset - offset)
        return (struct maybe){ 0 };
    room->next_offset = offset + size_bytes;
    return (struct maybe){ true, offset };
}

gpuc_status pinned_array_find(struct task *task, const struct binding *binding, uint64_t *address)
{
    struct params place = { .buffer = binding->buffer, .buffer_offset = binding->buffer_offset };

    return buffer_address(task, &place, type_bytes(&binding->operand.type), address);
}

/* Whether it visits neighbouring elements one after another, and each of them once. */
static bool access_is_in_order(const struct ir_tree *tree, const struct ir_access *access)
{
    int64_t stride = tree->ndim ? access->strides[tree->ndim - 1] : 1;

    if (access->unaligned || stride <= 0 || stride > (int64_t)sizeof(uint64_t))
        return false;
    for (uint32_t axis = tree->ndim; axis-- > 0; stride *= (int64_t)tree->shape[axis])
        if (access->strides[axis] != stride)
            return false;
    return true;
}

bool pinned_suits(const struct plan_stage *stage, size_t index)
{
    const struct plan_buffer *buffer = &stage->buffers[index];
    size_t n_uses = 0;

    /* A copy engine is the better way for more, since it leaves the multiprocessors to others. */
    if (!stage->last || buffer->size_bytes > WIRE_INLINE_BYTES)
        return false;
    for (size_t i = 0; i < stage->ir.n_steps; i++) {
        const struct ir_step *step = &stage->ir.steps[i];
        bool is_one_pass = step->kind == IR_STEP_MAP ||
                           (step->kind == IR_STEP_REDUCE && buffer->role == PLAN_OPERAND);

        for (size_t k = 0; k < IR_MAX_SPANS; k++)
            if ((step->inputs[k].n_items && step->inputs[k].buffer == index) ||
                (step->outputs[k].n_items && step->outputs[k].buffer == index))
                return false;
        for (size_t k = 0; k < step->tree.n_accesses; k++) {
            const struct ir_access *access = &step->tree.accesses[k];

            if (access->buffer == index &&
                (n_uses++ || !is_one_pass || !access_is_in_order(&step->tree, access)))
                return false;
        }
    }
    for (size_t i = 0; buffer->role == PLAN_OPERAND && i < stage->n_results; i++)
        if (stage->results[i].buffer == index)
            return false;
    return n_uses == 1;
}
