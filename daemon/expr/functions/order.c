/* Functions that depend on the order of elements: scans, sorts and searches. Loop thread. */
#include "expr/functions/calls.h"
#include "expr/plan/elementwise.h"
#include "expr/plan/emit.h"
#include "expr/plan/index.h"
#include "expr/plan/report.h"

/* The sort is always stable, which suits any `kind` and `stable`, so they are only checked. */
static struct value sort(struct plan *plan, const struct value *args, unsigned wanted)
{
    static const char *const kinds[] = { "stable", "quicksort", "mergesort", "heapsort", NULL };
    struct value axis = args[1].kind == VALUE_ABSENT ? value_of_int(-1) : args[1];
    bool descending = value_to_flag(plan, args[4], "descending");

    value_to_choice(plan, args[2], kinds,
                    "kind is 'stable', 'quicksort', 'mergesort' or 'heapsort'");
    value_to_flag(plan, args[3], "stable");

    struct array *array = value_to_numbers(plan, args[0]);
    if (value_is_none(axis))
        array = array_flatten(plan, array);

    uint32_t along = value_is_none(axis) ? 0 : value_to_axis(plan, axis, array);
    uint32_t last = array->type.ndim - 1;
    struct row_outputs out =
        emit_rows(plan, IR_STEP_SORT, array_move_axis(plan, array, along, last),
                  array->type.shape[along], descending, wanted);
    return value_of_array(
        array_move_axis(plan, out.values ? out.values : out.indices, last, along));
}

struct value call_sort(struct plan *plan, const struct value *args)
{
    return sort(plan, args, WANT_VALUES);
}

struct value call_argsort(struct plan *plan, const struct value *args)
{
    return sort(plan, args, WANT_INDICES);
}

/* The values and the indices of a sort along the last axis: all of them, or the first k. */
struct value call_ranked(struct plan *plan, const struct value *args)
{
    struct array *array = value_to_numbers(plan, args[0]);
    uint64_t length = array->type.shape[value_to_axis(plan, value_of_int(-1), array)];
    uint64_t k = value_is_none(args[1]) ? length : value_to_count(plan, args[1], "k");
    bool descending = value_to_flag(plan, args[2], "largest");

    if (k > length)
        plan_fail(plan, GPUC_E_RANGE, "cannot take the top %" PRIu64 " of %s", k,
                  ARRAY_TEXT(array));

    struct row_outputs out = emit_rows(plan, value_is_none(args[1]) ? IR_STEP_SORT : IR_STEP_TOPK,
                                       array, k, descending, WANT_VALUES | WANT_INDICES);
    return value_pair(plan, out.values, out.indices);
}

/* Puts each value at the place in C order that `order` gives, which must name every place once. */
struct value call_unsorted(struct plan *plan, const struct value *args)
{
    struct array *values = value_to_numbers(plan, args[0]);

    if (array_is_empty(values))
        return args[0];

    struct array *placed = array_allocate(plan, &values->type);
    struct value item_bytes = value_of_int(dtype_bytes(values->type.dtype));
    plan->buffers.items[placed->accesses[0].buffer].on_device = true;
    emit_scatter(plan, values, &(struct ir_access){ placed->accesses[0].buffer },
                 array_with(plan, IR_MULTIPLY, args[1].array, item_bytes));
    return value_of_array(placed);
}

/* A weak number takes the sorted array's type where it can, which spares that array a cast. */
static struct array *read_needles(struct plan *plan, struct value value, gpuc_dtype dtype,
                                  bool *right)
{
    if (value.kind == VALUE_INT && dtype_is_integer(dtype) && integer_fits(value.integer, dtype))
        return value_to_dtype_array(plan, value, dtype);
    if (!value_is_weak(value) || !dtype_is_float(dtype))
        return value_to_numbers(plan, value);

    /* No item lies between the number and its rounding, so search on the side where it was. */
    struct array *needle = value_to_dtype_array(plan, value, dtype);
    double exact = value_to_real(plan, value, "v");
    double rounded = plan_fetch(plan, needle).f;
    if (rounded < exact || rounded > exact)
        *right = rounded < exact;
    return needle;
}

struct value call_searchsorted(struct plan *plan, const struct value *args)
{
    static const char *const sides[] = { "left", "right", NULL };
    struct array *sorted = value_to_numbers(plan, args[0]);
    bool right = value_to_choice(plan, args[2], sides, "side is 'left' or 'right'");

    if (sorted->type.ndim != 1)
        plan_fail(plan, GPUC_E_TYPE, "searchsorted looks in one axis, not in %s",
                  ARRAY_TEXT(sorted));

    struct array *needles = read_needles(plan, args[1], sorted->type.dtype, &right);
    return value_of_array(emit_search(plan, sorted, needles, right));
}

struct value call_flatnonzero(struct plan *plan, const struct value *args)
{
    if (!plan->saved[0])
        plan->saved[0] = array_cast(plan, value_to_numbers(plan, args[0]), GPUC_BOOL);
    return value_of_array(mask_places(plan, plan->saved[0]));
}

/* The running result of the function named `op` along the last axis: see emit_scan. */
struct value call_scan(struct plan *plan, const struct value *args)
{
    static const char *const ops[] = {
        [IR_SUM] = "add", [IR_PROD] = "multiply", [IR_MIN] = "minimum", [IR_MAX] = "maximum", NULL
    };
    enum ir_reducer scan = (enum ir_reducer)value_to_choice(plan, args[0], ops, "no such scan");
    struct array *heads = value_is_none(args[2]) ? NULL : value_to_numbers(plan, args[2]);

    return value_of_array(emit_scan(plan, scan, value_to_numbers(plan, args[1]), heads));
}
