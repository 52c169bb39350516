/* Elementwise work, in which each thread does one batch. The generated source defines store(). */
#include "kernels/end_flag.cuh"
#include "kernels/merged.cuh"
#include "kernels/walk.cuh"

extern "C" __global__ void __launch_bounds__(BLOCK_THREADS)
    map(const __grid_constant__ merged<tree_params> all)
{
    const tree_params &p = all.own();
    u64 first = u64(blockIdx.x) * BLOCK_THREADS * BATCH + threadIdx.x;

    if (first < p.plan.n_packs)
        walk_batch(p, pack_place{}, first, BLOCK_THREADS,
                   [&](const pack_place &where, const outputs &out) { store(p, where, out); });
    announce_end(p.plan);
}
