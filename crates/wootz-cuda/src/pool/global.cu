// Pooling over whole planes, or if GRAD its gradient. GROUP threads, at least 16, share a plane.
// Vectors of x lie at multiples of their length from its start, whether or not that is ALIGNED.
#include "pool.cuh"
#include "stage.cuh"

constexpr int VEC = PER_VECTOR<T>;

extern "C" __global__ void __launch_bounds__(THREADS)
pool_global(T* out, const T* x, const T* dy, u64 planes, u32 len) {
    await_earlier_kernels();
    const u64 plane = ((u64)blockIdx.x * THREADS + threadIdx.x) / GROUP;
    const u32 member = threadIdx.x % GROUP, count = plane < planes ? len : 0;
    Real total = Fold::identity<Real>();
    Candidate<u32> best = Candidate<u32>::none();
    if constexpr (IS_MAX || !GRAD) {
        const Cut cut((const T*)(plane * len * sizeof(T)), count);
        x += plane * len;
        if (cut.edge(member) < count) best = {total = widen(x[cut.edge(member)]), cut.edge(member)};
#pragma unroll 4
        for (u32 at = cut.head + member * VEC; at < cut.head + cut.body; at += GROUP * VEC) {
            const Vec<T, VEC> values = bit_cast<Vec<T, VEC>>(load_packed<VEC, ALIGNED>(x + at));
            Real of_vector = widen(values[0]);
#pragma unroll
            for (int e = 1; e < VEC; e++) of_vector = Fold()(of_vector, widen(values[e]));
            total = Fold()(total, of_vector);
            best = Winner()(best, {of_vector, at});
        }
    }
    if constexpr (!GRAD) {
        total = block_reduce<GROUP>(total, Fold());
        if (member == 0 && count > 0) out[plane] = narrow<T>(IS_MAX ? total : total / len);
    } else {
        if constexpr (IS_MAX) best = block_reduce<GROUP>(best, Winner());
        if (count == 0) return;
        // So far the winner is known only to within its vector.
        while (IS_MAX && widen(x[best.tap]) != best.value && widen(x[best.tap]) == widen(x[best.tap])) best.tap++;
        const T share = IS_MAX ? dy[plane] : narrow<T>(widen(dy[plane]) / len);
        const auto gradient = [&](u32 at) { return !IS_MAX || at == best.tap ? share : T{}; };
        out += plane * len;
        const Cut cut(out, count);
        if (cut.edge(member) < count) out[cut.edge(member)] = gradient(cut.edge(member));
        for (u32 at = cut.head + member * VEC; at < cut.head + cut.body; at += GROUP * VEC) {
            Vec<T, VEC> values;
#pragma unroll
            for (int e = 0; e < VEC; e++) values[e] = gradient(at + e);
            store(out + at, values);
        }
    }
}
