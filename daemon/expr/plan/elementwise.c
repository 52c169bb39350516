/*
 * As a NumPy ufunc does, an operation promotes its operands, picks a type that it is defined on,
 * casts the operands to that, and broadcasts them. Loop thread.
 */
#include "expr/plan/elementwise.h"

#include <math.h>

#include "expr/plan/number.h"
#include "expr/plan/report.h"
#include "ir/ops.h"

void values_check_shapes(struct plan *plan, const struct value *args, size_t n)
{
    for (size_t i = 0; i < n; i++) {
        for (size_t k = i + 1; k < n && args[i].kind == VALUE_ARRAY; k++) {
            gpuc_type shape = args[i].array->type;

            if (args[k].kind == VALUE_ARRAY && !shape_broadcast(&shape, &args[k].array->type))
                plan_fail(plan, GPUC_E_TYPE, "cannot broadcast %s with %s",
                          ARRAY_TEXT(args[i].array), ARRAY_TEXT(args[k].array));
        }
    }
}

/* Adds one node over arguments that have been cast already. */
static struct array *broadcast_apply(struct plan *plan, enum ir_op op, gpuc_dtype dtype,
                                     struct array *const *args, size_t n)
{
    gpuc_type type = { dtype };

    for (size_t i = 0; i < n; i++)
        shape_broadcast(&type, &args[i]->type);
    for (size_t i = 0; i < n; i++)
        if (type_items(&type) > type_items(&args[i]->type))
            array_prepare_reuse(plan, args[i]);
    return array_apply(plan, op, &type, args, n);
}

/* The type that the operation is computed in, given the one that its operands promote to. */
static gpuc_dtype working_dtype(struct plan *plan, enum ir_op op, const struct value *args,
                                gpuc_dtype common)
{
    const struct ir_op_info *info = ir_op_info(op);
    bool refuses_bools = op == IR_SUBTRACT || op == IR_NEGATIVE || op == IR_SIGN;

    if (info->takes & dtype_info(common)->kind)
        return common;
    if (dtype_is_float(common) || refuses_bools)
        plan_fail(plan, GPUC_E_TYPE, "%s is not defined on %s%s%s", info->name,
                  value_text(args[0]).text, info->n_args > 1 ? " and " : "",
                  info->n_args > 1 ? value_text(args[1]).text : "");
    if (info->takes & DTYPE_SIGNED)
        return GPUC_I8;

    /* An operation on floats takes the narrowest that holds each operand, but a division f64. */
    gpuc_dtype dtype = op == IR_DIVIDE ? GPUC_F64 : GPUC_F16;
    for (size_t i = 0; i < info->n_args; i++)
        dtype = ir_promote(dtype, args[i].kind == VALUE_ARRAY ? args[i].array->type.dtype : common);
    return dtype;
}

static struct array *compare_as(struct plan *plan, enum ir_op op, const struct value *args,
                                gpuc_dtype dtype)
{
    struct array *sides[] = { value_to_dtype_array(plan, args[0], dtype),
                              value_to_dtype_array(plan, args[1], dtype) };

    return broadcast_apply(plan, op, GPUC_BOOL, sides, 2);
}

/*
 * Integers compare exactly, even where no type holds both: an array with a weak integer outside its
 * range, or a signed array with one of u64. Returns NULL for any other operands.
 */
static struct array *compare_exactly(struct plan *plan, enum ir_op op, const struct value *args)
{
    for (size_t side = 0; side < 2; side++) {
        struct value own = args[side];
        gpuc_dtype other = args[!side].kind == VALUE_ARRAY ? args[!side].array->type.dtype : 0;
        bool if_less = comparison_orders(op) & (side ? ORDER_GREATER : ORDER_LESS);
        bool if_greater = comparison_orders(op) & (side ? ORDER_LESS : ORDER_GREATER);

        if (dtype_is_integer(other) && own.kind == VALUE_INT && !integer_fits(own.integer, other)) {
            gpuc_type type = type_with_dtype(args[!side].array->type, GPUC_BOOL);

            return array_constant(plan, &type,
                                  (union ir_scalar){ own.integer < 0 ? if_less : if_greater });
        }
        if (other == GPUC_U64 && own.kind == VALUE_ARRAY &&
            dtype_is_signed(own.array->type.dtype)) {
            struct value signs[] = { own, value_of_int(0) };
            struct array *negative = compare_as(plan, IR_LESS, signs, own.array->type.dtype);

            return array_where(plan, negative, value_of_bool(if_less),
                               value_of_array(compare_as(plan, op, args, GPUC_U64)));
        }
    }
    return NULL;
}

