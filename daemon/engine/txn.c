#include "engine/txn.h"

#include <assert.h>
#include <inttypes.h>
#include <stdlib.h>

#include "engine/attempt.h"
#include "engine/attributes.h"
#include "engine/await.h"
#include "engine/prefix_gate.h"
#include "engine/snapshot.h"
#include "store/large_commit.h"

enum {
    MAX_COPIED_NAMES = 1 << 20,
    MANY_NAMES = 4096, /* A writer with more never goes through them all in one turn of the loop. */
};

static bool txn_is_large(const struct txn *txn)
{
    return txn->n_slots > MANY_NAMES && txn->task->writes;
}

/* Waits, now and then, if the names are locked. A reader's steps must each take one instant. */
static void txn_pace(struct txn *txn, size_t round)
{
    if (txn->task->writes)
        task_pace(txn->task, round);
}

/* The memory of its snapshot that has lost its name since, and so may go when it ends. */
static uint64_t txn_stale_bytes(const struct attempt *attempt)
{
    const struct txn *txn = attempt->txn;
    uint64_t total_bytes = 0;

    if (!txn)
        return 0;
    if (txn_is_large(txn))
        return txn->committed ? txn->replaced_bytes : 0;
    for (size_t i = 0; i < txn->n_slots; i++) {
        const struct vector *then = txn->slots[i].update.before;
        if (!then || !then->hold.block)
            continue;

        const struct vector *now = store_find(task_store(txn->task), &then->name);
        /* A window that has moved on needs no second block once its old rows have no reader. */
        if (!now || now->hold.block != then->hold.block || now->hold.offset != then->hold.offset)
            total_bytes += then->hold.block->size_bytes;
    }
    return total_bytes;
}

gpuc_status txn_init(struct txn *txn, struct task *task, size_t n_names)
{
    *txn = (struct txn){ task, .n_slots_allocated = n_names + 1,
                         .slots = reallocarray(NULL, n_names + 1, sizeof(struct slot)) };
    undo_log_init(&txn->undo, task);
    task->attempt->txn = txn;
    task->attempt->stale_bytes = txn_stale_bytes;
    return txn->slots ? GPUC_OK : error_no_memory(task->err);
}

void txn_add(struct txn *txn, const struct name *name, unsigned intents)
{
    txn->slots[txn->n_slots++] = (struct slot){ .name = *name, .intents = intents };
}

static const char *txn_copy_text(struct txn *txn, const char *text)
{
    size_t size = strlen(text) + 1;
    char *copy = arena_alloc(&txn->texts, size);

    return copy ? memcpy(copy, text, size) : NULL;
}

gpuc_status txn_add_copy(struct txn *txn, const struct name *name, unsigned intents)
{
    if (txn->n_slots >= MAX_COPIED_NAMES)
        return error_set(txn->task->err, GPUC_E_LIMIT,
                         "the requests of an atomic batch name at most %d vectors in all",
                         MAX_COPIED_NAMES);
    if (txn->n_slots == txn->n_slots_allocated) {
        struct slot *slots = reallocarray(txn->slots, 2 * txn->n_slots, sizeof *slots);
        if (!slots)
            return error_no_memory(txn->task->err);
        txn->slots = slots;
        txn->n_slots_allocated *= 2;
    }

    struct name copy = { name->uid, txn_copy_text(txn, name->text),
                         txn_copy_text(txn, name->spelling) };
    if (!copy.text || !copy.spelling)
        return error_no_memory(txn->task->err);
    txn_add(txn, &copy, intents);
    return GPUC_OK;
}

static int slot_order(const void *a, const void *b)
{
    return name_compare(&((const struct slot *)a)->name, &((const struct slot *)b)->name);
}

struct slot *txn_slot(const struct txn *txn, const struct name *name)
{
    return bsearch(&(struct slot){ .name = *name }, txn->slots, txn->n_slots, sizeof(struct slot),
                   slot_order);
}

static bool slot_only_replaces(const struct txn *txn, const struct slot *slot)
{
    const struct vector *draft = slot->update.after;

    return !txn->is_batch && slot->intents == INTENT_REPLACE && slot->name_claim.lock && draft &&
           (draft == slot->update.before || !draft->hold.block);
}

