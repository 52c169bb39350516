/* The operations of ir/ops.def, by name, on widened values. Floats use libm where it has one. */
#pragma once

#include "ir/philox.h"
#include "kernels/scalar.cuh"

/* Integers are computed unsigned, where overflow is defined. */
template <typename T> INLINE auto wrapping(T x)
{
    if constexpr (is_float<T>)
        return x;
    else if constexpr (sizeof(T) == 8)
        return u64(x);
    else
        return u32(x);
}

#define BINARY(name, Result, expression)                    \
    template <typename T> INLINE Result op_##name(T a, T b) \
    {                                                       \
        return Result(expression);                          \
    }
#define UNARY(name, Result, expression)                \
    template <typename T> INLINE Result op_##name(T a) \
    {                                                  \
        return Result(expression);                     \
    }

// clang-format off
BINARY(add,           T,    wrapping(a) + wrapping(b))
BINARY(subtract,      T,    wrapping(a) - wrapping(b))
BINARY(multiply,      T,    wrapping(a) * wrapping(b))
BINARY(divide,        T,    a / b)
BINARY(bitwise_and,   T,    a & b)
BINARY(bitwise_or,    T,    a | b)
BINARY(bitwise_xor,   T,    a ^ b)
BINARY(left_shift,    T,    u64(b) < 8 * sizeof(T) ? wrapping(a) << b : 0)
BINARY(right_shift,   T,    u64(b) < 8 * sizeof(T) ? a >> b : a < T(0) ? T(-1) : T(0))
BINARY(minimum,       T,    a < b || a != a ? a : b)
BINARY(maximum,       T,    a > b || a != a ? a : b)
BINARY(random,        T,    philox_word(a, b))
BINARY(equal,         bool, a == b)
BINARY(not_equal,     bool, a != b)
BINARY(less,          bool, a < b)
BINARY(less_equal,    bool, a <= b)
BINARY(greater,       bool, a > b)
BINARY(greater_equal, bool, a >= b)
UNARY(negative,       T,    -wrapping(a))
UNARY(invert,         T,    (is_same<T, bool> ? !a : ~wrapping(a)))
UNARY(abs,            T,    a < T(0) ? op_negative(a) : a)
UNARY(sign,           T,    a > T(0) ? T(1) : a < T(0) ? T(-1) : a == a ? T(0) : a)
UNARY(isnan,          bool, a != a)
UNARY(isfinite,       bool, fabs(a) < highest<T>())
// clang-format on

/* Whether a truncating division's remainder has the wrong sign for a flooring one. */
template <typename T> INLINE bool overshoots(T remainder, T divisor)
{
    return remainder != T(0) && (remainder < T(0)) != (divisor < T(0));
}

/* These take hundreds of instructions on floats, so inlining many would be slow to compile. */
#define CALLED __device__ __noinline__

template <typename T> CALLED T op_remainder(T a, T b)
{
    T remainder;

    if constexpr (is_float<T>) {
        remainder = fmod(a, b);
        if (remainder == 0)
            return copysign(T(0), b);
    } else {
        if (b == 0 || (is_signed<T> && b == T(-1)))
            return 0;
        remainder = T(a % b);
    }
    return overshoots(remainder, b) ? T(remainder + b) : remainder;
}

template <typename T> CALLED T op_floor_divide(T a, T b)
{
    if constexpr (is_float<T>) {
        if (b == 0)
            return a / b;

        /* Take the remainder out first: a / b itself may round up to a whole number. */
        T remainder = fmod(a, b);
        T quotient = (a - remainder) / b - T(overshoots(remainder, b));
        if (quotient == 0)
            return copysign(T(0), a / b);

        T whole = floor(quotient);
        return quotient - whole > T(0.5) ? whole + 1 : whole;
    } else {
        if (b == 0)
            return 0;
        if (is_signed<T> && b == T(-1))
            return op_negative(a);
        return T(a / b - overshoots(T(a % b), b));
    }
}

template <typename T> CALLED T op_power(T base, T exponent)
{
    return pow(base, exponent);
}

/* For an operation that can fail: the address of the stage's report, and what to store there. */
struct fault_site {
    u64 report, code;

    INLINE int raise() const
    {
        *(volatile u64 *)report = code;
        return 0;
    }
};

template <typename T> INLINE T op_power(T base, T exponent, fault_site negative)
{
    if (exponent < T(0))
        return T(negative.raise());

    T power = 1;
    for (; exponent; exponent >>= 1) {
        if (exponent & 1)
            power = op_multiply(power, base);
        base = op_multiply(base, base);
    }
    return power;
}

template <typename T> INLINE i64 op_index(T index, i64 length, fault_site out_of_range)
{
    u64 from_start = u64(index) + (index < T(0) ? u64(length) : 0);

    return from_start < u64(length) ? i64(from_start) : out_of_range.raise();
}
