/*
 * An image is a copy of a block's bytes outside the device. Once it can be read it never changes,
 * and each tier embeds it in a struct of its own. Loop thread.
 */
#pragma once

#include "store/base/range.h"

enum tier { TIER_DEVICE, TIER_HOST, TIER_DISK, TIER_COUNT };

struct block;

struct image {
    enum tier tier;
    struct range range; /* The offsets in the block that it holds. It does not wrap round. */
    size_t n_refs;
    void (*free)(struct image *image);
    /* Optional. It is told which block on the device has it as a clean copy, or that none has. */
    void (*set_clean)(struct image *image, struct block *block);
};

static inline struct image *image_ref(struct image *image)
{
    image->n_refs++;
    return image;
}

/* Takes NULL. */
static inline void image_unref(struct image *image)
{
    if (image && --image->n_refs == 0)
        image->free(image);
}

/* Where bytes are copied to: device memory, or pinned memory, which has both kinds of address. */
struct sink {
    char *host;       /* NULL for device memory. */
    uint64_t address; /* For jobs. */
};

static inline struct sink sink_after(struct sink sink, uint64_t size_bytes)
{
    return (struct sink){ sink.host ? sink.host + size_bytes : NULL, sink.address + size_bytes };
}
