// A thread gathers one element of dx from the windows that cover them.

struct Visit {
    // Always a window that exists, so that loads need no branch.
    window: u32,
    covers: bool,
}

// Try number `n` at finding a window over `position`.
fn visit(slide: Slide, by_tap: bool, position: u32, n: u32) -> Visit {
    let padded = position + slide.before;
    if by_tap {
        let start = padded - n * slide.dilation;
        let window = start / slide.stride;
        return Visit(min(window, slide.windows - 1u), (start <= padded) & (start % slide.stride == 0u) & (window < slide.windows));
    }
    let last = min(padded / slide.stride, slide.windows - 1u);
    let window = last - min(n, last);
    let reach = padded - window * slide.stride;
    return Visit(window, (n <= last) & (reach % slide.dilation == 0u) & (reach / slide.dilation < slide.taps));
}

fn run(group: u32) {
    let job = group * THREADS + tid;
    if job >= p.jobs {
        return;
    }
    let place = place_of(job, vec2(p.height, p.width), vec2(1u));
    let plane = place.x * p.windows_y * p.windows_x;

    var sum = 0.0;
    // The sum of the blocks that have ended.
    var earlier = 0.0;
    for (var n = 0u; n < VISITS_Y * VISITS_X; n++) {
        if BLOCKED && n % BLOCK == 0u {
            earlier += sum;
            sum = 0.0;
        }
        let down = visit(vertical(), BY_TAP_Y, place.y, n / VISITS_X);
        let across = visit(horizontal(), BY_TAP_X, place.z, n % VISITS_X);
        let at = plane + down.window * p.windows_x + across.window;
        #if MAX
        let won = winners_get(at) == place.y * p.width + place.z;
        sum += select(0.0, dy_get(at), down.covers & across.covers & won);
        #else
        let share = dy_get(at) / (counted(vertical(), down.window) * counted(horizontal(), across.window));
        sum += select(0.0, share, down.covers & across.covers);
        #end
    }
    y_set(job, earlier + sum);
}
