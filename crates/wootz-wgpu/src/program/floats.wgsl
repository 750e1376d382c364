// Functions of f32 that are good to a few units in the last place, with C's special cases.
//
// WGSL's own promise far less: `sin` may be off by 2⁻¹¹, `log` has no correct digit near 1, and infinities and NaN are
// undefined. Special cases are told by their bits here, and sums whose order matters are pinned against fast maths.

// ln 2, as a part whose product with an exponent is exact, and the rest.
const LN2_HIGH = 0.693145751953125f;
const LN2_LOW = 1.42860682e-6f;

fn magnitude(x: f32) -> f32 {
    return bitcast<f32>(size_bits(x));
}

fn with_sign(x: f32, sign_from: f32) -> f32 {
    return bitcast<f32>(size_bits(x) | (bitcast<u32>(sign_from) & SIGN_BIT));
}

// Chooses between a result and the bits of a special one, without handing the compiler a NaN or an infinity.
fn or_bits(x: f32, special: bool, bits: u32) -> f32 {
    return bitcast<f32>(select(bitcast<u32>(x), bits, special));
}

// Whether it is neither zero, subnormal, infinite nor NaN.
fn is_normal(x: f32) -> bool {
    return size_bits(x) - 0x00800000u < 0x7f000000u;
}

// The leading 12 bits, so that the product of two is exact.
fn leading(x: f32) -> f32 {
    return bitcast<f32>(bitcast<u32>(x) & 0xfffff000u);
}

// An integer that compares as a number does. A GPU may take a subnormal float for zero, and `x > 0` arrives as a
// comparison with the least of those.
fn comparable(x: f32) -> i32 {
    return select(i32(size_bits(x)), -i32(size_bits(x)), bitcast<u32>(x) >= SIGN_BIT);
}

fn nan_min(a: f32, b: f32) -> f32 {
    return or_bits(min(a, b), is_nan(a) | is_nan(b), NAN_BITS);
}

fn nan_max(a: f32, b: f32) -> f32 {
    return or_bits(max(a, b), is_nan(a) | is_nan(b), NAN_BITS);
}

// GPUs multiply by a reciprocal, which a large divisor does not have. One step of Newton's makes exact quotients exact.
fn precise_div(a: f32, b: f32) -> f32 {
    let scale = select(1.0, 0.25, size_bits(b) >= 0x7e800000u);
    let inverse = 1.0 / pinned(b * scale);
    let rough = pinned(a * scale * inverse);
    let refined = fma(fma(-rough, b, a) * scale, inverse, rough);
    return select(rough, refined, is_normal(rough) & is_normal(refined));
}

fn precise_sqrt(x: f32) -> f32 {
    let rough = pinned(sqrt(x));
    let refined = fma(fma(-rough, rough, x), 0.5 / rough, rough);
    return or_bits(select(rough, refined, is_normal(x) & is_normal(refined)), bitcast<u32>(x) > SIGN_BIT, NAN_BITS);
}

// Exact, by long division of the significands.
fn precise_rem(a: f32, b: f32) -> f32 {
    if size_bits(a) >= INFINITY_BITS || size_bits(b) - 1u >= INFINITY_BITS {
        return from_bits(NAN_BITS);
    }
    if size_bits(a) < size_bits(b) {
        return a;
    }
    let dividend = unpacked(size_bits(a));
    let divisor = unpacked(size_bits(b));
    var rest = u32(dividend.x) % u32(divisor.x);
    for (var left = dividend.y - divisor.y; left > 0; left -= 8) {
        rest = (rest << u32(min(left, 8))) % u32(divisor.x);
    }
    return with_sign(scaled(f32(rest), divisor.y - 150), a);
}

// e^r - 1 for |r| up to ln 2 / 2, by Taylor's series.
fn small_expm1(r: f32) -> f32 {
    let tail = 0.5 + r * (1.0 / 6 + r * (1.0 / 24 + r * (1.0 / 120 + r * (1.0 / 720 + r * (1.0 / 5040)))));
    return fma(r * r, tail, r);
}

