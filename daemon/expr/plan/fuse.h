/*
 * Decides what shares a pass over memory. Elementwise work only grows a tree. A map step stores the
 * tree when it gets too large, when its elements would be computed many times, or when another step
 * needs them in memory. Loop thread.
 */
#pragma once

#include "expr/plan/array.h"

/* A new root over the arguments, which must broadcast to the type's shape. */
struct array *array_apply(struct plan *plan, enum ir_op op, const gpuc_type *type,
                          struct array *const *args, size_t n_args);
struct array *array_cast(struct plan *plan, struct array *array, gpuc_dtype dtype);

/* The elements of a view, each loaded from `offsets` bytes further on. */
struct array *array_gather(struct plan *plan, const struct array *view, struct array *offsets);

/* As array_merge, but it first stores as many of the arrays as it must for the tree to fit. */
struct array *array_join(struct plan *plan, const gpuc_type *type, struct array *const *arrays,
                         size_t n, uint16_t *roots, struct tree_size room);

/* Store the array in a new buffer, and replace its tree with a load from there. */
void array_store(struct plan *plan, struct array *array);

/* Call this before each element is used many times. It stores an array that is costly to redo. */
void array_prepare_reuse(struct plan *plan, struct array *array);

/* Where a step with no tree finds the elements. It stores them first if it must. */
struct ir_span array_span(struct plan *plan, struct array *array);

/* One step that stores up to 3 values. The targets are views of one shape, of the values' types. */
void emit_stores(struct plan *plan, struct array *const *values, struct array *const *targets,
                 size_t n);

/* One step that stores each element at `access`, moved by its offset: see SCATTER in ir/step.h. */
void emit_scatter(struct plan *plan, struct array *value, const struct ir_access *access,
                  struct array *offsets);

/*
 * The making of any step that has a tree: start it over a shape, add the stores to the joined tree,
 * and emit it. The step takes the tree over.
 */
struct ir_step step_over(enum ir_step_kind kind, const gpuc_type *shape);
struct ir_store tree_add_store(struct array *joined, uint16_t node, const struct array *target);
void emit_tree(struct plan *plan, struct ir_step *step, struct array *joined);
