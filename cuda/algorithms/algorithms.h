/*
 * CUB's device-wide algorithms, for C. Each queues its work on a stream of the current context, and
 * the driver loads its code at first use. Device thread, but for the bounds.
 */
#pragma once

#include <cuda.h>

#include "gpuclient.h"
#include "kernels/plan.h"

#ifdef __cplusplus
extern "C" {
#endif

/* A call that needs more than `temp_bytes` fails with CUDA_ERROR_INVALID_VALUE. */
struct cub_call {
    CUstream stream;
    uint64_t temp, temp_bytes;
};

/* Stable, by a range of the bits of each key's rank. Without tags, NaNs go by their codes. */
struct cub_sort {
    struct order order;
    uint64_t key_bytes, n_keys;
    uint64_t keys_in, keys_out;
    uint64_t tags_in, tags_out; /* u64 each, or 0 for none. */
    int begin_bit, end_bit;
};

CUresult cub_radix_sort(const struct cub_call *call, const struct cub_sort *sort);

/* The running sums of each row of 64-bit integers, f32 or f64. */
CUresult cub_scan(const struct cub_call *call, gpuc_dtype dtype, uint64_t in, uint64_t out,
                  uint64_t n_rows, uint64_t n_columns);

/* The places (i64) of the first `n_out` bytes that are not 0. */
CUresult cub_nonzero(const struct cub_call *call, uint64_t in, uint64_t n_in, uint64_t out,
                     uint64_t n_out);

/* A copy made by a kernel, which does not wait for a copy engine. Any alignment. */
CUresult cub_copy(CUstream stream, uint64_t to, uint64_t from, uint32_t size_bytes);

/* Bounds on temp_bytes, since asking CUB enters the driver. This one is for scan and nonzero. */
static inline uint64_t cub_scan_temp_bytes(uint64_t n_items)
{
    return n_items / 16 + (16 << 10);
}

/* A second copy of the items, and 1 KiB of counters for each tile of 2,048 or more. */
static inline uint64_t cub_sort_temp_bytes(uint64_t n_keys, uint64_t key_and_tag_bytes)
{
    return n_keys * key_and_tag_bytes + n_keys / 2 + (64 << 10);
}

#ifdef __cplusplus
}
#endif
