// The two products that every pass is made of, on each engine:
//
//   multiply(scores, rows, columns)     scores = rows . columns', summed over the width
//   accumulate(sums, weights, columns)  sums += weights . columns, summed over the tokens
//
// With WGMMA they only start, and a warpgroup calls them. Otherwise a warp does.
#pragma once
#include "attention/tile.cuh"

typedef Fragment<COLUMNS> Scores;
typedef Fragment<PADDED> Sums;

#if ENGINE == FMA

typedef Scores Weights;

DEVICE void narrow_weights(Weights& weights, Scores& scores) { weights = scores; }

DEVICE void multiply(Scores& scores, Tile<ROWS>& rows, Tile<COLUMNS>& columns) {
    constexpr u32 RUN = PER_VECTOR<T>;
    scores = {};
#pragma unroll 2
    for (u32 element = 0; element < WIDTH; element += RUN) {
        // Where shared memory is short there are fewer rows than a warp holds, and the others repeat them.
        const Vec<T, RUN> a[2] = {load<RUN>(rows.at(own_row(0) % ROWS, element)), load<RUN>(rows.at(own_row(1) % ROWS, element))};
        scores.each([&](Real& score, u32 half, u32 entry) {
            const Vec<T, RUN> b = load<RUN>(columns.at(own_column(entry), element));
#pragma unroll
            for (u32 i = 0; i < RUN; i++) score += widen(a[half][i]) * widen(b[i]);
        });
    }
}

// A step's terms are summed apart before they join the total, which keeps long sums accurate.
DEVICE void accumulate(Sums& sums, Weights& weights, Tile<COLUMNS>& columns) {
    Real all[2][COLUMNS];
    weights.each([&](Real weight, u32 half, u32 entry) {
#pragma unroll
        for (u32 lane = 0; lane < 4; lane++) all[half][entry / 2 * 8 + lane * 2 + entry % 2] = shuffle<4>(weight, lane);
    });
#pragma unroll
    for (u32 entry = 0; entry < ceil_div(WIDTH, 8) * 2; entry += 2) {
        Fragment<8> part = {};
#pragma unroll
        for (u32 token = 0; token < COLUMNS; token++) {
            const Vec<T, 2> pair = load<2>(columns.at(token, own_column(entry)));
            part.each([&](Real& sum, u32 half, u32 i) { sum += all[half][token] * widen(pair[i]); });
        }
        part.each([&](Real sum, u32 half, u32 i) { sums(half, entry + i) += sum; });
    }
}

#else

// Each four words are the left operand for 16 columns.
struct Weights {
    u32 at[COLUMNS / 4];
};

DEVICE void narrow_weights(Weights& weights, Scores& scores) {
#pragma unroll
    for (u32 i = 0; i < COLUMNS / 4; i++) weights.at[i] = pack<T>(scores.at[2 * i], scores.at[2 * i + 1]);
}

#endif
#if ENGINE == MMA

// Multiplies a 16 x 16 operand by another, into the eight sums at `sums`.
DEVICE void multiply_block(f32* sums, const u32* a, const Vec<u32, 4>& b) {
    multiply_add<T>(sums, a, b[0], b[1]);
    multiply_add<T>(sums + 4, a, b[2], b[3]);
}

DEVICE void multiply(Scores& scores, Tile<ROWS>& rows, Tile<COLUMNS>& columns) {
    const u32 lane = lane_index();
    scores = {};
#pragma unroll
    for (u32 element = 0; element < PADDED; element += 16) {
        const Vec<u32, 4> a = load_matrices<false>(rows.at(warp_index() * 16 + lane % 16, element + lane / 16 * 8));
#pragma unroll
        for (u32 token = 0; token < COLUMNS; token += 16) {
            const T* line = columns.at(token + lane / 16 * 8 + lane % 8, element + lane / 8 % 2 * 8);
            multiply_block(scores.at + token / 2, a.at, load_matrices<false>(line));
        }
    }
}

DEVICE void accumulate(Sums& sums, Weights& weights, Tile<COLUMNS>& columns) {
    const u32 lane = lane_index();
#pragma unroll
    for (u32 token = 0; token < COLUMNS; token += 16) {
#pragma unroll
        for (u32 element = 0; element < PADDED; element += 16) {
            const T* line = columns.at(token + lane % 16, element + lane / 16 * 8);
            multiply_block(sums.at + element / 2, weights.at + token / 4, load_matrices<true>(line));
        }
    }
}

#elif ENGINE == WGMMA

// Those of a tile's parts, from one of its tokens on.
template <u32 Count> DEVICE Descriptors descriptors(Tile<Count>& tile, u32 token) { return {tile.bytes[0][token], Count * 128}; }

// The planner writes the statements in capitals, which name each of their sums (launch.rs).
DEVICE void multiply(Scores& scores, Tile<ROWS>& rows, Tile<COLUMNS>& columns) {
    // The shuffle tells the compiler that the lanes agree, so that it works these out once for the warp.
    const Descriptors of_rows = descriptors(rows, shuffle(threadIdx.x / 128 * 64, 0)), of_columns = descriptors(columns, 0);
    f32* sums = scores.at;
    constexpr u32 keep = true;
#pragma unroll
    for (u32 element = 0; element < PADDED; element += 16) {
        const u32 panel = element / PANEL, within = element % PANEL * sizeof(T);
        const u64 a = of_rows.at(panel * ROWS * 128 + within), b = of_columns.at(panel * COLUMNS * 128 + within);
        if (element == 0) START_SCORES;
        else ADD_TO_SCORES;
    }
}

DEVICE void accumulate(Sums& total, Weights& weights, Tile<COLUMNS>& columns) {
    const Descriptors of_columns = descriptors(columns, 0);
    f32* sums = total.at;
#pragma unroll
    for (u32 token = 0; token < COLUMNS; token += 16) {
        const u32* a = weights.at + token / 4;
        const u64 b = of_columns.at(token * 128);
        ADD_TO_SUMS;
    }
}

#endif

// A pass's matrices. Products 0 and 1 are of the rows' and the columns' arrays 0 and 1. Once the pass has turned them
// into the probabilities and the scores' gradient, they weigh the columns' arrays 1 and 0, for results 1 and 0.
struct Matrices {
    Scores products[2];
    Weights weights[2];
    Sums sums[2] = {};

    // Calls `visit` with the number of each result of this pass.
    template <class Visit> static DEVICE void each_result(Visit visit) {
        if constexpr (PASS == DQ || PASS == DK || PASS == DK_DV) visit(0);
        if constexpr (PASS == Y || PASS == DV || PASS == DK_DV) visit(1);
    }

    DEVICE void multiply(RowTiles& rows, ColumnTiles& columns) {
#pragma unroll
        for (u32 i = 0; i < ROW_ARRAYS; i++) ::multiply(products[i], rows[i], columns[i]);
    }

    DEVICE void narrow() {
        each_result([&](u32 i) { narrow_weights(weights[i], products[1 - i]); });
    }

    DEVICE void accumulate(ColumnTiles& columns) {
        each_result([&](u32 i) { ::accumulate(sums[i], weights[i], columns[i]); });
    }
};
