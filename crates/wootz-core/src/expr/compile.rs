//! Turning an expression's tree into a typed program. A shared part is visited once.

use std::sync::Arc;

use super::types::{self, Class};
use super::{Expr, Form, Number, Part};
use crate::layout::{Layout, checked_axis};
use crate::memo::Memo;
use crate::operation::Inputs;
use crate::program::{Conversion, Literal, Program, ProgramBuilder, Relation, Unbound};
use crate::storage::StorageId;
use crate::task::map::{Binary, Compare, Kind, Opcode, Unary, Value};
use crate::{DType, Error, Result};

/// How deep the compiler recurses before it starts afresh from further down.
const MAX_RECURSION: usize = 32;

impl Expr {
    /// The program that stores it as `dtype` at each position of `shape`, and the arrays that this reads.
    pub(crate) fn compile(
        &self,
        dtype: DType,
        shape: &[usize],
        unbound: &Unbound,
    ) -> Result<(Program, Inputs<'_>)> {
        types::expect_fits(self, dtype)?;
        let (emitted, positions, inputs) = Default::default();
        let mut compiler = Compiler {
            code: ProgramBuilder::new(shape, &[]),
            emitted,
            positions,
            inputs,
            unbound: unbound.clone(),
            depth: 0,
        };
        let mut deferred = Vec::new();
        let result = loop {
            let outcome = match deferred.last() {
                Some(&(expr, context)) => compiler.value(expr, context),
                None => compiler.stored(self, dtype),
            };
            match outcome {
                Ok(value) if deferred.pop().is_none() => break value,
                Ok(_) => {}
                Err(Stop::TooDeep(expr, context)) => deferred.push((expr, context)),
                Err(Stop::Refused(error)) => return Err(error),
            }
        };
        Ok((compiler.code.finish(vec![result])?, compiler.inputs))
    }
}

struct Compiler<'a> {
    code: ProgramBuilder,
    emitted: Memo<(*const Part, Kind), Value>,
    positions: Memo<(StorageId, &'a Layout), usize>,
    /// The different views that are read.
    inputs: Inputs<'a>,
    unbound: Unbound,
    depth: usize,
}

enum Stop<'a> {
    Refused(Error),
    /// This part must be compiled first.
    TooDeep(&'a Expr, Kind),
}

impl From<Error> for Stop<'_> {
    fn from(error: Error) -> Self {
        Self::Refused(error)
    }
}

type Emitted<'a> = Result<Value, Stop<'a>>;

