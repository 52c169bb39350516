/* Limits on shapes, broadcasting, and the merging and splitting of axes. Loop thread. */
#include "expr/plan/shape.h"

#include <inttypes.h>
#include <string.h>

void shape_check_ndim(struct plan *plan, size_t ndim)
{
    if (ndim > GPUC_MAX_DIMS)
        plan_fail(plan, GPUC_E_LIMIT, "an array has at most %d dimensions", GPUC_MAX_DIMS);
}

/* type_check would do, but it would also go through a record's fields each time. */
void shape_check_size(struct plan *plan, const gpuc_type *type)
{
    if (shape_overflows(type->shape, type->ndim, type_item_bytes(type)))
        plan_fail(plan, GPUC_E_RANGE, "the size of %s overflows", type_text(type).text);
}

bool shape_is_empty(const gpuc_type *shape)
{
    for (uint32_t axis = 0; axis < shape->ndim; axis++)
        if (shape->shape[axis] == 0)
            return true;
    return false;
}

bool shape_equal(const gpuc_type *a, const gpuc_type *b)
{
    return a->ndim == b->ndim && memcmp(a->shape, b->shape, a->ndim * sizeof a->shape[0]) == 0;
}

uint64_t shape_length_from_end(const gpuc_type *type, uint32_t back)
{
    return back <= type->ndim ? type->shape[type->ndim - back] : 1;
}

bool shape_broadcast(gpuc_type *shape, const gpuc_type *other)
{
    gpuc_type own = *shape;

    shape->ndim = own.ndim > other->ndim ? own.ndim : other->ndim;
    for (uint32_t back = 1; back <= shape->ndim; back++) {
        uint64_t a = shape_length_from_end(&own, back);
        uint64_t b = shape_length_from_end(other, back);

        if (a != b && a != 1 && b != 1)
            return false;
        shape->shape[shape->ndim - back] = a == 1 ? b : a;
    }
    return true;
}

/* Whether, in each access, one step along `outer` is the same as a whole run along `inner`. */
static bool steps_evenly(const struct ir_access *accesses, size_t n, uint32_t outer, uint32_t inner,
                         uint64_t inner_length)
{
    for (size_t i = 0; i < n; i++)
        if ((uint64_t)accesses[i].strides[outer] !=
            (uint64_t)accesses[i].strides[inner] * inner_length)
            return false;
    return true;
}

uint32_t shape_simplify(uint64_t *shape, uint32_t ndim, struct ir_access *accesses, size_t n)
{
    uint32_t n_kept = 0;

    for (uint32_t axis = 0; axis < ndim; axis++) {
        if (shape[axis] == 1)
            continue;
        if (n_kept && steps_evenly(accesses, n, n_kept - 1, axis, shape[axis]))
            shape[n_kept - 1] *= shape[axis];
        else
            shape[n_kept++] = shape[axis];
        for (size_t i = 0; i < n; i++)
            accesses[i].strides[n_kept - 1] = accesses[i].strides[axis];
    }
    for (uint32_t axis = n_kept; axis < ndim; axis++) {
        shape[axis] = 0;
        for (size_t i = 0; i < n; i++)
            accesses[i].strides[axis] = 0;
    }
    return n_kept;
}

/* The axis before the last along which some access takes its shortest steps, or else `last`. */
static uint32_t find_crossing_axis(const struct ir_access *accesses, size_t n, uint32_t last)
{
    for (const struct ir_access *access = accesses; access < accesses + n; access++)
        for (uint32_t axis = 0; axis < last && access->buffer != IR_NONE; axis++)
            if (access->strides[axis] &&
                imaxabs(access->strides[axis]) <= (int64_t)sizeof(double) &&
                imaxabs(access->strides[axis]) < imaxabs(access->strides[last]))
                return axis;
    return last;
}

uint32_t shape_tile(uint64_t *shape, uint32_t ndim, struct ir_access *accesses, size_t n)
{
    enum { LEAST_POINTS = 1 << 20, TILE_ROWS = 32, TILE_BYTES = 4096 };
    uint64_t n_points = 1;

    for (uint32_t axis = 0; axis < ndim; axis++)
        n_points *= shape[axis];
    if (n_points < LEAST_POINTS || ndim + 2 > IR_MAX_DIMS)
        return ndim;

    uint32_t last = ndim - 1, across = find_crossing_axis(accesses, n, last);
    uint64_t step_bytes = min_u64((uint64_t)imaxabs(accesses[n - 1].strides[last]), sizeof(double));
    uint64_t height = shape[across], width = shape[last] & -shape[last];

    /*
     * Tiles have no remainder, so a side is a short axis, or a power of two that divides its axis.
     */
    if (height > TILE_ROWS)
        height = min_u64(height & -height, TILE_ROWS);
    while (width * step_bytes * height > TILE_BYTES)
        width /= 2;
    if (across == last || height == 1 || width * step_bytes < TILE_BYTES / TILE_ROWS)
        return ndim;

    shape[ndim] = height;
    shape[ndim + 1] = width;
    shape[across] /= height;
    shape[last] /= width;
    for (size_t i = 0; i < n; i++) {
        int64_t *strides = accesses[i].strides;

        strides[ndim] = strides[across];
        strides[ndim + 1] = strides[last];
        strides[across] *= (int64_t)height;
        strides[last] *= (int64_t)width;
    }
    return shape_simplify(shape, ndim + 2, accesses, n);
}
