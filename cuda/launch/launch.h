/*
 * What the cuda backend asks of each kind of step, and the helpers with which a step queues its
 * kernels on a stream. Device thread, except that any thread may ask about scratch.
 */
#pragma once

#include "algorithms/algorithms.h"
#include "compile/module.h"
#include "ir/merging.h"
#include "launch/blas.h"

/*
 * Each stream has a workspace of device memory, in which the blocks of a reduction combine their
 * results. It starts with their tickets, which are zero between kernels: see kernels/reduce.cuh.
 */
enum { WORKSPACE_BYTES = 2 << 20, WORKSPACE_TICKET_BYTES = 64 << 10 };

/* A step's launcher is called for each of the merged jobs in turn. This lasts from call to call. */
struct merging {
    unsigned n_jobs, job_number;
    unsigned n_calls; /* Of launch_merged, for this job. */
    uint64_t plans[2][IR_MAX_MERGED * FORM_MAX_MERGED_PLAN_BYTES / sizeof(uint64_t)]; /* By call. */
};

/* Where a step runs, and what it may use. */
struct launch {
    const struct driver *cu;
    CUstream stream;
    uint64_t workspace;
    const struct job *job;       /* It has the buffers, and scratch that each step uses in turn. */
    uint64_t end_flag;           /* See stream.h. It is 0 if more work comes before the event. */
    const struct module *module; /* The step's generated kernels, if it has any. */
    const struct blas *blas;
    struct merging *merging;
};

/* A step's scratch starts with arrays of its own. The rest is for CUB, one algorithm at a time. */
struct scratch_need {
    uint64_t own_bytes;
    cub_algorithm *algorithms[2]; /* NULL for none. Each is given all the items of input 0. */
    bool uses_blas;
};

struct launcher {
    CUresult (*launch)(const struct launch *launch, const struct ir_step *step);
    struct scratch_need (*scratch_need)(const struct ir_step *step); /* NULL if it needs none. */
    struct kernel_set kernels; /* Empty if CUB does all the work. */
};

#define LAUNCHER_DECLARE(id, name, ...) extern const struct launcher launcher_##name;
IR_STEPS(LAUNCHER_DECLARE)

struct launch_grid {
    uint64_t n_columns; /* Of blocks, as are the rows. */
    unsigned n_rows, block_threads, shared_bytes;
};

/* `kernel` is a place in the launcher's set, and `params` points to the kernel's one parameter. */
CUresult launch_kernel(const struct launch *launch, unsigned kernel, struct launch_grid grid,
                       void *params);

/* A grid of one row that has at least `n_threads`, and launch_kernel on such a grid. */
struct launch_grid grid_of_threads(uint64_t n_threads);
CUresult launch_threads(const struct launch *launch, unsigned kernel, uint64_t n_threads,
                        void *params);

enum merge_layout {
    MERGE_IN_LAYERS,    /* The grid gets a layer for each job. */
    MERGE_IN_ONE_LAYER, /* Each block works for all the jobs. */
    MERGE_NOTHING,      /* Each job gets a launch of its own. */
};

/*
 * For a kernel whose parameter is `merged` (kernels/merged.cuh). It keeps the plan of each job, and
 * the last job's call launches them all. So a step that calls this must queue nothing in another
 * way, and its grid and layout may depend only on what is the same in alike steps.
 */
CUresult launch_merged(const struct launch *launch, unsigned kernel, struct launch_grid grid,
                       enum merge_layout layout, void *plan, size_t plan_bytes);

/* Runs the algorithm on the launch's stream, in the scratch that follows the first `own_bytes`. */
CUresult launch_cub(const struct launch *launch, cub_algorithm *algorithm, uint64_t own_bytes,
                    struct cub_args args);

/* Queues the filling of a span with zeros. */
CUresult launch_clear(const struct launch *launch, struct ir_span span);

/* 0 for a span that is absent. */
static inline uint64_t launch_address(const struct launch *launch, struct ir_span span)
{
    return span.n_items ? launch->job->buffers[span.buffer] + span.offset : 0;
}

static inline uint64_t divide_up(uint64_t value, uint64_t step)
{
    return (value + step - 1) / step;
}

/* The least b for which 2^b is at least `value`. */
static inline unsigned log2_up(uint64_t value)
{
    return value <= 1 ? 0 : 64U - (unsigned)__builtin_clzll(value - 1);
}
