// What each pass does between its products, and with its sums. A kernel's loop is:
//
//   multiply, weigh, rescale, narrow, accumulate; and at the end, finish.
//
// `weigh` touches only the products and `rescale` only the sums, so one step can be weighed while the last is summed.
#pragma once
#include "attention/mask.cuh"

// Half precision can have the quick forms.
DEVICE Real reciprocal(Real x) { return is_half<T> ? __fdividef(1, x) : 1 / x; }
DEVICE Real logarithm(Real x) { return is_half<T> ? __logf(x) : log(x); }

// Of a lane's entries in each of its rows. Four chains of comparisons run side by side.
DEVICE Vec<Real, 2> highest_of(Scores& scores) {
    Fragment<8> highest;
    scores.each([&](Real score, u32 half, u32 entry) { highest(half, entry % 2) = entry < 2 ? score : fmax(highest(half, entry % 2), score); });
    return {fmax(highest(0, 0), highest(0, 1)), fmax(highest(1, 0), highest(1, 1))};
}

// The softmax is online: the sums are relative to a peak, and shrink when that rises. In half precision it stays until
// a score has twice its weight, so most steps have nothing to shrink. More slack is quicker, but a row's one large
// weight is then no longer exactly 1: with 64 times, the worst error was 1.8 times FlashAttention's.
struct Forward : Matrices {
    OwnRows own;
    Real peaks[2] = {least<Real>(), least<Real>()}, totals[2] = {};
    Real offsets[2] = {}, shrinkage[2];
    bool has_risen, needs_shift = !is_half<T>;  // in the whole warp

    DEVICE Forward(const OwnRows& own) : own(own) {}

    DEVICE Real unit() const { return own.can_scale_late() ? own.p.scale : 1; }

    DEVICE void weigh(const Step& step, const Mask& mask) {
        Scores& scores = products[0];
        if (!own.can_scale_late()) own.scale_and_bias(step, mask, scores);
        mask.hide(scores, least<Real>());

        // A NaN is no peak. It spoils the total instead.
        const Real factor = unit() * LOG2_E, slack = is_half<T> ? reciprocal(factor) : 0;
        const Vec<Real, 2> highest = highest_of(scores);
        has_risen = __any_sync(ALL_LANES, highest[0] > peaks[0] + slack || highest[1] > peaks[1] + slack);
        if (has_risen) rise(highest, factor, slack);
        if (needs_shift) {
            const Real shifts[2] = {shift(0, factor), shift(1, factor)};
            scores.each([&](Real& score, u32 half, u32) { score -= shifts[half]; });
        }
        Real parts[2] = {};
        scores.each([&](Real& score, u32 half, u32) { parts[half] += score = power_of_two(fma(score, factor, -offsets[half])); });
        totals[0] += parts[0], totals[1] += parts[1];
    }

    // One multiply-add takes a peak off, as long as rounding its product is harmless. Any other is subtracted first.
    DEVICE Real base(u32 half) const { return peaks[half] == least<Real>() ? 0 : peaks[half]; }
    DEVICE Real shift(u32 half, Real factor) const { return is_half<T> & fabs(base(half) * factor) < 512 ? 0 : base(half); }

    DEVICE void rise(Vec<Real, 2> highest, Real factor, Real slack) {
        highest = warp_reduce<4>(highest, [](Vec<Real, 2> a, Vec<Real, 2> b) { return Vec<Real, 2>{fmax(a[0], b[0]), fmax(a[1], b[1])}; });
#pragma unroll
        for (u32 half = 0; half < 2; half++) {
            const Real before = peaks[half];
            peaks[half] = highest[half] > before + slack ? highest[half] : before;
            shrinkage[half] = power_of_two((before - base(half)) * factor);
            totals[half] *= shrinkage[half];
            if (is_half<T>) offsets[half] = (base(half) - shift(half, factor)) * factor;
        }
        if (is_half<T>) needs_shift = __any_sync(ALL_LANES, shift(0, factor) != 0 | shift(1, factor) != 0);
    }

    DEVICE void rescale() {
        if (has_risen) sums[1].each([&](Real& sum, u32 half, u32) { sum *= shrinkage[half]; });
    }

    DEVICE void finish() {
#pragma unroll
        for (u32 half = 0; half < 2; half++) totals[half] = warp_reduce<4>(totals[half], Sum()), peaks[half] *= unit();
        if constexpr (SPLIT) return store_partials();
        const Real inverses[2] = {reciprocal(totals[0]), reciprocal(totals[1])};
        sums[1].each([&](Real& sum, u32 half, u32) { sum *= inverses[half]; });
        if (__any_sync(ALL_LANES, totals[0] == 0 || totals[1] == 0)) {
            sums[1].each([&](Real& sum, u32 half, u32) { sum = totals[half] == 0 ? 0 : sum; });
        }
        own.store(1, sums[1]);
        const u32 half = lane_index() % 2;
        const Real lse = (half ? peaks[1] : peaks[0]) + logarithm(half ? totals[1] : totals[0]);
        if (lane_index() % 4 < 2 && own.exists(half)) own.p.lse[own.index(half)] = lse;
    }

    DEVICE void store_partials() {
#pragma unroll
        for (u32 half = 0; half < 2; half++) {
            if (!own.exists(half)) continue;
            Partial& partial = own.p.partials[own.index(half) * gridDim.y + blockIdx.y];
#pragma unroll
            for (u32 entry = 0; entry < Sums::ENTRIES; entry += 2) {
                store(partial.sums + own_column(entry), Vec<Real, 2>{sums[1](half, entry), sums[1](half, entry + 1)});
            }
            if (lane_index() % 4 == 0) partial.peak = peaks[half], partial.total = totals[half];
        }
    }
};

// The probabilities come from the forward pass's log-sum-exp. The gradient of a score is p (dp - delta).
struct Gradient : Matrices {
    OwnRows own;

    DEVICE Gradient(const OwnRows& own) : own(own) {}

    DEVICE void weigh(const Step& step, const Mask& mask) {
        const bool is_scaled_late = FUSED_EXPONENT && own.can_scale_late();
        if (!is_scaled_late) own.scale_and_bias(step, mask, products[0]);
        mask.hide(products[0], least<Real>());
        const Real factor = (is_scaled_late ? own.p.scale : 1) * LOG2_E;
        products[0].each([&](Real& p, u32 half, u32 entry) {
            const Vec<Real, 2> of_row = {own.records[half].lse, own.records[half].delta};
            const auto [lse, delta] = (ROWS_ARE_KEYS ? load<2>(&step.records[own_column(entry)].lse) : of_row).at;
            p = power_of_two(FUSED_EXPONENT ? fma(p, factor, -lse) : (p - lse) * LOG2_E);
            if (PASS != DV) products[1](half, entry) = p * (products[1](half, entry) - delta);
        });
        // A hidden pair's are now zeros, unless a NaN came in. hopper.cu leaves that to be repaired.
        if (ENGINE != WGMMA) each_result([&](u32 i) { mask.hide(products[1 - i], 0); });
    }

    DEVICE void rescale() {}

    DEVICE void finish() {
        sums[0].each([&](Real& sum, u32, u32) { sum *= own.p.scale; });
        each_result([&](u32 i) { own.store(i, sums[i]); });
    }
};

typedef Choose<PASS == Y, Forward, Gradient> ThisPass;
