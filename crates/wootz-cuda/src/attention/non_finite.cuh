// A hidden column has a weight of 0, which is not enough: 0 times a NaN or an infinity is NaN. So before a step with
// hidden columns is summed, such elements are added one by one to the rows that see them, and replaced by zeros.
// Other rows then get the very bits that they would with finite numbers there.
#pragma once
#include "attention/mask.cuh"

template <class Value> DEVICE bool is_finite(Value x) { return fabs(x) < greatest<Value>(); }

// Calls `visit` with each 16-byte piece of `tile` that is this thread's.
template <class Visit> DEVICE void each_piece(Tile<COLUMNS>& tile, Visit visit) {
    constexpr u32 PIECES = PADDED / PER_VECTOR<T>;
#pragma unroll 4
    for (u32 i = threadIdx.x; i < COLUMNS * PIECES; i += THREADS) visit(tile.at(i / PIECES, i % PIECES * PER_VECTOR<T>));
}

// Whether this thread's pieces hold any. An exponent of all ones is the only kind that carries into the sign.
DEVICE bool finds_non_finite(Tile<COLUMNS>& tile) {
    constexpr u64 EXPONENTS = is_same<T, f16>    ? 0x7c007c007c007c00
                              : is_same<T, bf16> ? 0x7f807f807f807f80
                              : is_same<T, f32>  ? 0x7f8000007f800000
                                                 : 0x7ff0000000000000;
    constexpr u64 ONES = EXPONENTS & ~(EXPONENTS << 1);
    u64 carried = 0;
    each_piece(tile, [&](const T* piece) {
        const Vec<u64, 2> words = load<2>((const u64*)piece);
        carried |= (words[0] & EXPONENTS) + ONES | (words[1] & EXPONENTS) + ONES;
    });
    return carried & EXPONENTS + ONES;
}

DEVICE void add_non_finite(Sums& sums, Scores& weights, const Mask& mask, Tile<COLUMNS>& tile) {
#pragma unroll 1
    for (u32 column = 0; column < COLUMNS; column++) {
        const u32 owner = column % 8 / 2, wanted = column / 8 * 2 + column % 2;
        Vec<Real, 2> weight = {};
        weights.each([&](Real own, u32 half, u32 entry) { weight[half] = entry == wanted ? own : weight[half]; });
        weight = shuffle<4>(weight, owner);
        const u32 shown = shuffle<4>(mask.shows(0, wanted) + 2u * mask.shows(1, wanted), owner);
        if (!__any_sync(ALL_LANES, shown)) continue;
        sums.each([&](Real& sum, u32 half, u32 entry) {
            const Real x = widen(*tile.at(column, own_column(entry)));
            if (shown >> half & 1 && !is_finite(x)) sum += weight[half] * x;
        });
    }
}

// The whole block calls it, between `rescale` and `narrow`. Warps that see none of the step are not `active`.
DEVICE void set_aside_non_finite(Matrices& matrices, const Mask& mask, bool active, ColumnTiles& tiles) {
    bool found = false;
    Matrices::each_result([&](u32 i) { found |= finds_non_finite(tiles[i]); });
    if (!__syncthreads_or(found)) return;
    if (active) Matrices::each_result([&](u32 i) { add_non_finite(matrices.sums[i], matrices.products[1 - i], mask, tiles[i]); });
    __syncthreads();
    Matrices::each_result([&](u32 i) {
        each_piece(tiles[i], [](T* piece) {
#pragma unroll 1
            for (T* x = piece; x < piece + PER_VECTOR<T>; x++) *x = is_finite(widen(*x)) ? *x : T{};
        });
    });
    __syncthreads();
}
