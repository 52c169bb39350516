/*
 * How a tree's kernel reaches memory. A thread works on packs: runs of PACK consecutive points
 * along the last axis, which for dense data is one wide load or store. It takes BATCH packs at
 * once.
 *
 * The generated source defines these before it includes this file: PACK and BATCH; NDIM, the number
 * of axes; N_KEPT, the first axes that a reduction keeps; N_VIEWS and N_VALUES, the lengths of the
 * arrays among the parameters; and FOLDS, which is true in a reduction.
 */
#pragma once

#include "kernels/ops.cuh"

constexpr int LAST = NDIM - 1;

struct buffer_view {
    u8 *base;
    i64 strides[NDIM];
};

struct tree_params {
    tree_plan plan;
    divisor axes[NDIM]; /* The lengths of the axes. That of the last is in packs. */
    buffer_view views[N_VIEWS];
    u64 values[N_VALUES]; /* Constants, and the codes of faults. */
};

/* Where a pack starts, and how many of its points exist. The rest repeat the last one that does. */
struct pack_place {
    u64 at[NDIM];
    int count;
};

enum access_layout { DENSE, STRIDED, UNALIGNED };

/* Elements stay packed in words until they are used, which saves registers for narrow types. */
template <typename T> struct item_pack {
    static constexpr int BYTES = PACK * sizeof(T);
    static constexpr int PIECE_BYTES = BYTES < WIDEST_ACCESS_BYTES ? BYTES : WIDEST_ACCESS_BYTES;
    static constexpr int PIECE_WORDS = (PIECE_BYTES + 3) / 4;

    struct alignas(PIECE_WORDS * 4) piece {
        u32 words[PIECE_WORDS];
    };
    piece pieces[BYTES / PIECE_BYTES] = {};

    INLINE u32 word(int i) const { return pieces[i / PIECE_WORDS].words[i % PIECE_WORDS]; }

    INLINE void merge(int i, u32 bits) { pieces[i / PIECE_WORDS].words[i % PIECE_WORDS] |= bits; }

    INLINE T operator[](int j) const
    {
        if constexpr (sizeof(T) == 8)
            return from_bits<T>(word(2 * j) | u64(word(2 * j + 1)) << 32);
        else
            return from_bits<T>(word(j * sizeof(T) / 4) >> j * sizeof(T) % 4 * 8);
    }

    /* It only adds bits, so it may be called once for each j. */
    INLINE void set(int j, T x)
    {
        merge(j * sizeof(T) / 4, u32(to_bits(x)) << j * sizeof(T) % 4 * 8);
        if constexpr (sizeof(T) == 8)
            merge(2 * j + 1, u32(to_bits(x) >> 32));
    }
};

/* The address of element j of a pack. AXES has a bit for each axis along which the view moves. */
template <u32 AXES> INLINE u8 *address_of(const buffer_view &v, const pack_place &where, int j = 0)
{
    u8 *address = v.base;

#pragma unroll
    for (int axis = 0; axis < NDIM; axis++)
        if (AXES >> axis & 1)
            address += where.at[axis] * v.strides[axis];
    if (AXES >> LAST & 1 && j > 0)
        address += lesser(j, where.count - 1) * v.strides[LAST];
    return address;
}

template <typename T, access_layout LAYOUT> INLINE T load_one(u8 *address)
{
    if constexpr (LAYOUT != UNALIGNED)
        return from_bits<T>(*(bits_of<T> *)address);

    u64 bits = 0;
#pragma unroll
    for (int i = 0; i < sizeof(T); i++)
        bits |= u64(address[i]) << 8 * i;
    return from_bits<T>(bits);
}

template <typename T, access_layout LAYOUT> INLINE void store_one(u8 *address, T x)
{
    if constexpr (LAYOUT != UNALIGNED) {
        *(bits_of<T> *)address = to_bits(x);
    } else {
#pragma unroll
        for (int i = 0; i < sizeof(T); i++)
            address[i] = u8(to_bits(x) >> 8 * i);
    }
}

