#include "engine/evict.h"

#include "engine/attempt.h"
#include "engine/await.h"
#include "engine/move.h"
#include "engine/residence.h"
#include "engine/txn.h"
#include "store/moves.h"
#include "wire/text.h"

/* Waits. Moves one vector. It passes over one that it may not move, if that came by a `prefix`. */
typedef gpuc_status shift_fn(struct task *task, const struct name *name,
                             const struct prefix *prefix, uint64_t *n_moved);

/* Waits. With `goes_on`, a vector that no tier has room for is reported after the rest. */
static gpuc_status for_each_name(struct task *task, const struct params *params, shift_fn *shift,
                                 bool goes_on, uint64_t *n_moved)
{
    const struct prefix *prefix = &params->prefix;
    struct store *store = task_store(task);
    gpuc_status st = GPUC_OK;

    if (!prefix->name.text == !params->name.text)
        return error_set(task->err, GPUC_E_INVALID, "%s needs 'name' or 'prefix', but not both",
                         params->method->name);
    if (params->name.text)
        return shift(task, &params->name, NULL, n_moved);

    struct vector *vector = store_seek(store, &prefix->name);
    bool has_seen_any = !prefix->name.text[0];
    struct error left_behind = { GPUC_OK };

    while (st == GPUC_OK && prefix_covers(prefix, vector)) {
        struct name_copy copy = name_copy_of(&vector->name);
        struct name name = { copy.uid, copy.text, copy.text };

        has_seen_any |= access_may_see(&task->caller->who, vector);
        st = task_should_end(task) ? task_refuse_cancelled(task)
                                   : shift(task, &name, prefix, n_moved);
        if (goes_on && (st == GPUC_E_QUOTA || st == GPUC_E_UNSUPPORTED)) {
            left_behind = *task->err;
            st = GPUC_OK;
        }
        task_yield(task);
        vector = store_seek(store, &name);
        if (vector && name_compare(&vector->name, &name) == 0)
            vector = store_next(vector);
    }
    if (st == GPUC_OK && !has_seen_any)
        return error_set(task->err, GPUC_E_NOT_FOUND, "no vector's name starts with '%s'",
                         prefix->name.spelling);
    if (st != GPUC_OK || left_behind.code == GPUC_OK)
        return st;
    *task->err = left_behind;
    return left_behind.code;
}

/* Evicting */

static gpuc_status refuse_for_no_tier(struct task *task)
{
    return error_set(task->err, GPUC_E_UNSUPPORTED,
                     "there is no host tier; start gpustaged with a --spill-limit");
}

/* Why the vector has to stay on the device, or NULL. */
static const char *reason_to_stay(const struct vector *vector)
{
    if (vector->life.is_resident)
        return "it is set resident";
    if (vector_is_lost(vector))
        return "it is lost";
    if (vector->undo)
        return "its last write has yet to be recorded";
    return block_may_move(vector->hold.block) ? NULL : "a client may have it mapped";
}

/* Waits. The host is quicker to come back from, so the disk is the second choice. */
static gpuc_status vector_evict(struct move *move, const struct vector *vector)
{
    struct task *task = move->task;
    struct block *block = vector->hold.block;

    gpuc_status st = task_store(task)->host.limit_bytes
                         ? quota_check(vector->hold.quota, RESOURCE_HOST_BYTES,
                                       block_live_range(block).size_bytes, task->err)
                         : refuse_for_no_tier(task);
    if (st == GPUC_OK)
        st = move_off_device(move, TIER_HOST);
    if (st != GPUC_E_NO_MEMORY && st != GPUC_E_QUOTA && st != GPUC_E_UNSUPPORTED)
        return st;

    if (store_has_on_disk(task_store(task), block))
        return move_off_device(move, TIER_DISK);
    return error_set(task->err, st, "cannot evict '%s': %s%s", vector->name.text,
                     task->err->message,
                     disk_file_is_behind(vector->file) ? "; after a sync it could go to disk" : "");
}

