// A team pools ROWS windows, or with WINNERS finds where in its plane each one's first maximum is.

#if MAX
// An integer ordered as the elements are, with NaN above all, and the element's offset.
alias Acc = vec2i;

const NOTHING = vec2i(-0x7fffffff - 1, 0x7fffffff);

fn lift(x: f32, offset: u32) -> Acc {
    // Zeros of either sign tie for first place.
    let bits = select(bitcast<i32>(x), 0, WINNERS && bitcast<u32>(x) == 0x80000000u);
    return vec2(select(flip_negative(bits), 0x7fffffff, is_nan(x)), i32(offset));
}

// `later` comes after `earlier` in row order.
fn append(earlier: Acc, later: Acc) -> Acc {
    return vec2(max(earlier.x, later.x), select(earlier.y, later.y, later.x > earlier.x));
}

fn combine(a: Acc, b: Acc) -> Acc {
    return select(append(a, b), append(b, a), b.y < a.y);
}
#else
alias Acc = f32;

const NOTHING = 0.0f;

fn lift(x: f32, offset: u32) -> Acc {
    return x;
}

fn append(earlier: Acc, later: Acc) -> Acc {
    return earlier + later;
}

fn combine(a: Acc, b: Acc) -> Acc {
    return a + b;
}
#end

#include team_fold.wgsl NAME=team_total TYPE=Acc OP=combine

fn run(group: u32) {
    let job = group * (THREADS / TEAM) + tid / TEAM;
    let place = place_of(min(job, p.jobs - 1u), p.windows_y, p.windows_x);
    let plane = place.x * p.height * p.width;
    let down = vertical();
    // Coordinates in the padding before the image wrap around, so one comparison tests each.
    let top = place.y * STRIDE_Y - p.before_y;
    let left = place.z * STRIDE_X - p.before_x;

    var totals: array<Acc, ROWS>;
    #for row in ROWS
    totals[row] = NOTHING;
    #end
    // The fold of the blocks that have ended. A window that is so large is a thread's only one.
    var earlier = NOTHING;
    for (var tap = tid % TEAM; tap < TAPS_Y * TAPS_X; tap += TEAM) {
        if BLOCKED && tap / TEAM % BLOCK == 0u {
            earlier = append(earlier, totals[0]);
            totals[0] = NOTHING;
        }
        let x = left + tap % TAPS_X * DILATION_X;
        #for row in ROWS
        // Once the loop is unrolled the bracket is a constant, and windows that share an element share its load.
        let y = top + (row * down.stride + tap / TAPS_X * DILATION_Y);
        let offset = min(y, p.height - 1u) * p.width + min(x, p.width - 1u);
        let element = lift(x_get(plane + offset), offset);
        totals[row] = append(totals[row], select(NOTHING, element, (y < p.height) & (x < p.width)));
        #end
    }

    #for row in ROWS
    let total = team_total(select(totals[row], append(earlier, totals[row]), BLOCKED));
    if tid % TEAM == 0u && job < p.jobs && place.y + row < p.windows_y {
        let at = (place.x * p.windows_y + place.y + row) * p.windows_x + place.z;
        #if !MAX
        y_set(at, total / (counted(down, place.y + row) * counted(horizontal(), place.z)));
        #else
        #if WINNERS
        y_set(at, u32(total.y));
        #else
        y_set(at, bitcast<f32>(flip_negative(total.x)));
        #end
        #end
    }
    #end
}