// n and e^r - 1, where high + low = n ln 2 + r.
fn exp_parts(high: f32, low: f32) -> vec2f {
    let n = round((high + low) * 1.44269504);
    return vec2(n, small_expm1(pinned(high - n * LN2_HIGH) + (low - n * LN2_LOW)));
}

fn exp_of_sum(high: f32, low: f32) -> f32 {
    let parts = exp_parts(high, low);
    let inside = scaled(1.0 + pinned(parts.y), i32(clamp(parts.x, -200.0, 200.0)));
    return or_bits(select(inside, 0.0, high + low < -104.0), high + low > 88.72283, INFINITY_BITS);
}

fn precise_exp(x: f32) -> f32 {
    return or_bits(exp_of_sum(x, 0.0), is_nan(x), NAN_BITS);
}

// For |x| up to 20.
fn bounded_expm1(x: f32) -> f32 {
    let parts = exp_parts(x, 0.0);
    let scale = power_of_two(i32(parts.x));
    return with_sign(select(fma(scale, parts.y, pinned(scale - 1.0)), parts.y, parts.x == 0.0), x);
}

fn precise_expm1(x: f32) -> f32 {
    return select(bounded_expm1(clamp(x, -20.0, 20.0)), precise_exp(x), (x > 20.0) | is_nan(x));
}

// ln((1 + s) / (1 - s)) - 2s for |s| up to 0.172, by Taylor's series.
fn log_tail(s: f32) -> f32 {
    let z = s * s;
    return s * z * (2.0 / 3 + z * (2.0 / 5 + z * (2.0 / 7 + z * (2.0 / 9 + z * (2.0 / 11)))));
}

// ln(1 + f) for 1 + f from √½ to √2.
fn small_log1p(f: f32) -> f32 {
    let s = f / (2.0 + f);
    return f - fma(s, f, -log_tail(s));
}

// m from √½ to √2 and e, where the magnitude of x is m × 2^e.
fn log_parts(x: f32) -> vec2f {
    let parts = unpacked(size_bits(x));
    let halve = i32(parts.x > 0x00b504f3);
    return vec2(bitcast<f32>(parts.x + ((126 - halve) << 23u)), f32(parts.y + halve - 127));
}

// The logarithm of x to any base, given what it is if x is finite and positive.
fn log_or_special(x: f32, finite: f32) -> f32 {
    let bits = bitcast<u32>(x);
    let positive = or_bits(finite, bits >= INFINITY_BITS, select(NAN_BITS, bits, bits == INFINITY_BITS));
    return or_bits(positive, size_bits(x) == 0u, SIGN_BIT | INFINITY_BITS);
}

// The logarithm of 2 to the base is high + low, where high's product with an exponent is exact; that of e is of_e.
fn based_log(x: f32, high: f32, low: f32, of_e: f32) -> f32 {
    let parts = log_parts(x);
    let small = pinned(fma(parts.y, low, small_log1p(pinned(parts.x - 1.0)) * of_e));
    return log_or_special(x, fma(parts.y, high, small));
}

fn precise_log(x: f32) -> f32 {
    return based_log(x, LN2_HIGH, LN2_LOW, 1.0);
}

fn precise_log2(x: f32) -> f32 {
    return based_log(x, 1.0, 0.0, 1.44269504);
}

fn precise_log10(x: f32) -> f32 {
    return based_log(x, 0.301025390625, 4.60503898e-6, 0.434294482);
}

fn precise_log1p(x: f32) -> f32 {
    return select(precise_log(1.0 + x), with_sign(small_log1p(x), x), (x > -0.29) & (x < 0.41) & !is_nan(x));
}

