/*
 * The methods `evict` and `prefetch`, which move a name, or all with a prefix, one vector at a
 * time. They change no version, so an error or a cancel leaves the earlier ones moved. Loop thread.
 */
#pragma once

#include "engine/engine.h"
#include "engine/params.h"

/* These wait. `n_moved` counts the vectors that were not already where they are wanted. */
gpuc_status evict(struct task *task, const struct params *params, uint64_t *n_moved);
gpuc_status prefetch(struct task *task, const struct params *params, uint64_t *n_moved);
