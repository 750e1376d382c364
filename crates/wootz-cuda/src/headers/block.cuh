// Steps that all threads of a one-dimensional block take together. Each may be called repeatedly.
#pragma once
#include "warp.cuh"

// Gives every thread the fold over its group of GROUP neighbouring threads: a power of two up to 32, or
// a multiple of 32 that divides the block. `op` must be commutative. The order of folding is fixed.
template <int GROUP, class V, class Op> DEVICE V block_reduce(V value, Op op) {
    if constexpr (GROUP <= 32) {
        return warp_reduce<GROUP>(value, op);
    } else {
        constexpr int WARPS = GROUP / 32;
        __shared__ V of_warp[32];
        value = warp_reduce(value, op);
        if (lane_index() == 0) of_warp[warp_index()] = value;
        __syncthreads();
        const V* group = of_warp + threadIdx.x / GROUP * WARPS;
        if constexpr (WARPS > 4 && (WARPS & (WARPS - 1)) == 0) {
            value = warp_reduce<WARPS>(group[threadIdx.x % WARPS], op);
        } else {
            value = group[0];
#pragma unroll
            for (int warp = 1; warp < WARPS; warp++) value = op(value, group[warp]);
        }
        __syncthreads();
        return value;
    }
}

template <class V> struct Scanned {
    V before;  // the fold over the earlier threads
    V total;   // the fold over all of them
};

// An exclusive scan over a block of THREADS, a multiple of 32.
template <int THREADS, class V, class Op> DEVICE Scanned<V> block_scan(V value, V identity, Op op) {
    constexpr int WARPS = THREADS / 32;
    __shared__ V of_warp[WARPS];
    const V through = warp_scan(value, op);
    const V in_warp = shuffle_up(through, 1);
    if (lane_index() == 31) of_warp[warp_index()] = through;
    __syncthreads();
    Scanned<V> result = {identity, identity};
#pragma unroll
    for (int warp = 0; warp < WARPS; warp++) {
        if (warp == warp_index()) result.before = result.total;
        result.total = op(result.total, of_warp[warp]);
    }
    if (lane_index() > 0) result.before = op(result.before, in_warp);
    __syncthreads();
    return result;
}
