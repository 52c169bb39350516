/*
 * A connection's snapshot holds many vectors as they all were at one instant, for as long as a save
 * takes. It keeps a reader on each, and locks nothing. Loop thread.
 *
 * A million names cannot be taken in one turn of the loop. So the instant is that at which a scan
 * of them begins, and until the scan ends, each commit first hands over what it is about to replace
 * among the names that the scan has yet to reach.
 */
#pragma once

#include "engine/params.h"
#include "engine/reader.h"

struct snapshot_entry {
    struct vector *vector; /* Pinned, so its memory is the reader's to keep, and to pay for. */
    struct reader reader;
    bool is_hidden; /* At the instant, the name had no vector that the caller may see. */
    bool is_lost;
    RB_ENTRY(snapshot_entry) node;
};

/*
 * Waits. Replaces the caller's snapshot with one of `params->prefix` or `params->names`, or with
 * none. Names that are given must all be readable.
 */
gpuc_status snapshot_take(struct task *task, const struct params *params);

/* GPUC_E_CHANGED unless the caller has a snapshot, which the functions below need. */
gpuc_status snapshot_check(struct task *task);

/* The entry of this name, or the first at or after it. NULL if there is none. */
struct snapshot_entry *snapshot_find(struct caller *caller, const struct name *name);
struct snapshot_entry *snapshot_seek(struct caller *caller, const struct name *name);
struct snapshot_entry *snapshot_next(struct snapshot_entry *entry);

/* For a commit: call it for each update, before any takes effect. */
void snapshots_preserve(struct engine *engine, const struct update *update);

/*
 * Call these around all of that. A scan cannot begin in the middle of a commit, so while one is
 * waiting to, the first waits if the commit is large enough to take several turns.
 */
void snapshots_enter_commit(struct task *task, size_t n_names);
void snapshots_leave_commit(struct task *task);
