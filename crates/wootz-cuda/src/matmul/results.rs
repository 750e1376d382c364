//! Where a product's sums go: scaled into an array, or through an epilogue. The host's side of `results.cuh`.

use std::fmt::Write;

use wootz_backend::DType;
use wootz_backend::task::map::{Map, Opcode, Strided, Strides};
use wootz_queue::Fault;

use crate::headers::WideDivisor;
use crate::program::access::walks;
use crate::runtime::{Builder, Coefficient, Kernel, Param, Ptr, Span};
use crate::{map, program};

/// A packed stack of matrices that takes α times the sums, plus β times itself.
#[derive(Clone, Copy)]
pub(crate) struct Results<'a> {
    pub start: Ptr,
    pub dtype: DType,
    /// The type in which the sums may wait for an epilogue.
    pub sums: DType,
    /// How many matrices, and the rows and columns of each.
    pub shape: [usize; 3],
    pub alpha: Coefficient,
    pub beta: Coefficient,
    /// A program that takes the scaled sums instead. Its operands are the builder's first, so the stack is its
    /// first output, and β is zero.
    pub epilogue: Option<&'a Map>,
}

impl<'a> Results<'a> {
    /// The sums themselves.
    pub fn plain(start: Ptr, dtype: DType, shape: [usize; 3]) -> Self {
        Self {
            start,
            dtype,
            sums: dtype,
            shape,
            alpha: Coefficient::One,
            beta: Coefficient::Zero,
            epilogue: None,
        }
    }

    pub fn scratch(b: &mut Builder, dtype: DType, shape: [usize; 3]) -> Self {
        Self::plain(b.scratch(shape.iter().product::<usize>() * dtype.size()), dtype, shape)
    }

    /// The task's output, which holds `dtype` unless an epilogue writes it.
    pub fn of_task(b: &Builder, dtype: DType, shape: [usize; 3], epilogue: Option<&'a Map>) -> Self {
        let stored = epilogue.map_or(dtype, |map| map.operands[0].dtype);
        Self { dtype: stored, epilogue, ..Self::plain(b.output(0), dtype, shape) }
    }

    /// The same, added to what is there if `adds`.
    pub fn adding(self, adds: bool) -> Self {
        Self { beta: if adds { Coefficient::One } else { Coefficient::Zero }, ..self }
    }

    /// `count` of the matrices, from number `first` on. There is no epilogue.
    pub fn matrices(self, first: usize, count: usize) -> Self {
        let [_, rows, columns] = self.shape;
        let start = self.start.add(first * rows * columns * self.dtype.size());
        Self { start, shape: [count, rows, columns], ..self }
    }

    pub fn count(&self) -> usize {
        self.shape.iter().product()
    }

