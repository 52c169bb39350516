#include "engine/prefix_txn.h"

#include "engine/prefix_gate.h"

enum { NAMES_PER_TURN = 1024 };

typedef gpuc_status prefix_visit_fn(struct prefix_txn *whole, const struct vector *vector);

/* Waits, now and then. Visits each vector that `ls` would list, up to the first failure. */
static gpuc_status prefix_walk(struct prefix_txn *whole, prefix_visit_fn *visit)
{
    struct task *task = whole->txn.task;
    struct vector *vector = store_seek(task_store(task), &whole->prefix->name);
    gpuc_status st = GPUC_OK;

    for (size_t n = 1, n_seen = 0; st == GPUC_OK && prefix_covers(whole->prefix, vector); n++) {
        bool is_seen = access_may_see(&task->caller->who, vector);

        n_seen += is_seen;
        if (n_seen > whole->max_names)
            return error_set(task->err, GPUC_E_LIMIT,
                             "more than %zu names start with '%s'; use a longer prefix",
                             whole->max_names, whole->prefix->name.spelling);
        st = is_seen ? visit(whole, vector) : GPUC_OK;
        vector = store_next(vector);
        if (st == GPUC_OK && vector && n % NAMES_PER_TURN == 0) {
            struct name_copy next = name_copy_of(&vector->name);

            task_yield(task);
            if (task_should_end(task))
                return task_refuse_cancelled(task);
            vector = store_seek(task_store(task), &(struct name){ next.uid, next.text });
        }
    }
    return st;
}

/*
 * A commit that came while the locks were awaited may have made names as well as replaced some. To
 * take just the latter would be to see half of it.
 */
static gpuc_status newcomer_check(struct prefix_txn *whole, const struct vector *vector)
{
    return txn_slot(&whole->txn, &vector->name) ? GPUC_OK : GPUC_E_CHANGED;
}

/* Waits. GPUC_E_CHANGED, with no message, if a name has come that it has no slot for. */
static gpuc_status prefix_txn_try(struct prefix_txn *whole)
{
    gpuc_status st = prefix_walk(whole, whole->add);

    if (st == GPUC_OK)
        st = txn_open(&whole->txn);
    return st == GPUC_OK && whole->txn.n_slots ? prefix_walk(whole, newcomer_check) : st;
}

/* Waits. With the gate closed, only the writers that have passed it already can spoil a try. */
static gpuc_status prefix_txn_catch_up(struct prefix_txn *whole)
{
    struct task *task = whole->txn.task;
    struct prefix_gate gate = { task, whole->prefix };
    gpuc_status st;

    do {
        txn_deinit(&whole->txn);
        st = txn_init(&whole->txn, task, 0);
        if (st == GPUC_OK && !gate.is_closed)
            st = prefix_gate_close(&gate);
        if (st == GPUC_OK)
            st = prefix_txn_try(whole);
    } while (st == GPUC_E_CHANGED);
    prefix_gate_open(&gate);
    return st;
}

struct vector *prefix_txn_member(const struct prefix_txn *whole, const struct slot *slot)
{
    return prefix_covers(whole->prefix, slot->update.before) ? slot->update.before : NULL;
}

gpuc_status prefix_txn_open(struct prefix_txn *whole, struct task *task)
{
    struct txn *txn = &whole->txn;

    gpuc_status st = txn_init(txn, task, 0);
    if (st == GPUC_OK && whole->prefix->everyone)
        st = error_set(task->err, GPUC_E_INVALID,
                       "the prefix must be in one name space, unlike '~'");
    if (st == GPUC_OK)
        st = prefix_txn_try(whole);
    if (st == GPUC_E_CHANGED)
        st = prefix_txn_catch_up(whole);
    if (st != GPUC_OK)
        return st;

    for (size_t i = 0; i < txn->n_slots; i++) {
        if (prefix_txn_member(whole, &txn->slots[i]))
            return GPUC_OK;
        task_pace(task, i);
    }
    return error_set(task->err, GPUC_E_NOT_FOUND, "no vector's name starts with '%s'",
                     whole->prefix->name.spelling);
}
