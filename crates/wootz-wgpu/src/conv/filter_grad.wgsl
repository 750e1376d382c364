// The filter gradient as a product for each group: dy, by the image's pixels and taps.
// An element of either holds WIDTH neighbouring channels.

fn a_line(group: u32, channel: u32) -> Line {
    return vec3((group * p.dy_channels + channel) * p.results_y * p.results_x, 0u, 0u);
}

fn a_step(k: u32) -> u32 {
    return k + pixel_of(k).x * (p.batch * p.dy_channels - 1u) * p.results_y * p.results_x;
}

fn a_fetch(line: Line, at: u32) -> Element {
    return dy_get(line.x + at);
}

fn b_line(group: u32, tap: u32) -> Line {
    return group_spot(group) + tap_spot(tap_of(tap));
}

fn b_step(k: u32) -> vec3u {
    return pixel_spot(pixel_of(k));
}

fn c_row(group: u32, channel: u32) -> vec4u {
    return vec4((group * p.m + channel) * p.inputs * TAPS, 0u, 0u, 0u);
}

// The offset, and whether the column is one of those that fill up the last channels' element.
fn c_column(column: u32) -> vec4u {
    let channel = column / WIDTH / TAPS * WIDTH + column % WIDTH;
    let tap = column / WIDTH % TAPS;
    return vec4(channel * TAPS + select(tap, TAPS - 1u - tap, FLIP), u32(channel >= p.inputs), 0u, 0u);
}

fn c_put(at: vec4u, sum: f32, counts: bool) {
    deliver(at, sum, counts && (WIDTH == 1u || at.y == 0u));
}
