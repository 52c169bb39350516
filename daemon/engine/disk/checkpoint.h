/*
 * A checkpoint brings the disk up to one commit: it takes a cut of the backlog, writes the chunks
 * that have changed, and replaces the manifest. One task at a time makes one. Loop thread.
 */
#pragma once

#include "engine/disk/cut.h"

struct checkpoint {
    struct cut cut;
    bool has_taken_effect;

    struct saving *next_saving; /* Where the crew goes on. */
    size_t next_chunk;
    struct disk_file *lacking; /* A file that is no longer what the daemon left. */

    /* The files that have slots to free afterwards. */
    struct disk_file **trimmings;
    size_t n_trimmings;
};

/*
 * Waits. On success the disk has the backlog's first `*n_notes` changes. GPUC_E_CHANGED asks for
 * another try at once, which will go better. Call checkpoint_tidy even after a failure.
 */
gpuc_status checkpoint_make(struct checkpoint *checkpoint, struct task *task, uint64_t *n_notes);

/* Waits. Frees the room of what the manifest does not name. No sync needs to wait for this. */
void checkpoint_tidy(struct checkpoint *checkpoint, struct task *task);
