/* Functions that change an array's shape, or tell its shape or type. Loop thread. */
#include <inttypes.h>
#include <string.h>

#include "expr/functions/calls.h"
#include "expr/plan/argument.h"
#include "expr/plan/view.h"

struct value call_reshape(struct plan *plan, const struct value *args)
{
    struct array *array = value_to_array(plan, args[0]);
    uint64_t n_items = type_items(&array->type);
    int unknown = -1;
    gpuc_type shape = value_to_shape(plan, args[1].n_items == 1 ? args[1].items[0] : args[1],
                                     GPUC_BOOL, &unknown);
    uint64_t n_known = type_items(&shape);

    if (unknown < 0 ? n_known != n_items : n_known == 0 || n_items % n_known)
        plan_fail(plan, GPUC_E_TYPE, "cannot reshape %s into %s%" PRIu64 " elements",
                  ARRAY_TEXT(array), unknown < 0 ? "" : "a multiple of ", n_known);
    if (unknown >= 0)
        shape.shape[unknown] = n_items / n_known;
    return value_of_array(array_reshape(plan, array, &shape));
}

struct value call_transpose(struct plan *plan, const struct value *args)
{
    const struct array *array = value_to_array(plan, args[0]);
    struct array_view view = { 0 };

    for (uint32_t axis = array->type.ndim; axis-- > 0;)
        view_add_axis(plan, &view, array->type.shape[axis], axis, 1);
    return value_of_array(array_view(plan, array, &view));
}

struct value call_len(struct plan *plan, const struct value *args)
{
    if (value_is_sequence(args[0]))
        return value_of_int(args[0].n_items);
    if (args[0].kind != VALUE_ARRAY || args[0].array->type.ndim == 0)
        plan_fail(plan, GPUC_E_TYPE, "%s has no length", value_text(args[0]).text);
    return value_of_int(args[0].array->type.shape[0]);
}

struct value call_shape(struct plan *plan, const struct value *args)
{
    return value_of_shape(plan, &value_to_array(plan, args[0])->type);
}

struct value call_size(struct plan *plan, const struct value *args)
{
    return value_of_int(type_items(&value_to_array(plan, args[0])->type));
}

struct value call_dtype(struct plan *plan, const struct value *args)
{
    gpuc_dtype dtype = value_to_scalars(plan, args[0])->type.dtype;

    return (struct value){ VALUE_STRING, .string = dtype_name(dtype) };
}

/* Reads one axis or a sequence of them, in order. Returns their number. */
static size_t read_axes(struct plan *plan, struct value value, const struct array *array,
                        uint32_t axes[GPUC_MAX_DIMS])
{
    size_t n = value_is_sequence(value) ? value.n_items : 1;

    value_to_axes(plan, value, array); /* None is named twice, so they are few enough. */
    for (size_t i = 0; i < n; i++)
        axes[i] = value_to_axis(plan, value_is_sequence(value) ? value.items[i] : value, array);
    return n;
}

struct value call_moveaxis(struct plan *plan, const struct value *args)
{
    struct array *array = value_to_array(plan, args[0]);
    uint32_t from[GPUC_MAX_DIMS], to[GPUC_MAX_DIMS];
    size_t n = read_axes(plan, args[1], array, from);

    if (read_axes(plan, args[2], array, to) != n)
        plan_fail(plan, GPUC_E_TYPE, "each axis that is moved needs one destination");
    if (n == 1)
        return value_of_array(array_move_axis(plan, array, from[0], to[0]));

    /* The axes that are not named fill the other places, in their order. */
    unsigned moved = value_to_axes(plan, args[1], array);
    struct array_view view = { 0 };
    for (uint32_t axis = 0, unnamed = 0; axis < array->type.ndim; axis++) {
        size_t i = 0;

        while (i < n && to[i] != axis)
            i++;
        while (moved >> unnamed & 1)
            unnamed++;

        uint32_t source = i < n ? from[i] : unnamed++;
        view_add_axis(plan, &view, array->type.shape[source], source, 1);
    }
    return value_of_array(array_view(plan, array, &view));
}

struct value call_broadcast_to(struct plan *plan, const struct value *args)
{
    struct array *array = value_to_array(plan, args[0]);
    gpuc_type shape = value_to_shape(plan, args[1], GPUC_BOOL, NULL);

    shape.dtype = array->type.dtype;
    shape.record = array->type.record;
    shape_check_size(plan, &shape);
    if (shape.ndim < array->type.ndim)
        plan_fail(plan, GPUC_E_TYPE, "cannot broadcast %s to %s", ARRAY_TEXT(array),
                  type_text(&shape).text);
    return value_of_array(array_broadcast(plan, array, &shape));
}

struct value call_broadcast_shapes(struct plan *plan, const struct value *args)
{
    gpuc_type all = { GPUC_BOOL };

    for (size_t i = 0; i < args[0].n_items; i++) {
        gpuc_type so_far = all, own = value_to_shape(plan, args[0].items[i], GPUC_BOOL, NULL);

        if (!shape_broadcast(&all, &own))
            plan_fail(plan, GPUC_E_TYPE, "cannot broadcast the shapes %s and %s",
                      strchr(type_text(&so_far).text, '['), strchr(type_text(&own).text, '['));
    }
    return value_of_shape(plan, &all);
}
