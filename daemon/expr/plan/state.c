/* A plan's failures, its memory and its lists. Loop thread. */
#include "expr/plan/state.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "expr/limits.h"

enum { LEAST_LIST = 4, BYTES_PER_PAUSE = 128 << 10 };

const struct plan_frame *plan_user_frame(const struct plan *plan)
{
    const struct plan_frame *frame = &plan->frame;

    while (frame->caller)
        frame = frame->caller;
    return frame;
}

uint32_t plan_position(const struct plan *plan)
{
    const struct plan_frame *user = plan_user_frame(plan);

    return user->program->code[min_u64(user->next, user->program->n_instructions - 1)].position;
}

_Noreturn void plan_fail(struct plan *plan, gpuc_status status, const char *format, ...)
{
    const struct plan_frame *user = plan_user_frame(plan);
    const char *called = plan->n_callers ? user->program->code[user->next].function->name : NULL;
    struct error *err = plan->err;
    va_list args;

    va_start(args, format);
    vsnprintf(err->message, sizeof err->message, format, args);
    va_end(args);
    if (called)
        error_format(err, "in %s: %s", called + (called[0] == '_'), err->message);
    program_show_position(user->program, plan_position(plan), err);
    err->code = status;
    longjmp(plan->escape, ESCAPE_FAILED);
}

void plan_charge(struct plan *plan, size_t size_bytes)
{
    size_t n_pauses = plan->charged_bytes / BYTES_PER_PAUSE;

    plan->charged_bytes += size_bytes;
    if (plan->pause && plan->charged_bytes / BYTES_PER_PAUSE != n_pauses)
        plan->pause(plan->pause_context);
    if (plan->charged_bytes > EXPR_MAX_PLAN_BYTES)
        plan_fail(plan, GPUC_E_LIMIT, "planning a program takes at most %d MiB; split this one",
                  EXPR_MAX_PLAN_BYTES >> 20);
}

void *plan_alloc(struct plan *plan, size_t size_bytes)
{
    plan_charge(plan, size_bytes);

    void *memory = arena_alloc(&plan->arena, size_bytes);
    if (!memory) {
        error_no_memory(plan->err);
        longjmp(plan->escape, ESCAPE_FAILED);
    }
    return memory;
}

/* A list's capacity is not stored: it is full when its length is a power of two. */
void *plan_grow(struct plan *plan, void *items, size_t n, size_t item_bytes)
{
    if (n == 0)
        return plan_alloc(plan, LEAST_LIST * item_bytes);
    if (n < LEAST_LIST || n & (n - 1))
        return items;
    return memcpy(plan_alloc(plan, 2 * n * item_bytes), items, n * item_bytes);
}

uint16_t plan_add_buffer(struct plan *plan, uint64_t size_bytes, uint16_t symbol)
{
    PLAN_APPEND(plan, plan->buffers, (struct virtual_buffer){ size_bytes, symbol, IR_NONE });
    return (uint16_t)(plan->buffers.n - 1);
}

void plan_add_step(struct plan *plan, const struct ir_step *step)
{
    if (plan->n_steps++ == EXPR_MAX_STEPS)
        plan_fail(plan, GPUC_E_LIMIT, "a program makes at most %d passes over memory",
                  EXPR_MAX_STEPS);
    PLAN_APPEND(plan, plan->steps, *step);
}
