// A workgroup takes a few rows through one part of their keys, straight from memory. A team takes one key at a time,
// and each of its threads has two quads of every token. The teams' running softmaxes are joined at the end.

#include team_fold.wgsl NAME=team_sum TYPE=f32 OP=add
#include column_fold.wgsl NAME=teams_max TYPE=f32 OP=max W=ROWS
#include column_fold.wgsl NAME=teams_sum TYPE=f32 OP=add W=ROWS
#include column_fold.wgsl NAME=teams_quads TYPE=vec4f OP=add_quads W=2

const ACROSS = TEAM;
const TEAMS = THREADS / TEAM;

fn add_quads(a: vec4f, b: vec4f) -> vec4f {
    return a + b;
}

fn own_quad(i: u32) -> u32 {
    return i * TEAM + tid % TEAM;
}

fn run(group: u32) {
    let bands = (p.rows + ROWS - 1u) / ROWS;
    let top = group % bands * ROWS;
    let part = group / bands % p.parts;
    sequence = group / bands / p.parts;

    var queries: array<array<vec4f, 2>, ROWS>;
    var ranges: array<vec2u, ROWS>;
    var peaks: array<f32, ROWS>;
    var seen = NO_KEYS;
    #for r in ROWS
    let row = min(top + r, p.rows - 1u);
    queries[r] = array(q_quad(row, own_quad(0u)), q_quad(row, own_quad(1u)));
    ranges[r] = visible(row);
    seen = union_of(seen, ranges[r]);
    peaks[r] = LOWEST;
    #end
    let keys = part_of(workgroup_union(select(NO_KEYS, seen, tid == 0u)), part);

    var sums: array<array<vec4f, 2>, ROWS>;
    var totals: array<f32, ROWS>;
    for (var first = keys.x; first < keys.y; first += LOADS * TEAMS) {
        var k: array<array<vec4f, 2>, LOADS>;
        var v: array<array<vec4f, 2>, LOADS>;
        #for load in LOADS
        let key = min(first + load * TEAMS + tid / TEAM, keys.y - 1u);
        #for i in 2
        k[load][i] = k_quad(key, own_quad(i));
        v[load][i] = v_quad(key, own_quad(i));
        #end
        #end

        #for r in ROWS
        let range = vec2(ranges[r].x, min(ranges[r].y, keys.y));
        var scores: array<f32, LOADS>;
        var peak = peaks[r];
        #for load in LOADS
        var product = 0.0;
        #for i in 2
        product += select(0.0, dot(queries[r][i], k[load][i]), own_quad(i) < QUADS);
        #end
        scores[load] = score_of(team_sum(pinned(product)), range, min(top + r, p.rows - 1u), first + load * TEAMS + tid / TEAM);
        peak = max(peak, scores[load]);
        #end
        let fade = exp(pinned(peaks[r] - peak));
        peaks[r] = peak;
        totals[r] *= fade;
        sums[r] = array(sums[r][0] * fade, sums[r][1] * fade);
        #for load in LOADS
        let weight = weight_of(scores[load], peak);
        totals[r] += weight;
        sums[r] = array(add_seen(sums[r][0], weight, v[load][0]), add_seen(sums[r][1], weight, v[load][1]));
        #end
        #end
    }

    let highest = teams_max(peaks);
    #for r in ROWS
    let fade = exp(pinned(peaks[r] - highest[r]));
    totals[r] *= fade;
    sums[r] = teams_quads(array(sums[r][0] * fade, sums[r][1] * fade));
    #end
    totals = teams_sum(totals);
    #for r in ROWS
    if tid < TEAM && top + r < p.rows {
        #for i in 2
        finish(top + r, part, own_quad(i), sums[r][i], highest[r], totals[r]);
        #end
    }
    #end
    check_loops();
}
