#include "engine/put.h"

#include <inttypes.h>

#include "engine/await.h"

gpuc_status change_create(struct write *write, const struct params *params)
{
    struct task *task = write->txn.task;
    uint64_t capacity = maybe_or(params->capacity, type_rows(&params->type));
    gpuc_status st = GPUC_OK;

    if (draft_of(write) && !params->if_version.given)
        return error_set(task->err, GPUC_E_EXISTS, "'%s' already exists", params->name.spelling);
    if (capacity < type_rows(&params->type))
        return error_set(task->err, GPUC_E_RANGE, "a capacity of %" PRIu64 " rows cannot hold %s",
                         capacity, type_text(&params->type).text);
    if (params->capacity.given)
        st = rows_check(task, &params->name, &params->type, capacity);
    if (st == GPUC_OK)
        st = txn_replace(&write->txn, write->slot, &params->type, params);
    if (st != GPUC_OK)
        return st;

    struct vector *draft = draft_of(write);
    draft->capacity = capacity;
    st = await_block(task, vector_capacity_bytes(draft), draft->hold.quota, &draft->hold);
    if (st != GPUC_OK)
        return st;
    return await_copy(task, JOB_ZERO, hold_address(&draft->hold), 0, type_bytes(&draft->type));
}

gpuc_status change_put(struct write *write, const struct params *params)
{
    struct task *task = write->txn.task;
    uint64_t size_bytes = type_bytes(&params->type);
    struct source source;
    struct block *block;

    gpuc_status st = txn_replace(&write->txn, write->slot, &params->type, params);
    if (st != GPUC_OK)
        return st;

    /*
     * An upload is on the device already, so the vector just takes its block. It gets a copy if a
     * batch goes on to write it in place, since the batch may have to run again; or if it belongs
     * to another user who is short of room, since only asking for a new block evicts.
     */
    struct vector *draft = draft_of(write);
    struct quota *owner = draft->hold.quota;
    bool is_short =
        owner != task->caller->quota && quota_left(owner, RESOURCE_DEVICE_BYTES) < size_bytes;
    if (params->upload.given && !(write->slot->intents & INTENT_OVERWRITE) && !is_short) {
        st = upload_spend(task, params->upload.value, size_bytes, &block);
        return st == GPUC_OK ? vector_set_block(draft, block, task->err) : st;
    }

    st = source_from_request(task, params, size_bytes, &source);
    if (st == GPUC_OK)
        st = await_block(task, size_bytes, draft->hold.quota, &draft->hold);
    return st == GPUC_OK ? source_copy(task, &source, hold_address(&draft->hold)) : st;
}
