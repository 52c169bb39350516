#include "ir/scalar.h"

#include <math.h>

enum { DOUBLE_FRACTION_BITS = 52, DOUBLE_BIAS = 1023 };

uint16_t ir_half_bits(gpuc_dtype dtype, double value)
{
    const int fraction_bits = dtype == GPUC_F16 ? 10 : 7;
    const int bias = dtype == GPUC_F16 ? 15 : 127;
    const uint64_t infinity = (uint64_t)(2 * bias + 1) << fraction_bits;
    const uint64_t implicit_one = UINT64_C(1) << DOUBLE_FRACTION_BITS;

    uint64_t bits = (union ir_scalar){ .f = value }.u;
    uint64_t sign = bits >> 63 << 15;
    int exponent = (int)(bits >> DOUBLE_FRACTION_BITS & 0x7ff) - DOUBLE_BIAS;

    if (isnan(value))
        return (uint16_t)(sign | infinity | UINT64_C(1) << (fraction_bits - 1));
    if (exponent > bias)
        return (uint16_t)(sign | infinity);

    int above_least = exponent - (1 - bias);
    int dropped = DOUBLE_FRACTION_BITS - fraction_bits - (above_least < 0 ? above_least : 0);
    if (dropped > DOUBLE_FRACTION_BITS + 1)
        return (uint16_t)sign;

    /* The implicit one, and a carry out of the fraction, each add to the exponent. */
    uint64_t significand = (bits & (implicit_one - 1)) | implicit_one;
    uint64_t nudge = (UINT64_C(1) << (dropped - 1)) - 1 + (significand >> dropped & 1);
    uint64_t base = above_least < 0 ? 0 : (uint64_t)above_least << fraction_bits;
    return (uint16_t)(sign | (base + ((significand + nudge) >> dropped)));
}

double ir_half_value(gpuc_dtype dtype, uint16_t bits)
{
    if (dtype == GPUC_BF16)
        return ir_scalar_from_bits(GPUC_F32, (uint64_t)bits << 16).f;

    unsigned exponent = bits >> 10 & 0x1fU;
    unsigned fraction = bits & 0x3ffU;
    double size;

    if (exponent == 0x1f)
        size = fraction ? NAN : INFINITY;
    else if (exponent == 0)
        size = fraction * 0x1p-24;
    else
        size = (double)((uint64_t)(fraction | 0x400) << exponent) * 0x1p-25;
    return bits >> 15 ? -size : size;
}

double ir_integer_value(gpuc_dtype dtype, union ir_scalar integer)
{
    const uint64_t lost = 0x7ff; /* The most bits that a double may have no room for. */
    bool negative = dtype_is_signed(dtype) && integer.i < 0;
    uint64_t size = negative ? -integer.u : integer.u;

    if (size >> (DOUBLE_FRACTION_BITS + 1) && size & lost)
        size = (size & ~lost) | (lost + 1);
    return negative ? -(double)size : (double)size;
}

union ir_scalar ir_float_to_integer(gpuc_dtype dtype, double value)
{
    bool is_signed = dtype_is_signed(dtype);
    uint64_t most = UINT64_MAX >> (64 - 8 * dtype_bytes(dtype) + is_signed);
    int64_t least = is_signed ? -(int64_t)most - 1 : 0;

    if (isnan(value))
        return (union ir_scalar){ 0 };
    if (value >= (double)most)
        return (union ir_scalar){ .u = most };
    if (value <= (double)least)
        return (union ir_scalar){ .i = least };
    if (is_signed)
        return (union ir_scalar){ .i = (int64_t)value };
    return (union ir_scalar){ .u = (uint64_t)value };
}

static double round_step(gpuc_dtype dtype, double value)
{
    return dtype == GPUC_F64 ? value : (float)value;
}

double ir_floor_divide(gpuc_dtype dtype, double a, double b)
{
    if (b == 0)
        return a / b;

    double rest = fmod(a, b);
    double quotient = round_step(dtype, round_step(dtype, a - rest) / b);

    if (rest != 0 && (b < 0) != (rest < 0))
        quotient = round_step(dtype, quotient - 1);
    if (quotient == 0)
        return copysign(0, a / b);

    /* The quotient is a whole number but for rounding. */
    double whole = floor(quotient);
    return quotient - whole > 0.5 ? whole + 1 : whole;
}

double ir_remainder(double a, double b)
{
    double rest = fmod(a, b);

    if (rest == 0)
        return copysign(0, b);
    return (b < 0) != (rest < 0) ? rest + b : rest;
}
