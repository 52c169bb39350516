/*
 * Compaction: moving small values out of one slab into the holes of others. That frees the slab, or
 * at least joins its holes. It is done only for a request that would otherwise fail. Loop thread.
 */
#pragma once

#include "engine/engine.h"

/*
 * Waits. Tries the slabs, the emptiest first, until one has a hole of `hole_bytes`, or with 0 until
 * one is empty. Returns whether one has.
 */
bool compact(struct task *task, uint64_t hole_bytes);
