/* The products: of a tall matrix and vectors, and of two matrices. Device thread. */
#include "kernels/plan.h"
#include "launch/launch.h"
#include "wire/type.h"

static CUresult launch_product(const struct launch *launch, const struct ir_step *step)
{
    unsigned n_own = step->product.n_vectors;
    struct product_plan plans[IR_MAX_MERGED], plan = {
        .matrix = launch_address(launch, step->inputs[0]),
        .vector = launch_address(launch, step->inputs[1]),
        .out = launch_address(launch, step->outputs[0]),
        .n_rows = step->outputs[0].n_items / n_own,
        .n_columns = step->inputs[1].n_items / n_own,
        .n_vectors = launch->merging->n_jobs * n_own,
    };
    struct launch_grid a_thread_a_row = {
        .n_columns = divide_up(plan.n_rows, PRODUCT_THREADS),
        .n_rows = 1,
        .block_threads = PRODUCT_THREADS,
        .shared_bytes = PRODUCT_THREADS / WARP_THREADS * plan.n_vectors * PRODUCT_TOTALS_STRIDE *
                        (unsigned)sizeof(double),
    };

    for (unsigned i = 0; i < n_own; i++) {
        plans[i] = plan;
        plan.vector += plan.n_columns * dtype_bytes(step->inputs[1].dtype);
        plan.out += plan.n_rows * dtype_bytes(step->outputs[0].dtype);
    }
    return launch_merged(launch, 0, a_thread_a_row, MERGE_IN_ONE_LAYER, plans, n_own * sizeof plan);
}

const struct launcher launcher_product = { launch_product,
                                           .kernels = { { "product.cuh" }, { "product" } } };

/* cuBLASLt's best kernels want a large workspace, which a small product should not wait for. */
static struct scratch_need matmul_need(const struct ir_step *step)
{
    bool is_large = (double)step->outputs[0].n_items * (double)step->matmul.n_inner >= 0x1p30;

    return (struct scratch_need){ is_large ? 32 << 20 : 1 << 20, .uses_blas = true };
}

static CUresult launch_matmul(const struct launch *launch, const struct ir_step *step)
{
    const struct ir_matmul *shape = &step->matmul;
    struct ir_matrix_strides a = ir_matmul_strides(step, 0), b = ir_matmul_strides(step, 1);
    struct matmul_plan plan = {
        { launch_address(launch, step->inputs[0]), a.matrix, a.row, a.column, shape->n_rows },
        { launch_address(launch, step->inputs[1]), b.matrix, b.column, b.row, shape->n_columns },
        launch_address(launch, step->outputs[0]),
        shape->n_inner,
    };
    struct blas_call call = { launch->stream,
                              { plan.left.address, plan.right.address, plan.out },
                              launch->job->scratch,
                              matmul_need(step).own_bytes };
    uint64_t n_tiles = shape->n_products * divide_up(shape->n_rows, MATMUL_TILE) *
                       divide_up(shape->n_columns, MATMUL_TILE);

    if (blas_multiply(launch->blas, step, &call))
        return CUDA_SUCCESS;
    return launch_threads(launch, 0, n_tiles * BLOCK_THREADS, &plan);
}

const struct launcher launcher_matmul = { launch_matmul,
                                          matmul_need,
                                          { { "matmul.cuh" }, { "matmul" } } };
