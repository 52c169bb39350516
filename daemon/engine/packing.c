#include "engine/packing.h"

#include <inttypes.h>

#include "engine/await.h"
#include "engine/growth.h"
#include "engine/residence.h"
#include "wire/text.h"

/* Who may map what */

gpuc_status mapper_check(struct task *task)
{
    int64_t map_gid = task_engine(task)->map_gid;

    if (map_gid >= 0 && !access_in_group(&task->caller->who, (gid_t)map_gid))
        return error_set(task->err, GPUC_E_DENIED, "only group %" PRId64 " may map vectors here",
                         map_gid);
    return GPUC_OK;
}

gpuc_status pack_check_leaving(struct task *task, const struct vector *vector)
{
    const struct allocation *allocation = vector_allocation(vector);

    if (!allocation || allocation->kind != ALLOCATION_PACK ||
        !allocation->exposure.mappers.n_writers)
        return GPUC_OK;
    return error_set(task->err, GPUC_E_INVALID,
                     "'%s' lies in a pack that is mapped for writing, so it can be mapped only "
                     "with just the vectors that were packed with it; have the writers unmap, or "
                     "replace it with a copy, as by eval 'x = x'",
                     vector->text);
}

/* The name of a vector that the caller cannot list is not given away. */
static gpuc_status member_check(const struct prefix_txn *whole, const struct vector *vector)
{
    struct task *task = whole->txn.task;
    const struct credentials *who = &task->caller->who;

    if (!access_may_see(who, vector))
        return error_set(task->err, GPUC_E_DENIED,
                         "no permission to read and write all that starts with '%s'",
                         whole->prefix->name.spelling);
    return access_check_elements(who, &vector->name, vector, ACCESS_READ | ACCESS_WRITE, task->err);
}

/* Running jobs assume that the bytes do not change, and a mapper may change them at once. */
static gpuc_status member_add(struct prefix_txn *whole, const struct vector *vector)
{
    gpuc_status st = member_check(whole, vector);

    return st == GPUC_OK ? txn_add_copy(&whole->txn, &vector->name, INTENT_READ | INTENT_OVERWRITE)
                         : st;
}

/* Choosing the members */

/* A member keeps the capacity that someone has asked for. */
static uint64_t member_capacity(const struct vector *vector)
{
    const struct hold *hold = &vector->hold;

    if (!vector->spare_bytes)
        return vector->capacity;
    return (hold->block_bytes - vector->spare_bytes - hold->offset) / type_row_bytes(&vector->type);
}

/* Even an empty one has a place, by which a commit knows it. */
static uint64_t member_bytes(const struct vector *vector)
{
    return round_up(max_u64(member_capacity(vector) * type_row_bytes(&vector->type), 1),
                    IR_BUFFER_ALIGN);
}

/* The answer can change whenever the task waits, since a client unmaps without a lock. */
static bool packing_wants(const struct packing *packing, const struct vector *vector)
{
    const struct heap *heap = &task_store(packing->whole.txn.task)->heap;
    const struct allocation *allocation = vector_allocation(vector);

    if (allocation && allocation->kind == ALLOCATION_EXPOSED && allocation_stays_put(allocation))
        return false;
    return !packing->leaves_large_apart || member_bytes(vector) <= heap_small_bytes(heap);
}

/* The slot's snapshot, if the survey has taken that for the pack. Otherwise NULL. */
static const struct vector *slot_member(const struct slot *slot)
{
    return slot->is_packed ? slot->update.before : NULL;
}

struct pack_survey {
    size_t n_members;
    uint64_t size_bytes;
    uint64_t freed_bytes;    /* What the owner stops paying for, once they have been copied. */
    struct allocation *pack; /* The one that holds just these, if any does. */
    struct quota *owner;
};

/* Waits. It settles which vectors are members, since the pack's size rests on that. */
static struct pack_survey packing_survey(struct packing *packing)
{
    struct txn *txn = &packing->whole.txn;
    struct pack_survey survey = { 0 };
    /* A pack that a mapper still holds is paid for whole, until its last member has left. */
    const struct allocation *held = NULL;
    uint64_t held_bytes = 0;