/* Waits. */
static gpuc_status evict_name(struct task *task, const struct name *name,
                              const struct prefix *prefix, uint64_t *n_moved)
{
    struct vector *vector;
    struct move move;

    gpuc_status st = move_open_name(&move, task, name, &vector);
    if (st == GPUC_OK && !prefix)
        st = access_check(&task->caller->who, name, vector, 0, task->err);

    const struct block *block = move.hold.block;
    if (st == GPUC_OK && block && !block_is_away(block)) {
        const char *reason = reason_to_stay(vector);

        if (reason && !prefix)
            st = error_set(task->err, GPUC_E_INVALID, "'%s' cannot be evicted: %s", name->spelling,
                           reason);
        if (!reason && (st = vector_evict(&move, vector)) == GPUC_OK)
            ++*n_moved;
    }
    move_close(&move);
    return st;
}

gpuc_status evict(struct task *task, const struct params *params, uint64_t *n_moved)
{
    const struct credentials *who = &task->caller->who;
    const struct name *name = params->name.text ? &params->name : &params->prefix.name;

    if (!task_store(task)->host.limit_bytes && !task_store(task)->n_durable)
        return refuse_for_no_tier(task);
    if (name->text && !who->privileged && (params->prefix.everyone || name->uid != who->uid))
        return error_set(task->err, GPUC_E_DENIED, "only the owner of a name space may evict '%s'",
                         name->spelling);

    gpuc_status st = for_each_name(task, params, evict_name, true, n_moved);
    await_heap_trimmed(task); /* Whoever evicts may be about to start another program. */
    return st;
}

/* Prefetching */

/* Waits. */
static gpuc_status prefetch_name(struct task *task, const struct name *name,
                                 const struct prefix *prefix, uint64_t *n_moved)
{
    struct txn txn;

    gpuc_status st = txn_init(&txn, task, 1);
    if (st == GPUC_OK) {
        txn_add(&txn, name, INTENT_READ);
        st = txn_open(&txn);
    }
    if (st == GPUC_OK) {
        struct vector *vector = txn.slots[0].update.before;
        const struct vector *next = prefix && vector ? store_next(vector) : NULL;
        const struct block *next_block = prefix_covers(prefix, next) ? next->hold.block : NULL;

        st = access_check_elements(&task->caller->who, name, vector, ACCESS_READ, task->err);
        if (st != GPUC_OK && prefix)
            st = GPUC_OK;
        else if (st == GPUC_OK && vector && block_tier(vector->hold.block) != TIER_DEVICE &&
                 (st = await_resident_before(task, vector->hold.block, next_block)) == GPUC_OK)
            ++*n_moved;
    }
    txn_deinit(&txn);
    if (st == GPUC_OK)
        attempt_release_memory(task); /* It is the vector's now, so nobody should wait for it. */
    return st;
}

/* Adds a vector's size to the total, and keeps it from being evicted for the sake of the others. */
static gpuc_status prefetch_survey(struct task *task, const struct name *name,
                                   const struct prefix *prefix, uint64_t *total_bytes)
{
    const struct vector *vector = store_find(task_store(task), name);
    struct error ignored;

    (void)prefix;
    if (access_check_elements(&task->caller->who, name, vector, ACCESS_READ, &ignored) == GPUC_OK &&
        vector->hold.block) {
        block_note_use(vector->hold.block, clock_now_ns());
        *total_bytes += vector->hold.block->size_bytes;
    }
    return GPUC_OK;
}

gpuc_status prefetch(struct task *task, const struct params *params, uint64_t *n_moved)
{
    const struct store *store = task_store(task);
    uint64_t user_bytes = store->quotas.limits[RESOURCE_DEVICE_BYTES], total_bytes = 0;
    bool is_by_user = user_bytes < store->heap.limit_bytes && !params->prefix.everyone;
    uint64_t limit_bytes = is_by_user ? user_bytes : store->heap.limit_bytes;

    gpuc_status st = for_each_name(task, params, prefetch_survey, false, &total_bytes);
    if (st == GPUC_OK && total_bytes > limit_bytes)
        return error_set(task->err, is_by_user ? GPUC_E_QUOTA : GPUC_E_NO_MEMORY,
                         "those vectors take %s, and the device has %s for them; prefetch fewer",
                         size_text(total_bytes).text, size_text(limit_bytes).text);
    return st == GPUC_OK ? for_each_name(task, params, prefetch_name, false, n_moved) : st;
}
