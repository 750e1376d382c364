// The four operations, on elements `a` (x, or dy) and `b` (y). A summary is a line's peak and its sum of terms.

// A peak starts finite, so that a line of only -inf has terms of 0, and so has a part of one.
const LOWEST = -0x1.fffffep+127f;

fn term(a: f32, b: f32, peak: f32) -> f32 {
#if GRAD
    return select(a * b, a, LOG);
#else
    return exp(pinned(a - peak));
#end
}

// What a line's results need of its sum.
fn factor_of(sum: f32) -> f32 {
#if GRAD
    return sum;
#else
    return select(select(1.0 / sum, log(sum), LOG), from_bits(NAN_BITS), sum == 0.0);
#end
}

fn result(a: f32, b: f32, peak: f32, factor: f32) -> f32 {
#if GRAD
    return select(b * (a - factor), a - exp(b) * factor, LOG);
#else
    // Regrouped, the factor would be lost beside a large peak.
    let shifted = pinned(a - peak);
    return select(exp(shifted) * factor, shifted - factor, LOG);
#end
}
