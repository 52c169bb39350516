/*
 * A value that a connection holds by a handle, as an operand of its next program. Loop thread.
 *
 * Kernels read it where it lies, under no lock, so it must be in a block that no name has. A value
 * that an earlier program computed is. One that lies in a vector is first moved to a copy.
 */
#pragma once

#include "engine/engine.h"
#include "engine/params.h"

/* Waits, for that copy, so call it before taking any lock. The block is the handle's. */
gpuc_status held_value_find(struct task *task, const struct binding *binding, struct block **block);
