/*
 * Making room on the device for a request that has found none: by compaction, and with a host tier
 * by evicting idle vectors. The request keeps its locks meanwhile, so its own vectors stay. If that
 * is not enough it waits for other requests, as attempt.h describes. Loop thread.
 *
 * The least recently used vector goes first. But each user has an equal share of the device, and
 * what a user within that share has used lately goes only if nothing else can.
 */
#pragma once

#include "engine/engine.h"

/* Have the engine make room, and read the host tier. */
void room_init(struct engine *engine);