    for (size_t i = 0; i < txn->n_slots; i++) {
        struct slot *slot = &txn->slots[i];
        const struct vector *vector = slot->update.before;

        task_pace(txn->task, i);
        slot->is_packed = vector && packing_wants(packing, vector);
        if (!slot->is_packed)
            continue;

        const struct block *block = vector->hold.block;
        if (!survey.n_members++)
            survey.pack = vector_allocation(vector);
        else if (survey.pack != vector_allocation(vector))
            survey.pack = NULL;
        survey.size_bytes += member_bytes(vector);
        survey.owner = vector->hold.quota;

        const struct allocation *allocation = vector_allocation(vector);
        if (!allocation || block->n_mappings || !LIST_EMPTY(&block->readers))
            continue;
        if (!allocation_stays_put(allocation)) {
            survey.freed_bytes += block->size_bytes;
        } else if (!held || held == allocation) {
            held = allocation;
            held_bytes += block->size_bytes;
        }
    }
    if (held && held_bytes + held->exposure.gap_bytes == held->memory.size_bytes)
        survey.freed_bytes += held->memory.size_bytes;
    if (survey.pack && survey.pack->exposure.n_members != survey.n_members)
        survey.pack = NULL;
    return survey;
}

/* Making a pack */

/*
 * Waits. Surveys the members, and takes `memory` for them unless they have their pack. The first
 * try neither waits for others' memory nor has room made, and the owner pays only for what the move
 * adds, so that a model of over half a user's limit can still be packed.
 */
static gpuc_status packing_find_memory(struct packing *packing, struct pack_survey *survey,
                                       struct hold *memory)
{
    struct task *task = packing->whole.txn.task;
    const struct txn *txn = &packing->whole.txn;

    *survey = packing_survey(packing);
    packing->pack = survey->pack;
    if (survey->pack || !survey->n_members)
        return GPUC_OK;

    uint64_t size_bytes =
        round_up(survey->size_bytes, task_store(task)->heap.backend->granularity_bytes);
    gpuc_status st = GPUC_OK;

    for (size_t i = 0; st == GPUC_OK && i < txn->n_slots; i++) {
        const struct vector *vector = slot_member(&txn->slots[i]);

        st = vector ? pack_check_leaving(task, vector) : GPUC_OK;
        task_pace(task, i);
    }
    if (st != GPUC_OK || (st = exposure_check(NULL, survey->owner, task->err)) != GPUC_OK)
        return st;

    if (packing->leaves_large_apart)
        st = await_exact_block(task, size_bytes, survey->owner, memory);
    else if (size_bytes <= survey->freed_bytes ||
             (st = quota_check(survey->owner, RESOURCE_DEVICE_BYTES,
                               size_bytes - survey->freed_bytes, task->err)) == GPUC_OK)
        st = await_unpaid_block(task, size_bytes, memory);
    if (is_shortage(st))
        error_set(task->err, st, "mapping '%s' needs room to copy %s into one allocation: %s",
                  packing->whole.prefix->name.spelling, size_text(size_bytes).text,
                  task->err->message);
    return st;
}

/* Waits. Zeroes the memory, which has been someone else's, and copies the members into it. */
static gpuc_status packing_fill(struct packing *packing, const struct block *memory)
{
    const struct txn *txn = &packing->whole.txn;
    struct copies copies = { txn->task };
    uint64_t to = memory->address;

    gpuc_status st = await_copy(txn->task, JOB_ZERO, to, 0, memory->size_bytes);
    for (size_t i = 0; st == GPUC_OK && i < txn->n_slots; i++) {
        const struct vector *vector = slot_member(&txn->slots[i]);

        if (vector && vector_allocation(vector))
            st = copies_add(&copies, to, hold_address(&vector->hold), type_bytes(&vector->type));
        else if (vector)
            st = block_read(txn->task, vector->hold.block, vector_range(vector),
                            (struct sink){ .address = to });
        to += vector ? member_bytes(vector) : 0;
        task_pace(txn->task, i);
    }
    return st == GPUC_OK ? await_copies(&copies) : st;
}

/*
 * Waits. Cuts the memory into the drafts' blocks. The last takes the rest, so that it is paid for.
 */
