// Softmax along rows that are held in the shared memory of a block, or of a CLUSTER. That has room for more
// blocks than the registers do, so some are always loading while others wait for their cluster.
//
// A block has up to `share` vectors of its row. Each thread reads back only the vectors that it copied.
// The elements before the first whole vector and after the last go to one thread each.
#include "softmax.cuh"
#include "stage.cuh"

constexpr int VEC = PER_VECTOR<T>, STEP = THREADS * VEC;
typedef Vec<T, VEC> Vector;

extern "C" __global__ void __launch_bounds__(THREADS)
softmax_long_rows(T* out, const T* first, const T* second, u32 len, u32 share, u32 ahead) {
    await_earlier_kernels();
    if constexpr (CLUSTER > 1) open_mailbox();
    extern __shared__ __align__(16) char shared[];
    const u32 rank = blockIdx.x % CLUSTER;
    const u64 row = (u64)(blockIdx.x / CLUSTER) * len;
    const Cut cut(first + row, len);
    const u32 from = rank * share * VEC, mine = threadIdx.x * VEC;
    const u32 count = from < cut.body ? min(cut.body - from, share * VEC) : 0;
    const u64 start = row + cut.head + from, edge = row + cut.edge(threadIdx.x);
    const bool has_edge = rank == 0 && cut.edge(threadIdx.x) < len;

    // The gradient of log-softmax sums dy alone, so y can wait in the cache.
    constexpr bool SECOND_HELD = GRAD && !LOG;
    // Exponentials replace the elements, where that loses nothing.
    constexpr bool KEEP_TERMS = !GRAD && !LOG && !is_half<T>;
    T *firsts = (T*)shared, *seconds = firsts + share * VEC;
#pragma unroll 4
    for (u32 at = mine; at < count; at += STEP) {
        start_copy(firsts + at, first + start + at);
        if constexpr (SECOND_HELD) start_copy(seconds + at, second + start + at);
        else if constexpr (GRAD) prefetch(second + start + at);
    }
    if (prefetches(ahead * CLUSTER) && count > 0) {
        prefetch(first + start + (u64)ahead * len, count);
        if constexpr (SECOND_HELD) prefetch(second + start + (u64)ahead * len, count);
    }
    const Real edge_a = widen(has_edge ? first[edge] : absent());
    const Real edge_b = GRAD && has_edge ? widen(second[edge]) : 0;
    finish_copies();

    Summary own = Summary::empty();
    if constexpr (!GRAD) {
        own.peak = edge_a;
#pragma unroll 4
        for (u32 at = mine; at < count; at += STEP) own.peak = Peak()(own.peak, highest(load<VEC>(firsts + at)));
        own.peak = warp_reduce(own.peak, Peak());
    }
    own.sum = own.term(edge_a, edge_b);
#pragma unroll 4
    for (u32 at = mine; at < count; at += STEP) {
        Vector a = load<VEC>(firsts + at);
        const Vector b = SECOND_HELD ? load<VEC>(seconds + at) : a;
#pragma unroll
        for (int e = 0; e < VEC; e++) {
            const Real term = own.term(widen(a[e]), widen(b[e]));
            own.sum += term;
            a[e] = narrow<T>(term);
        }
        if constexpr (KEEP_TERMS) store(firsts + at, a);
    }
    own.sum = warp_reduce(own.sum, Sum());

    const Finisher finish(own, merge_row<CLUSTER>(own, rank));
    const auto write = [&](u32 at, const Vector& b) {
        Vector a = load<VEC>(firsts + at);
#pragma unroll
        for (int e = 0; e < VEC; e++) a[e] = KEEP_TERMS ? narrow<T>(widen(a[e]) * finish.factor) : finish(widen(a[e]), widen(b[e]));
        store(out + start + at, a);
    };
    constexpr int BATCH = 4;
#pragma unroll 1
    for (u32 at = mine; at < count; at += BATCH * STEP) {
        Vector b[BATCH] = {};
#pragma unroll
        for (int i = 0; i < BATCH; i++) {
            if (GRAD && at + i * STEP < count) b[i] = load<VEC>((SECOND_HELD ? seconds : second + start) + at + i * STEP);
        }
#pragma unroll
        for (int i = 0; i < BATCH; i++) {
            if (at + i * STEP < count) write(at + i * STEP, b[i]);
        }
    }
    if (has_edge) out[edge] = finish(edge_a, edge_b);
}
