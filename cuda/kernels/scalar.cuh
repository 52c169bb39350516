/* The element types on the device, their bits, and the casts between them. */
#pragma once

#include "kernels/plan.h"
#include "wire/float_format.h"

#define INLINE __device__ __forceinline__

using i8 = signed char;
using i16 = short;
using i32 = int;
using i64 = long long;
using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned int;
using u64 = unsigned long long;
using f32 = float;
using f64 = double;

/* Storage only: the toolkit's headers for these would take longer to compile than any kernel. */
struct f16 {
    u16 bits;
};
struct bf16 {
    u16 bits;
};

/* A float of one byte, which is only moved and cast. The generated source gives each its name. */
template <int EXPONENT_BITS, bool FINITE> struct quarter {
    u8 bits;

    static INLINE float_format format() { return { EXPONENT_BITS, 7 - EXPONENT_BITS, FINITE }; }
};

template <typename T> constexpr bool is_quarter = false;
template <int E, bool FINITE> constexpr bool is_quarter<quarter<E, FINITE>> = true;
template <typename A, typename B> constexpr bool is_same = false;
template <typename A> constexpr bool is_same<A, A> = true;
template <typename T> constexpr bool is_half = is_same<T, f16> || is_same<T, bf16>;
template <typename T> constexpr bool is_float = is_same<T, f32> || is_same<T, f64>;
template <typename T> constexpr bool is_signed = T(-1) < T(1);

template <int BYTES> struct unsigned_of;
template <> struct unsigned_of<1> {
    using type = u8;
};
template <> struct unsigned_of<2> {
    using type = u16;
};
template <> struct unsigned_of<4> {
    using type = u32;
};
template <> struct unsigned_of<8> {
    using type = u64;
};
template <> struct unsigned_of<16> {
    using type = unsigned __int128;
};
template <typename T> using bits_of = typename unsigned_of<sizeof(T)>::type;

template <typename T> INLINE T from_bits(u64 bits)
{
    if constexpr (is_same<T, bool>)
        return u8(bits) != 0;
    else if constexpr (is_half<T> || is_quarter<T>)
        return T{ bits_of<T>(bits) };
    else if constexpr (is_same<T, f32>)
        return __uint_as_float(u32(bits));
    else if constexpr (is_same<T, f64>)
        return __longlong_as_double(i64(bits));
    else
        return T(bits);
}

template <typename T> INLINE bits_of<T> to_bits(T x)
{
    if constexpr (is_half<T> || is_quarter<T>)
        return x.bits;
    else if constexpr (is_same<T, f32>)
        return __float_as_uint(x);
    else if constexpr (is_same<T, f64>)
        return u64(__double_as_longlong(x));
    else
        return bits_of<T>(x);
}

template <typename T> INLINE T highest()
{
    if constexpr (is_float<T>)
        return T(from_bits<f32>(0x7f800000));
    else
        return T(~0ull >> (64 - 8 * sizeof(T) + is_signed<T>));
}

template <typename T> INLINE T lowest()
{
    if constexpr (is_float<T>)
        return -highest<T>();
    else
        return is_signed<T> ? T(-i64(highest<T>()) - 1) : T(0);
}

/* A value in the type that it is computed in. */
template <typename T> INLINE T widen(T x)
{
    return x;
}

INLINE f32 widen(f16 x)
{
    f32 wide;

    asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(x.bits));
    return wide;
}

INLINE f32 widen(bf16 x)
{
    return from_bits<f32>(u32(x.bits) << 16);
}

template <typename Half> INLINE Half round_to_half(f32 x)
{
    Half half;

    if constexpr (is_same<Half, f16>) {
        asm("cvt.rn.f16.f32 %0, %1;" : "=h"(half.bits) : "f"(x));
    } else {
        u32 bits = to_bits(x);
        half.bits = x != x ? 0x7fc0 : u16((bits + 0x7fff + (bits >> 16 & 1)) >> 16);
    }
    return half;
}

/* An inexact value goes to its odd neighbour, so that rounding it again is as good as once. */
template <typename T> INLINE f32 round_to_odd(T x)
{
    auto odd = [](f32 below, f32 above) { return to_bits(below) & 1 ? below : above; };

    if constexpr (is_same<T, f32> || sizeof(T) <= 2)
        return f32(x);
    else if constexpr (is_same<T, f64>)
        return odd(__double2float_rd(x), __double2float_ru(x));
    else if constexpr (is_signed<T>)
        return odd(__ll2float_rd(x), __ll2float_ru(x));
    else
        return odd(__ull2float_rd(x), __ull2float_ru(x));
}

template <typename To, typename From> INLINE To saturate(From x)
{
    if (x >= From(highest<To>()))
        return highest<To>();
    if (x <= From(lowest<To>()))
        return lowest<To>();
    return x == x ? To(x) : To(0);
}

template <typename T> constexpr bool has_format = is_quarter<T> || is_half<T> || is_float<T>;

template <typename T> INLINE float_format format_of()
{
    if constexpr (is_quarter<T>)
        return T::format();
    else if constexpr (is_half<T>)
        return is_same<T, f16> ? float_format{ 5, 10 } : float_format{ 8, 7 };
    else
        return is_same<T, f32> ? float_format{ 8, 23 } : float_format{ 11, 52 };
}

/* Between any two floats, on their bits and by the code that the cpu backend runs. */
template <typename To, typename From> INLINE To recode(From x)
{
    return from_bits<To>(float_narrow(format_of<To>(), float_widen(format_of<From>(), to_bits(x))));
}

template <typename To, typename From> INLINE To cast(From x)
{
    if constexpr (is_same<To, From>)
        return x;
    else if constexpr (has_format<From> && has_format<To> && (is_quarter<From> || is_quarter<To>))
        return recode<To>(x);
    else if constexpr (is_quarter<From>)
        return cast<To>(recode<f32>(x));
    else if constexpr (is_quarter<To>)
        return recode<To>(round_to_odd(x));
    else if constexpr (is_half<From>)
        return cast<To>(widen(x));
    else if constexpr (is_half<To>)
        return round_to_half<To>(round_to_odd(x));
    else if constexpr (is_float<From> && !is_float<To> && !is_same<To, bool>)
        return saturate<To>(x);
    else
        return To(x);
}

template <typename T> INLINE T lesser(T a, T b)
{
    return b < a ? b : a;
}

INLINE u64 thread_in_grid()
{
    return u64(blockIdx.x) * blockDim.x + threadIdx.x;
}
