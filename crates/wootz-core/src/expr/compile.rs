//! Turning an expression's tree into a typed program.
//!
//! A first pass finds each node's type from its children. A second emits code, handing types down, so that
//! a part made of plain numbers is computed in the type of what it meets. A shared node is visited once.

use std::sync::Arc;

use smallvec::SmallVec;

use super::memo::Memo;
use super::types::Type;
use super::{Expr, MAX_DEPTH, Node};
use crate::error::invalid;
use crate::task::MAX_OPERANDS;
use crate::task::map::{Binary, Compare, Instruction, Kind, MAX_SCALARS, Opcode, Unary, Value};
use crate::{Array, DType, Result};

const MAX_STEPS: usize = 1024;

/// What the first pass finds.
#[derive(Default)]
pub struct Typed<'a> {
    types: Memo<*const Node, Type>,
    /// The different views that are read.
    pub arrays: SmallVec<[&'a Array; MAX_OPERANDS]>,
}

impl<'a> Typed<'a> {
    /// Checks `expr` and gives its type.
    pub fn visit(&mut self, expr: &'a Expr) -> Result<Type> {
        if let Some(known) = self.types.get(Arc::as_ptr(&expr.node)) {
            return Ok(known);
        }
        let mut of = [Type::Truth; 3];
        for (slot, child) in of.iter_mut().zip(expr.node.children()) {
            *slot = self.visit(child)?;
        }
        let found = match &*expr.node {
            Node::TooDeep => return Err(invalid!("it is nested more than {MAX_DEPTH} deep; split it")),
            Node::Array(array) => {
                self.add(array)?;
                real(array.dtype())?
            }
            Node::Number(number) => Type::Open { is_float: number.is_float() },
            Node::Index(_) => Type::Of(DType::I64),
            Node::Cast(dtype, _) => real(*dtype)?,
            Node::Unary(Unary::Not, _) => integer("`!`", of[0])?,
            Node::Unary(Unary::Neg | Unary::Abs | Unary::Floor | Unary::Ceil | Unary::Round, _) => {
                of[0].as_number()
            }
            Node::Unary(..) => of[0].as_float(),
            Node::Binary(binary, _) => match (binary, of[0].with(of[1])?) {
                (Binary::And | Binary::Or | Binary::Xor, both) => integer("a bitwise operator", both)?,
                (Binary::Shl | Binary::Shr, both) => integer("a shift", both.as_number())?,
                (Binary::Pow, both) => both.as_float(),
                (_, both) => both.as_number(),
            },
            Node::Compare(..) => of[0].with(of[1]).map(|_| Type::Truth)?,
            Node::Select(_) => of[1].with(of[2])?,
            Node::Random(_) => integer("a seed", of[0]).map(|_| Type::Of(DType::U64))?,
            Node::Require(..) => of[0],
        };
        self.types.insert(Arc::as_ptr(&expr.node), found);
        Ok(found)
    }

    fn of(&self, expr: &Expr) -> Type {
        self.types.get(Arc::as_ptr(&expr.node)).expect("it was visited")
    }

    fn position(&self, array: &Array) -> Option<usize> {
        self.arrays.iter().position(|known| known.is_same_view(array))
    }

    fn add(&mut self, array: &'a Array) -> Result<()> {
        if self.position(array).is_none() {
            self.arrays.push(array);
        }
        if self.arrays.len() >= MAX_OPERANDS {
            return Err(invalid!("it reads more than {} different arrays; split it", MAX_OPERANDS - 1));
        }
        Ok(())
    }
}

fn real(dtype: DType) -> Result<Type> {
    if dtype.is_complex() { Err(invalid!("an expression cannot hold {dtype}")) } else { Ok(Type::Of(dtype)) }
}

fn integer(what: &str, found: Type) -> Result<Type> {
    if found.dtype().is_float() {
        Err(invalid!("{what} needs integers, but got {}", found.dtype()))
    } else {
        Ok(found)
    }
}

/// What the second pass makes.
pub struct Compiled<'t, 'a> {
    typed: &'t Typed<'a>,
    emitted: Memo<(*const Node, Type), Value>,
    pub code: Vec<Instruction>,
    pub scalars: SmallVec<[u64; 8]>,
    /// For each ramp, its axis, or `None` for the flat index.
    pub ramps: SmallVec<[Option<isize>; 2]>,
    pub data_error: &'static str,
}

