/*
 * A crew is a task and some helpers that share its work, so that the disk always has several
 * transfers in flight. Each of them is plain code that waits for one thing at a time. Loop thread.
 */
#pragma once

#include "engine/engine.h"

/* Waits. Takes the next share of the work and does it, or else sets `*is_done`. */
typedef gpuc_status crew_step_fn(struct task *task, void *context, bool *is_done);

/*
 * Waits. Has up to `n_tasks`, `leader` among them, call `step` until it is done. The first failure
 * stops them all and becomes the leader's error, as does the leader's being cancelled.
 */
gpuc_status crew_run(struct task *leader, uint64_t n_tasks, crew_step_fn *step, void *context);
