// The geometry of windows, along either axis.

#include place.wgsl

struct Slide {
    input: u32,
    windows: u32,
    taps: u32,
    stride: u32,
    dilation: u32,
    before: u32,
}

fn vertical() -> Slide {
    return Slide(p.height, p.windows_y, TAPS_Y, STRIDE_Y, DILATION_Y, p.before_y);
}

fn horizontal() -> Slide {
    return Slide(p.width, p.windows_x, TAPS_X, STRIDE_X, DILATION_X, p.before_x);
}

// How many taps of a window count towards its mean.
fn counted(slide: Slide, window: u32) -> f32 {
#if INSIDE
    let start = window * slide.stride;
    let first = (max(slide.before, start) - start + slide.dilation - 1u) / slide.dilation;
    let end = (slide.before + slide.input - start + slide.dilation - 1u) / slide.dilation;
    return f32(min(end, slide.taps) - first);
#else
    return f32(slide.taps);
#end
}
