// The arithmetic that every softmax kernel shares. Defines: T, LOG, GRAD.
// `first` is an element of x, or of dy for a gradient; `second` is an element of y.
#pragma once
#include "block.cuh"
#include "cluster.cuh"

typedef Acc<T> Real;

// What a launch does: all the work, or one of the two passes over lines that are cut into pieces.
enum Stage { Whole, Summarise, Finish };

// The fast form's error is far below the rounding of a half-precision result.
DEVICE Real exponential(Real x) {
    if constexpr (is_half<T>) {
        f32 power;
        asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"((f32)x * 1.44269504f));
        return power;
    } else {
        return exp(x);
    }
}

// Ignores NaN, which reaches the result through the sum.
struct Peak {
    DEVICE Real operator()(Real a, Real b) const { return fmax(a, b); }
};

// The peak of a vector. Halves are compared in pairs, as they are.
template <int Count> DEVICE Real highest(const Vec<T, Count>& values) {
#if __CUDA_ARCH__ >= 800
    if constexpr (is_half<T> && Count > 2) {
        const auto words = bit_cast<Vec<u32, Count / 2>>(values);
        u32 pair = words[0];
#pragma unroll
        for (int i = 1; i < Count / 2; i++) {
            if constexpr (is_same<T, f16>) asm("max.f16x2 %0, %0, %1;" : "+r"(pair) : "r"(words[i]));
            else asm("max.bf16x2 %0, %0, %1;" : "+r"(pair) : "r"(words[i]));
        }
        return Peak()(widen(from_bits<T>(pair)), widen(from_bits<T>(pair >> 16)));
    }
#endif
    Real peak = widen(values[0]);
#pragma unroll
    for (int i = 1; i < Count; i++) peak = Peak()(peak, widen(values[i]));
    return peak;
}

DEVICE void prefetch(const T* global) { asm volatile("prefetch.global.L2 [%0];" :: "l"(global)); }

// What is subtracted before exponentiating. A stretch of only -inf must add zero to its line, not NaN.
DEVICE Real base(Real peak) { return peak == least<Real>() ? 0 : peak; }

// Stands in for `first` beyond the end of a line.
DEVICE T absent() { return narrow<T>(GRAD ? 0 : least<Real>()); }

// A stretch of a line: its maximum and the sum of its terms. Gradients have only the sum.
struct alignas(2 * sizeof(Real)) Summary {
    Real peak, sum;

    static DEVICE Summary empty() { return {least<Real>(), 0}; }

    DEVICE Real term(Real first, Real second) const {
        if constexpr (GRAD) return LOG ? first : first * second;
        else return exponential(first - base(peak));
    }

    // What the terms are multiplied by when the maximum rises to `higher`.
    DEVICE Real rescale(Real higher) const { return GRAD ? 1 : exponential(peak - base(higher)); }
};

// Merges the summaries `get(i)` for i = `from`, `from + step`... below `count`, and those of the other
// threads in a group of `Group`.
template <int Group, class Get> DEVICE Summary merge(u32 from, u32 step, u32 count, Get get) {
    Summary total = Summary::empty();
    if constexpr (!GRAD) {
#pragma unroll 4
        for (u32 i = from; i < count; i += step) total.peak = Peak()(total.peak, get(i).peak);
        total.peak = block_reduce<Group>(total.peak, Peak());
    }
#pragma unroll 4
    for (u32 i = from; i < count; i += step) total.sum += get(i).sum * get(i).rescale(total.peak);
    total.sum = block_reduce<Group>(total.sum, Sum());
    return total;
}

// Turns the elements of a stretch into results, once its whole line is known.
struct Finisher {
    Summary own;
    Real peak, factor;

    DEVICE Finisher(Summary own, Summary line) : own(own), peak(line.peak) {
        factor = GRAD ? line.sum : LOG ? log(line.sum) : own.rescale(line.peak) / line.sum;
    }

    DEVICE T operator()(Real first, Real second) const {
        if constexpr (GRAD) return narrow<T>(LOG ? first - exponential(second) * factor : second * (first - factor));
        else return narrow<T>(LOG ? first - peak - factor : own.term(first, second) * factor);
    }
};

DEVICE Mailbox& mailbox() {
    __shared__ Mailbox mailbox;
    return mailbox;
}

// Every block of a cluster starts with this.
DEVICE void open_mailbox() {
    if (threadIdx.x == 0) mailbox().open();
    cluster_announce();
}

// Gives every thread the merger of the summaries of all the warps in its block, or cluster.
template <int Cluster> DEVICE Summary merge_row(Summary own, u32 rank) {
    __shared__ Summary of_warp[Cluster * 32];
    const u32 warps = blockDim.x / 32;
    if constexpr (Cluster > 1) {
        cluster_await();
        if (lane_index() < Cluster) mailbox().deliver(&of_warp[rank * warps + warp_index()], lane_index(), own);
        mailbox().await(Cluster * warps * sizeof(Summary));
    } else {
        if (lane_index() == 0) of_warp[warp_index()] = own;
        __syncthreads();
    }
    return merge<32>(lane_index(), 32, Cluster * warps, [&](u32 i) { return of_warp[i]; });
}
