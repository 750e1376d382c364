//! Plain numbers, known or still to come, and functions of them alone. The host computes them, exactly or in `f64`.

use std::sync::Arc;

use crate::error::invalid;
use crate::task::map::{Binary, Compare, Unary};
use crate::{Result, Scalar};

/// The numbers that one launch is given, as by a call of a compiled function.
#[derive(Clone, Debug)]
pub struct Arguments {
    /// The function's trace.
    pub trace: u64,
    /// The numbers, in the order that they were added to it.
    pub numbers: Vec<Scalar>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Number {
    Known(Scalar),
    /// One of a compiled function's [`Arguments`].
    Argument {
        trace: u64,
        index: usize,
        is_float: bool,
    },
    /// A function of numbers that are not all known.
    Function(Function, Arc<[Number]>),
}

/// A function of numbers, and whether it is computed in `f64`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Function {
    Unary(Unary, bool),
    Binary(Binary, bool),
    /// It gives 0 or 1.
    Compare(Compare),
}

impl Number {
    pub fn apply(function: Function, numbers: &[&Self]) -> Result<Self> {
        match *numbers {
            [&Self::Known(a)] => function.of(a, a).map(Self::Known),
            [&Self::Known(a), &Self::Known(b)] => function.of(a, b).map(Self::Known),
            _ => Ok(Self::Function(function, numbers.iter().map(|&number| number.clone()).collect())),
        }
    }

    pub fn is_float(&self) -> bool {
        match *self {
            Self::Known(scalar) => scalar.is_float(),
            Self::Argument { is_float, .. } => is_float,
            Self::Function(Function::Unary(_, is_float) | Function::Binary(_, is_float), _) => is_float,
            Self::Function(Function::Compare(_), _) => false,
        }
    }

    pub fn evaluate(&self, arguments: Option<&Arguments>) -> Result<Scalar> {
        match self {
            Self::Known(scalar) => Ok(*scalar),
            Self::Argument { trace, index, .. } => match arguments.filter(|given| given.trace == *trace) {
                Some(given) => Ok(given.numbers[*index]),
                None => Err(invalid!(
                    "a number is an argument of a compiled function, and has no value outside it"
                )),
            },
            Self::Function(function, numbers) => {
                let a = numbers[0].evaluate(arguments)?;
                function.of(a, numbers.get(1).map_or(Ok(a), |b| b.evaluate(arguments))?)
            }
        }
    }
}

impl Function {
    fn of(self, a: Scalar, b: Scalar) -> Result<Scalar> {
        let (x, y) = (a.expect_real()?, b.expect_real()?);
        let whole = |result: Option<i128>| {
            result.map(Scalar::whole).ok_or_else(|| {
                invalid!("arithmetic on the whole numbers {a} and {b} has no whole result of 128 bits")
            })
        };
        match (self, a.as_whole().zip(b.as_whole())) {
            (Self::Compare(compare), _) => Ok(Scalar::from(u8::from(match (compare, a.compare(b)) {
                (Compare::NotEqual, order) => order.is_none_or(|order| order.is_ne()),
                (_, None) => false,
                (Compare::Equal, Some(order)) => order.is_eq(),
                (Compare::Less, Some(order)) => order.is_lt(),
                (Compare::LessOrEqual, Some(order)) => order.is_le(),
            }))),
            (Self::Unary(unary, false), Some((a, _))) => whole(whole_unary(unary, a)),
            (Self::Binary(binary, false), Some((a, b))) => whole(whole_binary(binary, a, b)),
            (Self::Unary(unary, _), _) => Ok(float_unary(unary, x).into()),
            (Self::Binary(binary, _), _) => Ok(float_binary(binary, x, y).into()),
        }
    }
}

fn whole_unary(unary: Unary, a: i128) -> Option<i128> {
    match unary {
        Unary::Neg => a.checked_neg(),
        Unary::Abs => a.checked_abs(),
        Unary::Not => Some(!a),
        _ => Some(a),
    }
}

fn whole_binary(binary: Binary, a: i128, b: i128) -> Option<i128> {
    let count = u32::try_from(b).ok();
    match binary {
        Binary::Add => a.checked_add(b),
        Binary::Sub => a.checked_sub(b),
        Binary::Mul | Binary::MulNoNan => a.checked_mul(b),
        Binary::Div => Some(a.checked_div(b).unwrap_or(0)),
        Binary::Rem => Some(a.checked_rem(b).unwrap_or(0)),
        Binary::Min => Some(a.min(b)),
        Binary::Max => Some(a.max(b)),
        Binary::Pow => a.checked_pow(count?),
        Binary::And => Some(a & b),
        Binary::Or => Some(a | b),
        Binary::Xor => Some(a ^ b),
        Binary::Shl => a.checked_mul(2i128.checked_pow(count?)?),
        Binary::Shr => Some(a >> count.map_or(127, |count| count.min(127))),
        Binary::Atan2 => None,
    }
}

fn float_unary(unary: Unary, x: f64) -> f64 {
    let sigmoid = |x: f64| 1.0 / (1.0 + (-x).exp());
    match unary {
        Unary::Neg => -x,
        Unary::Abs => x.abs(),
        Unary::Floor => x.floor(),
        Unary::Ceil => x.ceil(),
        Unary::Round => x.round_ties_even(),
        Unary::Sqrt => x.sqrt(),
        Unary::Exp => x.exp(),
        Unary::Expm1 => x.exp_m1(),
        Unary::Log => x.ln(),
        Unary::Log1p => x.ln_1p(),
        Unary::Log2 => x.log2(),
        Unary::Log10 => x.log10(),
        Unary::Sin => x.sin(),
        Unary::Cos => x.cos(),
        Unary::Tanh => x.tanh(),
        Unary::Erf => libm::erf(x),
        Unary::Sigmoid => sigmoid(x),
        Unary::Gelu => x * sigmoid((8.0 / std::f64::consts::PI).sqrt() * (x + 0.044715 * x.powi(3))),
        Unary::Not => unreachable!("it takes integers"),
    }
}

fn float_binary(binary: Binary, x: f64, y: f64) -> f64 {
    match binary {
        Binary::Min | Binary::Max if x.is_nan() || y.is_nan() => f64::NAN,
        Binary::MulNoNan if x == 0.0 => 0.0,
        Binary::Add => x + y,
        Binary::Sub => x - y,
        Binary::Mul | Binary::MulNoNan => x * y,
        Binary::Div => x / y,
        Binary::Rem => x % y,
        Binary::Min => x.min(y),
        Binary::Max => x.max(y),
        Binary::Pow => x.powf(y),
        Binary::Atan2 => x.atan2(y),
        Binary::And | Binary::Or | Binary::Xor | Binary::Shl | Binary::Shr => {
            unreachable!("they take integers")
        }
    }
}
