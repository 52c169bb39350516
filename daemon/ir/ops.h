/* The operations that a tree's nodes can have, and the promotion of their types. Any thread. */
#pragma once

#include <stdbool.h>

#include "gpuclient.h"

/* The comments speak of the members of struct ir_node. The operations of ops.def come last. */
enum ir_op {
    /* The element at `access`, moved by args[0] bytes (i64) unless that is IR_NONE: a gather. */
    IR_LOAD,
    /* `bits`, as it would lie in memory. A kernel takes it as a parameter. */
    IR_CONSTANT,
    /* The offset of `access` at this point, as an i64. It has no buffer. */
    IR_IOTA,
    /*
     * args[0] (i64 or u64) as an index into args[1] (i64, at least 1) items; a negative one counts
     * from the end. Gives an i64. Out of range it reports IR_FAULT_INDEX and gives 0.
     */
    IR_INDEX,
    /*
     * args[0] in this node's type, with one rounding. Integers wrap. A float becomes an integer by
     * truncation, saturating, and NaN becomes 0. Anything but zero is true.
     */
    IR_CAST,
    /* args[0] (bool) ? args[1] : args[2]. Both sides are evaluated, faults and all. */
    IR_WHERE,
    /* Word args[1] of the random stream whose key is args[0]: see philox.h. All three are u64. */
    IR_RANDOM,
#define IR_OP(id, ...) IR_##id,
#include "ir/ops.def"
#undef IR_OP
    IR_OP_COUNT
};

enum ir_effort { IR_EFFORT_CHEAP, IR_EFFORT_LIBM, IR_EFFORT_LOOP };

struct ir_op_info {
    const char *name;
    unsigned n_args;
    unsigned takes; /* A set of enum dtype_kind. */
    bool gives_bool;
    enum ir_effort effort;
    const char *libm; /* "NONE" if there is none. */
};

/* For IR_RANDOM and the operations of ops.def. The others have a row of zeros. */
const struct ir_op_info *ir_op_info(enum ir_op op);

/* For scalar types. Promotion is NumPy's, and that of ml_dtypes for bf16. */
gpuc_dtype ir_promote(gpuc_dtype a, gpuc_dtype b);
