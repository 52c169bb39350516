/*
 * The best k items of each long row, found while reading it about once.
 *
 * Cut the row into tiles, and rank the tiles by their best item. The best k items all lie in the
 * best k tiles. So one kernel finds each tile's best, and then one block for each row selects
 * twice: k tiles from all, and k items from those tiles. A shorter row skips the tiles.
 *
 * To select, the block streams candidates past a bar. Those that reach it go in a list in shared
 * memory. Whenever the list fills, it is sorted and cut to k, and its last entry becomes the bar.
 */
#include "kernels/merged.cuh"
#include "kernels/rows.cuh"

struct alignas(WIDEST_ACCESS_BYTES) piece {
    static constexpr u32 N_ITEMS = WIDEST_ACCESS_BYTES / sizeof(item);
    item items[N_ITEMS];
};

/* The least code among one lane's share of a tile. */
INLINE item best_of_lane(const order &o, const item *items, u32 n_items, u32 lane)
{
    u32 n_pieces = u64(items) % sizeof(piece) ? 0 : n_items / piece::N_ITEMS;
    item best = item(-1);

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
    return best;
}

/* A warp for each tile. */
extern "C" __global__ void topk_best_of_tiles(const __grid_constant__ merged<rows_plan> all)
{
    const rows_plan &p = all.own();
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
        ((item *)p.scratch)[warp] = order_decode(p.order, item(best));
}

/* A rank above a 32-bit place, so that less is better and no two are equal. */
using candidate = unsigned_of<sizeof(item) <= 4 ? 8 : 16>::type;

constexpr candidate NO_CANDIDATE = ~candidate(0);
constexpr u32 N_LOADS = 4; /* Each selecting thread has this many loads in flight. */
constexpr u32 COUNTING_MAX_ENTRIES = 256;

/* The whole block calls each function that uses these. */
__shared__ candidate entries[2 * TOPK_THREADS];
__shared__ u32 n_entries;
__shared__ u32 chosen_tiles[TOPK_MAX_K]; /* In the order of the row. */

/* What to select from: all of a row, or with `tile_bits` its chosen tiles, end to end. */
struct candidate_pool {
    const item *items;
    u64 n_items;
    u32 n_places, tile_bits;

    INLINE u64 column_of(u32 place) const
    {
        place = lesser(place, n_places - 1);
        if (!tile_bits)
            return place;
        return u64(chosen_tiles[place >> tile_bits]) << tile_bits |
               (place & ((1u << tile_bits) - 1));
    }

    /* The load is unconditional, so that several can be in flight. */
    INLINE candidate at(const order &o, u32 place) const
    {
        u64 column = column_of(place);
        candidate rank = rank_of(o, items[lesser(column, n_items - 1)]);

        return place < n_places && column < n_items ? rank << 32 | place : NO_CANDIDATE;
    }
};

INLINE void sort_few_entries(u32 n)
{
    candidate own = threadIdx.x < n ? entries[threadIdx.x] : 0;
    u32 position = 0;

    if (threadIdx.x < n) {
#pragma unroll 4
        for (u32 i = 0; i < n; i++)
            position += entries[i] < own || (entries[i] == own && i < threadIdx.x);
    }
    __syncthreads();
    if (threadIdx.x < n)
        entries[position] = own;
    __syncthreads();
}

