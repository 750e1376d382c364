//! The type of each part of an expression, which depends on that part alone.

use super::{Expr, Form, Number};
use crate::dtype::integer_range;
use crate::error::invalid;
use crate::task::map::{Binary, Kind, Unary};
use crate::{DType, Result, Scalar, f16};

/// The type of a part of an expression.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Type {
    pub class: Class,
    /// Whether it is an integer that a division has truncated, and that no cast has vouched for since.
    pub is_quotient: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Class {
    Of(DType),
    /// A whole number within these bounds, made of plain numbers and truth values. It is computed exactly.
    Whole(i128, i128),
    /// A float with no precision of its own, which takes that of what it meets.
    Open {
        /// How large it is known to get, while finite.
        reach: f64,
        /// Whether it is made from an integer array or an index, and so needs at least `f32`.
        is_wide: bool,
    },
}

use Class::{Of, Open, Whole};

/// Those that a number can overflow.
const FLOATS: [DType; 3] = [DType::F16, DType::BF16, DType::F32];
const ANY_I64: Class = Whole(i64::MIN as i128, i64::MAX as i128);

impl Type {
    /// All that compiling can tell of it. So parts that differ only in their numbers mostly have the same.
    #[inline]
    pub fn outline(self, is_number: bool) -> u64 {
        // Each bound of an integer type is where a magnitude gains a bit.
        let width = |bound: i128| (bound ^ (bound >> 127)).leading_zeros() << 1 | u32::from(bound < 0);
        let class = match self.class {
            Of(dtype) => return (dtype as u64) << 3 | u64::from(self.is_quotient),
            Whole(least, greatest) => (width(least) << 9 | width(greatest)) << 2 | 1,
            Open { is_wide, .. } => u32::from(is_wide) << 2 | 2,
        };
        // A number is checked as it is converted; any other part, by its reach.
        let holds = |dtype| Scalar::from(self.class.reach()).to_bits("", dtype).is_ok();
        let is_checked = !is_number && self.class.reach() > f16::MAX.into();
        let too_narrow =
            if is_checked { FLOATS.into_iter().filter(|&dtype| !holds(dtype)).count() } else { 0 };
        (too_narrow as u64) << 32 | u64::from(class) << 1 | u64::from(self.is_quotient)
    }
}

impl Class {
    /// The element type that it has when nothing else decides.
    pub fn dtype(self) -> DType {
        match self {
            Of(dtype) => dtype,
            Whole(_, greatest) if greatest > i64::MAX.into() => DType::U64,
            Whole(..) => DType::I64,
            Open { .. } => DType::F32,
        }
    }

    pub fn is_float(self) -> bool {
        self.dtype().is_float()
    }

    /// The kind that holds its values, where it meets `context`.
    pub fn kind(self, context: Kind) -> Kind {
        match self {
            Whole(..) if self.lies_in(DType::I32) => Kind::I32,
            Open { .. } if context == Kind::F64 => Kind::F64,
            _ => Kind::of(self.dtype()),
        }
    }

    /// The least and greatest values of one that is not a float.
    pub fn range(self) -> (i128, i128) {
        if let Whole(least, greatest) = self { (least, greatest) } else { integer_range(self.dtype()) }
    }

    fn lies_in(self, dtype: DType) -> bool {
        let ((low, high), (least, greatest)) = (self.range(), integer_range(dtype));
        least <= low && high <= greatest
    }

    fn reach(self) -> f64 {
        match self {
            Whole(least, greatest) if self != ANY_I64 => (least as f64).abs().max(greatest as f64),
            Open { reach, .. } => reach,
            _ => 0.0,
        }
    }

    /// Itself in arithmetic, where truth values count as 0 and 1.
    fn as_number(self) -> Self {
        if self == Of(DType::Bool) { Whole(0, 1) } else { self }
    }

