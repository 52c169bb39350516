/* Conversions of values, with the messages for those that fail. Loop thread. */
#include "expr/plan/argument.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "expr/plan/join.h"
#include "expr/plan/report.h"
#include "ir/ops.h"

struct type_text value_text(struct value value)
{
    static const char *const kinds[] = {
        [VALUE_ABSENT] = "None",           [VALUE_NONE] = "None",
        [VALUE_ELLIPSIS] = "'...'",        [VALUE_BOOL] = "a bool",
        [VALUE_INT] = "an integer",        [VALUE_FLOAT] = "a float",
        [VALUE_STRING] = "a string",       [VALUE_TUPLE] = "a tuple",
        [VALUE_LIST] = "a list",           [VALUE_SLICE] = "a slice",
        [VALUE_GENERATOR] = "a generator",
    };
    struct type_text out;

    if (value.kind == VALUE_ARRAY)
        return type_text(&value.array->type);
    snprintf(out.text, sizeof out.text, "%s", kinds[value.kind]);
    return out;
}

static bool is_scalar_array(struct value value)
{
    return value.kind == VALUE_ARRAY && value.array->type.ndim == 0 &&
           value.array->type.dtype != GPUC_RECORD;
}

struct value value_to_number(struct plan *plan, struct value value, const char *what)
{
    if (value_is_weak(value))
        return value;
    if (!is_scalar_array(value))
        plan_fail(plan, GPUC_E_TYPE, "%s must be a number, not %s", what, value_text(value).text);

    gpuc_dtype dtype = value.array->type.dtype;
    union ir_scalar scalar = plan_fetch(plan, value.array);
    if (dtype_is_float(dtype))
        return value_of_float(scalar.f);
    if (dtype == GPUC_BOOL)
        return value_of_bool(scalar.u);
    return dtype_is_signed(dtype) ? value_of_int(scalar.i) : value_of_int(scalar.u);
}

int64_t value_to_integer(struct plan *plan, struct value value, const char *what)
{
    if (value.kind != VALUE_INT && value.kind != VALUE_BOOL &&
        !(is_scalar_array(value) && dtype_is_integer(value.array->type.dtype)))
        plan_fail(plan, GPUC_E_TYPE, "%s must be an integer, not %s", what, value_text(value).text);

    wide_int integer = value_to_number(plan, value, what).integer;
    if (integer > INT64_MAX)
        return INT64_MAX;
    return integer < -INT64_MAX ? -INT64_MAX : (int64_t)integer;
}

uint64_t value_to_count(struct plan *plan, struct value value, const char *what)
{
    int64_t count = value_to_integer(plan, value, what);

    if (count < 0)
        plan_fail(plan, GPUC_E_RANGE, "%s must not be negative, and is %" PRId64, what, count);
    return (uint64_t)count;
}

double value_to_real(struct plan *plan, struct value value, const char *what)
{
    struct value number = value_to_number(plan, value, what);

    return number.kind == VALUE_FLOAT ? number.real : (double)number.integer;
}

bool value_to_flag(struct plan *plan, struct value value, const char *what)
{
    return !value_is_none(value) && value_to_real(plan, value, what) != 0;
}

uint32_t value_to_axis(struct plan *plan, struct value value, const struct array *array)
{
    int64_t axis = value_to_integer(plan, value, "an axis");
    int64_t ndim = array->type.ndim;

    if (axis < -ndim || axis >= ndim)
        plan_fail(plan, GPUC_E_RANGE, "%s has no axis %" PRId64, ARRAY_TEXT(array), axis);
    return (uint32_t)(axis < 0 ? axis + ndim : axis);
}

size_t value_to_choice(struct plan *plan, struct value value, const char *const *words,
                       const char *message)
{
    for (size_t i = 0; words[i]; i++)
        if (value_is_none(value) || (value.kind == VALUE_STRING && !strcmp(value.string, words[i])))
            return i;
    plan_fail(plan, GPUC_E_TYPE, "%s", message);
}

