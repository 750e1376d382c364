// The functions that generated statements call (program/mod.rs).
#pragma once
#include "hopper.cuh"

template <int Count> struct Scalars { u64 bits[Count > 0 ? Count : 1]; };

// Rust's `as`. The hardware saturates, but what it gives for NaN depends on the types.
template <class To, class From> DEVICE To convert(From x) {
    if constexpr (is_float<From> && !is_float<To>) {
        if (x != x) return 0;
        if (x >= (From)greatest<To>()) return greatest<To>();
        if (x <= (From)least<To>()) return least<To>();
    }
    return (To)x;
}

// Converting a pair to bf16 runs at several times the rate of converting one, and leaves the bits where an f32 has them.
template <class Half> DEVICE f32 round_to(f32 x) {
#if __CUDA_ARCH__ >= 800
    if constexpr (is_same<Half, bf16>) return __uint_as_float(pack<bf16>(0, x));
    else
#endif
        return widen(narrow<Half>(x));
}

template <class Value> DEVICE Value negate(Value x) {
    if constexpr (is_float<Value>) return -x;
    else return (Value)(0 - (Bits<Value>)x);
}

template <class Value> DEVICE Value absolute(Value x) {
    if constexpr (is_float<Value>) return fabs(x);
    else return is_signed_integer<Value> && (i64)x < 0 ? negate(x) : x;
}

template <class Value> DEVICE Value subtract(Value a, Value b) {
    if constexpr (is_float<Value>) return a - b;
    else return (Value)((Bits<Value>)a - (Bits<Value>)b);
}

template <class Value> DEVICE Value divide(Value a, Value b) {
    if constexpr (is_float<Value>) return a / b;
    else return b == 0 ? 0 : is_signed_integer<Value> && b == (Value)-1 ? negate(a) : a / b;
}

template <class Value> DEVICE Value modulo(Value a, Value b) {
    if constexpr (is_float<Value>) return fmod(a, b);
    else return b == 0 || (is_signed_integer<Value> && b == (Value)-1) ? 0 : a % b;
}

template <class Value> DEVICE Value power(Value base, Value exponent) {
    if constexpr (is_float<Value>) return pow(base, exponent);
    else {
        Bits<Value> result = 1, square = base;
        for (Bits<Value> left = exponent; left != 0; left >>= 1, square *= square) result *= left & 1 ? square : 1;
        return result;
    }
}

template <class Value> DEVICE Value mul_no_nan(Value a, Value b) { return a == 0 ? 0 : a * b; }

// The logistic function, from the exponential of minus its argument's size, which cannot overflow.
template <class Value> DEVICE Value logistic(Value small, bool is_negative) {
    Value upper;
    if constexpr (is_same<Value, f32>) asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(upper) : "f"(1 + small));
    else upper = 1 / (1 + small);
    return is_negative ? small * upper : upper;
}

template <class Value> DEVICE Value sigmoid(Value x) { return logistic(exp(-fabs(x)), x < 0); }

// The change of base goes into the cubic's coefficients, which have to be rounded anyway. Where the power overflows,
// below -10 in f32, the result would have been under 1e-36.
template <class Value> DEVICE Value gelu(Value x) {
    constexpr f64 LINEAR = 1.5957691216057308 * 1.4426950408889634, CUBIC = 0.044715 * LINEAR;
    Value power = x * fma((Value)-CUBIC, x * x, (Value)-LINEAR);
    if constexpr (is_same<Value, f32>) asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(power));
    else power = exp2(power);
    return x * logistic(power, false);
}

// CUDA's `log10` does not promise whole numbers for the powers of 10.
template <class Value> DEVICE Value decimal_log(Value x) {
    const Value near = log10(x), whole = rint(near);
    if (!(fabs(near - whole) < (Value)1e-5 && whole >= 0 && whole <= (sizeof(Value) == 4 ? 10 : 22))) return near;
    Value exact = 1;
#pragma unroll 1
    for (int left = whole; left > 0; left--) exact *= 10;
    return x == exact ? whole : near;
}

template <class Value> DEVICE Value shift_left(Value a, Value by) { return (Value)((Bits<Value>)a << by); }

DEVICE u64 threefry(u64 key, u64 counter) {
    const u32 keys[3] = {(u32)key, (u32)(key >> 32), (u32)key ^ (u32)(key >> 32) ^ 0x1bd11bdau};
    constexpr int rotations[8] = {13, 15, 26, 6, 17, 29, 16, 24};
    u32 low = (u32)counter + keys[0], high = (u32)(counter >> 32) + keys[1];
#pragma unroll
    for (int round = 0; round < 20; round++) {
        low += high;
        high = __funnelshift_l(high, high, rotations[round % 8]) ^ low;
        if (round % 4 == 3) {
            const int injection = round / 4 + 1;
            low += keys[injection % 3];
            high += keys[(injection + 1) % 3] + injection;
        }
    }
    return (u64)high << 32 | low;
}
