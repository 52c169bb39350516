/* Some bytes of a block. Any thread. */
#pragma once

#include "wire/util.h"

struct range {
    uint64_t offset, size_bytes;
};

static inline uint64_t range_end(struct range range)
{
    return range.offset + range.size_bytes;
}

#define RANGE_ALL ((struct range){ 0, UINT64_MAX })

/* What is left of it without its first bytes. */
static inline struct range range_after(struct range range, uint64_t size_bytes)
{
    return (struct range){ range.offset + size_bytes, range.size_bytes - size_bytes };
}

/* The least range that holds both. */
static inline struct range range_hull(struct range a, struct range b)
{
    if (!a.size_bytes || !b.size_bytes)
        return a.size_bytes ? a : b;

    uint64_t start = min_u64(a.offset, b.offset);
    return (struct range){ start, max_u64(range_end(a), range_end(b)) - start };
}

/* It has no bytes if the two have none in common. */
static inline struct range range_overlap(struct range a, struct range b)
{
    uint64_t start = max_u64(a.offset, b.offset), end = min_u64(range_end(a), range_end(b));

    return (struct range){ start, end - min_u64(start, end) };
}