    /// Itself in a function that only floats have.
    fn as_float(self) -> Self {
        match self.as_number() {
            Of(dtype) if dtype.is_integer() => Open { reach: 0.0, is_wide: true },
            whole @ Whole(..) => Open { reach: whole.reach(), is_wide: false },
            float => float,
        }
    }
}

/// The class in which two parts meet.
pub fn common(left: &Expr, right: &Expr) -> Result<Class> {
    let (a, b) = (left.ty()?.class.as_number(), right.ty()?.class.as_number());
    if a.is_float() || b.is_float() {
        [left, right].into_iter().try_for_each(expect_no_quotient)?;
    }
    Ok(match (a, b) {
        (Of(x), Of(y)) if x.is_float() && y.is_float() => Of(match x.size().cmp(&y.size()) {
            std::cmp::Ordering::Less => y,
            std::cmp::Ordering::Equal if x != y => DType::F32,
            _ => x,
        }),
        (Of(half @ (DType::F16 | DType::BF16)), Open { is_wide, .. })
        | (Open { is_wide, .. }, Of(half @ (DType::F16 | DType::BF16))) => {
            Of(if is_wide { DType::F32 } else { half })
        }
        (Of(float), _) | (_, Of(float)) if float.is_float() => Of(float),
        (Open { .. }, _) | (_, Open { .. }) => {
            let is_wide = [a, b].iter().any(|side| matches!(side.as_float(), Open { is_wide: true, .. }));
            Open { reach: a.reach().max(b.reach()), is_wide }
        }
        (Whole(least, greatest), Whole(low, high)) => Whole(least.min(low), greatest.max(high)),
        // A plain number that the type cannot hold is refused when it is converted.
        (Of(_), Whole(..)) if right.number().is_some() => a,
        (Whole(..), Of(_)) if left.number().is_some() => b,
        _ => {
            let own =
                [a, b].into_iter().filter_map(|side| if let Of(dtype) = side { Some(dtype) } else { None });
            let holds_both = |&dtype: &DType| a.lies_in(dtype) && b.lies_in(dtype);
            Of(own.chain([DType::I16, DType::I32, DType::I64]).find(holds_both).ok_or_else(|| {
                invalid!("no integer type holds both {} and {}; `cast` one of them", a.dtype(), b.dtype())
            })?)
        }
    })
}

/// The type of a part with this form and these children.
pub fn of(form: &Form, children: &[Expr]) -> Result<Type> {
    let mut is_quotient = false;
    let class = match (form, children) {
        (Form::Array(array), _) => real(array.dtype())?,
        (Form::Number(Number::Known(number)), _) => match number.as_whole() {
            Some(whole) => Whole(whole, whole),
            None => Open {
                reach: Some(number.real().abs()).filter(|reach| reach.is_finite()).unwrap_or(0.0),
                is_wide: false,
            },
        },
        (Form::Number(late), _) => {
            if late.is_float() {
                Open { reach: 0.0, is_wide: false }
            } else {
                ANY_I64
            }
        }
        (Form::Index(_), _) => Of(DType::I64),
        (Form::Cast(dtype), [child]) => child.ty().and(real(*dtype))?,
        (Form::Uniform, [child]) => child.ty()?.class,
        (Form::Random, [seed]) => integer("a seed", seed.ty()?.class).map(|_| Of(DType::U64))?,
        (Form::Require(_), [value, holds]) => return holds.ty().and(value.ty()),
        (Form::Compare(_), [left, right]) => {
            // A number is compared as it is, so it needs no type in common with the other side.
            let sides = [left.ty()?.class, right.ty()?.class];
            if sides.iter().any(|side| side.is_float())
                || children.iter().all(|child| child.number().is_none())
            {
                common(left, right)?;
            }
            Of(DType::Bool)
        }
        (Form::Unary(unary), [child]) => {
            is_quotient = child.ty()?.is_quotient;
            of_unary(*unary, child)?
        }
        (Form::Binary(binary), [left, right]) => {
            let is_exact =
                || Some(left.as_number()?.as_whole()?.checked_rem(right.as_number()?.as_whole()?)? == 0);
            let truncates = *binary == Binary::Div && is_exact() != Some(true);
            is_quotient = truncates || left.ty()?.is_quotient || right.ty()?.is_quotient;
            of_binary(*binary, left, right)?
        }
        (Form::Select, [condition, then, otherwise]) => {
            is_quotient = condition.ty().and(then.ty())?.is_quotient || otherwise.ty()?.is_quotient;
            if are_truths(then, otherwise)? { Of(DType::Bool) } else { holding(then, otherwise)? }
        }
        _ => unreachable!("each form is made with its number of children"),
    };
    let is_plain = children.iter().all(|child| child.number().is_some()) && !matches!(form, Form::Select);
    let class = match class {
        Whole(..) if !is_plain && !class.lies_in(DType::I64) && !class.lies_in(DType::U64) => Of(DType::I64),
        other => other,
    };
    Ok(Type { class, is_quotient: is_quotient && !class.is_float() })
}

