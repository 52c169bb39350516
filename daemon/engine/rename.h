/* Renames all the vectors that have a prefix, in one commit. Loop thread. */
#pragma once

#include "engine/engine.h"
#include "engine/params.h"

/* Waits. The method `mv_prefix`. It gives the number of vectors. */
gpuc_status rename_prefix(struct task *task, const struct params *params, uint64_t *n_renamed);
