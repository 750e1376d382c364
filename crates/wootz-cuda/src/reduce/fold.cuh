// What reductions and scans carry from one element to the next.
#pragma once
#include "element.cuh"

// A product of floats with its exponent apart, so that no order of multiplying overflows before the result does.
struct alignas(16) Scaled {
    f64 mantissa;
    i64 exponent;

    static DEVICE Scaled of(f64 value, i64 exponent) {
        int own;
        const f64 mantissa = frexp(value, &own);
        return {mantissa, exponent + own};
    }
};

struct FloatProduct {
    template <class Value> static DEVICE Value identity() {
        if constexpr (is_same<Value, Scaled>) return {1, 0};
        else return 1;
    }

    DEVICE Scaled operator()(Scaled a, Scaled b) const { return Scaled::of(a.mantissa * b.mantissa, a.exponent + b.exponent); }
};

// What is combined with each result, if it is present: an element, in the low bytes.
struct Init {
    u64 bits, present;
};

template <class Op, class Elem> using Partial = Choose<is_same<Op, FloatProduct>, Scaled, Acc<Elem>>;

template <class Op, class Elem> DEVICE Partial<Op, Elem> to_partial(Elem x) {
    if constexpr (is_same<Elem, Scaled>) return x;
    else if constexpr (!is_same<Op, FloatProduct>) return widen(x);
    // The narrower types leave room in an f64 for a product of two.
    else if constexpr (sizeof(Elem) < 8) return {widen(x), 0};
    else return Scaled::of(x, 0);
}

template <class Elem, class Value> DEVICE Elem from_partial(Value x) {
    if constexpr (is_same<Elem, Scaled>) return x;
    else if constexpr (is_same<Value, Scaled>) return narrow<Elem>(ldexp(x.mantissa, (int)max(min(x.exponent, 4096ll), -4096ll)));
    else return narrow<Elem>(x);
}
