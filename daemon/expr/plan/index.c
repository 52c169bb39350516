/*
 * A subscript is planned in two parts. Its integers, slices, None and `...` make a view, in which
 * an axis that an array indexes stays whole. Then those arrays become byte offsets, and one gather
 * loads from the view. A mask counts as the array of its true places. Loop thread.
 */
#include "expr/plan/index.h"

#include "expr/plan/elementwise.h"
#include "expr/plan/emit.h"
#include "expr/plan/report.h"

/* What NumPy calls an advanced index: an array that picks from one axis of the view. */
struct pick {
    uint32_t axis;
    struct array *indices;
};

/* A subscript that is being read, from left to right. */
struct subscript {
    struct array *array;
    bool for_write;
    struct array_view view;
    uint32_t axis; /* The next axis of `array`. */
    struct pick picks[GPUC_MAX_DIMS];
    size_t n_picks;
    bool has_mask; /* With several true items: the places differ along its axis. */

    /*
     * A group is a run of arrays and integers. If there is one group, NumPy puts the axes of the
     * indices where it stands. If there are several, it puts them first.
     */
    uint32_t position;
    size_t n_groups;
    bool in_group;
};

struct slice_range {
    uint64_t start, length;
    int64_t step;
};

/* A slice's start or stop, clamped to the axis as Python does it. */
static int64_t slice_bound(struct plan *plan, struct value bound, int64_t length, bool backward,
                           bool is_start)
{
    int64_t least = backward ? -1 : 0;
    int64_t most = least + length;

    if (value_is_none(bound))
        return backward == is_start ? most : least;

    int64_t place = value_to_integer(plan, bound, "a slice's bound");
    if (place < 0)
        place += length;
    if (place < least)
        return least;
    return place > most ? most : place;
}

static struct slice_range slice_range(struct plan *plan, struct value slice, uint64_t length)
{
    const struct value *parts = slice.items;
    int64_t step = value_is_none(parts[2]) ? 1 : value_to_integer(plan, parts[2], "a slice's step");

    if (step == 0)
        plan_fail(plan, GPUC_E_RANGE, "a slice's step must not be 0");

    int64_t start = slice_bound(plan, parts[0], (int64_t)length, step < 0, true);
    int64_t stop = slice_bound(plan, parts[1], (int64_t)length, step < 0, false);
    int64_t span = step < 0 ? start - stop : stop - start;
    if (span <= 0)
        return (struct slice_range){ 0, 0, step };
    return (struct slice_range){ (uint64_t)start, (uint64_t)((span - 1) / imaxabs(step) + 1),
                                 step };
}

static uint64_t integer_place(struct plan *plan, struct value index, uint64_t length)
{
    int64_t given = value_to_integer(plan, index, "an index");
    uint64_t place = (uint64_t)given + (given < 0 ? length : 0);

    if (place >= length)
        plan_fail(plan, GPUC_E_RANGE,
                  "index %" PRId64 " is out of range for an axis of length %" PRIu64, given,
                  length);
    return place;
}

struct array *mask_places(struct plan *plan, struct array *mask)
{
    if (mask->places)
        return mask->places;
    if (array_is_empty(mask))
        return array_iota(plan, 0);

    array_span(plan, mask); /* Two steps read it, so compute it once. */
    if (!mask->count)
        mask->count = array_total(plan, mask, IR_SUM);

    uint64_t count = plan_fetch(plan, mask->count).u;
    struct array *row = array_flatten(plan, mask);
    mask->places = emit_rows(plan, IR_STEP_NONZERO, row, count, false, WANT_INDICES).indices;
    return mask->places;
}

struct array *indices_check(struct plan *plan, struct array *indices, uint64_t length)
{
    gpuc_dtype dtype = indices->type.dtype == GPUC_U64 ? GPUC_U64 : GPUC_I64;
    gpuc_type type = type_with_dtype(indices->type, GPUC_I64);

