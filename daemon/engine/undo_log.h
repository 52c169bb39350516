/*
 * The writes in place of one transaction. Each goes
 *
 *     undo_log_keep, undo_log_mark, the jobs that write
 *
 * and undo_log_end settles them all: after a commit, open readers get the old bytes, and otherwise
 * those are put back. The next daemon does the same from the mark; see store/rollback.h. The
 * transaction has locked each block that anyone else can see. Loop thread.
 */
#pragma once

#include "engine/engine.h"

/* The bytes that one write in place may change. Offsets count from the vector's first element. */
struct overwrite {
    uint64_t offset, size_bytes;
    /* Unless `n_pieces` is 0, only some of that range: see JOB_GATHER. */
    uint64_t n_pieces, piece_bytes, places;
    /* The request has no other write, and only the device can fail once this one has begun. */
    bool alone;
};

struct undo_log {
    struct task *task;
    struct undo_list undos; /* Oldest first. */
    struct undo *unmarked;  /* The first that undo_log_mark has yet to see. */
    bool alone;
    size_t n_jobs_at_mark;
};

void undo_log_init(struct undo_log *log, struct task *task);

/*
 * Waits. Copies aside the bytes of `draft` that a write is going to change. `committed` is the
 * vector in the store that has the same block, or NULL if the block is new.
 */
gpuc_status undo_log_keep(struct undo_log *log, const struct vector *draft,
                          struct vector *committed, const struct overwrite *overwrite);

/* Name in the catalog the copies made since the last call. A write with none is marked dirty. */
gpuc_status undo_log_mark(struct undo_log *log);

/* Waits. The draft gives up its bytes from `offset` on. Readers get a copy, if there is room. */
gpuc_status undo_log_drop_tail(struct undo_log *log, struct vector *draft, uint64_t offset,
                               bool alone);

/* The draft's bytes have been changed from outside, so its readers are overtaken. */
gpuc_status undo_log_overtake(struct undo_log *log, struct vector *draft);

/* Waits. It may be called twice, and takes a zeroed struct. */
void undo_log_end(struct undo_log *log, bool committed);
