/* Puts arrays in the form that each kind of step asks for (ir/step.h). Loop thread. */
#include "expr/plan/emit.h"

#include "ir/ops.h"

gpuc_dtype sum_dtype(gpuc_dtype dtype)
{
    if (dtype_is_float(dtype))
        return dtype;
    return dtype_info(dtype)->kind == DTYPE_UNSIGNED ? GPUC_U64 : GPUC_I64;
}

gpuc_dtype mean_dtype(gpuc_dtype dtype)
{
    return dtype_is_float(dtype) ? dtype : GPUC_F64;
}

gpuc_dtype accumulator_dtype(gpuc_dtype dtype)
{
    return dtype_is_float(dtype) ? ir_promote(dtype, GPUC_F32) : sum_dtype(dtype);
}

struct array *axes_last(struct plan *plan, const struct array *array, unsigned axes)
{
    struct array_view view = { 0 };

    for (unsigned last = 0; last <= 1; last++)
        for (uint32_t axis = 0; axis < array->type.ndim; axis++)
            if ((axes >> axis & 1) == last)
                view_add_axis(plan, &view, array->type.shape[axis], axis, 1);
    return array_view(plan, array, &view);
}

struct array *emit_reduce(struct plan *plan, struct array *array, unsigned axes,
                          struct ir_reduce how, gpuc_dtype dtype)
{
    gpuc_type type = type_with_dtype(array->type, dtype);
    bool squares = how.reducer == IR_MEAN_SQUARE || how.reducer == IR_ROOT_MEAN_SQUARE;
    bool accumulates = squares || how.reducer == IR_SUM || how.reducer == IR_PROD;

    for (uint32_t axis = 0; axis < type.ndim; axis++)
        if (axes >> axis & 1)
            type.shape[axis] = 1;
    if (array_is_empty(array)) {
        bool is_one = how.reducer == IR_PROD || how.reducer == IR_MIN;
        union ir_scalar result = { .f = squares ? 0 / how.divisor : is_one };

        return array_constant(plan, &type, ir_scalar_convert(GPUC_F64, dtype, result));
    }
    if (accumulates && dtype == GPUC_BOOL) /* A sum of bools is an or, and a product an and. */
        how.reducer = how.reducer == IR_SUM ? IR_MAX : IR_MIN;
    else if (accumulates)
        array = array_cast(plan, array, accumulator_dtype(array->type.dtype));

    uint16_t root;
    struct array *result = array_allocate(plan, &type);
    struct array *in = axes_last(plan, array, axes);
    struct array *joined = array_join(plan, &in->type, &in, 1, &root, (struct tree_size){ 0, 1 });
    struct ir_store *store = plan_alloc(plan, sizeof *store);
    struct ir_step step = step_over(IR_STEP_REDUCE, &in->type);

    *store = tree_add_store(joined, root, axes_last(plan, result, axes));
    step.tree.n_stores = 1;
    step.tree.stores = store;
    step.reduce = how;
    emit_tree(plan, &step, joined);
    return result;
}

struct array *array_total(struct plan *plan, struct array *array, enum ir_reducer reducer)
{
    gpuc_type type = { reducer == IR_SUM ? sum_dtype(array->type.dtype) : array->type.dtype };
    struct array *total = emit_reduce(plan, array, ~0U, (struct ir_reduce){ reducer }, type.dtype);

    return array_reshape(plan, total, &type);
}

struct array *emit_bincount(struct plan *plan, struct array *bins, struct array *weights,
                            uint64_t n_bins)
{
    gpuc_type type = type_of_vector(weights ? GPUC_F64 : GPUC_I64, n_bins);

    if (array_is_empty(bins))
        return array_zeros(plan, &type);

    struct array *inputs[] = { array_cast(plan, bins, GPUC_I64),
                               weights ? array_cast(plan, weights, GPUC_F64) : NULL };
    uint16_t roots[] = { IR_NONE, IR_NONE };
    struct array *joined =
        array_join(plan, &bins->type, inputs, weights ? 2 : 1, roots, (struct tree_size){ 0 });
    struct array *totals = array_allocate(plan, &type);
    struct ir_step step = step_over(IR_STEP_BINCOUNT, &bins->type);
    struct ir_store *stores = plan_alloc(plan, 2 * sizeof *stores);

    stores[0] = (struct ir_store){ roots[0], IR_NONE, GPUC_I64 };
    stores[1] = (struct ir_store){ roots[1], IR_NONE, GPUC_F64 };
    step.tree.n_stores = weights ? 2 : 1;
    step.tree.stores = stores;
    step.outputs[0] = array_span(plan, totals);
    emit_tree(plan, &step, joined);
    return totals;
}

/* A new array for a step to fill, which `span` then names unless it is empty. */
static struct array *new_output(struct plan *plan, const gpuc_type *type, struct ir_span *span)
{
    if (shape_is_empty(type))
        return array_zeros(plan, type);

    struct array *array = array_allocate(plan, type);
    *span = array_span(plan, array);
    return array;
}

struct row_outputs emit_rows(struct plan *plan, enum ir_step_kind kind, struct array *array,
                             uint64_t k, bool descending, unsigned wanted)
{
    gpuc_type type = array->type;
    struct row_outputs out = { 0 };
    struct ir_step step = { kind, .rows = { .descending = descending } };

    type.shape[type.ndim - 1] = k;
    if (wanted & WANT_VALUES)
        out.values = new_output(plan, &type, &step.outputs[0]);
    type.dtype = GPUC_I64;
    if (wanted & WANT_INDICES)
        out.indices = new_output(plan, &type, &step.outputs[1]);
    if (!shape_is_empty(&type)) {
        step.rows.n_rows = type_items(&type) / k;
        step.inputs[0] = array_span(plan, array);
        plan_add_step(plan, &step);
    }
    return out;
}

struct array *emit_scan(struct plan *plan, enum ir_reducer scan, struct array *array,
                        struct array *heads)
{
    struct ir_step step = { IR_STEP_SCAN, .rows = { .scan = scan } };

    array = array_cast(plan, array, accumulator_dtype(array->type.dtype));
    if (array_is_empty(array))
        return array;
    step.rows.n_rows = type_items(&array->type) / array->type.shape[array->type.ndim - 1];
    step.inputs[0] = array_span(plan, array);
    if (heads)
        step.inputs[1] = array_span(plan, array_broadcast(plan, heads, &array->type));

    struct array *totals = new_output(plan, &array->type, &step.outputs[0]);
    plan_add_step(plan, &step);
    return totals;
}

struct array *emit_search(struct plan *plan, struct array *sorted, struct array *needles,
                          bool right)
{
    gpuc_dtype dtype = ir_promote(sorted->type.dtype, needles->type.dtype);
    gpuc_type type = type_with_dtype(needles->type, GPUC_I64);
    struct ir_step step = { IR_STEP_SEARCH, .search_right = right };

    if (array_is_empty(sorted) || array_is_empty(needles))
        return array_zeros(plan, &type);

    step.inputs[0] = array_span(plan, array_cast(plan, sorted, dtype));
    step.inputs[1] = array_span(plan, array_cast(plan, needles, dtype));

    struct array *places = new_output(plan, &type, &step.outputs[0]);
    plan_add_step(plan, &step);
    return places;
}
