// Positions in arrays of `outer × rows × inner`, and the indices that serve them.

// The outer index, the row and the inner index of element `at`.
fn place_of(at: u32, rows: u32, inner: u32) -> vec3u {
    return vec3(at / inner / rows, at / inner % rows, at % inner);
}

// Where a place is in an array that, like the indices, may lack the outer or the inner axis.
fn index_offset(place: vec3u, rows: u32) -> u32 {
    let row = select(0u, place.x * rows, PER_OUTER) + place.y;
    return select(row, row * p.inner + place.z, PER_INNER);
}

// The index for a place, held to the range of `i32`.
fn index_at(place: vec3u) -> i32 {
    let index = indices_get(index_offset(place, p.count));
#if WIDE_INDICES
    return select(select(i32(min(index.x, 0x7fffffffu)), 0x7fffffff, index.y > 0u), -1, index.y >= 0x80000000u);
#else
    return index;
#end
}

#if SORTED
// Where term number `rank` of the sorted order comes from.
fn position_of(place: vec3u, rank: u32) -> vec3u {
    return vec3(place.x, order_get(index_offset(vec3(place.x, rank, place.z), p.count)), place.z);
}
#end
