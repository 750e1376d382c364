// A workgroup takes a tile of rows through one part of the keys that any of them sees, with a running softmax.

#include dots.wgsl NAME=products OWN=q OTHER=k
#include weigh.wgsl NAME=add_values X=v BOUNDED=true
#include team_fold.wgsl NAME=team_max TYPE=f32 OP=max
#include team_fold.wgsl NAME=team_sum TYPE=f32 OP=add

fn run(group: u32) {
    let tiles = (p.rows + TILE - 1u) / TILE;
    // Under a causal mask the last rows have the most to do, so they start first.
    let own = vec2((tiles - 1u - group % tiles) * TILE, p.rows);
    let part = group / tiles % p.parts;
    sequence = group / tiles / p.parts;

    var ranges: array<vec2u, ROWS>;
    var peaks: array<f32, ROWS>;
    var seen = NO_KEYS;
    #for r in ROWS
    ranges[r] = visible(min(own.x + own_place(r), p.rows - 1u));
    seen = union_of(seen, ranges[r]);
    peaks[r] = LOWEST;
    #end
    let keys = part_of(workgroup_union(select(NO_KEYS, seen, tid % TEAM == 0u)), part);

#if MATRICES
    zero = zero_matrix();
#end
    var sums: array<array<vec4f, ROWS>, BLOCKS>;
    var totals: array<f32, ROWS>;
    for (var first = keys.x; first < keys.y; first += TILE) {
        var weights = products(own, vec2(first, keys.y));
        #for r in ROWS
        var scores: vec4f;
        #for c in 4
        scores[c] = score_of(weights[r][c], ranges[r], min(own.x + own_place(r), p.rows - 1u), first + tid % TEAM * 4u + c);
        #end
        let peak = max(peaks[r], team_max(max(max(scores.x, scores.y), max(scores.z, scores.w))));
        let fade = exp(pinned(peaks[r] - peak));
        peaks[r] = peak;
        #for c in 4
        weights[r][c] = weight_of(scores[c], peak);
        #end
        totals[r] = fma(totals[r], fade, dot(weights[r], vec4(1.0)));
        #for block in BLOCKS
        sums[block][r] *= fade;
        #end
        #end
        add_values(&sums, weights, vec2(first, keys.y));
    }

    #for r in ROWS
    let total = team_sum(totals[r]);
    let row = own.x + own_place(r);
    if row < p.rows {
        #for block in BLOCKS
        finish(row, part, block * TEAM + tid % TEAM, sums[block][r], peaks[r], total);
        #end
    }
    #end
    check_loops();
}
