#include "engine/spare.h"

#include "engine/attempt.h"
#include "engine/await.h"
#include "store/base/descriptors.h"
#include "store/spares.h"

struct trade {
    struct task *task;
    struct vector *before;
};

/* The same version, with the capacity of the block as it now is. */
static gpuc_status trade_commit(void *context)
{
    struct trade *trade = context;
    struct vector *after = vector_derive(trade->before, &trade->before->name);
    if (!after)
        return error_no_memory(trade->task->err);

    after->capacity = (after->hold.block_bytes - after->hold.offset) / type_row_bytes(&after->type);
    after->spare_bytes = 0;
    after->generation = trade->before->generation;

    gpuc_status st =
        store_commit(task_store(trade->task),
                     &(struct update){ trade->before, after, .is_quiet = true }, trade->task->err);
    after->life.used = trade->before->life.used; /* This was no use of it. */
    vector_unref(after);
    return st;
}

/* Waits. The task has locked the vector's name. */
static gpuc_status vector_trade_last_piece(struct task *task, struct vector *vector)
{
    struct heap *heap = &task_store(task)->heap;
    struct task_opener opener = task_opener(task);
    struct block *block = vector->hold.block;
    const struct piece *last = block_last_piece(block);
    uint64_t size_bytes = spare_fitted_bytes(heap, vector);
    struct hold fresh = { 0 };
    struct claim claim = { 0 };

    gpuc_status st = size_bytes < heap->least_piece_bytes && !last->undersized
                         ? descriptor_check(vector->hold.quota, task->err)
                         : GPUC_OK;
    if (st == GPUC_OK)
        st = await_unpaid_block(task, size_bytes, &fresh);
    if (st == GPUC_OK)
        st = await_copy(task, JOB_COPY, hold_address(&fresh), block_address(block, last->start),
                        size_bytes);
    if (st == GPUC_OK) { /* The old addresses go, so no job may be using them. */
        lock_claim(&block->lock, &claim, &task->claimant, true);
        st = await_claims(task);
    }
    if (st == GPUC_OK)
        st = block_swap_last_piece(block, fresh.block, vector->hold.quota, &opener.opener,
                                   trade_commit, &(struct trade){ task, vector });
    claim_release(&claim);
    hold_release(&fresh);
    return st;
}

/* Waits. Returns whether the name's vector gave anything up. Whose it is makes no difference. */
static bool name_give_up_spare(struct task *task, const struct name *name)
{
    struct store *store = task_store(task);
    struct name_use *use = names_ref(&task_engine(task)->names, name);
    struct claim claim;
    if (!use)
        return false;

    lock_claim(&use->lock, &claim, &task->claimant, true);

    struct vector *vector =
        await_claims(task) == GPUC_OK ? vector_ref(store_find(store, &use->name)) : NULL;
    bool gave = vector && spare_freeable_bytes(&store->heap, vector) &&
                vector_trade_last_piece(task, vector) == GPUC_OK;
    if (vector && !gave)
        vector->kept_spare = true;
    vector_unref(vector);
    claim_release(&claim);
    names_unref(&task_engine(task)->names, use);
    return gave;
}

gpuc_status spare_give_up(struct task *task, gpuc_status st)
{
    struct attempt *attempt = task->attempt;
    struct name_copy *giver = &attempt->crowded;

    if (st != GPUC_OK && attempt->setback == SETBACK_SHORT) {
        struct spare_survey survey =
            spares_survey(task_store(task), st == GPUC_E_QUOTA ? attempt->payer : NULL);

        if (survey.best && attempt_needs_spare(attempt, st, survey.total_bytes))
            *giver = name_copy_of(&survey.best->name);
    }
    if (st == GPUC_OK || !giver->text[0])
        return st;

    struct error cause = *task->err;
    bool gave = name_give_up_spare(task, &(struct name){ giver->uid, giver->text });
    giver->text[0] = '\0';
    if (gave)
        return attempt_start_over(task);
    *task->err = cause;
    return st;
}
