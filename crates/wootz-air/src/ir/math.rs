//! The maths functions, each with its form on both back ends. Metal's `fast` variants get these too.

use std::f64::consts::PI;

#[derive(Debug)]
pub(crate) struct Math {
    /// As in Metal's library, where it has one.
    pub name: &'static str,
    /// Works in double precision, and the result is rounded to a float.
    pub host: fn(f64, f64) -> f64,
    /// An expression in the operands `$a` and, for functions of two, `$b`.
    pub cuda: &'static str,
}

impl Math {
    pub fn named(name: &str) -> Option<&'static Self> {
        FUNCTIONS.iter().find(|math| math.name == name)
    }

    pub fn arity(&self) -> usize {
        1 + usize::from(self.cuda.contains("$b"))
    }
}

const fn math(name: &'static str, host: fn(f64, f64) -> f64, cuda: &'static str) -> Math {
    Math { name, host, cuda }
}

pub(crate) const NEGATE: Math = math("negate", |x, _| -x, "-$a");
pub(crate) const FLOOR: Math = math("floor", |x, _| x.floor(), "floorf($a)");
pub(crate) const TRUNC: Math = math("trunc", |x, _| x.trunc(), "truncf($a)");
pub(crate) const RINT: Math = math("rint", |x, _| x.round_ties_even(), "rintf($a)");
pub(crate) const FABS: Math = math("fabs", |x, _| x.abs(), "fabsf($a)");
pub(crate) const COPYSIGN: Math = math("copysign", f64::copysign, "copysignf($a, $b)");
pub(crate) const FMOD: Math = math("fmod", |x, y| x % y, "fmodf($a, $b)");
pub(crate) const SIN: Math = math("sin", |x, _| x.sin(), "sinf($a)");
pub(crate) const COS: Math = math("cos", |x, _| x.cos(), "cosf($a)");
/// The exponent is a whole number, passed as a float.
pub(crate) const SCALE: Math =
    math("scale", |x, n| x * 2f64.powi(n.clamp(-400.0, 400.0) as i32), "ldexpf($a, __float2int_rz($b))");
pub(crate) const LOGB: Math = math("logb", logb, "logbf($a)");
pub(crate) const NEXT_AFTER: Math = math("next_float", next_after, "nextafterf($a, $b)");

static FUNCTIONS: [Math; 34] = [
    FLOOR,
    TRUNC,
    RINT,
    FABS,
    COPYSIGN,
    FMOD,
    SIN,
    COS,
    math("ceil", |x, _| x.ceil(), "ceilf($a)"),
    math("round", |x, _| x.round(), "roundf($a)"),
    math("fdim", |x, y| if x <= y { 0.0 } else { x - y }, "fdimf($a, $b)"),
    math("sqrt", |x, _| x.sqrt(), "__fsqrt_rn($a)"),
    math("rsqrt", |x, _| x.sqrt().recip(), "rsqrtf($a)"),
    math("exp", |x, _| x.exp(), "expf($a)"),
    math("exp2", |x, _| x.exp2(), "exp2f($a)"),
    math("exp10", |x, _| 10f64.powf(x), "exp10f($a)"),
    math("log", |x, _| x.ln(), "logf($a)"),
    math("log2", |x, _| x.log2(), "log2f($a)"),
    math("log10", |x, _| x.log10(), "log10f($a)"),
    math("pow", f64::powf, "powf($a, $b)"),
    math("tan", |x, _| x.tan(), "tanf($a)"),
    math("sinpi", |x, _| sin_pi(x), "sinpif($a)"),
    math("cospi", |x, _| cos_pi(x), "cospif($a)"),
    math("tanpi", |x, _| sin_pi(x) / cos_pi(x), "sinpif($a) / cospif($a)"),
    math("asin", |x, _| x.asin(), "asinf($a)"),
    math("acos", |x, _| x.acos(), "acosf($a)"),
    math("atan", |x, _| x.atan(), "atanf($a)"),
    math("atan2", f64::atan2, "atan2f($a, $b)"),
    math("sinh", |x, _| x.sinh(), "sinhf($a)"),
    math("cosh", |x, _| x.cosh(), "coshf($a)"),
    math("tanh", |x, _| x.tanh(), "tanhf($a)"),
    math("asinh", |x, _| x.asinh(), "asinhf($a)"),
    math("acosh", |x, _| x.acosh(), "acoshf($a)"),
    math("atanh", |x, _| x.atanh(), "atanhf($a)"),
];

/// Exactly zero at whole numbers, which `(PI * x).sin()` is not.
fn sin_pi(x: f64) -> f64 {
    if x.fract() == 0.0 { 0f64.copysign(x) } else { (PI * (x % 2.0)).sin() }
}

fn cos_pi(x: f64) -> f64 {
    if x.fract().abs() == 0.5 { 0.0 } else { (PI * (x % 2.0)).cos() }
}

/// Every float is a normal double, so the exponent can be read off.
fn logb(x: f64, _: f64) -> f64 {
    if x.is_normal() { (x.abs().to_bits() >> 52) as f64 - 1023.0 } else { x.abs().log2() }
}

fn next_after(x: f64, y: f64) -> f64 {
    match x.partial_cmp(&y) {
        Some(std::cmp::Ordering::Less) => (x as f32).next_up().into(),
        Some(std::cmp::Ordering::Greater) => (x as f32).next_down().into(),
        Some(std::cmp::Ordering::Equal) => y,
        None => f64::NAN,
    }
}