static gpuc_status packing_cut(struct packing *packing, const struct pack_survey *survey,
                               struct hold *memory)
{
    struct txn *txn = &packing->whole.txn;
    struct allocation *pack = memory->block->allocation;
    uint64_t offset = 0;

    for (size_t i = 0, n_cut = 0; i < txn->n_slots; i++) {
        const struct vector *vector = slot_member(&txn->slots[i]);
        struct vector *draft = txn->slots[i].update.after;

        task_pace(txn->task, i);
        if (!vector)
            continue;
        if (!n_cut)
            heap_make_pack(memory, survey->n_members);

        uint64_t size_bytes =
            ++n_cut < survey->n_members ? member_bytes(vector) : pack->memory.size_bytes - offset;
        struct block *block = heap_place(pack, offset, size_bytes);
        if (!block)
            return error_no_memory(txn->task->err);

        hold_release(&draft->hold);
        hold_own(&draft->hold, block, survey->owner);
        draft->capacity = member_capacity(vector);
        draft->spare_bytes = 0;
        offset += size_bytes;
    }
    packing->pack = pack;
    return GPUC_OK;
}

/* Waits. Leaves the members' drafts in one pack, be it theirs already or a new one. */
static gpuc_status packing_gather(struct packing *packing, struct pack_survey *survey)
{
    struct task *task = packing->whole.txn.task;
    struct hold memory = { 0 };

    gpuc_status st = packing_find_memory(packing, survey, &memory);
    if (is_shortage(st)) {
        packing->leaves_large_apart = true;
        st = packing_find_memory(packing, survey, &memory);
    }
    if (st != GPUC_OK || !memory.block)
        return st;

    st = packing_fill(packing, memory.block);
    if (st == GPUC_OK && task_should_end(task))
        st = task_refuse_cancelled(task);
    if (st == GPUC_OK)
        st = packing_cut(packing, survey, &memory);
    hold_release(&memory);
    return st;
}

/* Mapping it */

struct block *packing_block(const struct packing *packing, const struct slot *slot)
{
    const struct vector *draft = slot->update.after;

    return draft && packing->pack && vector_allocation(draft) == packing->pack ? draft->hold.block
                                                                               : NULL;
}

/* Waits. */
static gpuc_status packing_lease(struct packing *packing, const struct pack_survey *survey,
                                 bool writable)
{
    struct txn *txn = &packing->whole.txn;
    gpuc_status st = GPUC_OK;

    for (size_t i = 0; st == GPUC_OK && i < txn->n_slots; i++) {
        struct vector *draft = txn->slots[i].update.after;

        task_pace(txn->task, i);
        if (!packing_block(packing, &txn->slots[i]))
            continue;
        draft->awaits_commit |= writable;
        if (packing->mapping)
            mapping_add_block(packing->mapping, draft->hold.block);
        else
            st =
                lease_new_mapping(txn->task, draft, survey->n_members, writable, &packing->mapping);
    }
    return st;
}

gpuc_status packing_open(struct packing *packing, struct task *task, const struct params *params)
{
    struct txn *txn = &packing->whole.txn;
    struct pack_survey survey;

    *packing = (struct packing){
        .whole = { .prefix = &params->prefix, .max_names = WIRE_PACK_VECTORS, .add = member_add },
    };

    gpuc_status st = mapper_check(task);
    if (st == GPUC_OK)
        st = prefix_txn_open(&packing->whole, task);
    /* Each entry is written again, since it tells the next daemon that the pack has a mapper. */
    for (size_t i = 0; st == GPUC_OK && i < txn->n_slots; i++) {
        struct slot *slot = &txn->slots[i];

        if (slot->update.before &&
            (st = member_check(&packing->whole, slot->update.before)) == GPUC_OK)
            st = txn_derive(txn, slot, slot->update.before);
        slot->update.is_quiet = true;
        task_pace(task, i);
    }
    if (st != GPUC_OK)
        return st;

    st = packing_gather(packing, &survey);
    return st == GPUC_OK ? packing_lease(packing, &survey, maybe_or(params->writable, false)) : st;
}
