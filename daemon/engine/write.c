/* The table at the end names the change for each method. */
#include "engine/write.h"

#include <inttypes.h>

#include "engine/append.h"
#include "engine/await.h"
#include "engine/growth.h"
#include "engine/overwrite.h"
#include "engine/packing.h"
#include "engine/put.h"
#include "engine/residence.h"

/* Mapping */

static gpuc_status change_map(struct write *write, const struct params *params)
{
    struct task *task = write->txn.task;
    bool writable = maybe_or(params->writable, false);

    gpuc_status st = mapper_check(task);
    if (st == GPUC_OK)
        st = draft_derive(write, params, ACCESS_READ | ACCESS_WRITE);
    if (st == GPUC_OK)
        st = pack_check_leaving(task, draft_of(write));
    if (st != GPUC_OK)
        return st;

    struct vector *draft = draft_of(write);
    if (!vector_is_exposed(draft) || vector_allocation(draft)->kind == ALLOCATION_PACK)
        st = draft_isolate(write);
    draft->awaits_commit |= writable;
    write->slot->update.is_quiet = true;
    return st == GPUC_OK ? lease_new_mapping(task, draft, 1, writable, &write->mapping) : st;
}

/* A mapper has written the elements itself, and now announces them as a new version. */
static gpuc_status change_commit_mapped(struct write *write, const struct params *params)
{
    struct task *task = write->txn.task;
    gpuc_status st = draft_of(write) ? draft_derive(write, params, ACCESS_WRITE) : GPUC_OK;
    if (st != GPUC_OK)
        return st;

    struct vector *draft = draft_of(write);
    if (!draft || !vector_is_exposed(draft) ||
        draft->hold.block->allocation->id != params->allocation.value ||
        (params->offset.given && params->offset.value != draft->hold.block->extent->offset))
        return error_set(task->err, GPUC_E_CHANGED,
                         "'%s' has been replaced, moved or removed since it was mapped",
                         params->name.spelling);

    if (params->length.given) {
        st = rows_check(task, &params->name, &draft->type, params->length.value);
        if (st != GPUC_OK)
            return st;
        if (params->length.value > draft->capacity)
            return error_set(task->err, GPUC_E_RANGE,
                             "'%s' has a capacity of %" PRIu64 " rows, not %" PRIu64,
                             params->name.spelling, draft->capacity, params->length.value);
        draft->type.shape[0] = params->length.value;
    }
    draft->awaits_commit = false;
    txn_new_version(&write->txn, write->slot);
    return undo_log_overtake(&write->txn.undo, draft);
}

/* Names and attributes */

/* Refuse unless the vector exists, and the caller owns its name space. */
static gpuc_status owner_check(struct write *write, const struct params *params, const char *verb)
{
    struct task *task = write->txn.task;
    const struct credentials *who = &task->caller->who;
    gpuc_status st = access_check_owner(who, &params->name, verb, task->err);

    return st == GPUC_OK ? access_check(who, &params->name, draft_of(write), 0, task->err) : st;
}

static gpuc_status change_remove(struct write *write, const struct params *params)
{
    gpuc_status st = owner_check(write, params, "remove");

    if (st == GPUC_OK)
        txn_remove(write->slot);
    return st;
}

static gpuc_status change_rename(struct write *write, const struct params *params)
{
    struct task *task = write->txn.task;
    struct slot *from = write->slot, *to = txn_slot(&write->txn, &params->to);
    gpuc_status st = owner_check(write, params, "rename");
    if (st != GPUC_OK)
        return st;

    if (params->to.uid != params->name.uid)
        return error_set(task->err, GPUC_E_INVALID, "'%s' and '%s' are in different name spaces",
                         params->name.spelling, params->to.spelling);
    if (to->update.after && !maybe_or(params->replace, true))
        return error_set(task->err, GPUC_E_EXISTS, "'%s' already exists", params->to.spelling);
    if (to == from)
        return GPUC_OK;

    st = txn_derive(&write->txn, to, from->update.after);
    if (st != GPUC_OK)
        return st;
    txn_new_version(&write->txn, to);
    to->origin = from->origin ? from->origin : from;
    txn_remove(from);
    write->slot = to;
    return GPUC_OK;
}