/* A bitonic sort, for which `n` must be a power of two. */
INLINE void sort_many_entries(u32 n)
{
    for (u32 run = 2; run <= n; run *= 2) {
        for (u32 gap = run / 2; gap; gap /= 2) {
            u32 low = 2 * threadIdx.x - (threadIdx.x & (gap - 1)), high = low + gap;

            if (high < n) {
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

/*
 * Keeps the best k entries, in order, and gives the last. It is not inlined, so that the kernel
 * stays small: it runs once, on cold caches, and takes longer to fetch than to run.
 */
__device__ __noinline__ candidate keep_best(u32 k)
{
    u32 n = n_entries, size = n > k ? n : k;

    if (size > COUNTING_MAX_ENTRIES)
        size = 1u << (32 - __clz(size - 1));
#pragma unroll 1
    for (u32 i = n + threadIdx.x; i < size; i += TOPK_THREADS)
        entries[i] = NO_CANDIDATE;
    __syncthreads();
    if (size > COUNTING_MAX_ENTRIES)
        sort_many_entries(size);
    else
        sort_few_entries(size);
    if (threadIdx.x == 0)
        n_entries = lesser(n, k);

    candidate last = entries[k - 1];
    __syncthreads();
    return last;
}

/* A first bar, which at least k reach and seldom many more: the kth best of the threads' bests. */
INLINE candidate estimate_bar(const order &o, const candidate_pool &from, u32 k)
{
    candidate best = NO_CANDIDATE;
    u32 group_bits = 0;

#pragma unroll 1
    for (u32 start = threadIdx.x; start < from.n_places; start += N_LOADS * TOPK_THREADS) {
#pragma unroll
        for (u32 i = 0; i < N_LOADS; i++)
            best = lesser(best, from.at(o, start + i * TOPK_THREADS));
    }
#pragma unroll 1
    for (; group_bits < WARP_BITS && 4 * k << group_bits <= TOPK_THREADS; group_bits++) {
        candidate rank = __shfl_xor_sync(~0u, u64(best >> 32), 1 << group_bits);
        best = lesser(best, rank << 32 | __shfl_xor_sync(~0u, u32(best), 1 << group_bits));
    }
    if (threadIdx.x % (1u << group_bits) == 0)
        entries[threadIdx.x >> group_bits] = best;
    if (threadIdx.x == 0)
        n_entries = TOPK_THREADS >> group_bits;
    __syncthreads();
    return keep_best(k);
}

/* Leaves in `entries` the best k of those that reach the bar. */
INLINE void select(const order &o, const candidate_pool &from, u32 k, candidate bar)
{
    if (threadIdx.x == 0)
        n_entries = 0;
    __syncthreads();
#pragma unroll 1
    for (u32 start = 0; start < from.n_places; start += N_LOADS * TOPK_THREADS) {
        candidate loaded[N_LOADS];
#pragma unroll
        for (u32 i = 0; i < N_LOADS; i++)
            loaded[i] = from.at(o, start + i * TOPK_THREADS + threadIdx.x);
#pragma unroll
        for (u32 i = 0; i < N_LOADS; i++) {
            u32 slot = 0;
            if (loaded[i] <= bar && loaded[i] != NO_CANDIDATE) {
                slot = atomicAdd(&n_entries, 1u);
                entries[slot] = loaded[i];
            }
            if (__syncthreads_or(slot >= TOPK_THREADS))
                bar = keep_best(k);
        }
    }
    keep_best(k);
}

/* Takes the entries as the chosen tiles. The bar that it gives has the worst one's rank and end. */
INLINE candidate choose_tiles(u32 k, u32 tile_bits)
{
    u32 own = u32(entries[lesser(threadIdx.x, k - 1)]), position = 0;

    if (threadIdx.x < k) {
#pragma unroll 2
        for (u32 i = 0; i < k; i++)
            position += u32(entries[i]) < own;
        chosen_tiles[position] = own;
    }

    u32 n_up_to_worst = __syncthreads_count(threadIdx.x < k && own <= u32(entries[k - 1]));
    return entries[k - 1] >> 32 << 32 | ((n_up_to_worst << tile_bits) - 1);
}

/* A block for each row. */
extern "C" __global__ void __launch_bounds__(TOPK_THREADS)
    topk_select(const __grid_constant__ merged<rows_plan> all)
{
    const rows_plan &p = all.own();
    u64 row = blockIdx.x;
    u32 k = u32(p.k);
    candidate_pool from = { row_items(p, row), p.n_columns, u32(p.n_columns) };

    if (p.n_tiles)
        from = { (const item *)p.scratch + row * p.n_tiles, p.n_tiles, u32(p.n_tiles) };

    candidate bar = estimate_bar(p.order, from, k);
#pragma unroll 1
    for (;;) {
        select(p.order, from, k, bar);
        if (from.tile_bits == p.tile_bits)
            break;
        bar = choose_tiles(k, p.tile_bits);
        from = { row_items(p, row), p.n_columns, k << p.tile_bits, p.tile_bits };
    }
    if (threadIdx.x < k)
        emit(p, row, threadIdx.x, from.column_of(u32(entries[threadIdx.x])));
}
