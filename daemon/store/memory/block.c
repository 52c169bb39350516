#include "store/memory/block.h"

static struct quota *block_payer(const struct block *block)
{
    const struct hold *first = TAILQ_FIRST(&block->holds);

    return first ? first->quota : NULL;
}

/* After the holds have changed, move the charge from the `former` payer to the present one. */
static void block_recharge(struct block *block, struct quota *former)
{
    struct quota *payer = block_payer(block);

    if (former)
        former->used[RESOURCE_DEVICE_BYTES] -= block->size_bytes;
    if (payer)
        payer->used[RESOURCE_DEVICE_BYTES] += block->size_bytes;
}

void block_set_size(struct block *block, uint64_t size_bytes)
{
    struct quota *payer = block_payer(block);

    if (payer)
        payer->used[RESOURCE_DEVICE_BYTES] += size_bytes - block->size_bytes;
    block->size_bytes = size_bytes;
}

uint64_t block_first_held(const struct block *block)
{
    const struct hold *hold;
    uint64_t offset = UINT64_MAX;

    TAILQ_FOREACH(hold, &block->holds, link)
        offset = min_u64(offset, hold->offset);
    return offset;
}

gpuc_status block_check_owner(const struct block *block, const struct quota *quota,
                              struct error *err)
{
    if (!block || block_payer(block) == quota)
        return GPUC_OK;
    return quota_check(quota, RESOURCE_DEVICE_BYTES, block->size_bytes, err);
}

gpuc_status block_check_borrower(const struct block *block, const struct quota *quota,
                                 struct error *err)
{
    return block_payer(block) == quota ? GPUC_OK
                                       : quota_check(quota, RESOURCE_DEVICE_BYTES, 0, err);
}

void hold_note_growth(struct hold *hold)
{
    hold->block_bytes = hold->block->size_bytes;
    hold->is_ring = hold->block->is_ring;
}

void hold_own(struct hold *hold, struct block *block, struct quota *quota)
{
    *hold = (struct hold){ .block = block, .quota = quota };
    if (!block)
        return;

    struct quota *former = block_payer(block);
    hold_note_growth(hold);
    TAILQ_INSERT_HEAD(&block->holds, hold, link);
    block_recharge(block, former);
}

void hold_borrow(struct hold *hold, struct block *block, struct quota *quota)
{
    *hold = (struct hold){ .block = block, .quota = quota };
    hold_note_growth(hold);
    TAILQ_INSERT_TAIL(&block->holds, hold, link);
}

void hold_release(struct hold *hold)
{
    struct block *block = hold->block;
    if (!block)
        return;

    struct quota *former = block_payer(block);
    TAILQ_REMOVE(&block->holds, hold, link);
    hold->block = NULL;
    block_recharge(block, former);
    if (TAILQ_EMPTY(&block->holds))
        block->unheld(block);
}
