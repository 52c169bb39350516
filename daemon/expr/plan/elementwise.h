/* Elementwise operations, with NumPy's promotion and broadcasting. Loop thread. */
#pragma once

#include "expr/plan/argument.h"

/* Any operation of ir/ops.def, on arrays, sequences or weak numbers. */
struct array *elementwise(struct plan *plan, enum ir_op op, const struct value *given);

/* Shorthands for it. array_with is for a second operand that may be weak. */
struct array *array_unary(struct plan *plan, enum ir_op op, struct array *a);
struct array *array_binary(struct plan *plan, enum ir_op op, struct array *a, struct array *b);
struct array *array_with(struct plan *plan, enum ir_op op, struct array *a, struct value b);

struct array *array_where(struct plan *plan, struct array *condition, struct value a,
                          struct value b);

/* Fail unless the values broadcast. Call it before any cast, so the error has the user's types. */
void values_check_shapes(struct plan *plan, const struct value *args, size_t n);
