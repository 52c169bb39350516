/*
 * One element on the host, as the planner and the interpreter hold it. Most of this is inline, so
 * that a loop over one type loses the switches. Any thread.
 */
#pragma once

#include "wire/type.h"

/* A float of any width is `f`. A bool is 0 or 1, and an integer is extended to 64 bits. */
union ir_scalar {
    uint64_t u;
    int64_t i;
    double f;
};

/* For f16 and bf16. Rounds once, to nearest even. */
uint16_t ir_half_bits(gpuc_dtype dtype, double value);
double ir_half_value(gpuc_dtype dtype, uint16_t bits);

/* An integer as a double that rounds to a narrower float as the integer itself would. */
double ir_integer_value(gpuc_dtype dtype, union ir_scalar integer);

/* Truncates and saturates; NaN becomes 0. */
union ir_scalar ir_float_to_integer(gpuc_dtype dtype, double value);

/* Python's // and % on floats. Each step of the former is rounded to f32 unless `dtype` is f64. */
double ir_floor_divide(gpuc_dtype dtype, double a, double b);
double ir_remainder(double a, double b);

/* Bits past the type's width are ignored. */
static inline union ir_scalar ir_scalar_from_bits(gpuc_dtype dtype, uint64_t bits)
{
    union {
        uint32_t bits;
        float value;
    } single = { (uint32_t)bits };

    switch (dtype) {
    case GPUC_BOOL:
        return (union ir_scalar){ .u = (uint8_t)bits != 0 };
    case GPUC_I8:
        return (union ir_scalar){ .i = (int8_t)bits };
    case GPUC_I16:
        return (union ir_scalar){ .i = (int16_t)bits };
    case GPUC_I32:
        return (union ir_scalar){ .i = (int32_t)bits };
    case GPUC_U8:
        return (union ir_scalar){ .u = (uint8_t)bits };
    case GPUC_U16:
        return (union ir_scalar){ .u = (uint16_t)bits };
    case GPUC_U32:
        return (union ir_scalar){ .u = (uint32_t)bits };
    case GPUC_F16:
    case GPUC_BF16:
        return (union ir_scalar){ .f = ir_half_value(dtype, (uint16_t)bits) };
    case GPUC_F32:
        return (union ir_scalar){ .f = single.value };
    default:
        return (union ir_scalar){ .u = bits };
    }
}

/* Rounds a float, and wraps an integer. */
static inline uint64_t ir_scalar_to_bits(gpuc_dtype dtype, union ir_scalar scalar)
{
    union {
        float value;
        uint32_t bits;
    } single;

    switch (dtype) {
    case GPUC_BOOL:
        return scalar.u != 0;
    case GPUC_I8:
    case GPUC_U8:
        return (uint8_t)scalar.u;
    case GPUC_I16:
    case GPUC_U16:
        return (uint16_t)scalar.u;
    case GPUC_I32:
    case GPUC_U32:
        return (uint32_t)scalar.u;
    case GPUC_F16:
    case GPUC_BF16:
        return ir_half_bits(dtype, scalar.f);
    case GPUC_F32:
        single.value = (float)scalar.f;
        return single.bits;
    default:
        return scalar.u;
    }
}

/* IR_CAST, but for the rounding or wrapping that ir_scalar_to_bits then does. */
static inline union ir_scalar ir_scalar_convert(gpuc_dtype from, gpuc_dtype to,
                                                union ir_scalar scalar)
{
    if (dtype_is_float(from) == dtype_is_float(to))
        return scalar;
    if (to == GPUC_BOOL)
        return (union ir_scalar){ .u = scalar.f != 0 };
    if (dtype_is_float(from))
        return ir_float_to_integer(to, scalar.f);
    if (to != GPUC_F64)
        return (union ir_scalar){ .f = ir_integer_value(from, scalar) };
    return (union ir_scalar){ .f = from == GPUC_U64 ? (double)scalar.u : (double)scalar.i };
}
