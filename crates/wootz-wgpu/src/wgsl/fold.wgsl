// How elements combine in reductions and scans. `lift` turns a `Value` into an `Acc`, `combine` joins two of those,
// and `lower` turns the result back. `seed()` is what each result starts from.

#if ORDERED_FLOAT
// A float's maximum or minimum is found among integers of the same order, in which NaN beats everything.
alias Acc = i32;

fn lift(x: f32) -> i32 {
    return select(flip_negative(bitcast<i32>(x)), select(-0x7fffffff, 0x7fffffff, MAX), is_nan(x));
}

fn lower(x: i32) -> f32 {
    return bitcast<f32>(flip_negative(x));
}
#else
alias Acc = Value;

fn lift(x: Value) -> Value {
    return x;
}

fn lower(x: Value) -> Value {
    return x;
}
#end

#if WIDE
fn combine(a: vec2u, b: vec2u) -> vec2u {
#if SUM
    let low = a.x + b.x;
    return vec2(low, a.y + b.y + u32(low < a.x));
#end
#if PRODUCT
    // The high half of the product of the low words, from their 16-bit halves.
    let lows = (a.x & 0xffffu) * (b.x & 0xffffu);
    let left = (a.x >> 16u) * (b.x & 0xffffu) + (lows >> 16u);
    let right = (a.x & 0xffffu) * (b.x >> 16u) + (left & 0xffffu);
    let carry = (a.x >> 16u) * (b.x >> 16u) + (left >> 16u) + (right >> 16u);
    return vec2(a.x * b.x, carry + a.x * b.y + a.y * b.x);
#end
#if ORDERED
    const sign = select(0u, 0x80000000u, SIGNED);
    let less = select((a.y ^ sign) < (b.y ^ sign), a.x < b.x, a.y == b.y);
    return select(a, b, less == MAX);
#end
}

fn identity() -> vec2u {
    return vec2(IDENTITY_LOW, IDENTITY_HIGH);
}

fn seed() -> vec2u {
    return vec2(p.seed_low, p.seed_high);
}
#else
fn combine(a: Acc, b: Acc) -> Acc {
#if SUM
    return a + b;
#end
#if PRODUCT
    return a * b;
#end
#if ORDERED
    return select(min(a, b), max(a, b), MAX);
#end
}

fn lift_bits(bits: u32) -> Acc {
    return lift(bitcast<Value>(bits));
}

fn identity() -> Acc {
    return lift_bits(IDENTITY_LOW);
}

fn seed() -> Acc {
    return lift_bits(p.seed_low);
}
#end
