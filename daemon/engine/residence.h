/*
 * Blocks that may be away from the device. A read takes the bytes from wherever they are, and all
 * else first brings the block back. Loop thread.
 *
 * A return needs no lock of its own against other requests: nobody writes a block that is away,
 * and those who read it keep its image. A block cannot leave again while it or its name is locked.
 */
#pragma once

#include "engine/engine.h"

/*
 * Waits. Brings a block to the device, unless it is there or NULL. Whoever pays for it is charged.
 * `next`, which may be NULL, is to follow it, and its memory is made while this one is on the link.
 */
gpuc_status await_resident_before(struct task *task, struct block *block, const struct block *next);

static inline gpuc_status await_resident(struct task *task, struct block *block)
{
    return await_resident_before(task, block, NULL);
}

/* Waits. The same for a block that is about to change, which so loses its clean image. */
gpuc_status await_writable(struct task *task, struct block *block);

/* Waits. Copies a part of a block that the task has locked or owns, from any tier. */
gpuc_status block_read(struct task *task, struct block *block, struct range part, struct sink to);
