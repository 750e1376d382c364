//! Writing a program, one instruction at a time.

use super::{Literal, Program, SOME_DATA_ERROR};
use crate::dtype::integer_range;
use crate::error::invalid;
use crate::layout::Dims;
use crate::memo::Memo;
use crate::task::map::{Binary, Compare, Instruction, Kind, Opcode, Unary, Value};
use crate::{Combine, DType, Result};

/// A program under construction. Equal instructions are added only once.
#[derive(Default)]
pub struct ProgramBuilder {
    program: Program,
    known: Memo<Instruction, Value>,
    is_too_long: bool,
}

impl ProgramBuilder {
    /// One over `shape`, whose folds run along the axes `folded`.
    pub fn new(shape: &[usize], folded: &[usize]) -> Self {
        let mut builder = Self::default();
        builder.program.shape.extend(shape.iter().copied());
        builder.program.folded.extend(folded.iter().copied());
        builder.program.code.reserve(16);
        builder
    }

    /// One that goes on from `program`, whose values keep their numbers.
    pub(crate) fn after(program: &Program) -> Self {
        let mut known = Memo::default();
        program.code.iter().zip(0..).for_each(|(&instruction, value)| known.insert(instruction, value));
        Self { program: program.clone(), known, is_too_long: false }
    }

    /// The program with these results.
    ///
    /// # Errors
    /// It has more instructions than a [`Value`] can number.
    pub fn finish(mut self, results: Vec<Value>) -> Result<Program> {
        if self.is_too_long {
            return Err(invalid!("it takes more than {} steps; run a part of it first", Value::MAX));
        }
        self.program.results = results;
        Ok(self.program)
    }

    /// Adds an instruction, unless an equal one is there.
    pub fn push(&mut self, kind: Kind, opcode: Opcode) -> Value {
        let instruction = Instruction { kind, opcode };
        if let Some(known) = self.known.get(instruction) {
            return known;
        }
        let value = self.program.code.len() as Value;
        if value == Value::MAX {
            self.is_too_long = true;
            return 0;
        }
        self.program.code.push(instruction);
        self.known.insert(instruction, value);
        value
    }

    /// The kind of a value.
    pub fn kind(&self, value: Value) -> Kind {
        self.program.code[usize::from(value)].kind
    }

    /// Adds a scalar. Equal numbers are not merged: an expression's kernel must not depend on their values.
    pub fn literal(&mut self, kind: Kind, literal: Literal) -> Value {
        self.program.literals.push(literal);
        self.push(kind, Opcode::Scalar(self.program.literals.len() - 1))
    }

    /// Notes what it means if a requirement fails.
    pub fn may_fail(&mut self, meaning: &'static str) {
        let known = &mut self.program.data_error;
        if !meaning.is_empty() {
            *known = if known.is_empty() || *known == meaning { meaning } else { SOME_DATA_ERROR };
        }
    }

    pub(crate) fn shape(&self) -> &Dims {
        &self.program.shape
    }

    pub(crate) fn load(&mut self, input: usize, dtype: DType) -> Value {
        self.push(Kind::of(dtype), Opcode::Load(input))
    }

    pub(crate) fn ramp(&mut self, strides: Dims) -> Value {
        let ramps = &mut self.program.ramps;
        let ramp = ramps.iter().position(|known| *known == strides).unwrap_or(ramps.len());
        if ramp == ramps.len() {
            ramps.push(strides);
        }
        self.push(Kind::I64, Opcode::Ramp(ramp))
    }

    /// The position along `axis`.
    pub(crate) fn index(&mut self, axis: usize) -> Value {
        self.ramp((0..self.shape().len()).map(|other| usize::from(other == axis)).collect())
    }

    /// A number that is part of the code, rounded or wrapped to `kind`.
    pub(crate) fn constant(&mut self, kind: Kind, number: f64) -> Value {
        let bits = match kind {
            Kind::F32 => (number as f32).to_bits().into(),
            Kind::F64 => number.to_bits(),
            Kind::I32 | Kind::U32 => (number as i64 as u32).into(),
            Kind::I64 | Kind::U64 => number as i64 as u64,
        };
        self.push(kind, Opcode::Constant(bits))
    }

    pub(crate) fn unary(&mut self, unary: Unary, a: Value) -> Value {
        self.push(self.kind(a), Opcode::Unary(unary, a))
    }

    /// A function of two values of one kind.
    pub fn binary(&mut self, binary: Binary, a: Value, b: Value) -> Value {
        self.push(self.kind(a), Opcode::Binary(binary, a, b))
    }

