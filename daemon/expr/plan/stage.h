/* Closes a stage, which makes its steps and buffers ready for the caller. Loop thread. */
#pragma once

#include "expr/plan/state.h"

/*
 * Visit the arrays that the rest of the program can reach through its variables, its results and
 * the stacks, of which the running frame's counts up to `depth`. One array may be visited more than
 * once.
 */
typedef void array_visitor(struct plan *plan, struct array *array, void *context);
void plan_visit_values(struct plan *plan, size_t depth, array_visitor *visit, void *context);

/* Fill in plan->stage. Only the last stage has `results`, one for each returned array. */
void stage_close(struct plan *plan, struct plan_value *results, bool last);
