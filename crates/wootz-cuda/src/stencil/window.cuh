// A sliding window whose sizes are known only at run time.
#pragma once
#include "element.cuh"

// One axis. The padded length is below 2^31, so positions fit an int.
struct Axis {
    Divisor pixels, windows, taps, stride, dilation;
    int before;

    // The pixel under a tap; it is padding unless `inside`.
    DEVICE int pixel(u32 window, u32 tap) const { return window * stride.value + tap * dilation.value - before; }
    DEVICE bool inside(int pixel) const { return (u32)pixel < pixels.value; }

    // The window that has `tap` over `pixel`, or -1.
    DEVICE int window(u32 pixel, u32 tap) const {
        const int start = pixel + before - tap * dilation.value;
        const u32 found = (u32)start / stride;
        return start >= 0 && found * stride.value == start && found < windows.value ? (int)found : -1;
    }
};

struct Window {
    Axis rows, columns;

    DEVICE u64 pixels() const { return (u64)rows.pixels.value * columns.pixels.value; }
    DEVICE u64 windows() const { return (u64)rows.windows.value * columns.windows.value; }
    DEVICE u64 taps() const { return (u64)rows.taps.value * columns.taps.value; }
};

// An element of a stack of planes.
struct Position {
    u64 plane;
    u32 row, column;
};

// The shape of those planes.
struct Planes {
    WideDivisor height, width;

    DEVICE Position operator[](u64 index) const {
        const u64 line = index / width;
        return {line / height, (u32)(line % height), (u32)(index % width)};
    }
};
