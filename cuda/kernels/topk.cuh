/*
 * The best k of each long row, reading it once. The best k items lie in the k tiles whose own best
 * are best, and none is worse than the last of those. So one kernel finds each tile's best, and
 * then a block for each row picks k tiles, and k items from them.
 */
#include "rows.cuh"

constexpr item WORST_RANK = item(-1);
constexpr u32 N_LOADS = 4; /* That a selecting thread has in flight. */

struct alignas(WIDEST_ACCESS_BYTES) piece {
    static constexpr u32 N_ITEMS = WIDEST_ACCESS_BYTES / sizeof(item);
    item items[N_ITEMS];
};

INLINE item best_of_lane(const order &o, const item *items, u32 n_items, u32 lane)
{
    u32 n_pieces = u64(items) % sizeof(piece) ? 0 : n_items / piece::N_ITEMS;
    item best = WORST_RANK;

#pragma unroll 4
    for (u32 i = lane; i < n_pieces; i += WARP_THREADS) {
        piece loaded = ((const piece *)items)[i];
#pragma unroll
        for (u32 j = 0; j < piece::N_ITEMS; j++)
            best = lesser(best, order_encode(o, loaded.items[j]));
    }
#pragma unroll 4
    for (u32 i = n_pieces * piece::N_ITEMS + lane; i < n_items; i += WARP_THREADS)
        best = lesser(best, order_encode(o, items[i]));
    return rank_of_code(o, best);
}

/* A warp for each tile. */
extern "C" __global__ void topk_rank_tiles(const rows_plan p)
{
    u64 warp = thread_in_grid() / WARP_THREADS, row = warp / p.n_tiles;
    u64 start = (warp - row * p.n_tiles) << p.tile_bits;
    u32 lane = threadIdx.x % WARP_THREADS;

    if (row >= p.n_rows)
        return;

    u32 n_items = u32(lesser<u64>(1u << p.tile_bits, p.n_columns - start));
    u64 best = best_of_lane(p.order, row_items(p, row) + start, n_items, lane);
    for (u32 step = 1; step < WARP_THREADS; step *= 2)
        best = lesser(best, __shfl_xor_sync(~0u, best, step));
    if (lane == 0)
        ((item *)p.scratch)[warp] = item(best);
}

struct candidate {
    item rank;
    u64 index;

    INLINE bool operator<(const candidate &other) const
    {
        return rank < other.rank || (rank == other.rank && index < other.index);
    }
};

INLINE candidate no_candidate()
{
    return { WORST_RANK, ~0ull };
}

/* In shared memory. The whole block calls each method. */
struct shortlist {
    candidate entries[2 * TOPK_THREADS];
    u32 n_entries;

    /* Bitonic, on a power of two. */
    INLINE void sort(u32 size)
    {
        for (u32 run = 2; run <= size; run *= 2) {
            for (u32 gap = run / 2; gap; gap /= 2) {
                u32 low = 2 * threadIdx.x - (threadIdx.x & (gap - 1)), high = low + gap;

                if (high < size) {
                    candidate a = entries[low], b = entries[high];
                    if (low & run ? a < b : b < a) {
                        entries[low] = b;
                        entries[high] = a;
                    }
                }
                __syncthreads();
            }
        }
    }

    /* Keep the best k, in order. Gives the bar that a newcomer must now pass. */
    __device__ __noinline__ candidate trim(u32 k, candidate bar)
    {
        u32 n = n_entries, size = 1;

        while (size < n || size < k)
            size *= 2;
        for (u32 i = n + threadIdx.x; i < size; i += TOPK_THREADS)
            entries[i] = no_candidate();
        __syncthreads();
        sort(size);
        if (threadIdx.x == 0)
            n_entries = lesser(n, k);
        bar = lesser(bar, entries[k - 1]);
        __syncthreads();
        return bar;
    }

