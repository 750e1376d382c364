// Single elements of a convolution's output, straight from the definition (definition.rs). Defines: T.
#pragma once
#include "window.cuh"

struct Definition {
    typedef Acc<T> Real;

    const T *first, *second;
    Window window;
    WideDivisor made;  // channels in a group of the output, as `read` is of the first input
    u64 read, read_stride, made_stride, groups, batch, flip;

    // Of y, or if Backward of dx.
    template <bool Backward> DEVICE Real pixel(u64 image, u64 channel, u32 y, u32 x) const {
        const u32 width = window.columns.taps.value, pitch = Backward ? window.columns.windows.value : window.columns.pixels.value;
        const u64 taps = window.taps(), plane = Backward ? window.windows() : window.pixels(), group = channel / made;
        const T* pixels = first + (image * groups + group) * read * plane;
        const T* weights = second + group * read * made.value * taps + channel % made * made_stride;
        Real sum = 0;
#pragma unroll 1
        for (u64 tap = 0; tap < taps && sum == sum; tap++) {
            const u32 i = tap / width, j = tap % width;
            const int row = Backward ? window.rows.window(y, i) : window.rows.pixel(y, i);
            const int column = Backward ? window.columns.window(x, j) : window.columns.pixel(x, j);
            if (Backward ? (row | column) < 0 : !window.rows.inside(row) || !window.columns.inside(column)) continue;
            const T *pixel = pixels + (u64)row * pitch + column, *weight = weights + (flip ? taps - 1 - tap : tap);
            Real of_tap = 0;
#pragma unroll 4
            for (u64 source = 0; source < read; source++) of_tap += widen(pixel[source * plane]) * widen(weight[source * read_stride]);
            sum += of_tap;
        }
        return sum;
    }

    // Whether the magnitudes of that pixel's terms add up to `enough`. The filter is 3 x 3 at stride 1, in one group.
    // Trained networks have idle channels, so it takes one tap of many channels at a time, from the middle tap on.
    template <bool Backward> DEVICE bool reaches(u64 image, u64 channel, int y, int x, Real enough) const {
        constexpr u32 TOGETHER = 8;
        const u32 height = Backward ? window.rows.windows.value : window.rows.pixels.value;
        const u32 width = Backward ? window.columns.windows.value : window.columns.pixels.value;
        const u64 plane = (u64)height * width;
        y += Backward ? window.rows.before - 2 : -window.rows.before;
        x += Backward ? window.columns.before - 2 : -window.columns.before;
#pragma unroll 1
        for (u32 step = 0; step < 9 && enough == enough; step++) {
            const u32 tap = (step + 4) % 9, row = y + tap / 3, column = x + tap % 3;
            if (row >= height || column >= width) continue;
            const T* pixel = first + image * read * plane + (u64)row * width + column;
            const T* weight = second + channel * made_stride + ((flip != 0) != Backward ? 8 - tap : tap);
#pragma unroll 1
            for (u32 end = TOGETHER; end <= read; end += TOGETHER) {
#pragma unroll
                for (u32 source = 0; source < TOGETHER; source++) {
                    enough -= fabs(*pixel) * fabs(*weight);
                    pixel = advanced(pixel, plane), weight = advanced(weight, read_stride);
                }
                if (enough <= 0) return true;
            }
        }
        return false;
    }

    // Of dw, for the tap that lies at (i, j) in its window. A faster method's `quick` value stands as soon as the
    // magnitudes of the terms add up to `enough`, which by default they never do.
    DEVICE Real weight(u64 filter, u64 channel, u32 i, u32 j, Real quick = 0, Real enough = greatest<Real>() * 0) const {
        f64 sum = 0;
        Real magnitude = 0;
#pragma unroll 1
        for (u64 line = 0; line < batch * window.rows.windows.value && sum == sum; line++) {
            const u64 image = line / window.rows.windows.value;
            const u32 y = line % window.rows.windows.value;
            const int row = window.rows.pixel(y, i);
            if (!window.rows.inside(row)) continue;
            const T* pixels = first + ((image * groups + filter / made) * read + channel) * window.pixels() + (u64)row * window.columns.pixels.value;
            const T* gradients = second + (image * groups * made.value + filter) * window.windows() + (u64)y * window.columns.windows.value;
#pragma unroll 8
            for (u32 x = 0; x < window.columns.windows.value; x++) {
                const int column = window.columns.pixel(x, j);
                const Real term = window.columns.inside(column) ? widen(pixels[column]) * widen(gradients[x]) : 0;
                sum += term, magnitude += fabs(term);
            }
            if (magnitude >= enough) return quick;
        }
        return sum;
    }
};