bool txn_only_replaces(const struct txn *txn, const struct vector *vector)
{
    const struct slot *slot = txn->is_batch ? NULL : txn_slot(txn, &vector->name);

    return slot && slot_only_replaces(txn, slot);
}

uint64_t txn_movable_bytes(const struct txn *txn)
{
    uint64_t total_bytes = 0;

    for (size_t i = 0; txn->n_slots <= MANY_NAMES && i < txn->n_slots; i++) {
        const struct slot *slot = &txn->slots[i];
        const struct block *block = slot->update.before ? slot->update.before->hold.block : NULL;

        if (block && block->charge.role == BLOCK_MOVABLE && !slot_only_replaces(txn, slot))
            total_bytes += block->size_bytes;
    }
    return total_bytes;
}

/* Opening */

struct slot_sort {
    struct txn *txn;
    size_t round;
};

/* Waits, now and then. It compares two slots by their numbers. */
static int slot_order_paced(const void *a, const void *b, void *context)
{
    struct slot_sort *sort = context;

    task_pace(sort->txn->task, sort->round++);
    return slot_order(&sort->txn->slots[*(const uint32_t *)a],
                      &sort->txn->slots[*(const uint32_t *)b]);
}

/* Waits. qsort would move all the slots in one go at its end, so it is given only their numbers. */
static gpuc_status txn_sort_many_slots(struct txn *txn)
{
    struct slot_sort sort = { txn };
    uint32_t *order = reallocarray(NULL, txn->n_slots, sizeof *order);
    if (!order)
        return error_no_memory(txn->task->err);

    for (uint32_t i = 0; i < txn->n_slots; i++)
        order[i] = i;
    qsort_r(order, txn->n_slots, sizeof *order, slot_order_paced, &sort);

    /* Place `at` is to get slot order[at]. Each cycle of those moves is followed once. */
    for (uint32_t start = 0; start < txn->n_slots; start++) {
        struct slot first = txn->slots[start];

        for (uint32_t at = start; order[at] != at;) {
            uint32_t from = order[at];

            txn->slots[at] = from == start ? first : txn->slots[from];
            order[at] = at;
            at = from;
            task_pace(txn->task, sort.round++);
        }
        task_pace(txn->task, sort.round++);
    }
    free(order);
    return GPUC_OK;
}

/* Waits. Sorts the slots, and leaves one for each name. */
static gpuc_status txn_merge_slots(struct txn *txn)
{
    size_t n = 0;

    if (txn->n_slots <= MANY_NAMES)
        qsort(txn->slots, txn->n_slots, sizeof(struct slot), slot_order);
    else if (txn_sort_many_slots(txn) != GPUC_OK)
        return txn->task->err->code;
    for (size_t i = 0; i < txn->n_slots; i++) {
        task_pace(txn->task, i);
        txn->intents |= txn->slots[i].intents;
        if (n && slot_order(&txn->slots[n - 1], &txn->slots[i]) == 0)
            txn->slots[n - 1].intents |= txn->slots[i].intents;
        else
            txn->slots[n++] = txn->slots[i];
    }
    txn->n_slots = n;
    return GPUC_OK;
}

static void slot_set_snapshot(struct slot *slot, struct vector *vector)
{
    struct update former = slot->update;

    slot->update = (struct update){ vector_ref(vector), vector_ref(vector) };
    vector_unref(former.before);
    vector_unref(former.after);
}

static unsigned slot_wanted_access(const struct slot *slot)
{
    return (slot->intents & INTENT_READ ? ACCESS_READ : 0) |
           (slot->intents & ~(unsigned)INTENT_READ ? ACCESS_WRITE : 0);
}

gpuc_status txn_check_locked(struct txn *txn, const struct slot *slot)
{
    if (!txn->is_batch || !slot->access_denied || !(slot->intents & INTENT_READ))
        return GPUC_OK;
    return access_check(&txn->task->caller->who, &slot->name, slot->update.before,
                        slot_wanted_access(slot), txn->task->err);
}

static bool slot_is_denied(const struct slot *slot, const struct credentials *who,
                           const struct vector *vector)
{
    struct error ignored;

    return !who->privileged && who->uid != slot->name.uid &&
           access_check(who, &slot->name, vector, slot_wanted_access(slot), &ignored) != GPUC_OK;
}

