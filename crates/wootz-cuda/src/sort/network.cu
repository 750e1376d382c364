// Sorts short lines in registers with a bitonic network.
// Settings: those of keys.cuh; THREADS; LANES that share a line, a power of two; ITEMS for each, even;
// SHORTEST, a length that the lines are known to reach.
//
// A network is not stable, so for a permutation keys carry their position, and sorted NaNs are put back in
// order afterwards. A descending sort is an ascending one that reads and writes each line backwards.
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
    if constexpr (!INDEXED) return key;
    else if constexpr (KEY_BITS == 64) return {position, (u32)tie_nans(key), (u32)((u64)tie_nans(key) >> 32)};
    else return (Layout)tie_nans(key) << 4 * sizeof(Layout) | position;
}

// Sorts after every element.
template <class Layout = Word> DEVICE Layout filler() {
    if constexpr (is_same<Layout, WideWord>) return {~0u, ~0u, ~0u};
    else return ~(Layout)0;
}

// Replaces `own` with the lesser or the greater of the two.
template <class Layout> DEVICE void keep(bool lesser, Layout& own, Layout other) {
    if constexpr (sizeof(Layout) == 4) {
        // The compiler would keep a copy of `own`.
        asm("{ .reg .pred lesser; setp.ne.u32 lesser, %2, 0; @lesser min.u32 %0, %0, %1; @!lesser max.u32 %0, %0, %1; }"
            : "+r"(own) : "r"(other), "r"((u32)lesser));
    } else {
        own = (own < other) == lesser ? own : other;
    }
}

// Compares and exchanges words.
//
// Comparisons run at half rate, and would leave the multipliers idle. So the greater word comes from the lesser
// through two multiply-adds, by factors that the compiler cannot know to be 1 and -1. On an H200, 2²⁵ f32 in lines
// of 1,024 take 150 µs that way, against 166.
struct Comparator {
    u32 one, minus_one;

    template <class Layout> DEVICE void operator()(Layout (&words)[ITEMS], int low, int high) const {
        const Layout a = words[low], b = words[high];
        if constexpr (sizeof(Layout) == 4) {
            words[low] = min(a, b);
            words[high] = min(a, b) * minus_one + (a * one + b);
        } else {
            words[low] = a < b ? a : b;
            words[high] = a < b ? b : a;
        }
    }
};

// Sorts a lane's words, with Batcher's merge exchange (Knuth's algorithm 5.2.2M), which takes any number.
template <int P, int Q = 16, int R = 0, int D = P> DEVICE void sort_lane(Word (&words)[ITEMS], Comparator order) {
#pragma unroll
    for (int i = 0; i + D < ITEMS; i++)
        if ((i & P) == R) order(words, i, i + D);
    if constexpr (Q > P) sort_lane<P, Q / 2, P, Q - P>(words, order);
    else if constexpr (P > 1) sort_lane<P / 2>(words, order);
}

// Sorts Count bitonic words, from First on.
template <int First, int Count> DEVICE void merge_run(Word (&words)[ITEMS], Comparator order) {
    constexpr int HALF = Count / 2;
    if constexpr (Count % 2 == 1) {
#pragma unroll
        for (int round = 0; round < Count; round++) {
#pragma unroll
            for (int i = First + round % 2; i + 1 < First + Count; i += 2) order(words, i, i + 1);
        }
    } else {
#pragma unroll
        for (int i = First; i < First + HALF; i++) order(words, i, i + HALF);
        merge_run<First, HALF>(words, order);
        merge_run<First + HALF, HALF>(words, order);
    }
}

// Leaves the words of ranks ITEMS × lane and up in each lane.
DEVICE void sort_words(Word (&words)[ITEMS], Comparator order) {
    sort_lane<16>(words, order);
#pragma unroll 1
    for (u32 lanes = 2; lanes <= LANES; lanes *= 2) {
        const bool lower_half = !(threadIdx.x & lanes / 2);
#pragma unroll
        for (int i = 0; i < ITEMS / 2; i++) {
            Word &near = words[i], &far = words[ITEMS - 1 - i];
            const Word other_near = shuffle_xor(near, lanes - 1), other_far = shuffle_xor(far, lanes - 1);
            keep(lower_half, near, other_far);
            keep(lower_half, far, other_near);
        }
#pragma unroll 1
        for (u32 distance = lanes / 4; distance > 0; distance /= 2) {
#pragma unroll
            for (int i = 0; i < ITEMS; i++) keep(!(threadIdx.x & distance), words[i], shuffle_xor(words[i], distance));
        }
        merge_run<0, ITEMS>(words, order);
    }
}

