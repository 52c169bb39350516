/*
 * A task's view of some names: one snapshot of them, a draft of its changes, and one commit.
 *
 * A transaction that writes locks all its names until it ends, so writers are serializable in the
 * order of their commits. One that only reads locks none: it takes what is committed at one
 * instant. Both lock the blocks that they read against writes in place. Names come before blocks,
 * and blocks before slices. Loop thread.
 */
#pragma once

#include "engine/task.h"

enum intent {
    INTENT_READ = 1,    /* Its elements. */
    INTENT_REPLACE = 2, /* Commit anything for the name, and overwrite nothing that a reader has. */
    INTENT_OVERWRITE = 4 /* Change its elements in place. */
};

struct slot {
    struct name name;
    unsigned intents;
    struct update update; /* The snapshot and the draft; the slot has a reference to each. */

    struct name_use *use;
    struct claim name_claim, block_claim;
    bool barred;      /* Not the caller's to use: it is not locked, and keeps its first snapshot. */
    bool overwritten; /* Readers who began earlier must be told. */
    bool assigned;    /* By one of a program's identifiers. */
};

struct txn {
    struct task *task;
    task_step *then;
    struct slot *dirty;
    size_t n_jobs_when_dirty;
    bool committed;
    size_t n_slots;
    struct slot slots[];
};

/* What a write may say of the vector that it makes. */
struct attributes {
    struct maybe mode, gid;
};

/* Set `task->txn`, which ends with the task. Then add at most `n_names` names, and open it. */
gpuc_status txn_new(struct task *task, size_t n_names);
void txn_add(struct txn *txn, const struct name *name, unsigned intents);
gpuc_status txn_open(struct txn *txn, task_step *next);
void txn_free(struct txn *txn); /* Takes NULL. */

struct slot *txn_slot(struct txn *txn, const struct name *name);

/* `vector` is what `name` has, or NULL. */
gpuc_status version_check(struct task *task, const struct name *name, const struct vector *vector,
                          struct maybe if_version);

/* Drafting. Each leaves its work in `slot->update.after`. */

/* Whether txn_replace would be allowed. */
gpuc_status txn_check_replace(struct txn *txn, const struct slot *slot,
                              struct attributes attributes);

/* A new version with no block yet, and the group and mode of the old one, if there was one. */
gpuc_status txn_replace(struct txn *txn, struct slot *slot, const gpuc_type *type,
                        struct attributes attributes);

/* A copy of `from` to alter, with the same block. The caller has checked its permissions. */
gpuc_status txn_derive(struct txn *txn, struct slot *slot, const struct vector *from);
void txn_new_version(struct txn *txn, struct slot *slot);
gpuc_status txn_set_attributes(struct txn *txn, struct slot *slot, struct attributes attributes);
void txn_remove(struct slot *slot);

/* Just before the job that overwrites the slot's elements. With no commit, the vector is torn. */
gpuc_status txn_mark_dirty(struct txn *txn, struct slot *slot);

/* A task's last step. */
task_step txn_commit;
