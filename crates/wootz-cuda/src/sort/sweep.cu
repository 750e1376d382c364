// Sorts long lines with one sweep over the data for each digit (Adinets and Merrill, "Onesweep", 2022).
// Settings: those of radix.cuh; COUNT, an unsigned type that holds four times a line's length.
#include "sort/radix.cuh"

// Each line is cut into `pieces` of `span` elements, one for each block.
struct Cut {
    Divisor pieces;
    u32 span;
};

struct Piece {
    u32 line, index, count;
    u64 first;  // in the line
};

DEVICE Piece piece_of(u32 block, const Lines& lines, const Cut& cut) {
    const u32 index = block % cut.pieces;
    const u64 first = (u64)index * cut.span;
    return {block / cut.pieces, index, (u32)min(lines.len - first, (u64)cut.span), first};
}

#ifdef ENTRY_sort_count
// Settings: COPIES of each counter, among which the lanes spread to avoid bank conflicts.
// Adds to `histograms`, which are lines × PASSES × DIGITS, and to `needed_passes`, a bit for each.
// Stores the number of NaNs in each piece.
extern "C" __global__ void __launch_bounds__(THREADS)
sort_count(COUNT* histograms, u32* needed_passes, u32* nan_counts, const Element* in, Lines lines, Cut cut) {
    await_earlier_kernels();
    extern __shared__ u32 counters[];
    for (u32 i = threadIdx.x; i < PASSES * DIGITS * COPIES; i += THREADS) counters[i] = 0;
    __syncthreads();

    const Piece piece = piece_of(blockIdx.x, lines, cut);
    const Key first = key_of(in[piece.line * lines.len]);
    in += piece.line * lines.len + piece.first;
    Key varying = 0;
    u32 nans = 0;
    const auto count = [&](Element element) {
        varying |= key_of(element) ^ first;
        nans += is_nan(ascending_key(element));
#pragma unroll
        for (int pass = 0; pass < PASSES; pass++)
            atomicAdd(counters + (pass * DIGITS + digit_of(key_of(element), pass)) * COPIES + threadIdx.x % COPIES, 1);
    };
    u32 at = threadIdx.x;
    for (; at + (ITEMS - 1) * THREADS < piece.count; at += TILE) {
        Element elements[ITEMS];
#pragma unroll
        for (int i = 0; i < ITEMS; i++) elements[i] = (in + at)[i * THREADS];
#pragma unroll
        for (int i = 0; i < ITEMS; i++) count(elements[i]);
    }
#pragma unroll 4
    for (; at < piece.count; at += THREADS) count(in[at]);
    __syncthreads();

    for (u32 bin = threadIdx.x; bin < PASSES * DIGITS; bin += THREADS) {
        u32 total = 0;
#pragma unroll
        for (int copy = 0; copy < COPIES; copy++)
            total += counters[bin * COPIES + (bin * COPIES / 32 + copy) % COPIES];
        if (total > 0) atomicAdd(histograms + (u64)piece.line * (PASSES * DIGITS) + bin, (COUNT)total);
    }
    const u32 passes = block_reduce<THREADS>(passes_for(varying), BitOr());
    if (threadIdx.x == 0) atomicOr(needed_passes, passes);
    if (RESTORES_NANS) {
        nans = block_reduce<THREADS>(nans, Sum());
        if (threadIdx.x == 0) nan_counts[blockIdx.x] = nans;
    }
}
#endif

