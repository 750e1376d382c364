//! An elementwise expression, as a short typed program.

use arrayvec::ArrayVec;

use crate::{Combine, DType, MAX_RANK};

/// The most scalars that a program has.
pub const MAX_SCALARS: usize = 64;

/// For each axis of [`Map::shape`], how far one step along it moves.
pub type Strides = ArrayVec<usize, MAX_RANK>;

/// Runs `code` at each position of `shape`, and stores its results. Any input may be an output.
///
/// A kernel should depend on the code, the types and the kind of each operand's strides, never on the extents.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Map {
    /// At least one axis, by falling stride of the first output, with neighbours merged where every operand and ramp allows.
    pub shape: ArrayVec<usize, MAX_RANK>,
    /// The outputs, then the inputs. An input's stride is 0 where it is broadcast.
    pub operands: Vec<Strided>,
    /// Operands with no memory, whose value at a position is its offset. Indices are made of these.
    pub ramps: Vec<Strides>,
    /// How many of [`Args::scalars`](crate::Args::scalars) it has.
    pub scalars: usize,
    /// Never empty. Each instruction makes one value, and refers to earlier ones by position.
    pub code: Vec<Instruction>,
    /// The value for each output, of the [`Kind`] of its type. Storing rounds a float, and keeps an integer's low bits.
    pub results: Vec<Value>,
}

impl Map {
    /// The operands that are written.
    pub fn outputs(&self) -> &[Strided] {
        &self.operands[..self.results.len()]
    }

    /// The operands that are read.
    pub fn inputs(&self) -> &[Strided] {
        &self.operands[self.results.len()..]
    }

    /// Whether it can report a data error.
    pub fn has_requirement(&self) -> bool {
        self.code.iter().any(|instruction| matches!(instruction.opcode, Opcode::Require { .. }))
    }
}

/// An array of a real type, with its strides.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Strided {
    /// Its element type.
    pub dtype: DType,
    /// Its strides.
    pub strides: Strides,
}

/// The types that values are computed in. A truth value is a `U32` of 0 or 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Kind {
    I32,
    U32,
    I64,
    U64,
    F32,
    F64,
}

impl Kind {
    /// What a real type widens to.
    pub fn of(dtype: DType) -> Self {
        match dtype {
            DType::I8 | DType::I16 | DType::I32 => Self::I32,
            DType::Bool | DType::U8 | DType::U16 | DType::U32 => Self::U32,
            DType::I64 => Self::I64,
            DType::U64 => Self::U64,
            DType::F64 => Self::F64,
            _ => Self::F32,
        }
    }

    /// The element type of the same name.
    pub fn dtype(self) -> DType {
        match self {
            Self::I32 => DType::I32,
            Self::U32 => DType::U32,
            Self::I64 => DType::I64,
            Self::U64 => DType::U64,
            Self::F32 => DType::F32,
            Self::F64 => DType::F64,
        }
    }
}

/// The position of an earlier instruction.
pub type Value = u16;

/// One step of a program.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Instruction {
    /// The type of its value. Its arguments have the same, unless it says otherwise.
    pub kind: Kind,
    /// What it computes.
    pub opcode: Opcode,
}

/// What an instruction computes. Floating-point arithmetic is IEEE, and may fuse a multiplication and an addition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Opcode {
    /// The element of this input, counted from 0 after the outputs, widened.
    Load(usize),
    /// The value of this ramp, as an `I64`.
    Ramp(usize),
    /// This scalar: the bits of a value of the instruction's kind, in the low bytes.
    Scalar(usize),
    /// A number that is part of the program, in the same form.
    Constant(u64),
    /// A value of another kind, converted as Rust's `as` does: integers wrap, and a float saturates into an
    /// integer, with NaN giving 0.
    Convert(Value),
    /// An `F32` rounded to the nearest value of this type, `F16` or `BF16`, with ties to even.
    RoundTo(DType, Value),
    /// A function of one value.
    Unary(Unary, Value),
    /// A function of two.
    Binary(Binary, Value, Value),
    /// A truth value, from two values of one kind, which may be any. With a NaN only `NotEqual` holds.
    Compare(Compare, Value, Value),
    /// The second value where the first, a truth value, is 1; otherwise the third.
    Select(Value, Value, Value),
    /// Threefry-2x32 with 20 rounds, as Random123 defines it. Key, counter and result are `U64`, low word first.
    Threefry {
        /// The key.
        key: Value,
        /// The counter.
        counter: Value,
    },
    /// `value`, and a data error if the truth value `holds` is 0 anywhere.
    Require {
        /// What is passed on.
        value: Value,
        /// The condition.
        holds: Value,
    },
    /// Only in [`Rows`](super::Rows): the sum, maximum or minimum of a value over the row, as a
    /// [`Reduce`](super::Reduce) gives it. Long sums stay accurate, and their order depends on the task alone.
    Fold(Combine, Value),
    /// Only in [`Rows`](super::Rows), and only as a result: the sum of a float over all the rows, for each position
    /// in a row. A back end may decline it.
    ColumnSum(Value),
    /// Only in [`WithEpilogue`](super::WithEpilogue): the product's element, as `F32` or `F64`. A convolution's,
    /// or a large product's, may have been rounded to the product's type, as it is with no epilogue.
    Accumulator,
}

