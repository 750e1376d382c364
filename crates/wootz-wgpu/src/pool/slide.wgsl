// The geometry of windows, along either axis.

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

// The plane, the first row and the column of a job, in planes of the given size.
fn place_of(job: u32, height: u32, width: u32) -> vec3u {
    let bands = (height + ROWS - 1u) / ROWS;
    let band = job / width;
    let plane = band / bands;
    return vec3(plane, (band - plane * bands) * ROWS, job - band * width);
}
