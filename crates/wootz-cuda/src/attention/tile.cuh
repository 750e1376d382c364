// Tokens in shared memory, and matrices in registers. Both are laid out as the tensor cores want them, whichever
// engine multiplies.
#pragma once
#include "attention/problem.cuh"
#include "mma.cuh"

constexpr u32 PANEL = 128 / sizeof(T), PANELS = ceil_div(PADDED, PANEL);

// Count tokens, cut into panels that are 128 bytes wide. The 16-byte pieces of a line are swizzled by its number.
template <u32 Count> struct Tile {
    u8 bytes[PANELS][Count][128];

    DEVICE T* at(u32 token, u32 element) {
        return (T*)&bytes[element / PANEL][token][element % PANEL * sizeof(T) ^ token % 8 * 16];
    }
};

constexpr u32 ROW_ARRAYS = PASS == Y || PASS == DV ? 1 : 2;
typedef Tile<ROWS> RowTiles[ROW_ARRAYS];
typedef Tile<COLUMNS> ColumnTiles[2];

// A warp holds 16 rows. Each quad of lanes has two of them, eight apart, and each lane two columns in every eight.
DEVICE u32 own_row(u32 half) { return warp_index() * 16 + half * 8 + lane_index() / 4; }
DEVICE u32 own_column(u32 entry) { return entry / 2 * 8 + lane_index() % 4 * 2 + entry % 2; }

// A lane's part of a matrix of Count columns.
template <u32 Count> struct Fragment {
    static constexpr u32 ENTRIES = Count / 4;
    Real at[2 * ENTRIES];

    DEVICE Real& operator()(u32 half, u32 entry) { return at[entry / 2 * 4 + half * 2 + entry % 2]; }

    // Calls `visit(value, half, entry)`.
    template <class Visit> DEVICE void each(Visit visit) {
#pragma unroll
        for (u32 i = 0; i < 2 * ENTRIES; i++) visit(at[i], i / 2 % 2, i / 4 * 2 + i % 2);
    }
};

// Swaps word i of lane j with word j of lane i, within each quad.
DEVICE void transpose_in_quad(Vec<u32, 4>& words) {
#pragma unroll
    for (u32 bit = 1; bit < 4; bit *= 2) {
        const bool is_high = lane_index() & bit;
#pragma unroll
        for (u32 low = 0; low < 4; low++) {
            if (low & bit) continue;
            const u32 received = shuffle_xor(is_high ? words[low] : words[low + bit], bit);
            words[low] = is_high ? received : words[low];
            words[low + bit] = is_high ? words[low + bit] : received;
        }
    }
}

// Writes one of a lane's two rows to `to`, if it `exists`. The whole warp calls it.
DEVICE void store_row(T* to, bool exists, Fragment<PADDED>& from, u32 half) {
    if constexpr (ENGINE != FMA && VECTOR == 8) {
#pragma unroll
        for (u32 first = 0; first < WIDTH; first += 32) {
            Vec<u32, 4> words = {};
#pragma unroll
            for (u32 i = 0; i < 4; i++) {
                const u32 entry = first / 4 + 2 * i;
                if (first + 8 * i < WIDTH) words[i] = pack<T>(from(half, entry), from(half, entry + 1));
            }
            transpose_in_quad(words);
            const u32 element = first + lane_index() % 4 * 8;
            // The compiler splits a plain store of this into words.
            if (exists && element < WIDTH) __stwb((uint4*)(to + element), bit_cast<uint4>(words));
        }
    } else {
        constexpr u32 RUN = VECTOR < 2 ? 1 : 2;
#pragma unroll
        for (u32 entry = 0; entry < PADDED / 4; entry += RUN) {
            Vec<T, RUN> run;
#pragma unroll
            for (u32 i = 0; i < RUN; i++) run[i] = narrow<T>(from(half, entry + i));
            if (exists && own_column(entry) < WIDTH) store(to + own_column(entry), run);
        }
    }
}
