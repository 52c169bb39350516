/* An eval's end: its assignments go into the draft, and its results to the client. */
#include <stdlib.h>

#include "engine/eval_op.h"

static task_step result_next;

static const struct plan_value *result_in_hand(const struct eval *op)
{
    return &op->stage->results[op->n_answered];
}

static gpuc_status result_answer(struct task *task, const void *data, uint64_t handle)
{
    struct eval *op = task->op;
    const gpuc_type *type = &result_in_hand(op)->type;
    gpuc_status st =
        op->answers->value(task, type, (struct portion){ type_bytes(type), data, handle });

    op->n_answered++;
    return st == GPUC_OK ? task_then(task, result_next) : st;
}

static gpuc_status result_answer_fetched(struct task *task)
{
    return result_answer(task, task->slice.host, 0);
}

static gpuc_status result_answer_handle(struct task *task, struct block *block)
{
    struct lease *handle;
    gpuc_status st =
        lease_new_handle(task, block, 0, type_bytes(&result_in_hand(task->op)->type), &handle);

    return st == GPUC_OK ? result_answer(task, NULL, handle->id) : st;
}

/* A result in host memory that the reply has no room for goes to the device, to get a handle. */
static gpuc_status spill_answer(struct task *task)
{
    struct eval *op = task->op;
    gpuc_status st = result_answer_handle(task, op->scratch.block);

    hold_release(&op->scratch);
    return st;
}

static gpuc_status spill_copy(struct task *task)
{
    struct eval *op = task->op;

    return transfer_in(task, hold_address(&op->scratch), spill_answer);
}

static gpuc_status spill_acquire(struct task *task)
{
    struct eval *op = task->op;

    return task_acquire(task, task->transfer.size_bytes, task->caller->quota, &op->scratch,
                        spill_copy);
}

/* Before a wait for a slice, which only a task that holds none may do. */
static gpuc_status eval_give_slices(struct eval *op)
{
    for (size_t i = 0; i < op->n_buffers; i++) {
        struct buffer *buffer = op->buffers[i];
        uint64_t size_bytes = op->stage->buffers[i].size_bytes;

        if (!buffer->slice.extent)
            continue;
        buffer->copy = malloc(size_bytes + 1);
        if (!buffer->copy)
            return error_no_memory(op->task->err);
        buffer->host = memcpy(buffer->copy, buffer->slice.host, size_bytes);
        bounce_give(&task_store(op->task)->bounce, &buffer->slice);
    }
    return GPUC_OK;
}

static const void *result_on_host(const struct eval *op, const struct plan_value *value)
{
    return value->data ? value->data : op->buffers[value->buffer]->host;
}

static gpuc_status result_next(struct task *task)
{
    struct eval *op = task->op;

    if (op->n_answered == op->stage->n_results)
        return task_then(task, txn_commit);

    const struct plan_value *value = result_in_hand(op);
    uint64_t size_bytes = type_bytes(&value->type);
    if (size_bytes == 0)
        return result_answer(task, "", 0);

    const void *host = result_on_host(op, value);
    bool is_inline = transfer_admit_inline(task, size_bytes, op->evaluation.max_inline);
    if (host && is_inline)
        return result_answer(task, host, 0);
    if (!host && !is_inline)
        return result_answer_handle(task, op->buffers[value->buffer]->block);

    gpuc_status st = eval_give_slices(op);
    if (st != GPUC_OK)
        return st;
    if (is_inline)
        return transfer_out_inline(task, op->buffers[value->buffer]->block->address, size_bytes,
                                   result_answer_fetched);

    struct source source = { .bytes = { true, result_on_host(op, value), size_bytes } };
    return transfer_prepare(task, &source, size_bytes, spill_acquire);
}

static gpuc_status eval_assign(struct eval *op, const struct plan_assignment *assignment)
{
    struct task *task = op->task;
    struct slot *slot = op->referents[assignment->symbol].slot;
    uint16_t buffer = assignment->value.buffer;

    gpuc_status st =
        txn_replace(task->txn, slot, &assignment->value.type, op->evaluation.attributes);
    if (st == GPUC_OK && buffer != IR_NONE)
        st = vector_set_block(slot->update.after, op->buffers[buffer]->block, task->err);
    return st;
}

gpuc_status eval_conclude(struct task *task)
{
    struct eval *op = task->op;
    gpuc_status st = GPUC_OK;

    for (size_t i = 0; st == GPUC_OK && i < op->stage->n_assignments; i++)
        st = eval_assign(op, &op->stage->assignments[i]);
    if (st != GPUC_OK)
        return st;

    for (size_t i = 0; i < op->n_symbols; i++)
        if (op->symbols[i].assigned || op->symbols[i].in_place)
            op->answers->assigned(task, op->symbols[i].identifier,
                                  op->referents[i].slot->update.after->version);
    st = op->answers->count(task, op->stage->n_results);
    return st == GPUC_OK ? task_then(task, result_next) : st;
}
