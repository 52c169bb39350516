/*
 * Taking a block's device memory from it, for other device memory or for none. Loop thread.
 *
 * Every move goes the same way. It locks the vector's name, so that nobody writes. It copies the
 * bytes while readers go on. Then, at a moment when no job uses the block, it trades the memory and
 * commits (store/moves.h). The old memory is freed last.
 *
 * A request that makes room for itself holds locks of its own, so it must not wait for another's.
 * It moves only what is idle, and gives up if a request has begun to use the block meanwhile.
 */
#pragma once

#include "engine/engine.h"

/* Zero it first, and call move_close whatever happens. */
struct move {
    struct task *task;
    struct hold hold; /* On the block that is to move. */
    struct name_use *use;
    struct claim name_claim;
    /*
     * A parked block has no name, so this keeps other moves off, even once this one is called off.
     */
    struct claim parked_claim;
    bool may_wait;
};

/* Whether the block is a vector's or a parked one, may move, and is not in use. */
bool block_is_idle(const struct task *task, const struct block *block);

/* Begin to move an idle block. */
gpuc_status move_open(struct move *move, struct task *task, struct block *block);

/*
 * Waits, for a task that holds no locks. Locks a name, and gives its vector, or NULL. The caller
 * sees whether its block may move, before it goes on.
 */
gpuc_status move_open_name(struct move *move, struct task *task, const struct name *name,
                           struct vector **vector);

void move_close(struct move *move);

/* The rest wait, and fail with GPUC_E_CHANGED if the block has come into use. */

/* `fresh` is a device block of the same size, which afterwards has the old memory. */
gpuc_status move_within_device(struct move *move, struct block *fresh);

/* Evict the block. For the disk, store_has_on_disk must have said so. */
gpuc_status move_off_device(struct move *move, enum tier tier);
