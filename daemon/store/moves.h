/*
 * The moment at which a block changes its memory. Its bytes have been copied by then, and the old
 * memory is freed only afterwards, so a crash on either side loses nothing. The vector keeps its
 * version, and nobody who waits for a change is woken. engine/move.h does the copying. Loop thread.
 */
#pragma once

#include "store/store.h"

/*
 * Exchange the memory of two blocks, of which either may have none, and have the catalog say so. A
 * failure changes nothing. No job may be using `block`, and it must not be staged.
 */
gpuc_status store_move(struct store *store, struct block *block, struct block *other,
                       struct error *err);

/* The bytes of a block that anyone can still read. It is a vector's, or a parked one. */
struct range block_live_range(const struct block *block);

/* Whether its vector's file has all of those bytes, so that it could be evicted to there. */
bool store_has_on_disk(const struct store *store, const struct block *block);
