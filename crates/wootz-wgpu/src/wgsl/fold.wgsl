// The accumulators of reductions and scans that WGSL has no type for.

// A float's maximum or minimum is found among integers of the same order, in which NaN beats everything.
fn to_ordered(x: f32, greatest: bool) -> i32 {
    return select(flip_negative(bitcast<i32>(x)), select(-0x7fffffff, 0x7fffffff, greatest), is_nan(x));
}

fn from_ordered(x: i32) -> f32 {
    return bitcast<f32>(flip_negative(x));
}

// A product of floats is a significand from 1 to 2 and an exponent, so that no grouping of the factors overflows.
// Zeros, infinities and NaN are their own significands.
fn has_exponent(bits: u32) -> bool {
    return (bits & ~SIGN_BIT) - 1u < INFINITY_BITS - 1u;
}

fn to_scaled(x: f32) -> vec2u {
    let bits = bitcast<u32>(x);
    let parts = bitcast<vec2u>(unpacked(size_bits(x)));
    let apart = vec2((bits & SIGN_BIT) | ONE_BITS | parts.x, parts.y - 127u);
    return select(vec2(bits, 0u), apart, has_exponent(bits));
}

fn multiply_scaled(a: vec2u, b: vec2u) -> vec2u {
    let bits = bitcast<u32>(pinned(bitcast<f32>(a.x) * bitcast<f32>(b.x)));
    let carry = u32((bits & INFINITY_BITS) == 0x40000000u);
    let exponent = clamp(bitcast<i32>(a.y + b.y + carry), -0x20000000, 0x20000000);
    return vec2(bits - (carry << 23u), bitcast<u32>(exponent));
}

fn from_scaled(x: vec2u) -> f32 {
    let value = scaled(bitcast<f32>(x.x), clamp(bitcast<i32>(x.y), -200, 200));
    return bitcast<f32>(select(x.x, bitcast<u32>(value), has_exponent(x.x)));
}

// A 64-bit integer is its low word and its high word.
fn add_words(a: vec2u, b: vec2u) -> vec2u {
    let low = a.x + b.x;
    return vec2(low, a.y + b.y + u32(low < a.x));
}

fn multiply_words(a: vec2u, b: vec2u) -> vec2u {
    // The high half of the product of the low words, from their 16-bit halves.
    let lows = (a.x & 0xffffu) * (b.x & 0xffffu);
    let left = (a.x >> 16u) * (b.x & 0xffffu) + (lows >> 16u);
    let right = (a.x & 0xffffu) * (b.x >> 16u) + (left & 0xffffu);
    let carry = (a.x >> 16u) * (b.x >> 16u) + (left >> 16u) + (right >> 16u);
    return vec2(a.x * b.x, carry + a.x * b.y + a.y * b.x);
}

fn extreme_words(a: vec2u, b: vec2u, has_sign: bool, greatest: bool) -> vec2u {
    let flip = select(0u, SIGN_BIT, has_sign);
    let less = select((a.y ^ flip) < (b.y ^ flip), a.x < b.x, a.y == b.y);
    return select(a, b, less == greatest);
}
