/*
 * An undo is the old bytes of one write in place, copied aside. It puts them back after a failure
 * or a crash, and open readers go on reading them after a commit. Loop thread.
 */
#pragma once

#include "backend/backend.h"
#include "store/memory/block.h"

/*
 * What a copy holds. If `n_pieces` is 0, that is all of `range`. Otherwise it is a u64 for each
 * piece, its offset from `base`, and then the pieces. Those all lie within `range`.
 */
struct undo_layout {
    struct range range;
    uint64_t base, n_pieces, piece_bytes;
};

struct undo {
    struct undo_layout layout;
    struct hold copy;    /* Empty if the old bytes were not kept. */
    struct hold target;  /* The block that is overwritten. */
    uint64_t generation; /* The target's, once this write is counted. */

    /* The committed vector that has those bytes, if any. Once `marked`, that owns the undo. */
    struct vector *vector;
    bool marked;
    struct undo *older;     /* In that vector's list. */
    TAILQ_ENTRY(undo) link; /* In the list of the transaction that is writing. */
};

TAILQ_HEAD(undo_list, undo);

void undo_free(struct undo *undo);

/* The size of the copy, or UINT64_MAX if that overflows. */
uint64_t undo_copy_bytes(const struct undo_layout *layout);

/* Where the old bytes begin in the copy. */
uint64_t undo_bytes_offset(const struct undo_layout *layout);

/*
 * The job that writes the old bytes within `window` to an image of that window at address `to`.
 * `copy` is the copy's address. The job has no lane yet, and no bytes if there is nothing to do.
 */
struct job undo_job(const struct undo_layout *layout, uint64_t copy, struct range window,
                    uint64_t to);
