/*
 * The committed state: every vector by name, the memory under them, and the catalog that lets the
 * next daemon find them. Loop thread.
 *
 * A write prepares new vectors on the side, and store_commit puts them in place of the old ones, in
 * the index and in the catalog together. The folders below are used in one direction:
 *
 *     disk/     the state folder: what outlives the machine
 *     persist/  the catalog: what outlives the daemon
 *     names/    vectors, their names and lifetimes, and who may use them
 *     memory/   device and pinned memory
 *     base/     quotas, locks and trees
 */
#pragma once

#include "store/disk/backlog.h"
#include "store/disk/disk.h"
#include "store/memory/bounce.h"
#include "store/memory/host.h"
#include "store/memory/pool.h"
#include "store/names/access.h"
#include "store/names/changes.h"
#include "store/names/expiry.h"
#include "store/names/vector.h"
#include "store/persist/catalog.h"
#include "store/persist/journal.h"
#include "wire/limits.h"

struct store {
    struct device *device;
    struct supervisor *supervisor;
    struct access_policy access;
    struct quotas quotas;
    struct heap heap;
    struct host host;
    struct pool pool;
    struct bounce bounce;

    RB_HEAD(vector_tree, vector) vectors;
    size_t n_vectors, n_torn, n_lost;
    LIST_HEAD(, vector) with_spare; /* Those that could give memory back. */
    uint64_t last_version;
    size_t n_snapshots; /* While there is one, any vector may get a reader at any time. */
    struct expiry expiry;
    struct lifelines lifelines;
    struct changes changes;

    struct journal journal;
    struct pack commit;     /* Reused, so that ending a write in place needs no new memory. */
    char last_restart[256]; /* Why the last daemon ended; empty if this is the first. */

    /* A rewrite of the catalog goes through the names in order. This is where it goes on. */
    uv_idle_t rewriter;
    struct name_copy rewrite_next;
    bool has_open_commit; /* A large one is being written in parts, so the rewrite has to wait. */

    struct disk disk;
    struct disk_files files;
    struct backlog backlog;
    size_t n_durable;
    uint64_t durable_bytes;
    struct error disk_refusal; /* Why nothing can be made durable. GPUC_OK if it can. */

    /* Why this daemon cannot use what was stored, and so refuses work. GPUC_OK if it can. */
    struct error unavailable;
};

/*
 * Make an empty store, for store_recover to fill. This and store_deinit block, so they run before
 * and after the loop. Everything that was committed stays with the supervisor.
 */
gpuc_status store_init(struct store *store, struct device *device, struct supervisor *supervisor,
                       const struct options *options, struct error *err);
void store_deinit(struct store *store);

/* Begin the work that is done in the background; and end it, so that the loop can finish. */
void store_start(struct store *store);
void store_stop(struct store *store);

static inline bool store_has_disk(const struct store *store)
{
    return store->disk_refusal.code == GPUC_OK;
}

/* Record why this daemon is about to exit, for the next one to report. */
void store_set_exit_reason(struct store *store, const char *reason);

struct vector *store_find(struct store *store, const struct name *name);

/* In order of name: the first at or after `name`, and the one after `vector`. */
struct vector *store_seek(struct store *store, const struct name *name);
struct vector *store_next(struct vector *vector);

/* The change to one name. `before` is NULL for a new name, and `after` for a removal. */
struct update {
    struct vector *before, *after;
    struct update *next;
    bool is_quiet; /* It only moves the vector or notes a mapper, so it wakes nobody who waits. */
    const bool *published; /* While it is staged, whether `after` is the one that counts. */
};

/* Make a list of updates take effect, here and after a crash: all of them, or none. */
gpuc_status store_commit(struct store *store, const struct update *updates, struct error *err);

/*
 * Call it before a write in place. It adds the undo to the dirty mark of `undo->vector`, which then
 * owns it. Until that name's next commit, a crash puts the old bytes back, or with none to put back
 * leaves the vector torn.
 */
gpuc_status store_mark_dirty(struct store *store, struct undo *undo, struct error *err);

/* A write in place has failed, and its old bytes cannot be put back. */
void store_tear(struct store *store, struct vector *vector);

/*
 * Take the vector's dirty mark away, which a commit has done already if it has been `replaced`.
 * Returns its undos, to be freed. It keeps them for as long as the catalog names their memory.
 */
struct undo *store_end_dirty(struct store *store, struct vector *vector, bool replaced);

/* Commit an entry that says what the vector is now. It may use the room that is kept back. */
gpuc_status store_restate(struct store *store, const struct vector *vector, struct error *err);

/* For moves.c: commit an entry that says where the vector's block now is. */
gpuc_status store_record_move(struct store *store, struct vector *vector, struct error *err);

/* Record that an exposed vector has fewer mappers. If that fails, the next daemon assumes more. */
void store_note_unmapping(struct store *store, const struct vector *vector);

/* For large_commit.c. A staged update is in the index, where lookups take its `published` side. */
void store_stage(struct store *store, struct update *update, const bool *published);
void store_settle(struct store *store, const struct update *update);
void store_pack_updates(struct store *store, const struct update *first, const struct update *end,
                        struct catalog_part part);
gpuc_status store_append(struct store *store, bool ends_write_in_place, struct error *err);
void store_tidy(struct store *store, bool committed);

/* For recovery: add a vector that the catalog already has. */
void store_link(struct store *store, struct vector *vector);
