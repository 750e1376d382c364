// A thread gathers a block of dx from the patch of small windows that cover it. A block is whole strides, so
// which tap of which window meets each of its elements is the same for all threads.

#include patch.wgsl X=dy TYPE=f32
#if MAX
#include patch.wgsl X=winners TYPE=u32
#end

// Whether a tap meets an element that is this far from the start of the patch's first window, in the window that is
// so many `back` from the last one to start before it.
fn meets(slide: Slide, distance: u32, back: u32) -> bool {
    let reach = distance % slide.stride + back * slide.stride;
    return (reach % slide.dilation == 0u) & (reach / slide.dilation < slide.taps);
}

fn run(group: u32) {
    let job = group * THREADS + tid;
    if job >= p.jobs {
        return;
    }
    let size = vec2(p.windows_y, p.windows_x);
    let place = place_of(job, vec2(p.height, p.width), vec2(BLOCK_ROWS, BLOCK_COLUMNS));
    let corner = place.yz / vec2(STRIDE_Y, STRIDE_X) + vec2(p.first_y, p.first_x);
    let plane = place.x * p.windows_y * p.windows_x;
    var shares = dy_patch(plane, corner, size);
#if MAX
    let winners = winners_patch(plane, corner, size);
#end
    #for y in PATCH_HEIGHT
    #for x in PATCH_WIDTH
    #if !MAX
    shares[y][x] /= counted(vertical(), corner.x + y) * counted(horizontal(), corner.y + x);
    #end
    shares[y][x] = select(0.0, shares[y][x], dy_is_inside(corner, size, y, x));
    #end
    #end

    #for row in BLOCK_ROWS
    let first = (place.y + row) * p.width + place.z;
    var sums: array<f32, BLOCK_COLUMNS>;
    #for up in VISITS_Y
    const y = max((row + BACK_Y) / STRIDE_Y, up) - up;
    if meets(vertical(), row + BACK_Y, up) {
        #for column in BLOCK_COLUMNS
        #for back in VISITS_X
        const x = max((column + BACK_X) / STRIDE_X, back) - back;
        if meets(horizontal(), column + BACK_X, back) {
            #if MAX
            sums[column] += select(0.0, shares[y][x], winners[y][x] == first + column);
            #else
            sums[column] += shares[y][x];
            #end
        }
        #end
        #end
    }
    #end
    put_row(place + vec3(0u, row, 0u), vec2(p.height, p.width), sums);
    #end
}