impl<'a> Compiler<'a> {
    fn stored(&mut self, expr: &'a Expr, dtype: DType) -> Emitted<'a> {
        let value = self.operand(expr, dtype)?;
        Ok(self.below_one(expr, value, dtype))
    }

    /// Keeps a uniform number from rounding up to 1 in `dtype`.
    fn below_one(&mut self, expr: &Expr, value: Value, dtype: DType) -> Value {
        match (&expr.0.form, dtype) {
            (Form::Uniform, DType::F16) => self.code.with_constant(Binary::Min, value, 1.0 - 0.5f64.powi(11)),
            (Form::Uniform, DType::BF16) => self.code.with_constant(Binary::Min, value, 1.0 - 0.5f64.powi(8)),
            _ => value,
        }
    }

    /// The value of `expr` in the kind of `dtype`, which must hold it if it is a number.
    fn operand(&mut self, expr: &'a Expr, dtype: DType) -> Emitted<'a> {
        if let Some(number) = expr.number() {
            return self.literal(number, Conversion::Within(dtype), Kind::of(dtype));
        }
        let value = self.value(expr, Kind::of(dtype))?;
        Ok(self.code.convert(value, Kind::of(dtype)))
    }

    fn literal(&mut self, number: &Number, conversion: Conversion, kind: Kind) -> Emitted<'a> {
        Ok(self.code.literal(kind, Literal::new(number, conversion, &self.unbound)?))
    }

    /// The value of `expr` in its own kind, where it meets `context`.
    fn value(&mut self, expr: &'a Expr, context: Kind) -> Emitted<'a> {
        let class = expr.ty()?.class;
        let key = (Arc::as_ptr(&expr.0), class.kind(context));
        if let Some(known) = self.emitted.get(key) {
            return Ok(known);
        }
        if self.depth == MAX_RECURSION {
            return Err(Stop::TooDeep(expr, context));
        }
        self.depth += 1;
        let value = self.emit(expr, class, key.1);
        self.depth -= 1;
        let value = self.code.convert(value?, key.1);
        self.emitted.insert(key, value);
        Ok(value)
    }

    fn emit(&mut self, expr: &'a Expr, class: Class, kind: Kind) -> Emitted<'a> {
        let dtype = match class {
            Class::Of(dtype) => dtype,
            Class::Open { .. } => kind.dtype(),
            Class::Whole(..) => holding_all(expr)?,
        };
        Ok(match (&expr.0.form, &*expr.0.children) {
            (Form::Array(array), _) => {
                let key = (array.storage_id(), &array.layout);
                let position = self.positions.get(key).unwrap_or_else(|| {
                    self.positions.insert(key, self.inputs.len());
                    self.inputs.push(array);
                    self.inputs.len() - 1
                });
                self.code.load(position, dtype)
            }
            (Form::Number(_), _) => self.operand(expr, dtype)?,
            (Form::Index(Some(axis)), _) => {
                self.code.index(checked_axis("index", *axis, self.code.shape().len())?)
            }
            (Form::Index(None), _) => self.flat_index(),
            (Form::Cast(_), [child]) => self.cast(child, dtype)?,
            (Form::Uniform, [child]) => self.value(child, kind)?,
            (Form::Unary(unary), [child]) => {
                let child = self.operand(child, dtype)?;
                let value = match unary {
                    Unary::Not if dtype == DType::Bool => self.code.with_constant(Binary::Xor, child, 1.0),
                    Unary::Floor | Unary::Ceil | Unary::Round if !dtype.is_float() => return Ok(child),
                    _ => self.code.unary(*unary, child),
                };
                self.code.wrap(value, dtype)
            }
            (Form::Binary(binary), [left, right]) => self.binary(*binary, left, right, dtype)?,
            (Form::Compare(compare), [left, right]) => self.compare(*compare, left, right)?,
            (Form::Select, [condition, then, otherwise]) => {
                let condition = self.cast(condition, DType::Bool)?;
                let (then, otherwise) = (self.operand(then, dtype)?, self.operand(otherwise, dtype)?);
                self.code.select(condition, then, otherwise)
            }
            (Form::Random, [seed]) => {
                let (key, index) = (self.cast(seed, DType::U64)?, self.flat_index());
                let counter = self.code.convert(index, Kind::U64);
                self.code.push(Kind::U64, Opcode::Threefry { key, counter })
            }
            (Form::Require(otherwise), [value, holds]) => {
                let (value, holds) = (self.operand(value, dtype)?, self.cast(holds, DType::Bool)?);
                self.code.require(value, holds, otherwise)
            }
            _ => unreachable!("each form is made with its number of children"),
        })
    }

    fn flat_index(&mut self) -> Value {
        self.code.ramp(Layout::packed(self.code.shape().clone()).strides)
    }

    fn binary(&mut self, binary: Binary, left: &'a Expr, right: &'a Expr, dtype: DType) -> Emitted<'a> {
        // A factor may be larger than the type, which only has to hold the product.
        let scales =
            dtype.is_float() && matches!(binary, Binary::Mul | Binary::Div | Binary::Pow | Binary::Atan2);
        let within = if scales { Kind::of(dtype).dtype() } else { dtype };
        let a = self.operand(left, within)?;
        if matches!(binary, Binary::Shl | Binary::Shr) {
            return self.shift(binary, a, right, dtype);
        }
        if binary == Binary::Pow
            && dtype.is_float()
            && right.as_number().is_some_and(|power| power.real() == 2.0)
        {
            return Ok(self.code.binary(Binary::Mul, a, a));
        }
        let b = self.operand(right, within)?;
        let value = self.code.binary(binary, a, b);
        Ok(match binary {
            Binary::Pow if !dtype.is_float() => self.expect_exact_power(a, b, value),
            Binary::Add | Binary::Sub | Binary::Mul | Binary::Div => self.code.wrap(value, dtype),
            _ => value,
        })
    }

    /// Makes a negative exponent or an overflow a data error. A power that has wrapped is far from the one in `f32`.
    fn expect_exact_power(&mut self, base: Value, exponent: Value, power: Value) -> Value {
        let code = &mut self.code;
        let [base, exponent, found] = [base, exponent, power].map(|value| code.convert(value, Kind::F32));
        let [base, found] = [base, found].map(|value| code.unary(Unary::Abs, value));
        let rounded = code.binary(Binary::Pow, base, exponent);
        let (most, zero) = (code.with_constant(Binary::Mul, found, 1.001), code.constant(Kind::F32, 0.0));
        let fits = code.compare(Compare::LessOrEqual, rounded, most);
        let is_whole = code.compare(Compare::LessOrEqual, zero, exponent);
        let holds = code.binary(Binary::And, fits, is_whole);
        code.require(
            power,
            holds,
            "a power of an integer has a negative exponent or overflows; `cast` the base",
        )
    }

    /// A count outside the type's width shifts everything out.
    fn shift(&mut self, binary: Binary, value: Value, count: &'a Expr, dtype: DType) -> Emitted<'a> {
        let (kind, last) = (Kind::of(dtype), (8 * dtype.size() - 1) as f64);
        let count = self.value(count, kind)?;
        let unsigned = if self.code.kind(count).dtype().size() == 4 { Kind::U32 } else { Kind::U64 };
        let (count, most) = (self.code.convert(count, unsigned), self.code.constant(unsigned, last));
        let (is_inside, count) = (
            self.code.compare(Compare::LessOrEqual, count, most),
            self.code.binary(Binary::Min, count, most),
        );
        let count = self.code.convert(count, kind);
        let shifted = self.code.binary(binary, value, count);
        if binary == Binary::Shr && !dtype.is_unsigned() {
            return Ok(shifted);
        }
        let (shifted, zero) = (self.code.wrap(shifted, dtype), self.code.constant(kind, 0.0));
        Ok(self.code.select(is_inside, shifted, zero))
    }

    fn compare(&mut self, compare: Compare, left: &'a Expr, right: &'a Expr) -> Emitted<'a> {
        let (element, number, relation) = match (compare, left.number(), right.number()) {
            (Compare::Less, _, Some(number)) => (left, number, Relation::Below),
            (Compare::LessOrEqual, _, Some(number)) => (left, number, Relation::AtMost),
            (_, _, Some(number)) => (left, number, Relation::Equal),
            (Compare::Less, Some(number), _) => (right, number, Relation::Above),
            (Compare::LessOrEqual, Some(number), _) => (right, number, Relation::AtLeast),
            (_, Some(number), _) => (right, number, Relation::Equal),
            (_, None, None) => {
                let both = types::common(left, right)?.kind(Kind::F32).dtype();
                let (left, right) = (self.operand(left, both)?, self.operand(right, both)?);
                return Ok(self.code.compare(compare, left, right));
            }
        };
        // The host finds the elements that pass, which makes the comparison exact in the element's own type.
        let value = self.value(element, Kind::F32)?;
        let (own, kind) = (element.ty()?.class.dtype(), self.code.kind(value));
        let dtype = if own.is_float() { own } else { kind.dtype() };
        let mut within = |is_least| -> Emitted<'a> {
            let bound = self.literal(number, Conversion::Bound { dtype, relation, is_least }, kind)?;
            let (low, high) = if is_least { (bound, value) } else { (value, bound) };
            let is_equality = own.is_float() && relation == Relation::Equal;
            Ok(self.code.compare(if is_equality { compare } else { Compare::LessOrEqual }, low, high))
        };
        if own.is_float() {
            return within(matches!(relation, Relation::AtLeast | Relation::Above));
        }
        let (from, to) = (within(true)?, within(false)?);
        let holds = self.code.binary(Binary::And, from, to);
        Ok(if compare == Compare::NotEqual {
            self.code.with_constant(Binary::Xor, holds, 1.0)
        } else {
            holds
        })
    }

    fn cast(&mut self, expr: &'a Expr, dtype: DType) -> Emitted<'a> {
        if let Some(number) = expr.number() {
            return self.literal(number, Conversion::Cast(dtype), Kind::of(dtype));
        }
        let own = expr.ty()?.class;
        let is_long =
            dtype == DType::F64 || dtype.size() == 8 && matches!(own, Class::Open { is_wide: false, .. });
        let value = self.value(expr, if is_long { Kind::F64 } else { Kind::F32 })?;
        let value = self.below_one(expr, value, dtype);
        Ok(if own == Class::Of(dtype) && !dtype.is_float() { value } else { self.code.cast(value, dtype) })
    }
}

/// The type in which a part that is a whole number is computed: one that holds it, and what it is made from.
fn holding_all(expr: &Expr) -> Result<DType> {
    let skipped = usize::from(matches!(expr.0.form, Form::Select));
    let (mut least, mut greatest) = expr.ty()?.class.range();
    for child in expr.0.children.iter().skip(skipped) {
        let class = child.ty()?.class;
        if !class.is_float() {
            (least, greatest) = (least.min(class.range().0), greatest.max(class.range().1));
        }
    }
    Ok(Class::Whole(least, greatest).kind(Kind::I64).dtype())
}
