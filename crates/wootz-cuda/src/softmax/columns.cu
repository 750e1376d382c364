// Softmax along an inner axis, with the lines held in registers.
//
// A block is ACROSS threads wide, each with VEC neighbouring lines, and DOWN threads deep, each with ITEMS
// elements of those lines. Longer lines go on through `pieces` blocks, which are a CLUSTER or else meet
// in `summaries`. Each outer index has `slots` vectors of lines, of which the last few may be padding.
#include "softmax.cuh"

typedef Vec<T, VEC> Vector;
constexpr int THREADS = ACROSS * DOWN, LINES = ACROSS * VEC;
// The threads that fold with shuffles alone form a band: a warp, or one row of a wider block.
constexpr int BAND = ACROSS > 32 ? ACROSS : 32, BANDS = THREADS / BAND;

// Folds over the lanes of a warp that hold the same lines.
template <class Op> DEVICE Real down_warp(Real value, Op op) {
#pragma unroll
    for (int mask = ACROSS; mask < 32; mask *= 2) value = op(value, shuffle_xor(value, mask));
    return value;
}

// Merges the bands' summaries over the block, or cluster. Thread l does it for line l.
DEVICE void merge_bands(const Summary (&own)[VEC], Summary (&line)[VEC], u32 rank) {
    __shared__ Summary of_band[BANDS][LINES], of_block[CLUSTER][LINES], total[LINES];
    const u32 across = threadIdx.x % ACROSS, l = threadIdx.x;
#pragma unroll
    for (int e = 0; e < VEC; e++) {
        if (threadIdx.x % BAND < ACROSS) of_band[threadIdx.x / BAND][e * ACROSS + across] = own[e];
    }
    __syncthreads();
    Summary merged;
    if (l < LINES) merged = merge<1>(0, 1, BANDS, [&](u32 i) { return of_band[i][l]; });
    if constexpr (CLUSTER > 1) {
        cluster_await();
        for (u32 to = 0; to < CLUSTER && l < LINES; to++) mailbox().deliver(&of_block[rank][l], to, merged);
        mailbox().await(sizeof(of_block));
        if (l < LINES) merged = merge<1>(0, 1, CLUSTER, [&](u32 i) { return of_block[i][l]; });
    }
    if (l < LINES) total[l] = merged;
    __syncthreads();
#pragma unroll
    for (int e = 0; e < VEC; e++) line[e] = total[e * ACROSS + across];
}

extern "C" __global__ void __launch_bounds__(THREADS, DOWN > 1 ? 1024 / THREADS : 1)
softmax_columns(T* out, const T* first, const T* second, Summary* summaries, u64 outer, u64 len, u64 inner,
                WideDivisor slots, Divisor pieces) {
    await_earlier_kernels();
    if constexpr (CLUSTER > 1) open_mailbox();
    // The second pass starts with what the first one left in the cache.
    const u32 block = STAGE == Finish ? gridDim.x - 1 - blockIdx.x : blockIdx.x;
    // Unless pieces form a cluster, tiles that lie side by side run together, since they may share sectors.
    const u32 tiles = gridDim.x / pieces;
    const u32 piece = STAGE == Whole ? block % pieces : block / tiles;
    const u64 slot = (u64)(STAGE == Whole ? block / pieces : block % tiles) * ACROSS + threadIdx.x % ACROSS;
    const u64 slab = slot / slots, column = slot % slots * VEC;
    const u64 top = (u64)piece * (DOWN * ITEMS) + threadIdx.x / ACROSS;
    const bool present = slab < outer && column < inner;
    // Item i exists if i * DOWN is below this.
    const u32 reach = present && top < len ? min(len - top, (u64)DOWN * ITEMS) : 0;
    const u64 at = (slab * len + top) * inner + column, step = DOWN * inner;
    first += at, second += at, out += at;

    Vector a[ITEMS], b[ITEMS] = {};
#pragma unroll
    for (int i = 0; i < ITEMS; i++, first = advanced(first, step), second = advanced(second, step)) {
#pragma unroll
        for (int e = 0; e < VEC; e++) a[i][e] = absent();
        if (i * DOWN < reach) {
            a[i] = load<VEC>(first);
            if constexpr (GRAD) b[i] = load<VEC>(second);
        }
    }

    const u64 first_line = slab * inner + column;
    Summary own[VEC], line[VEC];
#pragma unroll
    for (int e = 0; e < VEC; e++) {
        own[e] = Summary::empty();
        if constexpr (STAGE == Finish) {
            if (present) own[e] = summaries[first_line + e];
        } else {
            if constexpr (!GRAD) {
#pragma unroll
                for (int i = 0; i < ITEMS; i++) own[e].peak = Peak()(own[e].peak, widen(a[i][e]));
                own[e].peak = down_warp(own[e].peak, Peak());
            }
#pragma unroll
            for (int i = 0; i < ITEMS; i++) own[e].sum += own[e].term(widen(a[i][e]), widen(b[i][e]));
            own[e].sum = down_warp(own[e].sum, Sum());
        }
        line[e] = own[e];
    }
    if constexpr (DOWN > 1 && STAGE != Finish) merge_bands(own, line, piece);
    if constexpr (STAGE == Summarise) {
#pragma unroll
        for (int e = 0; e < VEC; e++) {
            if (present && threadIdx.x < ACROSS) summaries[(first_line + e) * pieces.value + piece] = line[e];
        }
        return;
    }

#pragma unroll
    for (int e = 0; e < VEC; e++) {
        const Finisher finish(own[e], line[e]);
#pragma unroll
        for (int i = 0; i < ITEMS; i++) a[i][e] = finish(widen(a[i][e]), widen(b[i][e]));
    }
#pragma unroll
    for (int i = 0; i < ITEMS; i++, out = advanced(out, step)) {
        if (i * DOWN < reach) store(out, a[i]);
    }
}
