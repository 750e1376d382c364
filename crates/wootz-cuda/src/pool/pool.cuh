// What the pooling kernels share. Defines: T, KIND.
#pragma once
#include "block.cuh"

typedef Acc<T> Real;
enum class Kind { Max, Mean, MeanInside };
constexpr bool IS_MAX = Kind::KIND == Kind::Max;

// How the taps of a window combine.
typedef Choose<IS_MAX, Max, Sum> Fold;

// A tap that may receive a window's gradient.
template <class Index> struct Candidate {
    Real value;
    Index tap;

    static DEVICE Candidate none() { return {least<Real>(), ~(Index)0}; }
};

// The first NaN, or else the first maximum.
struct Winner {
    template <class Index> DEVICE Candidate<Index> operator()(Candidate<Index> a, Candidate<Index> b) const {
        const bool a_nan = a.value != a.value, b_nan = b.value != b.value;
        const bool tie = a.value == b.value || (a_nan && b_nan);
        return (tie ? a.tap < b.tap : a_nan || a.value > b.value) ? a : b;
    }
};