impl<'t, 'a> Compiled<'t, 'a> {
    /// The program for storing `expr`, which `typed` has visited, as `dtype`.
    pub fn new(typed: &'t Typed<'a>, expr: &Expr, dtype: DType) -> Result<Self> {
        let (own, stored) = (typed.of(expr), real(dtype)?);
        if !own.fits(dtype) {
            return Err(invalid!("`dst` holds {dtype}, but the expression gives {}; `cast` it", own.dtype()));
        }
        let (emitted, code, scalars, ramps) =
            (Memo::default(), Vec::with_capacity(16), SmallVec::new(), SmallVec::new());
        let mut this = Self { typed, emitted, code, scalars, ramps, data_error: "" };
        let result = this.value_as(expr, stored)?;
        if usize::from(result) + 1 != this.code.len() {
            // The result is an earlier value; a conversion to its own kind puts it last.
            this.code.push(Instruction { kind: stored.kind(), opcode: Opcode::Convert(result) });
        }
        Ok(this)
    }

    /// The value of `expr` in the type `wanted`, which it meets without a cast.
    fn value_as(&mut self, expr: &Expr, wanted: Type) -> Result<Value> {
        let own = self.typed.of(expr);
        // Whole numbers stay whole among themselves, so `7 / 2` is 3 whatever it meets. A lone one need not.
        let adapts =
            matches!(*expr.node, Node::Number(_)) || own.dtype().is_float() == wanted.dtype().is_float();
        let computed = if own.is_open() && adapts { Type::Of(wanted.dtype()) } else { own };
        let value = self.value(expr, computed)?;
        self.convert(value, wanted.kind())
    }

    /// The value of `expr` computed in `ty`, which is its own type unless that is open.
    fn value(&mut self, expr: &Expr, ty: Type) -> Result<Value> {
        let key = (Arc::as_ptr(&expr.node), ty);
        if let Some(known) = self.emitted.get(key) {
            return Ok(known);
        }
        let (kind, dtype) = (ty.kind(), ty.dtype());
        let value = match &*expr.node {
            Node::TooDeep => unreachable!("the first pass refuses it"),
            Node::Array(array) => {
                self.push(kind, Opcode::Load(self.typed.position(array).expect("it was visited")))?
            }
            Node::Number(number) => {
                if dtype.is_integer() {
                    number.to_bits("a number", dtype)?;
                }
                self.scalar(kind, number.to_bits("a number", kind.dtype())?)?
            }
            Node::Index(axis) => self.ramp(*axis)?,
            Node::Cast(_, child) => self.cast(child, dtype)?,
            Node::Unary(unary, child) => {
                let child = self.value_as(child, ty)?;
                match unary {
                    Unary::Not if ty == Type::Truth => self.with_constant(Binary::Xor, child, 1)?,
                    Unary::Floor | Unary::Ceil | Unary::Round if dtype.is_integer() => child,
                    _ => self.push_wrapped(dtype, Opcode::Unary(*unary, child))?,
                }
            }
            Node::Binary(binary, [left, right]) => {
                let (left, mut right) = (self.value_as(left, ty)?, self.value_as(right, ty)?);
                if matches!(binary, Binary::Shl | Binary::Shr) {
                    right = self.with_constant(Binary::And, right, 8 * dtype.size() as i64 - 1)?;
                }
                match binary {
                    Binary::And | Binary::Or | Binary::Xor | Binary::Min | Binary::Max | Binary::Shr => {
                        self.push(kind, Opcode::Binary(*binary, left, right))?
                    }
                    _ => self.push_wrapped(dtype, Opcode::Binary(*binary, left, right))?,
                }
            }
            Node::Compare(compare, [left, right]) => {
                let both = self.typed.of(left).with(self.typed.of(right))?;
                let (left, right) = (self.comparand(left, both)?, self.comparand(right, both)?);
                self.push(kind, Opcode::Compare(*compare, left, right))?
            }
            Node::Select([condition, then, otherwise]) => {
                let opcode = Opcode::Select(
                    self.truth(condition)?,
                    self.value_as(then, ty)?,
                    self.value_as(otherwise, ty)?,
                );
                self.push(kind, opcode)?
            }
            Node::Random(seed) => {
                let (key, index) = (self.cast(seed, DType::U64)?, self.ramp(None)?);
                let counter = self.convert(index, Kind::U64)?;
                self.push(kind, Opcode::Threefry { key, counter })?
            }
            Node::Require([value, holds], otherwise) => {
                self.data_error = otherwise;
                let opcode = Opcode::Require { value: self.value_as(value, ty)?, holds: self.truth(holds)? };
                self.push(kind, opcode)?
            }
        };
        self.emitted.insert(key, value);
        Ok(value)
    }

