/*
 * The operator @. A tall matrix times a few vectors is a PRODUCT step, and any other large product
 * of floats a MATMUL. What suits neither is an elementwise product, summed. Loop thread.
 */
#include "expr/functions/calls.h"
#include "expr/plan/elementwise.h"
#include "expr/plan/emit.h"
#include "expr/plan/view.h"
#include "ir/merging.h"

/* Below this many terms in each product of matrices, the elementwise way is as quick. */
enum { MATMUL_LEAST_TERMS = 4096 };

/* A MATMUL may leave a whole inner axis to one block of threads, which would stall the device. */
enum { MATMUL_MOST_INNER = (1 << 28) - 1 };

static struct array *transposed(struct plan *plan, struct array *matrices)
{
    return array_move_axis(plan, matrices, matrices->type.ndim - 1, matrices->type.ndim - 2);
}

/* Not array_span, which would copy an array that a client has mapped. */
static struct ir_span span_of_dense(const struct array *array)
{
    return (struct ir_span){ array->accesses[0].buffer, array->type.dtype,
                             (uint64_t)array->accesses[0].offset, type_items(&array->type) };
}

/* The step shares out rows and not columns, so it takes many rows to keep a device busy. */
static bool is_tall_matrix(const gpuc_type *type)
{
    enum { MIN_COLUMNS = 32, MIN_ROWS_PER_COLUMN = 16, AMPLE_ROWS = 1 << 14 };

    return type->ndim == 2 && type->shape[1] >= MIN_COLUMNS &&
           type->shape[0] >= min_u64(type->shape[1] * MIN_ROWS_PER_COLUMN, AMPLE_ROWS);
}

/* The power of two, up to 16, to which every row of a dense matrix is known to be aligned. */
static uint64_t row_alignment_bytes(const struct plan *plan, const struct array *matrix)
{
    uint16_t symbol = plan->buffers.items[matrix->accesses[0].buffer].symbol;
    uint64_t bits = 16 | (uint64_t)matrix->accesses[0].offset | type_row_bytes(&matrix->type);

    /* An operand may start any number of its own rows past an aligned address. */
    if (symbol != NO_SYMBOL)
        bits |= type_row_bytes(&plan->operands[symbol].type);
    return bits & -bits;
}

/* `vectors @ matrix.T`, where the vectors lie along the last axis. NULL if they do not suit it. */
static struct array *by_product(struct plan *plan, struct array *matrix, struct array *vectors,
                                gpuc_dtype dtype)
{
    const gpuc_type *shape = &matrix->type;

    if (accumulator_dtype(dtype) != GPUC_F32 || shape->dtype == GPUC_BOOL ||
        !is_tall_matrix(shape) || !array_is_dense(plan, matrix) ||
        row_alignment_bytes(plan, matrix) < sizeof(uint32_t) || array_is_empty(vectors) ||
        type_items(&vectors->type) / shape->shape[1] > IR_MAX_MERGED)
        return NULL;

    gpuc_type type = type_with_dtype(vectors->type, dtype);
    struct ir_step step = {
        .kind = IR_STEP_PRODUCT,
        .inputs[0] = span_of_dense(matrix),
        .product = { (unsigned)(row_alignment_bytes(plan, matrix) / dtype_bytes(shape->dtype)),
                     (unsigned)(type_items(&type) / shape->shape[1]) },
    };

    vectors = array_cast(plan, vectors, shape->dtype == dtype ? dtype : GPUC_F32);
    vectors = array_clone(plan, vectors, &vectors->type);
    array_store(plan, vectors); /* For their alignment. */
    step.inputs[1] = span_of_dense(vectors);

    type.shape[type.ndim - 1] = shape->shape[0];
    struct array *products = array_allocate(plan, &type);
    step.outputs[0] = span_of_dense(products);
    plan_add_step(plan, &step);
    return products;
}

/* One input of a MATMUL: a single matrix, or one for each of the result's. */
static void add_matrices(struct plan *plan, struct ir_step *step, int input, struct array *matrices,
                         const gpuc_type *result)
{
    gpuc_type each = *result;

    each.shape[each.ndim - 2] = shape_length_from_end(&matrices->type, 2);
    each.shape[each.ndim - 1] = shape_length_from_end(&matrices->type, 1);
    matrices = array_cast(plan, matrices, result->dtype);
    if (type_items(&matrices->type) > each.shape[each.ndim - 2] * each.shape[each.ndim - 1])
        matrices = array_broadcast(plan, matrices, &each);

    bool by_columns =
        !array_is_dense(plan, matrices) && array_is_dense(plan, transposed(plan, matrices));
    if (!by_columns && !array_is_dense(plan, matrices))
        array_store(plan, matrices);
    step->matmul.by_columns[input] = by_columns;
    step->inputs[input] = span_of_dense(matrices);
}

