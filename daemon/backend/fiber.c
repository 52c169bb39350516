/*
 * makecontext gets a new stack going. Every later switch is a _setjmp and a _longjmp, because
 * swapcontext makes a system call each time, for the signal mask. A fiber whose function has
 * returned stays parked in fiber_main, ready for the next one.
 */
#undef _FORTIFY_SOURCE /* Its _longjmp takes a jump to another stack for corruption. */

#include "backend/fiber.h"

#include <setjmp.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <ucontext.h>

#ifndef __has_feature
#define __has_feature(feature) 0
#endif
#if defined(__SANITIZE_ADDRESS__) || __has_feature(address_sanitizer)
#include <sanitizer/common_interface_defs.h>
#define IF_ASAN(call) call
#else
#define IF_ASAN(call)
#endif
#if defined(__SANITIZE_THREAD__) || __has_feature(thread_sanitizer)
#include <sanitizer/tsan_interface.h>
#define IF_TSAN(call) call
#else
#define IF_TSAN(call)
#endif

enum {
    STACK_BYTES = 1 << 20, /* A usual request touches 8 KiB, and the deepest program 64. */
    GUARD_BYTES = 64 << 10,
    MAX_SPARE = 256,
    /*
     * A guard makes a stack two mappings, and Linux allows a process 65,530. So in a flood of
     * requests the later stacks go without, and merge with their neighbours.
     */
    MAX_GUARDED = 4096,
};

/* One side of a switch. The sanitizers must be told of each, and keep their own state here. */
struct fiber_side {
    jmp_buf place;
    const void *stack;
    size_t stack_bytes;
    void *asan_state, *tsan_state;
};

struct fiber {
    void (*run)(void *); /* NULL once it has returned. */
    void *argument;
    ucontext_t start;
    bool entered; /* Until then it goes on at `start`, and afterwards at `own.place`. */
    struct fiber_side own, thread;
    struct fiber *next_spare;
};

static _Thread_local struct fiber *entering; /* makecontext cannot pass a pointer. */

void fiber_suspend(struct fiber *fiber)
{
    if (!_setjmp(fiber->own.place)) {
        IF_ASAN(__sanitizer_start_switch_fiber(&fiber->own.asan_state, fiber->thread.stack,
                                               fiber->thread.stack_bytes));
        IF_TSAN(__tsan_switch_to_fiber(fiber->thread.tsan_state, 0));
        _longjmp(fiber->thread.place, 1);
    }
    IF_ASAN(__sanitizer_finish_switch_fiber(fiber->own.asan_state, NULL, NULL));
}

static void fiber_main(void)
{
    struct fiber *fiber = entering;

    IF_ASAN(
        __sanitizer_finish_switch_fiber(NULL, &fiber->thread.stack, &fiber->thread.stack_bytes));
    for (;;) {
        fiber->run(fiber->argument);
        fiber->run = NULL;
        fiber_suspend(fiber);
    }
}

bool fiber_resume(struct fiber *fiber)
{
    if (!_setjmp(fiber->thread.place)) {
        IF_ASAN(__sanitizer_start_switch_fiber(&fiber->thread.asan_state, fiber->own.stack,
                                               STACK_BYTES));
        IF_TSAN(__tsan_switch_to_fiber(fiber->own.tsan_state, 0));
        if (fiber->entered)
            _longjmp(fiber->own.place, 1);
        fiber->entered = true;
        entering = fiber;
        setcontext(&fiber->start);
    }
    IF_ASAN(__sanitizer_finish_switch_fiber(fiber->thread.asan_state, NULL, NULL));
    return !fiber->run;
}

static void fiber_set_start(struct fiber *fiber)
{
    getcontext(&fiber->start);
    fiber->start.uc_stack = (stack_t){ .ss_sp = (void *)fiber->own.stack, .ss_size = STACK_BYTES };
    makecontext(&fiber->start, fiber_main, 0);
}

static struct fiber *fiber_create(struct fiber_pool *pool)
{
    struct fiber *fiber = calloc(1, sizeof *fiber);
    void *stack = fiber ? mmap(NULL, STACK_BYTES, PROT_READ | PROT_WRITE,
                               MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0)
                        : MAP_FAILED;
    if (stack == MAP_FAILED) {
        free(fiber);
        return NULL;
    }

    madvise(stack, STACK_BYTES, MADV_NOHUGEPAGE);
    if (pool->n_fibers++ < MAX_GUARDED)
        mprotect(stack, GUARD_BYTES, PROT_NONE);
    fiber->own.stack = stack;
    fiber_set_start(fiber);
    IF_TSAN(fiber->own.tsan_state = __tsan_create_fiber(0));
    IF_TSAN(fiber->thread.tsan_state = __tsan_get_current_fiber());
    return fiber;
}

static void fiber_destroy(struct fiber_pool *pool, struct fiber *fiber)
{
    IF_TSAN(__tsan_destroy_fiber(fiber->own.tsan_state));
    munmap((void *)fiber->own.stack, STACK_BYTES);
    free(fiber);
    pool->n_fibers--;
}

static struct fiber *fiber_take_spare(struct fiber_pool *pool)
{
    struct fiber *fiber = pool->spare;

    pool->spare = fiber->next_spare;
    pool->n_spare--;
    return fiber;
}

struct fiber *fiber_new(struct fiber_pool *pool, void (*run)(void *), void *argument)
{
    struct fiber *fiber = pool->spare ? fiber_take_spare(pool) : fiber_create(pool);

    if (fiber) {
        fiber->run = run;
        fiber->argument = argument;
    }
    return fiber;
}

void fiber_free(struct fiber_pool *pool, struct fiber *fiber)
{
    if (pool->n_spare == MAX_SPARE) {
        fiber_destroy(pool, fiber);
        return;
    }
    fiber->next_spare = pool->spare;
    pool->spare = fiber;
    pool->n_spare++;
}

void fiber_pool_deinit(struct fiber_pool *pool)
{
    while (pool->spare)
        fiber_destroy(pool, fiber_take_spare(pool));
}
