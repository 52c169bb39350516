#include "engine/overwrite.h"

#include "engine/await.h"
#include "engine/growth.h"

/* The copy is left to write_apply, so that only the device can fail once bytes start to change. */
gpuc_status change_overwrite(struct write *write, const struct params *params)
{
    struct task *task = write->txn.task;
    uint64_t offset = maybe_or(params->offset, 0), size_bytes;

    gpuc_status st = draft_derive(write, params, ACCESS_WRITE);
    if (st == GPUC_OK)
        st = source_measure(task, params, &size_bytes);
    if (st == GPUC_OK)
        st = range_check(offset, size_bytes, type_bytes(&draft_of(write)->type), "the vector",
                         task->err);
    if (st == GPUC_OK)
        st = source_from_request(task, params, size_bytes, &write->overwrite);
    if (st == GPUC_OK)
        st = txn_overwrite(&write->txn, write->slot,
                           &(struct overwrite){ offset, size_bytes, .alone = true });
    if (st != GPUC_OK)
        return st;

    write->overwrite_address = hold_address(&draft_of(write)->hold) + offset;
    txn_new_version(&write->txn, write->slot);
    return GPUC_OK;
}

gpuc_status change_resize(struct write *write, const struct params *params)
{
    gpuc_status st = draft_derive(write, params, ACCESS_WRITE);
    if (st == GPUC_OK)
        st = draft_grow(write, params, params->length.value, GROW_AHEAD);
    if (st != GPUC_OK)
        return st;

    struct vector *draft = draft_of(write);
    uint64_t old_bytes = type_bytes(&draft->type);
    uint64_t new_bytes = params->length.value * type_row_bytes(&draft->type);

    /* A later append writes over rows that are given up, and looks for no reader who has them. */
    if (new_bytes < old_bytes)
        st = undo_log_drop_tail(&write->txn.undo, draft, new_bytes, !write->txn.is_batch);
    else
        st = txn_extend(&write->txn, write->slot, new_bytes - old_bytes);
    if (st != GPUC_OK)
        return st;

    draft->type.shape[0] = params->length.value;
    txn_new_version(&write->txn, write->slot);
    return await_copy(write->txn.task, JOB_ZERO, hold_address(&draft->hold) + old_bytes, 0,
                      max_u64(new_bytes, old_bytes) - old_bytes);
}