/* For two arrays of matrices. NULL if they do not suit the step. */
static struct array *by_matmul(struct plan *plan, struct array *a, struct array *b,
                               const gpuc_type *type)
{
    struct ir_step step = { IR_STEP_MATMUL };
    struct ir_matmul *shape = &step.matmul;

    shape->n_rows = shape_length_from_end(type, 2);
    shape->n_columns = shape_length_from_end(type, 1);
    shape->n_inner = shape_length_from_end(&a->type, 1);
    if (!dtype_is_float(type->dtype) || shape_is_empty(type) || shape->n_rows == 1 ||
        shape->n_columns == 1 || shape->n_inner > MATMUL_MOST_INNER ||
        (double)(shape->n_rows * shape->n_columns) * (double)shape->n_inner < MATMUL_LEAST_TERMS)
        return NULL;
    shape->n_products = type_items(type) / (shape->n_rows * shape->n_columns);
    add_matrices(plan, &step, 0, a, type);
    add_matrices(plan, &step, 1, b, type);

    struct array *products = array_allocate(plan, type);
    step.outputs[0] = span_of_dense(products);
    plan_add_step(plan, &step);
    return products;
}

/* The sums along the last axis of a * b. Narrow floats are multiplied in f32 as they are loaded. */
static struct array *by_reducing(struct plan *plan, struct array *a, struct array *b,
                                 gpuc_dtype dtype)
{
    gpuc_dtype work = dtype_is_float(dtype) ? accumulator_dtype(dtype) : dtype;

    a = array_cast(plan, a, work);
    b = array_cast(plan, b, work);

    struct array *products = array_binary(plan, IR_MULTIPLY, a, b);
    gpuc_type kept = products->type;
    struct array *sums =
        emit_reduce(plan, products, 1U << --kept.ndim, (struct ir_reduce){ IR_SUM }, dtype);
    return array_reshape(plan, sums, &kept);
}

/* A view with a new axis of length 1, before the last `n_after`. */
static struct array *with_new_axis(struct plan *plan, const struct array *array, uint32_t n_after)
{
    struct array_view view = { 0 };

    for (uint32_t axis = 0; axis < array->type.ndim; axis++) {
        if (axis + n_after == array->type.ndim)
            view_add_axis(plan, &view, 1, 0, 0);
        view_add_axis(plan, &view, array->type.shape[axis], axis, 1);
    }
    return array_view(plan, array, &view);
}

/* Gives false if the shapes do not fit. Both arrays have at least two axes. */
static bool type_of_matrices(const struct array *a, const struct array *b, gpuc_type *type)
{
    gpuc_type other = b->type;

    type->shape[type->ndim - 1] = other.shape[other.ndim - 1];
    other.shape[other.ndim - 2] = a->type.shape[a->type.ndim - 2];
    return shape_broadcast(type, &other);
}

struct value call_matmul(struct plan *plan, const struct value *args)
{
    struct array *a = value_to_numbers(plan, args[0]);
    struct array *b = value_to_numbers(plan, args[1]);
    gpuc_type type = type_with_dtype(a->type, ir_promote(a->type.dtype, b->type.dtype));
    uint32_t inner = b->type.ndim > 1 ? b->type.ndim - 2 : 0;
    bool has_vector = a->type.ndim == 1 || b->type.ndim == 1;

    if (!a->type.ndim || !b->type.ndim || a->type.shape[a->type.ndim - 1] != b->type.shape[inner] ||
        (!has_vector && !type_of_matrices(a, b, &type)))
        plan_fail(plan, GPUC_E_TYPE, "the shapes do not fit in %s @ %s", ARRAY_TEXT(a),
                  ARRAY_TEXT(b));
    shape_check_size(plan, &type);

    /* From here on, both have the axis that is summed as their last. */
    struct array *columns = array_move_axis(plan, b, inner, b->type.ndim - 1);
    struct array *result = by_product(plan, columns, a, type.dtype);

    if (!result && (result = by_product(plan, a, columns, type.dtype)) && !has_vector)
        result = transposed(plan, result);
    if (!result && has_vector)
        result = by_reducing(plan, a, columns, type.dtype);
    if (!result)
        result = by_matmul(plan, a, b, &type);
    if (!result)
        result = by_reducing(plan, with_new_axis(plan, a, 1), with_new_axis(plan, columns, 2),
                             type.dtype);
    return value_of_array(result);
}
