#include "engine/growth.h"

#include "engine/await.h"
#include "engine/put.h"

/* Waits. Copies the draft's first `kept_bytes` to `fresh`, and trades its block for that one. */
static gpuc_status draft_move(struct write *write, struct hold *fresh, uint64_t kept_bytes)
{
    struct task *task = write->txn.task;
    struct vector *draft = draft_of(write);

    gpuc_status st =
        await_copy(task, JOB_COPY, hold_address(fresh), hold_address(&draft->hold), kept_bytes);
    if (st == GPUC_OK)
        st = vector_set_block(draft, fresh->block, task->err);
    hold_release(fresh);
    return st;
}

gpuc_status draft_grow(struct write *write, const struct params *params, uint64_t n_rows,
                       enum growth growth)
{
    struct task *task = write->txn.task;
    struct vector *draft = draft_of(write);
    struct hold fresh = { 0 };

    gpuc_status st = rows_check(task, &params->name, &draft->type, n_rows);
    if (st != GPUC_OK || n_rows <= draft->capacity)
        return st;

    draft->capacity = growth == GROW_AHEAD ? max_u64(2 * draft->capacity, n_rows) : n_rows;
    st = await_block(task, vector_capacity_bytes(draft), draft->hold.quota, &fresh);
    if ((st == GPUC_E_NO_MEMORY || st == GPUC_E_QUOTA) && draft->capacity > n_rows) {
        draft->capacity = n_rows;
        st = await_block(task, vector_capacity_bytes(draft), draft->hold.quota, &fresh);
    }
    return st == GPUC_OK ? draft_move(write, &fresh, type_bytes(&draft->type)) : st;
}

gpuc_status change_append(struct write *write, const struct params *params)
{
    struct task *task = write->txn.task;
    struct source source;
    uint64_t n_rows;
    gpuc_status st;

    if (!draft_of(write)) {
        st = rows_check(task, &params->name, &params->type, type_rows(&params->type));
        return st == GPUC_OK ? change_put(write, params) : st;
    }

    st = draft_derive(write, params, ACCESS_WRITE);
    if (st == GPUC_OK)
        st = txn_set_attributes(&write->txn, write->slot, params);
    if (st != GPUC_OK)
        return st;

    gpuc_type *type = &draft_of(write)->type;
    if (!count_rows(type, &params->type, &n_rows))
        return error_set(
            task->err, GPUC_E_TYPE, "cannot append %s to '%s', which is %s%s",
            type_text(&params->type).text, params->name.spelling, type_text(type).text,
            type->record && !type_same_items(type, &params->type) ? " with other fields" : "");

    st = source_from_request(task, params, type_bytes(&params->type), &source);
    if (st == GPUC_OK)
        st = draft_grow(write, params, type->shape[0] + n_rows, GROW_AHEAD);
    if (st != GPUC_OK)
        return st;

    uint64_t end_address = hold_address(&draft_of(write)->hold) + type_bytes(type);
    type->shape[0] += n_rows;
    txn_new_version(&write->txn, write->slot);
    return source_copy(task, &source, end_address);
}

gpuc_status change_reserve(struct write *write, const struct params *params)
{
    gpuc_status st = draft_derive(write, params, ACCESS_WRITE);

    return st == GPUC_OK ? draft_grow(write, params, params->capacity.value, GROW_EXACTLY) : st;
}

gpuc_status draft_isolate(struct write *write)
{
    struct task *task = write->txn.task;
    struct vector *draft = draft_of(write);
    uint64_t used_bytes = type_bytes(&draft->type);

    if (!draft->hold.block || draft->hold.block->allocation->kind != ALLOCATION_WHOLE) {
        struct hold fresh = { 0 };
        gpuc_status st = await_whole_block(task, max_u64(vector_capacity_bytes(draft), 1),
                                           draft->hold.quota, &fresh);
        if (st == GPUC_OK)
            st = draft_move(write, &fresh, used_bytes);
        if (st != GPUC_OK)
            return st;
    }

    const struct block *block = draft->hold.block;
    return await_copy(task, JOB_ZERO, block->address + used_bytes, 0,
                      block->allocation->memory.size_bytes - used_bytes);
}