    /// For a way of multiplying that cannot run an epilogue: has `multiply` leave the sums in scratch memory,
    /// and runs the epilogue as a map. With no epilogue, it is given these results as they are.
    pub fn unfused(
        self,
        b: &mut Builder,
        multiply: impl FnOnce(&mut Builder, Results<'_>) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        let Some(epilogue) = self.epilogue else { return multiply(b, self) };
        let dtype = self.sums;
        let sums = Self { alpha: self.alpha, ..Self::scratch(b, dtype, self.shape) };
        multiply(b, sums)?;
        let mut operands = b.operands()[..epilogue.operands.len()].to_vec();
        operands.push(Span { start: sums.start, bytes: sums.count() * dtype.size() });
        let program = reading_sums(epilogue, dtype);
        b.with_operands(operands, program.results.len(), |b| map::plan(&program, b));
        Ok(())
    }

    /// Adds the settings of `results.cuh`.
    pub fn specialise(&self, kernel: Kernel) -> Kernel {
        let kernel = kernel
            .define("OUT", self.dtype.name())
            .define("SCALES", u8::from(self.alpha != Coefficient::One))
            .define("ADDS", u8::from(self.beta != Coefficient::Zero));
        let Some(map) = self.epilogue else { return kernel };
        let offset = |walk: usize, strides: &Strides| {
            if is_packed(map, strides) {
                return "at.offset".into();
            }
            let moving = (0..3).filter(|&axis| map.shape[axis] > 1 && strides[axis] > 0);
            let term = |axis: usize| {
                format!(" + at.{} * strides[{walk}][{axis}]", ["matrix", "row", "column"][axis])
            };
            moving.map(term).fold(String::from("0"), |sum, term| sum + &term)
        };
        let element = |index: usize| {
            let Strided { dtype, strides } = &map.operands[index];
            format!("(({dtype}*)operands[{index}])[{}]", offset(index, strides))
        };
        let (outputs, mut members, mut loads) = (map.results.len(), String::new(), String::new());
        for (input, operand) in map.inputs().iter().enumerate() {
            _ = (
                write!(members, "{} in{input}; ", operand.dtype),
                write!(loads, "read({}), ", element(outputs + input)),
            );
        }
        let mut statements = program::statements(&map.code, 0..map.code.len(), |_, opcode| match opcode {
            Opcode::Accumulator => Some("scaled".into()),
            Opcode::Load(input) => Some(format!("widen(inputs.in{input})")),
            Opcode::Ramp(ramp) => Some(offset(map.operands.len() + ramp, &map.ramps[ramp])),
            _ => None,
        });
        for (output, result) in map.results.iter().enumerate().skip(1) {
            _ = write!(
                statements,
                "{} = narrow<{}>(v{result}); ",
                element(output),
                map.operands[output].dtype
            );
        }
        kernel
            .define("OPERANDS", map.operands.len())
            .define("WALKS", walks(map).count())
            .define("SCALARS", map.scalars)
            .define("EPILOGUE_INPUTS", members)
            .define("EPILOGUE_LOADS", loads)
            .define("EPILOGUE", format!("{statements}return narrow<OUT>(v{});", map.results[0]))
    }

    /// The argument for a kernel's `Results`.
    pub fn param(&self, b: &Builder) -> Param {
        let mut members = vec![self.start.into()];
        members.extend([self.alpha, self.beta].into_iter().flat_map(Coefficient::members));
        members.push([self.shape[1], self.shape[2]].map(WideDivisor::new).into());
        if let Some(map) = self.epilogue {
            members.extend((0..map.operands.len()).map(|index| Param::from(b.operand(index))));
            members.extend(walks(map).flatten().map(|&stride| Param::from(stride as u64)));
            members.push(program::scalars(map));
        }
        Param::Struct(members)
    }
}

/// Where a product's two factors are, which follow its output or the operands of its epilogue.
pub(crate) fn factors(b: &Builder, epilogue: Option<&Map>) -> [Ptr; 2] {
    [0, 1].map(|side| b.operand(first_factor(epilogue) + side))
}

/// The position of the first of them among the operands.
pub(crate) fn first_factor(epilogue: Option<&Map>) -> usize {
    epilogue.map_or(1, |map| map.operands.len())
}

/// Whether `strides` move through an epilogue's shape as `wanted` do.
pub(super) fn moves_as(map: &Map, strides: &[usize], wanted: [usize; 3]) -> bool {
    (0..3).all(|axis| map.shape[axis] == 1 || strides[axis] == wanted[axis])
}

pub(super) fn is_packed(map: &Map, strides: &[usize]) -> bool {
    moves_as(map, strides, packed_strides(map))
}

fn packed_strides(map: &Map) -> [usize; 3] {
    [map.shape[1] * map.shape[2], map.shape[2], 1]
}

/// An epilogue as a map whose last input is the sums.
fn reading_sums(epilogue: &Map, dtype: DType) -> Map {
    let mut map = epilogue.clone();
    for instruction in map.code.iter_mut().filter(|instruction| instruction.opcode == Opcode::Accumulator) {
        instruction.opcode = Opcode::Load(epilogue.inputs().len());
    }
    map.operands.push(Strided { dtype, strides: packed_strides(epilogue).into_iter().collect() });
    // A map has no axis of one element, unless that is its only one.
    for axis in (0..3).rev().filter(|&axis| epilogue.shape[axis] == 1).take(2) {
        map.shape.remove(axis);
        let strides = map.operands.iter_mut().map(|operand| &mut operand.strides).chain(&mut map.ramps);
        strides.for_each(|strides| _ = strides.remove(axis));
    }
    map
}