    pub(crate) fn with_constant(&mut self, binary: Binary, a: Value, number: f64) -> Value {
        let constant = self.constant(self.kind(a), number);
        self.binary(binary, a, constant)
    }

    pub(crate) fn compare(&mut self, compare: Compare, a: Value, b: Value) -> Value {
        self.push(Kind::U32, Opcode::Compare(compare, a, b))
    }

    pub(crate) fn select(&mut self, condition: Value, then: Value, otherwise: Value) -> Value {
        self.push(self.kind(then), Opcode::Select(condition, then, otherwise))
    }

    pub(crate) fn fold(&mut self, combine: Combine, a: Value) -> Value {
        self.push(self.kind(a), Opcode::Fold(combine, a))
    }

    pub(crate) fn require(&mut self, value: Value, holds: Value, otherwise: &'static str) -> Value {
        self.may_fail(otherwise);
        self.push(self.kind(value), Opcode::Require { value, holds })
    }

    pub(crate) fn convert(&mut self, value: Value, kind: Kind) -> Value {
        if self.kind(value) == kind { value } else { self.push(kind, Opcode::Convert(value)) }
    }

    /// Whether `value` is not zero.
    pub(crate) fn is_nonzero(&mut self, value: Value) -> Value {
        let zero = self.constant(self.kind(value), 0.0);
        self.compare(Compare::NotEqual, value, zero)
    }

    /// Converts as Rust's `as` does.
    pub(crate) fn cast(&mut self, value: Value, dtype: DType) -> Value {
        if dtype == DType::Bool {
            return self.is_nonzero(value);
        }
        let from_float = self.kind(value).dtype().is_float();
        let value = self.convert(value, Kind::of(dtype));
        match dtype {
            DType::F16 | DType::BF16 => self.push(Kind::F32, Opcode::RoundTo(dtype, value)),
            _ if dtype.size() < 4 && from_float => {
                let (least, greatest) = integer_range(dtype);
                let value = self.with_constant(Binary::Max, value, least as f64);
                self.with_constant(Binary::Min, value, greatest as f64)
            }
            _ => self.wrap(value, dtype),
        }
    }

    /// Brings a value back into the range of an integer type that is narrower than its kind.
    pub(crate) fn wrap(&mut self, value: Value, dtype: DType) -> Value {
        if !dtype.is_integer() || dtype.size() >= 4 {
            return value;
        }
        let spare = (32 - 8 * dtype.size()) as f64;
        let value = self.with_constant(Binary::Shl, value, spare);
        self.with_constant(Binary::Shr, value, spare)
    }
}

impl Program {
    /// The part that `results` need, with the old number of each input that it still reads.
    pub fn pruned(&self, results: &[Value]) -> (Self, Vec<usize>) {
        let mut is_needed = vec![false; self.code.len()];
        results.iter().for_each(|&result| is_needed[usize::from(result)] = true);
        for (value, instruction) in self.code.iter().enumerate().rev() {
            if is_needed[value] {
                instruction.opcode.arguments().for_each(|argument| is_needed[usize::from(argument)] = true);
            }
        }
        let (mut builder, mut inputs) = (ProgramBuilder::new(&self.shape, &self.folded), Vec::new());
        let mut moved = vec![0; self.code.len()];
        for value in (0..self.code.len()).filter(|&value| is_needed[value]) {
            let load = |builder: &mut ProgramBuilder, input| {
                inputs.push(input);
                builder.push(self.code[value].kind, Opcode::Load(inputs.len() - 1))
            };
            moved[value] = builder.copy(self, value, |argument| moved[usize::from(argument)], load);
        }
        builder.program.results = results.iter().map(|&result| moved[usize::from(result)]).collect();
        (builder.program, inputs)
    }
}

impl ProgramBuilder {
    /// Adds an instruction of another program over the same shape, with its scalar or ramp.
    pub(crate) fn copy(
        &mut self,
        from: &Program,
        value: usize,
        moved: impl FnMut(Value) -> Value,
        load: impl FnOnce(&mut Self, usize) -> Value,
    ) -> Value {
        let Instruction { kind, opcode } = from.code[value];
        if let Opcode::Require { .. } = opcode {
            self.may_fail(from.data_error);
        }
        match opcode {
            Opcode::Load(input) => load(self, input),
            Opcode::Ramp(ramp) => self.ramp(from.ramps[ramp].clone()),
            Opcode::Scalar(scalar) => self.literal(kind, from.literals[scalar].clone()),
            other => self.push(kind, other.map_arguments(moved)),
        }
    }
}