/* The lock that the slot needs if its snapshot is `vector`, or NULL. */
static struct lock *slot_block_lock(const struct slot *slot, const struct vector *vector)
{
    bool touches_elements =
        !slot->access_denied && (slot->intents & (INTENT_READ | INTENT_OVERWRITE));

    return touches_elements && vector && vector->hold.block ? &vector->hold.block->lock : NULL;
}

/* A claim that a slot wants to make. It wants none if `lock` is NULL. */
struct lock_wish {
    struct lock *lock;
    struct claim *claim;
    bool exclusive;
};

static struct lock_wish slot_name_wish(struct slot *slot)
{
    return (struct lock_wish){ slot->use ? &slot->use->lock : NULL, &slot->name_claim,
                               slot->intents != INTENT_READ };
}

static struct lock_wish slot_block_wish(struct slot *slot)
{
    return (struct lock_wish){ slot_block_lock(slot, slot->update.before), &slot->block_claim,
                               slot->intents & INTENT_OVERWRITE };
}

/*
 * Waits. Makes every slot's claim of one kind. If all can be had at once, they may pass waiting
 * writers. No other transaction's claims may come in between, or the two could stand in opposite
 * orders in two queues. So a large one, which has to pause, holds the others off with `claiming`.
 */
static void txn_claim_all(struct txn *txn, struct lock_wish (*wish_of)(struct slot *slot),
                          bool *claiming)
{
    bool large = txn_is_large(txn), at_once = !large;

    while (*claiming)
        task_yield(txn->task);
    *claiming = large;
    for (size_t i = 0; at_once && i < txn->n_slots; i++) {
        struct lock_wish wish = wish_of(&txn->slots[i]);

        at_once = !wish.lock || lock_is_available(wish.lock, wish.exclusive);
    }
    for (size_t i = 0; i < txn->n_slots; i++) {
        struct lock_wish wish = wish_of(&txn->slots[i]);

        if (wish.lock && at_once)
            lock_claim_at_once(wish.lock, wish.claim, wish.exclusive);
        else if (wish.lock)
            lock_claim(wish.lock, wish.claim, &txn->task->claimant, wish.exclusive);
        if (large)
            task_pace(txn->task, i);
    }
    *claiming = false;
}

/*
 * Waits. A name that the caller may not use is left unlocked, so that a stranger's request cannot
 * hold up its owner. Its slot keeps the vector as it is now, for the refusal that comes later.
 */
static gpuc_status txn_lock_names(struct txn *txn)
{
    struct task *task = txn->task;
    struct slot *end = txn->slots + txn->n_slots;
    const struct name *barred = NULL;

    for (struct slot *slot = txn->slots; slot < end; slot++) {
        struct vector *vector = store_find(task_store(task), &slot->name);

        if (!vector && prefix_gate_bars(task, &slot->name))
            barred = &slot->name;
        slot->access_denied = slot_is_denied(slot, &task->caller->who, vector);
        if (slot->access_denied)
            slot_set_snapshot(slot, vector);
        else if (!(slot->use = names_ref(&task_engine(task)->names, &slot->name)))
            return error_no_memory(task->err);
        task_pace(task, (size_t)(slot - txn->slots));
    }
    if (barred && prefix_gate_pass(task, barred) != GPUC_OK)
        return task->err->code;
    txn_claim_all(txn, slot_name_wish, &task_engine(task)->claiming_names);
    return await_claims(task);
}

static struct vector *slot_current_vector(struct txn *txn, const struct slot *slot)
{
    return slot->access_denied ? slot->update.before
                               : store_find(task_store(txn->task), &slot->name);
}

/*
 * Takes the snapshot, and claims its blocks, unless the claims that it has are for just those. All
 * of them are made again if any is, so that it keeps one place in every queue.
 */
static void txn_take_snapshot(struct txn *txn)
{
    bool same_blocks = true;

    for (size_t i = 0; same_blocks && i < txn->n_slots; i++) {
        struct slot *slot = &txn->slots[i];

        same_blocks =
            slot->block_claim.lock == slot_block_lock(slot, slot_current_vector(txn, slot));
        txn_pace(txn, i);
    }
    for (size_t i = 0; i < txn->n_slots; i++) {
        struct slot *slot = &txn->slots[i];

        if (!same_blocks)
            claim_release(&slot->block_claim);
        slot_set_snapshot(slot, slot_current_vector(txn, slot));
        txn_pace(txn, i);
    }
    if (!same_blocks)
        txn_claim_all(txn, slot_block_wish, &task_engine(txn->task)->claiming_blocks);
}