    /// One side of a comparison. A plain number is rounded as an element would be, so that an `f16` that
    /// was made from 0.1 equals 0.1.
    fn comparand(&mut self, expr: &Expr, both: Type) -> Result<Value> {
        let value = self.value_as(expr, both)?;
        match both.dtype() {
            half @ (DType::F16 | DType::BF16) if self.typed.of(expr).is_open() => {
                self.push(Kind::F32, Opcode::RoundTo(half, value))
            }
            _ => Ok(value),
        }
    }

    fn truth(&mut self, expr: &Expr) -> Result<Value> {
        let own = self.typed.of(expr);
        let value = self.value_as(expr, own)?;
        if own == Type::Truth {
            return Ok(value);
        }
        let zero = self.push(Kind::U32, Opcode::Constant(0))?;
        let zero = self.convert(zero, own.kind())?;
        self.push(Kind::U32, Opcode::Compare(Compare::NotEqual, value, zero))
    }

    fn cast(&mut self, expr: &Expr, dtype: DType) -> Result<Value> {
        let own = match (self.typed.of(expr), &*expr.node) {
            // A number that the type holds needs no conversion, and so no wider type on the way.
            (_, Node::Number(number)) if number.to_bits("", dtype).is_ok() => Type::Of(dtype),
            (Type::Open { is_float: true }, _) if dtype.size() == 8 => Type::Of(DType::F64),
            (own, _) => own,
        };
        let value = self.value_as(expr, own)?;
        let value = self.convert(value, Kind::of(dtype))?;
        match dtype {
            DType::F16 | DType::BF16 => self.push(Kind::F32, Opcode::RoundTo(dtype, value)),
            _ if dtype.size() < 4 && own.dtype().is_float() => {
                let (least, greatest) = crate::dtype::integer_range(dtype);
                let value = self.with_constant(Binary::Max, value, least as i64)?;
                self.with_constant(Binary::Min, value, greatest as i64)
            }
            _ => self.wrap(value, dtype),
        }
    }

    /// Brings a value back into the range of an integer type that is narrower than its kind.
    fn wrap(&mut self, value: Value, dtype: DType) -> Result<Value> {
        if !dtype.is_integer() || dtype.size() >= 4 {
            return Ok(value);
        }
        let spare = 32 - 8 * dtype.size() as i64;
        let value = self.with_constant(Binary::Shl, value, spare)?;
        self.with_constant(Binary::Shr, value, spare)
    }

    fn push_wrapped(&mut self, dtype: DType, opcode: Opcode) -> Result<Value> {
        let value = self.push(Kind::of(dtype), opcode)?;
        self.wrap(value, dtype)
    }

    fn with_constant(&mut self, binary: Binary, value: Value, constant: i64) -> Result<Value> {
        let kind = self.code[usize::from(value)].kind;
        let bits = if kind.dtype().size() == 4 { (constant as u32).into() } else { constant as u64 };
        let constant = self.push(kind, Opcode::Constant(bits))?;
        self.push(kind, Opcode::Binary(binary, value, constant))
    }

    fn convert(&mut self, value: Value, kind: Kind) -> Result<Value> {
        if self.code[usize::from(value)].kind == kind {
            Ok(value)
        } else {
            self.push(kind, Opcode::Convert(value))
        }
    }

    fn ramp(&mut self, axis: Option<isize>) -> Result<Value> {
        let ramp = self.ramps.iter().position(|&known| known == axis).unwrap_or(self.ramps.len());
        if ramp == self.ramps.len() {
            self.ramps.push(axis);
        }
        self.push(Kind::I64, Opcode::Ramp(ramp))
    }

    /// Equal numbers are not merged: the program must not depend on their values.
    fn scalar(&mut self, kind: Kind, bits: u64) -> Result<Value> {
        if self.scalars.len() == MAX_SCALARS {
            return Err(invalid!("it holds more than {MAX_SCALARS} numbers; split it"));
        }
        self.scalars.push(bits);
        self.push(kind, Opcode::Scalar(self.scalars.len() - 1))
    }

    /// Adds an instruction, unless an equal one is there.
    fn push(&mut self, kind: Kind, opcode: Opcode) -> Result<Value> {
        let instruction = Instruction { kind, opcode };
        let position = self.code.iter().position(|known| *known == instruction).unwrap_or(self.code.len());
        if position == MAX_STEPS {
            return Err(invalid!("it takes more than {MAX_STEPS} steps; split it"));
        }
        if position == self.code.len() {
            self.code.push(instruction);
        }
        Ok(position as Value)
    }
}
