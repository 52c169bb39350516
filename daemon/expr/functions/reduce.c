/* Reductions. Loop thread. */
#include "expr/functions/calls.h"
#include "expr/plan/elementwise.h"
#include "expr/plan/emit.h"
#include "ir/ops.h"

/* The arguments that all reductions share. */
struct reduction {
    struct array *array;
    unsigned axes; /* A bit for each axis that is reduced. */
    bool keepdims;
    uint64_t count; /* The number of elements that go into each result. */
};

static struct reduction read_reduction(struct plan *plan, struct value input, struct value axis,
                                       struct value keepdims)
{
    struct reduction r = { value_to_numbers(plan, input), .count = 1 };

    r.keepdims = value_to_flag(plan, keepdims, "keepdims");
    r.axes = value_to_axes(plan, axis, r.array);
    for (uint32_t i = 0; i < r.array->type.ndim; i++)
        r.count *= r.axes >> i & 1 ? r.array->type.shape[i] : 1;
    return r;
}

static gpuc_type reduced_shape(const gpuc_type *type, unsigned axes, bool keepdims)
{
    gpuc_type shape = { type->dtype };

    for (uint32_t axis = 0; axis < type->ndim; axis++)
        if (keepdims || !(axes >> axis & 1))
            shape.shape[shape.ndim++] = axes >> axis & 1 ? 1 : type->shape[axis];
    return shape;
}

/* Drops the reduced axes from a result, unless the caller wants them kept. */
static struct value finish(struct plan *plan, const struct reduction *r, struct array *result)
{
    gpuc_type shape = reduced_shape(&result->type, r->axes, r->keepdims);

    return value_of_array(array_reshape(plan, result, &shape));
}

/* A whole reduction whose elements are first cast to the type of its result. */
static struct value reduce_as(struct plan *plan, const struct reduction *r, enum ir_reducer reducer,
                              gpuc_dtype dtype)
{
    struct array *array = array_cast(plan, r->array, dtype);

    return finish(plan, r, emit_reduce(plan, array, r->axes, (struct ir_reduce){ reducer }, dtype));
}

struct value call_sum(struct plan *plan, const struct value *args)
{
    struct reduction r = read_reduction(plan, args[0], args[1], args[3]);

    return reduce_as(plan, &r, IR_SUM,
                     value_to_dtype(plan, args[2], sum_dtype(r.array->type.dtype)));
}

struct value call_prod(struct plan *plan, const struct value *args)
{
    struct reduction r = read_reduction(plan, args[0], args[1], args[3]);

    return reduce_as(plan, &r, IR_PROD,
                     value_to_dtype(plan, args[2], sum_dtype(r.array->type.dtype)));
}

struct value call_any(struct plan *plan, const struct value *args)
{
    struct reduction r = read_reduction(plan, args[0], args[1], args[2]);

    return reduce_as(plan, &r, IR_MAX, GPUC_BOOL);
}

struct value call_all(struct plan *plan, const struct value *args)
{
    struct reduction r = read_reduction(plan, args[0], args[1], args[2]);

    return reduce_as(plan, &r, IR_MIN, GPUC_BOOL);
}

static struct value extreme(struct plan *plan, const struct value *args, enum ir_reducer reducer)
{
    struct reduction r = read_reduction(plan, args[0], args[1], args[2]);
    bool gives_place = reducer == IR_ARGMIN || reducer == IR_ARGMAX;
    gpuc_dtype dtype = gives_place ? GPUC_I64 : r.array->type.dtype;
    const char *name = plan->frame.program->code[plan->frame.next].function->name;

    if (gives_place && value_is_sequence(args[1]))
        plan_fail(plan, GPUC_E_TYPE, "%s takes one axis, not %s", name, value_text(args[1]).text);
    if (r.count == 0)
        plan_fail(plan, GPUC_E_RANGE, "%s over an empty axis of %s has no value", name,
                  ARRAY_TEXT(r.array));
    return finish(plan, &r,
                  emit_reduce(plan, r.array, r.axes, (struct ir_reduce){ reducer }, dtype));
}

struct value call_min(struct plan *plan, const struct value *args)
{
    return extreme(plan, args, IR_MIN);
}

