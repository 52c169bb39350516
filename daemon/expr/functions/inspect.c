/* What the prelude asks of its arguments, and how it fails. None of it is work for the device. */
#include <stdio.h>
#include <string.h>

#include "expr/functions/calls.h"
#include "expr/plan/argument.h"
#include "expr/plan/index.h"

static struct value value_of_string(const char *string)
{
    return (struct value){ VALUE_STRING, .string = string };
}

struct value call_result_type(struct plan *plan, const struct value *args)
{
    size_t n = args[0].n_items;
    struct value *values = plan_alloc(plan, n * sizeof *values);

    for (size_t i = 0; i < n; i++) {
        values[i] = args[0].items[i];
        if (values[i].kind == VALUE_STRING)
            values[i] = value_of_array(
                array_scalar(plan, value_to_dtype(plan, values[i], 0), (union ir_scalar){ 0 }));
    }
    return value_of_string(dtype_name(values_promote(plan, values, n)));
}

static bool values_equal(struct plan *plan, struct value a, struct value b)
{
    if (a.kind == VALUE_INT && b.kind == VALUE_INT)
        return a.integer == b.integer;
    if (value_is_weak(a) && value_is_weak(b))
        return value_to_real(plan, a, "a number") == value_to_real(plan, b, "a number");
    if (a.kind == VALUE_STRING && b.kind == VALUE_STRING)
        return strcmp(a.string, b.string) == 0;
    if (!value_is_sequence(a) || !value_is_sequence(b) || a.n_items != b.n_items)
        return value_is_none(a) && value_is_none(b);
    for (size_t i = 0; i < a.n_items; i++)
        if (!values_equal(plan, a.items[i], b.items[i]))
            return false;
    return true;
}

/* The prelude's `is`. An array is nothing, not even itself. */
struct value call_is(struct plan *plan, const struct value *args)
{
    return value_of_bool(values_equal(plan, args[0], args[1]));
}

/* One of the words below. Those for an array say what its elements are. */
struct value call_kind(struct plan *plan, const struct value *args)
{
    gpuc_dtype dtype = args[0].kind == VALUE_ARRAY ? args[0].array->type.dtype : 0;

    (void)plan;
    if (!dtype && value_is_sequence(args[0]))
        return value_of_string(args[0].kind == VALUE_TUPLE ? "tuple" : "list");
    if (!dtype)
        return value_of_string(value_is_weak(args[0]) ? "weak" : "other");
    if (dtype_is_integer(dtype))
        return value_of_string(dtype_is_signed(dtype) ? "signed" : "unsigned");
    if (dtype_is_float(dtype))
        return value_of_string("float");
    return value_of_string(dtype == GPUC_BOOL ? "bool" : "record");
}

/* The next five are the conversions of plan/argument.h. */
struct value call_numbers(struct plan *plan, const struct value *args)
{
    return value_of_array(value_to_numbers(plan, args[0]));
}

struct value call_number(struct plan *plan, const struct value *args)
{
    return value_to_number(plan, args[0], args[1].string);
}

/* Unlike the conversion, it does not saturate. */
struct value call_integer(struct plan *plan, const struct value *args)
{
    value_to_integer(plan, args[0], args[1].string);
    return value_of_int(value_to_number(plan, args[0], args[1].string).integer);
}

struct value call_count(struct plan *plan, const struct value *args)
{
    return value_of_int(value_to_count(plan, args[0], args[1].string));
}

struct value call_axis(struct plan *plan, const struct value *args)
{
    return value_of_int(value_to_axis(plan, args[1], value_to_array(plan, args[0])));
}

/* Indices as a subscript takes them: from 0, or a fault. */
struct value call_checked(struct plan *plan, const struct value *args)
{
    uint64_t length = value_to_count(plan, args[1], "a length");

    return value_of_array(indices_check(plan, value_to_numbers(plan, args[0]), length));
}

/* A sequence's items, or else the one value, as a tuple. */
struct value call_tuple(struct plan *plan, const struct value *args)
{
    if (value_is_sequence(args[0]))
        return value_collect(plan, VALUE_TUPLE, args[0].items, args[0].n_items);
    return value_collect(plan, VALUE_TUPLE, args, 1);
}

struct value call_slice(struct plan *plan, const struct value *args)
{
    return value_collect(plan, VALUE_SLICE, args, 3);
}

/* The error is 'TYPE', 'RANGE' or 'UNSUPPORTED'. The parts of its message are text and values. */
struct value call_fail(struct plan *plan, const struct value *args)
{
    static const gpuc_status errors[] = { GPUC_E_TYPE, GPUC_E_RANGE, GPUC_E_UNSUPPORTED };
    char message[sizeof plan->err->message] = "";
    size_t error = 0;

    while (error + 1 < ARRAY_LEN(errors) && strcmp(status_name(errors[error]), args[0].string) != 0)
        error++;
    for (size_t i = 0; i < args[1].n_items; i++) {
        struct value part = args[1].items[i];
        size_t used = strlen(message);

        if (value_is_weak(part))
            snprintf(message + used, sizeof message - used, "%.17g",
                     value_to_real(plan, part, "a number"));
        else
            snprintf(message + used, sizeof message - used, "%s",
                     part.kind == VALUE_STRING ? part.string : value_text(part).text);
    }
    plan_fail(plan, errors[error], "%s", message);
}