static gpuc_status change_attributes(struct write *write, const struct params *params)
{
    gpuc_status st = owner_check(write, params,
                                 params->method->id == METHOD_SET ? "set the attributes of"
                                                                  : "set the mode or group of");

    if (st == GPUC_OK && params->resident.value && !vector_is_lost(draft_of(write)))
        st = await_resident(write->txn.task, draft_of(write)->hold.block);
    if (st == GPUC_OK)
        st = txn_derive(&write->txn, write->slot, draft_of(write));
    return st == GPUC_OK ? txn_set_attributes(&write->txn, write->slot, params) : st;
}

/* The whole write */

static const struct {
    gpuc_status (*draft)(struct write *write, const struct params *params);
    enum intent intent;
} change_kinds[METHOD_COUNT] = {
    [METHOD_CREATE] = { change_create, INTENT_REPLACE },
    [METHOD_PUT] = { change_put, INTENT_REPLACE },
    [METHOD_WRITE] = { change_overwrite, INTENT_OVERWRITE },
    [METHOD_APPEND] = { change_append, INTENT_REPLACE },
    [METHOD_RESERVE] = { change_reserve, INTENT_REPLACE },
    [METHOD_RESIZE] = { change_resize, INTENT_OVERWRITE },
    /* Running jobs assume that the bytes do not change, and a mapper may change them at once. */
    [METHOD_MAP] = { change_map, INTENT_OVERWRITE },
    [METHOD_COMMIT] = { change_commit_mapped, INTENT_OVERWRITE },
    [METHOD_RM] = { change_remove, INTENT_REPLACE },
    [METHOD_MV] = { change_rename, INTENT_REPLACE },
    [METHOD_CHMOD] = { change_attributes, INTENT_REPLACE },
    [METHOD_SET] = { change_attributes, INTENT_REPLACE },
    [METHOD_CHGRP] = { change_attributes, INTENT_REPLACE },
};

gpuc_status write_init(struct write *write, struct task *task, const struct params *changes,
                       size_t n_changes)
{
    const struct params *end = changes + n_changes;
    size_t n_names = n_changes;
    bool touches_elements = false;

    *write = (struct write){ 0 };
    for (const struct params *change = changes; change < end; change++) {
        n_names += change->to.text != NULL;
        touches_elements |= change_kinds[change->method->id].intent != INTENT_REPLACE;
        task_pace(task, (size_t)(change - changes));
    }

    gpuc_status st = txn_init(&write->txn, task, n_names);
    for (const struct params *change = changes; st == GPUC_OK && change < end; change++) {
        unsigned intents = change_kinds[change->method->id].intent;

        /* A later change may read or overwrite the block under its new name. */
        if (change->to.text && touches_elements)
            intents |= INTENT_OVERWRITE;
        if (intents)
            txn_add(&write->txn, &change->name, intents);
        if (change->to.text)
            txn_add(&write->txn, &change->to, INTENT_REPLACE);
        task_pace(task, (size_t)(change - changes));
    }
    return st;
}

gpuc_status write_draft(struct write *write, const struct params *change)
{
    write->slot = txn_slot(&write->txn, &change->name);

    gpuc_status st = txn_check_locked(&write->txn, write->slot);
    if (st == GPUC_OK)
        st = version_check(write->txn.task, &change->name, draft_of(write), change->if_version);
    if (st == GPUC_OK && change->method->id == METHOD_APPEND)
        st = txn_extend(&write->txn, write->slot, type_bytes(&change->type));
    return st == GPUC_OK ? change_kinds[change->method->id].draft(write, change) : st;
}

gpuc_status write_apply(struct write *write)
{
    struct source source = write->overwrite;

    if (!source.size_bytes)
        return GPUC_OK;
    write->overwrite.size_bytes = 0;

    gpuc_status st = txn_mark_dirty(&write->txn);
    return st == GPUC_OK ? source_copy(write->txn.task, &source, write->overwrite_address) : st;
}
