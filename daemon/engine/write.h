/*
 * A write is what every method that changes names does, apart from eval: some changes, and one
 * commit. It has one change, or an atomic batch's many. Its life is
 *
 *     write_open, write_draft for each change, write_commit, write_deinit
 *
 * and a failure anywhere skips to write_deinit. Nothing that anyone can see is touched before
 * write_commit, so the caller packs its reply first, and a failure to do so changes nothing.
 * Loop thread.
 */
#pragma once

#include "engine/change.h"

/* Waits for the locks of all the changes. Call write_deinit even after a failure. */
gpuc_status write_open(struct write *write, struct task *task, const struct params *changes,
                       size_t n_changes);

/* Waits. Checks one change, and drafts it on top of those before it. */
gpuc_status write_draft(struct write *write, const struct params *change);

gpuc_status write_commit(struct write *write); /* Waits, if it overwrites. */
void write_deinit(struct write *write);
