/* Tells a client beforehand that new data could not be stored. Loop thread. */
#pragma once

#include "engine/engine.h"

/*
 * The method `fits`. It refuses only what could not fit even if other requests ended, spare
 * memory were given up, and all were evicted that can be. It takes no memory, and moves nothing.
 */
gpuc_status fits_check(struct task *task, uint64_t size_bytes);
