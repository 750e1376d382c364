//! A program's scalars: how plain numbers become the bits that a launch passes.

use std::sync::Arc;

use smallvec::SmallVec;

use crate::dtype::integer_range;
use crate::number::{Arguments, Number};
use crate::task::map::Kind;
use crate::{DType, Result, Scalar};

/// One scalar of a launch.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Literal {
    /// One that is known.
    Bits(u64),
    /// One that depends on a launch's arguments.
    Late(Arc<LateNumber>),
}

/// A number that is worked out, checked and converted at each launch.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct LateNumber(Number, Conversion);

impl Literal {
    pub(crate) fn of(number: Scalar, conversion: Conversion) -> Result<Self> {
        conversion.bits(number).map(Self::Bits)
    }

    pub(crate) fn new(number: &Number, conversion: Conversion, unbound: &Unbound) -> Result<Self> {
        match number {
            Number::Known(scalar) => unbound.literal(scalar, conversion),
            _ => Ok(Self::Late(Arc::new(LateNumber(number.clone(), conversion)))),
        }
    }
}

impl LateNumber {
    pub(crate) fn bits(&self, arguments: Option<&Arguments>) -> Result<u64> {
        self.1.bits(self.0.evaluate(arguments)?)
    }
}

/// The numbers of an eager call that each launch supplies afresh. They are known by their addresses in the operation.
#[derive(Clone, Default)]
pub struct Unbound(SmallVec<[usize; 4]>);

impl Unbound {
    /// What their [`Arguments`] have in place of a trace.
    pub(crate) const TRACE: u64 = u64::MAX;

    pub(crate) fn new(numbers: &[&Scalar]) -> Self {
        Self(numbers.iter().map(|&number| std::ptr::from_ref(number).addr()).collect())
    }

    /// The literal for `number`: a late one if it is one of them, and else its bits.
    pub(crate) fn literal(&self, number: &Scalar, conversion: Conversion) -> Result<Literal> {
        self.late(number, conversion).map_or_else(|| Literal::of(*number, conversion), Ok)
    }

    /// The literal for `number`, if it is one of them.
    pub(crate) fn late(&self, number: &Scalar, conversion: Conversion) -> Option<Literal> {
        let index = self.0.iter().position(|&address| address == std::ptr::from_ref(number).addr())?;
        let argument = Number::Argument { trace: Self::TRACE, index, is_float: number.is_float() };
        Some(Literal::Late(Arc::new(LateNumber(argument, conversion))))
    }
}

/// How a number becomes a scalar: for the first three, a value of the [`Kind`] of a type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Conversion {
    /// As it is, if the type can hold it.
    Within(DType),
    /// As Rust's `as` does.
    Cast(DType),
    /// To the least, or if not `is_least` the greatest, value that stands in `relation` to it. If none does, the
    /// least is above the greatest, or NaN.
    Bound { dtype: DType, relation: Relation, is_least: bool },
    /// To one element of the type, if that can hold it.
    Element(DType),
    /// To an `f64`, from its real part as the type rounds it.
    Coefficient(DType),
}

/// How an element stands to a number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Relation {
    Below,
    AtMost,
    Equal,
    AtLeast,
    Above,
}

impl Conversion {
    fn bits(self, number: Scalar) -> Result<u64> {
        let dtype = match self {
            Self::Element(dtype) => return number.to_bits("value", dtype),
            Self::Coefficient(dtype) => return Ok(number.to_coefficient("a number", dtype)?.re.to_bits()),
            Self::Within(dtype) | Self::Cast(dtype) | Self::Bound { dtype, .. } => dtype,
        };
        let computed_in = Kind::of(dtype).dtype();
        let converted = match self {
            Self::Cast(_) => number.cast(dtype)?,
            Self::Bound { relation, is_least, .. } if dtype.is_float() => {
                float_bound(number.as_element_of(dtype)?, computed_in, relation, is_least).into()
            }
            Self::Bound { relation, is_least, .. } => {
                let (least, greatest) = integer_bounds(number, computed_in, relation)?.unwrap_or((1, 0));
                Scalar::whole(if is_least { least } else { greatest })
            }
            _ => number.to_bits("a number", dtype).map(|_| number)?,
        };
        converted.to_bits("a number", computed_in)
    }
}

fn integer_bounds(number: Scalar, dtype: DType, relation: Relation) -> Result<Option<(i128, i128)>> {
    let Some((floor, ceil)) = number.floor_and_ceil()? else { return Ok(None) };
    let (least, greatest) = integer_range(dtype);
    let (low, high) = match relation {
        Relation::Below => (least, ceil.saturating_sub(1)),
        Relation::AtMost => (least, floor),
        Relation::Equal => (ceil, floor),
        Relation::AtLeast => (ceil, greatest),
        Relation::Above => (floor.saturating_add(1), greatest),
    };
    Ok(Some((low.max(least), high.min(greatest))).filter(|(low, high)| low <= high))
}

fn float_bound(number: Scalar, dtype: DType, relation: Relation, is_least: bool) -> f64 {
    let step = |value: f64, up: bool| match (dtype, up) {
        (DType::F64, true) => value.next_up(),
        (DType::F64, false) => value.next_down(),
        (_, true) => (value as f32).next_up().into(),
        (_, false) => (value as f32).next_down().into(),
    };
    let holds = |value: f64| {
        Scalar::from(value).compare(number).is_some_and(|order| match relation {
            Relation::Below => order.is_lt(),
            Relation::AtMost => order.is_le(),
            Relation::Equal => order.is_eq(),
            Relation::AtLeast => order.is_ge(),
            Relation::Above => order.is_gt(),
        })
    };
    let nearest = if dtype == DType::F64 { number.real() } else { f64::from(number.real() as f32) };
    [nearest, step(nearest, is_least)].into_iter().find(|&value| holds(value)).unwrap_or(f64::NAN)
}
