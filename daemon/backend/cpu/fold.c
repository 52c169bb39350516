#include "backend/cpu/fold.h"

#include <math.h>

#include "backend/cpu/ops.h"

enum { PAIRWISE_ITEMS = 16 }; /* A run this short is summed in order. */

static double pairwise_sum(const union ir_scalar *run, size_t n)
{
    double sum = 0;

    if (n > PAIRWISE_ITEMS)
        return pairwise_sum(run, n / 2) + pairwise_sum(run + n / 2, n - n / 2);
    for (size_t k = 0; k < n; k++)
        sum += run[k].f;
    return sum;
}

/* Pairwise within a run and Kahan's way between runs, so the error does not grow with length. */
static void fold_sum(struct fold *fold, bool floats, const union ir_scalar *run, size_t n)
{
    if (!floats) {
        for (size_t k = 0; k < n; k++)
            fold->value.u += run[k].u;
        return;
    }

    double part = pairwise_sum(run, n) - fold->excess;
    double sum = fold->value.f + part;
    double excess = sum - fold->value.f - part;

    fold->excess = isfinite(excess) ? excess : 0;
    fold->value.f = sum;
}

static void fold_product(struct fold *fold, bool floats, const union ir_scalar *run, size_t n)
{
    if (fold->n_seen == 0)
        fold->value = floats ? (union ir_scalar){ .f = 1 } : (union ir_scalar){ .u = 1 };
    for (size_t k = 0; k < n; k++) {
        if (floats)
            fold->value.f *= run[k].f;
        else
            fold->value.u *= run[k].u;
    }
}

/* A power of two that brings the peak's square, and any sum of such squares, well within range. */
static double square_scale(double peak)
{
    if (peak > 0x1p400)
        return 0x1p-600;
    return peak < 0x1p-400 ? 0x1p600 : 1;
}

/* The sum is of the items times square_scale(fold->peak), squared. */
static void fold_squares(struct fold *fold, const union ir_scalar *run, size_t n)
{
    union ir_scalar squares[BLOCK_POINTS];
    double old_scale = square_scale(fold->peak);

    for (size_t k = 0; k < n; k++)
        if (fabs(run[k].f) > fold->peak)
            fold->peak = fabs(run[k].f);

    double scale = square_scale(fold->peak);
    double change = scale / old_scale;

    fold->value.f = fold->value.f * change * change;
    fold->excess = fold->excess * change * change;
    for (size_t k = 0; k < n; k++)
        squares[k].f = (run[k].f * scale) * (run[k].f * scale);
    fold_sum(fold, true, squares, n);
}

bool fold_prefers(gpuc_dtype dtype, bool largest, union ir_scalar item, union ir_scalar best)
{
    if (dtype_is_float(dtype))
        return !isnan(best.f) && !(largest ? item.f <= best.f : item.f >= best.f);
    if (dtype_is_signed(dtype))
        return largest ? item.i > best.i : item.i < best.i;
    return largest ? item.u > best.u : item.u < best.u;
}

void fold_run(struct fold *fold, enum ir_reducer reducer, gpuc_dtype dtype,
              const union ir_scalar *run, size_t n)
{
    switch (reducer) {
    case IR_SUM:
        fold_sum(fold, dtype_is_float(dtype), run, n);
        break;
    case IR_PROD:
        fold_product(fold, dtype_is_float(dtype), run, n);
        break;
    case IR_MEAN_SQUARE:
    case IR_ROOT_MEAN_SQUARE:
        fold_squares(fold, run, n);
        break;
    case IR_MIN:
    case IR_MAX:
    case IR_ARGMIN:
    case IR_ARGMAX:
        for (size_t k = 0; k < n; k++) {
            if (fold->n_seen + k == 0 ||
                fold_prefers(dtype, reducer == IR_MAX || reducer == IR_ARGMAX, run[k],
                             fold->value)) {
                fold->value = run[k];
                fold->best_place = fold->n_seen + k;
            }
        }
    }
    fold->n_seen += n;
}

union ir_scalar fold_result(const struct fold *fold, const struct ir_reduce *reduce,
                            gpuc_dtype from, gpuc_dtype to)
{
    union ir_scalar value = fold->value;
    double scale = square_scale(fold->peak);

    if (reduce->reducer == IR_ARGMIN || reduce->reducer == IR_ARGMAX)
        return (union ir_scalar){ .u = fold->best_place };
    if (reduce->reducer == IR_MEAN_SQUARE)
        value.f = value.f / reduce->divisor / scale / scale;
    if (reduce->reducer == IR_ROOT_MEAN_SQUARE)
        value.f = sqrt(value.f / reduce->divisor) / scale;
    return ir_scalar_convert(from, to, value);
}