fn of_unary(unary: Unary, child: &Expr) -> Result<Class> {
    let own = child.ty()?.class;
    Ok(match (unary, own.as_number()) {
        (Unary::Not, _) if own == Of(DType::Bool) => own,
        (Unary::Not, Whole(least, greatest)) => Whole(!greatest, !least),
        (Unary::Not, other) => integer("`!`", other)?,
        (Unary::Neg, Whole(least, greatest)) => Whole(greatest.saturating_neg(), least.saturating_neg()),
        (Unary::Abs, Whole(least, greatest)) => Whole(0, least.saturating_abs().max(greatest)),
        (Unary::Neg | Unary::Abs | Unary::Floor | Unary::Ceil | Unary::Round, other) => other,
        (_, other) => expect_no_quotient(child).map(|()| with_reach(other.as_float(), 0.0))?,
    })
}

fn of_binary(binary: Binary, left: &Expr, right: &Expr) -> Result<Class> {
    use Binary::{Add, And, Atan2, Div, Max, Min, Mul, MulNoNan, Or, Pow, Rem, Shl, Shr, Sub, Xor};
    let (a, b) = (left.ty()?.class.as_number(), right.ty()?.class.as_number());
    let both = match binary {
        And | Or | Xor if are_truths(left, right)? => return Ok(Of(DType::Bool)),
        And | Or | Xor => integer("a bitwise operator", common(left, right)?)?,
        Shl | Shr if matches!((a, b), (Of(_), Whole(..))) => integer("a shift", a)?,
        Shl | Shr => integer("a shift", common(left, right)?)?,
        Add | Sub | Min | Max | Rem => holding(left, right)?,
        Mul | MulNoNan | Div => common(left, right)?,
        Pow | Atan2 => {
            [left, right].into_iter().try_for_each(expect_no_quotient)?;
            let is_reciprocal = right.as_number().is_some_and(|exponent| exponent.real() < 0.0);
            match common(left, right)? {
                both if both.is_float() || is_reciprocal || binary == Atan2 => {
                    with_reach(both.as_float(), 0.0)
                }
                Of(narrow) if narrow.size() < 4 => Of(Kind::of(narrow).dtype()),
                both => both,
            }
        }
    };
    Ok(match (both, binary) {
        (Whole(..), _) => whole_result(binary, a.range(), b.range())
            .map_or(Of(DType::I64), |(least, greatest)| Whole(least, greatest)),
        (_, Add | Sub) => with_reach(both, a.reach() + b.reach()),
        (_, Mul | MulNoNan) => with_reach(both, a.reach() * b.reach()),
        (_, Div) => {
            with_reach(both, right.as_number().map_or(0.0, |divisor| a.reach() / divisor.real().abs()))
        }
        (_, Min | Max | Rem) => with_reach(both, a.reach().min(b.reach())),
        _ => both,
    })
}

