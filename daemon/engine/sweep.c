#include "engine/sweep.h"

#include "engine/txn.h"

void sweep_add(struct sweep *sweep, struct vector *vector)
{
    sweep->candidates[sweep->n_candidates++] = vector_ref(vector);
}

gpuc_status sweep_commit(struct sweep *sweep)
{
    size_t n_going = 0;
    struct txn txn;

    gpuc_status st = txn_init(&txn, sweep->task, sweep->n_candidates);
    for (size_t i = 0; st == GPUC_OK && i < sweep->n_candidates; i++)
        txn_add(&txn, &sweep->candidates[i]->name, INTENT_REPLACE);
    if (st == GPUC_OK)
        st = txn_open(&txn);
    for (size_t i = 0; st == GPUC_OK && i < txn.n_slots; i++) {
        struct slot *slot = &txn.slots[i];

        if (slot->update.before && sweep->should_go(sweep, slot->update.before)) {
            txn_remove(slot);
            n_going++;
        }
    }
    if (st == GPUC_OK)
        st = txn_commit(&txn);
    if (st == GPUC_OK)
        sweep->n_removed += n_going;
    txn_deinit(&txn);

    while (sweep->n_candidates)
        vector_unref(sweep->candidates[--sweep->n_candidates]);
    task_yield(sweep->task);
    return st;
}

bool vector_is_busy(struct engine *engine, const struct vector *vector)
{
    const struct block *block = vector->hold.block;

    return names_has(&engine->names, &vector->name) || (block && !TAILQ_EMPTY(&block->lock.claims));
}

/* Purging */

struct purge {
    struct sweep sweep;
    struct maybe unused_ms;
};

static bool purge_should_go(const struct sweep *sweep, const struct vector *vector)
{
    const struct purge *purge = CONTAINER_OF(sweep, struct purge, sweep);
    uint64_t used_ns = vector_last_use(vector).steady_ns;

    return !purge->unused_ms.given ||
           (clock_now_ns() - used_ns) / NS_IN_MS >= max_u64(purge->unused_ms.value, 1);
}

gpuc_status purge(struct task *task, const struct params *params, uint64_t *n_removed)
{
    const struct prefix *prefix = &params->prefix;
    const struct credentials *who = &task->caller->who;
    struct purge purge = { { task, purge_should_go }, params->unused_ms };
    struct name_copy next = name_copy_of(&prefix->name);
    gpuc_status st = GPUC_OK;

    if (!who->privileged && (prefix->everyone || prefix->name.uid != who->uid))
        return error_set(task->err, GPUC_E_DENIED,
                         "only the owner of a name space may remove what starts with '%s'",
                         prefix->name.spelling);

    for (bool more = true; st == GPUC_OK && more;) {
        struct vector *vector = store_seek(task_store(task), &(struct name){ next.uid, next.text });

        for (size_t n = 0; n < SWEEP_VECTORS && prefix_covers(prefix, vector); n++) {
            if (!purge.unused_ms.given || (purge_should_go(&purge.sweep, vector) &&
                                           !vector_is_busy(task_engine(task), vector)))
                sweep_add(&purge.sweep, vector);
            vector = store_next(vector);
        }
        more = prefix_covers(prefix, vector);
        if (more)
            next = name_copy_of(&vector->name);

        st = task_should_end(task) ? task_refuse_cancelled(task) : sweep_commit(&purge.sweep);
        /* CANCELLED says that nothing has changed, so it is too late for that. */
        task->writes = true;
        task->writing_in_place = purge.sweep.n_removed > 0;
    }
    while (purge.sweep.n_candidates)
        vector_unref(purge.sweep.candidates[--purge.sweep.n_candidates]);
    *n_removed = purge.sweep.n_removed;
    return st;
}