    if (length == 0 && !array_is_empty(indices))
        plan_fail(plan, GPUC_E_RANGE, "an index is out of range for an axis of length 0");

    struct array *args[] = { array_cast(plan, indices, dtype),
                             array_scalar(plan, GPUC_I64, (union ir_scalar){ length }) };
    struct array *places = array_apply(plan, IR_INDEX, &type, args, 2);
    plan_add_check(plan, places, length);
    return places;
}

/* The bytes by which a pick moves each load. The source is a view, or empty. */
static struct array *pick_offsets(struct plan *plan, const struct array *source, struct pick pick)
{
    int64_t stride = array_is_empty(source) ? 0 : source->accesses[0].strides[pick.axis];
    struct array *places = indices_check(plan, pick.indices, source->type.shape[pick.axis]);

    return array_with(plan, IR_MULTIPLY, places, value_of_int(stride));
}

/* The axes of the indices replace the picked ones, and go at `s->position` among the rest. */
static struct array *gather(struct plan *plan, struct array *source, const struct subscript *s)
{
    const struct pick *picks = s->picks;
    size_t n_picks = s->n_picks;
    uint32_t position = s->position;
    struct array *offsets = NULL;
    unsigned picked = 0;
    uint64_t n_uses = 1; /* How many elements each index selects. */

    if (!array_is_empty(source) &&
        (!array_is_view(source) || plan->buffers.items[source->accesses[0].buffer].in_host_memory))
        array_store(plan, source);
    for (size_t i = 0; i < n_picks; i++)
        picked |= 1U << picks[i].axis;
    for (uint32_t axis = 0; axis < source->type.ndim; axis++)
        n_uses *= picked >> axis & 1 ? 1 : source->type.shape[axis];
    for (size_t i = 0; i < n_picks; i++) {
        if (n_uses > 1 && !s->for_write)
            array_prepare_reuse(plan, picks[i].indices);

        struct array *own = pick_offsets(plan, source, picks[i]);
        offsets = offsets ? array_binary(plan, IR_ADD, offsets, own) : own;
    }

    /* Broadcast both the source and the offsets to the result's shape. */
    struct array_view of_source = { 0 };
    struct array_view of_offsets = { 0 };
    uint32_t n_axes = source->type.ndim - (uint32_t)n_picks + offsets->type.ndim;
    for (uint32_t axis = 0, next = 0; axis < n_axes; axis++) {
        bool of_indices = axis >= position && axis - position < offsets->type.ndim;

        while (picked >> next & 1)
            next++;

        uint32_t from = of_indices ? axis - position : next++;
        uint64_t length = (of_indices ? offsets : source)->type.shape[from];
        view_add_axis(plan, &of_source, length, from, !of_indices);
        view_add_axis(plan, &of_offsets, length, from, of_indices);
    }

    struct array *base = array_view(plan, source, &of_source);
    if (array_is_empty(base))
        return base;
    if (s->for_write) {
        array_store(plan, offsets);
        plan->buffers.items[offsets->accesses[0].buffer].distinct =
            s->has_mask && offsets->type.ndim == 1;
    }
    return array_gather(plan, base, array_view(plan, offsets, &of_offsets));
}

struct array *array_take(struct plan *plan, struct array *vector, struct array *indices)
{
    return gather(plan, vector, &(struct subscript){ .picks = { { 0, indices } }, .n_picks = 1 });
}

static bool is_mask(struct value index)
{
    return index.kind == VALUE_ARRAY && index.array->type.dtype == GPUC_BOOL;
}

static void check_index(struct plan *plan, struct value index)
{
    bool is_array = index.kind == VALUE_ARRAY;
    gpuc_dtype dtype = is_array ? index.array->type.dtype : 0;

    if (index.kind == VALUE_BOOL || (is_mask(index) && index.array->type.ndim == 0))
        plan_fail(plan, GPUC_E_UNSUPPORTED, "a single bool as an index is not supported");
    if (index.kind == VALUE_FLOAT || index.kind == VALUE_STRING || index.kind == VALUE_GENERATOR ||
        dtype_is_float(dtype) || dtype == GPUC_RECORD)
        plan_fail(plan, GPUC_E_TYPE, "%s cannot be an index", value_text(index).text);
}

