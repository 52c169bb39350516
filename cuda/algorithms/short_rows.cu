/* A block sorts one row, with CUB's radix sort of the items' ranks, which carry their columns. */
#include <cub/block/block_radix_sort.cuh>

#include "algorithms/algorithms.h"
#include "algorithms/result.cuh"
#include "kernels/order.cuh"

/* Calls `work` with a 0 of the unsigned type that the items have. */
template <typename Rank, typename Work>
static __device__ void with_item_type(uint32_t bytes, Work work)
{
    if constexpr (sizeof(Rank) == sizeof(uint64_t))
        work(uint64_t());
    else if (bytes == sizeof(uint32_t))
        work(uint32_t());
    else if (bytes == sizeof(uint16_t))
        work(uint16_t());
    else
        work(uint8_t());
}

/* What pads a row has the last rank, and stays last since the sort is stable. */
template <typename Rank, int THREADS, int SHARE>
static __global__ void __launch_bounds__(THREADS) sort_rows(const short_rows p)
{
    using sorter = cub::BlockRadixSort<Rank, THREADS, SHARE, uint16_t>;
    __shared__ typename sorter::TempStorage storage;
    uint64_t row = blockIdx.x;
    Rank ranks[SHARE];
    uint16_t columns[SHARE];

    with_item_type<Rank>(p.item_bytes, [&](auto zero) {
        auto items = reinterpret_cast<const decltype(zero) *>(p.in) + row * p.n_columns;
#pragma unroll
        for (int i = 0; i < SHARE; i++) {
            columns[i] = threadIdx.x * SHARE + i;
            ranks[i] = columns[i] < p.n_columns ? rank_of(p.order, items[columns[i]]) : Rank(-1);
        }
    });
    sorter(storage).SortBlockedToStriped(ranks, columns, 0, 8 * p.item_bytes);
    with_item_type<Rank>(p.item_bytes, [&](auto zero) {
        auto items = reinterpret_cast<const decltype(zero) *>(p.in) + row * p.n_columns;
#pragma unroll
        for (int i = 0; i < SHARE; i++) {
            uint32_t position = i * THREADS + threadIdx.x;

            if (position < p.k && p.values)
                reinterpret_cast<decltype(zero) *>(p.values)[row * p.k + position] =
                    items[columns[i]];
            if (position < p.k && p.indices)
                reinterpret_cast<uint64_t *>(p.indices)[row * p.k + position] = columns[i];
        }
    });
}

/* It takes the smallest block that holds a row. */
template <typename Rank, int ITEMS = 256>
static CUresult launch(CUstream stream, const short_rows &rows)
{
    constexpr int SHARE = ITEMS <= 512 ? 8 : 16, THREADS = ITEMS / SHARE;

    if constexpr (ITEMS < CUB_SHORT_ROW_ITEMS)
        if (rows.n_columns > ITEMS)
            return launch<Rank, 2 * ITEMS>(stream, rows);
    sort_rows<Rank, THREADS, SHARE><<<unsigned(rows.n_rows), THREADS, 0, stream>>>(rows);
    return cub_result(cudaGetLastError());
}

CUresult cub_sort_short_rows(CUstream stream, short_rows rows)
{
    if (rows.n_rows > INT32_MAX)
        return CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES;
    return rows.item_bytes == sizeof(uint64_t) ? launch<uint64_t>(stream, rows)
                                               : launch<uint32_t>(stream, rows);
}
