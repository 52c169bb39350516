/*
 * Merges the jobs of requests that multiply the same matrix, so that one pass over it serves them
 * all. There is no timer: a task whose turn has come takes along the alike jobs that are waiting
 * for theirs. Each request keeps its own plan, memory and report, and so its own errors. The turn
 * is charged to the task that had it, which was the one furthest behind. Loop thread.
 */
#pragma once

#include "engine/engine.h"

/*
 * await_turn and then await_stage_job, for a job whose steps are mergeable. A job that has merged
 * does not yield, and ends the turn.
 */
gpuc_status await_mergeable_job(struct task *task, struct turn *turn, const struct job *job);
