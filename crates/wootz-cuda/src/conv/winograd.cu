// The transforms of Winograd's method; winograd.rs explains it. Defines: T, FLIP, THREADS, LEEWAY, and SIDE,
// which is 2 or 4: a tile has SIDE x SIDE results.
#include "definition.cuh"

constexpr int SPAN = SIDE + 2;

// The usual names of these matrices are B transposed, G, and A transposed.
struct Matrices {
    f64 pixels[SPAN][SPAN], filter[SPAN][3], results[SIDE][SPAN];
};

DEVICE constexpr Matrices matrices() {
#if SIDE == 2
    return {{{1, 0, -1, 0}, {0, 1, 1, 0}, {0, -1, 1, 0}, {0, 1, 0, -1}},
            {{1, 0, 0}, {.5, .5, .5}, {.5, -.5, .5}, {0, 0, 1}},
            {{1, 1, 1, 0}, {0, 1, -1, -1}}};
#else
    // Interpolating at 0, +-a, +-b and infinity. These points give half the error of the customary 1 and 2.
    constexpr f64 a = .75, b = 1.5, aa = a * a, bb = b * b, p = .5 / (aa * (aa - bb)), q = .5 / (bb * (bb - aa));
    return {{{aa * bb, 0, -aa - bb, 0, 1, 0}, {0, -a * bb, -bb, a, 1, 0}, {0, a * bb, -bb, -a, 1, 0},
             {0, -b * aa, -aa, b, 1, 0}, {0, b * aa, -aa, -b, 1, 0}, {0, aa * bb, 0, -aa - bb, 0, 1}},
            {{1 / (aa * bb), 0, 0}, {p, p * a, p * aa}, {p, -p * a, p * aa}, {q, q * b, q * bb}, {q, -q * b, q * bb}, {0, 0, 1}},
            {{1, 1, 1, 1, 1, 0}, {0, a, -a, b, -b, 0}, {0, aa, aa, bb, bb, 0}, {0, a * aa, -a * aa, b * bb, -b * bb, 1}}};
#endif
}

// A row of a matrix, or of its transpose, times `values`. Its zeros cost nothing, and pass on no NaN.
template <bool Transposed, bool Magnitudes, int Rows, int Columns, int Count>
DEVICE T mix(const f64 (&matrix)[Rows][Columns], int row, const T (&values)[Count]) {
    T sum = -0.0;
#pragma unroll
    for (int i = 0; i < Count; i++) {
        const T weight = Transposed ? matrix[i][row] : matrix[row][i];
        if (weight != 0) sum += (Magnitudes ? fabs(weight) : weight) * values[i];
    }
    return sum;
}

// Multiplies the square `get(row, column)` by a matrix, or its transpose, along both axes, and gives
// the outcome to `put(row, column, value)`. With Magnitudes, the matrix loses its signs.
template <bool Transposed, bool Magnitudes = false, int Rows, int Columns, class Get, class Put>
DEVICE void transform(const f64 (&matrix)[Rows][Columns], Get get, Put put) {
    constexpr int FROM = Transposed ? Rows : Columns, TO = Transposed ? Columns : Rows;
    T square[FROM][FROM], half[TO][FROM];
#pragma unroll
    for (int i = 0; i < FROM * FROM; i++) square[i / FROM][i % FROM] = get(i / FROM, i % FROM);
#pragma unroll
    for (int i = 0; i < FROM * TO; i++) half[i % TO][i / TO] = mix<Transposed, Magnitudes>(matrix, i % TO, square[i / TO]);
#pragma unroll
    for (int i = 0; i < TO * TO; i++) put(i / TO, i % TO, mix<Transposed, Magnitudes>(matrix, i / TO, half[i % TO]));
}

// A square of results, each of which is trusted once the magnitudes of its own terms make up what is `needed`.
template <int Side> struct Square {
    static constexpr int COUNT = Side * Side;
    T values[COUNT], needed[COUNT];
    u32 doubtful = 0;

    // Transforms back the products `get(row, column)`. Only results that `exists(row, column)` can be in doubt.
    template <bool Transposed, int Rows, int Columns, class Get, class Exists>
    DEVICE void make(const f64 (&matrix)[Rows][Columns], Get get, Exists exists) {
        T products[SPAN][SPAN];
        transform<Transposed>(matrix, [&](int i, int j) { return products[i][j] = get(i, j); },
                              [&](int i, int j, T value) { values[Side * i + j] = value; });
        transform<Transposed, true>(matrix, [&](int i, int j) { return fabs(products[i][j]); }, [&](int i, int j, T magnitude) {
            // Nothing is enough beside an infinity.
            const int at = Side * i + j;
            needed[at] = magnitude * 0 + magnitude * (T)(1.0 / LEEWAY);
            doubtful |= (u32)(exists(i, j) && !(fabs(values[at]) >= needed[at])) << at;
        });
    }

    // Replaces each result that is in doubt with `check(row, column, value, enough)`.
    template <class Check> DEVICE void settle(Check check) {
        for (; doubtful != 0; doubtful &= doubtful - 1) {
            const int at = __ffs(doubtful) - 1;
            T value = 0, enough = 0;
#pragma unroll
            for (int i = 0; i < COUNT; i++) value = i == at ? values[i] : value, enough = i == at ? needed[i] : enough;
            value = check(at / Side, at % Side, value, enough);
#pragma unroll
            for (int i = 0; i < COUNT; i++) values[i] = i == at ? value : values[i];
        }
    }
};

// A stack of images, and the chunk of its tiles that is in the matrices. Described in winograd.rs.
struct Tiles {
    u32 first, end, height, width;
    int top, left;
    Divisor down, across, channels, columns;
    u32 slices;
};

