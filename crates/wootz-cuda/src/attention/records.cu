// Writes each query's record for the gradient, from y and dy, which are given as the rows. LANES lanes share a query.
// SPARE empty records follow, for the tiles that reach past the last query.
#include "attention/problem.cuh"

// `inner` is the count of whichever lie closer together, the heads or the queries. `outer` is that of the others.
extern "C" __global__ __launch_bounds__(THREADS) void attention_records(
    const Problem p, u64 count, const WideDivisor inner, const WideDivisor outer, u32 heads_are_inner) {
    await_earlier_kernels();
    const u64 place = ((u64)blockIdx.x * THREADS + threadIdx.x) / LANES, line = min(place, count - 1) / inner;
    const u32 minor = min(place, count - 1) - line * inner.value, major = line % outer, batch = line / outer;
    const u32 head = heads_are_inner ? minor : major, query = heads_are_inner ? major : minor;
    const u64 index = p.index(batch, head, query);
    const Real lse = p.lse[index];

    const T *y = p.rows[0].at(batch, head, query), *dy = p.rows[1].at(batch, head, query);
    Real delta = 0;
#pragma unroll
    for (u32 first = 0; first < WIDTH; first += LANES * VECTOR) {
        const u32 element = first + threadIdx.x % LANES * VECTOR;
        if (element >= WIDTH) break;
        const Vec<T, VECTOR> a = load<VECTOR>(y + element), b = load<VECTOR>(dy + element);
#pragma unroll
        for (u32 i = 0; i < VECTOR; i++) delta += widen(a[i]) * widen(b[i]);
    }
    const Range keys = p.visible(batch, query);
    delta = warp_reduce<LANES>(delta, Sum());
    if (threadIdx.x % LANES > 0) return;
    if (place >= count) {
        if (place < count + SPARE) p.records[place] = {};
        return;
    }
    p.records[index] = lse == least<Real>() ? Record{} : Record{FUSED_EXPONENT ? lse * LOG2_E : lse, delta, keys};
}
