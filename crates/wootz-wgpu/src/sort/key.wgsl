// The order of elements, and where lines lie.

// An unsigned integer that rises in the order of the sort.
#if WIDE
fn key_of(bits: vec2u) -> vec2u {
    return bits ^ vec2(0u, select(0u, SIGN, SIGNED)) ^ vec2(p.descending);
}
#else
fn key_of(bits: u32) -> u32 {
    const ones = SIGN | (SIGN - 1u);
#if INFINITY
    let number = bits ^ select(SIGN, ones, bits >= SIGN);
    let ascending = select(number, ones, (bits & (SIGN - 1u)) > INFINITY);
#else
    let ascending = bits ^ select(0u, SIGN, SIGNED);
#end
    return ascending ^ (p.descending & ones);
}
#end

// Where a line starts in an array whose lines have a stride of `inner`.
fn line_start(line: u32, inner: u32) -> u32 {
    return line / inner * p.len * inner + line % inner;
}

// An element of a permutation, for position `index` of the input's line that starts at `start`.
#if WIDE_INDICES
fn permutation_entry(start: u32, index: u32) -> vec2u {
    return vec2(select(index, start + index * p.inner, p.flat != 0u), 0u);
}
#else
fn permutation_entry(start: u32, index: u32) -> u32 {
    return select(index, start + index * p.inner, p.flat != 0u);
}
#end
