#include "launch.h"

#include "algorithms/algorithms.h"

CUresult launch_kernel(const struct launch *launch, enum entry_point entry, struct grid grid,
                       void *params)
{
    if (grid.n_columns > INT32_MAX)
        return CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES;
    return launch->cu->cuLaunchKernel(launch->module->entries[entry], (unsigned)grid.n_columns,
                                      grid.n_rows, 1, grid.block_threads, 1, 1, 0, launch->stream,
                                      &params, NULL);
}

static CUresult launch_scan(const struct launch *launch, const struct ir_rows *rows)
{
    struct cub_call call = { launch->stream, launch->scratch, launch->scratch_bytes };

    return cub_scan(&call, rows->dtype, launch_address(launch, rows->in),
                    launch_address(launch, rows->values), rows->n_rows, rows->n_columns);
}

static CUresult launch_nonzero(const struct launch *launch, const struct ir_rows *rows)
{
    struct cub_call call = { launch->stream, launch->scratch, launch->scratch_bytes };
    uint64_t out = launch_address(launch, rows->indices);

    /* If a mapper has changed the mask since it was counted, no old bytes may show through. */
    CUresult result = launch->cu->cuMemsetD8Async(out, 0, rows->k * sizeof(int64_t), call.stream);
    if (result)
        return result;
    return cub_nonzero(&call, launch_address(launch, rows->in), rows->n_columns, out, rows->k);
}

CUresult launch_step(const struct launch *launch, const struct ir_step *step)
{
    switch (step->kind) {
    case IR_STEP_MAP:
    case IR_STEP_REDUCE:
    case IR_STEP_BINCOUNT:
        return launch_tree(launch, step);
    case IR_STEP_SCAN:
        return launch_scan(launch, &step->rows);
    case IR_STEP_SORT:
    case IR_STEP_TOPK:
        return launch_sort(launch, step);
    case IR_STEP_NONZERO:
        return launch_nonzero(launch, &step->rows);
    case IR_STEP_SEARCH:
        return launch_search(launch, &step->search);
    }
    return CUDA_ERROR_NOT_SUPPORTED;
}

uint64_t launch_scratch_bytes(const struct ir_step *step)
{
    switch (step->kind) {
    case IR_STEP_SCAN:
    case IR_STEP_NONZERO:
        return cub_scan_temp_bytes(step->rows.n_rows * step->rows.n_columns);
    case IR_STEP_SORT:
    case IR_STEP_TOPK:
        return launch_sort_scratch_bytes(step);
    default:
        return 0;
    }
}
