#include "backend/cpu/ops.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "ir/philox.h"

/* Sets `member` of each output to `value`, in which A, B and C are the arguments there. */
#define EACH(member, value)            \
    do {                               \
        for (size_t k = 0; k < n; k++) \
            out[k].member = (value);   \
    } while (0)
#define A (args[0][k])
#define B (args[1][k])
#define C (args[2][k])

typedef const union ir_scalar *const arguments[3];

static inline uint64_t read_bits(const unsigned char *at, size_t size_bytes)
{
    uint64_t bits = 0;

    memcpy(&bits, at, size_bytes);
    return bits;
}

static inline void write_bits(unsigned char *at, size_t size_bytes, uint64_t bits)
{
    memcpy(at, &bits, size_bytes);
}

/* These three have a loop for each type, in which its conversions are inlined. */
void block_load(gpuc_dtype dtype, const unsigned char *base, const union ir_scalar *offsets,
                union ir_scalar *out, size_t n)
{
#define LOAD(type, name, size, ...) \
    if (dtype == (type))            \
        EACH(u, ir_scalar_from_bits(type, read_bits(base + offsets[k].i, size)).u);
    DTYPES(LOAD)
}

void block_store(gpuc_dtype dtype, unsigned char *base, const union ir_scalar *offsets,
                 const union ir_scalar *in, size_t n)
{
#define STORE(type, name, size, ...)   \
    if (dtype == (type))               \
        for (size_t k = 0; k < n; k++) \
            write_bits(base + offsets[k].i, size, ir_scalar_to_bits(type, in[k]));
    DTYPES(STORE)
}

static void narrow(gpuc_dtype dtype, union ir_scalar *out, size_t n)
{
#define NARROW(type, ...) \
    if (dtype == (type))  \
        EACH(u, ir_scalar_from_bits(type, ir_scalar_to_bits(type, out[k])).u);
    DTYPES(NARROW)
}

/* Rounds towards minus infinity. As in NumPy, x // 0 is 0, and the least integer // -1 wraps. */
static uint64_t signed_quotient(int64_t a, int64_t b)
{
    if (b == 0 || b == -1)
        return b ? -(uint64_t)a : 0;
    return (uint64_t)(a / b - (a % b != 0 && (a < 0) != (b < 0)));
}

static uint64_t integer_power(uint64_t base, uint64_t exponent)
{
    uint64_t power = 1;

    for (; exponent; exponent >>= 1, base *= base)
        if (exponent & 1)
            power *= base;
    return power;
}

/*
 * The cases of compute() are written with these, and the first that fits the arguments' type is
 * taken. ops.def says which types an operation can be given.
 */
/* clang-format off */
#define FLOATS(value) if (dtype_is_float(from)) { EACH(f, value); break; }
#define SIGNED(value) if (dtype_is_signed(from)) { EACH(u, (uint64_t)(value)); break; }
#define OTHERS(value) EACH(u, value); break;
#define COMPARE(operator) \
    if (dtype_is_float(from)) { OTHERS(A.f operator B.f) } \
    SIGNED(A.i operator B.i) OTHERS(A.u operator B.u)

/* An operation whose effort is LIBM needs no case of its own. */
#define CASE_LIBM(op, call) case op: EACH(f, call); break;
#define CASE_LOOP(op, call)
#define CASE_CHEAP(op, call)
#define CALL_1(function) function(A.f)
#define CALL_2(function) function(A.f, B.f)

