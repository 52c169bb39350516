/*
 * Blocks that grow without a copy. Loop thread.
 *
 * A block that has an allocation to itself can take further ones, its pieces. They are all mapped
 * one after another in a range of addresses, with room behind them. A ring has them mapped twice
 * over, so that bytes which run off its end and on at its start still form one array:
 *
 *     | first | piece | piece | first | piece | piece |  . . . reserved . . .  |
 *     |<---- size_bytes ----->|<--- if it is a ring ->|
 *
 * A block that outgrows its range gets a larger one, and so another address. The old range stays,
 * since jobs may be using it. The caller of each function has locked the name of the block's
 * vector.
 */
#pragma once

#include "store/memory/heap.h"

/* A piece is a whole block of its own, which its range holds. The grown block pays for it. */
struct piece {
    struct hold hold;
    uint64_t start; /* Its offset in the grown block. */
    struct quota
        *undersized; /* If it is less than heap.least_piece_bytes: who pays a descriptor. */
    TAILQ_ENTRY(piece) link;
};

struct block_range {
    uint64_t reserved_bytes;
    TAILQ_HEAD(piece_list, piece) pieces;
    LIST_HEAD(, span) spans;             /* The latest first. */
    void (*unheld)(struct block *block); /* The heap's, which the range comes before. */
};

/* How to call span_open: a task waits for a worker, and recovery blocks. */
struct span_opener {
    gpuc_status (*open)(struct span_opener *opener, struct span *span);
    struct error *err;
};

/* Whether block_add_piece and block_close_ring may be called. */
bool block_can_grow(const struct block *block);

/* The first of its further pieces, and the last. NULL if it has none. `block` may be NULL. */
struct piece *block_first_piece(const struct block *block);
struct piece *block_last_piece(const struct block *block);

/*
 * These two wait, and a failure leaves the block's size as it was. The block and `memory` must
 * fill their allocations. `owner` is charged the piece's bytes and descriptor, whatever the limits.
 */
gpuc_status block_add_piece(struct block *block, struct block *memory, struct quota *owner,
                            struct span_opener *opener);
gpuc_status block_close_ring(struct block *block, const struct quota *owner,
                             struct span_opener *opener);

/* Take back all of a block's growth that `hold` does not know of. No job may be using that. */
void hold_take_back_growth(const struct hold *hold);

/*
 * Waits. Puts `memory` in place of the last piece, in a new range, and calls `commit`, which must
 * not wait. If that fails, the block is put back as it was. No job may be using the block.
 */
gpuc_status block_swap_last_piece(struct block *block, struct block *memory, struct quota *owner,
                                  struct span_opener *opener, gpuc_status (*commit)(void *context),
                                  void *context);
