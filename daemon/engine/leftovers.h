/*
 * Moves vectors out of the allocations that their mappers have left (store/memory/exposure.h), when
 * a request lacks the descriptors or the memory that those tie up. Until then they stay, so that
 * mapping one again copies nothing. Loop thread.
 */
#pragma once

#include "engine/engine.h"

/*
 * Waits. Call it when a try has ended with `st`, and holds no lock. If it frees something that the
 * try lacked, it has the request start over. Otherwise it returns `st`.
 */
gpuc_status leftovers_give_up(struct task *task, gpuc_status st);

/* The memory that moving them all would win, or for an `owner` only those of that user. */
uint64_t leftovers_waste_bytes(const struct heap *heap, const struct quota *owner);