impl Opcode {
    /// The earlier values that it uses.
    pub fn arguments(self) -> impl Iterator<Item = Value> {
        let (values, count) = match self {
            Self::Load(_) | Self::Ramp(_) | Self::Scalar(_) | Self::Constant(_) | Self::Accumulator => {
                ([0; 3], 0)
            }
            Self::Convert(a)
            | Self::RoundTo(_, a)
            | Self::Unary(_, a)
            | Self::Fold(_, a)
            | Self::ColumnSum(a) => ([a; 3], 1),
            Self::Binary(_, a, b)
            | Self::Compare(_, a, b)
            | Self::Threefry { key: a, counter: b }
            | Self::Require { value: a, holds: b } => ([a, b, b], 2),
            Self::Select(a, b, c) => ([a, b, c], 3),
        };
        values.into_iter().take(count)
    }

    /// The same, on other values.
    #[must_use]
    pub fn map_arguments(self, mut to: impl FnMut(Value) -> Value) -> Self {
        match self {
            Self::Load(_) | Self::Ramp(_) | Self::Scalar(_) | Self::Constant(_) | Self::Accumulator => self,
            Self::Convert(a) => Self::Convert(to(a)),
            Self::RoundTo(dtype, a) => Self::RoundTo(dtype, to(a)),
            Self::Unary(unary, a) => Self::Unary(unary, to(a)),
            Self::Binary(binary, a, b) => Self::Binary(binary, to(a), to(b)),
            Self::Compare(compare, a, b) => Self::Compare(compare, to(a), to(b)),
            Self::Select(a, b, c) => Self::Select(to(a), to(b), to(c)),
            Self::Threefry { key, counter } => Self::Threefry { key: to(key), counter: to(counter) },
            Self::Require { value, holds } => Self::Require { value: to(value), holds: to(holds) },
            Self::Fold(combine, a) => Self::Fold(combine, to(a)),
            Self::ColumnSum(a) => Self::ColumnSum(to(a)),
        }
    }
}

/// Functions of one value. `Neg` and `Abs` take floats and integers, which wrap; `Not` flips an integer's bits;
/// the rest take floats, and are good to a few units in the last place, with C's special cases.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Unary {
    Neg,
    Abs,
    Not,
    Floor,
    Ceil,
    /// To the nearest whole number, with ties to even.
    Round,
    Sqrt,
    Exp,
    Expm1,
    Log,
    Log1p,
    /// Exact for the powers of 2.
    Log2,
    /// Exact for the powers of 10 that the type holds exactly.
    Log10,
    Sin,
    Cos,
    Tanh,
    Erf,
    /// 1 / (1 + e⁻ˣ).
    Sigmoid,
    /// GELU in its `tanh` form, which is x σ(√(8/π) (x + 0.044715 x³)).
    Gelu,
}

/// Functions of two values. Integers wrap.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Binary {
    Add,
    Sub,
    Mul,
    /// Integers round towards zero, and dividing one by 0 gives 0.
    Div,
    /// With the sign of the first, as Rust's `%`. An integer's remainder by 0 is 0.
    Rem,
    /// NaN propagates.
    Min,
    /// NaN propagates.
    Max,
    /// With C's special cases for floats. An integer's exponent counts as unsigned.
    Pow,
    /// Floats only, with C's special cases.
    Atan2,
    /// Floats only: the product, but 0 where the first is 0, even if the second is infinite or NaN.
    MulNoNan,
    /// Integers only, like the rest.
    And,
    Or,
    Xor,
    /// The count is from 0 to one less than the kind's width.
    Shl,
    /// Arithmetic for signed kinds. The count is as for `Shl`.
    Shr,
}

/// Comparisons.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Compare {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
}
