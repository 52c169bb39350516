/* CUB's single-pass scans: running sums, and the places of true items. */
#include <cub/device/device_scan.cuh>
#include <cub/device/device_select.cuh>
#include <thrust/iterator/counting_iterator.h>
#include <thrust/iterator/discard_iterator.h>
#include <thrust/iterator/tabulate_output_iterator.h>
#include <thrust/iterator/transform_iterator.h>

#include "algorithms/call.cuh"

/* Neighbouring rows need only differ. */
struct row_parity {
    uint64_t n_columns;

    __host__ __device__ uint32_t operator()(uint64_t i) const
    {
        return i / n_columns & 1;
    }
};

template <typename T>
static CUresult scan_type(const cub_call *call, uint64_t in_address, uint64_t out_address,
                          uint64_t n_rows, uint64_t n_columns)
{
    auto in = reinterpret_cast<const T *>(in_address);
    auto out = reinterpret_cast<T *>(out_address);
    auto rows = thrust::make_transform_iterator(thrust::counting_iterator<uint64_t>(0),
                                                row_parity{ n_columns });

    return cub_run(call, [&](void *temp, size_t &temp_bytes) {
        if (n_rows == 1)
            return cub::DeviceScan::InclusiveSum(temp, temp_bytes, in, out, n_columns,
                                                 call->stream);
        return cub::DeviceScan::InclusiveSumByKey(temp, temp_bytes, rows, in, out,
                                                  n_rows * n_columns, cuda::std::equal_to<>(),
                                                  call->stream);
    });
}

CUresult cub_scan(const cub_call *call, gpuc_dtype dtype, uint64_t in, uint64_t out,
                  uint64_t n_rows, uint64_t n_columns)
{
    if (dtype == GPUC_F32)
        return scan_type<float>(call, in, out, n_rows, n_columns);
    if (dtype == GPUC_F64)
        return scan_type<double>(call, in, out, n_rows, n_columns);
    return scan_type<uint64_t>(call, in, out, n_rows, n_columns);
}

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
    __host__ __device__ bool operator()(uint8_t byte) const
    {
        return byte != 0;
    }
};

CUresult cub_nonzero(const cub_call *call, uint64_t in, uint64_t n_in, uint64_t out, uint64_t n_out)
{
    auto flags = reinterpret_cast<const uint8_t *>(in);
    auto places = thrust::make_tabulate_output_iterator(
        bounded_store{ reinterpret_cast<int64_t *>(out), n_out });

    return cub_run(call, [&](void *temp, size_t &temp_bytes) {
        return cub::DeviceSelect::FlaggedIf(temp, temp_bytes, thrust::counting_iterator<int64_t>(0),
                                            flags, places, thrust::make_discard_iterator(),
                                            int64_t(n_in), is_true(), call->stream);
    });
}
