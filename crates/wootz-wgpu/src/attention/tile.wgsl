// A workgroup holds sums for a tile of its *own* tokens, and goes through tiles of the *other* side's. A team has ROWS
// of the own tokens. Each of its threads has four of the others, and a quad in each block of 64 elements of the sums.
// It brings STAGED quads of an array into workgroup memory at a time.

const DOWN = THREADS / TEAM;

// Workgroup memory first holds slices of both tiles, each SLICE quads deep. Then it holds the weights, and from TABLE
// on a block of a part of the other tile. The spare cells keep neighbouring tokens in different banks.
const SLICE = 8u;
const SLICE_PITCH = SLICE + 1u;
const WEIGHT_PITCH = TEAM + 1u;
const TABLE = TILE * WEIGHT_PITCH;
const TABLE_TOKENS = TABLED * DOWN;

var<workgroup> cells: array<vec4f, TABLE + TABLE_TOKENS * TEAM>;

// The place in the tile of one of this thread's own tokens.
fn own_place(r: u32) -> u32 {
    return r * DOWN + tid / TEAM;
}

// The weighted sums of the tokens in the table, which start at `first` in their tile.
fn table_sums(first: u32, guarded: bool) -> array<vec4f, ROWS> {
    var sums: array<vec4f, ROWS>;
    for (var token = 0u; token < TABLE_TOKENS; token += 4u) {
        var quads: array<vec4f, 4>;
        #for c in 4
        quads[c] = cells[TABLE + (token + c) * TEAM + tid % TEAM];
        #end
        #for r in ROWS
        let weights = cells[own_place(r) * WEIGHT_PITCH + (first + token) / 4u];
        #for c in 4
        sums[r] = select(fma(vec4(weights[c]), quads[c], sums[r]), add_seen(sums[r], weights[c], quads[c]), guarded);
        #end
        #end
    }
    return sums;
}

// A hidden token can only get into a sum as a NaN, so only then is the slower way needed.
fn seen_sums(first: u32) -> array<vec4f, ROWS> {
    let sums = table_sums(first, false);
    var total = vec4(0.0);
    #for r in ROWS
    total += sums[r];
    #end
    if is_nan(pinned(total.x + total.y + total.z + total.w)) {
        return table_sums(first, true);
    }
    return sums;
}
