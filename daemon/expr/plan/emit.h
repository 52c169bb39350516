/*
 * Emits every kind of step but the map and the products. Each function returns its outputs as
 * arrays in new buffers, and emits nothing for an empty input. Loop thread.
 */
#pragma once

#include "expr/plan/view.h"

gpuc_dtype sum_dtype(gpuc_dtype dtype);         /* The type that NumPy gives a sum. */
gpuc_dtype mean_dtype(gpuc_dtype dtype);        /* The type that NumPy gives a mean. */
gpuc_dtype accumulator_dtype(gpuc_dtype dtype); /* The type in which a step takes items to add. */

/* A view with a set of axes moved to the end, which is where a step reduces. */
struct array *axes_last(struct plan *plan, const struct array *array, unsigned axes);

/*
 * Reduce over a set of axes, which stay in the result with length 1. The caller sets all of `how`
 * but `n_axes`. Over no elements, a product and a minimum are 1, and other reducers start from 0.
 */
struct array *emit_reduce(struct plan *plan, struct array *array, unsigned axes,
                          struct ir_reduce how, gpuc_dtype dtype);

/* A scalar: the sum, the least or the greatest of all the elements. */
struct array *array_total(struct plan *plan, struct array *array, enum ir_reducer reducer);

/* `weights` may be NULL. */
struct array *emit_bincount(struct plan *plan, struct array *bins, struct array *weights,
                            uint64_t n_bins);

enum { WANT_VALUES = 1, WANT_INDICES = 2 };

struct row_outputs {
    struct array *values, *indices; /* NULL unless wanted. */
};

/*
 * Along the last axis, in the accumulator's type. `heads` is NULL, or bools that broadcast to it.
 */
struct array *emit_scan(struct plan *plan, enum ir_reducer scan, struct array *array,
                        struct array *heads);

/*
 * Any other step that works along the last axis, where its outputs have `k` items: see ir/step.h.
 */
struct row_outputs emit_rows(struct plan *plan, enum ir_step_kind kind, struct array *array,
                             uint64_t k, bool descending, unsigned wanted);

/* Each needle's place in a sorted vector: before the equal items, or with `right` after them. */
struct array *emit_search(struct plan *plan, struct array *sorted, struct array *needles,
                          bool right);
