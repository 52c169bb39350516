/* Arrays that are made of parts. Loop thread. */
#pragma once

#include "expr/plan/array.h"

/* The parts are arrays, and the first one has that axis. They are cast to `dtype`. */
struct array *array_concatenate(struct plan *plan, const struct value *parts, size_t n,
                                uint32_t axis, gpuc_dtype dtype);

/* The same along a new first axis. It may change the parts. */
struct array *array_stack(struct plan *plan, struct value *parts, size_t n, gpuc_dtype dtype);
