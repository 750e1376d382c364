// A workgroup sums dq for a tile of rows, or with KEYS dk and dv for a tile of keys. Each works out the weights afresh,
// so no two workgroups add to one result.

#if KEYS
#include dots.wgsl NAME=products OWN=k OTHER=q
#include dots.wgsl NAME=slopes_of OWN=v OTHER=dy
#include weigh.wgsl NAME=add_slopes X=q BOUNDED=false
#include weigh.wgsl NAME=add_weights X=dy BOUNDED=true
#else
#include dots.wgsl NAME=products OWN=q OTHER=k
#include dots.wgsl NAME=slopes_of OWN=dy OTHER=v
#include weigh.wgsl NAME=add_slopes X=k BOUNDED=false
#end

fn meets_tile(range: vec2u, first_key: u32) -> bool {
    return range.x < first_key + TILE && range.y > first_key;
}

// The other side's tokens, from the first to the last that the tile at `first` has to do with.
fn others_of(first: u32) -> vec2u {
#if KEYS
    var rows = NO_KEYS;
    for (var tile = tid; tile < row_tiles(); tile += THREADS) {
        if meets_tile(summary_of(p.rows + tile).range, first) {
            rows = union_of(rows, vec2(tile * TILE, min((tile + 1u) * TILE, p.rows)));
        }
    }
    return workgroup_union(rows);
#else
    return workgroup_union(select(NO_KEYS, summary_of(p.rows + first / TILE).range, tid == 0u));
#end
}

fn run(group: u32) {
    let count = select(p.rows, p.keys, KEYS);
    let tiles = (count + TILE - 1u) / TILE;
    // Under a causal mask the first keys and the last rows have the most to do, so they start first.
    let own = vec2(select(tiles - 1u - group % tiles, group % tiles, KEYS) * TILE, count);
    sequence = group / tiles;
    let others = others_of(own.x);

#if MATRICES
    zero = zero_matrix();
#end
    var sums: array<array<vec4f, ROWS>, BLOCKS>;
    var value_sums: array<array<vec4f, ROWS>, BLOCKS>;
    for (var first = others.x; first < others.y; first += TILE) {
        #if SKIPS
        // Bounds may send rows that are far apart to the same keys, and those between them elsewhere.
        let range = summary_of(min(first + tid % TILE, p.rows - 1u)).range;
        if workgroup_union(select(NO_KEYS, range, tid < TILE && meets_tile(range, own.x))).y == 0u {
            continue;
        }
        #end
        let other = vec2(first, others.y);
        var weights = products(own, other);
        var slopes = slopes_of(own, other);
        #for r in ROWS
        #for c in 4
        let tokens = vec2(own.x + own_place(r), first + tid % TEAM * 4u + c);
        let unclamped = select(tokens.x, tokens.y, KEYS);
        let row = min(unclamped, p.rows - 1u);
        let summary = summary_of(row);
        let score = score_of(weights[r][c], select(NO_KEYS, summary.range, unclamped < p.rows), row, select(tokens.y, tokens.x, KEYS));
        // The forward pass may have rounded a huge score differently, and a weight must not overflow for that.
        // A maximum may drop a NaN.
        let weight = weight_of(score, select(max(summary.lse, score), summary.lse, is_nan(summary.lse)));
        weights[r][c] = weight;
        slopes[r][c] = unless_hidden(weight * pinned(slopes[r][c] - summary.delta), score);
        #end
        #end
        add_slopes(&sums, slopes, other);
        #if KEYS
        add_weights(&value_sums, weights, other);
        #end
    }

    #for r in ROWS
    let token = own.x + own_place(r);
    if token < count {
        #for block in BLOCKS
        #if KEYS
        dk_put(token, block * TEAM + tid % TEAM, sums[block][r] * p.scale);
        dv_put(token, block * TEAM + tid % TEAM, value_sums[block][r]);
        #else
        dq_put(token, block * TEAM + tid % TEAM, sums[block][r] * p.scale);
        #end
        #end
    }
    #end
    check_loops();
}