static _Noreturn void fail_mask(struct plan *plan, const struct array *mask,
                                const struct array *array)
{
    plan_fail(plan, GPUC_E_TYPE, "the mask %s does not fit %s", ARRAY_TEXT(mask),
              ARRAY_TEXT(array));
}

/* Turns places in C order into a pick along each of a mask's axes. */
static void pick_each_axis(struct plan *plan, struct subscript *s, const gpuc_type *mask,
                           struct array *places)
{
    for (uint32_t axis = mask->ndim; axis-- > 1;) {
        struct value length = value_of_int(mask->shape[axis]);

        s->picks[s->n_picks++] =
            (struct pick){ axis, array_with(plan, IR_REMAINDER, places, length) };
        places = array_with(plan, IR_FLOOR_DIVIDE, places, length);
    }
    s->picks[s->n_picks++] = (struct pick){ 0, places };
}

/* A mask of any number of axes, as the only index. It flattens those axes into one. */
static struct array *index_by_mask(struct plan *plan, struct array *array, struct array *mask,
                                   bool for_write)
{
    struct subscript s = { array, for_write, .has_mask = true };
    gpuc_type leading = array->type;
    gpuc_type merged = type_of_vector(array->type.dtype, type_items(&mask->type));

    leading.ndim = mask->type.ndim;
    if (mask->type.ndim > array->type.ndim || !shape_equal(&leading, &mask->type))
        fail_mask(plan, mask, array);
    for (uint32_t axis = mask->type.ndim; axis < array->type.ndim; axis++)
        merged.shape[merged.ndim++] = array->type.shape[axis];

    struct array *places = mask_places(plan, mask);

    /* A reshape may copy, which would lose a write. */
    bool flattens = !for_write || array_is_empty(array) || array_is_dense(plan, array);
    pick_each_axis(plan, &s, flattens ? &places->type : &mask->type, places);
    return gather(plan, flattens ? array_reshape(plan, array, &merged) : array, &s);
}

static void take_whole_axes(struct plan *plan, struct subscript *s, uint32_t n)
{
    for (; n > 0; n--, s->axis++)
        view_add_axis(plan, &s->view, s->array->type.shape[s->axis], s->axis, 1);
}

static void take_pick(struct plan *plan, struct subscript *s, struct array *indices)
{
    if (indices->type.dtype == GPUC_BOOL) {
        if (indices->type.ndim > 1)
            plan_fail(plan, GPUC_E_UNSUPPORTED,
                      "a mask of several axes is supported only as the one index");
        if (indices->type.shape[0] != s->array->type.shape[s->axis])
            fail_mask(plan, indices, s->array);
        indices = mask_places(plan, indices);
        s->has_mask |= indices->type.shape[0] > 1;
    }
    s->picks[s->n_picks++] = (struct pick){ s->view.ndim, indices };
    take_whole_axes(plan, s, 1);
}

/* Reads one index. `n_unnamed` is the number of axes that `...` stands for. */
static void take_index(struct plan *plan, struct subscript *s, struct value index,
                       uint32_t n_unnamed)
{
    bool grouped = index.kind == VALUE_ARRAY || index.kind == VALUE_INT;

    if (grouped && !s->in_group)
        s->position = s->n_groups++ ? 0 : s->view.ndim;
    s->in_group = grouped;

    if (index.kind == VALUE_NONE) {
        view_add_axis(plan, &s->view, 1, 0, 0);
    } else if (index.kind == VALUE_ELLIPSIS) {
        take_whole_axes(plan, s, n_unnamed);
    } else if (index.kind == VALUE_SLICE) {
        struct slice_range range = slice_range(plan, index, s->array->type.shape[s->axis]);

        s->view.starts[s->axis] = range.start;
        view_add_axis(plan, &s->view, range.length, s->axis++, range.step);
    } else if (index.kind == VALUE_ARRAY &&
               (index.array->type.ndim || !(s->for_write || array_is_constant(index.array)))) {
        /* Gathering by a computed scalar saves waiting for it, but a write may index further. */
        take_pick(plan, s, index.array);
    } else {
        s->view.starts[s->axis] = integer_place(plan, index, s->array->type.shape[s->axis]);
        s->axis++;
    }
}

