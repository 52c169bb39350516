#include "engine/move.h"

#include "engine/attempt.h"
#include "engine/await.h"
#include "engine/spill.h"
#include "engine/txn.h"
#include "store/disk/file_image.h"
#include "store/moves.h"

/* A request may evict the vector that it is about to replace, whose name it has locked itself. */
static bool task_is_replacing(const struct task *task, const struct vector *vector)
{
    return task->attempt->txn && txn_only_replaces(task->attempt->txn, vector);
}

bool block_is_idle(const struct task *task, const struct block *block)
{
    const struct vector *vector = block->vector;

    if (!block_may_move(block) || block->move || !lock_is_available(&block->lock, true))
        return false;
    if (!vector)
        return block->is_parked;
    return !vector->undo && (!names_has(&task_engine(task)->names, &vector->name) ||
                             task_is_replacing(task, vector));
}

static gpuc_status move_claim_name(struct move *move, const struct name *name)
{
    struct task *task = move->task;

    move->use = names_ref(&task_engine(task)->names, name);
    if (!move->use)
        return error_no_memory(task->err);
    lock_claim(&move->use->lock, &move->name_claim, &task->claimant, true);
    return await_claims(task);
}

static void move_hold(struct move *move, struct block *block)
{
    hold_borrow(&move->hold, block, NULL);
    move->hold.offset = UINT64_MAX; /* It needs none of the bytes for itself. */
    block->move = move;
}

gpuc_status move_open(struct move *move, struct task *task, struct block *block)
{
    *move = (struct move){ task };
    move_hold(move, block);
    if (!block->vector)
        lock_claim_at_once(&block->lock, &move->parked_claim, false);
    if (!block->vector || task_is_replacing(task, block->vector))
        return GPUC_OK;
    return move_claim_name(move, &block->vector->name);
}

gpuc_status move_open_name(struct move *move, struct task *task, const struct name *name,
                           struct vector **vector)
{
    *move = (struct move){ task, .may_wait = true };

    gpuc_status st = move_claim_name(move, name);
    *vector = st == GPUC_OK ? store_find(task_store(task), name) : NULL;
    if (*vector && (*vector)->hold.block)
        move_hold(move, (*vector)->hold.block);
    return st;
}

void move_close(struct move *move)
{
    if (move->hold.block && move->hold.block->move == move)
        move->hold.block->move = NULL;
    claim_release(&move->parked_claim);
    hold_release(&move->hold);
    claim_release(&move->name_claim);
    if (move->use)
        names_unref(&task_engine(move->task)->names, move->use);
    move->use = NULL;
}

/* Waits until no job uses the block, and gives it the memory of `other`. */
static gpuc_status move_commit(struct move *move, struct block *other, struct image *image)
{
    struct task *task = move->task;
    struct block *block = move->hold.block;
    struct claim claim;

    claim_release(&move->parked_claim);
    if (block->move != move || (!move->may_wait && !lock_is_available(&block->lock, true)))
        return error_set(task->err, GPUC_E_CHANGED, "the vector has come into use");
    lock_claim(&block->lock, &claim, &task->claimant, true);

    gpuc_status st = await_claims(task);
    if (st == GPUC_OK && image)
        block_set_image(block, image);
    if (st == GPUC_OK)
        st = store_move(task_store(task), block, other, task->err);
    if (st != GPUC_OK && !(block->vector && host_image_of(block->image)))
        block_drop_image(block);
    claim_release(&claim);
    return st;
}

gpuc_status move_within_device(struct move *move, struct block *fresh)
{
    struct task *task = move->task;
    const struct block *block = move->hold.block;
    struct range range = block_live_range(block);

    gpuc_status st = await_copy(task, JOB_COPY, block_address(fresh, range.offset),
                                block_address(block, range.offset), range.size_bytes);
    if (st == GPUC_OK)
        st = move_commit(move, fresh, NULL);
    if (st == GPUC_OK)
        engine_count_move(task_engine(task), MOVE_COMPACTION, range.size_bytes);
    return st;
}

/*
 * Waits. A reference to an image on the host of the block's live bytes: its clean one, or a copy.
 */
static gpuc_status move_copy_to_host(struct move *move, struct image **image)
{
    struct block *block = move->hold.block;

    if (block->image) {
        *image = image_ref(block->image);
        return GPUC_OK;
    }

    gpuc_status st = spill_write(move->task, block, block_live_range(block), image);
    if (st != GPUC_OK)
        return st;

    task_engine(move->task)->moves[MOVE_EVICTION].size_bytes += (*image)->range.size_bytes;
    /* A vector's name has been locked all along, so the copy is good even if it has to stay. */
    if (block->vector && block->move == move)
        block_set_image(block, *image);
    return GPUC_OK;
}

gpuc_status move_off_device(struct move *move, enum tier tier)
{
    struct task *task = move->task;
    struct block *block = move->hold.block, *nowhere = block_new_away(block->size_bytes, NULL);
    struct image *image = NULL;
    struct hold old_memory;
    gpuc_status st = GPUC_OK;

    if (!nowhere)
        return error_no_memory(task->err);
    hold_own(&old_memory, nowhere, NULL);

    if (tier == TIER_HOST)
        st = move_copy_to_host(move, &image);
    else if (!(image = file_image_new(block->vector->file, block->vector->hold.offset)))
        st = error_no_memory(task->err);
    if (st == GPUC_OK)
        st = move_commit(move, nowhere, image);
    task_engine(task)->moves[MOVE_EVICTION].count += st == GPUC_OK;
    image_unref(image);
    hold_release(&old_memory);
    return st;
}
