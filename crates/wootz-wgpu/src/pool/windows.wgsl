// A team pools one window.

#include team_fold.wgsl NAME=team_total TYPE=Acc OP=combine

fn run(group: u32) {
    let job = group * (THREADS / TEAM) + tid / TEAM;
    let place = place_of(min(job, p.jobs - 1u), vec2(p.windows_y, p.windows_x), vec2(1u));
    let plane = place.x * p.height * p.width;
    // Coordinates in the padding before the image wrap around, so one comparison tests each.
    let top = place.y * STRIDE_Y - p.before_y;
    let left = place.z * STRIDE_X - p.before_x;

    var total = NOTHING;
    // The fold of the blocks that have ended.
    var earlier = NOTHING;
    for (var tap = tid % TEAM; tap < TAPS_Y * TAPS_X; tap += TEAM) {
        if BLOCKED && tap / TEAM % BLOCK == 0u {
            earlier = append(earlier, total);
            total = NOTHING;
        }
        let y = top + tap / TAPS_X * DILATION_Y;
        let x = left + tap % TAPS_X * DILATION_X;
        let offset = min(y, p.height - 1u) * p.width + min(x, p.width - 1u);
        total = append(total, select(NOTHING, lift(x_get(plane + offset), offset), (y < p.height) & (x < p.width)));
    }
    total = team_total(select(total, append(earlier, total), BLOCKED));
    if tid % TEAM == 0u && job < p.jobs {
        y_set(job, result_of(total, place.y, place.z));
    }
}
