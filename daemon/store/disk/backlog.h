/*
 * What the disk has yet to get: the files whose vectors have been committed, renamed or removed
 * since a checkpoint last took them. Noting a commit allocates nothing, and so cannot fail. Loop
 * thread.
 *
 * A file remembers one range of positions that covers all its writes in place. Rows that were added
 * or dropped need no note, since comparing the vector with its copy shows those.
 */
#pragma once

#include "store/names/vector.h"

struct backlog {
    struct disk_file_list queue; /* It has a reference to each. The contested ones come first. */
    uint64_t n_notes;            /* Counts the changes. `sync` waits for one of these numbers. */
    uint64_t queued_ns;          /* When the oldest change in the queue was committed. */

    /* These count the files of the checkpoint that is under way, too. */
    size_t n_files;
    uint64_t lag_bytes;
};

void backlog_init(struct backlog *backlog);
void backlog_deinit(struct backlog *backlog);

/* Whether the disk would say the same of the two: their names, versions and attributes. */
bool vectors_match_on_disk(const struct vector *a, const struct vector *b);

/* One name's commit has taken effect. Either vector may be NULL, and neither need be durable. */
void backlog_note(struct backlog *backlog, const struct vector *before, struct vector *after);

/* The disk's entry for the file may be out of date, and so may its copy of these positions. */
void backlog_add(struct backlog *backlog, struct disk_file *file, struct range changed);

/* A checkpoint takes a file out of the queue. It does so again if the file comes back. */
void backlog_take(struct backlog *backlog, struct disk_file *file, struct saving *saving);

/* The checkpoint has ended. If the file `is_saved`, its copy and its entry are the new ones. */
void backlog_release(struct backlog *backlog, struct disk_file *file, bool is_saved);
