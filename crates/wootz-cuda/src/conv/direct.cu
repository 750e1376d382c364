// Convolution straight from its definition, for any shape. Defines: T, FLIP, THREADS.
#include "block.cuh"
#include "window.cuh"

typedef Acc<T> Real;

#ifdef ENTRY_conv_direct
#include "results.cuh"

// For each group: the channels that are read and made, and how a step in each moves through the filter.
struct Channels {
    WideDivisor groups;
    u64 read, made, read_stride, made_stride;
};

// y from x, or if BACKWARD dx from dy. A thread makes MAKE channels at POINTS positions. The block keeps its
// weights in shared memory, `stage_channels x stage_taps` for each made channel at a time. If BLOCKED, the terms
// of each stage are added up apart.
extern "C" __global__ void __launch_bounds__(THREADS)
conv_direct(Results results, const T* in, const T* w, u64 positions, Planes made, Window window,
            Channels channels, Divisor sets, u32 stage_channels, Divisor stage_taps) {
    await_earlier_kernels();
    extern __shared__ __align__(16) char shared[];
    Real* weights = (Real*)shared;
    const u32 rest = blockIdx.x / sets;
    const u64 group = rest % channels.groups, first_made = (u64)(blockIdx.x % sets) * MAKE;
    const u64 first = rest / channels.groups * (THREADS * POINTS) + threadIdx.x;
    const u64 taps = window.taps(), read_plane = BACKWARD ? window.windows() : window.pixels();
    const u32 read_width = BACKWARD ? window.columns.windows.value : window.columns.pixels.value;
    const u32 making = min(channels.made - first_made, (u64)MAKE);
    w += group * channels.read * channels.made * taps + first_made * channels.made_stride;

    Position at[POINTS];
#pragma unroll
    for (int p = 0; p < POINTS; p++) {
        at[p] = made[min(first + p * THREADS, positions - 1)];
        at[p].plane = at[p].plane * channels.groups.value + group;
    }

    Real sums[POINTS][MAKE] = {}, totals[POINTS][MAKE] = {};
    for (u64 channel = 0; channel < channels.read; channel += stage_channels) {
        const u32 staged = READ ? READ : min(channels.read - channel, (u64)stage_channels);
        for (u64 tap = 0; tap < taps; tap += stage_taps.value) {
            const u32 tap_count = min(taps - tap, (u64)stage_taps.value);
            __syncthreads();
#pragma unroll 4
            for (u32 index = threadIdx.x; index < staged * stage_taps.value * MAKE; index += THREADS) {
                const u32 m = index % MAKE, c = index / MAKE / stage_taps, t = index / MAKE % stage_taps;
                const u64 source = m * channels.made_stride + (channel + c) * channels.read_stride + (FLIP ? taps - 1 - tap - t : tap + t);
                weights[index] = widen(m < making && t < tap_count ? w[source] : T{});
            }
            __syncthreads();

            u32 i = tap ? tap / window.columns.taps.value : 0, j = tap - (u64)i * window.columns.taps.value;
#pragma unroll 1
            for (u32 t = 0; t < tap_count; i++, j = 0) {
                // Each point's line under this row of taps, which has no width if it is padding.
                const T* line[POINTS];
                u32 width[POINTS];
#pragma unroll
                for (int p = 0; p < POINTS; p++) {
                    const int y = BACKWARD ? window.rows.window(at[p].row, i) : window.rows.pixel(at[p].row, i);
                    width[p] = (BACKWARD ? y >= 0 : window.rows.inside(y)) ? read_width : 0;
                    line[p] = advanced(in, (at[p].plane * channels.read + channel) * read_plane + (u64)(u32)y * read_width);
                }
#pragma unroll 1
                for (const u32 end = t + min(tap_count - t, window.columns.taps.value - j); t < end; t++, j++) {
                    const T* source[POINTS];
                    bool inside[POINTS];
#pragma unroll
                    for (int p = 0; p < POINTS; p++) {
                        const u32 x = BACKWARD ? window.columns.window(at[p].column, j) : window.columns.pixel(at[p].column, j);
                        inside[p] = x < width[p], source[p] = line[p] + x;
                    }
                    constexpr int DEPTH = READ ? READ : POINTS > 1 ? 2 : MAKE > 4 ? 8 : 16;
#pragma unroll DEPTH
                    for (u32 c = 0; c < staged; c++) {
                        const Vec<Real, MAKE> factors = load<MAKE>(weights + (c * stage_taps.value + t) * MAKE);
#pragma unroll
                        for (int p = 0; p < POINTS; p++) {
                            const Real value = widen(inside[p] ? *source[p] : T{});
                            source[p] = advanced(source[p], read_plane);
#pragma unroll
                            for (int m = 0; m < MAKE; m++) {
                                // A tap that no window has over this pixel is no term, even if its weight is infinite.
                                if (!BACKWARD || inside[p]) sums[p][m] += value * factors[m];
                            }
                        }
                    }
                }
            }
#pragma unroll
            for (int s = 0; BLOCKED && s < POINTS * MAKE; s++) totals[s / MAKE][s % MAKE] += sums[s / MAKE][s % MAKE], sums[s / MAKE][s % MAKE] = 0;
        }
    }

#pragma unroll
    for (int p = 0; p < POINTS; p++) {
        if (first + p * THREADS >= positions) break;
        const u64 image = at[p].plane / channels.groups, pixel = at[p].row * made.width.value + at[p].column;
        const Spot top = results.at(image, group * channels.made + first_made, pixel);
        const auto spot = [&](u32 m) { return results.beyond(top, m, 0); };
        Results::Inputs inputs[MAKE] = {};
#pragma unroll
        for (int m = 0; m < MAKE; m++) {
            if (m < making) inputs[m] = results.fetch(spot(m));
        }
#pragma unroll
        for (int m = 0; m < MAKE; m++) {
            if (m < making) results.put(spot(m), BLOCKED ? totals[p][m] : sums[p][m], inputs[m]);
        }
    }
}
#endif

