// Sorts short lines in registers with a bitonic network.
// Settings: those of keys.cuh; THREADS; LANES that share a line and ITEMS for each, both powers of two.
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

template <class Packed = Word> DEVICE Packed pack(Key key, u32 position) {
    if constexpr (!INDEXED) return is_nan(key) ? FIRST_NAN + position : key;
    else if constexpr (KEY_BITS == 64) return {position, (u32)tie_nans(key), (u32)((u64)tie_nans(key) >> 32)};
    else return (Packed)tie_nans(key) << 4 * sizeof(Packed) | position;
}

template <class Packed> DEVICE u32 position_in(Packed word) {
    if constexpr (!INDEXED) return word - FIRST_NAN;
    else if constexpr (KEY_BITS == 64) return word.position;
    else return (u16)word;
}

// Sorts after every element.
template <class Packed = Word> DEVICE Packed filler() {
    if constexpr (is_same<Packed, WideWord>) return {~0u, ~0u, ~0u};
    else return ~(Packed)0;
}

template <class Packed> DEVICE Packed keep(bool lesser, Packed a, Packed b) {
    if constexpr (sizeof(Packed) == 4) return lesser ? min(a, b) : max(a, b);
    else return (a < b) == lesser ? a : b;
}

DEVICE void order(Word& a, Word& b) {
    const Word lesser = keep(true, a, b);
    b = keep(false, a, b);
    a = lesser;
}

// Finishes merging each run of 2 × Distance words, whose halves are bitonic and already in order.
template <int Distance> DEVICE void clean(Word (&words)[ITEMS]) {
    if constexpr (Distance > 0) {
#pragma unroll
        for (int i = 0; i < ITEMS; i++)
            if (!(i & Distance)) order(words[i], words[i | Distance]);
        clean<Distance / 2>(words);
    }
}

// Sorts each run of Run words in a thread.
template <int Run> DEVICE void sort_runs(Word (&words)[ITEMS]) {
    if constexpr (Run > 1) {
        sort_runs<Run / 2>(words);
#pragma unroll
        for (int i = 0; i < ITEMS; i++)
            if (!(i & Run / 2)) order(words[i], words[i ^ (Run - 1)]);
        clean<Run / 4>(words);
    }
}

// Leaves the words of ranks ITEMS × lane and up in each lane.
DEVICE void sort_words(Word (&words)[ITEMS]) {
    sort_runs<ITEMS>(words);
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
        clean<ITEMS / 2>(words);
    }
}

// The part of a sorted word that the result depends on.
typedef Choose<INDEXED, u32, Key> Outcome;

template <class Packed> DEVICE Outcome outcome_of(Packed word) {
    if constexpr (INDEXED) return position_in(word);
    else return word;
}

// Settings: STRIDED, whether the elements of a line lie apart.
extern "C" __global__ void __launch_bounds__(THREADS)
sort_network(OUT* __restrict__ out, const Element* __restrict__ in, Lines lines) {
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
