/*
 * A write is what every method that changes names does, apart from eval: some changes in one
 * transaction. It has one change, or an atomic batch's many. Its life is
 *
 *     write_init, txn_open, write_draft and write_apply for each change, txn_commit, txn_deinit
 *
 * and a failure anywhere skips to txn_deinit. The caller packs a change's result before
 * write_apply, so that a failure to do so tears nothing. Loop thread.
 */
#pragma once

#include "engine/change.h"

/*
 * Waits. Starts the transaction with the names of all the changes; a batch's evals are left to the
 * caller. Call txn_deinit even after a failure.
 */
gpuc_status write_init(struct write *write, struct task *task, const struct params *changes,
                       size_t n_changes);

/* Waits. Checks one change, and drafts it on top of those before it. */
gpuc_status write_draft(struct write *write, const struct params *change);

/* Waits. Does the part of the latest change that overwrites, if it has one. */
gpuc_status write_apply(struct write *write);
