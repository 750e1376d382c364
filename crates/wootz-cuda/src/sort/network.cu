// Sorts short lines in registers with a bitonic network.
// Settings: those of keys.cuh; THREADS; LANES that share a line, a power of two; ITEMS for each, even.
//
// A network is not stable, so elements that tie carry their position. A descending sort is an ascending
// one that reads and writes each line backwards.
#include "sort/keys.cuh"

constexpr int CAPACITY = LANES * ITEMS;

struct WideWord {
    u32 position, low, high;
};

DEVICE bool operator<(const WideWord& a, const WideWord& b) {
    const u64 a_key = (u64)a.high << 32 | a.low, b_key = (u64)b.high << 32 | b.low;
    return a_key < b_key || (a_key == b_key && a.position < b.position);
}

// What the network moves: for a permutation, a key above a position; otherwise only a key.
typedef Choose<!INDEXED || KEY_BITS <= 16, Key, Choose<KEY_BITS == 32, u64, WideWord>> Word;

template <class Layout = Word> DEVICE Layout pack(Key key, u32 position) {
    if constexpr (!INDEXED) return is_nan(key) ? FIRST_NAN + position : key;
    else if constexpr (KEY_BITS == 64) return {position, (u32)tie_nans(key), (u32)((u64)tie_nans(key) >> 32)};
    else return (Layout)tie_nans(key) << 4 * sizeof(Layout) | position;
}

template <class Layout> DEVICE u32 position_in(Layout word) {
    if constexpr (!INDEXED) return word - FIRST_NAN;
    else if constexpr (KEY_BITS == 64) return word.position;
    else return (u16)word;
}

// Sorts after every element.
template <class Layout = Word> DEVICE Layout filler() {
    if constexpr (is_same<Layout, WideWord>) return {~0u, ~0u, ~0u};
    else return ~(Layout)0;
}

template <class Layout> DEVICE Layout keep(bool lesser, Layout a, Layout b) {
    if constexpr (sizeof(Layout) == 4) return lesser ? min(a, b) : max(a, b);
    else return (a < b) == lesser ? a : b;
}

DEVICE void order(Word& a, Word& b) {
    const Word lesser = keep(true, a, b);
    b = keep(false, a, b);
    a = lesser;
}

// Sorts Count words, from First on, which are Bitonic or in any order.
template <int First, int Count, bool Bitonic> DEVICE void sort_run(Word (&words)[ITEMS]) {
    constexpr int HALF = Count / 2;
    if constexpr (Count % 2 == 1) {
#pragma unroll
        for (int round = 0; round < Count; round++) {
#pragma unroll
            for (int i = First + round % 2; i + 1 < First + Count; i += 2) order(words[i], words[i + 1]);
        }
    } else {
        if constexpr (!Bitonic) {
            sort_run<First, HALF, false>(words);
            sort_run<First + HALF, HALF, false>(words);
        }
#pragma unroll
        for (int i = 0; i < HALF; i++) order(words[First + i], words[First + (Bitonic ? HALF + i : Count - 1 - i)]);
        sort_run<First, HALF, true>(words);
        sort_run<First + HALF, HALF, true>(words);
    }
}

// Leaves the words of ranks ITEMS × lane and up in each lane.
DEVICE void sort_words(Word (&words)[ITEMS]) {
    sort_run<0, ITEMS, false>(words);
#pragma unroll 1
    for (u32 lanes = 2; lanes <= LANES; lanes *= 2) {
        const bool lower_half = !(threadIdx.x & lanes / 2);
#pragma unroll
        for (int i = 0; i < ITEMS / 2; i++) {
            Word &near = words[i], &far = words[ITEMS - 1 - i];
            const Word other_near = shuffle_xor(near, lanes - 1), other_far = shuffle_xor(far, lanes - 1);
            near = keep(lower_half, near, other_far);
            far = keep(lower_half, far, other_near);
        }
#pragma unroll 1
        for (u32 distance = lanes / 4; distance > 0; distance /= 2) {
#pragma unroll
            for (int i = 0; i < ITEMS; i++)
                words[i] = keep(!(threadIdx.x & distance), words[i], shuffle_xor(words[i], distance));
        }
        sort_run<0, ITEMS, true>(words);
    }
}

// The part of a sorted word that the result depends on.
typedef Choose<INDEXED, u32, Key> Outcome;

template <class Layout> DEVICE Outcome outcome_of(Layout word) {
    if constexpr (INDEXED) return position_in(word);
    else return word;
}

// Settings: STRIDED, whether the elements of a line lie apart.
extern "C" __global__ void __launch_bounds__(THREADS)
sort_network(OUT* out, const Element* in, Lines lines) {
    await_earlier_kernels();
    const u32 len = lines.len, member = threadIdx.x % LANES;
    const u64 stride = STRIDED ? lines.stride : 1;
    const auto start_of = [&](u64 line) { return STRIDED ? lines.origin(line) : line * len; };
    const auto index_of = [&](u32 position) { return DESCENDING ? len - 1 - position : position; };
    const auto write = [&](u64 line, u32 rank, Outcome outcome) {
        if (line >= lines.count || rank >= len) return;
        OUT& result = out[start_of(line) + index_of(rank) * stride];
        if (INDEXED) result = lines.results(line)(index_of(outcome));
        else if (is_nan(outcome)) result = in[start_of(line) + index_of(outcome - FIRST_NAN) * stride];
        else result = element_of(outcome);
    };

    const u64 own_line = (u64)blockIdx.x * (THREADS / LANES) + threadIdx.x / LANES;
    const Element* source = in + start_of(min(own_line, lines.count - 1));
    Word words[ITEMS];
#pragma unroll
    for (int i = 0; i < ITEMS; i++) {
        const u32 position = i * LANES + member;
        const Word word = pack(ascending_key(source[index_of(min(position, len - 1)) * stride]), position);
        words[i] = position < len ? word : filler();
    }
    sort_words(words);

    if (STRIDED) {
#pragma unroll
        for (int i = 0; i < ITEMS; i++) write(own_line, member * ITEMS + i, outcome_of(words[i]));
    } else {
        // Through shared memory, so that neighbouring lanes write neighbouring results.
        __shared__ Outcome outcomes[THREADS][ITEMS + 1];
#pragma unroll
        for (int i = 0; i < ITEMS; i++) outcomes[threadIdx.x][i] = outcome_of(words[i]);
        __syncwarp();
        const u64 first_line = own_line - lane_index() / LANES;
#pragma unroll 8
        for (u32 i = 0; i < ITEMS; i++) {
            const u32 at = 32 * i + lane_index();
            write(first_line + at / CAPACITY, at % CAPACITY, outcomes[32 * warp_index() + at / ITEMS][at % ITEMS]);
        }
    }
}
