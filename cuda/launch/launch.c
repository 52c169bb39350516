#include "launch/launch.h"

#include <assert.h>
#include <string.h>

#include "kernels/plan.h"
#include "wire/type.h"

static CUresult launch_layers(const struct launch *launch, unsigned kernel, struct launch_grid grid,
                              unsigned n_layers, void *params)
{
    if (grid.n_columns > INT32_MAX)
        return CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES;
    return launch->cu->cuLaunchKernel(launch->module->kernels[kernel], (unsigned)grid.n_columns,
                                      grid.n_rows, n_layers, grid.block_threads, 1, 1,
                                      grid.shared_bytes, launch->stream, &params, NULL);
}

CUresult launch_kernel(const struct launch *launch, unsigned kernel, struct launch_grid grid,
                       void *params)
{
    return launch_layers(launch, kernel, grid, 1, params);
}

struct launch_grid grid_of_threads(uint64_t n_threads)
{
    return (struct launch_grid){ divide_up(n_threads, BLOCK_THREADS), 1, BLOCK_THREADS };
}

CUresult launch_threads(const struct launch *launch, unsigned kernel, uint64_t n_threads,
                        void *params)
{
    return launch_kernel(launch, kernel, grid_of_threads(n_threads), params);
}

CUresult launch_merged(const struct launch *launch, unsigned kernel, struct launch_grid grid,
                       enum merge_layout layout, void *plan, size_t plan_bytes)
{
    struct merging *merging = launch->merging;

    if (launch->module->form.n_plans == 1)
        return launch_kernel(launch, kernel, grid, plan);
    assert(merging->n_calls < ARRAY_LEN(merging->plans) &&
           merging->n_jobs * plan_bytes <= sizeof merging->plans[0]);

    char *plans = (char *)merging->plans[merging->n_calls++];
    unsigned place = layout == MERGE_NOTHING ? 0 : merging->job_number;

    memcpy(plans + place * plan_bytes, plan, plan_bytes);
    if (layout != MERGE_NOTHING && place + 1 < merging->n_jobs)
        return CUDA_SUCCESS;
    return launch_layers(launch, kernel, grid, layout == MERGE_IN_LAYERS ? merging->n_jobs : 1,
                         plans);
}

CUresult launch_cub(const struct launch *launch, cub_algorithm *algorithm, uint64_t own_bytes,
                    struct cub_args args)
{
    size_t temp_bytes = 0;

    args.stream = launch->stream;
    CUresult result = algorithm(NULL, &temp_bytes, &args);
    if (result)
        return result;

    /* CUB does not always check for itself that it has been given enough. */
    if (own_bytes + temp_bytes > launch->job->scratch_bytes)
        return CUDA_ERROR_INVALID_VALUE;
    return algorithm((void *)(uintptr_t)(launch->job->scratch + own_bytes), &temp_bytes, &args);
}

CUresult launch_clear(const struct launch *launch, struct ir_span span)
{
    return launch->cu->cuMemsetD8Async(launch_address(launch, span), 0,
                                       span.n_items * dtype_bytes(span.dtype), launch->stream);
}