/* Data that is read only ONCE is marked to leave the caches first, so that other data stays. */
template <bool ONCE, typename Piece> INLINE void load_words(u8 *address, Piece &piece)
{
    u32 *w = piece.words;

    if constexpr (ONCE && sizeof(piece) == 16)
        asm volatile("ld.global.cs.v4.u32 {%0, %1, %2, %3}, [%4];"
                     : "=r"(w[0]), "=r"(w[1]), "=r"(w[2]), "=r"(w[3])
                     : "l"(address));
    else
        piece = *(Piece *)address;
}

/* WHOLE promises that all of the pack exists, and that it is aligned if it is dense. */
template <typename T, access_layout LAYOUT, u32 AXES, bool WHOLE>
INLINE item_pack<T> load_pack(const buffer_view &v, const pack_place &where)
{
    constexpr int BYTES = item_pack<T>::BYTES, PIECE_BYTES = item_pack<T>::PIECE_BYTES;
    u8 *address = address_of<AXES>(v, where);
    i64 stride = LAYOUT == DENSE ? sizeof(T) : v.strides[LAST];
    item_pack<T> items;

    if constexpr (LAYOUT != DENSE || !WHOLE) {
#pragma unroll
        for (int j = 0; j < PACK; j++) {
            int nearest = WHOLE || j == 0 ? j : lesser(j, where.count - 1);
            items.set(j, load_one<T, LAYOUT>(address + nearest * stride));
        }
    } else if constexpr (BYTES < 4) {
        items.merge(0, *(typename unsigned_of<BYTES>::type *)address);
    } else {
#pragma unroll
        for (int i = 0; i < BYTES / PIECE_BYTES; i++)
            load_words<FOLDS && AXES == (1u << NDIM) - 1>(address + i * PIECE_BYTES,
                                                          items.pieces[i]);
    }
    return items;
}

/* A dense pack that a gather moves as a whole, as when it picks rows. */
template <typename T, u32 AXES>
INLINE item_pack<T> gather_pack(buffer_view v, const pack_place &where, i64 offset)
{
    v.base += offset;
    if (where.count == PACK && u64(address_of<AXES>(v, where)) % item_pack<T>::PIECE_BYTES == 0)
        return load_pack<T, DENSE, AXES, true>(v, where);
    return load_pack<T, DENSE, AXES, false>(v, where);
}

/* In plain C++, the compiler would split this wide store, to share code with a short pack. */
template <int N> INLINE void store_words(u8 *address, const u32 (&w)[N])
{
    if constexpr (N == 4)
        asm volatile("st.global.v4.u32 [%0], {%1, %2, %3, %4};" ::"l"(address), "r"(w[0]),
                     "r"(w[1]), "r"(w[2]), "r"(w[3]));
    else if constexpr (N == 2)
        asm volatile("st.global.v2.u32 [%0], {%1, %2};" ::"l"(address), "r"(w[0]), "r"(w[1]));
    else
        *(u32 *)address = w[0];
}

template <typename T, access_layout LAYOUT, u32 AXES>
INLINE void store_pack(const buffer_view &v, const pack_place &where, const item_pack<T> &items)
{
    constexpr int BYTES = item_pack<T>::BYTES, PIECE_BYTES = item_pack<T>::PIECE_BYTES;
    u8 *address = address_of<AXES>(v, where);
    i64 stride = LAYOUT == DENSE ? sizeof(T) : v.strides[LAST];

    if (LAYOUT != DENSE || where.count < PACK || u64(address) % PIECE_BYTES) {
#pragma unroll
        for (int j = 0; j < PACK; j++)
            if (j < where.count)
                store_one<T, LAYOUT>(address + j * stride, items[j]);
    } else if constexpr (BYTES < 4) {
        *(typename unsigned_of<BYTES>::type *)address = items.word(0);
    } else {
#pragma unroll
        for (int i = 0; i < BYTES / PIECE_BYTES; i++)
            store_words(address + i * PIECE_BYTES, items.pieces[i].words);
    }
}
