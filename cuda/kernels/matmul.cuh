/*
 * A product of matrices, for where there is no cuBLASLt. The generated source defines matrix_item.
 *
 * A block computes one square tile of the result, and each thread a few rows and columns of that.
 * The block loads a short run of the inner axis of both inputs into shared memory at a time.
 */
#include "kernels/plan.h"
#include "kernels/scalar.cuh"

using sum = decltype(widen(matrix_item()));

constexpr u32 RUN = 16, SIDE_THREADS = 16, SHARE = MATMUL_TILE / SIDE_THREADS;
static_assert(SIDE_THREADS * SIDE_THREADS == BLOCK_THREADS);

using strip = sum[RUN][MATMUL_TILE + 1]; /* The padding spreads a column over the banks. */

/* What lies past the matrix is 0. Neighbouring threads load neighbours in memory. */
INLINE void load_strip(strip &to, const matmul_input &in, u64 matrix, u64 first_outer,
                       u64 first_inner, u64 n_inner)
{
    const matrix_item *items = (const matrix_item *)in.address + matrix * in.matrix_stride;

    for (u32 i = threadIdx.x; i < RUN * MATMUL_TILE; i += BLOCK_THREADS) {
        u32 k = in.inner_stride == 1 ? i % RUN : i / MATMUL_TILE;
        u32 place = in.inner_stride == 1 ? i / RUN : i % MATMUL_TILE;
        u64 outer = first_outer + place, inner = first_inner + k;

        to[k][place] = outer < in.n_outer && inner < n_inner
                           ? widen(items[outer * in.outer_stride + inner * in.inner_stride])
                           : sum(0);
    }
}

extern "C" __global__ void __launch_bounds__(BLOCK_THREADS) matmul(const matmul_plan p)
{
    __shared__ strip left, right;
    u64 tiles_down = (p.left.n_outer + MATMUL_TILE - 1) / MATMUL_TILE;
    u64 tiles_across = (p.right.n_outer + MATMUL_TILE - 1) / MATMUL_TILE;
    u64 matrix = blockIdx.x / tiles_across / tiles_down;
    u64 first_row = blockIdx.x / tiles_across % tiles_down * MATMUL_TILE;
    u64 first_column = blockIdx.x % tiles_across * MATMUL_TILE;
    u32 y = threadIdx.x / SIDE_THREADS, x = threadIdx.x % SIDE_THREADS;
    sum sums[SHARE][SHARE] = {};

    for (u64 start = 0; start < p.n_inner; start += RUN) {
        load_strip(left, p.left, matrix, first_row, start, p.n_inner);
        load_strip(right, p.right, matrix, first_column, start, p.n_inner);
        __syncthreads();
#pragma unroll
        for (u32 k = 0; k < RUN; k++)
#pragma unroll
            for (u32 i = 0; i < SHARE; i++)
#pragma unroll
                for (u32 j = 0; j < SHARE; j++)
                    sums[i][j] = fma(left[k][y + i * SIDE_THREADS], right[k][x + j * SIDE_THREADS],
                                     sums[i][j]);
        __syncthreads();
    }

    matrix_item *out = (matrix_item *)p.out + matrix * p.left.n_outer * p.right.n_outer;
#pragma unroll
    for (u32 i = 0; i < SHARE; i++) {
#pragma unroll
        for (u32 j = 0; j < SHARE; j++) {
            u64 row = first_row + y + i * SIDE_THREADS,
                column = first_column + x + j * SIDE_THREADS;

            if (row < p.left.n_outer && column < p.right.n_outer)
                out[row * p.right.n_outer + column] = cast<matrix_item>(sums[i][j]);
        }
    }
}