/// The bounds of a function of two whole numbers, where they are easy to tell.
fn whole_result(
    binary: Binary,
    (least, greatest): (i128, i128),
    (low, high): (i128, i128),
) -> Option<(i128, i128)> {
    let corners = |function: fn(i128, i128) -> Option<i128>| {
        let all = [
            function(least, low)?,
            function(least, high)?,
            function(greatest, low)?,
            function(greatest, high)?,
        ];
        all.into_iter().min().zip(all.into_iter().max())
    };
    let size = least.checked_abs()?.max(greatest);
    match binary {
        Binary::Add => corners(i128::checked_add),
        Binary::Sub => corners(i128::checked_sub),
        Binary::Mul => corners(i128::checked_mul),
        Binary::Min => corners(|a, b| Some(a.min(b))),
        Binary::Max => corners(|a, b| Some(a.max(b))),
        Binary::Div if low > 0 || high < 0 => corners(i128::checked_div),
        Binary::Div => Some((-size, size)),
        Binary::Rem if low > 0 && least >= 0 => Some((0, greatest.min(high - 1))),
        Binary::Rem | Binary::Shr => Some((least.min(0), greatest.max(0))),
        _ if least < 0 || low < 0 => None,
        Binary::And => Some((0, greatest.min(high))),
        Binary::Or | Binary::Xor => {
            Some((0, u128::MAX.unbounded_shr(greatest.max(high).leading_zeros()) as i128))
        }
        Binary::Shl if high < 32 => corners(|a, b| a.checked_mul(1 << b)),
        _ => None,
    }
}

/// As [`common`], for parts that are added or chosen between: a float type must be able to hold both.
fn holding(left: &Expr, right: &Expr) -> Result<Class> {
    let both = common(left, right)?;
    if let Of(dtype) = both {
        [left, right].into_iter().try_for_each(|side| expect_within_reach(side, dtype))?;
    }
    Ok(both)
}

/// Checks that `expr` may be stored as `dtype` without a cast.
pub fn expect_fits(expr: &Expr, dtype: DType) -> Result<()> {
    let own = expr.ty()?.class;
    real(dtype)?;
    if dtype.is_float() {
        return expect_no_quotient(expr).and_then(|()| expect_within_reach(expr, dtype));
    }
    if !own.is_float() && (own.lies_in(dtype) || expr.number().is_some()) {
        return Ok(());
    }
    let gives = match own {
        Whole(least, greatest) => format!("whole numbers from {least} to {greatest}"),
        _ => own.dtype().to_string(),
    };
    Err(invalid!("`dst` holds {dtype}, but the expression gives {gives}; `cast` it"))
}

fn expect_within_reach(expr: &Expr, dtype: DType) -> Result<()> {
    let reach = expr.ty()?.class.reach();
    if !dtype.is_float() || expr.number().is_some() || Scalar::from(reach).to_bits("", dtype).is_ok() {
        return Ok(());
    }
    Err(invalid!("a part made of numbers reaches ±{reach}, which {dtype} cannot hold"))
}

fn expect_no_quotient(expr: &Expr) -> Result<()> {
    if !expr.ty()?.is_quotient {
        return Ok(());
    }
    Err(invalid!(
        "a quotient of integers, which has lost its fraction, would become a float; to keep the fraction divide by a float, as in `/ 255.0`, and to drop it `cast` the quotient"
    ))
}

fn are_truths(left: &Expr, right: &Expr) -> Result<bool> {
    Ok([left.ty()?.class, right.ty()?.class] == [Of(DType::Bool); 2])
}

fn with_reach(class: Class, reach: f64) -> Class {
    match class {
        Open { is_wide, .. } => Open { reach: if reach.is_finite() { reach } else { 0.0 }, is_wide },
        other => other,
    }
}

fn real(dtype: DType) -> Result<Class> {
    if dtype.is_complex() { Err(invalid!("an expression cannot hold {dtype}")) } else { Ok(Of(dtype)) }
}

fn integer(what: &str, found: Class) -> Result<Class> {
    if found.is_float() {
        Err(invalid!("{what} needs integers, but got {}", found.dtype()))
    } else {
        Ok(found)
    }
}
