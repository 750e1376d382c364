// A thread pools ROWS × COLUMNS small windows.

#include patch.wgsl X=x TYPE=f32

fn run(group: u32) {
    let job = group * THREADS + tid;
    if job >= p.jobs {
        return;
    }
    let size = vec2(p.height, p.width);
    let place = place_of(job, vec2(p.windows_y, p.windows_x), vec2(ROWS, COLUMNS));
    let corner = place.yz * vec2(STRIDE_Y, STRIDE_X) - vec2(p.before_y, p.before_x + LEAD);
    let elements = x_patch(place.x * p.height * p.width, corner, size);

    var lifted: array<array<Acc, PATCH_WIDTH>, PATCH_HEIGHT>;
    #for y in PATCH_HEIGHT
    #for x in PATCH_WIDTH
    let element = lift(elements[y][x], (corner.x + y) * p.width + corner.y + x);
    lifted[y][x] = select(NOTHING, element, x_is_inside(corner, size, y, x));
    #end
    #end

    #for row in ROWS
    var results: array<Value, COLUMNS>;
    #for column in COLUMNS
    var total = NOTHING;
    #for down in TAPS_Y
    #for across in TAPS_X
    total = append(total, lifted[row * STRIDE_Y + down * DILATION_Y][LEAD + column * STRIDE_X + across * DILATION_X]);
    #end
    #end
    results[column] = result_of(total, place.y + row, place.z + column);
    #end
    put_row(place + vec3(0u, row, 0u), vec2(p.windows_y, p.windows_x), results);
    #end
}