static void compute(const struct ir_node *node, gpuc_dtype from, arguments args,
                    union ir_scalar *out, size_t n)
{
    switch (node->op) {
    case IR_CAST:          OTHERS(ir_scalar_convert(from, node->dtype, A).u)
    case IR_WHERE:         OTHERS(A.u ? B.u : C.u)
    case IR_RANDOM:        OTHERS(philox_word(A.u, B.u))
    case IR_ADD:           FLOATS(A.f + B.f) OTHERS(A.u + B.u)
    case IR_SUBTRACT:      FLOATS(A.f - B.f) OTHERS(A.u - B.u)
    case IR_MULTIPLY:      FLOATS(A.f * B.f) OTHERS(A.u * B.u)
    case IR_DIVIDE:        EACH(f, A.f / B.f); break;
    case IR_FLOOR_DIVIDE:  FLOATS(ir_floor_divide(from, A.f, B.f))
                           SIGNED(signed_quotient(A.i, B.i))
                           OTHERS(B.u ? A.u / B.u : 0)
    case IR_REMAINDER:     FLOATS(ir_remainder(A.f, B.f))
                           SIGNED(B.u ? A.u - signed_quotient(A.i, B.i) * B.u : 0)
                           OTHERS(B.u ? A.u % B.u : 0)
    case IR_POWER:         FLOATS(pow(A.f, B.f)) OTHERS(integer_power(A.u, B.u))
    case IR_AND:           OTHERS(A.u & B.u)
    case IR_OR:            OTHERS(A.u | B.u)
    case IR_XOR:           OTHERS(A.u ^ B.u)
    case IR_LEFT_SHIFT:    OTHERS(B.u < 64 ? A.u << B.u : 0)
    case IR_RIGHT_SHIFT:   SIGNED(A.i >> min_u64(B.u, 63)) OTHERS(B.u < 64 ? A.u >> B.u : 0)
    case IR_MINIMUM:       FLOATS(A.f < B.f || isnan(A.f) ? A.f : B.f)
                           SIGNED(A.i < B.i ? A.i : B.i)
                           OTHERS(min_u64(A.u, B.u))
    case IR_MAXIMUM:       FLOATS(A.f > B.f || isnan(A.f) ? A.f : B.f)
                           SIGNED(A.i > B.i ? A.i : B.i)
                           OTHERS(max_u64(A.u, B.u))
    case IR_EQUAL:         COMPARE(==)
    case IR_NOT_EQUAL:     COMPARE(!=)
    case IR_LESS:          COMPARE(<)
    case IR_LESS_EQUAL:    COMPARE(<=)
    case IR_GREATER:       COMPARE(>)
    case IR_GREATER_EQUAL: COMPARE(>=)
    case IR_NEGATIVE:      FLOATS(-A.f) OTHERS(-A.u)
    case IR_INVERT:        OTHERS(from == GPUC_BOOL ? A.u ^ 1 : ~A.u)
    case IR_ABS:           FLOATS(fabs(A.f)) SIGNED(A.i < 0 ? -A.u : A.u) OTHERS(A.u)
    case IR_SIGN:          FLOATS(isnan(A.f) ? A.f : (A.f > 0) - (A.f < 0))
                           SIGNED((A.i > 0) - (A.i < 0))
                           OTHERS(A.u != 0)
    case IR_ISNAN:         OTHERS((bool)isnan(A.f))
    case IR_ISFINITE:      OTHERS((bool)isfinite(A.f))
    case IR_COPYSIGN:      EACH(f, copysign(A.f, B.f)); break;
    case IR_FLOOR:         EACH(f, floor(A.f)); break;
    case IR_CEIL:          EACH(f, ceil(A.f)); break;
    case IR_ROUND:         EACH(f, rint(A.f)); break;
    case IR_SQRT:          EACH(f, sqrt(A.f)); break;
#define IR_OP(id, name, n_args, takes, gives, effort, libm, ulps) \
    CASE_##effort(IR_##id, CALL_##n_args(libm))
#include "ir/ops.def"
#undef IR_OP
    case IR_LOAD: case IR_CONSTANT: case IR_IOTA: case IR_INDEX: case IR_OP_COUNT:
        abort(); /* The callers deal with these. */
    }
}
/* clang-format on */

static enum ir_fault apply_index(gpuc_dtype from, arguments args, union ir_scalar *out, size_t n)
{
    enum ir_fault fault = IR_FAULT_NONE;

    for (size_t k = 0; k < n; k++) {
        out[k].u = from == GPUC_I64 && A.i < 0 ? A.u + B.u : A.u;
        if (out[k].u >= B.u) {
            out[k].u = 0;
            fault = IR_FAULT_INDEX;
        }
    }
    return fault;
}

enum ir_fault block_apply(const struct ir_node *node, gpuc_dtype from, arguments args,
                          union ir_scalar *out, size_t n)
{
    if (node->op == IR_INDEX)
        return apply_index(from, args, out, n);

    compute(node, from, args, out, n);
    narrow(node->dtype, out, n);
    if (node->op == IR_POWER && dtype_is_signed(from))
        for (size_t k = 0; k < n; k++)
            if (B.i < 0)
                return IR_FAULT_POWER;
    return IR_FAULT_NONE;
}
