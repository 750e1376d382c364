// What `tile.wgsl` is, with cooperative matrices. Threads hold the same tokens and quads, but the products in between
// go through two tables of f16, and come back a row of fragments at a time.

#include halves.wgsl X=left ROWS=TILE COLUMNS=TILE
#include halves.wgsl X=right ROWS=TILE COLUMNS=TILE

var<private> zero: SumMatrix;

fn own_place(r: u32) -> u32 {
    return r * (THREADS / TEAM) + tid / TEAM;
}

// The power of two that takes a row's weights to the top of the range of f16, where they keep the most digits.
fn headroom(weights: vec4f, bounded: bool) -> i32 {
    if bounded {
        return 14;
    }
    let sizes = bitcast<vec4u>(weights) & vec4(~SIGN_BIT);
    let exponent = team_largest(max(max(sizes.x, sizes.y), max(sizes.z, sizes.w))) >> 23u;
    return 127 + 14 - i32(clamp(exponent, 30u, 254u));
}

#include team_fold.wgsl NAME=team_largest TYPE=u32 OP=max

// A hidden token can only get into a sum as a NaN, so only then are the tables multiplied again, without it.
fn seen_sums(sums: vec4f, row: u32) -> vec4f {
    if !is_nan(pinned(sums.x + sums.y + sums.z + sums.w)) {
        return sums;
    }
    var seen = vec4(0.0);
    for (var quad = 0u; quad < TEAM; quad++) {
        let weights = left_quad_at(row, quad);
        #for c in 4
        seen = add_seen(seen, weights[c], right_quad_at(4u * quad + c, tid % TEAM));
        #end
    }
    return seen;
}
