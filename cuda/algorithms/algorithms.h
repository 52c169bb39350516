/*
 * CUB's device-wide algorithms, behind a C interface. Each queues its work on a stream of the
 * current context, and the driver loads its code at first use. Any thread but the loop's.
 *
 * This folder takes nvcc minutes to compile, so it includes nothing of the project but the order.
 */
#pragma once

#include <cuda.h>
#include <stdbool.h>

#include "kernels/order.h"

#ifdef __cplusplus
extern "C" {
#endif

/* How a scan joins two items. A minimum and a maximum pass NaN on. */
enum cub_join {
    CUB_ADD,
    CUB_MULTIPLY,
    CUB_MINIMUM,
    CUB_MAXIMUM,
    CUB_SIGNED_MINIMUM,
    CUB_SIGNED_MAXIMUM
};

/* The arguments of any algorithm. `in`, `out` and the tags are device addresses. */
struct cub_args {
    CUstream stream;
    uint64_t n_items, in, out;

    /* For a sort. */
    struct order order;
    uint64_t tags_in, tags_out; /* A u64 for each key, which moves with it. */
    int begin_bit, end_bit;     /* The bits that count, as far as the key has them. */

    uint64_t n_columns; /* For a scan by rows. */
    uint64_t heads; /* For a scan by segments: a byte for each item, which is 1 where one starts. */
    enum cub_join join; /* For a scan that is no plain sum. */
    uint64_t n_out;     /* For nonzero: how many places `out` has room for. */
};

/*
 * CUB's own convention: if `temp` is NULL, this runs nothing, and sets `temp_bytes` to the
 * temporary device memory that a real call needs. Even that enters the driver.
 */
typedef CUresult cub_algorithm(void *temp, size_t *temp_bytes, const struct cub_args *args);

/* A stable sort of keys of 1, 2, 4 or 8 bytes. Without tags, NaNs are ordered by their bits. */
cub_algorithm *cub_radix_sort(uint64_t key_bytes, bool with_tags);

/*
 * A scan of 64-bit integers, f32 or f64. A plain one is the running sum of all the items. Any other
 * starts afresh at each of the `heads`, or if that is 0, in each row.
 */
cub_algorithm *cub_scan(uint64_t item_bytes, bool is_float, bool is_plain);

enum { CUB_SHORT_ROW_ITEMS = 4096 };

/* The first k of each row in a stable sort. An output that is 0 is absent. */
struct short_rows {
    struct order order;
    uint64_t in, values, indices;
    uint64_t n_rows;
    uint32_t n_columns, k, item_bytes;
};

/* Sorts each row within a block, so it needs no temporary memory. */
CUresult cub_sort_short_rows(CUstream stream, struct short_rows rows);

/* Writes the places (i64) of the first `n_out` bytes that are not 0. */
cub_algorithm cub_nonzero;

/* A copy made by a kernel, so that it does not wait for a copy engine. Any alignment. */
CUresult cub_copy(CUstream stream, uint64_t to, uint64_t from, uint32_t size_bytes);

/* Loads a kernel, which fails if the build has no code that this card and driver can run. */
CUresult cub_try_loading(void);

#ifdef __cplusplus
}
#endif
