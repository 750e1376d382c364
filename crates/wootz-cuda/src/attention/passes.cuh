// What each pass does between its products, and with its sums. A kernel's loop is:
//
//   multiply, weigh, rescale, narrow, accumulate; and at the end, finish.
//
// `weigh` touches only the products and `rescale` only the sums, so one step can be weighed while the last is summed.
#pragma once
#include "attention/mask.cuh"

// The softmax is online: the sums are relative to the greatest score so far, and shrink when it grows.
struct Forward : Matrices {
    OwnRows own;
    Real peaks[2] = {least<Real>(), least<Real>()}, totals[2] = {}, shrinkage[2];

    DEVICE Forward(const Problem& p, const Item& item) : own{p, item} {
#pragma unroll
        for (u32 half = 0; half < 2; half++) own.keys[half] = own.exists(half) ? p.visible(item.batch, own.token(half)) : Range{};
    }

    // Whether the scale can wait for the exponent, which takes a multiplication anyway.
    DEVICE bool is_scaled_late() const { return BIAS != ADDED && own.p.scale > (Real)1e-30; }
    DEVICE Real unit() const { return is_scaled_late() ? own.p.scale : 1; }

    DEVICE void weigh(const Step& step, const Mask& mask) {
        Scores& scores = products[0];
        if (!is_scaled_late()) own.scale_and_bias(step, mask, scores);
        if (mask.hides_any) mask.hide(scores, least<Real>());

        // A NaN is no peak. It spoils the total instead.
        Real higher[2] = {peaks[0], peaks[1]}, shifts[2], offsets[2];
        scores.each([&](Real score, u32 half, u32) { higher[half] = fmax(higher[half], score); });
        const Real factor = unit() * LOG2_E;
#pragma unroll
        for (u32 half = 0; half < 2; half++) {
            higher[half] = warp_reduce<4>(higher[half], [](Real a, Real b) { return fmax(a, b); });
            const Real base = higher[half] == least<Real>() ? 0 : higher[half];
            shrinkage[half] = power_of_two((peaks[half] - base) * factor);
            peaks[half] = higher[half];
            totals[half] *= shrinkage[half];
            // One multiply-add takes the peak off, as long as rounding its product is harmless.
            const bool is_moderate = is_half<T> && fabs(base * factor) < 512;
            shifts[half] = is_moderate ? 0 : base, offsets[half] = is_moderate ? base * factor : 0;
        }
        if (!is_half<T> || __any_sync(ALL_LANES, shifts[0] != 0 || shifts[1] != 0)) {
            scores.each([&](Real& score, u32 half, u32) { score -= shifts[half]; });
        }
        Real parts[2] = {};
        scores.each([&](Real& score, u32 half, u32) { parts[half] += score = power_of_two(fma(score, factor, -offsets[half])); });
        totals[0] += parts[0], totals[1] += parts[1];
    }

    DEVICE void rescale() {
        sums[1].each([&](Real& sum, u32 half, u32) { sum *= shrinkage[half]; });
    }

    DEVICE void finish() {
#pragma unroll
        for (u32 half = 0; half < 2; half++) totals[half] = warp_reduce<4>(totals[half], Sum()), peaks[half] *= unit();
        if constexpr (SPLIT) return store_partials();
        const Real inverses[2] = {1 / totals[0], 1 / totals[1]};
        sums[1].each([&](Real& sum, u32 half, u32) { sum = totals[half] == 0 ? 0 : sum * inverses[half]; });
        own.store(1, sums[1]);
        const u32 half = lane_index() % 2;
        const Real lse = (half ? peaks[1] : peaks[0]) + log(half ? totals[1] : totals[0]);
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
    Record records[2] = {};  // if the rows are queries

    DEVICE Gradient(const Problem& p, const Item& item) : own{p, item} {
#pragma unroll
        for (u32 half = 0; half < 2 && !ROWS_ARE_KEYS; half++) {
            if (own.exists(half)) records[half] = p.records[own.index(half)];
            own.keys[half] = records[half].keys;
        }
    }

    DEVICE void weigh(const Step& step, const Mask& mask) {
        if (!FUSED_EXPONENT) own.scale_and_bias(step, mask, products[0]);
        const Real factor = own.p.scale * LOG2_E;
        products[0].each([&](Real& score, u32 half, u32 entry) {
            const Vec<Real, 2> own = {records[half].lse, records[half].delta};
            const auto [lse, delta] = (ROWS_ARE_KEYS ? load<2>(&step.records[own_column(entry)].lse) : own).at;
            score = power_of_two(FUSED_EXPONENT ? fma(score, factor, -lse) : (score - lse) * LOG2_E);
            if (PASS != DV) products[1](half, entry) = score * (products[1](half, entry) - delta);
        });
        if (mask.hides_any) each_result([&](u32 i) { mask.hide(products[1 - i], 0); });
    }

    DEVICE void rescale() {}

    DEVICE void finish() {
        sums[0].each([&](Real& sum, u32, u32) { sum *= own.p.scale; });
        each_result([&](u32 i) { own.store(i, sums[i]); });
    }
};

typedef Choose<PASS == Y, Forward, Gradient> ThisPass;
