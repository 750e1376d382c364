// The filter gradient as a product for each group: dy, by the image's pixels and taps.

fn a_line(group: u32, channel: u32) -> Line {
    return vec3((group * p.m + channel) * p.results_y * p.results_x, 0u, 0u);
}

fn a_step(k: u32) -> u32 {
    return k + pixel_of(k).x * (p.batch * p.m - 1u) * p.results_y * p.results_x;
}

fn a_fetch(line: Line, at: u32) -> f32 {
    return dy_get(line.x + at);
}

fn b_line(group: u32, tap: u32) -> Line {
    return group_spot(group) + tap_spot(tap_of(tap));
}

fn b_step(k: u32) -> vec3u {
    return pixel_spot(pixel_of(k));
}

fn c_row(group: u32, channel: u32) -> vec4u {
    return vec4((group * p.m + channel) * p.n);
}

fn c_column(tap: u32) -> vec4u {
    return vec4(select(tap, tap / TAPS * TAPS + (TAPS - 1u - tap % TAPS), FLIP));
}

fn c_put(at: vec4u, sum: f32, counts: bool) {
    deliver(at, sum, counts);
}
