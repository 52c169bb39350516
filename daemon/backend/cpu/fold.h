/* The interpreter's reducers, which take the items of one result a run at a time. Any thread. */
#pragma once

#include "ir/scalar.h"
#include "ir/step.h"

/* The reduction of one result, so far. It starts as zeros. */
struct fold {
    uint64_t n_seen, best_place;
    union ir_scalar value;
    double excess; /* What rounding has added to a sum. */
    double peak;   /* For a sum of squares: the largest magnitude, which decides its scale. */
};

/* Takes in the next `n` items, which are at most a block. */
void fold_run(struct fold *fold, enum ir_reducer reducer, gpuc_dtype dtype,
              const union ir_scalar *run, size_t n);

/* For a minimum or a maximum: the first NaN beats everything, and an equal item beats nothing. */
bool fold_prefers(gpuc_dtype dtype, bool largest, union ir_scalar item, union ir_scalar best);

/* `from` is the items' type. The result is ready to be stored as `to`. */
union ir_scalar fold_result(const struct fold *fold, const struct ir_reduce *reduce,
                            gpuc_dtype from, gpuc_dtype to);