/* Takes NumPy's short cuts for a constant exponent, and checks for a negative integer one. */
static struct array *apply_power(struct plan *plan, struct array *const *args,
                                 struct value exponent)
{
    gpuc_dtype dtype = args[0]->type.dtype;
    double weak = value_is_weak(exponent) ? value_to_real(plan, exponent, "an exponent") : NAN;

    if (weak == 2)
        return broadcast_apply(plan, IR_MULTIPLY, dtype, (struct array *[]){ args[0], args[0] }, 2);
    if (weak == 0.5)
        return broadcast_apply(plan, IR_SQRT, dtype, args, 1);

    struct array *power = broadcast_apply(plan, IR_POWER, dtype, args, 2);
    if (!dtype_is_signed(dtype) || array_is_empty(power) || weak >= 0)
        return power;
    if (weak < 0)
        plan_fail(plan, GPUC_E_RANGE, NEGATIVE_POWER_MESSAGE);
    plan_add_check(plan, power, 0);
    return power;
}

struct array *elementwise(struct plan *plan, enum ir_op op, const struct value *given)
{
    const struct ir_op_info *info = ir_op_info(op);
    struct value args[] = { value_as_operand(plan, given[0]),
                            value_as_operand(plan, given[info->n_args - 1]) };
    gpuc_dtype dtype = values_promote(plan, args, info->n_args);
    bool already_whole = op == IR_ROUND
                             ? dtype_is_integer(dtype)
                             : (op == IR_FLOOR || op == IR_CEIL) && !dtype_is_float(dtype);

    values_check_shapes(plan, args, info->n_args);
    if (already_whole)
        return value_to_array(plan, args[0]);

    struct array *compared = comparison_orders(op) ? compare_exactly(plan, op, args) : NULL;
    if (compared)
        return compared;

    struct array *typed[2];
    dtype = working_dtype(plan, op, args, dtype);
    typed[0] = value_to_dtype_array(plan, args[0], dtype);
    typed[1] = info->n_args > 1 ? value_to_dtype_array(plan, args[1], dtype) : NULL;
    if (op == IR_POWER)
        return apply_power(plan, typed, args[1]);
    return broadcast_apply(plan, op, info->gives_bool ? GPUC_BOOL : dtype, typed, typed[1] ? 2 : 1);
}

struct array *array_unary(struct plan *plan, enum ir_op op, struct array *a)
{
    return elementwise(plan, op, (struct value[]){ value_of_array(a) });
}

struct array *array_with(struct plan *plan, enum ir_op op, struct array *a, struct value b)
{
    return elementwise(plan, op, (struct value[]){ value_of_array(a), b });
}

struct array *array_binary(struct plan *plan, enum ir_op op, struct array *a, struct array *b)
{
    return array_with(plan, op, a, value_of_array(b));
}

struct array *array_where(struct plan *plan, struct array *condition, struct value a,
                          struct value b)
{
    struct value args[] = { value_of_array(condition), value_as_operand(plan, a),
                            value_as_operand(plan, b) };
    gpuc_dtype dtype = values_promote(plan, args + 1, 2);
    struct array *typed[3];

    values_check_shapes(plan, args, 3);
    for (size_t i = 0; i < 3; i++)
        typed[i] = value_to_dtype_array(plan, args[i], i ? dtype : GPUC_BOOL);
    return broadcast_apply(plan, IR_WHERE, dtype, typed, 3);
}
