#include "engine/append.h"

#include "engine/attempt.h"
#include "engine/await.h"
#include "engine/growth.h"
#include "engine/put.h"
#include "engine/window.h"

enum { SHIFT_STEP_BYTES = 2 << 20 };

/* Taking over an upload, where there is no room to copy it */

/*
 * Waits. Moves bytes down by `gap_bytes`. A job's two ranges must not overlap, so it goes in steps
 * of the gap. Where those would be too many, it goes through the host, as the device is full.
 */
static gpuc_status bytes_shift_down(struct task *task, uint64_t to, uint64_t size_bytes,
                                    uint64_t gap_bytes)
{
    bool by_host = gap_bytes < SHIFT_STEP_BYTES;
    uint64_t step_bytes = by_host ? SHIFT_STEP_BYTES : gap_bytes;
    gpuc_status st = await_slice(task, by_host ? step_bytes : 0);

    for (uint64_t end = to + size_bytes; st == GPUC_OK && to < end; to += step_bytes) {
        uint64_t size = min_u64(step_bytes, end - to);

        if (task_should_end(task))
            st = task_refuse_cancelled(task);
        else if (!by_host)
            st = await_copy(task, JOB_COPY, to, to + gap_bytes, size);
        else if ((st = await_copy(task, JOB_READBACK, task->slice.address, to + gap_bytes, size)) ==
                 GPUC_OK)
            st = await_copy(task, JOB_UPLOAD, to, task->slice.address, size);
    }
    bounce_give(&task_store(task)->bounce, &task->slice);
    return st;
}

/*
 * Waits. Makes the upload's allocation the draft's next piece, and closes the gap between the last
 * row and that piece. That spoils the upload, so the request must have nothing left that could make
 * it run again.
 */
static gpuc_status draft_take_upload(struct write *write, struct lease *upload)
{
    struct task *task = write->txn.task;
    struct vector *draft = draft_of(write);
    struct block *piece = upload->hold.block;
    uint64_t piece_bytes = piece->allocation->memory.size_bytes;

    gpuc_status st = block_can_grow(draft->hold.block)
                         ? draft_fill_allocation(write)
                         : draft_move_to_whole(write, type_rows(&draft->type));
    if (st == GPUC_OK)
        st = quota_check(draft->hold.quota, RESOURCE_DEVICE_BYTES,
                         piece_bytes -
                             (upload->hold.quota == draft->hold.quota ? piece->size_bytes : 0),
                         task->err);
    if (st != GPUC_OK)
        return st;

    uint64_t end = draft->hold.offset + type_bytes(&draft->type);
    uint64_t gap_bytes = draft->hold.block->size_bytes - end;
    heap_resize(piece, piece_bytes);
    st = draft_add_piece(write, piece);
    if (st != GPUC_OK || !gap_bytes)
        return st;

    upload->spoiled = true;
    attempt_forget_shortage(task);
    return bytes_shift_down(task, block_address(draft->hold.block, end), upload->size_bytes,
                            gap_bytes);
}

/* The request's upload, if it could become a piece. A program's value may be a handle on it. */
static struct lease *upload_to_take(const struct write *write, const struct params *params)
{
    if (!params->upload.given || params->keep.given || write->txn.is_batch)
        return NULL;

    struct lease *upload = lease_lookup(write->txn.task->caller, params->upload.value);
    const struct block *block = upload->hold.block;
    return block_can_grow(block) && LIST_EMPTY(&block->readers) ? upload : NULL;
}

/* Appending */

/* Leave out the source's first bytes. */
static void source_skip(struct source *source, uint64_t size_bytes)
{
    if (source->bytes)
        source->bytes = (const char *)source->bytes + size_bytes;
    else
        source->address += size_bytes;
    source->size_bytes -= size_bytes;
}

/* Waits. Adds the request's `n_new` rows to the draft. */
static gpuc_status draft_append(struct write *write, const struct params *params, uint64_t n_new)
{
    struct task *task = write->txn.task;
    struct vector *draft = draft_of(write);
    uint64_t n_old = type_rows(&draft->type), keep = maybe_or(params->keep, UINT64_MAX);
    struct source source;

    gpuc_status st = source_from_request(task, params, type_bytes(&params->type), &source);
    if (st == GPUC_OK)
        st = rows_check(task, &params->name, &draft->type, n_old + n_new);
    if (st != GPUC_OK)
        return st;
    if (n_old + n_new > UINT64_MAX - draft->first_row)
        return error_set(task->err, GPUC_E_RANGE, "'%s' has had too many rows to count",
                         params->name.spelling);

    if (n_new > keep) {
        source_skip(&source, (n_new - keep) * type_row_bytes(&draft->type));
        draft->first_row += n_new - keep;
        n_new = keep;
    }
    st = params->keep.given ? draft_slide(write, n_new, keep)
                            : draft_grow(write, params, n_old + n_new, GROW_AHEAD);
    if (st == GPUC_OK)
        attempt_forget_shortage(task);

    struct lease *upload = is_shortage(st) ? upload_to_take(write, params) : NULL;
    if (upload)
        st = draft_take_upload(write, upload);
    else if (st == GPUC_OK)
        st = source_copy(task, &source, hold_address(&draft->hold) + type_bytes(&draft->type));
    draft->type.shape[0] += n_new;
    return st;
}

/* Waits. The name has no vector yet. */
static gpuc_status append_to_nothing(struct write *write, const struct params *params)
{
    uint64_t n_new = type_rows(&params->type);
    gpuc_status st = rows_check(write->txn.task, &params->name, &params->type, n_new);

    if (st != GPUC_OK)
        return st;
    if (n_new <= maybe_or(params->keep, UINT64_MAX))
        return change_put(write, params);

    gpuc_type empty = params->type;
    empty.shape[0] = 0;
    st = txn_replace(&write->txn, write->slot, &empty, params);
    return st == GPUC_OK ? draft_append(write, params, n_new) : st;
}

gpuc_status change_append(struct write *write, const struct params *params)
{
    struct task *task = write->txn.task;
    uint64_t n_new;

    if (params->keep.given && params->keep.value == 0)
        return error_set(task->err, GPUC_E_INVALID, "'keep' must be at least 1");
    if (!draft_of(write))
        return append_to_nothing(write, params);

    gpuc_status st = draft_derive(write, params, ACCESS_WRITE);
    if (st == GPUC_OK)
        st = txn_set_attributes(&write->txn, write->slot, params);
    if (st != GPUC_OK)
        return st;

    const gpuc_type *type = &draft_of(write)->type;
    if (!count_rows(type, &params->type, &n_new))
        return error_set(
            task->err, GPUC_E_TYPE, "cannot append %s to '%s', which is %s%s",
            type_text(&params->type).text, params->name.spelling, type_text(type).text,
            type->record && !type_same_items(type, &params->type) ? " with other fields" : "");

    txn_new_version(&write->txn, write->slot);
    return draft_append(write, params, n_new);
}
