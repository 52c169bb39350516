#include "store/memory/pieces.h"

#include <stdlib.h>

#include "store/base/descriptors.h"

/* A block of more than this share of its user's limit gets a range that it cannot outgrow. */
enum { LARGE_SHARE = 64 };

static struct heap *heap_of(const struct block *block)
{
    return block->allocation->heap;
}

bool block_can_grow(const struct block *block)
{
    return block && !block_is_away(block) && block->allocation->kind == ALLOCATION_WHOLE &&
           !block->is_ring;
}

struct piece *block_first_piece(const struct block *block)
{
    return block && block->range ? TAILQ_FIRST(&block->range->pieces) : NULL;
}

struct piece *block_last_piece(const struct block *block)
{
    return block && block->range ? TAILQ_LAST(&block->range->pieces, piece_list) : NULL;
}

/* Spans */

/* Waits. A lost block has no addresses, but it keeps its pieces for a later daemon. */
static gpuc_status range_open(struct block *block, struct span wanted, struct span_opener *opener)
{
    if (block->is_lost)
        return GPUC_OK;

    struct span *span = malloc(sizeof *span);
    if (!span)
        return error_no_memory(opener->err);
    *span = wanted;

    gpuc_status st = opener->open(opener, span);
    if (st == GPUC_OK)
        LIST_INSERT_HEAD(&block->range->spans, span, link);
    else
        free(span);
    return st;
}

/* Waits. Maps the allocation of `part` at `start` in the range at `address`. */
static gpuc_status range_map(struct block *block, const struct block *part, uint64_t address,
                             uint64_t start, struct span_opener *opener)
{
    return range_open(
        block, (struct span){ SPAN_MAPPED, address + start, part->allocation->memory, start },
        opener);
}

/* Waits. The same for all the block's allocations, up to the piece `end`, which may be NULL. */
static gpuc_status range_map_all(struct block *block, const struct piece *end, uint64_t address,
                                 uint64_t start, struct span_opener *opener)
{
    gpuc_status st = range_map(block, block, address, start, opener);

    for (const struct piece *piece = block_first_piece(block); st == GPUC_OK && piece != end;
         piece = TAILQ_NEXT(piece, link))
        st = range_map(block, piece->hold.block, address, start + piece->start, opener);
    return st;
}

static void range_close(struct block *block, struct span *span)
{
    LIST_REMOVE(span, link);
    heap_close_span(heap_of(block), span);
}

/* Close the spans from `latest` back to `kept`, which stays, and may be NULL. */
static void range_close_between(struct block *block, struct span *latest, const struct span *kept)
{
    for (struct span *older; latest != kept; latest = older) {
        older = LIST_NEXT(latest, link);
        range_close(block, latest);
    }
}

static struct span *range_latest(const struct block *block)
{
    return LIST_FIRST(&block->range->spans);
}

/*
 * Waits. Reserves a new range, and maps the block there up to `end`. The block does not move yet.
 */
static gpuc_status range_open_another(struct block *block, const struct piece *end,
                                      uint64_t reserved_bytes, uint64_t *address,
                                      struct span_opener *opener)
{
    gpuc_status st = range_open(
        block, (struct span){ SPAN_RESERVED, .memory.size_bytes = reserved_bytes }, opener);
    if (st != GPUC_OK)
        return st;

    *address = range_latest(block)->address;
    return range_map_all(block, end, *address, 0, opener);
}

/* Pieces */

static void range_link_piece(struct block *block, struct piece *piece, struct block *memory,
                             struct quota *owner)
{
    *piece = (struct piece){ .start = block->size_bytes };
    if (memory->size_bytes < heap_of(block)->least_piece_bytes) {
        piece->undersized = owner;
        descriptor_take(owner);
    }
    hold_own(&piece->hold, memory, NULL);
    block_set_size(block, block->size_bytes + memory->size_bytes);
    TAILQ_INSERT_TAIL(&block->range->pieces, piece, link);
}

static void range_unlink_piece(struct block *block, struct piece *piece)
{
    TAILQ_REMOVE(&block->range->pieces, piece, link);
    block_set_size(block, piece->start);
    if (piece->undersized)
        descriptor_give(piece->undersized);
    hold_release(&piece->hold);
}

void hold_take_back_growth(const struct hold *hold)
{
    struct block *block = hold->block;
    uint64_t size_bytes = hold->block_bytes;
    struct span *span, *older;
    struct piece *piece;

    if (!block || (block->size_bytes == size_bytes && block->is_ring == hold->is_ring))
        return;

    /* A range that has been reserved since must stay, for readers may have taken its address. */
    if (block->range)
        LIST_FOREACH_SAFE(span, &block->range->spans, link, older)
            if (span->start >= size_bytes)
                range_close(block, span);
    block->is_ring = false;
    while ((piece = block_last_piece(block)) && piece->start >= size_bytes) {
        range_unlink_piece(block, piece);
        free(piece);
    }
    if (size_bytes < block->size_bytes)
        heap_resize(block, size_bytes);
}

