/* Rules for shapes. A shape is passed as a gpuc_type, whose dtype may not matter. Loop thread. */
#pragma once

#include "expr/plan/state.h"
#include "wire/type.h"

static inline gpuc_type type_with_dtype(gpuc_type type, gpuc_dtype dtype)
{
    type.dtype = dtype;
    type.record = NULL;
    return type;
}

static inline gpuc_type type_of_vector(gpuc_dtype dtype, uint64_t length)
{
    return (gpuc_type){ dtype, 1, { length } };
}

/* Fail if there are too many axes, or too many bytes. */
void shape_check_ndim(struct plan *plan, size_t ndim);
void shape_check_size(struct plan *plan, const gpuc_type *type);

bool shape_is_empty(const gpuc_type *shape); /* It is safe before the size has been checked. */
bool shape_equal(const gpuc_type *a, const gpuc_type *b);

/* The length of an axis, counting from 1 for the last. Those before the first have length 1. */
uint64_t shape_length_from_end(const gpuc_type *type, uint32_t back);

/* Widen `shape` to its broadcast with `other`. Returns false if they do not broadcast. */
bool shape_broadcast(gpuc_type *shape, const gpuc_type *other);

/*
 * Drop the axes of length 1, and merge neighbours that each of the accesses steps through as one.
 * It updates their strides, and returns the number of axes that are left.
 */
uint32_t shape_simplify(uint64_t *shape, uint32_t ndim, struct ir_access *accesses, size_t n);

/*
 * For a large map that reads along one axis and stores along another, as a transpose does. It
 * splits both axes, and reorders them so that points come a tile at a time, and each line of the
 * cache is used while it is there. Returns the new number of axes. The last access is a store.
 */
uint32_t shape_tile(uint64_t *shape, uint32_t ndim, struct ir_access *accesses, size_t n);