struct value call_max(struct plan *plan, const struct value *args)
{
    return extreme(plan, args, IR_MAX);
}

struct value call_argmin(struct plan *plan, const struct value *args)
{
    return extreme(plan, args, IR_ARGMIN);
}

struct value call_argmax(struct plan *plan, const struct value *args)
{
    return extreme(plan, args, IR_ARGMAX);
}

/* The mean of the reduction's axes of `array`, cast to its type. Integers wrap in their sum. */
static struct array *average(struct plan *plan, const struct reduction *r, struct array *array)
{
    gpuc_dtype dtype = array->type.dtype;
    struct array *sum = emit_reduce(plan, array, r->axes, (struct ir_reduce){ IR_SUM },
                                    dtype_is_float(dtype) ? GPUC_F64 : dtype);

    return array_cast(plan, array_with(plan, IR_DIVIDE, sum, value_of_float((double)r->count)),
                      dtype);
}

struct value call_mean(struct plan *plan, const struct value *args)
{
    struct reduction r = read_reduction(plan, args[0], args[1], args[3]);
    gpuc_dtype dtype = value_to_dtype(plan, args[2], mean_dtype(r.array->type.dtype));

    return finish(plan, &r, average(plan, &r, array_cast(plan, r.array, dtype)));
}

/* Two passes, since the mean of the squares less the square of the mean cancels badly. */
static struct value deviation(struct plan *plan, const struct value *args, enum ir_reducer reducer)
{
    struct reduction r = read_reduction(plan, args[0], args[1], args[3]);
    double ddof = value_is_none(args[4]) ? 0 : value_to_real(plan, args[4], "ddof");
    gpuc_dtype own = mean_dtype(r.array->type.dtype);
    gpuc_dtype dtype = value_to_dtype(plan, args[2], own);
    struct ir_reduce how = { reducer,
                             .divisor = (double)r.count < ddof ? 0 : (double)r.count - ddof };

    if (!dtype_is_float(dtype))
        plan_fail(plan, GPUC_E_UNSUPPORTED, "a variance in %s is not supported", dtype_name(dtype));

    struct array *array = array_cast(plan, r.array, accumulator_dtype(ir_promote(own, dtype)));
    struct array *centred = array_binary(plan, IR_SUBTRACT, array, average(plan, &r, array));
    return finish(plan, &r, emit_reduce(plan, centred, r.axes, how, dtype));
}

struct value call_var(struct plan *plan, const struct value *args)
{
    return deviation(plan, args, IR_MEAN_SQUARE);
}

struct value call_std(struct plan *plan, const struct value *args)
{
    return deviation(plan, args, IR_ROOT_MEAN_SQUARE);
}

/* The root of the sum of the squares, which cannot overflow on the way. */
struct value call_norm(struct plan *plan, const struct value *args)
{
    struct reduction r = read_reduction(plan, args[0], args[1], args[2]);
    gpuc_dtype dtype = mean_dtype(r.array->type.dtype);
    struct ir_reduce how = { IR_ROOT_MEAN_SQUARE, .divisor = 1 };

    return finish(plan, &r,
                  emit_reduce(plan, array_cast(plan, r.array, dtype), r.axes, how, dtype));
}

/* The shape that a reduction with these arguments has. */
struct value call_reduced_shape(struct plan *plan, const struct value *args)
{
    const struct array *array = value_to_array(plan, args[0]);
    gpuc_type shape = reduced_shape(&array->type, value_to_axes(plan, args[1], array),
                                    value_to_flag(plan, args[2], "keepdims"));

    return value_of_shape(plan, &shape);
}

/* A matrix, with a row for each result of that reduction. */
struct value call_reduced_rows(struct plan *plan, const struct value *args)
{
    struct reduction r = read_reduction(plan, args[0], args[1], args[2]);
    gpuc_type kept = reduced_shape(&r.array->type, r.axes, false);
    gpuc_type rows = { kept.dtype, 2, { type_items(&kept), r.count } };

    return value_of_array(array_reshape(plan, axes_last(plan, r.array, r.axes), &rows));
}