// The part of a sorted word that the result depends on: the key, or for a permutation the position.
typedef Choose<INDEXED, u32, Key> Outcome;

template <class Layout> DEVICE Outcome outcome_of(Layout word) {
    if constexpr (!INDEXED) return word;
    else if constexpr (KEY_BITS == 64) return word.position;
    else return (u16)word;
}

// A line in memory, in the direction of the sort. Settings: STRIDED, whether its elements lie apart.
template <class Item> struct Line {
    Item* first;
    i64 step;

    DEVICE Line(Item* array, const Lines& lines, u64 line) {
        const i64 stride = STRIDED ? lines.stride : 1;
        first = array + (STRIDED ? lines.origin(line) : line * lines.len) + (DESCENDING ? (lines.len - 1) * stride : 0);
        step = DESCENDING ? -stride : stride;
    }

    DEVICE Item& operator[](i64 position) const { return first[position * step]; }
};

// The lanes of a line overwrite its sorted NaNs with those of the input, in their order.
DEVICE void restore_nans(Line<OUT> to, Line<const Element> from, int len, bool exists) {
    const u32 member = threadIdx.x % LANES;
    int end = len;
#pragma unroll 2
    for (int position = CAPACITY - LANES + member; position >= 0; position -= LANES) {
        const Element element = from[min(position, len - 1)];
        const bool found = exists && position < len && is_nan(ascending_key(element));
        const u32 group = __ballot_sync(ALL_LANES, found) >> (lane_index() - member) & ALL_LANES >> (32 - LANES);
        if (found) to[end - __popc(group >> member)] = element;
        end -= __popc(group);
    }
}

extern "C" __global__ void __launch_bounds__(THREADS)
sort_network(OUT* out, const Element* in, Lines lines, Comparator order) {
    await_earlier_kernels();
    const int len = lines.len, member = threadIdx.x % LANES;
    const u64 own_line = (u64)blockIdx.x * (THREADS / LANES) + threadIdx.x / LANES;
    const u64 first_line = (u64)blockIdx.x * (THREADS / LANES) + warp_index() * (32 / LANES);
    if (first_line >= lines.count) return;
    const Line<const Element> source(in, lines, min(own_line, lines.count - 1));
    Word words[ITEMS];
#pragma unroll
    for (int i = 0; i < ITEMS; i++) {
        const i64 position = (i64)member + i * LANES;
        const bool exists = (i + 1) * LANES <= SHORTEST || i * LANES < len - member;
        const Word word = pack(ascending_key(exists ? source[position] : 0), position);
        words[i] = exists ? word : filler();
    }
    sort_words(words, order);

    Outcome greatest = 0;
    const auto write = [&](u64 line, i64 rank, Outcome outcome) {
        greatest = max(greatest, outcome);
        Line<OUT>(out, lines, line)[rank] = INDEXED ? lines.results(line)(DESCENDING ? len - 1 - outcome : outcome) : element_of(outcome);
    };
    if (STRIDED) {
#pragma unroll
        for (int i = 0; i < ITEMS; i++)
            if (own_line < lines.count && member * ITEMS + i < len) write(own_line, member * ITEMS + i, outcome_of(words[i]));
    } else {
        // Through shared memory, so that neighbouring lanes write neighbouring results.
        __shared__ Outcome outcomes[THREADS][ITEMS + 1];
#pragma unroll
        for (int i = 0; i < ITEMS; i++) outcomes[threadIdx.x][i] = outcome_of(words[i]);
        __syncwarp();
        const u32 present = min(lines.count - first_line, 32ull);
#pragma unroll
        for (u32 i = 0; i < ITEMS; i++) {
            const u32 at = 32 * i + lane_index(), line = at / CAPACITY, rank = at % CAPACITY;
            const Outcome outcome = outcomes[32 * warp_index() + at / ITEMS][at % ITEMS];
            if (32 * (i + 1) <= SHORTEST || (line < present && rank < len)) write(first_line + line, rank, outcome);
        }
    }
    if (!INDEXED && is_float<T> && __any_sync(ALL_LANES, is_nan(greatest))) {
        __syncwarp();
        restore_nans(Line<OUT>(out, lines, own_line), source, len, own_line < lines.count);
    }
}
