/*
 * The ways to fold items of type T. A `total` starts as identity(), takes in packs by add(), whose
 * items are numbered from `index`, and meets other totals in join().
 */
#pragma once

#include "access.cuh"

template <typename T> using widened = decltype(widen(T()));

/* The type of long sums and products. */
template <typename T> INLINE auto widest(T x)
{
    if constexpr (is_float<T>)
        return f64(x);
    else
        return x;
}

template <typename T> struct reduce_sum {
    using total = decltype(widest(widened<T>()));

    static INLINE total identity()
    {
        return 0;
    }

    static INLINE total join(total a, total b)
    {
        return op_add(a, b);
    }

    /* Most cards are slow at f64, so a pack is summed in its own precision first. */
    static INLINE total add(total sum, const pack<T> &items, int count, u64)
    {
        widened<T> run = widen(items[0]);

#pragma unroll
        for (int j = 1; j < PACK; j++)
            if (j < count)
                run = op_add(run, widen(items[j]));
        return join(sum, run);
    }

    static INLINE total result(total sum)
    {
        return sum;
    }
};

template <typename T> struct reduce_prod : reduce_sum<T> {
    using total = typename reduce_sum<T>::total;

    static INLINE total identity()
    {
        return 1;
    }

    static INLINE total join(total a, total b)
    {
        return op_multiply(a, b);
    }

    static INLINE total add(total product, const pack<T> &items, int count, u64)
    {
#pragma unroll
        for (int j = 0; j < PACK; j++)
            if (j < count)
                product = join(product, widen(items[j]));
        return product;
    }
};

/* These need no count: the repeats at the end of a short pack never win. */
template <typename T, bool LEAST> struct reduce_extreme {
    using total = widened<T>;

    static INLINE total identity()
    {
        return LEAST ? highest<total>() : lowest<total>();
    }

    static INLINE total join(total a, total b)
    {
        return LEAST ? op_minimum(a, b) : op_maximum(a, b);
    }

    static INLINE total add(total best, const pack<T> &items, int, u64)
    {
#pragma unroll
        for (int j = 0; j < PACK; j++)
            best = join(best, widen(items[j]));
        return best;
    }

    static INLINE total result(total best)
    {
        return best;
    }
};

template <typename T, bool LEAST> struct reduce_place {
    struct total {
        widened<T> value;
        u64 index;
    };

    static INLINE total identity()
    {
        return { reduce_extreme<T, LEAST>::identity(), ~0ull };
    }

    static INLINE bool beats(widened<T> a, widened<T> b)
    {
        return b == b && !(LEAST ? a >= b : a <= b);
    }

    static INLINE total join(total a, total b)
    {
        return beats(b.value, a.value) || (!beats(a.value, b.value) && b.index < a.index) ? b : a;
    }

    static INLINE total add(total best, const pack<T> &items, int, u64 index)
    {
        widened<T> value = widen(items[0]);
        int at = 0;

#pragma unroll
        for (int j = 1; j < PACK; j++) {
            if (beats(widen(items[j]), value)) {
                value = widen(items[j]);
                at = j;
            }
        }
        return join(best, { value, index + at });
    }

    static INLINE i64 result(total best)
    {
        return i64(best.index);
    }
};

template <typename T> using reduce_min = reduce_extreme<T, true>;
template <typename T> using reduce_max = reduce_extreme<T, false>;
template <typename T> using reduce_argmin = reduce_place<T, true>;
template <typename T> using reduce_argmax = reduce_place<T, false>;
