// A thread computes ROWS results of a sweep, one below the other.

#include place.wgsl

fn run(workgroup_number: u32) {
    let job = workgroup_number * THREADS + tid;
    if job >= p.jobs {
        return;
    }
    let place = place_of(job, vec2(p.results_y, p.results_x), vec2(ROWS, 1u));
    let channel = place.x % p.m;
    let group = place.x / p.m % p.batch;
    let pixel = vec3(place.x / p.m / p.batch, place.yz);
    let corner = group_spot(group) + pixel_spot(pixel);
    let weights = a_line(group, channel);

    // Not a constant, whose product with a row beyond the image might overflow and be refused.
    let stride = STRIDE_Y;
    var sums: array<f32, ROWS>;
    for (var summed = 0u; summed < p.channels; summed++) {
        for (var y = 0u; y < TAPS_Y; y++) {
            for (var x = 0u; x < TAPS_X; x++) {
                let weight = a_fetch(weights, weight_offset(vec3(summed, y, x)));
                let column = corner + tap_spot(vec3(summed, 0u, x));
                #for row in ROWS
                // Once the loops are unrolled this is a constant, and results that share an element share its load.
                let down = row * stride + y * DILATION_Y;
                sums[row] = fma(weight, b_fetch(column, vec3(down * p.width, down, 0u)), sums[row]);
                #end
            }
        }
    }
    #for row in ROWS
    if pixel.y + row < p.results_y {
        c_put(c_row(group, channel) + pixel_offset(pixel + vec3(0u, row, 0u)), sums[row], true);
    }
    #end
}
