/*
 * Any reduction, in one launch. The order of folding depends only on the grid, so a result repeats
 * bit for bit. The generated source defines `reducer` and store().
 *
 * A column of the grid computes a tile of outputs. In each of its blocks, several threads (lanes)
 * fold a share of each output's items, and then join their totals. If the column has more than one
 * block, each writes its totals to the workspace and takes a ticket, and the block that takes the
 * last ticket joins them all.
 */
#include "kernels/end_flag.cuh"
#include "kernels/merged.cuh"
#include "kernels/walk.cuh"

using total = reducer::total;
static_assert(sizeof(total) <= PARTIAL_BYTES);

/* A total as words, which is how it moves between threads. */
union total_words {
    u32 words[(sizeof(total) + 3) / 4];
    total value;
};
constexpr int N_TOTAL_WORDS = sizeof(total_words) / 4;

INLINE total shuffle_xor(total value, u32 mask)
{
    total_words moved = {};

    moved.value = value;
#pragma unroll
    for (int i = 0; i < N_TOTAL_WORDS; i++)
        moved.words[i] = __shfl_xor_sync(~0u, moved.words[i], mask);
    return moved.value;
}

/* The whole block calls this. Lane 0 of each output gets the total of its lanes. */
INLINE total join_lanes(const fold_plan &fold, u32 lane, total value)
{
    __shared__ total of_thread[BLOCK_THREADS];
    u32 step = 1u << fold.lane_shift, end = step << fold.lane_bits;

#pragma unroll 1
    for (; step < end && step < WARP_THREADS; step *= 2)
        value = reducer::join(value, shuffle_xor(value, step));
    if (step == end)
        return value;

    of_thread[threadIdx.x] = value;
    __syncthreads();
    if (lane == 0) {
#pragma unroll 1
        for (u32 other = step; other < end; other += step)
            value = reducer::join(value, of_thread[threadIdx.x + other]);
    }
    return value;
}

/* The number of a pack's first item, counting in C order over the folded axes. */
INLINE u64 index_in_fold(const tree_params &p, const pack_place &where)
{
    u64 row = 0;

#pragma unroll
    for (int axis = N_KEPT; axis < LAST; axis++)
        row = row * p.axes[axis].value + where.at[axis];
    return row * p.plan.last_length + where.at[LAST];
}

INLINE total fold_share(const tree_params &p, const pack_place &origin, u32 lane)
{
    u32 n_lanes = 1u << p.plan.fold.lane_bits, span = n_lanes * BATCH;
    total value = reducer::identity();

#pragma unroll 1
    for (u64 first = blockIdx.y * span + lane; first < p.plan.n_packs; first += gridDim.y * span)
        walk_batch(p, origin, first, n_lanes, [&](const pack_place &where, const outputs &out) {
            value = reducer::add(value, out.o0, where.count, index_in_fold(p, where));
        });
    return value;
}

/*
 * True in the one block of the column that arrives last, which then sees what all have written. Its
 * ticket wraps the counter back to zero, ready for the next kernel.
 */
INLINE bool arrive(const fold_plan &fold)
{
    bool last = false;

    __syncthreads();
    if (threadIdx.x == 0) {
        __threadfence();
        last = atomicInc((u32 *)fold.tickets + blockIdx.x, gridDim.y - 1) == gridDim.y - 1;
        __threadfence();
    }
    return __syncthreads_or(last);
}

INLINE total join_partials(const fold_plan &fold, const total *partials, u32 lane)
{
    constexpr u32 N_LOADS = 4;
    total value = reducer::identity();

#pragma unroll 1
    for (u32 first = lane; first < gridDim.y; first += N_LOADS << fold.lane_bits) {
#pragma unroll
        for (u32 i = 0; i < N_LOADS; i++) {
            u32 block = first + (i << fold.lane_bits);
            value = reducer::join(value, block < gridDim.y ? partials[block] : reducer::identity());
        }
    }
    return value;
}

extern "C" __global__ void __launch_bounds__(BLOCK_THREADS)
    reduce(const __grid_constant__ merged<tree_params> all)
{
    const tree_params &p = all.own();
    const fold_plan &fold = p.plan.fold;
    u32 n_slots = BLOCK_THREADS >> fold.lane_bits;
    u32 lane = threadIdx.x >> fold.lane_shift & ((1u << fold.lane_bits) - 1);
    u32 slot = fold.lane_shift ? threadIdx.x & (n_slots - 1) : threadIdx.x >> fold.lane_bits;
    u64 output = u64(blockIdx.x) * n_slots + slot;
    bool live = output < fold.n_outputs;
    pack_place origin = {};

    locate<0, N_KEPT>(p, output, origin);
    total value = join_lanes(fold, lane, live ? fold_share(p, origin, lane) : reducer::identity());

    if (gridDim.y > 1) {
        total *partials = (total *)fold.partials + output * gridDim.y;

        if (lane == 0)
            partials[blockIdx.y] = value;
        if (!arrive(fold))
            return;
        value = join_lanes(fold, lane, join_partials(fold, partials, lane));
    }
    if (live && lane == 0)
        store(p, origin, reducer::result(value, fold));
    announce_end(p.plan);
}
