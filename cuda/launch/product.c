/* The step that multiplies a tall matrix by a vector: see kernels/product.cuh. Device thread. */
#include "kernels/plan.h"
#include "launch/launch.h"

static CUresult launch_product(const struct launch *launch, const struct ir_step *step)
{
    struct product_plan plan = {
        .matrix = launch_address(launch, step->inputs[0]),
        .vector = launch_address(launch, step->inputs[1]),
        .out = launch_address(launch, step->outputs[0]),
        .n_rows = step->outputs[0].n_items,
        .n_columns = step->inputs[1].n_items,
        .n_vectors = launch->merging->n_jobs,
    };
    struct launch_grid a_thread_a_row = {
        .n_columns = divide_up(plan.n_rows, PRODUCT_THREADS),
        .n_rows = 1,
        .block_threads = PRODUCT_THREADS,
        .shared_bytes = PRODUCT_THREADS / WARP_THREADS * plan.n_vectors * PRODUCT_TOTALS_STRIDE *
                        (unsigned)sizeof(double),
    };

    return launch_merged(launch, 0, a_thread_a_row, MERGE_IN_ONE_LAYER, &plan, sizeof plan);
}

const struct launcher launcher_product = { launch_product,
                                           .kernels = { { "product.cuh" }, { "product" } } };
