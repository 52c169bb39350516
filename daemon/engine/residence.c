#include "engine/residence.h"

#include "engine/attempt.h"
#include "engine/await.h"
#include "store/moves.h"

gpuc_status block_read(struct task *task, struct block *block, struct range part, struct sink to)
{
    if (!part.size_bytes)
        return GPUC_OK;
    if (!block_is_away(block))
        return await_copy(task, to.host ? JOB_READBACK : JOB_COPY, to.address,
                          block_address(block, part.offset), part.size_bytes);
    if (block->is_lost)
        return error_set(task->err, GPUC_E_LOST, "the value has been lost");

    struct image *image = image_ref(block->image);
    gpuc_status st = task_engine(task)->read_image[image->tier](task, image, part, to);
    image_unref(image);
    return st;
}

/* Waits. Device memory that is laid out as the block's was. */
static gpuc_status await_twin(struct task *task, const struct block *block, struct hold *twin)
{
    struct task_opener opener = task_opener(task);
    struct quota *payer = block_payer(block);

    if (!block->is_ring)
        return await_block(task, block->size_bytes, payer, twin);

    gpuc_status st = await_exact_block(task, block->size_bytes, payer, twin);
    return st == GPUC_OK ? block_close_ring(twin->block, payer, &opener.opener) : st;
}

/* Waits. The task has `block->returning`. */
static gpuc_status block_return(struct task *task, struct block *block, uint64_t next_bytes)
{
    struct engine *engine = task_engine(task);
    struct range range = block->image ? block->image->range : (struct range){ 0, 1 };
    struct hold twin = { 0 };

    task->attempt->returning = block;
    gpuc_status st = await_twin(task, block, &twin);
    task->attempt->returning = NULL;
    if (st == GPUC_OK) {
        heap_make_ahead(&engine->store->heap, next_bytes);
        st = block_read(task, block, range,
                        (struct sink){ .address = block_address(twin.block, range.offset) });
    }

    /* A large commit may have written an entry for the block, which is yet to take effect. */
    while (st == GPUC_OK && block->n_staged)
        task_yield(task);
    if (st == GPUC_OK)
        st = store_move(engine->store, block, twin.block, task->err);
    hold_release(&twin);
    if (st != GPUC_OK)
        return st;

    /* The copy on the host stays, unless this daemon has less room than the one that made it. */
    const struct host *host = &engine->store->host;
    if (!host_image_of(block->image) || host->used_bytes > host->limit_bytes)
        block_drop_image(block);
    engine_count_move(engine, MOVE_RETURN, range.size_bytes);
    return GPUC_OK;
}

gpuc_status await_resident_before(struct task *task, struct block *block, const struct block *next)
{
    uint64_t next_bytes = block_tier(next) == TIER_DEVICE ? 0 : next->size_bytes;
    struct claim claim;

    if (!block || !block_is_away(block))
        return attempt_use_block(task, block);

    lock_claim(&block->returning, &claim, &task->claimant, true);

    gpuc_status st = await_claims(task);
    if (st == GPUC_OK && block_is_away(block))
        st = block_return(task, block, next_bytes);
    claim_release(&claim);
    return st;
}

gpuc_status await_writable(struct task *task, struct block *block)
{
    gpuc_status st = await_resident(task, block);

    if (st == GPUC_OK && block)
        block_drop_image(block);
    return st;
}
