/*
 * The puts that a connection has prepared, to publish them all in one commit. That is an atomic
 * batch with no limit on its size: the elements go up over many requests, into memory that has no
 * name yet, and only `publish` takes any lock. Loop thread.
 */
#pragma once

#include "engine/engine.h"
#include "engine/params.h"

/* Waits. `params` are those of a put. */
gpuc_status prepare_put(struct task *task, const struct params *params);

/* Waits. Commits them, if there are `count`, or none for 0. Either way they are then dropped. */
gpuc_status publish_puts(struct task *task, uint64_t count);
