/* What ops.def says of each operation, and which type two types meet in. Any thread. */
#pragma once

#include "ir/tree.h"

enum ir_kind { IR_KIND_BOOL = 1, IR_KIND_INTEGER = 2, IR_KIND_FLOAT = 4 };

struct ir_op_info {
    const char *name;
    unsigned n_args;
    unsigned takes; /* A set of enum ir_kind. */
    bool gives_bool;
    unsigned ulps;
};

/* For the operations of ops.def. The others have a row of zeros. */
const struct ir_op_info *ir_op_info(enum ir_op op);

/* These take scalar types. Promotion is NumPy's, and that of ml_dtypes for bf16. */
enum ir_kind ir_kind_of(gpuc_dtype dtype);
gpuc_dtype ir_promote(gpuc_dtype a, gpuc_dtype b);

gpuc_dtype ir_unsigned_of_size(size_t size_bytes); /* 1, 2, 4 or 8. */
