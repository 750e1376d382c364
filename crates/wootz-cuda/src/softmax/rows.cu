// Softmax along contiguous rows, which are held in registers.
//
// Each of LANES neighbouring threads holds ITEMS vectors of VEC elements. Without WIDE that is a whole row.
// With it, a row goes on through the warps of a block and then through `pieces` blocks, which are a CLUSTER
// or else meet in `summaries`. RAGGED rows start anywhere: the elements before the first whole vector
// and after the last go to one thread each.
#include "softmax.cuh"

typedef Vec<T, VEC> Vector;

extern "C" __global__ void __launch_bounds__(1024)
softmax_rows(T* out, const T* first, const T* second, Summary* summaries, u64 rows, u64 len, Divisor pieces) {
    await_earlier_kernels();
    if constexpr (CLUSTER > 1) open_mailbox();
    // The second pass starts with what the first one left in the cache.
    const u32 block = STAGE == Finish ? gridDim.x - 1 - blockIdx.x : blockIdx.x;
    const u64 row = WIDE ? block / pieces : ((u64)block * blockDim.x + threadIdx.x) / LANES;
    const u32 piece = WIDE ? block % pieces : 0;
    const u32 lane = threadIdx.x % LANES;
    const u64 warp = WIDE ? (u64)piece * (blockDim.x / 32) + warp_index() : 0;

    const u32 head = RAGGED ? (0 - row * len) % VEC : 0;
    const u64 vectors = (len - head) / VEC;
    const u64 mine = warp * (LANES * ITEMS) + lane;
    const u64 at = row * len + head + mine * VEC;
    // Item i exists if i * LANES is below this.
    const u32 reach = row < rows && mine < vectors ? min(vectors - mine, (u64)LANES * ITEMS) : 0;
    const u64 edge = (int)lane < (int)head ? lane : lane + vectors * VEC;
    const bool has_edge = RAGGED && row < rows && warp == 0 && edge < len;

    // The gradient of log-softmax sums dy alone, so y can wait in the cache instead of in registers.
    constexpr bool SECOND_EARLY = GRAD && !LOG;
    Vector a[ITEMS], b[ITEMS] = {};
#pragma unroll
    for (int i = 0; i < ITEMS; i++) {
#pragma unroll
        for (int e = 0; e < VEC; e++) a[i][e] = absent();
        if (i * LANES < reach) {
            a[i] = load<VEC>(first + at + i * LANES * VEC);
            if constexpr (SECOND_EARLY) b[i] = load<VEC>(second + at + i * LANES * VEC);
            else if constexpr (GRAD && STAGE == Whole) prefetch(second + at + i * LANES * VEC);
        }
    }
    const Real edge_a = widen(has_edge ? first[row * len + edge] : absent());
    const Real edge_b = GRAD && has_edge ? widen(second[row * len + edge]) : 0;

    Summary own = Summary::empty(), line;
    if constexpr (STAGE == Finish) {
        own = line = summaries[row];
    } else {
        if constexpr (!GRAD) {
            own.peak = edge_a;
#pragma unroll
            for (int i = 0; i < ITEMS; i++) own.peak = Peak()(own.peak, highest(a[i]));
            own.peak = warp_reduce<LANES>(own.peak, Peak());
        }
        if constexpr (RAGGED) own.sum = own.term(edge_a, edge_b);
#pragma unroll
        for (int i = 0; i < ITEMS * VEC; i++) own.sum += own.term(widen(a[i / VEC][i % VEC]), widen(b[i / VEC][i % VEC]));
        own.sum = warp_reduce<LANES>(own.sum, Sum());
        line = WIDE ? merge_row<CLUSTER>(own, CLUSTER > 1 ? piece : 0) : own;
    }
    if constexpr (STAGE == Summarise) {
        if (threadIdx.x == 0) summaries[block] = line;
        return;
    }

    const Finisher finish(own, line);
    constexpr int BATCH = 4;
#pragma unroll
    for (int i = 0; i < ITEMS; i++) {
        if (GRAD && !SECOND_EARLY && i % BATCH == 0) {
#pragma unroll
            for (int j = i; j < i + BATCH && j < ITEMS; j++) {
                if (j * LANES < reach) b[j] = load<VEC>(second + at + j * LANES * VEC);
            }
        }
        Vector result;
#pragma unroll
        for (int e = 0; e < VEC; e++) result[e] = finish(widen(a[i][e]), widen(b[i][e]));
        if (i * LANES < reach) store(out + at + i * LANES * VEC, result);
    }
    if (has_edge) out[row * len + edge] = finish(edge_a, edge_b);
}
