// The range of some bf16 numbers: the greatest biased exponent, and 255 less the least. Zeros, infinities and NaN are in
// every range, as f16 has them too. Two ranges are joined by `max`.

fn range_of(bits: u32) -> vec2u {
    let exponent = (bits >> 7u) & 255u;
    return select(vec2(exponent, 255u - exponent), vec2(0u), exponent == 255u || (bits & 0x7fffu) == 0u);
}

fn panel_range(panel: u32) -> vec2u {
    return vec2(ranges_get(2u * panel), ranges_get(2u * panel + 1u));
}

// The power of two that takes the greatest number to just below 2^16.
fn shift_of(range: vec2u) -> i32 {
    return 127 + 15 - i32(range.x);
}

// Whether f16 then holds them all. The last of a number's 8 bits may be as small as 2^-24, so its first 2^-17.
fn is_narrow(range: vec2u) -> bool {
    return range.x + range.y <= 255u + 15u + 17u && range.y < 255u;
}

fn shifted(x: f32, shift: i32) -> f32 {
    return bitcast<f32>(bitcast<i32>(x) + select(0, shift << 23u, size_bits(x) - 1u < INFINITY_BITS - 1u));
}
