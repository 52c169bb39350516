#include "store/memory/extents.h"

#include <assert.h>
#include <stdlib.h>

#include "wire/util.h"

static int extent_compare(const struct extent *a, const struct extent *b)
{
    if (a->size_bytes != b->size_bytes)
        return compare_u64(a->size_bytes, b->size_bytes);
    if (a->region->rank != b->region->rank)
        return compare_u64(a->region->rank, b->region->rank);
    return compare_u64(a->offset, b->offset);
}

TREE_DEFINE(extents, extent, node, extent_compare)

static void extent_set_free(struct extent *extent, struct region *region, uint64_t offset,
                            uint64_t size_bytes)
{
    extent->region = region;
    extent->offset = offset;
    extent->size_bytes = size_bytes;
    extent->is_free = true;
    RB_INSERT(extents, region->extents, extent);
}

/* Remove a free extent, and return its size. */
static uint64_t extent_remove(struct extent *extent)
{
    uint64_t size_bytes = extent->size_bytes;

    RB_REMOVE(extents, extent->region->extents, extent);
    TAILQ_REMOVE(&extent->region->by_offset, extent, neighbours);
    free(extent);
    return size_bytes;
}

bool region_init(struct region *region, struct extents *extents, uint64_t rank, uint64_t size_bytes)
{
    struct extent *all = malloc(sizeof *all);
    if (!all)
        return false;

    *region = (struct region){ .extents = extents, .rank = rank };
    TAILQ_INIT(&region->by_offset);
    TAILQ_INSERT_HEAD(&region->by_offset, all, neighbours);
    extent_set_free(all, region, 0, size_bytes);
    return true;
}

void region_deinit(struct region *region)
{
    assert(region_is_empty(region));
    extent_remove(region_last(region));
}

struct extent *region_last(const struct region *region)
{
    return TAILQ_LAST(&region->by_offset, extent_list);
}

bool region_is_empty(const struct region *region)
{
    const struct extent *last = region_last(region);

    return last->is_free && last->offset == 0;
}

struct extent *extents_find(struct extents *extents, uint64_t size_bytes)
{
    struct region lowest = { .rank = 0 };
    struct extent wanted = { .region = &lowest, .size_bytes = size_bytes };

    return RB_NFIND(extents, extents, &wanted);
}

struct extent *extents_largest(struct extents *extents)
{
    return RB_MAX(extents, extents);
}

void region_set_extents(struct region *region, struct extents *extents)
{
    struct extent *extent;

    TAILQ_FOREACH(extent, &region->by_offset, neighbours) {
        if (extent->is_free) {
            RB_REMOVE(extents, region->extents, extent);
            RB_INSERT(extents, extents, extent);
        }
    }
    region->extents = extents;
}

struct extent *extent_take(struct extent *from, uint64_t offset, uint64_t size_bytes)
{
    struct region *region = from->region;
    uint64_t before_bytes = offset - from->offset;
    uint64_t after_bytes = from->size_bytes - before_bytes - size_bytes;
    struct extent *before = before_bytes ? malloc(sizeof *before) : NULL;
    struct extent *after = after_bytes ? malloc(sizeof *after) : NULL;

    assert(from->is_free && offset >= from->offset &&
           before_bytes + size_bytes <= from->size_bytes);
    if ((before_bytes && !before) || (after_bytes && !after)) {
        free(before);
        free(after);
        return NULL;
    }

    RB_REMOVE(extents, region->extents, from);
    if (before) {
        TAILQ_INSERT_BEFORE(from, before, neighbours);
        extent_set_free(before, region, from->offset, before_bytes);
    }
    if (after) {
        TAILQ_INSERT_AFTER(&region->by_offset, from, after, neighbours);
        extent_set_free(after, region, offset + size_bytes, after_bytes);
    }
    from->offset = offset;
    from->size_bytes = size_bytes;
    from->is_free = false;
    return from;
}

void extent_give(struct extent *extent)
{
    struct extent *before = TAILQ_PREV(extent, extent_list, neighbours);
    struct extent *after = TAILQ_NEXT(extent, neighbours);
    uint64_t before_bytes = before && before->is_free ? extent_remove(before) : 0;
    uint64_t after_bytes = after && after->is_free ? extent_remove(after) : 0;

    extent_set_free(extent, extent->region, extent->offset - before_bytes,
                    before_bytes + extent->size_bytes + after_bytes);
}
