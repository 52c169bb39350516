#include "store/memory/exposure.h"

#include "store/base/descriptors.h"
#include "store/memory/block.h"

bool exposure_is_small(const struct allocation *allocation)
{
    return allocation->memory.size_bytes < allocation->exposure.all->small_bytes;
}

static bool exposure_has_descriptor(const struct allocation *allocation)
{
    return allocation->exposure.owner &&
           (allocation_stays_put(allocation) || exposure_is_small(allocation));
}

static void exposure_charge(struct allocation *allocation)
{
    struct exposure *exposure = &allocation->exposure;

    if (exposure_has_descriptor(allocation))
        descriptor_take(exposure->owner);
    if (allocation_stays_put(allocation)) {
        exposure->owner->used[RESOURCE_MAPPED]++;
        exposure->owner->used[RESOURCE_DEVICE_BYTES] += exposure->gap_bytes;
    } else {
        TAILQ_INSERT_TAIL(&exposure->all->leftovers, allocation, exposure.link);
    }
}

static void exposure_refund(struct allocation *allocation)
{
    struct exposure *exposure = &allocation->exposure;

    if (exposure_has_descriptor(allocation))
        descriptor_give(exposure->owner);
    if (allocation_stays_put(allocation)) {
        exposure->owner->used[RESOURCE_MAPPED]--;
        exposure->owner->used[RESOURCE_DEVICE_BYTES] -= exposure->gap_bytes;
    } else {
        TAILQ_REMOVE(&exposure->all->leftovers, allocation, exposure.link);
    }
}

gpuc_status exposure_check(const struct allocation *allocation, const struct quota *owner,
                           struct error *err)
{
    /* A user may have as many mapped as descriptors, so then there is nothing more to check. */
    if (allocation && exposure_has_descriptor(allocation))
        return GPUC_OK;

    gpuc_status st = quota_check(owner, RESOURCE_MAPPED, 1, err);
    return st == GPUC_OK ? descriptor_check(owner, err) : st;
}

void exposure_open(struct exposures *all, struct allocation *allocation, struct quota *owner)
{
    struct exposure *exposure = &allocation->exposure;
    const struct extent *extent;

    if (exposure->owner)
        return;
    if (allocation->kind != ALLOCATION_PACK)
        allocation->kind = ALLOCATION_EXPOSED;
    exposure->all = all;
    exposure->owner = owner;
    TAILQ_FOREACH(extent, &allocation->region.by_offset, neighbours)
        exposure->gap_bytes += extent->is_free ? extent->size_bytes : 0;
    exposure_charge(allocation);
}

void exposure_set_mappers(struct allocation *allocation, struct mappers mappers)
{
    bool stayed_put = allocation_stays_put(allocation);
    const struct extent *extent;

    exposure_refund(allocation);
    allocation->exposure.mappers = mappers;
    exposure_charge(allocation);
    if (allocation_stays_put(allocation) == stayed_put)
        return;
    TAILQ_FOREACH(extent, &allocation->region.by_offset, neighbours)
        if (!extent->is_free)
            block_refile(extent->block);
}

void exposure_note_gap(struct allocation *allocation, uint64_t size_bytes)
{
    struct exposure *exposure = &allocation->exposure;

    if (!exposure->owner)
        return;
    exposure->gap_bytes += size_bytes;
    if (allocation_stays_put(allocation))
        exposure->owner->used[RESOURCE_DEVICE_BYTES] += size_bytes;
    if (region_is_empty(&allocation->region))
        exposure_refund(allocation);
}
