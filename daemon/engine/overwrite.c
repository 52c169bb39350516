#include "engine/overwrite.h"

#include <inttypes.h>

#include "engine/await.h"
#include "engine/growth.h"

/* Where in the vector a write's rows go. They must be rows of its own kind, and all exist. */
static gpuc_status rows_locate(struct task *task, const struct params *params,
                               const gpuc_type *type, struct range *range)
{
    const char *name = params->name.spelling;
    uint64_t n_rows;

    if (params->offset.given)
        return error_set(task->err, GPUC_E_INVALID,
                         "a write with a type takes 'row', and not 'offset'");
    if (!count_rows(type, &params->type, &n_rows))
        return error_set(
            task->err, GPUC_E_TYPE, "cannot write %s to rows of '%s', which is %s%s",
            type_text(&params->type).text, name, type_text(type).text,
            type->record && !type_same_items(type, &params->type) ? " with other fields" : "");

    /* A row before the first wraps round to a number that is too large. */
    uint64_t length = type->shape[0],
             row = (uint64_t)params->row.value + (params->row.value < 0 ? length : 0);
    if (row > length || n_rows > length - row)
        return error_set(task->err, GPUC_E_RANGE,
                         "cannot write %" PRIu64 " row%s at row %" PRId64
                         " of '%s', which has %" PRIu64,
                         n_rows, n_rows == 1 ? "" : "s", params->row.value, name, length);
    *range = (struct range){ row * type_row_bytes(type), type_bytes(&params->type) };
    if (maybe_or(params->size, range->size_bytes) != range->size_bytes)
        return error_set(task->err, GPUC_E_INVALID, "'size' is not that of %s",
                         type_text(&params->type).text);
    return GPUC_OK;
}

static gpuc_status bytes_locate(struct task *task, const struct params *params,
                                const gpuc_type *type, struct range *range)
{
    if (params->row.given)
        return error_set(task->err, GPUC_E_INVALID, "'row' needs 'dtype' and 'shape'");
    range->offset = maybe_or(params->offset, 0);

    gpuc_status st = source_measure(task, params, &range->size_bytes);
    return st == GPUC_OK ? range_check(range->offset, range->size_bytes, type_bytes(type),
                                       "the vector", task->err)
                         : st;
}

/* The copy is left to write_apply, so that only the device can fail once bytes start to change. */
gpuc_status change_overwrite(struct write *write, const struct params *params)
{
    struct task *task = write->txn.task;
    struct range range;

    gpuc_status st = draft_derive(write, params, ACCESS_WRITE);
    if (st == GPUC_OK)
        st = (params->dtype ? rows_locate : bytes_locate)(task, params, &draft_of(write)->type,
                                                          &range);
    if (st == GPUC_OK)
        st = source_from_request(task, params, range.size_bytes, &write->overwrite);
    if (st == GPUC_OK)
        st = txn_overwrite(&write->txn, write->slot,
                           &(struct overwrite){ range.offset, range.size_bytes, .alone = true });
    if (st != GPUC_OK)
        return st;

    write->overwrite_address = hold_address(&draft_of(write)->hold) + range.offset;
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
