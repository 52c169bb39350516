/* What a program leaves behind: assignments and results. Loop thread. */
#pragma once

#include "expr/plan/state.h"

/* Store to a variable. Only the last one to a vector's name becomes an assignment. */
void output_assign(struct plan *plan, uint32_t number, struct value value);

/* Add values to the results. A tuple adds each of its items. */
void output_return(struct plan *plan, const struct value *values, size_t n);

/* After the last instruction: store the results, run the checks, and close the last stage. */
void output_finish(struct plan *plan);
