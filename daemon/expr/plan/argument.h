/*
 * Reads values as the arguments that functions need, and fails with a message where they do not
 * fit. `what` names the argument in that message. Loop thread.
 */
#pragma once

#include "expr/plan/fuse.h"
#include "expr/plan/sequence.h"

struct type_text value_text(struct value value); /* "f32[3]" or "a tuple", for a message. */

/* These take a weak number or a scalar array, and may wait for the device to give the latter. */
struct value value_to_number(struct plan *plan, struct value value, const char *what);
int64_t value_to_integer(struct plan *plan, struct value value, const char *what); /* Saturates. */
uint64_t value_to_count(struct plan *plan, struct value value, const char *what);
double value_to_real(struct plan *plan, struct value value, const char *what);
bool value_to_flag(struct plan *plan, struct value value, const char *what); /* None is false. */
uint32_t value_to_axis(struct plan *plan, struct value value, const struct array *array);

/* One axis, a sequence of them, or None for all. The result has a bit for each. */
unsigned value_to_axes(struct plan *plan, struct value value, const struct array *array);

/*
 * Reads one length or a sequence of them. If `unknown` is given, as -1, one length may be -1. That
 * counts as 1, and `unknown` gets its axis.
 */
gpuc_type value_to_shape(struct plan *plan, struct value value, gpuc_dtype dtype, int *unknown);
struct value value_of_shape(struct plan *plan, const gpuc_type *shape);

/* Returns a string's place in a list of words that ends with NULL. None stands for the first. */
size_t value_to_choice(struct plan *plan, struct value value, const char *const *words,
                       const char *message);

/* The first is for a type to compute in, and so refuses those that are for storage only. */
gpuc_dtype value_to_dtype(struct plan *plan, struct value value, gpuc_dtype if_none);
gpuc_dtype value_to_any_dtype(struct plan *plan, struct value value, gpuc_dtype if_none);

/*
 * A weak number becomes an array with no axes, and a sequence one of its items. The first of these
 * takes any array. The second refuses records, and the third also the types that are for storage
 * only.
 */
struct array *value_to_array(struct plan *plan, struct value value);
struct array *value_to_scalars(struct plan *plan, struct value value);
struct array *value_to_numbers(struct plan *plan, struct value value);

/* A sequence becomes an array. Anything else stays as it is, so a number stays weak. */
struct value value_as_operand(struct plan *plan, struct value value);

/*
 * The type of the arrays' concatenation. Unlike values_promote, it takes any type if all have it.
 */
gpuc_dtype arrays_common_dtype(struct plan *plan, const struct value *arrays, size_t n);

/* An array is cast. A weak number that becomes an integer must fit its type. */
struct array *value_to_dtype_array(struct plan *plan, struct value value, gpuc_dtype dtype);
bool integer_fits(wide_int integer, gpuc_dtype dtype);

/*
 * NumPy's result_type, to which a weak number gives its kind but no width. It refuses
 * what value_to_numbers does.
 */
gpuc_dtype values_promote(struct plan *plan, const struct value *values, size_t n);
