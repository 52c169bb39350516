/*
 * A transaction is a task's view of some names: one snapshot of them, a draft of its changes, and
 * one commit. Its life is
 *
 *     txn_init, txn_add for each name, txn_open, drafting, txn_commit, txn_deinit
 *
 * and a failure anywhere skips to txn_deinit, which drops the drafts, and puts back what has been
 * written in place.
 *
 * One that writes locks all its names until it ends, so writers are serializable in the order of
 * their commits. One that only reads locks no name: it takes what is committed at one instant. Both
 * lock the blocks that they read against writes in place. A task waits for the locks on names
 * first, then for those on blocks, and only then for any memory, so there is no deadlock. Loop
 * thread.
 */
#pragma once

#include "engine/engine.h"
#include "engine/params.h"
#include "engine/undo_log.h"
#include "expr/arena.h"

/* What a transaction means to do with a name. */
enum intent {
    INTENT_READ = 1,    /* Read its elements. */
    INTENT_REPLACE = 2, /* Commit anything for the name, but overwrite nothing that a reader has. */
    INTENT_OVERWRITE = 4 /* Change its elements in place. */
};

/* One name's part in a transaction. */
struct slot {
    struct name name;
    unsigned intents;
    /* `before` is the snapshot, and `after` the draft, which starts as the same vector. Either is
     * NULL if the name has no vector. The slot has a reference to each. */
    struct update update;

    struct slot *origin; /* After a rename, the slot whose snapshot the draft has come from. */

    struct name_use *use;
    struct claim name_claim, block_claim;
    bool access_denied; /* The request is going to be refused, so this name is not locked. */
    bool is_packed;     /* It belongs in the pack that map_prefix is making. */
    bool assigned;      /* A program assigns to it. */
};

struct txn {
    struct task *task;
    size_t n_slots, n_slots_allocated;
    struct slot *slots;      /* In order of name, once it is open. */
    struct arena texts;      /* For txn_add_copy. */
    bool is_batch;           /* Several requests share it. Set this before txn_open. */
    size_t n_stages;         /* How many its evals have planned. */
    unsigned intents;        /* Those of all its slots, once it is open. */
    uint64_t replaced_bytes; /* The memory that its commit has taken the names from. */
    struct undo_log undo;
    bool committed;
};

/* Room for `n_names` calls of txn_add. Call txn_deinit even after a failure. */
gpuc_status txn_init(struct txn *txn, struct task *task, size_t n_names);
void txn_add(struct txn *txn, const struct name *name, unsigned intents);

/* For a name that may not last, and that txn_init has not counted. No txn_add may follow. */
gpuc_status txn_add_copy(struct txn *txn, const struct name *name, unsigned intents);

/* Waits for the locks, and takes the snapshot. */
gpuc_status txn_open(struct txn *txn);

/*
 * Waits. Takes back the writes in place, unless they are committed, and lets go of the locks. The
 * snapshot can still be looked at, but only txn_deinit may follow.
 */
void txn_unlock(struct txn *txn);

struct slot *txn_slot(const struct txn *txn, const struct name *name);

/* Whether it has locked the vector's name just to give it other elements, in another block. */
bool txn_only_replaces(const struct txn *txn, const struct vector *vector);

/* The device memory that could be evicted, but for this transaction. 0 if it has many names. */
uint64_t txn_movable_bytes(const struct txn *txn);

/* Waits, if it has many names. Makes every draft take effect at once, here and after a crash. */
gpuc_status txn_commit(struct txn *txn);
void txn_deinit(struct txn *txn); /* Waits. Takes a zeroed struct. */

/* In a batch, refuse a name that was left unlocked because some request may not use it. */
gpuc_status txn_check_locked(struct txn *txn, const struct slot *slot);

/* Refuse unless `if_version` holds. `vector` is what `name` has, or NULL. */
gpuc_status version_check(struct task *task, const struct name *name, const struct vector *vector,
                          struct maybe if_version);

/* Drafting. Each leaves its work in `slot->update.after`, and reads `params` for attributes. */

/* A new version with no block yet, and the attributes of the old one, if there was one. */
gpuc_status txn_replace(struct txn *txn, struct slot *slot, const gpuc_type *type,
                        const struct params *params);

/* Refuse what txn_replace would refuse, and draft nothing. */
gpuc_status txn_check_replace(struct txn *txn, const struct slot *slot,
                              const struct params *params);

/* A copy of `from` to alter, with the same block. The caller has checked its permissions. */
gpuc_status txn_derive(struct txn *txn, struct slot *slot, const struct vector *from);
void txn_new_version(struct txn *txn, struct slot *slot);
gpuc_status txn_set_attributes(struct txn *txn, struct slot *slot, const struct params *params);
void txn_remove(struct slot *slot);

/* Writing in place. */

/*
 * Waits. Call it before each write into the slot's draft, and with no turn on the device. It keeps
 * the old bytes. Where there is no room for them, only a write that is `alone` may go ahead.
 */
gpuc_status txn_overwrite(struct txn *txn, struct slot *slot, const struct overwrite *overwrite);

/* Call it after one or more txn_overwrite, just before the first job that writes. */
gpuc_status txn_mark_dirty(struct txn *txn);

/*
 * Waits. Call it before adding up to `size_bytes` to the slot's draft, which may be NULL. If a
 * batch has shortened that, the new rows lie over committed ones, and so are a write in place.
 */
gpuc_status txn_extend(struct txn *txn, struct slot *slot, uint64_t size_bytes);
