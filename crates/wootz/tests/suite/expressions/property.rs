//! Random expressions against exact arithmetic.
//!
//! Each new part is made from earlier ones, whose values are known from running them alone. It must be refused, or
//! give the exact function of those values, rounded or wrapped to its type. So what a part means cannot depend on
//! what it is used in.

use wootz::DType::{self, BF16, Bool, F16, F32, F64, I64};
use wootz::{Array, Device, DeviceKind, ErrorKind, Expr, Operation, Result};

use crate::harness::data::{INTEGERS, integer, range, truncate};
use crate::harness::numbers::{bits, values, vector};
use crate::harness::random::{Random, setting};
use crate::harness::{devices, on_each};

const LEN: usize = 12;
const WHOLES: [i128; 16] =
    [0, 1, 2, 3, -1, -7, 8, 33, 127, 200, 257, -32768, 70_000, 16_777_217, 1 << 31, -(1 << 53) - 1];
const FRACTIONS: [f64; 7] = [0.5, -2.5, 0.125, 3.0, 257.0, -1e9, 16_777_216.0];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Value {
    Whole(i128),
    Float(f64),
}

use Value::{Float, Whole};

impl Value {
    fn real(self) -> f64 {
        match self {
            Whole(whole) => whole as f64,
            Float(float) => float,
        }
    }

    fn order(self, other: Self) -> Option<std::cmp::Ordering> {
        match (self, other) {
            (Whole(a), Whole(b)) => Some(a.cmp(&b)),
            (Whole(a), Float(b)) if b.is_finite() => {
                Some(a.cmp(&(b.floor() as i128)).then(b.floor().total_cmp(&b)))
            }
            (Float(_), Whole(_)) => other.order(self).map(std::cmp::Ordering::reverse),
            _ => self.real().partial_cmp(&other.real()),
        }
    }
}

#[derive(Clone)]
struct Part {
    expr: Expr,
    text: String,
    values: Vec<Value>,
    is_number: bool,
}

/// A function of two or three parts: how it is written, and its exact value for integers of so many bits and for floats.
struct Function {
    name: &'static str,
    build: fn([Expr; 3]) -> Expr,
    whole: fn([i128; 2], u32) -> Option<i128>,
    float: fn([f64; 2]) -> f64,
}

const fn function(
    name: &'static str,
    build: fn([Expr; 3]) -> Expr,
    whole: fn([i128; 2], u32) -> Option<i128>,
    float: fn([f64; 2]) -> f64,
) -> Function {
    Function { name, build, whole, float }
}

/// Those whose integer results wrap come first.
const WRAPPING: usize = 9;
const FUNCTIONS: [Function; 20] = [
    function("+", |[a, b, _]| a + b, |[a, b], _| Some(a + b), |[a, b]| a + b),
    function("-", |[a, b, _]| a - b, |[a, b], _| Some(a - b), |[a, b]| a - b),
    function("*", |[a, b, _]| a * b, |[a, b], _| Some(a.wrapping_mul(b)), |[a, b]| a * b),
    function("/", |[a, b, _]| a / b, |[a, b], _| Some(a.checked_div(b).unwrap_or(0)), |[a, b]| a / b),
    function("neg", |[a, ..]| -a, |[a, _], _| Some(-a), |[a, _]| -a),
    function("abs", |[a, ..]| a.abs(), |[a, _], _| Some(a.abs()), |[a, _]| a.abs()),
    function("!", |[a, ..]| !a, |[a, _], bits| Some(if bits == 1 { 1 - a } else { !a }), |_| unreachable!()),
    function("^", |[a, b, _]| a ^ b, |[a, b], _| Some(a ^ b), |_| unreachable!()),
    function(
        "<<",
        |[a, b, _]| a << b,
        |[a, b], bits| Some(if (0..bits.into()).contains(&b) { a << b } else { 0 }),
        |_| unreachable!(),
    ),
    function(
        ">>",
        |[a, b, _]| a >> b,
        |[a, b], _| Some(a >> if (0..64).contains(&b) { b } else { 127 }),
        |_| unreachable!(),
    ),
    function("&", |[a, b, _]| a & b, |[a, b], _| Some(a & b), |_| unreachable!()),
    function("|", |[a, b, _]| a | b, |[a, b], _| Some(a | b), |_| unreachable!()),
    function("%", |[a, b, _]| a % b, |[a, b], _| Some(a.checked_rem(b).unwrap_or(0)), |_| f64::NAN),
    function("min", |[a, b, _]| a.min(b), |[a, b], _| Some(a.min(b)), |[a, b]| (a + b) * 0.0 + a.min(b)),
    function("max", |[a, b, _]| a.max(b), |[a, b], _| Some(a.max(b)), |[a, b]| (a + b) * 0.0 + a.max(b)),
    function("pow", |[a, b, _]| a.pow(b), |[a, b], _| power(a, b), |_| f64::NAN),
    function("sqrt", |[a, ..]| a.sqrt(), |_, _| None, |[a, _]| a.sqrt()),
    function("select", |[a, b, c]| c.select(a, b), |_, _| None, |_| f64::NAN),
    function("lt", |[a, b, _]| a.lt(b), |_, _| None, |_| f64::NAN),
    function("eq", |[a, b, _]| a.eq(b), |_, _| None, |_| f64::NAN),
];

