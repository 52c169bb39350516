/*
 * Fibers: functions that run on stacks of their own, so that they can stop in the middle and go on
 * later. A pool's fibers all run on one thread, one at a time, and only stop when they choose to.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct fiber;

/* Keeps stacks for reuse. A zeroed struct is empty. */
struct fiber_pool {
    struct fiber *spare;
    size_t n_spare, n_fibers;
};

void fiber_pool_deinit(struct fiber_pool *pool); /* With no fiber in use. */

/* The first fiber_resume calls `run(argument)`. NULL if memory runs out. */
struct fiber *fiber_new(struct fiber_pool *pool, void (*run)(void *), void *argument);
void fiber_free(struct fiber_pool *pool, struct fiber *fiber); /* Once `run` has returned. */

/* From the thread's own stack: run the fiber until it suspends (false) or `run` returns (true). */
bool fiber_resume(struct fiber *fiber);

/* From within the fiber: go back to that stack, and return at the next fiber_resume. */
void fiber_suspend(struct fiber *fiber);
