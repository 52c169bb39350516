/*
 * A map whose store is moved. The tree's output 0 is the value, and output 1 the bytes to move it
 * by. The generated source defines the store's type, layout, axes and view.
 */
#include "kernels/merged.cuh"
#include "kernels/walk.cuh"

constexpr i64 SKIP = -0x7fffffffffffffff - 1; /* IR_SKIP. */

/* A pack within one row moves as a whole, and so can still be one wide store. */
INLINE void scatter_pack(buffer_view view, const pack_place &where, const outputs &out)
{
    bool together = true;

#pragma unroll
    for (int j = 1; j < PACK; j++)
        together &= out.o1[j] == out.o1[0];
    if (together && out.o1[0] != SKIP) {
        view.base += out.o1[0];
        store_pack<stored, STORE_LAYOUT, STORE_AXES>(view, where, out.o0);
        return;
    }
#pragma unroll
    for (int j = 0; j < PACK; j++)
        if (j < where.count && out.o1[j] != SKIP)
            store_one<stored, STORE_LAYOUT>(address_of<STORE_AXES>(view, where, j) + out.o1[j],
                                            out.o0[j]);
}

extern "C" __global__ void __launch_bounds__(BLOCK_THREADS)
    scatter(const __grid_constant__ merged<tree_params> all)
{
    const tree_params &p = all.own();
    u64 first = u64(blockIdx.x) * BLOCK_THREADS * BATCH + threadIdx.x;

    if (first < p.plan.n_packs)
        walk_batch(p, pack_place{}, first, BLOCK_THREADS,
                   [&](const pack_place &where, const outputs &out) {
                       scatter_pack(p.views[STORE_VIEW], where, out);
                   });
}
