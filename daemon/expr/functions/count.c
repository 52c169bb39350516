/* Counting into bins: bincount and histogram. Loop thread. */
#include <math.h>

#include "expr/functions/calls.h"
#include "expr/plan/elementwise.h"
#include "expr/plan/emit.h"
#include "expr/plan/index.h"
#include "expr/plan/report.h"
#include "ir/ops.h"

enum { DEFAULT_BINS = 10 };

/* What a histogram keeps in plan->saved, across its two waits. */
enum { SAVED_LEAST, SAVED_MOST, SAVED_EDGES, SAVED_ORDERED };

/* Returns NULL if there are none. */
static struct array *read_weights(struct plan *plan, struct value value, const struct array *array)
{
    struct array *weights = value_is_none(value) ? NULL : value_to_numbers(plan, value);

    if (weights && !shape_equal(&weights->type, &array->type))
        plan_fail(plan, GPUC_E_TYPE, "the weights %s do not fit %s", ARRAY_TEXT(weights),
                  ARRAY_TEXT(array));
    return weights;
}

struct value call_bincount(struct plan *plan, const struct value *args)
{
    struct array *array = value_to_numbers(plan, args[0]);
    struct array *weights = read_weights(plan, args[1], array);
    uint64_t n_bins = value_is_none(args[2]) ? 0 : value_to_count(plan, args[2], "minlength");

    if (array->type.ndim != 1 || dtype_is_float(array->type.dtype))
        plan_fail(plan, GPUC_E_TYPE, "bincount takes one axis of integers, not %s",
                  ARRAY_TEXT(array));
    if (!array_is_empty(array)) {
        /* As a u64, a negative number exceeds all others, so one maximum also finds those. */
        if (!plan->saved[0])
            plan->saved[0] = array_total(plan, array_cast(plan, array, GPUC_U64), IR_MAX);

        uint64_t largest = plan_fetch(plan, plan->saved[0]).u;
        if (largest > INT64_MAX)
            plan_fail(plan, GPUC_E_RANGE, "bincount takes numbers from 0 to 2**63 - 1");
        n_bins = max_u64(n_bins, largest + 1);
    }
    return value_of_array(emit_bincount(plan, array, weights, n_bins));
}

struct bin_range {
    double least, most;
    gpuc_dtype dtype; /* The type in which NumPy works out the edges. */
};

/* The outer edges of a histogram: those that were given, or else the extremes of the data. */
static struct bin_range read_range(struct plan *plan, struct array *array, struct value given)
{
    struct bin_range range = { 0, 1, GPUC_F64 };
    struct array **saved = plan->saved;

    if (value_is_none(given) && !array_is_empty(array)) {
        if (!saved[SAVED_LEAST]) {
            saved[SAVED_LEAST] = array_total(plan, array, IR_MIN);
            saved[SAVED_MOST] = array_total(plan, array, IR_MAX);
            plan_request(plan, saved[SAVED_LEAST]); /* One wait then brings both. */
            plan_request(plan, saved[SAVED_MOST]);
        }
        given = value_pair(plan, saved[SAVED_LEAST], saved[SAVED_MOST]);
        range.dtype = mean_dtype(array->type.dtype);
    }
    if (value_is_sequence(given) && given.n_items == 2) {
        range.least = value_to_real(plan, given.items[0], "a bound");
        range.most = value_to_real(plan, given.items[1], "a bound");
    } else if (!value_is_none(given)) {
        plan_fail(plan, GPUC_E_TYPE, "range must be two numbers, not %s", value_text(given).text);
    }

    if (!isfinite(range.least) || !isfinite(range.most) || range.least > range.most)
        plan_fail(plan, GPUC_E_RANGE, "a histogram needs a finite, rising range, not %g to %g",
                  range.least, range.most);
    if (range.least == range.most) {
        range.least -= 0.5;
        range.most += 0.5;
    }
    return range;
}

/* This rounds as NumPy's linspace does, so that the same items fall on each side of an edge. */
static struct array *even_edges(struct plan *plan, struct array *array, struct value bins,
                                struct value given)
{
    uint64_t n_bins = value_is_none(bins) ? DEFAULT_BINS : value_to_count(plan, bins, "bins");

    if (n_bins == 0)
        plan_fail(plan, GPUC_E_RANGE, "a histogram needs at least one bin");

    struct bin_range range = read_range(plan, array, given);
    struct array *least = array_scalar(plan, range.dtype, (union ir_scalar){ .f = range.least });
    struct array *most = array_scalar(plan, range.dtype, (union ir_scalar){ .f = range.most });
    struct array *width = array_binary(plan, IR_SUBTRACT, most, least);
    struct array *step = array_with(plan, IR_DIVIDE, width, value_of_int(n_bins));
    struct array *counter = array_iota(plan, n_bins + 1);
    struct array *edges =
        array_binary(plan, IR_MULTIPLY, array_cast(plan, counter, range.dtype), step);

    edges =
        array_where(plan, array_with(plan, IR_EQUAL, counter, value_of_int(n_bins)),
                    value_of_array(most), value_of_array(array_binary(plan, IR_ADD, edges, least)));
    return array_cast(plan, edges, mean_dtype(array->type.dtype));
}

static bool are_edges(struct value bins)
{
    return value_is_sequence(bins) || (bins.kind == VALUE_ARRAY && bins.array->type.ndim);
}

