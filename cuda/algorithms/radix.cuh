/*
 * CUB's radix sort in the order of kernels/order.cuh.
 *
 * CUB's own order for floats splits the NaNs by sign, and each type and direction costs another
 * copy of its kernels. So keys are opaque here, and their traits take the order at run time: one
 * copy for each width, and no pass to convert them. These traits are not public in CUB; a release
 * that changes them stops this file from compiling.
 */
#pragma once

#include <cub/device/device_radix_sort.cuh>

#include "algorithms/call.cuh"
#include "kernels/order.cuh"

/* Making all NaNs equal costs a fifth of the speed, so keys alone leave that to nans.cuh. */
template <typename Bits, bool BY_RANK> struct sort_key {
    Bits bits;
};

/* CUB hands this "decomposer" to each of the traits below. */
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

    /* These pad the last tile. */
    static __device__ Bits min_raw_binary_key(const order &o)
    {
        return order_decode(o, Bits(0));
    }

    static __device__ Bits max_raw_binary_key(const order &o)
    {
        return order_decode(o, Bits(-1));
    }
};

template <typename Key> CUresult sort_keys(const cub_call *call, const cub_sort *s)
{
    return cub_run(call, [&](void *temp, size_t &temp_bytes) {
        return cub::DeviceRadixSort::SortKeys(
            temp, temp_bytes, reinterpret_cast<const Key *>(s->keys_in),
            reinterpret_cast<Key *>(s->keys_out), s->n_keys, sort_order{ s->order }, s->begin_bit,
            s->end_bit, call->stream);
    });
}

extern template CUresult sort_keys<sort_key<uint32_t, false>>(const cub_call *, const cub_sort *);
