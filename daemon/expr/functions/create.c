/* Functions that make arrays. Loop thread. */
#include <math.h>

#include "expr/functions/calls.h"
#include "expr/plan/elementwise.h"
#include "expr/plan/join.h"
#include "expr/plan/number.h"
#include "expr/plan/view.h"

static struct value fill(struct plan *plan, struct value shape, struct value item, gpuc_dtype dtype)
{
    gpuc_type type = value_to_shape(plan, shape, dtype, NULL);

    return value_of_array(array_broadcast(plan, value_to_dtype_array(plan, item, dtype), &type));
}

struct value call_zeros(struct plan *plan, const struct value *args)
{
    return fill(plan, args[0], value_of_int(0), value_to_any_dtype(plan, args[1], GPUC_F64));
}

struct value call_ones(struct plan *plan, const struct value *args)
{
    return fill(plan, args[0], value_of_int(1), value_to_any_dtype(plan, args[1], GPUC_F64));
}

struct value call_full(struct plan *plan, const struct value *args)
{
    gpuc_dtype own = value_is_none(args[2]) ? value_to_scalars(plan, args[1])->type.dtype : 0;

    return fill(plan, args[0], args[1], value_to_any_dtype(plan, args[2], own));
}

/* The ceiling of (stop - start) / step, taken as minus the floor of (start - stop) / step. */
static uint64_t range_length(struct plan *plan, struct value start, struct value stop,
                             struct value step)
{
    struct value back = number_apply(plan, IR_SUBTRACT, (struct value[]){ start, stop });
    bool exact = back.kind != VALUE_FLOAT && step.kind != VALUE_FLOAT;
    struct value steps_back =
        number_apply(plan, exact ? IR_FLOOR_DIVIDE : IR_DIVIDE, (struct value[]){ back, step });
    double length = ceil(-value_to_real(plan, steps_back, "a length"));

    if (!(length < 0x1p62))
        plan_fail(plan, GPUC_E_RANGE, "arange cannot have %g elements", length);
    /* A step so long that the quotient underflows still takes the first element. */
    if (length == 0 && !exact &&
        value_to_real(plan, back, "a length") * value_to_real(plan, step, "step") < 0)
        return 1;
    if (length <= 0)
        return 0;
    return exact ? (uint64_t)-steps_back.integer : (uint64_t)length;
}

/* As in NumPy, the elements follow from the first and from the difference of the first two. */
struct value call_arange(struct plan *plan, const struct value *args)
{
    bool from_zero = value_is_none(args[1]);
    struct value start = from_zero ? value_of_int(0) : value_to_number(plan, args[0], "start");
    struct value stop = value_to_number(plan, args[!from_zero], "stop");
    struct value step =
        value_is_none(args[2]) ? value_of_int(1) : value_to_number(plan, args[2], "step");
    bool floats = start.kind == VALUE_FLOAT || stop.kind == VALUE_FLOAT || step.kind == VALUE_FLOAT;
    gpuc_dtype dtype = value_to_dtype(plan, args[3], floats ? GPUC_F64 : GPUC_I64);
    uint64_t length = range_length(plan, start, stop, step);
    struct array *array = array_iota(plan, length);

    if (floats || dtype_is_float(dtype)) {
        double first = value_to_real(plan, start, "start");
        double second = first + value_to_real(plan, step, "step");

        start = value_of_float(first);
        step = value_of_float(length > 1 ? second - first : 0);
    } else if (length) {
        /* Refuse what does not fit. With a `dtype`, NumPy lets elements past the second wrap. */
        uint64_t last = value_is_none(args[3]) ? length - 1 : length > 1;
        value_to_dtype_array(plan, start, dtype);
        value_to_dtype_array(plan, value_of_int(start.integer + step.integer * last), dtype);
        start = value_of_int((int64_t)start.integer);
        step = value_of_int((int64_t)step.integer);
    }
    if (length)
        array = array_with(plan, IR_ADD, array_with(plan, IR_MULTIPLY, array, step), start);
    return value_of_array(array_cast(plan, array, dtype));
}

struct value call_concatenate(struct plan *plan, const struct value *args)
{
    if (!value_is_sequence(args[0]) || args[0].n_items == 0)
        plan_fail(plan, GPUC_E_TYPE, "concatenate takes a tuple or list of at least one array");

    bool flat = args[1].kind == VALUE_NONE;
    size_t n = args[0].n_items;
    struct value *parts = plan_alloc(plan, n * sizeof *parts);
    for (size_t i = 0; i < n; i++) {
        struct value item = value_as_operand(plan, args[0].items[i]);
        struct array *part =
            flat && item.kind != VALUE_ARRAY
                ? value_to_dtype_array(plan, item, values_promote(plan, args[0].items, n))
                : value_to_array(plan, item);

        parts[i] = value_of_array(flat ? array_flatten(plan, part) : part);
    }

    struct value axis = value_is_none(args[1]) ? value_of_int(0) : args[1];
    uint32_t along = value_to_axis(plan, axis, parts[0].array);
    return value_of_array(
        array_concatenate(plan, parts, n, along, arrays_common_dtype(plan, parts, n)));
}

struct value call_asarray(struct plan *plan, const struct value *args)
{
    gpuc_dtype dtype = value_to_any_dtype(plan, args[1], 0);

    return value_of_array(dtype ? value_to_dtype_array(plan, args[0], dtype)
                                : value_to_array(plan, args[0]));
}

/* The same numbers, in memory, for an array that several passes are about to read. */
struct value call_stored(struct plan *plan, const struct value *args)
{
    struct array *array = value_to_numbers(plan, args[0]);

    if (!array_is_empty(array))
        array_span(plan, array);
    return value_of_array(array);
}
