// A sweep as a product for each group: the filter, by the image's taps and pixels.

fn a_line(group: u32, channel: u32) -> Line {
    return vec3(p.filter_first + group * p.filter_group + channel * p.filter_made, 0u, 0u);
}

fn weight_offset(tap: vec3u) -> u32 {
    return tap.x * p.filter_summed + tap.y * p.filter_y + tap.z * p.filter_x;
}

fn a_step(k: u32) -> u32 {
    return weight_offset(tap_of(k));
}

fn a_fetch(line: Line, at: u32) -> f32 {
    return weights_get(line.x + at);
}

fn b_line(group: u32, pixel: u32) -> Line {
    return group_spot(group) + pixel_spot(pixel_of(pixel));
}

fn b_step(k: u32) -> vec3u {
    return tap_spot(tap_of(k));
}

fn c_row(group: u32, channel: u32) -> u32 {
    return p.output_first + (group * p.m + channel) * p.output_plane;
}

fn pixel_offset(pixel: vec3u) -> u32 {
    return pixel.x * p.batch * p.m * p.output_plane + pixel.y * p.output_y + pixel.z * p.output_x;
}

fn c_column(pixel: u32) -> u32 {
    return pixel_offset(pixel_of(pixel));
}

fn c_put(at: u32, sum: f32) {
    y_set(at, sum);
}