unsigned value_to_axes(struct plan *plan, struct value value, const struct array *array)
{
    unsigned axes = 0;

    if (value_is_none(value))
        return (1U << array->type.ndim) - 1;
    if (!value_is_sequence(value))
        return 1U << value_to_axis(plan, value, array);
    for (size_t i = 0; i < value.n_items; i++) {
        unsigned bit = 1U << value_to_axis(plan, value.items[i], array);

        if (axes & bit)
            plan_fail(plan, GPUC_E_RANGE, "an axis is named twice");
        axes |= bit;
    }
    return axes;
}

gpuc_type value_to_shape(struct plan *plan, struct value value, gpuc_dtype dtype, int *unknown)
{
    const struct value *lengths = value_is_sequence(value) ? value.items : &value;
    size_t n = value_is_sequence(value) ? value.n_items : 1;
    gpuc_type type = { dtype, (uint32_t)n };

    shape_check_ndim(plan, n);
    for (size_t axis = 0; axis < n; axis++) {
        if (unknown && *unknown < 0 && value_to_integer(plan, lengths[axis], "a length") == -1) {
            *unknown = (int)axis;
            type.shape[axis] = 1;
        } else {
            type.shape[axis] = value_to_count(plan, lengths[axis], "a length");
        }
    }
    shape_check_size(plan, &type);
    return type;
}

struct value value_of_shape(struct plan *plan, const gpuc_type *shape)
{
    struct value lengths[GPUC_MAX_DIMS];

    for (uint32_t axis = 0; axis < shape->ndim; axis++)
        lengths[axis] = value_of_int(shape->shape[axis]);
    return value_collect(plan, VALUE_TUPLE, lengths, shape->ndim);
}

static gpuc_dtype need_arithmetic(struct plan *plan, gpuc_dtype dtype)
{
    if (dtype_info(dtype)->storage_only)
        plan_fail(plan, GPUC_E_TYPE,
                  "%s is for storage, and has no arithmetic; convert it with astype, as in "
                  "x.astype(f32)",
                  dtype_name(dtype));
    return dtype;
}

gpuc_dtype value_to_dtype(struct plan *plan, struct value value, gpuc_dtype if_none)
{
    return need_arithmetic(plan, value_to_any_dtype(plan, value, if_none));
}

gpuc_dtype value_to_any_dtype(struct plan *plan, struct value value, gpuc_dtype if_none)
{
    if (value_is_none(value))
        return if_none;
    if (value.kind != VALUE_STRING)
        plan_fail(plan, GPUC_E_TYPE, "dtype must name a type, not %s", value_text(value).text);

    gpuc_dtype dtype = dtype_from_any_name(value.string);
    if (!dtype)
        plan_fail(plan, GPUC_E_UNSUPPORTED,
                  "the type '%.255s' is not supported; the types are" DTYPE_NAMES, value.string);
    return dtype;
}

gpuc_dtype arrays_common_dtype(struct plan *plan, const struct value *arrays, size_t n)
{
    gpuc_dtype first = arrays[0].array->type.dtype;
    bool mixed = false;

    for (size_t i = 1; i < n; i++) {
        if ((first == GPUC_RECORD) != (arrays[i].array->type.dtype == GPUC_RECORD))
            plan_fail(plan, GPUC_E_TYPE, "cannot concatenate %s and %s",
                      ARRAY_TEXT(arrays[0].array), ARRAY_TEXT(arrays[i].array));
        mixed |= arrays[i].array->type.dtype != first;
    }
    return mixed ? values_promote(plan, arrays, n) : first;
}

/* With no `dtype`, each number in it counts as bool, i64 or f64, as in NumPy. */
static struct array *sequence_to_array(struct plan *plan, struct value sequence, gpuc_dtype dtype)
{
    size_t n = sequence.n_items;
    struct value *parts = plan_alloc(plan, n * sizeof *parts);

    if (n == 0)
        return array_zeros(plan, &(gpuc_type){ dtype ? dtype : GPUC_F64, 1 });
    for (size_t i = 0; i < n; i++)
        parts[i] = value_of_array(dtype ? value_to_dtype_array(plan, sequence.items[i], dtype)
                                        : value_to_array(plan, sequence.items[i]));
    return array_stack(plan, parts, n, arrays_common_dtype(plan, parts, n));
}

