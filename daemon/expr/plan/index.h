/* Subscripts, by NumPy's rules. Loop thread. */
#pragma once

#include "expr/plan/array.h"

/* `value[indices]`. With `for_write`, both the value and the result are targets: see target.h. */
struct value index_value(struct plan *plan, struct value value, const struct value *indices,
                         size_t n, bool for_write);

/* The indices as i64 from 0, or a fault if one is out of range. */
struct array *indices_check(struct plan *plan, struct array *indices, uint64_t length);

struct array *array_take(struct plan *plan, struct array *vector, struct array *indices);

/* The places of a mask's true items, in C order. It waits for the device to count them. */
struct array *mask_places(struct plan *plan, struct array *mask);
