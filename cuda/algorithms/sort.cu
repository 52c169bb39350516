/* The radix sort for each width of key, with tags and without. */
#include "algorithms/radix.cuh"

template <typename Key> static CUresult sort_pairs(const cub_call *call, const cub_sort *s)
{
    return cub_run(call, [&](void *temp, size_t &temp_bytes) {
        return cub::DeviceRadixSort::SortPairs(
            temp, temp_bytes, reinterpret_cast<const Key *>(s->keys_in),
            reinterpret_cast<Key *>(s->keys_out), reinterpret_cast<const uint64_t *>(s->tags_in),
            reinterpret_cast<uint64_t *>(s->tags_out), s->n_keys, sort_order{ s->order },
            s->begin_bit, s->end_bit, call->stream);
    });
}

template <typename Bits> static CUresult sort_width(const cub_call *call, const cub_sort *sort)
{
    if (sort->tags_in)
        return sort_pairs<sort_key<Bits, true>>(call, sort);
    return sort_keys<sort_key<Bits, sizeof(Bits) == 1>>(call, sort);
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
