/*
 * Makes a sort of floats by their codes stable. Such a sort has put the zeros in one run and the
 * NaNs in another, but each in the order of its bits. Seldom does that show: only if a run's items
 * differ are both copied again from the input.
 */
#include "rows.cuh"

enum tie { TIE_ZERO, TIE_NAN, N_TIES };

struct ties {
    u64 mixed;
    u64 starts[N_TIES];
    u64 counts[TIES_MAX_WARPS][N_TIES]; /* In each warp's share of the input. */
};
static_assert(sizeof(ties) <= TIES_BYTES);

INLINE u64 count_codes_below(const rows_plan &p, item code)
{
    u64 low = 0, high = p.n_columns;

    while (low < high) {
        u64 middle = low + (high - low) / 2;

        if (order_encode(p.order, ((const item *)p.values)[middle]) < code)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* One warp, whose first three lanes search side by side. */
extern "C" __global__ void ties_find(const rows_plan p)
{
    const item *sorted = (const item *)p.values;
    u64 code = threadIdx.x < 2 ? p.order.first_zero + 2 * threadIdx.x : p.order.first_last;
    u64 zeros = count_codes_below(p, item(code));
    u64 zeros_end = __shfl_xor_sync(~0u, zeros, 1), nans = __shfl_xor_sync(~0u, zeros, 2);
    auto differ = [&](u64 start, u64 end) {
        return start < end && sorted[start] != sorted[end - 1];
    };

    if (threadIdx.x == 0) {
        ties *found = (ties *)p.scratch;
        found->mixed = differ(zeros, zeros_end) || differ(nans, p.n_columns);
        found->starts[TIE_ZERO] = zeros;
        found->starts[TIE_NAN] = nans;
    }
}

/* Move `next` past each tie of this warp's share, in order; with COPY, put the item there. */
template <bool COPY> INLINE void walk_share(const rows_plan &p, u64 (&next)[N_TIES])
{
    u32 lane = threadIdx.x % WARP_THREADS;
    u64 start = thread_in_grid() / WARP_THREADS << p.tile_bits;
    u64 end = lesser<u64>(start + (1ull << p.tile_bits), p.n_columns);

    for (u64 i = start + lane; i - lane < end; i += WARP_THREADS) {
        item bits = row_items(p, 0)[lesser(i, end - 1)], rank = rank_of(p.order, bits);

#pragma unroll
        for (int tie = 0; tie < N_TIES; tie++) {
            bool tied = i < end && rank == item(tie == TIE_ZERO ? p.order.first_zero + 1 : ~0ull);
            u32 lanes = __ballot_sync(~0u, tied);

            if (COPY && tied)
                ((item *)p.values)[next[tie] + __popc(lanes & ((1u << lane) - 1))] = bits;
            next[tie] += __popc(lanes);
        }
    }
}

extern "C" __global__ void ties_count(const rows_plan p)
{
    ties *found = (ties *)p.scratch;
    u64 counts[N_TIES] = {};

    if (!found->mixed)
        return;
    walk_share<false>(p, counts);
    if (threadIdx.x % WARP_THREADS == 0)
        for (int tie = 0; tie < N_TIES; tie++)
            found->counts[thread_in_grid() / WARP_THREADS][tie] = counts[tie];
}

extern "C" __global__ void ties_restore(const rows_plan p)
{
    const ties *found = (const ties *)p.scratch;
    u64 next[N_TIES];

    if (!found->mixed)
        return;
#pragma unroll
    for (int tie = 0; tie < N_TIES; tie++) {
        u64 before = 0;

        for (u32 warp = threadIdx.x % WARP_THREADS; warp < thread_in_grid() / WARP_THREADS;
             warp += WARP_THREADS)
            before += found->counts[warp][tie];
        for (u32 step = 1; step < WARP_THREADS; step *= 2)
            before += __shfl_xor_sync(~0u, before, step);
        next[tie] = found->starts[tie] + before;
    }
    walk_share<true>(p, next);
}
