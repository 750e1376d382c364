// Steps that the 32 lanes of a warp take together. All lanes must call them.
// WIDTH, a power of two, splits the warp into independent groups of neighbouring lanes.
#pragma once
#include "element.cuh"

constexpr u32 ALL_LANES = 0xffffffffu;

// For one-dimensional blocks.
DEVICE u32 lane_index() { return threadIdx.x % 32; }
DEVICE u32 warp_index() { return threadIdx.x / 32; }

// Applies a 32-bit shuffle to each word of a value.
template <class V, class Move> DEVICE V shuffle_words(V value, Move move) {
    static_assert(sizeof(V) % 4 == 0, "widen the value first");
    struct Words { u32 at[sizeof(V) / 4]; };
    Words words = bit_cast<Words>(value);
#pragma unroll
    for (int i = 0; i < sizeof(V) / 4; i++) words.at[i] = move(words.at[i]);
    return bit_cast<V>(words);
}

template <int WIDTH = 32, class V> DEVICE V shuffle(V value, u32 lane) {
    return shuffle_words(value, [=](u32 word) { return __shfl_sync(ALL_LANES, word, lane, WIDTH); });
}

template <class V> DEVICE V shuffle_xor(V value, u32 mask) {
    return shuffle_words(value, [=](u32 word) { return __shfl_xor_sync(ALL_LANES, word, mask); });
}

// A lane with no source in its group keeps its own value.
template <int WIDTH = 32, class V> DEVICE V shuffle_up(V value, u32 by) {
    return shuffle_words(value, [=](u32 word) { return __shfl_up_sync(ALL_LANES, word, by, WIDTH); });
}

template <int WIDTH = 32, class V> DEVICE V shuffle_down(V value, u32 by) {
    return shuffle_words(value, [=](u32 word) { return __shfl_down_sync(ALL_LANES, word, by, WIDTH); });
}

// Gives every lane its group's fold. `op` must be commutative.
template <int WIDTH = 32, class V, class Op> DEVICE V warp_reduce(V value, Op op) {
#pragma unroll
    for (int mask = WIDTH / 2; mask > 0; mask /= 2) value = op(value, shuffle_xor(value, mask));
    return value;
}

// Gives every lane the fold of its group up to and including itself.
template <int WIDTH = 32, class V, class Op> DEVICE V warp_scan(V value, Op op) {
#pragma unroll
    for (int by = 1; by < WIDTH; by *= 2) {
        const V earlier = shuffle_up<WIDTH>(value, by);
        if (threadIdx.x % WIDTH >= by) value = op(earlier, value);
    }
    return value;
}
