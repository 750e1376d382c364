// A thread computes ROWS × COLUMNS results of a sweep with small windows.

#include patch.wgsl X=image TYPE=f32
#include place.wgsl

fn run(workgroup_number: u32) {
    let job = workgroup_number * THREADS + tid;
    if job >= p.jobs {
        return;
    }
    let size = vec2(p.height, p.width);
    let place = place_of(job, vec2(p.results_y, p.results_x), vec2(ROWS, COLUMNS));
    let channel = place.x % p.m;
    let group = place.x / p.m % p.batch;
    let pixel = vec3(place.x / p.m / p.batch, place.yz);
    let corner = place.yz * vec2(STRIDE_Y, STRIDE_X) + vec2(p.origin_y, p.origin_x - LEAD);
    let weights = a_line(group, channel);

    var sums: array<array<f32, COLUMNS>, ROWS>;
    for (var summed = 0u; summed < p.channels; summed++) {
        var elements = image_patch(pixel.x * p.image_stride + (group * p.channels + summed) * size.x * size.y, corner, size);
        #for y in PATCH_HEIGHT
        #for x in PATCH_WIDTH
        elements[y][x] = select(0.0, elements[y][x], image_is_inside(corner, size, y, x));
        #end
        #end
        #for down in TAPS_Y
        #for across in TAPS_X
        let weight = a_fetch(weights, weight_offset(vec3(summed, down, across)));
        #for row in ROWS
        #for column in COLUMNS
        let element = elements[row * STRIDE_Y + down * DILATION_Y][LEAD + column * STRIDE_X + across * DILATION_X];
        sums[row][column] = fma(weight, element, sums[row][column]);
        #end
        #end
        #end
        #end
    }
    #for row in ROWS
    if pixel.y + row < p.results_y {
        #if RUNS
        c_store((c_row(group, channel) + pixel_offset(pixel + vec3(0u, row, 0u))).x, sums[row]);
        #else
        #for column in COLUMNS
        if pixel.z + column < p.results_x {
            c_put(c_row(group, channel) + pixel_offset(pixel + vec3(0u, row, column)), sums[row][column], true);
        }
        #end
        #end
    }
    #end
}
