/* The state of an eval, which passes from eval.c to eval_run.c and on to eval_results.c. */
#pragma once

#include "engine/eval.h"

/* Kernels read up to this much across the link, and write as much, which saves a copy each way. */
enum { EVAL_HOST_BYTES = 64 << 10 };

/* What one of the program's symbols stands for. */
struct referent {
    const struct binding *binding;
    struct name name; /* With no text, unless it is a vector. */
    struct slot *slot;
    uint64_t offset; /* Of a bound array, from `bound_address`. */
};

/* Where one of the plan's buffers is: in a block, or in host memory. */
struct buffer {
    struct block *block;
    const void *host;

    /* What the eval itself owns of that. */
    struct hold hold;
    struct slice slice;
    void *copy;
};

struct eval {
    struct task *task;
    struct evaluation evaluation;
    const struct eval_answers *answers;

    struct program *program;
    size_t n_symbols;
    const struct symbol *symbols;
    struct referent *referents;
    struct operand *operands;
    struct slot *target; /* Of a write in place. */

    /* The bound arrays: behind the report in the task's slice, or in a copy on the device. */
    uint64_t bound_address, bound_bytes;
    struct hold bound;

    struct plan *plan;
    const struct plan_stage *stage;
    uint64_t cost, host_result_bytes;
    size_t n_buffers;
    struct buffer **buffers;
    uint64_t *addresses;
    struct hold scratch;
    struct kernels *kernels;
    struct device_call compile;
    struct ir_stage compiled; /* What that call works on. */
    size_t n_steps_compiled;
    gpuc_status compile_status;

    size_t n_answered;
};

/* Plan and run every stage, given a slice for the report. */
task_step eval_run;
void eval_release_buffers(struct eval *op);

/* Draft the assignments, hand over the results, and commit. */
task_step eval_conclude;