gpuc_status txn_open(struct txn *txn)
{
    struct task *task = txn->task;

    gpuc_status st = txn_merge_slots(txn);
    task->writes = (txn->intents & ~(unsigned)INTENT_READ) || txn->is_batch;
    if (st == GPUC_OK && task->writes)
        st = txn_lock_names(txn);
    /* A reader has locked no name, so its names may be written while it waits for a block. */
    while (st == GPUC_OK) {
        while (task_engine(task)->claiming_blocks) /* A reader must not wait once it has begun. */
            task_yield(task);
        txn_take_snapshot(txn);
        if (!task->claimant.n_waiting)
            break;
        st = await_claims(task);
    }
    return st;
}

/* A read counts as a use at its end, since the vector is plainly in use until then. */
static void slot_note_use(const struct txn *txn, const struct slot *slot)
{
    struct vector *vector = slot->update.before;

    if (vector && (slot->intents & INTENT_READ) &&
        !slot_is_denied(slot, &txn->task->caller->who, vector)) {
        vector->life.used = moment_now();
        block_note_use(vector->hold.block, vector->life.used.steady_ns);
    }
}

/* Only the writer of a name grows its block, so whatever the snapshot lacks is this one's doing. */
static void slot_take_back_growth(const struct slot *slot)
{
    const struct vector *before = slot->update.before;

    if (slot->name_claim.lock && slot->name_claim.exclusive && before)
        hold_take_back_growth(&before->hold);
}

void txn_unlock(struct txn *txn)
{
    undo_log_end(&txn->undo, txn->committed);
    for (size_t i = 0; i < txn->n_slots; i++) {
        if (!txn->committed)
            slot_take_back_growth(&txn->slots[i]);
        claim_release(&txn->slots[i].block_claim);
        claim_release(&txn->slots[i].name_claim);
        slot_note_use(txn, &txn->slots[i]);
        txn_pace(txn, i);
    }
}

/* Drafting */

gpuc_status version_check(struct task *task, const struct name *name, const struct vector *vector,
                          struct maybe if_version)
{
    if (!if_version.given || if_version.value == (vector ? vector->version : 0))
        return GPUC_OK;
    if (!vector)
        return error_set(task->err, GPUC_E_VERSION,
                         "'%s' does not exist, so it has no version %" PRIu64, name->spelling,
                         if_version.value);
    if (!access_may_see(&task->caller->who, vector))
        return access_check(&task->caller->who, name, vector, ACCESS_READ, task->err);
    if (if_version.value == 0)
        return error_set(task->err, GPUC_E_VERSION, "'%s' already exists, with version %" PRIu64,
                         name->spelling, vector->version);
    return error_set(task->err, GPUC_E_VERSION, "'%s' has version %" PRIu64 ", not %" PRIu64,
                     name->spelling, vector->version, if_version.value);
}

gpuc_status txn_set_attributes(struct txn *txn, struct slot *slot, const struct params *params)
{
    return attributes_set(txn->task, &slot->name, slot->update.after, attributes_of(params));
}

gpuc_status txn_check_replace(struct txn *txn, const struct slot *slot, const struct params *params)
{
    struct task *task = txn->task;
    const struct credentials *who = &task->caller->who;
    gpuc_status st = slot->update.after ? access_check(who, &slot->name, slot->update.after,
                                                       ACCESS_WRITE, task->err)
                                        : access_check_owner(who, &slot->name, "create", task->err);

    return st == GPUC_OK ? attributes_check(task, &slot->name, attributes_of(params)) : st;
}

static void slot_set_draft(struct slot *slot, struct vector *vector)
{
    vector_unref(slot->update.after);
    slot->update.after = vector;
}

void txn_remove(struct slot *slot)
{
    slot_set_draft(slot, NULL);
}

void txn_new_version(struct txn *txn, struct slot *slot)
{
    slot->update.after->version = ++task_store(txn->task)->last_version;
    slot->update.after->life.modified_us = calendar_now_us();
}