/* The edges of the bins, once the device has said that they are in order. */
static struct array *read_edges(struct plan *plan, struct array *array, struct value bins,
                                struct value range)
{
    bool given = are_edges(bins);
    struct array **saved = plan->saved;

    if (bins.kind == VALUE_STRING)
        plan_fail(plan, GPUC_E_UNSUPPORTED, "bins='%.255s' is not supported", bins.string);
    if (!saved[SAVED_EDGES]) {
        struct array *edges =
            given ? value_to_numbers(plan, bins) : even_edges(plan, array, bins, range);

        if (edges->type.ndim != 1 || edges->type.shape[0] < 2)
            plan_fail(plan, GPUC_E_TYPE, "bins must be a count or at least two edges, not %s",
                      ARRAY_TEXT(edges));
        array_span(plan, edges);

        uint64_t n_bins = edges->type.shape[0] - 1;
        struct array *rises = array_binary(plan, given ? IR_LESS_EQUAL : IR_LESS,
                                           array_slice(plan, edges, 0, 0, n_bins),
                                           array_slice(plan, edges, 0, 1, n_bins));
        saved[SAVED_EDGES] = edges;
        saved[SAVED_ORDERED] = array_total(plan, rises, IR_MIN);
    }
    if (!plan_fetch(plan, saved[SAVED_ORDERED]).u)
        plan_fail(plan, GPUC_E_RANGE, "%s",
                  given ? "the edges of the bins must not fall"
                        : "the range cannot be cut into that many bins of this type");
    return saved[SAVED_EDGES];
}

/* Whether rounding moves even edges by much less than a bin, so that division comes within one. */
static bool bins_are_wide(struct bin_range range, uint64_t n_bins, gpuc_dtype dtype)
{
    double width = (range.most - range.least) / (double)n_bins;
    double farthest = fmax(fabs(range.least), fabs(range.most));
    int precision_bits = dtype_info(dtype)->format.fraction_bits;

    return isfinite(width) && width > (dtype == GPUC_F16 ? 0x1p-12 : 0x1p-100) &&
           width > ldexp(farthest, 4 - precision_bits);
}

/* The number of the last edge that is not above each element, with no search and so no pass. */
static struct array *guess_bins(struct plan *plan, struct array *array, struct array *edges,
                                struct bin_range range)
{
    uint64_t n_bins = edges->type.shape[0] - 1;
    struct value scale = value_of_float((double)n_bins / (range.most - range.least));
    struct array *guess = array_cast(plan, array, GPUC_F64);

    /* The nearest edge, which is then the one that starts the bin or the one that ends it. */
    guess = array_with(plan, IR_SUBTRACT, guess, value_of_float(range.least));
    guess =
        array_with(plan, IR_ADD, array_with(plan, IR_MULTIPLY, guess, scale), value_of_float(0.5));
    guess = array_with(plan, IR_MINIMUM, array_cast(plan, guess, GPUC_I64), value_of_int(n_bins));
    guess = array_with(plan, IR_MAXIMUM, guess, value_of_int(0));

    struct array *reaches =
        array_binary(plan, IR_GREATER_EQUAL, array, array_take(plan, edges, guess));
    return array_binary(plan, IR_SUBTRACT, guess, array_unary(plan, IR_INVERT, reaches));
}

/* The bin of each element, and the edges. NaNs, and what is outside the edges, get no valid bin. */
struct value call_bins(struct plan *plan, const struct value *args)
{
    struct array *array = value_to_numbers(plan, args[0]);
    struct array *edges = read_edges(plan, array, args[1], args[2]);
    uint64_t n_bins = edges->type.shape[0] - 1;
    struct bin_range range =
        are_edges(args[1]) ? (struct bin_range){ 0 } : read_range(plan, array, args[2]);
    struct array *bins;

    if (range.dtype && bins_are_wide(range, n_bins, edges->type.dtype))
        bins = guess_bins(plan, array, edges, range);
    else
        bins =
            array_with(plan, IR_SUBTRACT, emit_search(plan, edges, array, true), value_of_int(1));

    /* The last bin is closed. */
    gpuc_dtype dtype = ir_promote(array->type.dtype, edges->type.dtype);
    struct value last = value_of_int(-1);
    struct array *top = index_value(plan, value_of_array(edges), &last, 1, false).array;
    struct array *on_top = array_binary(plan, IR_EQUAL, array_cast(plan, array, dtype), top);
    return value_pair(
        plan, array_where(plan, on_top, value_of_int(n_bins - 1), value_of_array(bins)), edges);
}

struct value call_histogram(struct plan *plan, const struct value *args)
{
    struct array *weights = read_weights(plan, args[3], value_to_numbers(plan, args[0]));
    struct value binned = call_bins(plan, args);
    struct array *edges = binned.items[1].array;
    struct array *totals =
        emit_bincount(plan, binned.items[0].array, weights, edges->type.shape[0] - 1);

    return value_pair(plan, weights ? array_cast(plan, totals, weights->type.dtype) : totals,
                      edges);
}

/* As bincount, with any shape and with no wait. It leaves out what is not below `n_bins`. */
struct value call_tally(struct plan *plan, const struct value *args)
{
    struct array *bins = value_to_numbers(plan, args[0]);
    struct array *weights = read_weights(plan, args[1], bins);

    return value_of_array(
        emit_bincount(plan, bins, weights, value_to_count(plan, args[2], "bins")));
}
