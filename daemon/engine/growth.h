/*
 * Capacity: how a draft gets room for more rows. No reader looks past the committed length, so new
 * rows are written where they will stay, with no lock on the block. Loop thread.
 *
 * A large vector takes a further piece, and copies nothing (store/memory/pieces.h). A small one
 * moves to a block of twice the size. So does one that a client may have mapped, and a ring, which
 * has no end to add to.
 */
#pragma once

#include "engine/change.h"

enum growth { GROW_EXACTLY, GROW_AHEAD };

/* Waits. Makes room in the draft for `n_rows`. GROW_AHEAD adds spare room, memory permitting. */
gpuc_status draft_grow(struct write *write, const struct params *params, uint64_t n_rows,
                       enum growth growth);

/* Waits. The same, with room for `wanted_rows` if memory permits. The rows have been checked. */
gpuc_status draft_make_room(struct write *write, uint64_t n_rows, uint64_t wanted_rows);

/* How many rows to make room for, if a draft needs `n_rows` and is likely to grow further. */
uint64_t draft_rows_ahead(const struct write *write, uint64_t n_rows);

/* Whether the draft's block can take `n_rows` as it is, with no one's rows overwritten. */
bool draft_has_room(const struct write *write, uint64_t n_rows);

/* Waits. Grows the draft's block to `least_bytes`, and to `wanted_bytes` if memory permits. */
gpuc_status draft_extend(struct write *write, uint64_t least_bytes, uint64_t wanted_bytes);

/* Make the draft's block fill its allocation, as it must to take a piece or become a ring. */
gpuc_status draft_fill_allocation(struct write *write);

/* Waits. Adds a whole block to the draft's, as its last piece. */
gpuc_status draft_add_piece(struct write *write, struct block *piece);

/* Waits. Copies the draft to a block for `wanted_rows`, or for `n_rows` if memory is short. */
gpuc_status draft_move(struct write *write, uint64_t n_rows, uint64_t wanted_rows);

/* Waits. Copies the draft to an allocation of its own, with room for `n_rows`. */
gpuc_status draft_move_to_whole(struct write *write, uint64_t n_rows);

/* Waits. Gives the draft an allocation that holds no one else's bytes, for a client to map. */
gpuc_status draft_isolate(struct write *write);

gpuc_status change_reserve(struct write *write, const struct params *params);

static inline bool is_shortage(gpuc_status st)
{
    return st == GPUC_E_NO_MEMORY || st == GPUC_E_QUOTA;
}