// A thread's tile of one channel: where it lies in the images, and in the matrices of its slice.
struct Tile {
    bool in_matrices, in_images;
    int top, left;
    i64 corner;
    u32 image, channel, entry, step;

    DEVICE Tile(const Tiles& of) {
        const u32 thread = blockIdx.x * THREADS + threadIdx.x, row = thread / of.columns, column = thread % of.columns;
        const u32 slice = row / of.channels;
        const u32 tile = of.first + slice * of.columns.value + column, line = tile / of.across;
        image = line / of.down, channel = row % of.channels;
        in_matrices = slice < of.slices;
        in_images = in_matrices && tile < of.end;
        top = line % of.down * SIDE - of.top;
        left = tile % of.across * SIDE - of.left;
        corner = (((i64)image * of.channels.value + channel) * of.height + top) * of.width + left;
        step = of.channels.value * of.columns.value;
        entry = slice * (SPAN * SPAN) * step + channel * of.columns.value + column;
    }

    DEVICE bool has(const Tiles& of, int i, int j) const { return in_images & ((u32)(top + i) < of.height) & ((u32)(left + j) < of.width); }
};

#ifdef ENTRY_winograd_from_images
// Transforms tiles of pixels or, for the filter's gradient and with GRADIENTS, tiles of dy.
extern "C" __global__ void __launch_bounds__(THREADS) winograd_from_images(T* out, const T* images, Tiles tiles) {
    await_earlier_kernels();
    const Tile tile(tiles);
    if (!tile.in_matrices) return;
    const auto get = [&](int i, int j) {
        const T* line = advanced(images + tile.corner, (u64)i * tiles.width);
        return tile.has(tiles, i, j) ? line[j] : 0;
    };
    const auto put = [&](int i, int j, T value) { out[tile.entry + (SPAN * i + j) * tile.step] = value; };
    constexpr Matrices by = matrices();
    if constexpr (GRADIENTS) transform<true>(by.results, get, put);
    else transform<false>(by.pixels, get, put);
}
#endif

#ifdef ENTRY_winograd_to_images
#include "results.cuh"

// Makes y, or if BACKWARD dx. The rows of the images are a whole number of aligned vectors of VEC elements.
// BLOCKS should fit a multiprocessor.
extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS)
winograd_to_images(Results results, const T* in, const __grid_constant__ Definition definition, Tiles tiles) {
    await_earlier_kernels();
    const Tile tile(tiles);
    if (!tile.in_images) return;
    Square<SIDE> square;
    constexpr Matrices by = matrices();
    square.make<false>(by.results, [&](int i, int j) { return in[tile.entry + (SPAN * i + j) * tile.step]; },
                       [&](int i, int j) { return tile.has(tiles, i, j); });
    square.settle([&](int i, int j, T value, T enough) {
        const int y = tile.top + i, x = tile.left + j;
        return definition.reaches<BACKWARD>(tile.image, tile.channel, y, x, enough) ? value : definition.pixel<BACKWARD>(tile.image, tile.channel, y, x);
    });

    const Spot corner = results.at(tile.image, tile.channel, (u64)tile.top * tiles.width + tile.left);
    const auto spot = [&](int at) { return results.beyond(corner, 0, (u64)(at / SIDE) * tiles.width + at % SIDE); };
    const auto exists = [&](int at) { return tile.has(tiles, at / SIDE, at % SIDE / VEC * VEC); };
    // With no branch around them, inputs that the results share are read once.
    Results::Inputs inputs[SIDE * SIDE];
#pragma unroll
    for (int at = 0; at < SIDE * SIDE; at++) inputs[at] = results.fetch(spot(exists(at) ? at : at % VEC));
#pragma unroll
    for (int at = 0; at < SIDE * SIDE; at += VEC) {
        if (!exists(at)) continue;
        Vec<OUT, VEC> vector;
#pragma unroll
        for (int e = 0; e < VEC; e++) vector[e] = results.make(spot(at + e), square.values[at + e], inputs[at + e]);
        store(results.start + spot(at).offset, vector);
    }
}
#endif

DEVICE int stored_tap(int i, int j) { return FLIP ? 8 - (3 * i + j) : 3 * i + j; }

#ifdef ENTRY_winograd_from_filter
extern "C" __global__ void __launch_bounds__(THREADS) winograd_from_filter(T* out, const T* w, u32 count) {
    await_earlier_kernels();
    const u32 at = blockIdx.x * THREADS + threadIdx.x;
    if (at >= count) return;
    constexpr Matrices by = matrices();
    transform<false>(by.filter, [&](int i, int j) { return w[at * 9 + stored_tap(i, j)]; },
                     [&](int i, int j, T value) { out[(SPAN * i + j) * count + at] = value; });
}
#endif

#ifdef ENTRY_winograd_to_filter
extern "C" __global__ void __launch_bounds__(THREADS)
winograd_to_filter(T* dw, const T* in, const __grid_constant__ Definition definition, u32 count) {
    await_earlier_kernels();
    const u32 at = blockIdx.x * THREADS + threadIdx.x, channels = definition.read;
    if (at >= count) return;
    Square<3> square;
    constexpr Matrices by = matrices();
    square.make<true>(by.filter, [&](int i, int j) { return in[(SPAN * i + j) * count + at]; }, [](int, int) { return true; });
    square.settle([&](int i, int j, T value, T enough) { return definition.weight(at / channels, at % channels, i, j, value, enough); });
#pragma unroll
    for (int tap = 0; tap < 9; tap++) dw[at * 9 + stored_tap(tap / 3, tap % 3)] = square.values[tap];
}
#endif
