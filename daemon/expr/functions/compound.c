/* Elementwise functions that are more than one operation of ir/ops.def. Loop thread. */
#include <math.h>

#include "expr/functions/calls.h"
#include "expr/plan/elementwise.h"
#include "expr/plan/view.h"
#include "ir/ops.h"

struct value call_astype(struct plan *plan, const struct value *args)
{
    struct array *array = value_to_scalars(plan, args[0]);

    return value_of_array(array_cast(plan, array, value_to_any_dtype(plan, args[1], GPUC_F64)));
}

/* The same bits as another type of the same size, which by default is a signed integer. */
struct value call_view(struct plan *plan, const struct value *args)
{
    struct array *array = value_to_numbers(plan, args[0]);
    gpuc_dtype integer = dtype_of_size(DTYPE_SIGNED, dtype_bytes(array->type.dtype));
    gpuc_type type = type_with_dtype(array->type, value_to_dtype(plan, args[1], integer));

    if (array_is_empty(array))
        return value_of_array(array_zeros(plan, &type));
    if (!array_is_view(array))
        array_store(plan, array);
    array = array_clone(plan, array, &type);
    array->nodes[0].dtype = type.dtype;
    return value_of_array(array);
}

struct value call_where(struct plan *plan, const struct value *args)
{
    return value_of_array(array_where(plan, value_to_numbers(plan, args[0]), args[1], args[2]));
}

struct value call_clip(struct plan *plan, const struct value *args)
{
    struct array *array = value_to_numbers(plan, args[0]);
    struct value given[3] = { value_of_array(array) };
    enum ir_op ops[3];
    size_t n = 1;

    for (size_t i = 1; i < 3; i++) {
        /* As in NumPy, a weak bound beyond all of an integer type is ignored, and no error. */
        gpuc_dtype own = array->type.dtype;
        bool ignored = dtype_is_integer(own) && args[i].kind == VALUE_INT &&
                       !integer_fits(args[i].integer, own) && (args[i].integer < 0) == (i == 1);

        if (!value_is_none(args[i]) && !ignored) {
            ops[n] = i == 1 ? IR_MAXIMUM : IR_MINIMUM;
            given[n++] = value_as_operand(plan, args[i]);
        }
    }
    array = array_cast(plan, array, values_promote(plan, given, n));
    values_check_shapes(plan, given, n);
    for (size_t i = 1; i < n; i++)
        array = array_with(plan, ops[i], array, given[i]);
    return value_of_array(array);
}

/* It multiplies as NumPy does, which past 1e22 rounds differently from pow. */
static double power_of_ten(double exponent)
{
    double power = pow(10, fmin(exponent, 22));

    for (int n = 22; n < exponent && isfinite(power); n++)
        power *= 10;
    return power;
}

/* As in NumPy, this scales, rounds and scales back, each in the array's own type. */
struct value call_round(struct plan *plan, const struct value *args)
{
    int64_t decimals = value_is_none(args[1]) ? 0 : value_to_integer(plan, args[1], "decimals");
    struct array *array = value_to_numbers(plan, args[0]);
    gpuc_dtype dtype = array->type.dtype;

    if (decimals == 0 || (decimals > 0 && dtype_is_integer(dtype)))
        return value_of_array(array_unary(plan, IR_ROUND, array));
    if (dtype == GPUC_BOOL)
        plan_fail(plan, GPUC_E_TYPE, "round is not defined on %s", ARRAY_TEXT(array));

    struct value scale = value_of_float(power_of_ten(fabs((double)decimals)));
    array = array_with(plan, decimals > 0 ? IR_MULTIPLY : IR_DIVIDE, array, scale);
    array = array_unary(plan, IR_ROUND, array);
    array = array_with(plan, decimals > 0 ? IR_DIVIDE : IR_MULTIPLY, array, scale);
    return value_of_array(array_cast(plan, array, dtype));
}

static bool has_three_components(const struct array *array)
{
    return array->type.ndim && array->type.shape[array->type.ndim - 1] == 3;
}

/* The three components between them use every element, so slicing makes none of them partial. */
static struct array *component(struct plan *plan, const struct array *array, uint64_t index)
{
    struct array *part = array_slice(plan, array, array->type.ndim - 1, index % 3, 1);

    part->partial = array->partial;
    return part;
}

/* One step computes and stores all three components. */
struct value call_cross(struct plan *plan, const struct value *args)
{
    struct array *a = value_to_numbers(plan, args[0]);
    struct array *b = value_to_numbers(plan, args[1]);
    gpuc_type type = type_with_dtype(a->type, ir_promote(a->type.dtype, b->type.dtype));
    struct array *values[3];
    struct array *targets[3];

    if (!has_three_components(a) || !has_three_components(b) || type.dtype == GPUC_BOOL)
        plan_fail(plan, GPUC_E_TYPE, "cross takes numbers with a last axis of 3, not %s and %s",
                  ARRAY_TEXT(a), ARRAY_TEXT(b));
    values_check_shapes(plan, args, 2);
    shape_broadcast(&type, &b->type);
    if (shape_is_empty(&type))
        return value_of_array(array_zeros(plan, &type));

    struct array *result = array_allocate(plan, &type);
    a = array_broadcast(plan, a, &type);
    b = array_broadcast(plan, b, &type);
    for (uint64_t i = 0; i < 3; i++) {
        struct array *ahead =
            array_binary(plan, IR_MULTIPLY, component(plan, a, i + 1), component(plan, b, i + 2));
        struct array *behind =
            array_binary(plan, IR_MULTIPLY, component(plan, a, i + 2), component(plan, b, i + 1));

        values[i] = array_binary(plan, IR_SUBTRACT, ahead, behind);
        targets[i] = component(plan, result, i);
    }
    emit_stores(plan, values, targets, 3);
    return value_of_array(result);
}