struct value value_as_operand(struct plan *plan, struct value value)
{
    if (!value_is_sequence(value))
        return value;
    if (sequence_array(value)->kind == VALUE_ABSENT)
        *sequence_array(value) = value_of_array(sequence_to_array(plan, value, 0));
    return *sequence_array(value);
}

struct array *value_to_array(struct plan *plan, struct value value)
{
    value = value_as_operand(plan, value);
    if (value.kind == VALUE_ARRAY)
        return value.array;
    return value_to_dtype_array(plan, value, values_promote(plan, &value, 1));
}

static void need_numbers(struct plan *plan, struct value value)
{
    if (value.kind == VALUE_ARRAY ? value.array->type.dtype == GPUC_RECORD : !value_is_weak(value))
        plan_fail(plan, GPUC_E_TYPE, "expected numbers, not %s%s", value_text(value).text,
                  value.kind == VALUE_ARRAY ? "; pick a field" : "");
}

struct array *value_to_scalars(struct plan *plan, struct value value)
{
    need_numbers(plan, value_as_operand(plan, value));
    return value_to_array(plan, value);
}

struct array *value_to_numbers(struct plan *plan, struct value value)
{
    struct array *array = value_to_scalars(plan, value);

    need_arithmetic(plan, array->type.dtype);
    return array;
}

bool integer_fits(wide_int integer, gpuc_dtype dtype)
{
    wide_int span = (wide_int)1 << 8 * dtype_bytes(dtype);
    wide_int least = dtype_is_signed(dtype) ? -span / 2 : 0;

    return integer >= least && integer < least + span;
}

static union ir_scalar number_to_integer(struct plan *plan, struct value number, gpuc_dtype dtype)
{
    bool is_float = number.kind == VALUE_FLOAT;

    if (!is_float || fabs(number.real) <= 0x1p64) {
        wide_int integer = is_float ? (wide_int)number.real : number.integer;

        if (integer_fits(integer, dtype))
            return (union ir_scalar){ .u = (uint64_t)integer };
    }

    /* A long double shows any 64-bit integer exactly. */
    long double shown = is_float ? number.real : (long double)number.integer;
    plan_fail(plan, GPUC_E_RANGE, "%.20Lg is out of range for %s", shown, dtype_name(dtype));
}

struct array *value_to_dtype_array(struct plan *plan, struct value value, gpuc_dtype dtype)
{
    if (value_is_sequence(value))
        return sequence_to_array(plan, value, dtype);
    need_numbers(plan, value);
    if (value.kind == VALUE_ARRAY)
        return array_cast(plan, value.array, dtype);
    if (dtype_is_integer(dtype))
        return array_scalar(plan, dtype, number_to_integer(plan, value, dtype));

    union ir_scalar real = { .f = value_to_real(plan, value, "a number") };
    return array_scalar(plan, dtype, ir_scalar_convert(GPUC_F64, dtype, real));
}

gpuc_dtype values_promote(struct plan *plan, const struct value *values, size_t n)
{
    gpuc_dtype dtype = GPUC_BOOL;
    bool weak_float = false, weak_integer = false;

    /* Floats go first, since i8, u8 and f16 promote to f16, although i8 and u8 promote to i16. */
    for (size_t i = 0; i < n; i++) {
        struct value value = value_as_operand(plan, values[i]);

        need_numbers(plan, value);
        weak_float |= value.kind == VALUE_FLOAT;
        weak_integer |= value.kind == VALUE_INT;
        if (value.kind == VALUE_ARRAY && dtype_is_float(value.array->type.dtype))
            dtype = ir_promote(dtype, need_arithmetic(plan, value.array->type.dtype));
    }
    for (size_t i = 0; i < n; i++)
        if (!value_is_weak(values[i]))
            dtype = ir_promote(dtype, value_to_array(plan, values[i])->type.dtype);

    if (weak_float && !dtype_is_float(dtype))
        return GPUC_F64;
    if (weak_integer && dtype == GPUC_BOOL)
        return n == 1 && values[0].integer > INT64_MAX ? GPUC_U64 : GPUC_I64;
    return dtype;
}