#ifdef ENTRY_sort_restore_nans
// Takes the cut of `sort_count`, and the input as it was before any transposition.
extern "C" __global__ void __launch_bounds__(THREADS)
sort_restore_nans(Element* out, const u32* nan_counts, const Element* in, Lines lines, Cut cut) {
    await_earlier_kernels();
    if (nan_counts[blockIdx.x] == 0) return;
    const Piece piece = piece_of(blockIdx.x, lines, cut);
    // NaNs start the line when it descends, and end it otherwise.
    u64 nans = 0;
    for (u32 other = threadIdx.x; other < cut.pieces.value; other += THREADS)
        if ((other < piece.index) == DESCENDING) nans += nan_counts[blockIdx.x - piece.index + other];
    nans = block_reduce<THREADS>(nans, Sum());
    const u64 stride = lines.inner.value, first = DESCENDING ? nans : lines.len - nans;
    in += lines.origin(piece.line) + piece.first * stride;
    copy_nans(out + piece.line * lines.len + first, 1, in, stride, piece.count);
}
#endif

#ifdef ENTRY_sort_pass
// Settings: BLOCKS that should fit a multiprocessor.

constexpr int WINDOW = 4;  // tiles that are looked back at together

// What a tile tells later ones about a digit: a count above a two-bit tag. The count is first its own and
// then the running total. Passes alternate their tags, so what the previous one left reads as not ready.
struct Progress {
    COUNT* words;
    u32 ordinal;

    DEVICE COUNT* word(u32 back) const { return words + (u64)(blockIdx.x - back) * DIGITS + threadIdx.x; }
    DEVICE u32 partial_tag() const { return (2 * ordinal + 1) % 4; }
    DEVICE u32 total_tag() const { return (2 * ordinal + 2) % 4; }
    DEVICE void publish(COUNT count, u32 tag) const { store_relaxed(word(0), count << 2 | tag); }

    // The running total before this tile, which has `earlier` others before it in its line.
    DEVICE COUNT look_back(u32 earlier) const {
        COUNT before = 0;
        for (u32 back = 1;; back += WINDOW) {
            const auto read = [&](int i) { return load_relaxed(word(min(back + i, earlier))); };
            COUNT seen[WINDOW];
#pragma unroll
            for (int i = 0; i < WINDOW; i++) seen[i] = read(i);
#pragma unroll
            for (int i = 0; i < WINDOW; i++) {
                while (seen[i] % 4 != partial_tag() && seen[i] % 4 != total_tag()) seen[i] = read(i);
                before += seen[i] >> 2;
                if (seen[i] % 4 == total_tag()) return before;
            }
        }
    }
};

// A pass, and its place among those that run.
struct Pass {
    u32 digit, ordinal;
    bool runs, is_last;
};

// Digits that no line varies in are skipped, but only in pairs, so that the last pass reads the same stage.
DEVICE Pass schedule(u32 digit, u32 needed) {
    const u32 passes = PASSES == 1 ? 1 : needed == 0 ? 3 : __popc(needed) % 2 ? needed | (needed + 1) : needed;
    return {digit, (u32)__popc(passes & ((1 << digit) - 1)), (passes >> digit & 1) != 0, passes >> digit == 1};
}

// Keys and indices between passes.
struct Stage {
    Element* keys;
    INDEX* indices;

    DEVICE Stage operator+(u64 offset) const { return {keys + offset, indices + offset}; }
};

// The first pass reads elements, and no indices.
DEVICE Items read_tile(Stage from, const Piece& piece, const Pass& pass) {
    Items items(piece.count);
    items.read(items.keys, from.keys);
    if (pass.ordinal == 0) {
#pragma unroll
        for (int i = 0; i < ITEMS; i++) {
            items.keys[i] = key_of(items.keys[i]);
            items.indices[i] = piece.first + Items::slot(i);
        }
    } else if (INDEXED) {
        items.read(items.indices, from.indices);
    }
    return items;
}

// Does again, by vote, what `scatter` did. It goes backwards, as each counter is now at its last slot.
DEVICE void scatter_again(Stage from, const Piece& piece, const Pass& pass) {
#pragma unroll 1
    for (int item = ITEMS - 1; item >= 0; item--) {
        const u32 at = min(Items::slot(item), piece.count - 1);
        const bool present = at == Items::slot(item);
        const Key key = pass.ordinal == 0 ? key_of(from.keys[at]) : from.keys[at];
        const u32 slot = take_slot_by_vote(digit_of(key, pass.digit), present, -1);
        if (present) shared().keys[slot] = key;
        if (present && INDEXED) shared().indices[slot] = pass.ordinal == 0 ? piece.first + at : from.indices[at];
    }
}

extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS)
sort_pass(OUT* out, Element* in, Element* even_keys, INDEX* even_indices, Element* odd_keys, INDEX* odd_indices,
          const COUNT* histograms, const u32* needed_passes, COUNT* progress_words, Lines lines, Cut cut, u32 digit,
          u32 prefetch_distance) {
    await_earlier_kernels();
    const Pass pass = schedule(digit, *needed_passes);
    if (!pass.runs) return;
    const Stage even = {even_keys, even_indices}, odd = {odd_keys, odd_indices};
    const Stage source = pass.ordinal == 0 ? Stage{in, nullptr} : pass.ordinal % 2 ? even : odd;

    // For each digit, what to add to a slot in the tile to get its place in the line.
    __shared__ COUNT displacements[DIGITS];
    const Piece piece = piece_of(blockIdx.x, lines, cut);
    const u64 start = piece.line * lines.len;
    const Stage from = source + (start + piece.first);
    const bool owns_digit = threadIdx.x < DIGITS;

    Items items = read_tile(from, piece, pass);
    if (prefetches(prefetch_distance)) {
        const Piece ahead = piece_of(blockIdx.x + prefetch_distance, lines, cut);
        const u64 offset = ahead.line * lines.len + ahead.first;
        prefetch(source.keys + offset, ahead.count);
        if (INDEXED && pass.ordinal > 0) prefetch(source.indices + offset, ahead.count);
    }
    const Bin bin = count_digits(items, piece.count, digit);
    const Progress progress = {progress_words, pass.ordinal};
    const auto settle = [&](COUNT before) {
        progress.publish(before + bin.count, progress.total_tag());
        displacements[threadIdx.x] = before - bin.start;
    };
    if (piece.index == 0) {
        // A line's running totals start from the number of its keys with smaller digits.
        const COUNT* histogram = histograms + ((u64)piece.line * PASSES + digit) * DIGITS;
        const COUNT smaller = block_scan<THREADS>(owns_digit ? histogram[threadIdx.x] : 0, (COUNT)0, Sum()).before;
        if (owns_digit) settle(smaller);
    } else if (owns_digit) {
        progress.publish(bin.count, progress.partial_tag());
    }
    __syncthreads();
    scatter(items, digit, bin.few_digits);
    if (piece.index > 0 && owns_digit) settle(progress.look_back(piece.index));

    // The tile came in sorted by the lower digits, so it must now be sorted by those and this one.
    const Key sorted_bits = ALL_BITS >> 8 * (PASSES - 1 - digit);
    const auto place = [&](u32 slot, Key key) -> COUNT { return displacements[digit_of(key, pass.digit)] + slot; };
#pragma unroll 1
    for (bool voted = false;; voted = true) {
        __syncthreads();
        bool sorted;
        if (!pass.is_last) {
            const Stage target = (pass.ordinal % 2 ? odd : even) + start;
            Element* keys = opaque(target.keys);
            INDEX* indices = opaque(target.indices);
            sorted = write_tile(piece.count, sorted_bits, [&](u32 slot, Key key, INDEX index) {
                const COUNT to = place(slot, key);
                store_global(keys + to, (Element)key);
                if (INDEXED) store_global(indices + to, index);
            });
        } else {
            OUT* line = opaque(out + start);
            const Results results = lines.results(piece.line);
            sorted = write_tile(piece.count, sorted_bits, [&](u32 slot, Key key, INDEX index) {
                store_global(line + place(slot, key), result_of(results, key, index));
            });
        }
        // A second attempt overwrites the same places, which no other tile writes.
        if (__syncthreads_and(sorted || voted)) return;
        scatter_again(from, piece, pass);
    }
}
#endif
