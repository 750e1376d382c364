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

DEVICE Piece own_piece(const Lines& lines, const Cut& cut) {
    const u32 index = blockIdx.x % cut.pieces;
    const u64 first = (u64)index * cut.span;
    return {blockIdx.x / cut.pieces, index, (u32)min(lines.len - first, (u64)cut.span), first};
}

#ifdef ENTRY_sort_count
// Settings: COPIES of each counter, among which the lanes spread to avoid bank conflicts.
// Adds to `histograms`, which are lines × PASSES × DIGITS, and stores the number of NaNs in each piece.
extern "C" __global__ void __launch_bounds__(THREADS)
sort_count(COUNT* histograms, u32* nan_counts, const Element* __restrict__ in, Lines lines, Cut cut) {
    extern __shared__ u32 counters[];
    for (u32 i = threadIdx.x; i < PASSES * DIGITS * COPIES; i += THREADS) counters[i] = 0;
    __syncthreads();

    const Piece piece = own_piece(lines, cut);
    in += piece.line * lines.len + piece.first;
    u32 nans = 0;
    const auto count = [&](Element element) {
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
    if (RESTORES_NANS) {
        nans = block_reduce<THREADS>(nans, Sum());
        if (threadIdx.x == 0) nan_counts[blockIdx.x] = nans;
    }
}
#endif

#ifdef ENTRY_sort_restore_nans
// Takes the cut of `sort_count`, and the input as it was before any transposition.
extern "C" __global__ void __launch_bounds__(THREADS)
sort_restore_nans(Element* out, const u32* nan_counts, const Element* __restrict__ in, Lines lines, Cut cut) {
    if (nan_counts[blockIdx.x] == 0) return;
    const Piece piece = own_piece(lines, cut);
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
// Settings: BLOCKS that should fit a multiprocessor; WINDOW tiles are looked back at together.

// What a tile tells later ones about a digit: a count above a two-bit tag. The count is first its own and
// then the running total. Passes alternate their tags, so what the previous one left reads as not ready.
struct Progress {
    COUNT* words;
    u32 pass;

    DEVICE COUNT* word(u32 back) const { return words + (u64)(blockIdx.x - back) * DIGITS + threadIdx.x; }
    DEVICE u32 partial_tag() const { return (2 * pass + 1) % 4; }
    DEVICE u32 total_tag() const { return (2 * pass + 2) % 4; }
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

// Keys and indices between passes. The first reads elements, and no indices. The last writes elements to
// `keys`, or a permutation of OUT to `indices`.
struct Stage {
    Element* keys;
    INDEX* indices;

    DEVICE Stage operator+(u64 offset) const { return {keys + offset, indices + offset}; }
};

DEVICE Items read_tile(Stage from, const Piece& piece, u32 pass) {
    Items items(piece.count);
    items.read(items.keys, from.keys);
    if (pass == 0) {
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
DEVICE void scatter_again(Stage from, const Piece& piece, u32 pass) {
#pragma unroll 1
    for (int item = ITEMS - 1; item >= 0; item--) {
        const u32 at = min(Items::slot(item), piece.count - 1);
        const bool present = at == Items::slot(item);
        const Key key = pass == 0 ? key_of(from.keys[at]) : from.keys[at];
        const u32 slot = take_slot_by_vote(digit_of(key, pass), present, -1);
        if (present) shared().keys[slot] = key;
        if (present && INDEXED) shared().indices[slot] = pass == 0 ? piece.first + at : from.indices[at];
    }
}

extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS)
sort_pass(Element* keys_out, INDEX* indices_out, Element* keys_in, INDEX* indices_in, const COUNT* histograms,
          COUNT* progress_words, Lines lines, Cut cut, u32 pass) {
    // For each digit, what to add to a slot in the tile to get its place in the line.
    __shared__ COUNT displacements[DIGITS];
    const Piece piece = own_piece(lines, cut);
    const u64 start = piece.line * lines.len;
    const Stage from = Stage{keys_in, indices_in} + (start + piece.first);
    const bool owns_digit = threadIdx.x < DIGITS;

    Items items = read_tile(from, piece, pass);
#if PREFETCH
    if (threadIdx.x == 0 && start + piece.first + (u64)(PREFETCH + 1) * cut.span < lines.count * lines.len) {
        const Stage ahead = from + (u64)PREFETCH * cut.span;
        asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"((u64)ahead.keys & ~15ull), "r"((u32)(cut.span * sizeof(Element))));
        if (INDEXED && pass > 0)
        asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"((u64)ahead.indices & ~15ull), "r"((u32)(cut.span * sizeof(INDEX))));
    }
#endif
    const Bin bin = count_digits(items, pass);
    const Progress progress = {progress_words, pass};
    const auto settle = [&](COUNT before) {
        progress.publish(before + bin.count, progress.total_tag());
        displacements[threadIdx.x] = before - bin.start;
    };
    if (piece.index == 0) {
        // A line's running totals start from the number of its keys with smaller digits.
        const COUNT* histogram = histograms + ((u64)piece.line * PASSES + pass) * DIGITS;
        const COUNT smaller = block_scan<THREADS>(owns_digit ? histogram[threadIdx.x] : 0, (COUNT)0, Sum()).before;
        if (owns_digit) settle(smaller);
    } else if (owns_digit) {
        progress.publish(bin.count, progress.partial_tag());
    }
    scatter(items, pass, __syncthreads_or(is_crowded(bin, piece.count)));
    if (piece.index > 0 && owns_digit) settle(progress.look_back(piece.index));

    // The tile came in sorted by the lower digits, so it must now be sorted by those and this one.
    const Key sorted_bits = ALL_BITS >> 8 * (PASSES - 1 - pass);
    const auto place = [&](u32 slot, Key key) -> COUNT { return displacements[digit_of(key, pass)] + slot; };
#pragma unroll 1
    for (bool voted = false;; voted = true) {
        __syncthreads();
        Element* keys = opaque(keys_out + start);
        bool sorted;
        if (pass < PASSES - 1) {
            INDEX* indices = opaque(indices_out + start);
            sorted = write_tile(piece.count, sorted_bits, [&](u32 slot, Key key, INDEX index) {
                const COUNT to = place(slot, key);
                store_global(keys + to, (Element)key);
                if (INDEXED) store_global(indices + to, index);
            });
        } else {
            OUT* out = opaque((OUT*)(INDEXED ? (void*)indices_out : keys_out) + start);
            const Results results = lines.results(piece.line);
            sorted = write_tile(piece.count, sorted_bits, [&](u32 slot, Key key, INDEX index) {
                store_global(out + place(slot, key), result_of(results, key, index));
            });
        }
        // A second attempt overwrites the same places, which no other tile writes.
        if (__syncthreads_and(sorted || voted)) return;
        scatter_again(from, piece, pass);
    }
}
#endif
