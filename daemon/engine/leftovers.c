#include "engine/leftovers.h"

#include "engine/attempt.h"
#include "engine/await.h"
#include "store/base/descriptors.h"

/* Choosing */

/* The first vector that could be moved out, or NULL. */
static struct vector *leftover_vector(const struct allocation *allocation)
{
    const struct extent *extent;

    TAILQ_FOREACH(extent, &allocation->region.by_offset, neighbours) {
        struct vector *vector = extent->is_free ? NULL : extent->block->vector;

        if (vector && !vector->undo && !vector_is_lost(vector))
            return vector;
    }
    return NULL;
}

/* The memory that moving its vectors would win. It is 0 unless that is more than they hold. */
static uint64_t leftover_waste_bytes(const struct allocation *allocation)
{
    const struct vector *vector = leftover_vector(allocation);
    uint64_t size_bytes = allocation->memory.size_bytes, waste_bytes = 0;

    if (vector && allocation->kind == ALLOCATION_PACK)
        waste_bytes = allocation->exposure.gap_bytes;
    else if (vector)
        waste_bytes = size_bytes - vector_capacity_bytes(vector);
    return waste_bytes >= size_bytes / 2 ? waste_bytes : 0;
}

uint64_t leftovers_waste_bytes(const struct heap *heap, const struct quota *owner)
{
    const struct allocation *allocation;
    uint64_t waste_bytes = 0;

    TAILQ_FOREACH(allocation, &heap->exposures.leftovers, exposure.link)
        if (!owner || allocation->exposure.owner == owner)
            waste_bytes += leftover_waste_bytes(allocation);
    return waste_bytes;
}

/* Whether the try failed for a lack of memory that the leftovers could make up. */
static bool leftovers_hold_memory(struct task *task, gpuc_status st, const struct quota *payer)
{
    if (task->attempt->setback != SETBACK_SHORT)
        return false;

    uint64_t waste_bytes = leftovers_waste_bytes(&task_store(task)->heap, payer);
    return waste_bytes && attempt_needs_spare(task->attempt, st, waste_bytes);
}

/* The next vector to move, or NULL. `payer` is NULL unless only that user's memory is wanted. */
static struct vector *leftovers_choose(const struct heap *heap, bool wants_memory,
                                       const struct quota *payer)
{
    const struct allocation *allocation;

    TAILQ_FOREACH(allocation, &heap->exposures.leftovers, exposure.link) {
        const struct quota *owner = allocation->exposure.owner;
        bool is_wanted = exposure_is_small(allocation) && !descriptor_is_left(owner);

        if (wants_memory && (!payer || payer == owner))
            is_wanted |= leftover_waste_bytes(allocation) > 0;
        if (is_wanted && leftover_vector(allocation))
            return leftover_vector(allocation);
    }
    return NULL;
}

/* Moving */

/* Waits. Commits the same version in a block of the heap's. The task has locked the name. */
static gpuc_status vector_move_out(struct task *task, struct vector *before)
{
    struct vector *after = NULL;
    struct hold fresh = { 0 };

    gpuc_status st = await_unpaid_value(task, vector_capacity_bytes(before), &fresh);
    if (st == GPUC_OK)
        st = await_copy(task, JOB_COPY, hold_address(&fresh), hold_address(&before->hold),
                        type_bytes(&before->type));
    if (st == GPUC_OK && !(after = vector_derive(before, &before->name)))
        st = error_no_memory(task->err);
    if (st == GPUC_OK) {
        hold_release(&after->hold);
        hold_own(&after->hold, fresh.block, before->hold.quota);
        after->generation = 0;
        st = store_commit(task_store(task), &(struct update){ before, after, .is_quiet = true },
                          task->err);
        after->life.used = before->life.used; /* This was no use of it. */
    }
    vector_unref(after);
    hold_release(&fresh);
    return st;
}

/* Waits. If the vector has been replaced or mapped meanwhile, there is nothing to do. */
static gpuc_status leftover_shed(struct task *task, struct vector *vector)
{
    struct name_use *use = names_ref(&task_engine(task)->names, &vector->name);
    struct claim claim;
    if (!use)
        return error_no_memory(task->err);

    vector_ref(vector);
    lock_claim(&use->lock, &claim, &task->claimant, true);

    gpuc_status st = await_claims(task);
    if (st == GPUC_OK && store_find(task_store(task), &use->name) == vector &&
        vector_is_exposed(vector) && !allocation_stays_put(vector_allocation(vector)))
        st = vector_move_out(task, vector);
    vector_unref(vector);
    claim_release(&claim);
    names_unref(&task_engine(task)->names, use);
    return st;
}

gpuc_status leftovers_give_up(struct task *task, gpuc_status st)
{
    if ((st != GPUC_E_QUOTA && st != GPUC_E_LIMIT && st != GPUC_E_NO_MEMORY) ||
        task->writing_in_place)
        return st;

    const struct quota *payer = st == GPUC_E_QUOTA ? task->attempt->payer : NULL;
    bool wants_memory = leftovers_hold_memory(task, st, payer), has_moved = false;
    struct error cause = *task->err;
    struct vector *vector;

    while (!task_should_end(task) &&
           (vector = leftovers_choose(&task_store(task)->heap, wants_memory, payer)) &&
           leftover_shed(task, vector) == GPUC_OK) {
        has_moved = true;
        task_yield(task);
    }
    *task->err = cause;
    return has_moved ? attempt_start_over(task) : st;
}
