/*
 * A target is the left side of a write, as the lazy array that would read it: either a view, or a
 * gather from a view by byte offsets that lie densely in a buffer of their own. It is never empty.
 * This file knows which bytes a target covers, and how to store to them. Loop thread.
 */
#pragma once

#include "expr/plan/array.h"

/* The view's access. It stays still along the axes of the indices. */
static inline const struct ir_access *target_access(const struct array *target)
{
    return &target->accesses[array_root(target)->access];
}

/* Whether equal indices could be given different elements of `value`, which has the same shape. */
bool target_order_matters(const struct plan *plan, const struct array *target,
                          const struct array *value);

/*
 * Of each set of equal indices, leave only the last to be stored. The target cannot be read after.
 */
void target_skip_all_but_last(struct plan *plan, const struct array *target);

/* The step that writes. `value` has the target's type and shape. */
void target_store(struct plan *plan, struct array *target, struct array *value);

/*
 * These two say what a write to a vector will overwrite. The first stores the offset of each piece,
 * or returns NULL if it is cheaper to keep all the bytes from the first piece to the last. Its
 * result goes to the second, in a later stage.
 */
struct array *target_places(struct plan *plan, const struct array *target);
struct plan_overwrite target_overwrite(const struct plan *plan, const struct array *target,
                                       const struct array *places);
