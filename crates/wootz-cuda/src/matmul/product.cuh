// The arithmetic of matrix products, over real and complex elements.
#pragma once
#include "block.cuh"

struct alignas(4) c32 { f16 re, im; };
struct alignas(8) c64 { f32 re, im; };

DEVICE c64 operator+(c64 a, c64 b) { return {a.re + b.re, a.im + b.im}; }
DEVICE c64 operator*(c64 a, c64 b) { return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re}; }

template <class Element> constexpr bool is_complex = is_same<Element, c32> || is_same<Element, c64>;

// The type that elements are multiplied and added in.
template <class Element> using Number = Choose<is_complex<Element>, c64, Choose<is_same<Element, f64>, f64, f32>>;

template <bool Conjugate = false, class Element> DEVICE Number<Element> number(Element x) {
    if constexpr (is_complex<Element>) return {widen(x.re), Conjugate ? -widen(x.im) : widen(x.im)};
    else return widen(x);
}

template <class Element, class Value> DEVICE Element element(Value x) {
    if constexpr (!is_complex<Element>) return narrow<Element>(x);
    else if constexpr (!is_complex<Value>) return element<Element>(c64{x, 0});
    else return {narrow<decltype(Element::re)>(x.re), narrow<decltype(Element::re)>(x.im)};
}

struct Add {
    template <class Value> DEVICE Value operator()(Value a, Value b) const { return a + b; }
};

// Where each product's two factors start (mod.rs).
struct Batches {
    u64 count;
    WideDivisor inner;
    u64 strides[2][2];

    // Unless Outer, there is only the inner axis.
    template <bool Outer> DEVICE u64 start(int factor, u64 product) const {
        const u64 outer = Outer ? product / inner : 0;
        return outer * strides[factor][0] + (product - outer * inner.value) * strides[factor][1];
    }
};