gpuc_status txn_replace(struct txn *txn, struct slot *slot, const gpuc_type *type,
                        const struct params *params)
{
    struct task *task = txn->task;
    const struct vector *former = slot->update.after;
    gpuc_status st = txn_check_replace(txn, slot, params);
    if (st != GPUC_OK)
        return st;

    struct quota *owner = quotas_get(&task_store(task)->quotas, slot->name.uid);
    struct vector *vector = owner ? vector_new(&slot->name, type, owner) : NULL;
    if (!vector)
        return error_no_memory(task->err);

    bool is_new = !former;
    st = attributes_init(task, vector, former);
    slot_set_draft(slot, vector);
    txn_new_version(txn, slot);
    if (is_new)
        vector->life.created_us = vector->life.modified_us;
    return st == GPUC_OK ? txn_set_attributes(txn, slot, params) : st;
}

gpuc_status txn_derive(struct txn *txn, struct slot *slot, const struct vector *from)
{
    struct vector *vector = vector_derive(from, &slot->name);
    if (!vector)
        return error_no_memory(txn->task->err);

    slot_set_draft(slot, vector);
    return GPUC_OK;
}

/* Writing in place */

/*
 * The committed vector whose block the slot's draft has. NULL if this transaction made the block.
 */
static struct vector *slot_committed_vector(const struct slot *slot)
{
    const struct block *block = slot->update.after->hold.block;
    struct vector *own = slot->update.before,
                  *moved = slot->origin ? slot->origin->update.before : NULL;

    if (own && own->hold.block == block)
        return own;
    return moved && moved->hold.block == block ? moved : NULL;
}

gpuc_status txn_overwrite(struct txn *txn, struct slot *slot, const struct overwrite *overwrite)
{
    struct overwrite write = *overwrite;

    write.alone &= !txn->is_batch;
    vector_note_overwrite(slot->update.after, (struct range){ write.offset, write.size_bytes });
    return undo_log_keep(&txn->undo, slot->update.after, slot_committed_vector(slot), &write);
}

gpuc_status txn_mark_dirty(struct txn *txn)
{
    return undo_log_mark(&txn->undo);
}

gpuc_status txn_extend(struct txn *txn, struct slot *slot, uint64_t size_bytes)
{
    const struct vector *draft = slot->update.after;
    const struct vector *committed = draft ? slot_committed_vector(slot) : NULL;
    if (!committed)
        return GPUC_OK;

    struct range added = { range_end(vector_range(draft)), size_bytes };
    struct overwrite overwrite = { type_bytes(&draft->type),
                                   range_overlap(added, vector_range(committed)).size_bytes };
    gpuc_status st = txn_overwrite(txn, slot, &overwrite);
    return st == GPUC_OK ? txn_mark_dirty(txn) : st;
}

/* Ending */

static void on_commit_pause(void *task)
{
    task_yield(task);
}

gpuc_status txn_commit(struct txn *txn)
{
    struct update *updates = NULL;

    snapshots_enter_commit(txn->task, txn->n_slots);
    for (struct slot *slot = txn->slots; slot < txn->slots + txn->n_slots; slot++) {
        struct vector *after = slot->update.after;
        const struct block *replaced = slot->update.before ? slot->update.before->hold.block : NULL;

        if (after != slot->update.before) {
            assert(!slot->access_denied);
            if (after && after->hold.block)
                after->generation = after->hold.block->generation;
            snapshots_preserve(task_engine(txn->task), &slot->update);
            slot->update.next = updates;
            updates = &slot->update;
            if (replaced && !(after && after->hold.block == replaced))
                txn->replaced_bytes += replaced->size_bytes;
        }
        txn_pace(txn, (size_t)(slot - txn->slots));
    }

    gpuc_status st = updates ? store_commit_paced(task_store(txn->task), updates, on_commit_pause,
                                                  txn->task, txn->task->err)
                             : GPUC_OK;
    txn->committed = updates && st == GPUC_OK;
    snapshots_leave_commit(txn->task);
    return st;
}

void txn_deinit(struct txn *txn)
{
    txn_unlock(txn);
    for (size_t i = 0; i < txn->n_slots; i++) {
        struct slot *slot = &txn->slots[i];

        names_unref(&task_engine(txn->task)->names, slot->use);
        slot_set_snapshot(slot, NULL);
        task_pace(txn->task, i);
    }
    txn->n_slots = 0;
    task_free(txn->task, txn->slots);
    arena_deinit(&txn->texts);
    if (txn->task)
        txn->task->attempt->txn = NULL;
}
