// Joins the splits of each query's keys into y and lse. LANES lanes take the splits of four elements in turn.
#include "attention/problem.cuh"

extern "C" __global__ __launch_bounds__(THREADS) void attention_merge(const Problem p, u32 rows, u32 splits) {
    await_earlier_kernels();
    constexpr u32 RUNS = ceil_div(WIDTH, 4);
    const u32 run = (blockIdx.x * THREADS + threadIdx.x) / LANES, member = threadIdx.x % LANES;
    const u32 row = min(run / RUNS, rows - 1), element = run % RUNS * 4;
    const Partial* partials = p.partials + (u64)row * splits;

    Real peak = least<Real>(), total = 0;
    Vec<Real, 4> sums = {};
    const auto rise_to = [&](Real higher) {
        const Real shrinkage = higher == peak ? 1 : exp(peak - higher);
        peak = higher, total *= shrinkage;
#pragma unroll
        for (u32 i = 0; i < 4; i++) sums[i] *= shrinkage;
    };
    for (u32 split = member; split < splits; split += LANES) {
        const Vec<Real, 4> terms = load<4>(partials[split].sums + element);
        const auto [own_peak, own_total] = load<2>(&partials[split].peak).at;
        if (own_total == 0) continue;
        rise_to(fmax(peak, own_peak));
        const Real weight = exp(own_peak - peak);
        total += weight * own_total;
#pragma unroll
        for (u32 i = 0; i < 4; i++) sums[i] += weight * terms[i];
    }
    rise_to(warp_reduce<LANES>(peak, Max()));
    total = warp_reduce<LANES>(total, Sum());
#pragma unroll
    for (u32 i = 0; i < 4; i++) sums[i] = warp_reduce<LANES>(sums[i], Sum());

    if (member > 0 || run / RUNS >= rows) return;
    T* y = p.results[1].at(row / p.queries / p.heads, row / p.queries % p.heads, row % p.queries);
#pragma unroll
    for (u32 i = 0; i < 4; i++) {
        if (element + i < WIDTH) y[element + i] = narrow<T>(total == 0 ? 0 : sums[i] / total);
    }
    if (element == 0) p.lse[row] = peak + log(total);
}
