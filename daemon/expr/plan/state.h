/*
 * The state of a plan, which every part of the planner works on. Loop thread.
 *
 * Any function that takes the plan may leave by longjmp to plan_next, either because the plan has
 * failed or because it must wait for the device (see report.h). So all memory comes from the plan's
 * arena, and nothing needs to be freed on the way out.
 */
#pragma once

#include <inttypes.h>
#include <setjmp.h>

#include "expr/code.h"
#include "expr/plan/types.h"
#include "expr/program.h"

/*
 * A node that can fault: an index out of range, or a negative power. The fault must be reported
 * even if nothing uses the value, so the node gets a step of its own if no other step covers it.
 */
struct fault_check {
    struct array *array;  /* Its root is the node. NULL once a step evaluates every element. */
    uint32_t position;    /* In the text. */
    uint64_t axis_length; /* For the message of IR_INDEX. */
};

/*
 * Memory as arrays and open steps name it. When a stage closes, each virtual buffer gets a slot,
 * which is a plan_buffer. Buffers whose lives do not overlap share one, as registers do.
 */
struct virtual_buffer {
    uint64_t size_bytes;
    uint16_t symbol;                 /* NO_SYMBOL unless it is an operand's. */
    uint16_t slot;                   /* IR_NONE until a stage that uses it has closed. */
    bool in_host_memory, may_change; /* As in struct operand. */
    bool clean_bools;                /* It holds bools that a step has stored, so each is 0 or 1. */
    bool distinct;                   /* It holds a target's offsets, and no two are equal. */
    bool assigned, returned;
    bool on_device;    /* Steps do more than store to it once, so it cannot be a PLAN_RESULT. */
    size_t busy_until; /* While a stage is being closed, the step after its last use. */
};

/* A growing array in the plan's arena. */
#define PLAN_LIST(type) \
    struct {            \
        type *items;    \
        size_t n;       \
    }

enum { ESCAPE_FAILED = 1, ESCAPE_STAGE_ENDED };

enum { PLAN_SAVED = 4, PLAN_REQUESTS = ARRAY_LEN(((struct ir_report *)0)->values) };

/* A run of the user's program, or of one call of a function of the prelude. */
struct plan_frame {
    const struct program *program;
    size_t next; /* The instruction that is running. In a caller, that is the call. */
    struct value *stack, *variables;
    size_t depth;
    const struct plan_frame *caller; /* NULL in the user's program. */
};

struct plan {
    const struct operand *operands;
    struct arena arena;
    struct error *err;
    jmp_buf escape;
    void (*pause)(void *context); /* May be NULL. */
    void *pause_context;

    struct plan_frame frame;
    size_t n_callers;
    struct array *saved[PLAN_SAVED];       /* What the running instruction keeps across a wait. */
    struct array *requests[PLAN_REQUESTS]; /* The scalars that this stage will report. */
    size_t n_requests;
    bool has_written; /* To a vector, in this stage or an earlier one. */
    uint32_t n_constants;

    PLAN_LIST(struct fault_check) checks; /* A node's `site` is its place here, plus 1. */
    PLAN_LIST(struct virtual_buffer) buffers;
    PLAN_LIST(struct plan_buffer) slots;
    PLAN_LIST(struct ir_step) steps;             /* Those of this stage. */
    PLAN_LIST(struct plan_overwrite) overwrites; /* Likewise. */
    PLAN_LIST(struct array *) returned;
    PLAN_LIST(struct plan_assignment) assignments;
    size_t n_steps, n_stages, charged_bytes; /* Totals over all stages, which limits.h bounds. */
    struct plan_stage stage;
};

const struct plan_frame *plan_user_frame(const struct plan *plan);
uint32_t plan_position(const struct plan *plan); /* Of what is running, in the user's text. */

/* End the plan with an error that points there. */
_Noreturn void plan_fail(struct plan *plan, gpuc_status status, const char *format, ...)
    PRINTF_LIKE(3, 4);

/*
 * Count bytes that the planner allocates or compares. They are its measure of time: their limit
 * bounds it, and this is where it pauses.
 */
void plan_charge(struct plan *plan, size_t size_bytes);
void *plan_alloc(struct plan *plan, size_t size_bytes); /* The memory is not zeroed. */

void *plan_grow(struct plan *plan, void *items, size_t n, size_t item_bytes); /* For PLAN_APPEND. */
#define PLAN_APPEND(plan, list, ...)                                                            \
    ((list).items = plan_grow(plan, (list).items, (list).n, sizeof(__typeof__(*(list).items))), \
     (list).items[(list).n++] = (__VA_ARGS__))

/* Returns the number of a new virtual buffer. */
uint16_t plan_add_buffer(struct plan *plan, uint64_t size_bytes, uint16_t symbol);
void plan_add_step(struct plan *plan, const struct ir_step *step);
