/*
 * A cut is the backlog as it is at one instant between two commits. It has a reader on the bytes
 * that each vector's file lacks, so requests go on while a checkpoint writes those. Loop thread.
 *
 * A long backlog takes many turns of the loop. A file that is committed meanwhile comes back to the
 * queue, and is taken again. So the instant is that at which the queue is found empty.
 *
 * A mapper's commit overtakes a reader, as does a write in place with no room for its old bytes.
 * The file is then contested, and the next cut locks its name until those bytes have been read.
 */
#pragma once

#include "engine/reader.h"
#include "store/disk/copy.h"

/* One file's part in a checkpoint. */
struct saving {
    struct disk_file *file;
    struct vector *vector; /* Pinned. NULL if the file has lost its vector. */
    struct life life;      /* The vector's, which a pin does not keep. */

    bool keeps_copy; /* The elements are unchanged, or cannot be read. */
    bool is_damaged; /* They cannot: the vector is torn or lost. */
    bool stands_in; /* The file has lost its vector, but keeps its entry: see disk_file.stand_in. */
    struct reader reader;
    uint64_t position; /* That of the reader's first byte. */
    bool is_unread;    /* Some of those bytes have yet to be read. */
    struct cut_lock *lock;

    struct disk_plan plan; /* These two are the checkpoint's own. */
    size_t n_reads;
    TAILQ_ENTRY(saving) link;
};

struct cut {
    struct task *task;
    TAILQ_HEAD(, saving) savings; /* The contested ones come first. */
    uint64_t n_notes;             /* The backlog's, at the instant. */
    uint64_t queued_ns;           /* Likewise, or 0 if it has taken nothing. */
    struct cut_lock *locks;
    size_t n_locks;
};

/* Waits. The task's caller pays for the readers. Call cut_release even after a failure. */
gpuc_status cut_take(struct cut *cut, struct task *task);

/* All that the file lacks has been read, or never will be. It may be called twice. */
void saving_end_reading(struct cut *cut, struct saving *saving);

/* Waits. Unless the files are `saved`, they go back to the backlog. Takes a zeroed struct. */
void cut_release(struct cut *cut, bool saved);
