/* CUB's single-pass scans: running results, and the places of true items. */
#include <cub/device/device_scan.cuh>
#include <cub/device/device_select.cuh>
#include <thrust/iterator/counting_iterator.h>
#include <thrust/iterator/discard_iterator.h>
#include <thrust/iterator/tabulate_output_iterator.h>
#include <thrust/iterator/transform_iterator.h>

#include "algorithms/algorithms.h"
#include "algorithms/result.cuh"

/*
 * A scan's keys say where it starts afresh, which CUB finds by comparing each with the one before.
 */
struct is_head {
    const uint8_t *heads;
    uint64_t n_columns; /* 0 if there is just one row. */

    __host__ __device__ uint32_t operator()(uint64_t i) const
    {
        return heads ? heads[i] : n_columns && i % n_columns == 0;
    }
};

struct goes_on {
    __host__ __device__ bool operator()(uint32_t, uint32_t next_is_head) const
    {
        return !next_is_head;
    }
};

/* One kernel serves every way to join, since a scan waits for memory and not for this. */
struct join_items {
    cub_join join;

    template <typename T> __host__ __device__ T operator()(T a, T b) const
    {
        if (join == CUB_ADD || join == CUB_MULTIPLY)
            return join == CUB_ADD ? a + b : a * b;
        if constexpr (std::is_integral_v<T>)
            if (join == CUB_SIGNED_MINIMUM || join == CUB_SIGNED_MAXIMUM)
                return (int64_t(a) < int64_t(b)) == (join == CUB_SIGNED_MINIMUM) ? a : b;
        return a != a || (join == CUB_MINIMUM ? a <= b : a >= b) ? a : b;
    }
};

template <typename T> static CUresult sum_all(void *temp, size_t *temp_bytes, const cub_args *args)
{
    return cub_result(cub::DeviceScan::InclusiveSum(
        temp, *temp_bytes, reinterpret_cast<const T *>(args->in), reinterpret_cast<T *>(args->out),
        args->n_items, args->stream));
}

template <typename T>
static CUresult scan_segments(void *temp, size_t *temp_bytes, const cub_args *args)
{
    is_head flags = { reinterpret_cast<const uint8_t *>(args->heads),
                      args->n_columns < args->n_items ? args->n_columns : 0 };
    auto keys = thrust::make_transform_iterator(thrust::counting_iterator<uint64_t>(0), flags);

    return cub_result(cub::DeviceScan::InclusiveScanByKey(
        temp, *temp_bytes, keys, reinterpret_cast<const T *>(args->in),
        reinterpret_cast<T *>(args->out), join_items{ args->join }, args->n_items, goes_on(),
        args->stream));
}

cub_algorithm *cub_scan(uint64_t item_bytes, bool is_float, bool is_plain)
{
    if (!is_float)
        return is_plain ? sum_all<uint64_t> : scan_segments<uint64_t>;
    if (item_bytes == sizeof(float))
        return is_plain ? sum_all<float> : scan_segments<float>;
    return is_plain ? sum_all<double> : scan_segments<double>;
}

/* A mapper may have changed the mask since it was counted, so there may be too many places. */
struct bounded_store {
    int64_t *out;
    uint64_t n_out;

    __device__ void operator()(uint64_t i, int64_t place) const
    {
        if (i < n_out)
            out[i] = place;
    }
};

struct is_true {
    __host__ __device__ bool operator()(uint8_t byte) const { return byte != 0; }
};

CUresult cub_nonzero(void *temp, size_t *temp_bytes, const cub_args *args)
{
    auto flags = reinterpret_cast<const uint8_t *>(args->in);
    auto places = thrust::make_tabulate_output_iterator(
        bounded_store{ reinterpret_cast<int64_t *>(args->out), args->n_out });

    return cub_result(cub::DeviceSelect::FlaggedIf(
        temp, *temp_bytes, thrust::counting_iterator<int64_t>(0), flags, places,
        thrust::make_discard_iterator(), int64_t(args->n_items), is_true(), args->stream));
}
