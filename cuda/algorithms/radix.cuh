/*
 * CUB's radix sort, in the order of kernels/order.cuh.
 *
 * Keys are opaque to CUB here, and their traits take the order at run time. That makes one copy of
 * the kernels for each width, and needs no pass to convert the keys. The traits are not public, so
 * a release of CUB that changes them stops this file from compiling. There are two public ways:
 * - Convert the keys to unsigned codes and back. On an H100, 2^28 f32 then take 1.17 times as long,
 *   and 1.07 times with indices; f64 take 1.10 and 1.05.
 * - Sort each type as itself. That is at most 3% quicker, but it puts negative NaNs first, which
 *   further kernels would have to mend. And each type and direction needs its own copy of CUB's
 *   kernels: 48 in place of 8, for each architecture, in the file that is slowest to build.
 */
#pragma once

#include <algorithm>
#include <cub/device/device_radix_sort.cuh>

#include "algorithms/algorithms.h"
#include "algorithms/result.cuh"
#include "kernels/order.cuh"

/*
 * BY_RANK makes all NaNs equal, which costs a fifth of the speed. So a sort without tags goes by
 * code, and kernels/nans.cuh puts its NaNs back in their first order afterwards.
 */
template <typename Bits, bool BY_RANK> struct sort_key {
    Bits bits;
};

/* CUB calls this a decomposer, and hands it to each of the traits below. */
struct sort_order : order {
    template <typename Bits, bool BY_RANK>
    __host__ __device__ auto operator()(sort_key<Bits, BY_RANK> &key) const
    {
        return cuda::std::tuple<Bits &>(key.bits);
    }
};

template <typename Bits, bool BY_RANK>
struct cub::detail::radix::traits_t<sort_key<Bits, BY_RANK>, false> {
    using bit_ordered_type = Bits;
    using bit_ordered_inversion_policy = bit_ordered_inversion_policy_t<Bits>;

    struct bit_ordered_conversion_policy {
        static __device__ Bits to_bit_ordered(const order &o, Bits bits)
        {
            return order_encode(o, bits);
        }

        static __device__ Bits from_bit_ordered(const order &o, Bits code)
        {
            return order_decode(o, code);
        }
    };

    struct digits {
        order o;
        uint32_t shift, mask;

        __device__ uint32_t Digit(Bits code) const
        {
            return uint32_t((BY_RANK ? rank_of_code(o, code) : merge_zeros(o, code)) >> shift) &
                   mask;
        }
    };
    template <typename, typename> using digit_extractor_t = digits;

    template <typename>
    static __device__ digits digit_extractor(int bit, int n_bits, const order &o)
    {
        return { o, uint32_t(bit), (1u << n_bits) - 1 };
    }

    /* CUB pads the last tile with these. */
    static __device__ Bits min_raw_binary_key(const order &o) { return order_decode(o, Bits(0)); }

    static __device__ Bits max_raw_binary_key(const order &o) { return order_decode(o, Bits(-1)); }
};

template <typename Key> int end_bit_of(const cub_args *args)
{
    return std::min(args->end_bit, int(8 * sizeof(Key)));
}

template <typename Key> CUresult sort_keys(void *temp, size_t *temp_bytes, const cub_args *args)
{
    return cub_result(cub::DeviceRadixSort::SortKeys(
        temp, *temp_bytes, reinterpret_cast<const Key *>(args->in),
        reinterpret_cast<Key *>(args->out), args->n_items, sort_order{ args->order },
        args->begin_bit, end_bit_of<Key>(args), args->stream));
}

extern template CUresult sort_keys<sort_key<uint32_t, false>>(void *, size_t *, const cub_args *);
