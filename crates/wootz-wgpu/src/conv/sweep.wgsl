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

fn a_fetch(line: Line, at: u32) -> Element {
    return weights_get(line.x + at);
}

fn b_line(group: u32, pixel: u32) -> Line {
    return group_spot(group) + pixel_spot(pixel_of(pixel));
}

fn b_step(k: u32) -> vec3u {
    return tap_spot(tap_of(k));
}

fn c_row(group: u32, channel: u32) -> vec4u {
    let plane = group * p.m + channel;
    return vec4(p.output_first + plane * p.output_plane, 0u, plane, 0u);
}

fn pixel_offset(pixel: vec3u) -> vec4u {
    let in_plane = pixel.y * p.output_y + pixel.z * p.output_x;
    return vec4(pixel.x * p.batch * p.m * p.output_plane + in_plane, pixel.x, 0u, in_plane);
}

fn c_column(pixel: u32) -> vec4u {
    return pixel_offset(pixel_of(pixel));
}

fn c_value(sum: f32) -> f32 {
    return sum;
}

fn c_put(at: vec4u, sum: f32, counts: bool) {
    deliver(at, sum, counts);
}
