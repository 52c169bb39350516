/*
 * CUB's radix sort in the order of kernels/order.cuh.
 *
 * CUB's own order for floats splits the NaNs by sign, and each type and direction costs another
 * copy of its kernels. So keys are opaque here, and their traits take the order at run time: one
 * copy for each width, and no pass before or after. These traits are not public in CUB; a release
 * that changes them stops this file from compiling.
 */
#include <cub/device/device_radix_sort.cuh>

#include "algorithms/call.cuh"
#include "kernels/order.cuh"

template <typename Bits> struct sort_key {
    Bits bits;
};

/* CUB hands this "decomposer" to each of the traits below. */
struct sort_order : order {
    template <typename Bits> __host__ __device__ auto operator()(sort_key<Bits> &key) const
    {
        return cuda::std::tuple<Bits &>(key.bits);
    }
};

template <typename Bits> struct cub::detail::radix::traits_t<sort_key<Bits>, false> {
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
            return uint32_t(rank_of_code(o, code) >> shift) & mask;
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

template <typename Bits> static CUresult sort_width(const cub_call *call, const cub_sort *s)
{
    auto keys_in = reinterpret_cast<const sort_key<Bits> *>(s->keys_in);
    auto keys_out = reinterpret_cast<sort_key<Bits> *>(s->keys_out);
    auto tags_in = reinterpret_cast<const uint64_t *>(s->tags_in);
    auto tags_out = reinterpret_cast<uint64_t *>(s->tags_out);
    sort_order by = { s->order };

    return cub_run(call, [&](void *temp, size_t &temp_bytes) {
        if (!tags_in)
            return cub::DeviceRadixSort::SortKeys(temp, temp_bytes, keys_in, keys_out, s->n_keys,
                                                  by, s->begin_bit, s->end_bit, call->stream);
        return cub::DeviceRadixSort::SortPairs(temp, temp_bytes, keys_in, keys_out, tags_in,
                                               tags_out, s->n_keys, by, s->begin_bit, s->end_bit,
                                               call->stream);
    });
}

CUresult cub_radix_sort(const cub_call *call, const cub_sort *sort)
{
    switch (sort->key_bytes) {
    case 1:
        return sort_width<uint8_t>(call, sort);
    case 2:
        return sort_width<uint16_t>(call, sort);
    case 4:
        return sort_width<uint32_t>(call, sort);
    default:
        return sort_width<uint64_t>(call, sort);
    }
}