/* Ranges */

static void range_free(struct block *block)
{
    struct block_range *range = block->range;
    struct piece *piece, *previous;

    range_close_between(block, range_latest(block), NULL);
    TAILQ_FOREACH_REVERSE_SAFE(piece, &range->pieces, piece_list, link, previous) {
        range_unlink_piece(block, piece);
        free(piece);
    }
    range->unheld(block);
    free(range);
}

/*
 * Waits. Sees to a range that holds `size_bytes` twice over, as a ring needs. Addresses are plenty,
 * but not enough for thousands of blocks to have room for the whole device. So there are two sizes,
 * and a block changes ranges once, while it is small enough for that to be quick.
 */
static gpuc_status range_reserve(struct block *block, uint64_t size_bytes,
                                 const struct quota *owner, struct span_opener *opener)
{
    struct heap *heap = heap_of(block);
    uint64_t limit_bytes = min_u64(heap->limit_bytes, owner->limits[RESOURCE_DEVICE_BYTES]);
    uint64_t most_bytes = size_bytes <= limit_bytes / LARGE_SHARE
                              ? limit_bytes / LARGE_SHARE
                              : max_u64(limit_bytes, size_bytes);

    if (!block->range) {
        block->range = malloc(sizeof *block->range);
        if (!block->range)
            return error_no_memory(opener->err);
        *block->range = (struct block_range){ .unheld = block->unheld };
        TAILQ_INIT(&block->range->pieces);
        block->unheld = range_free;
    }
    if (block->is_lost || size_bytes <= block->range->reserved_bytes / 2)
        return GPUC_OK;

    uint64_t reserved_bytes = 2 * round_up(most_bytes, heap->backend->granularity_bytes), address;
    struct span *former = range_latest(block);
    gpuc_status st = range_open_another(block, NULL, reserved_bytes, &address, opener);
    if (st != GPUC_OK) {
        range_close_between(block, range_latest(block), former);
        return st;
    }
    block->range->reserved_bytes = reserved_bytes;
    block->address = address;
    return GPUC_OK;
}

gpuc_status block_add_piece(struct block *block, struct block *memory, struct quota *owner,
                            struct span_opener *opener)
{
    struct piece *piece = malloc(sizeof *piece);
    if (!piece)
        return error_no_memory(opener->err);

    gpuc_status st = range_reserve(block, block->size_bytes + memory->size_bytes, owner, opener);
    if (st == GPUC_OK)
        st = range_map(block, memory, block->address, block->size_bytes, opener);
    if (st == GPUC_OK)
        range_link_piece(block, piece, memory, owner);
    else
        free(piece);
    return st;
}

gpuc_status block_close_ring(struct block *block, const struct quota *owner,
                             struct span_opener *opener)
{
    gpuc_status st = range_reserve(block, block->size_bytes, owner, opener);
    if (st != GPUC_OK)
        return st;

    struct span *former = range_latest(block);
    st = range_map_all(block, NULL, block->address, block->size_bytes, opener);
    if (st == GPUC_OK)
        block->is_ring = true;
    else
        range_close_between(block, range_latest(block), former);
    return st;
}

/* In a new range, so that the old one is still whole if any step fails. */
gpuc_status block_swap_last_piece(struct block *block, struct block *memory, struct quota *owner,
                                  struct span_opener *opener, gpuc_status (*commit)(void *context),
                                  void *context)
{
    struct piece *piece = block_last_piece(block);
    struct span *former = range_latest(block);
    uint64_t address;

    gpuc_status st =
        range_open_another(block, piece, block->range->reserved_bytes, &address, opener);
    if (st == GPUC_OK)
        st = range_map(block, memory, address, piece->start, opener);
    if (st == GPUC_OK) {
        struct hold old;

        hold_own(&old, piece->hold.block, NULL);
        range_unlink_piece(block, piece);
        range_link_piece(block, piece, memory, owner);
        st = commit(context);
        if (st == GPUC_OK) {
            block->address = address;
            range_close_between(block, former, NULL);
        } else {
            range_unlink_piece(block, piece);
            range_link_piece(block, piece, old.block, owner);
        }
        hold_release(&old);
    }
    if (st != GPUC_OK)
        range_close_between(block, range_latest(block), former);
    return st;
}
