/*
 * Writes through subscripts, and += and its kin. Loop thread.
 *
 * A vector that the program never assigns is written where it lies. Any other variable is a value
 * of the program's own, which is copied first unless it has a buffer to itself. Either way a write
 * changes one variable, so all other values that load from that buffer are saved beforehand.
 */
#pragma once

#include "expr/plan/state.h"

/* The variable's elements, as a view that index_value can narrow and write_target can write. */
struct array *write_begin(struct plan *plan, uint32_t variable);

/* `target` is a view of the variable, or a gather from one. It may end the stage first. */
void write_target(struct plan *plan, uint32_t variable, struct array *target, struct value value);

/* The end of `x[i] += v`, where `result` is x[i] + v. */
void write_update(struct plan *plan, uint32_t variable, struct array *target, struct value result);

/* The end of `x += v`, where `result` is x + v. */
void write_update_whole(struct plan *plan, uint32_t variable, struct value result);
