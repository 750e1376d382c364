// Where the forward pass's sums go: to the results, or if they cover only a part of the keys, to scratch.

// One of the `p.parts` that `keys` are cut into. So the work follows the bounds, and not the size of a cache.
fn part_of(keys: vec2u, part: u32) -> vec2u {
    let each = ((keys.y - min(keys.x, keys.y) + p.parts - 1u) / p.parts + TILE - 1u) / TILE * TILE;
    return vec2(keys.x + part * each, min(keys.x + (part + 1u) * each, keys.y));
}

// A part's quads are followed by one with its peak and its total.
fn partial_offset(row: u32, part: u32, quad: u32) -> u32 {
    return 4u * (((sequence * p.rows + row) * p.parts + part) * (QUADS + 1u) + quad);
}

#if PARTIAL
fn finish(row: u32, part: u32, quad: u32, sums: vec4f, peak: f32, total: f32) {
    if quad < QUADS {
        partial_store(partial_offset(row, part, quad), array(sums.x, sums.y, sums.z, sums.w));
    }
    if quad == 0u {
        partial_store(partial_offset(row, part, QUADS), array(peak, total, 0.0, 0.0));
    }
}
#else
fn finish(row: u32, part: u32, quad: u32, sums: vec4f, peak: f32, total: f32) {
    let blind = size_bits(total) == 0u;
    y_put(row, quad, select(sums / total, vec4(0.0), blind));
    if quad == 0u {
        lse_set(lse_offset(row), from_bits(select(bitcast<u32>(peak + log(total)), MINUS_INFINITY_BITS, blind)));
    }
}
#end
