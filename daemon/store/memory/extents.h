/*
 * Best-fit allocation of ranges. A region, such as a slab, is divided into extents, each free or
 * taken. The free extents of several regions are kept in one tree by size, and free neighbours are
 * merged. All this is in host memory, and the managed memory is never touched. Loop thread.
 */
#pragma once

#include <bsd/sys/queue.h>
#include <stdbool.h>
#include <stdint.h>

#include "store/base/tree.h"

struct extent {
    struct region *region;
    uint64_t offset, size_bytes;
    bool is_free;
    struct block *block; /* The heap notes here what has taken it. */
    TAILQ_ENTRY(extent) neighbours;
    RB_ENTRY(extent) node;
};

/* The free extents of some regions, by size. A zeroed struct has none. */
RB_HEAD(extents, extent);

struct region {
    struct extents *extents;
    uint64_t rank; /* Between equal fits the lowest rank wins, so that the others can empty. */
    TAILQ_HEAD(extent_list, extent) by_offset;
};

/* Regions that share `extents` must differ in rank. Returns false if memory runs out. */
bool region_init(struct region *region, struct extents *extents, uint64_t rank,
                 uint64_t size_bytes);
void region_deinit(struct region *region); /* It must be empty. */
bool region_is_empty(const struct region *region);
struct extent *region_last(const struct region *region);

/* The smallest free extent of at least this size, or NULL. */
struct extent *extents_find(struct extents *extents, uint64_t size_bytes);

struct extent *extents_largest(struct extents *extents); /* NULL if there is none. */

/* Move a region's free extents to another tree. */
void region_set_extents(struct region *region, struct extents *extents);

/* Take part of a free extent, at an `offset` within the region. NULL if memory runs out. */
struct extent *extent_take(struct extent *from, uint64_t offset, uint64_t size_bytes);
void extent_give(struct extent *extent);
