// The forms of arithmetic that only row programs have (rounding.rs).
#pragma once
#include "element.cuh"

// A sum that is never fused with a product.
DEVICE f32 unfused_sum(f32 a, f32 b) { return __fadd_rn(a, b); }
DEVICE f64 unfused_sum(f64 a, f64 b) { return __dadd_rn(a, b); }

// True if any of the values is NaN, and seldom otherwise. A fold has often made the same sum.
template <class Real, int Count> DEVICE bool may_have_nan(const Real (&values)[Count]) {
    Real sum = values[0];
#pragma unroll
    for (int i = 1; i < Count; i++) sum += values[i];
    return sum != sum;
}

template <class... Arrays> DEVICE bool any_may_have_nan(const Arrays&... arrays) { return __builtin_expect((may_have_nan(arrays) | ...), false); }

// Squaring reaches the subnormal numbers, which the hardware's exponential does not.
DEVICE f32 coarse_exp(f32 x) {
    f32 root;
    asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(root) : "f"(x * (1.44269504f / 2)));
    return root * root;
}

// Division by one of a row's values, as a product and a step that corrects its rounding.
template <class Real> struct Reciprocal {
    Real scale, divisor, inverse;

    // Both numbers are scaled where the inverse would leave the normal range.
    DEVICE void set(Real by) {
        constexpr Real LARGE = sizeof(Real) == 4 ? 0x1p100 : 0x1p1000, SHIFT = sizeof(Real) == 4 ? 0x1p64 : 0x1p128;
        scale = fabs(by) < 1 / LARGE ? SHIFT : fabs(by) > LARGE ? 1 / SHIFT : 1;
        divisor = by * scale;
        inverse = 1 / divisor;
    }

    DEVICE Real coarse_times(Real x) const { return x * scale * inverse; }

    // The correction would turn an infinity into NaN, and lose the sign of a zero.
    DEVICE Real times(Real x) const {
        const Real scaled = x * scale, rough = scaled * inverse;
        const Real corrected = fma(fma(-divisor, rough, scaled), inverse, rough);
        return corrected < rough || corrected > rough ? corrected : rough;
    }
};