fn power(base: i128, exponent: i128) -> Option<i128> {
    let exponent = if base.abs() <= 1 && exponent > 3 { 2 + exponent % 2 } else { exponent };
    base.checked_pow(exponent.try_into().ok()?)
}

/// Runs it alone. Floats are stored in the widest type there is, so that nothing is rounded.
fn evaluate(expr: &Expr, device: &Device) -> Result<(DType, Vec<Value>)> {
    let dtype = expr.output()?.0;
    if dtype.is_float() {
        return Ok((
            dtype,
            values(&Array::full(device, F64, &[LEN], expr)?)?.into_iter().map(Float).collect(),
        ));
    }
    Ok((dtype, bits(&expr.run()?)?.into_iter().map(|bits| Whole(integer(dtype, bits))).collect()))
}

fn array(device: &Device, dtype: DType, random: &mut Random) -> Result<Part> {
    let array = if dtype.is_float() {
        let draw = |_| {
            if random.one_in(2) { random.pick(&FRACTIONS[..5]) } else { random.pick(&WHOLES[..12]) as f64 }
        };
        vector(device, dtype, &Vec::from_iter((0..LEN).map(draw)))?
    } else {
        let (least, greatest) = range(dtype);
        let draw =
            |_| if random.one_in(6) { random.pick(&[least, greatest]) } else { random.pick(&WHOLES) } as i64;
        let wide = Array::from_slice(&wootz::cpu(), &[LEN], &Vec::from_iter((0..LEN).map(draw)))?;
        if dtype == Bool { (wide & 1).cast(Bool).run()? } else { wide.cast(dtype)? }.to_device(device)?
    };
    Ok(Part {
        values: evaluate(&array.expr(), device)?.1,
        expr: array.into(),
        text: dtype.to_string(),
        is_number: false,
    })
}

fn number(value: Value) -> Part {
    let expr = if let Whole(whole) = value { Expr::from(whole as i64) } else { value.real().into() };
    Part { expr, text: format!("{value:?}"), values: vec![value; LEN], is_number: true }
}

/// Whether `got` is right for the function with this index, of `operands`.
fn is_right(index: usize, dtype: DType, [a, b, c]: [Value; 3], has_number: bool, got: Value) -> bool {
    let Function { name, whole, float, .. } = FUNCTIONS[index];
    // A number that meets a half type is rounded to it, and other halves are computed in `f32`.
    let precision = if has_number && matches!(dtype, F16 | BF16) { 4e-3 } else { 1e-6 };
    let is_near = |want: f64, scale: f64| {
        !(want.abs() < 1e30 && scale < 1e30) || (got.real() - want).abs() <= precision * scale + 1e-30
    };
    match (name, a, b) {
        ("select", ..) => {
            let want = if c.real() == 0.0 { b } else { a };
            if dtype.is_float() { is_near(want.real(), want.real().abs()) } else { got == want }
        }
        ("lt" | "eq", ..) => {
            let holds = a.order(b)
                == Some(if name == "lt" { std::cmp::Ordering::Less } else { std::cmp::Ordering::Equal });
            // An integer array that meets a float is converted, and a float that has no type of its own may be rounded.
            let is_rounded =
                |value: Value| f64::from(value.real() as f32) != value.real() || value.real().abs() > 1e15;
            let is_converted = !matches!((a, b), (Whole(_), Whole(_))) && !has_number
                || [a, b].iter().any(|&side| matches!(side, Float(_)) && is_rounded(side));
            got == Whole(holds.into()) || is_converted && (a.real() - b.real()).abs() <= 1e-6 * a.real().abs()
        }
        _ if dtype.is_float() => {
            let (a, b) = (a.real(), b.real());
            let want = float([a, b]);
            is_near(want, if matches!(name, "+" | "-") { a.abs() + b.abs() } else { want.abs() })
        }
        _ => {
            let operands = [a, b].map(|side| if let Whole(whole) = side { whole } else { 0 });
            let exact = whole(operands, if dtype == Bool { 1 } else { 8 * dtype.size() as u32 });
            let wrap = |exact: i128| {
                if index < WRAPPING { integer(dtype, truncate(dtype, exact as u64)) } else { exact }
            };
            exact.map(wrap).map(Whole) == Some(got)
        }
    }
}