    /* A bar that at least k pass, and seldom many more: the kth best of several groups' bests. */
    template <typename At> INLINE candidate estimate(u32 k, u64 n, At candidate_at)
    {
        candidate best = no_candidate();
        u32 group = 1;

        for (u64 start = 0; start < n; start += N_LOADS * TOPK_THREADS) {
#pragma unroll
            for (u32 i = 0; i < N_LOADS; i++)
                best = lesser(best, candidate_at(start + i * TOPK_THREADS + threadIdx.x));
        }
        for (; group < WARP_THREADS && 4 * k * group <= TOPK_THREADS; group *= 2)
            best = lesser(best, candidate{ item(__shfl_xor_sync(~0u, u64(best.rank), group)),
                                           __shfl_xor_sync(~0u, best.index, group) });
        if (threadIdx.x % group == 0)
            entries[threadIdx.x / group] = best;
        if (threadIdx.x == 0)
            n_entries = TOPK_THREADS / group;
        __syncthreads();

        candidate kth = trim(k, no_candidate());
        return kth < no_candidate() ? candidate{ kth.rank, kth.index + 1 } : kth;
    }

    /* Leave in `entries` the best k of candidate_at(0 to n - 1) that are better than `bar`. */
    template <typename At> INLINE void select(u32 k, u64 n, candidate bar, At candidate_at)
    {
        if (threadIdx.x == 0)
            n_entries = 0;
        __syncthreads();
        for (u64 start = 0; start < n; start += N_LOADS * TOPK_THREADS) {
            candidate loaded[N_LOADS];
#pragma unroll
            for (u32 i = 0; i < N_LOADS; i++)
                loaded[i] = candidate_at(start + i * TOPK_THREADS + threadIdx.x);
#pragma unroll
            for (u32 i = 0; i < N_LOADS; i++) {
                u32 slot = 0;
                if (loaded[i] < bar) {
                    slot = atomicAdd(&n_entries, 1u);
                    entries[slot] = loaded[i];
                }
                if (__syncthreads_or(slot >= TOPK_THREADS - 1))
                    bar = trim(k, bar);
            }
        }
        trim(k, bar);
    }
};

/* A block for each row. */
extern "C" __global__ void __launch_bounds__(TOPK_THREADS) topk_select(const rows_plan p)
{
    __shared__ shortlist list;
    __shared__ u64 tile_starts[TOPK_MAX_K];
    u64 row = blockIdx.x, n_items = p.n_tiles ? p.k << p.tile_bits : p.n_columns;
    u32 k = u32(p.k);
    candidate bar;

    /* Both load unconditionally, so that several loads are in flight. */
    auto tile_at = [&](u64 i) {
        item rank = ((const item *)p.scratch)[row * p.n_tiles + lesser<u64>(i, p.n_tiles - 1)];
        return i < p.n_tiles ? candidate{ rank, i } : no_candidate();
    };
    auto item_at = [&](u64 i) {
        u64 column = i;
        if (p.n_tiles && i < n_items)
            column = tile_starts[i >> p.tile_bits] + (i & ((1u << p.tile_bits) - 1));

        item rank = rank_of(p.order, row_items(p, row)[lesser<u64>(column, p.n_columns - 1)]);
        return i < n_items && column < p.n_columns ? candidate{ rank, column } : no_candidate();
    };

    if (p.n_tiles) {
        list.select(k, p.n_tiles, list.estimate(k, p.n_tiles, tile_at), tile_at);
        if (threadIdx.x < k)
            tile_starts[threadIdx.x] = list.entries[threadIdx.x].index << p.tile_bits;
        bar = { list.entries[k - 1].rank, (list.entries[k - 1].index + 1) << p.tile_bits };
    } else {
        bar = list.estimate(k, n_items, item_at);
    }
    list.select(k, n_items, bar, item_at);
    if (threadIdx.x < k)
        emit(p, row, threadIdx.x, lesser<u64>(list.entries[threadIdx.x].index, p.n_columns - 1));
}
