/* The changes that set a vector's elements: create, put, and a write in place. */
#include <inttypes.h>

#include "engine/write_op.h"

static gpuc_status draft_acquire(struct task *task, task_step *next)
{
    struct vector *draft = write_draft(task->op);

    return task_acquire(task, draft->capacity * type_row_bytes(&draft->type), draft->hold.quota,
                        &draft->hold, next);
}

static gpuc_status create_zero(struct task *task)
{
    struct vector *draft = write_draft(task->op);

    return task_move(task, JOB_ZERO, hold_address(&draft->hold), 0, type_bytes(&draft->type),
                     write_done);
}

gpuc_status create_begin(struct task *task)
{
    struct write *op = task->op;
    const struct change *change = op->change;
    uint64_t capacity = maybe_or(change->capacity, type_rows(&change->type));
    gpuc_status st = GPUC_OK;

    if (write_draft(op) && !change->if_version.given)
        return error_set(task->err, GPUC_E_EXISTS, "'%s' already exists", change->name.spelling);
    if (capacity < type_rows(&change->type))
        return error_set(task->err, GPUC_E_RANGE, "a capacity of %" PRIu64 " rows cannot hold %s",
                         capacity, type_text(&change->type).text);
    if (change->capacity.given)
        st = rows_check(task, &change->name, &change->type, capacity);
    if (st == GPUC_OK)
        st = txn_replace(task->txn, op->slot, &change->type, change->attributes);
    if (st != GPUC_OK)
        return st;

    write_draft(op)->capacity = capacity;
    return draft_acquire(task, create_zero);
}

static gpuc_status put_copy(struct task *task)
{
    return transfer_in(task, hold_address(&write_draft(task->op)->hold), write_done);
}

static gpuc_status put_acquire(struct task *task)
{
    return draft_acquire(task, put_copy);
}

gpuc_status put_begin(struct task *task)
{
    struct write *op = task->op;
    const struct change *change = op->change;
    uint64_t size_bytes = type_bytes(&change->type);
    struct block *block;

    gpuc_status st = txn_replace(task->txn, op->slot, &change->type, change->attributes);
    if (st != GPUC_OK)
        return st;
    if (!change->source.upload.given)
        return transfer_prepare(task, &change->source, size_bytes, put_acquire);

    st = source_spend_upload(task, &change->source, size_bytes, &block);
    if (st == GPUC_OK)
        st = vector_set_block(write_draft(op), block, task->err);
    return st == GPUC_OK ? task_then(task, write_done) : st;
}

/* The answer comes first, so that only the device can fail once the bytes start to change. */
static gpuc_status overwrite_copy(struct task *task)
{
    struct write *op = task->op;
    uint64_t to = hold_address(&write_draft(op)->hold) + maybe_or(op->change->offset, 0);

    txn_new_version(task->txn, op->slot);

    gpuc_status st = op->answer(task, write_draft(op), NULL);
    if (st == GPUC_OK && task->transfer.size_bytes)
        st = txn_mark_dirty(task->txn, op->slot);
    return st == GPUC_OK ? transfer_in(task, to, write_advance) : st;
}

gpuc_status overwrite_begin(struct task *task)
{
    struct write *op = task->op;
    const struct change *change = op->change;
    uint64_t size_bytes;

    gpuc_status st = write_derive(task, ACCESS_WRITE);
    if (st == GPUC_OK)
        st = source_measure(task, &change->source, change->size, &size_bytes);
    if (st == GPUC_OK)
        st = range_check(maybe_or(change->offset, 0), size_bytes, op->kept_bytes, "the vector",
                         task->err);
    return st == GPUC_OK ? transfer_prepare(task, &change->source, size_bytes, overwrite_copy) : st;
}
