/* The changes behind a raw pointer: exposing a vector's memory, and committing writes to it. */
#include <inttypes.h>

#include "engine/write_op.h"

static gpuc_status map_answer(struct task *task)
{
    struct write *op = task->op;
    struct block *block = write_draft(op)->hold.block;
    struct lease *mapping;

    gpuc_status st =
        heap_expose(&task_store(task)->heap, block, write_draft(op)->hold.quota, task->err);
    if (st == GPUC_OK)
        st = lease_new_mapping(task, block, &mapping);
    if (st == GPUC_OK)
        st = op->answer(task, write_draft(op), mapping);
    return st == GPUC_OK ? task_then(task, write_advance) : st;
}

/* A mapper sees the whole allocation, and the rest of it may hold another user's bytes. */
static gpuc_status map_zero_rest(struct task *task)
{
    struct write *op = task->op;
    const struct block *block = write_draft(op)->hold.block;

    return task_move(task, JOB_ZERO, block->address + op->kept_bytes, 0,
                     block->allocation->memory.size_bytes - op->kept_bytes, map_answer);
}

gpuc_status map_begin(struct task *task)
{
    struct write *op = task->op;
    int64_t map_gid = task_engine(task)->map_gid;

    if (map_gid >= 0 && !access_in_group(&task->caller->who, (gid_t)map_gid))
        return error_set(task->err, GPUC_E_DENIED, "only group %" PRId64 " may map vectors here",
                         map_gid);

    gpuc_status st = write_derive(task, ACCESS_READ | ACCESS_WRITE);
    if (st != GPUC_OK)
        return st;

    struct vector *draft = write_draft(op);
    const struct block *block = draft->hold.block;
    if (vector_is_exposed(draft))
        return task_then(task, map_answer);
    if (block && block->allocation->kind == ALLOCATION_WHOLE)
        return task_then(task, map_zero_rest);

    op->then = map_zero_rest;
    return task_acquire_whole(task, max_u64(draft->capacity * type_row_bytes(&draft->type), 1),
                              draft->hold.quota, &op->fresh, write_move);
}

gpuc_status commit_mapped_begin(struct task *task)
{
    struct write *op = task->op;
    const struct change *change = op->change;

    gpuc_status st = write_draft(op) ? write_derive(task, ACCESS_WRITE) : GPUC_OK;
    if (st != GPUC_OK)
        return st;

    struct vector *draft = write_draft(op);
    if (!draft || !vector_is_exposed(draft) ||
        draft->hold.block->allocation->id != change->allocation.value)
        return error_set(task->err, GPUC_E_CHANGED,
                         "'%s' has been replaced, moved or removed since it was mapped",
                         change->name.spelling);

    if (change->length.given) {
        st = rows_check(task, &change->name, &draft->type, change->length.value);
        if (st != GPUC_OK)
            return st;
        if (change->length.value > draft->capacity)
            return error_set(task->err, GPUC_E_RANGE,
                             "'%s' has a capacity of %" PRIu64 " rows, not %" PRIu64,
                             change->name.spelling, draft->capacity, change->length.value);
        draft->type.shape[0] = change->length.value;
    }
    op->slot->overwritten = true;
    txn_new_version(task->txn, op->slot);
    return task_then(task, write_done);
}
