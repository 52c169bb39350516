/*
 * The ways to fold items of type T, one for each enum ir_reducer. A running `total` starts as
 * identity(). add() takes in the first `count` items of a pack, which are numbered from `index`.
 * join() combines the totals of two threads, and result() turns the last total into the output.
 */
#pragma once

#include "kernels/access.cuh"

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

    static INLINE total identity() { return 0; }

    static INLINE total join(total a, total b) { return op_add(a, b); }

    /* Most cards are slow at f64, so a pack is summed in its own precision first. */
    static INLINE total add(total sum, const item_pack<T> &items, int count, u64)
    {
        widened<T> run = widen(items[0]);

#pragma unroll
        for (int j = 1; j < PACK; j++)
            if (j < count)
                run = op_add(run, widen(items[j]));
        return join(sum, run);
    }

    static INLINE total result(total sum, const fold_plan &)
    {
        return sum;
    }
};

template <typename T> struct reduce_prod : reduce_sum<T> {
    using total = typename reduce_sum<T>::total;

    static INLINE total identity() { return 1; }

    static INLINE total join(total a, total b) { return op_multiply(a, b); }

    static INLINE total add(total product, const item_pack<T> &items, int count, u64)
    {
#pragma unroll
        for (int j = 0; j < PACK; j++)
            if (j < count)
                product = join(product, widen(items[j]));
        return product;
    }
};

/* The sum of the squares of a pack's items, each first multiplied by `scale`. */
template <typename T> INLINE T sum_squares(const item_pack<T> &items, int count, T scale)
{
    T run = (items[0] * scale) * (items[0] * scale);

#pragma unroll
    for (int j = 1; j < PACK; j++)
        if (j < count)
            run += (items[j] * scale) * (items[j] * scale);
    return run;
}

template <bool ROOT> INLINE f64 mean_square(f64 sum, const fold_plan &fold)
{
    if (fold.divisor != 1) /* Spare a norm the division, which is slow on most cards. */
        sum /= fold.divisor;
    return ROOT ? sqrt(sum) : sum;
}

/*
 * A pack is squared and summed as it is. If that sum is near either end of the type's range, or
 * past it, the pack is summed again, scaled by a power of two.
 */
template <typename T, bool ROOT> struct reduce_squares;

/* An f64 has the range for any sum of the squares of f32. */
template <bool ROOT> struct reduce_squares<f32, ROOT> : reduce_sum<f32> {
    static INLINE f64 add(f64 sum, const item_pack<f32> &items, int count, u64)
    {
        f32 run = sum_squares(items, count, 1.0f);
        bool small = run < 0x1p-80f;

        if (!small && run < 0x1p80f)
            return sum + run;
        run = sum_squares(items, count, small ? 0x1p90f : 0x1p-90f);
        return sum + run * (small ? 0x1p-180 : 0x1p180);
    }

    static INLINE f64 result(f64 sum, const fold_plan &fold)
    {
        return mean_square<ROOT>(sum, fold);
    }
};

template <bool ROOT> struct reduce_squares<f64, ROOT> {
    /* It stands for sum * 2^(1200 * tier), where the tier is -1, 0 or 1. */
    struct tiered_sum {
        f64 sum;
        int tier;
    };
    using total = tiered_sum;

    static INLINE total identity() { return { 0, -1 }; }

    /* A sum two tiers down is too small to count. Infinities and NaNs are in the top tier. */
    static INLINE total join(total a, total b)
    {
        total high = a.tier < b.tier ? b : a, low = a.tier < b.tier ? a : b;

        if (low.tier != high.tier)
            low.sum = low.tier + 1 == high.tier ? low.sum * 0x1p-600 * 0x1p-600 : 0;
        return { high.sum + low.sum, high.tier };
    }

    static INLINE total add(total sum, const item_pack<f64> &items, int count, u64)
    {
        total run = { sum_squares(items, count, 1.0), 0 };
        bool small = run.sum < 0x1p-800;

        if (small || !(run.sum < 0x1p800))
            run = { sum_squares(items, count, small ? 0x1p600 : 0x1p-600), small ? -1 : 1 };
        return join(sum, run);
    }

    static INLINE f64 result(total squares, const fold_plan &fold)
    {
        f64 unit = squares.tier < 0 ? 0x1p-600 : squares.tier > 0 ? 0x1p600 : 1;

        return mean_square<ROOT>(squares.sum, fold) * unit * (ROOT ? 1 : unit);
    }
};

/* This and the next ignore `count`: a short pack repeats its last item, and a repeat never wins. */
template <typename T, bool LEAST> struct reduce_extreme {
    using total = widened<T>;

    static INLINE total identity() { return LEAST ? highest<total>() : lowest<total>(); }

    static INLINE total join(total a, total b)
    {
        return LEAST ? op_minimum(a, b) : op_maximum(a, b);
    }

    static INLINE total add(total best, const item_pack<T> &items, int, u64)
    {
#pragma unroll
        for (int j = 0; j < PACK; j++)
            best = join(best, widen(items[j]));
        return best;
    }

    static INLINE total result(total best, const fold_plan &)
    {
        return best;
    }
};

template <typename T, bool LEAST> struct reduce_place {
    struct total {
        widened<T> value;
        u64 index;
    };

    static INLINE total identity() { return { reduce_extreme<T, LEAST>::identity(), ~0ull }; }

    static INLINE bool beats(widened<T> a, widened<T> b)
    {
        return b == b && !(LEAST ? a >= b : a <= b);
    }

    static INLINE total join(total a, total b)
    {
        return beats(b.value, a.value) || (!beats(a.value, b.value) && b.index < a.index) ? b : a;
    }

    static INLINE total add(total best, const item_pack<T> &items, int, u64 index)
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

    static INLINE i64 result(total best, const fold_plan &)
    {
        return i64(best.index);
    }
};

template <typename T> using reduce_mean_square = reduce_squares<T, false>;
template <typename T> using reduce_root_mean_square = reduce_squares<T, true>;
template <typename T> using reduce_min = reduce_extreme<T, true>;
template <typename T> using reduce_max = reduce_extreme<T, false>;
template <typename T> using reduce_argmin = reduce_place<T, true>;
template <typename T> using reduce_argmax = reduce_place<T, false>;