/// Grows a family of parts. Gives how many were accepted and refused.
fn grow(device: &Device, random: &mut Random, steps: usize) -> Result<[usize; 2]> {
    let floats = if device.kind() == DeviceKind::Wgpu { &[][..] } else { &[F16, BF16, F32, F64] };
    let types = [&INTEGERS[..], floats, &[Bool, Bool]].concat();
    let mut parts = (0..3).map(|_| array(device, random.pick(&types), random)).collect::<Result<Vec<_>>>()?;
    let index = Expr::index(0) + Array::zeros(device, I64, &[LEN])?;
    parts.push(Part {
        values: evaluate(&index, device)?.1,
        expr: index,
        text: "index".into(),
        is_number: false,
    });
    let mut tally = [0; 2];
    for _ in 0..steps {
        let (index, mut operands) = (random.below(FUNCTIONS.len()), [(); 3].map(|()| random.pick(&parts)));
        let name = FUNCTIONS[index].name;
        if random.one_in(2) && !matches!(name, "neg" | "abs" | "!" | "sqrt") {
            let value =
                if random.one_in(4) { Float(random.pick(&FRACTIONS)) } else { Whole(random.pick(&WHOLES)) };
            operands[random.below(2)] = number(value);
            if name == "select" && random.one_in(2) {
                operands[0] = number(Whole(random.pick(&WHOLES)));
            }
        }
        let expr = (FUNCTIONS[index].build)(operands.each_ref().map(|part| part.expr.clone()));
        let text = format!(
            "{name}({}, {}{})",
            operands[0].text,
            operands[1].text,
            if name == "select" { format!(", {}", operands[2].text) } else { String::new() }
        );
        let (dtype, values) = match evaluate(&expr, device) {
            Ok(evaluated) => evaluated,
            Err(error) => {
                let is_fair = error.kind() == ErrorKind::InvalidArgument
                    || error.kind() == ErrorKind::InvalidData && name == "pow"
                    || error.kind() == ErrorKind::Unsupported && devices::may_decline(device, &[F64], 0);
                assert!(is_fair, "{text}: {error}");
                _ = device.default_queue()?.synchronize();
                tally[1] += 1;
                continue;
            }
        };
        for (at, &got) in values.iter().enumerate() {
            let given = operands.each_ref().map(|part| part.values[at]);
            let has_number = operands[..2].iter().any(|part| part.is_number);
            assert!(
                is_right(index, dtype, given, has_number, got),
                "{text} of {given:?} is {got:?} in {dtype}"
            );
        }
        tally[0] += 1;
        // Floats that were rounded on the way would differ with the precision that they meet.
        if values.iter().all(|&value| !dtype.is_float() || f64::from(value.real() as f32) == value.real())
            && text.len() < 200
        {
            parts.push(Part { expr, text, values, is_number: false });
        }
    }
    Ok(tally)
}

#[test]
fn each_part_is_exact_or_refused() {
    on_each(|device| {
        let (mut random, mut tally) = (Random::new(setting("WOOTZ_TEST_SEED", 0)), [0; 2]);
        let cases = setting("WOOTZ_TEST_CASES", 50);
        for _ in 0..if device.kind() == DeviceKind::Cpu { 10 * cases } else { cases.div_ceil(25) } {
            let [accepted, refused] = grow(device, &mut random, 30)?;
            tally = [tally[0] + accepted, tally[1] + refused];
        }
        assert!(2 * tally[0] > tally[1] && tally[1] > 0, "only one side was tested: {tally:?}");
        Ok(())
    });
}
