// Moves between images and the matrices that make a convolution a product. Defines: T, FLIP, THREADS.
// A matrix has a column for each window in a chunk, counted through the batch, and for each group a row
// for each term: a channel and a tap.
#include "window.cuh"

struct Chunk {
    u64 first, count, leading;
};

#ifdef ENTRY_unfold
// A thread writes VEC columns of ROWS rows. Padding, in the image or the matrix, becomes zeros.
extern "C" __global__ void __launch_bounds__(THREADS)
unfold(T* matrix, const T* images, Chunk chunk, Planes windows, Window window, u64 groups, u32 channels,
       u32 padded_terms, Divisor column_sets, Divisor row_sets) {
    await_earlier_kernels();
    const u32 thread = blockIdx.x * THREADS + threadIdx.x, rest = thread / column_sets;
    const u32 column = thread % column_sets * VEC, first_term = rest % row_sets * ROWS, group = rest / row_sets;
    if (group >= groups) return;
    Position at[VEC];
#pragma unroll
    for (int e = 0; e < VEC; e++) at[e] = windows[chunk.first + column + e];

    Vec<T, VEC> values[ROWS] = {};
#pragma unroll
    for (int r = 0; r < ROWS; r++) {
        const u32 line = (first_term + r) / window.columns.taps, channel = line / window.rows.taps;
        u32 i = line % window.rows.taps, j = (first_term + r) % window.columns.taps;
        if (FLIP) i = window.rows.taps.value - 1 - i, j = window.columns.taps.value - 1 - j;
#pragma unroll
        for (int e = 0; e < VEC; e++) {
            const int y = window.rows.pixel(at[e].row, i), x = window.columns.pixel(at[e].column, j);
            const T* stack = images + (at[e].plane * groups + group) * channels * window.pixels();
            if ((channel < channels) & (column + e < chunk.count) & window.rows.inside(y) & window.columns.inside(x)) {
                values[r][e] = stack[channel * window.pixels() + (u64)(u32)y * window.columns.pixels.value + (u32)x];
            }
        }
    }
#pragma unroll
    for (int r = 0; r < ROWS; r++) store(matrix + ((u64)group * padded_terms + first_term + r) * chunk.leading + column, values[r]);
}
#endif

#ifdef ENTRY_spread
#include "results.cuh"

// Makes the results from a matrix with a row for each channel. A thread takes ROWS rows of a column.
extern "C" __global__ void __launch_bounds__(THREADS) spread(Results results, const T* matrix, Chunk chunk, Divisor columns) {
    await_earlier_kernels();
    const u32 thread = blockIdx.x * THREADS + threadIdx.x, column = thread % columns;
    const u64 first = (u64)(thread / columns) * ROWS, position = chunk.first + column;
    const auto spot = [&](int r) { return results.at(position / results.columns, first + r, position % results.columns); };
    T values[ROWS] = {};
    Results::Inputs inputs[ROWS] = {};
#pragma unroll
    for (int r = 0; r < ROWS; r++) {
        if (first + r < results.rows.value) values[r] = matrix[(first + r) * chunk.leading + column], inputs[r] = results.fetch(spot(r));
    }
#pragma unroll
    for (int r = 0; r < ROWS; r++) {
        if (first + r < results.rows.value) results.put(spot(r), widen(values[r]), inputs[r]);
    }
}
#endif

#ifdef ENTRY_fold
// Each pixel of dx gathers its terms from the windows that cover it, all of which are in the chunk.
// The launch makes `count` pixels of each channel, from `first_pixel` on, counted through the batch.
// A thread makes one of them in OWN channels.
extern "C" __global__ void __launch_bounds__(THREADS)
fold(T* dx, const Acc<T>* matrix, Chunk chunk, Planes pixels, Window window, u64 first_pixel,
     WideDivisor count, u32 groups, u32 channels, Divisor sets, u32 padded_terms) {
    await_earlier_kernels();
    const u64 thread = (u64)blockIdx.x * THREADS + threadIdx.x;
    const u32 set = thread / count, group = set / sets, first = set % sets * OWN, taps = window.taps();
    if (group >= groups) return;
    const Position at = pixels[first_pixel + thread % count];
    matrix += ((u64)group * padded_terms + first * taps) * chunk.leading + at.plane * window.windows() - chunk.first;
    Acc<T> sums[OWN] = {};
#pragma unroll 1
    for (u32 i = 0; i < window.rows.taps.value; i++) {
        const int y = window.rows.window(at.row, i);
        if (y < 0) continue;
#pragma unroll 1
        for (u32 j = 0; j < window.columns.taps.value; j++) {
            const int x = window.columns.window(at.column, j);
            const u32 tap = i * window.columns.taps.value + j, present = x < 0 ? 0 : channels - first;
            const Acc<T>* term = matrix + (FLIP ? taps - 1 - tap : tap) * chunk.leading + (u64)y * window.columns.windows.value + x;
#pragma unroll
            for (int c = 0; c < OWN; c++, term = advanced(term, taps * chunk.leading)) sums[c] += c < present ? *term : 0;
        }
    }
    dx += ((at.plane * groups + group) * channels + first) * window.pixels() + at.row * pixels.width.value + at.column;
#pragma unroll
    for (int c = 0; c < OWN; c++, dx = advanced(dx, window.pixels())) {
        if (first + c < channels) *dx = narrow<T>(sums[c]);
    }
}
#endif
