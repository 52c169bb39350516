#include "ir/ops.h"

#include "wire/type.h"

enum {
    TAKES_I = DTYPE_SIGNED | DTYPE_UNSIGNED,
    TAKES_F = DTYPE_FLOAT,
    TAKES_BI = DTYPE_BOOL | TAKES_I,
    TAKES_IF = TAKES_I | TAKES_F,
    TAKES_BIF = TAKES_BI | TAKES_F,
    GIVES_SAME = false,
    GIVES_BOOL = true,
};

const struct ir_op_info *ir_op_info(enum ir_op op)
{
    static const struct ir_op_info table[IR_OP_COUNT] = {
        [IR_RANDOM] = { "random", 2, DTYPE_UNSIGNED, false, IR_EFFORT_LIBM, "NONE" },
#define IR_OP(id, name, n_args, takes, gives, effort, libm, ulps) \
    [IR_##id] = { #name, n_args, TAKES_##takes, GIVES_##gives, IR_EFFORT_##effort, #libm },
#include "ir/ops.def"
#undef IR_OP
    };

    return &table[op];
}

gpuc_dtype ir_promote(gpuc_dtype a, gpuc_dtype b)
{
    if (a == b || a == GPUC_BOOL || b == GPUC_BOOL)
        return a == GPUC_BOOL ? b : a;
    if (dtype_info(a)->kind == dtype_info(b)->kind && dtype_bytes(a) != dtype_bytes(b))
        return dtype_bytes(a) > dtype_bytes(b) ? a : b;

    /*
     * One is a float, or else a signed integer, and so is the result. To hold every value of the
     * other, it must be twice as wide as that one. Where no type is, NumPy takes f64.
     */
    bool a_leads = dtype_is_float(a) || (dtype_is_signed(a) && !dtype_is_float(b));
    gpuc_dtype leader = a_leads ? a : b;
    size_t needed_bytes = 2 * dtype_bytes(a_leads ? b : a);

    if (dtype_bytes(leader) >= needed_bytes)
        return leader;
    return needed_bytes > 8 ? GPUC_F64 : dtype_of_size(dtype_info(leader)->kind, needed_bytes);
}