// |x|^y for a finite x that is not 0. The logarithm carries 6 more bits than an f32, which the power would lose.
fn finite_pow(x: f32, y: f32) -> f32 {
    let parts = log_parts(x);
    let f = pinned(parts.x - 1.0);
    let s = f / (parts.x + 1.0);
    let s_high = leading(s);
    let divisor_high = leading(parts.x + 1.0);
    let divisor_low = parts.x - pinned(divisor_high - 1.0);
    let s_low = (pinned(f - s_high * divisor_high) - s_high * divisor_low) / (parts.x + 1.0);
    let small = fma(2.0, s_low, fma(parts.y, LN2_LOW, log_tail(s_high + s_low)));
    let high = leading(fma(parts.y, LN2_HIGH, fma(2.0, s_high, small)));
    let low = pinned(2.0 * s_high + pinned(parts.y * LN2_HIGH - high)) + small;
    // Any larger power overflows or vanishes all the same.
    let power = clamp(y, -0x1p40f, 0x1p40f);
    let power_high = leading(power);
    return exp_of_sum(pinned(power_high * high), fma(pinned(power - power_high), high, power * low));
}

fn precise_pow(x: f32, y: f32) -> f32 {
    let negative = bitcast<u32>(x) >= SIGN_BIT;
    let whole = size_bits(y) >= 0x4b000000u || floor(y) == y;
    let odd = whole && size_bits(y) < 0x4b800000u && (i32(y) & 1) == 1;
    let extreme = size_bits(x) - 1u >= INFINITY_BITS - 1u;
    let grows = (size_bits(x) > ONE_BITS) == (bitcast<u32>(y) < SIGN_BIT);
    let size = or_bits(finite_pow(x, y), extreme, select(0u, INFINITY_BITS, grows));
    let with_parity = bitcast<f32>(bitcast<u32>(size) | select(0u, SIGN_BIT, negative && odd));
    let is_invalid = is_nan(x) || is_nan(y) || (negative && !extreme && !whole);
    return or_bits(or_bits(with_parity, is_invalid, NAN_BITS), bitcast<u32>(x) == ONE_BITS || size_bits(y) == 0u, ONE_BITS);
}

// The high word of the product of a 24-bit number and a word.
fn high_product(a: u32, b: u32) -> u32 {
    let left = (a >> 16u) * (b & 0xffffu) + (((a & 0xffffu) * (b & 0xffffu)) >> 16u);
    let right = (a & 0xffffu) * (b >> 16u) + (left & 0xffffu);
    return (a >> 16u) * (b >> 16u) + (left >> 16u) + (right >> 16u);
}

// sin(|x| + quarters × π/2). The argument is reduced exactly, in integers, by Payne and Hanek's method.
fn shifted_sin(x: f32, quarters: u32) -> f32 {
    // The 96 bits of 2/π that matter at this exponent: earlier ones only add whole turns.
    let skipped = max(size_bits(x) >> 23u, 126u) - 120u;
    var words = vec4(0u, 0xa2f9836eu, 0x4e441529u, 0xfc2757d1u);
    words = select(words, vec4(words.yzw, 0xf534ddc0u), skipped >= 32u);
    words = select(words, vec4(words.yzw, 0xdb629599u), skipped >= 64u);
    words = select(words, vec4(words.yzw, 0x3c439041u), skipped >= 96u);
    words = select(words, vec4(words.yzw, 0xfe5163abu), skipped >= 128u);
    let window = (words.xyz << vec3(skipped % 32u)) | ((words.yzw >> vec3(1u)) >> vec3(31u - skipped % 32u));
    let significand = (size_bits(x) & 0x007fffffu) | 0x00800000u;
    let carried = high_product(significand, window.z);
    let low = significand * window.y + carried;
    // The quadrant in two bits, then the fraction of one.
    let high = significand * window.x + high_product(significand, window.y) + u32(low < carried);
    let fraction = fma(f32(low << 2u), 0x1p-32f, f32(bitcast<i32>((high << 2u) | (low >> 30u))));

    let reduced = size_bits(x) > 0x3f490fdbu;
    let r = select(magnitude(x), fraction * (1.57079632679 * 0x1p-32f), reduced);
    let quadrant = quarters + select(0u, (high + 0x20000000u) >> 30u, reduced);
    let z = r * r;
    let sine = fma(r * z, -1.0 / 6 + z * (1.0 / 120 + z * (-1.0 / 5040 + z * (1.0 / 362880))), r);
    let cosine = fma(z, -0.5 + z * (1.0 / 24 + z * (-1.0 / 720 + z * (1.0 / 40320 + z * (-1.0 / 3628800)))), 1.0);
    let bits = bitcast<u32>(select(sine, cosine, (quadrant & 1u) == 1u)) ^ ((quadrant & 2u) << 30u);
    return bitcast<f32>(select(bits, NAN_BITS, size_bits(x) >= INFINITY_BITS));
}

