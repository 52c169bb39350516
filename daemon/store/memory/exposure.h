/*
 * Allocations that clients have mapped. Loop thread.
 *
 * A descriptor cannot be taken back, so an exposed allocation is never reused. But its values need
 * to stay put only until every mapper has said that it has unmapped. One whose socket closes, or
 * that outlives the daemon, may still be at work, and so counts as a mapper for good.
 *
 * While it has a mapper, its owner pays for it as one mapped vector, for its descriptor, and for
 * the gaps that members have left in a pack. Afterwards it is a leftover, which costs a descriptor
 * only if it is small: the heap has enough for a device full of the larger ones. engine/leftovers.h
 * empties leftovers when descriptors or memory run short.
 */
#pragma once

#include "store/base/quota.h"
#include "store/memory/allocation.h"

struct exposures {
    uint64_t small_bytes;               /* An allocation of less than this is small. */
    TAILQ_HEAD(, allocation) leftovers; /* The one that was unmapped longest ago comes first. */
};

bool exposure_is_small(const struct allocation *allocation);

/* Refuse if one more mapper would pass the owner's limits. `allocation` is NULL for a new one. */
gpuc_status exposure_check(const struct allocation *allocation, const struct quota *owner,
                           struct error *err);

/* Mark an allocation that has its blocks as exposed, unless it is already. This checks no limit. */
void exposure_open(struct exposures *all, struct allocation *allocation, struct quota *owner);

void exposure_set_mappers(struct allocation *allocation, struct mappers mappers);

/* A block of this size has left an exposed allocation. The last one ends the charges. */
void exposure_note_gap(struct allocation *allocation, uint64_t size_bytes);
