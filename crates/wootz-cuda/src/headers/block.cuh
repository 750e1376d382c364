// Steps that all threads of a one-dimensional block take together. Each may be called repeatedly.
#pragma once
#include "warp.cuh"

// Gives every thread the fold over its group of Group neighbouring threads: a power of two up to 32, or
// a multiple of 32 that divides the block. `op` must be commutative. The order of folding is fixed.
template <int Group, class Value, class Op> DEVICE Value block_reduce(Value value, Op op) {
    if constexpr (Group <= 32) {
        return warp_reduce<Group>(value, op);
    } else {
        constexpr int warps = Group / 32;
        __shared__ Value of_warp[32];
        value = warp_reduce(value, op);
        if (lane_index() == 0) of_warp[warp_index()] = value;
        __syncthreads();
        const Value* group = of_warp + threadIdx.x / Group * warps;
        if constexpr (warps > 4 && (warps & (warps - 1)) == 0) {
            value = warp_reduce<warps>(group[threadIdx.x % warps], op);
        } else {
            value = group[0];
#pragma unroll
            for (int warp = 1; warp < warps; warp++) value = op(value, group[warp]);
        }
        __syncthreads();
        return value;
    }
}

template <class Value> struct Scanned {
    Value before;  // the fold over the earlier threads
    Value total;   // the fold over all of them
};

// An exclusive scan over a block of Threads, a multiple of 32.
template <int Threads, class Value, class Op>
DEVICE Scanned<Value> block_scan(Value value, Value identity, Op op) {
    constexpr int warps = Threads / 32;
    __shared__ Value of_warp[warps];
    const Value through = warp_scan(value, op);
    const Value in_warp = shuffle_up(through, 1);
    if (lane_index() == 31) of_warp[warp_index()] = through;
    __syncthreads();
    Scanned<Value> result = {identity, identity};
#pragma unroll
    for (int warp = 0; warp < warps; warp++) {
        if (warp == warp_index()) result.before = result.total;
        result.total = op(result.total, of_warp[warp]);
    }
    if (lane_index() > 0) result.before = op(result.before, in_warp);
    __syncthreads();
    return result;
}