fn precise_sin(x: f32) -> f32 {
    return bitcast<f32>(bitcast<u32>(shifted_sin(x, 0u)) ^ (bitcast<u32>(x) & SIGN_BIT));
}

fn precise_cos(x: f32) -> f32 {
    return shifted_sin(x, 1u);
}

fn precise_tanh(x: f32) -> f32 {
    let grown = bounded_expm1(2.0 * min(magnitude(x), 10.0));
    return or_bits(with_sign(select(min(grown / (grown + 2.0), 1.0), 1.0, magnitude(x) > 9.0), x), is_nan(x), NAN_BITS);
}

// Least-squares fits: of erf(x) / x in x² below 1, and of ln(1 - erf(x)) in x - 1 from there to 4.
fn precise_erf(x: f32) -> f32 {
    let z = x * x;
    let near = 1.1283791 + z * (-0.37612626 + z * (0.11283597 + z * (-0.026854329
        + z * (0.005189312 + z * (-0.0008018855 + z * 7.882497e-5)))));
    let t = min(magnitude(x), 4.0) - 1.0;
    let far = -1.8496056 + t * (-2.6389658 + t * (-0.84313136 + t * (-0.041447874
        + t * (0.009801312 + t * (-0.0017608053 + t * 0.00016876514)))));
    return or_bits(with_sign(select(1.0 - exp(far), x * near, t < 0.0), x), is_nan(x), NAN_BITS);
}

fn mul_no_nan(a: f32, b: f32) -> f32 {
    return or_bits(a * b, size_bits(a) == 0u, 0u);
}

// The power is never above 1, so nothing overflows, and a small result keeps its digits.
fn sigmoid(x: f32) -> f32 {
    let power = exp_of_sum(-magnitude(x), 0.0);
    return or_bits(precise_div(select(1.0, power, x < 0.0), 1.0 + power), is_nan(x), NAN_BITS);
}

fn gelu(x: f32) -> f32 {
    // Beyond these limits the factor is 0 or 1.
    let near = clamp(x, -20.0, 20.0);
    let factor = sigmoid(near * fma(near * near, 0.0713548163, 1.59576912));
    return or_bits(max(x, near) * factor, is_nan(x), NAN_BITS);
}

fn precise_atan2(y: f32, x: f32) -> f32 {
    let less = min(size_bits(y), size_bits(x));
    let more = max(size_bits(y), size_bits(x));
    // Dividing the significands serves subnormal numbers too, and two infinities give 1.
    let top = unpacked(less);
    let bottom = unpacked(more);
    let quotient = scaled(precise_div(f32(top.x), f32(bottom.x)), clamp(top.y - bottom.y, -200, 0));
    let slope = select(quotient, 0.0, less == 0u || (more == INFINITY_BITS && less != more));
    // Above tan(π/8) the angle is measured from the diagonal. Then Taylor's series is short.
    let diagonal = slope > 0.41421356;
    let r = select(slope, precise_div(slope - 1.0, slope + 1.0), diagonal);
    let z = r * r;
    let small = fma(r * z, -1.0 / 3 + z * (1.0 / 5 + z * (-1.0 / 7 + z * (1.0 / 9 + z * (-1.0 / 11
        + z * (1.0 / 13 + z * (-1.0 / 15 + z * (1.0 / 17))))))), r);
    let octant = pinned(select(0.0, 0.785398163, diagonal) + small);
    let quadrant = pinned(select(octant, 1.57079633 - octant, size_bits(y) > size_bits(x)));
    let angle = select(quadrant, 3.14159265 - quadrant, bitcast<u32>(x) >= SIGN_BIT);
    return or_bits(with_sign(angle, y), more > INFINITY_BITS, NAN_BITS);
}
