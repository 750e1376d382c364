// A team merges the summaries of a line's parts into the line's.

#include team_fold.wgsl NAME=team_max TYPE=f32 OP=max
#include team_fold.wgsl NAME=team_sum TYPE=f32 OP=add

fn run(group: u32) {
    let line = group * (THREADS / TEAM) + tid / TEAM;
    let first = min(line, p.lines - 1u) * p.parts;
    var peak = LOWEST;
#if !GRAD
    for (var part = tid % TEAM; part < p.parts; part += TEAM) {
        peak = max(peak, bitcast<f32>(partial_get(first + part).x));
    }
    peak = team_max(peak);
#end
    var sum = 0.0;
    for (var part = tid % TEAM; part < p.parts; part += TEAM) {
        let summary = bitcast<vec2f>(partial_get(first + part));
        sum += select(summary.y * exp(pinned(summary.x - peak)), summary.y, GRAD);
    }
    sum = team_sum(sum);
    if tid % TEAM == 0u && line < p.lines {
        merged_set(line, bitcast<vec2u>(vec2(peak, sum)));
    }
}
