#include "store/memory/block.h"

#include <assert.h>
#include <stdlib.h>

struct quota *block_payer(const struct block *block)
{
    const struct hold *first = TAILQ_FIRST(&block->holds);

    return first ? first->quota : NULL;
}

static uint64_t block_device_bytes(const struct block *block)
{
    return block_is_away(block) ? 0 : block->size_bytes;
}

static enum block_role block_role(const struct block *block)
{
    if (!block->vector && !block->is_parked)
        return BLOCK_LOOSE;
    return block_may_move(block) && !block->is_resident ? BLOCK_MOVABLE : BLOCK_FIXED;
}

/* `sign` is 1 to charge, and -1 to refund. */
static void charge_apply(const struct charge *charge, int sign)
{
    struct quota *quota = charge->quota;

    if (quota) {
        quota->used[RESOURCE_DEVICE_BYTES] += (uint64_t)sign * charge->device_bytes;
        quota->device_bytes[charge->role] += (uint64_t)sign * charge->device_bytes;
        quota->used[RESOURCE_HOST_BYTES] += (uint64_t)sign * charge->host_bytes;
    }
}

/* The user in whose list of movable blocks a block with this charge is, or NULL. */
static struct quota *charge_lister(const struct charge *charge)
{
    return charge->role == BLOCK_MOVABLE ? charge->quota : NULL;
}

void block_refile(struct block *block)
{
    struct image *image = block->image;
    struct quota *former = charge_lister(&block->charge);

    charge_apply(&block->charge, -1);
    block->charge =
        (struct charge){ block_payer(block), block_role(block), block_device_bytes(block),
                         image && block_tier(block) == TIER_HOST ? image->range.size_bytes : 0 };
    charge_apply(&block->charge, 1);
    if (image && image->set_clean)
        image->set_clean(image, block_is_away(block) ? NULL : block);

    struct quota *lister = charge_lister(&block->charge);
    if (former && former != lister)
        TAILQ_REMOVE(&former->movable, block, used_link);
    if (lister && former != lister) {
        TAILQ_INSERT_TAIL(&lister->movable, block, used_link);
        block->used_ns = clock_now_ns();
    }
}

void block_note_use(struct block *block, uint64_t now_ns)
{
    struct quota *lister = block ? charge_lister(&block->charge) : NULL;

    if (lister) {
        TAILQ_REMOVE(&lister->movable, block, used_link);
        TAILQ_INSERT_TAIL(&lister->movable, block, used_link);
        block->used_ns = now_ns;
    }
}

void block_set_size(struct block *block, uint64_t size_bytes)
{
    block->size_bytes = size_bytes;
    block_refile(block);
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
    return quota_check(quota, RESOURCE_DEVICE_BYTES, block_device_bytes(block), err);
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

    hold_note_growth(hold);
    TAILQ_INSERT_HEAD(&block->holds, hold, link);
    block_refile(block);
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

    TAILQ_REMOVE(&block->holds, hold, link);
    hold->block = NULL;
    block_refile(block);
    if (TAILQ_EMPTY(&block->holds)) {
        block_drop_image(block);
        block->unheld(block);
    }
}

/* Moving */

static void block_free_away(struct block *block)
{
    free(block);
}

struct block *block_new_away(uint64_t size_bytes, struct image *image)
{
    struct block *block = malloc(sizeof *block);
    if (!block)
        return NULL;

    *block = (struct block){ .size_bytes = size_bytes, .unheld = block_free_away, .image = image };
    TAILQ_INIT(&block->holds);
    lock_init(&block->lock);
    lock_init(&block->returning);
    return block;
}

bool block_may_move(const struct block *block)
{
    return !block_is_away(block) && !block->is_lost && !allocation_stays_put(block->allocation);
}

static void block_take_memory(struct block *block, const struct block *from)
{
    block->allocation = from->allocation;
    block->extent = from->extent;
    block->address = from->address;
    block->range = from->range;
    block->unheld = from->unheld;
    if (block->extent)
        block->extent->block = block;
    block_refile(block);
}

void block_exchange_memory(struct block *block, struct block *other)
{
    struct block former = *block;

    assert(block->size_bytes == other->size_bytes);
    block_take_memory(block, other);
    block_take_memory(other, &former);
}

void block_set_image(struct block *block, struct image *image)
{
    struct image *former = block->image;

    if (image == former)
        return;
    if (former && former->set_clean)
        former->set_clean(former, NULL);
    block->image = image ? image_ref(image) : NULL;
    block_refile(block);
    image_unref(former);
}

void block_set_parked(struct block *block, bool is_parked)
{
    if (!block || block->is_parked == is_parked)
        return;
    block->is_parked = is_parked;
    block->move = NULL;
    block_refile(block);
}