#ifdef ENTRY_conv_filter_grad_direct
// A block adds up FILTERS x TERMS weights over `part_len` of the positions in dy; a term is an input
// channel and a tap. With one part OUT is T; with more it is Real, and they are added up afterwards.
extern "C" __global__ void __launch_bounds__(THREADS)
conv_filter_grad_direct(OUT* out, const T* x, const T* dy, u64 positions, u64 part_len,
                        Planes windows, Window window, Planes taps, WideDivisor groups, u64 inputs, u64 outputs,
                        Divisor term_sets, Divisor filter_sets) {
    await_earlier_kernels();
    const u32 rest = blockIdx.x / term_sets;
    const u64 first_term = (u64)(blockIdx.x % term_sets) * TERMS, first_filter = (u64)(rest % filter_sets) * FILTERS;
    const u64 group = (u64)(rest / filter_sets) % groups, part = (u64)(rest / filter_sets) / groups;
    const u64 terms = inputs * window.taps();

    // Terms and filters beyond the last repeat it.
    i64 offset[TERMS];
    int down[TERMS], across[TERMS];
#pragma unroll
    for (int t = 0; t < TERMS; t++) {
        const Position tap = taps[min(first_term + t, terms - 1)];
        down[t] = window.rows.pixel(0, FLIP ? taps.height.value - 1 - tap.row : tap.row);
        across[t] = window.columns.pixel(0, FLIP ? taps.width.value - 1 - tap.column : tap.column);
        offset[t] = tap.plane * window.pixels() + (i64)down[t] * window.columns.pixels.value + across[t];
    }

    Real sums[FILTERS][TERMS] = {};
    const u64 end = min((part + 1) * part_len, positions);
#pragma unroll 2
    for (u64 position = part * part_len + threadIdx.x; position < end; position += THREADS) {
        const Position at = windows[position];
        const u64 stack = at.plane * groups.value + group;
        const int top = at.row * window.rows.stride.value, left = at.column * window.columns.stride.value;
        const T* corner = x + stack * inputs * window.pixels() + (u64)top * window.columns.pixels.value + left;
        const T* gradients = dy + stack * outputs * window.windows() + at.row * windows.width.value + at.column;
        Real values[TERMS];
#pragma unroll
        for (int t = 0; t < TERMS; t++) {
            const bool inside = window.rows.inside(top + down[t]) & window.columns.inside(left + across[t]);
            values[t] = widen(inside ? corner[offset[t]] : T{});
        }
#pragma unroll
        for (int f = 0; f < FILTERS; f++) {
            const Real gradient = widen(gradients[min(first_filter + f, outputs - 1) * window.windows()]);
#pragma unroll
            for (int t = 0; t < TERMS; t++) sums[f][t] += gradient * values[t];
        }
    }

    __shared__ Real of_warp[THREADS / 32][FILTERS * TERMS];
#pragma unroll
    for (int s = 0; s < FILTERS * TERMS; s++) {
        const Real sum = warp_reduce(sums[s / TERMS][s % TERMS], Sum());
        if (lane_index() == 0) of_warp[warp_index()][s] = sum;
    }
    __syncthreads();
    const u64 filter = first_filter + threadIdx.x / TERMS, term = first_term + threadIdx.x % TERMS;
    if (threadIdx.x >= FILTERS * TERMS || filter >= outputs || term >= terms) return;
    Real sum = 0;
#pragma unroll
    for (int warp = 0; warp < THREADS / 32; warp++) sum += of_warp[warp][threadIdx.x];
    out[((part * groups.value + group) * outputs + filter) * terms + term] = narrow<OUT>(sum);
}
#endif
