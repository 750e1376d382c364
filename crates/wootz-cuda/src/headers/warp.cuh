// Steps that the 32 lanes of a warp take together. All lanes must call them.
// Width, a power of two, splits the warp into independent groups of neighbouring lanes.
#pragma once
#include "element.cuh"

constexpr u32 ALL_LANES = 0xffffffffu;

// For one-dimensional blocks.
DEVICE u32 lane_index() { return threadIdx.x % 32; }
DEVICE u32 warp_index() { return threadIdx.x / 32; }

// Applies a 32-bit shuffle to each word of a value.
template <class Value, class Move> DEVICE Value shuffle_words(Value value, Move move) {
    static_assert(sizeof(Value) % 4 == 0, "widen the value first");
    struct Words { u32 at[sizeof(Value) / 4]; };
    Words words = bit_cast<Words>(value);
#pragma unroll
    for (int i = 0; i < sizeof(Value) / 4; i++) words.at[i] = move(words.at[i]);
    return bit_cast<Value>(words);
}

template <int Width = 32, class Value> DEVICE Value shuffle(Value value, u32 lane) {
    return shuffle_words(value, [=](u32 word) { return __shfl_sync(ALL_LANES, word, lane, Width); });
}

template <class Value> DEVICE Value shuffle_xor(Value value, u32 mask) {
    return shuffle_words(value, [=](u32 word) { return __shfl_xor_sync(ALL_LANES, word, mask); });
}

// A lane with no source in its group keeps its own value.
template <int Width = 32, class Value> DEVICE Value shuffle_up(Value value, u32 by) {
    return shuffle_words(value, [=](u32 word) { return __shfl_up_sync(ALL_LANES, word, by, Width); });
}

template <int Width = 32, class Value> DEVICE Value shuffle_down(Value value, u32 by) {
    return shuffle_words(value, [=](u32 word) { return __shfl_down_sync(ALL_LANES, word, by, Width); });
}

// Gives every lane its group's fold. `op` must be commutative.
template <int Width = 32, class Value, class Op> DEVICE Value warp_reduce(Value value, Op op) {
#pragma unroll
    for (int mask = Width / 2; mask > 0; mask /= 2) value = op(value, shuffle_xor(value, mask));
    return value;
}

// Gives every lane the fold of its group up to and including itself.
template <int Width = 32, class Value, class Op> DEVICE Value warp_scan(Value value, Op op) {
#pragma unroll
    for (int by = 1; by < Width; by *= 2) {
        const Value earlier = shuffle_up<Width>(value, by);
        if (threadIdx.x % Width >= by) value = op(earlier, value);
    }
    return value;
}
