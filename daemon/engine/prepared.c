#include "engine/prepared.h"

#include <inttypes.h>
#include <stdlib.h>

#include "engine/attributes.h"
#include "engine/await.h"
#include "engine/transfer.h"
#include "engine/txn.h"

enum { PUTS_PER_TURN = 512 };

struct prepared_put {
    struct name name;
    gpuc_type type;
    struct attributes attributes;
    struct hold hold; /* The caller pays for it until it is published. */
    STAILQ_ENTRY(prepared_put) link;
    char spelling[];
};

struct prepared {
    struct hoard hoard;
    STAILQ_HEAD(, prepared_put) puts;
    uint64_t n_puts;
};

static struct prepared *prepared_of(struct hoard *hoard)
{
    return CONTAINER_OF(hoard, struct prepared, hoard);
}

static void put_free(struct prepared_put *put)
{
    hold_release(&put->hold);
    type_deinit(&put->type);
    free(put);
}

static bool prepared_free_some(struct hoard *hoard)
{
    struct prepared *prepared = prepared_of(hoard);
    struct prepared_put *put;

    for (size_t n = 0; n < PUTS_PER_TURN && (put = STAILQ_FIRST(&prepared->puts)); n++) {
        STAILQ_REMOVE_HEAD(&prepared->puts, link);
        put_free(put);
    }
    return !STAILQ_EMPTY(&prepared->puts);
}

/* NULL if memory runs out. */
static struct prepared *caller_prepared(struct caller *caller)
{
    struct prepared *prepared;

    if (!caller->prepared && (prepared = malloc(sizeof *prepared))) {
        *prepared = (struct prepared){ { prepared_free_some, &caller->user->hoarded } };
        STAILQ_INIT(&prepared->puts);
        caller->prepared = &prepared->hoard;
    }
    return caller->prepared ? prepared_of(caller->prepared) : NULL;
}

/* NULL if memory runs out. */
static struct prepared_put *put_new(const struct params *params)
{
    const struct name *name = &params->name;
    size_t size = strlen(name->spelling) + 1;
    struct prepared_put *put = malloc(sizeof *put + size);
    if (!put)
        return NULL;

    *put = (struct prepared_put){ .attributes = attributes_of(params) };
    memcpy(put->spelling, name->spelling, size);
    put->name =
        (struct name){ name->uid, put->spelling + size - 1 - strlen(name->text), put->spelling };
    if (type_copy(&put->type, &params->type))
        return put;
    free(put);
    return NULL;
}

/* Waits. */
static gpuc_status put_fill(struct task *task, struct prepared_put *put,
                            const struct params *params)
{
    uint64_t size_bytes = type_bytes(&put->type);
    struct block *block = NULL;
    struct source source;
    gpuc_status st;

    if (params->upload.given) {
        st = upload_spend(task, params->upload.value, size_bytes, &block);
        hold_own(&put->hold, block, task->caller->quota);
        return st;
    }

    st = source_from_request(task, params, size_bytes, &source);
    if (st == GPUC_OK)
        st = await_block(task, size_bytes, task->caller->quota, &put->hold);
    return st == GPUC_OK ? source_copy(task, &source, hold_address(&put->hold)) : st;
}

gpuc_status prepare_put(struct task *task, const struct params *params)
{
    struct prepared *prepared = caller_prepared(task->caller);
    struct prepared_put *put = prepared ? put_new(params) : NULL;
    if (!put)
        return error_no_memory(task->err);

    gpuc_status st = attributes_check(task, &put->name, put->attributes);
    if (st == GPUC_OK)
        st = put_fill(task, put, params);
    if (st == GPUC_OK)
        st = hoard_charge(&prepared->hoard, type_weight(&put->type), task->err);
    if (st != GPUC_OK) {
        put_free(put);
        return st;
    }
    STAILQ_INSERT_TAIL(&prepared->puts, put, link);
    prepared->n_puts++;
    block_set_parked(put->hold.block, true);
    return GPUC_OK;
}

static gpuc_status put_draft(struct txn *txn, const struct prepared_put *put)
{
    static const struct params no_attributes;
    struct slot *slot = txn_slot(txn, &put->name);
    struct task *task = txn->task;

    gpuc_status st = txn_replace(txn, slot, &put->type, &no_attributes);
    if (st == GPUC_OK)
        st = attributes_set(task, &put->name, slot->update.after, put->attributes);
    return st == GPUC_OK ? vector_set_block(slot->update.after, put->hold.block, task->err) : st;
}

/* Waits. */
static gpuc_status prepared_commit(struct task *task, const struct prepared *prepared)
{
    const struct prepared_put *put;
    size_t round = 0;
    struct txn txn;

    gpuc_status st = txn_init(&txn, task, prepared->n_puts);
    for (put = STAILQ_FIRST(&prepared->puts); st == GPUC_OK && put; put = STAILQ_NEXT(put, link)) {
        txn_add(&txn, &put->name, INTENT_REPLACE);
        block_set_parked(put->hold.block, false);
        task_pace(task, round++);
    }
    if (st == GPUC_OK)
        st = txn_open(&txn);
    for (put = STAILQ_FIRST(&prepared->puts); st == GPUC_OK && put; put = STAILQ_NEXT(put, link)) {
        st = task_should_end(task) ? task_refuse_cancelled(task) : put_draft(&txn, put);
        task_pace(task, round++);
    }
    if (st == GPUC_OK)
        st = txn_commit(&txn);
    txn_deinit(&txn);
    return st;
}

gpuc_status publish_puts(struct task *task, uint64_t count)
{
    struct caller *caller = task->caller;
    uint64_t n_puts = caller->prepared ? prepared_of(caller->prepared)->n_puts : 0;
    gpuc_status st = GPUC_OK;

    if (count && count != n_puts)
        st = error_set(task->err, GPUC_E_CHANGED,
                       "this connection has prepared %" PRIu64 " vectors, not %" PRIu64
                       "; they are dropped when a socket closes, as at a restart",
                       n_puts, count);
    else if (count)
        st = prepared_commit(task, prepared_of(caller->prepared));
    hoard_free(task, &caller->prepared);
    return st;
}