/* Lists become arrays. An empty one is of integers, as in NumPy. */
static const struct value *read_indices(struct plan *plan, const struct value *given, size_t n)
{
    struct value *indices = plan_alloc(plan, n * sizeof *indices);

    for (size_t i = 0; i < n; i++) {
        indices[i] = value_as_operand(plan, given[i]);
        if (value_is_sequence(given[i]) && array_is_empty(indices[i].array))
            indices[i].array = value_to_dtype_array(plan, given[i], GPUC_I64);
    }
    return indices;
}

static struct array *index_array(struct plan *plan, struct array *array, const struct value *given,
                                 size_t n, bool for_write)
{
    const struct value *indices = read_indices(plan, given, n);
    struct subscript s = { array, for_write };
    size_t n_named = 0;
    size_t n_ellipses = 0;

    if (for_write && !array_is_view(array) && !array_is_empty(array))
        plan_fail(plan, GPUC_E_UNSUPPORTED,
                  "this would write to a copy; put the subscript that has an array or a mask last");
    if (n == 1 && indices[0].kind == VALUE_STRING)
        return array_field(plan, array, indices[0].string);
    for (size_t i = 0; i < n; i++) {
        check_index(plan, indices[i]);
        n_ellipses += indices[i].kind == VALUE_ELLIPSIS;
        n_named += indices[i].kind != VALUE_ELLIPSIS && indices[i].kind != VALUE_NONE;
    }
    if (n_ellipses > 1)
        plan_fail(plan, GPUC_E_TYPE, "a subscript has at most one '...'");
    if (n_named > array->type.ndim)
        plan_fail(plan, GPUC_E_TYPE, "too many indices for %s", ARRAY_TEXT(array));
    if (n == 1 && is_mask(indices[0]))
        return index_by_mask(plan, array, indices[0].array, for_write);

    for (size_t i = 0; i < n; i++)
        take_index(plan, &s, indices[i], array->type.ndim - (uint32_t)n_named);
    take_whole_axes(plan, &s, array->type.ndim - s.axis);

    struct array *seen = array_view(plan, array, &s.view);
    return s.n_picks ? gather(plan, seen, &s) : seen;
}

static struct value index_sequence(struct plan *plan, struct value sequence, struct value index)
{
    if (index.kind != VALUE_SLICE)
        return sequence.items[integer_place(plan, index, sequence.n_items)];

    struct slice_range range = slice_range(plan, index, sequence.n_items);
    struct value *items = plan_alloc(plan, range.length * sizeof *items);
    for (uint64_t i = 0; i < range.length; i++)
        items[i] = sequence.items[range.start + i * (uint64_t)range.step];
    return value_collect(plan, sequence.kind, items, range.length);
}

struct value index_value(struct plan *plan, struct value value, const struct value *indices,
                         size_t n, bool for_write)
{
    if (value_is_sequence(value) && n == 1)
        return index_sequence(plan, value, indices[0]);
    if (value.kind != VALUE_ARRAY)
        plan_fail(plan, GPUC_E_TYPE, "%s cannot take this subscript", value_text(value).text);
    if (n == 1 && indices[0].kind == VALUE_TUPLE)
        return value_of_array(
            index_array(plan, value.array, indices[0].items, indices[0].n_items, for_write));
    return value_of_array(index_array(plan, value.array, indices, n, for_write));
}
