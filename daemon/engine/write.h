/*
 * The operation behind every method that changes names, eval apart: some changes, and one commit.
 * Loop thread.
 */
#pragma once

#include "engine/transfer.h"
#include "engine/txn.h"

/* Those up to CHANGE_ATTRIBUTES can be undone, and so may share a commit. */
enum change_kind {
    CHANGE_CREATE = 1,
    CHANGE_PUT,
    CHANGE_APPEND,
    CHANGE_REMOVE,
    CHANGE_RENAME,
    CHANGE_ATTRIBUTES,
    CHANGE_OVERWRITE,
    CHANGE_RESERVE,
    CHANGE_RESIZE,
    CHANGE_MAP,
    CHANGE_COMMIT_MAPPED,
};

/* Each kind reads the fields that docs/protocol.md gives its method. */
struct change {
    enum change_kind kind;
    struct name name, to;
    gpuc_type type;
    struct source source;
    struct attributes attributes;
    struct maybe if_version, offset, size, capacity, length, allocation, replace;
};

/*
 * Hears of each change in turn, before the commit, so that a failure to answer still changes
 * nothing. `vector` is NULL for a removal, and `mapping` for anything but a map.
 */
typedef gpuc_status change_answer(struct task *task, const struct vector *vector,
                                  const struct lease *mapping);

/* The changes outlive the task. */
gpuc_status write_start(struct task *task, const struct change *changes, size_t n_changes,
                        change_answer *answer);
