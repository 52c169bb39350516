/*
 * The device heap, which hands out blocks of device memory. Loop thread.
 *
 * A small block is cut from a slab, by best fit, and a large one gets a whole allocation. Making an
 * allocation takes as long as a large kernel, so an empty one is kept for a few seconds. A request
 * that fits in what the heap has is served at once. The others wait in order while a worker asks
 * the driver for more, one allocation at a time.
 */
#pragma once

#include "service/supervisor.h"
#include "store/memory/block.h"
#include "store/memory/exposure.h"
#include "store/memory/span.h"

/* The new block is not cleared: it holds whatever its last user left there. */
struct heap_request {
    uint64_t size_bytes;
    bool whole;          /* The block must fill an allocation, to be exposed or to be a piece. */
    struct quota *quota; /* Who pays. With NULL nobody does, and no byte is wasted. */
    struct hold *hold;   /* Receives the block. */
    struct error *err;
    /* Called once, perhaps before heap_acquire returns. It must not call the heap. */
    void (*done)(struct heap_request *request, gpuc_status status);
    struct span *span; /* If this is set, the request is to open it, and not for a block. */
    bool exact;        /* A whole block is to be no larger than it has to be. */

    bool trims; /* The request is for no block, but to give back all idle allocations. */

    bool found_no_room; /* The heap's answer: a limit or the driver has refused. */

    /* The heap's own. */
    bool driver_refused; /* So the next try asks for no more than the block needs. */
    TAILQ_ENTRY(heap_request) link;
};

struct heap {
    struct backend *backend;
    struct supervisor *supervisor;
    uint64_t limit_bytes, slab_bytes;
    /* A device full of allocations of this size takes half of the descriptor store. */
    uint64_t least_piece_bytes;
    size_t allocation_limit; /* Each takes a place in the descriptor store. */

    uint64_t last_id;
    uint64_t reserved_bytes; /* In allocations. */
    uint64_t used_bytes;     /* In blocks. */
    uint64_t hole_bytes;     /* Free in slabs. */
    LIST_HEAD(, allocation) slabs;
    size_t n_allocations;
    size_t n_other_descriptors; /* Places in the descriptor store that are not allocations. */

    /* Free space. That of packs and lost allocations is kept apart, and never searched. */
    struct extents free_in_slabs, free_wholes, free_unusable;
    struct exposures exposures;
    struct recycler recycler;
    TAILQ_HEAD(, heap_request) waiting;
    struct heap_request ahead; /* It stands in that queue for heap_make_ahead. */
    struct error ahead_error;
    bool closing; /* Allocations that are destroyed stay in the descriptor store. */
};

void heap_init(struct heap *heap, struct device *device, struct supervisor *supervisor,
               uint64_t limit_bytes);

/*
 * Call it with no block left, after the loop has ended. The allocations stay in the descriptor
 * store, for the next daemon.
 */
void heap_deinit(struct heap *heap);

static inline size_t heap_descriptors_left(const struct heap *heap)
{
    size_t n_stored = heap->n_allocations + heap->n_other_descriptors;

    return heap->allocation_limit - min_u64(n_stored, heap->allocation_limit);
}

/* The most that a block may have, and still be cut from a slab. */
uint64_t heap_small_bytes(const struct heap *heap);

/* How much more the limits let a user have. Other programs may leave less of the card than that. */
uint64_t heap_room_bytes(const struct heap *heap, const struct quota *quota);

void heap_acquire(struct heap *heap, struct heap_request *request);

/* A large block will soon be asked for. Begin on its allocation, if there is time and room. */
void heap_make_ahead(struct heap *heap, uint64_t size_bytes);

/*
 * Resize a block within the whole allocation that it has. It has no pieces. This checks no limit.
 */
void heap_resize(struct block *block, uint64_t size_bytes);

/* For compaction: a block that nobody pays for, from a slab's hole. False if there is none. */
bool heap_take_hole(struct heap *heap, uint64_t size_bytes, struct hold *hold);

/* Have the next slow call close and free a span, before it opens one or frees later allocations. */
void heap_close_span(struct heap *heap, struct span *span);

/*
 * Trade a block that fills its allocation, and has no other hold, for an empty pack with the same
 * bytes. Place its first block before waiting for anything.
 */
void heap_make_pack(struct hold *whole, size_t n_members);

/*
 * For recovery and packs: take over an allocation, and place its blocks in order of offset. They
 * give false or NULL if host memory runs out.
 */
bool heap_adopt(struct heap *heap, struct allocation *allocation);
struct block *heap_place(struct allocation *allocation, uint64_t offset, uint64_t size_bytes);
