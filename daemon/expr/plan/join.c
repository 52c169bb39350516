#include "expr/plan/join.h"

#include <inttypes.h>

#include "expr/plan/fuse.h"
#include "expr/plan/view.h"

static gpuc_type joined_type(struct plan *plan, const struct value *parts, size_t n, uint32_t axis)
{
    const struct array *first = parts[0].array;
    gpuc_type type = first->type;

    for (size_t i = 1; i < n; i++) {
        gpuc_type other = parts[i].array->type;
        uint64_t length = other.shape[axis];
        bool has_records = type.dtype == GPUC_RECORD || other.dtype == GPUC_RECORD;

        other.shape[axis] = type.shape[axis];
        if (!shape_equal(&other, &type) ||
            (has_records && !array_same_items(plan, first, parts[i].array)))
            plan_fail(plan, GPUC_E_TYPE, "cannot concatenate %s and %s along axis %" PRIu32,
                      ARRAY_TEXT(first), ARRAY_TEXT(parts[i].array), axis);
        type.shape[axis] += length;
        shape_check_size(plan, &type);
    }
    return type;
}

struct array *array_concatenate(struct plan *plan, const struct value *parts, size_t n,
                                uint32_t axis, gpuc_dtype dtype)
{
    gpuc_type type = joined_type(plan, parts, n, axis);

    type.dtype = dtype;
    if (shape_is_empty(&type))
        return array_zeros(plan, &type);

    struct array *whole = array_allocate(plan, &type);
    uint64_t start = 0;
    for (size_t i = 0; i < n; i++) {
        struct array *part = array_cast(plan, parts[i].array, type.dtype);
        struct array *target = array_slice(plan, whole, axis, start, part->type.shape[axis]);

        emit_stores(plan, &part, &target, 1);
        start += part->type.shape[axis];
    }
    return whole;
}

/* Each element picks its own from among the scalars, so a few of them take no pass at all. */
static struct array *pick_scalars(struct plan *plan, const struct value *parts, size_t n,
                                  gpuc_dtype dtype)
{
    gpuc_type type = type_of_vector(dtype, n), flags = type_of_vector(GPUC_BOOL, n);
    struct array *picked = array_broadcast(plan, array_cast(plan, parts[0].array, dtype), &type);

    for (size_t i = 1; i < n; i++) {
        struct array *sides[] = { array_iota(plan, n),
                                  array_scalar(plan, GPUC_I64, (union ir_scalar){ i }) };
        struct array *choice[] = { array_apply(plan, IR_EQUAL, &flags, sides, 2),
                                   array_cast(plan, parts[i].array, dtype), picked };

        picked = array_apply(plan, IR_WHERE, &type, choice, 3);
    }
    return picked;
}

struct array *array_stack(struct plan *plan, struct value *parts, size_t n, gpuc_dtype dtype)
{
    const struct array *first = parts[0].array;

    for (size_t i = 1; i < n; i++)
        if (!shape_equal(&first->type, &parts[i].array->type))
            plan_fail(plan, GPUC_E_TYPE, "the items %s and %s of one array differ in shape",
                      ARRAY_TEXT(first), ARRAY_TEXT(parts[i].array));
    if (first->type.ndim == 0 && dtype != GPUC_RECORD && !dtype_info(dtype)->storage_only)
        return pick_scalars(plan, parts, n, dtype);

    gpuc_type row = type_of_vector(dtype, 1);
    shape_check_ndim(plan, first->type.ndim + 1);
    for (uint32_t axis = 0; axis < first->type.ndim; axis++)
        row.shape[row.ndim++] = first->type.shape[axis];
    for (size_t i = 0; i < n; i++)
        parts[i].array = array_broadcast(plan, parts[i].array, &row);
    return array_concatenate(plan, parts, n, 0, dtype);
}
