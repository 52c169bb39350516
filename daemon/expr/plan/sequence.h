/* Tuples, lists and slices. They may nest, within the bounds of limits.h. Loop thread. */
#pragma once

#include "expr/plan/state.h"

/* A tuple, list or slice with a copy of the items; and a tuple of two arrays. */
struct value value_collect(struct plan *plan, enum value_kind kind, const struct value *items,
                           size_t n);
struct value value_pair(struct plan *plan, struct array *first, struct array *second);

/*
 * Where a sequence keeps the array that it has been turned into, or else VALUE_ABSENT. An
 * instruction that runs again after a wait must find the same array.
 */
static inline struct value *sequence_array(struct value sequence)
{
    return (struct value *)&sequence.items[sequence.n_items];
}

/* Python's operators, where one operand is a sequence and neither an array: + and *. */
struct value sequence_apply(struct plan *plan, enum ir_op op, struct value a, struct value b);
