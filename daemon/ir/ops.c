#include "ir/ops.h"

#include "wire/type.h"

enum {
    TAKES_I = IR_KIND_INTEGER,
    TAKES_F = IR_KIND_FLOAT,
    TAKES_BI = IR_KIND_BOOL | TAKES_I,
    TAKES_IF = TAKES_I | TAKES_F,
    TAKES_BIF = TAKES_BI | TAKES_F,
    GIVES_SAME = false,
    GIVES_BOOL = true,
};

const struct ir_op_info *ir_op_info(enum ir_op op)
{
    static const struct ir_op_info table[IR_OP_COUNT] = {
#define IR_OP(id, name, n_args, takes, gives, libm, ulps) \
    [IR_##id] = { #name, n_args, TAKES_##takes, GIVES_##gives, ulps },
#include "ir/ops.def"
#undef IR_OP
    };

    return &table[op];
}

enum ir_kind ir_kind_of(gpuc_dtype dtype)
{
    if (dtype == GPUC_BOOL)
        return IR_KIND_BOOL;
    return dtype_is_float(dtype) ? IR_KIND_FLOAT : IR_KIND_INTEGER;
}

gpuc_dtype ir_unsigned_of_size(size_t size_bytes)
{
    return (gpuc_dtype)(GPUC_U8 + __builtin_ctzl(size_bytes));
}

gpuc_dtype ir_promote(gpuc_dtype a, gpuc_dtype b)
{
    /* The enum runs from bool through the signed and the unsigned to the floats. */
    gpuc_dtype low = a < b ? a : b;
    gpuc_dtype high = a < b ? b : a;

    if (low == high || low == GPUC_BOOL)
        return high;
    if (dtype_is_float(low))
        return high == GPUC_BF16 ? GPUC_F32 : high;
    if (dtype_is_float(high)) {
        if (dtype_bytes(high) > dtype_bytes(low))
            return high;
        return dtype_bytes(low) == 2 ? GPUC_F32 : GPUC_F64;
    }
    if (dtype_is_signed(low) == dtype_is_signed(high))
        return high;
    if (dtype_bytes(low) > dtype_bytes(high))
        return low;
    return high == GPUC_U64 ? GPUC_F64 : (gpuc_dtype)(GPUC_I16 + (high - GPUC_U8));
}
