//! The tasks that fusion makes out of a [`Map`].

use super::map::{Map, Opcode};
use super::{Conv, Matmul};

/// A row program: a [`Map`] whose code also has [`Opcode::Fold`]s along the last `along` axes of its shape.
///
/// The kept axes come first. Axes are merged within each of the two runs, which may have none and at least one.
/// Operands may have any strides. Each output has the [`Level`] of its result; its strides are 0 along the axes
/// that its level lacks.
///
/// Every program must give the right result, and these two kinds must be quick:
/// - A [reduction](Self::is_reduction) over any axes, however few and long its rows.
/// - Any program whose rows lie along the last stride of 1, and are many or at most 2¹⁸ long. It reads a row
///   from memory once if the row fits on the chip.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Rows {
    /// The program and its operands.
    pub map: Map,
    /// How many trailing axes make a row.
    pub along: usize,
}

/// What a value of a row program varies with.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    /// The row alone, or nothing.
    Row,
    /// The position in the row too.
    Element,
    /// Only the position in the row: an [`Opcode::ColumnSum`].
    Column,
}

impl Rows {
    /// How many rows.
    pub fn count(&self) -> usize {
        self.map.shape[..self.kept()].iter().product()
    }

    /// The elements in a row.
    pub fn row_len(&self) -> usize {
        self.map.shape[self.kept()..].iter().product()
    }

    /// How many leading axes number the rows.
    pub fn kept(&self) -> usize {
        self.map.shape.len() - self.along
    }

    /// The level of each value. An output that is written at each element may have a result of a lower level.
    pub fn levels(&self) -> Vec<Level> {
        let of = |strides: &[usize]| {
            if strides[self.kept()..].iter().all(|&stride| stride == 0) { Level::Row } else { Level::Element }
        };
        let mut levels: Vec<Level> = Vec::with_capacity(self.map.code.len());
        for instruction in &self.map.code {
            levels.push(match instruction.opcode {
                Opcode::Load(input) => of(&self.map.inputs()[input].strides),
                Opcode::Ramp(ramp) => of(&self.map.ramps[ramp]),
                Opcode::Fold(..) => Level::Row,
                Opcode::ColumnSum(_) => Level::Column,
                other => {
                    other.arguments().map(|value| levels[usize::from(value)]).max().unwrap_or(Level::Row)
                }
            });
        }
        levels
    }

    /// The level at which an output is written.
    pub fn output_level(&self, output: usize) -> Level {
        match self.map.code[usize::from(self.map.results[output])].opcode {
            Opcode::ColumnSum(_) => Level::Column,
            _ if self.map.operands[output].strides[self.kept()..].iter().all(|&stride| stride == 0) => {
                Level::Row
            }
            _ => Level::Element,
        }
    }

    /// For each value, how many passes over the row must end before it is known.
    pub fn stages(&self) -> Vec<usize> {
        let mut stages: Vec<usize> = Vec::with_capacity(self.map.code.len());
        for instruction in &self.map.code {
            let before = instruction.opcode.arguments().map(|value| stages[usize::from(value)]).max();
            stages.push(before.unwrap_or(0) + usize::from(matches!(instruction.opcode, Opcode::Fold(..))));
        }
        stages
    }

    /// Whether one pass is enough: after the folds there is only work on each row's values. Such a program can be
    /// split within its rows.
    pub fn is_reduction(&self) -> bool {
        let stages = self.stages();
        let is_early = |(stage, level): (&usize, Level)| {
            *stage == 0 && level != Level::Column || *stage == 1 && level == Level::Row
        };
        let is_written_early = |(output, &result): (usize, &u16)| {
            stages[usize::from(result)] == 0 || self.output_level(output) == Level::Row
        };
        stages.iter().zip(self.levels()).all(is_early)
            && self.map.results.iter().enumerate().all(is_written_early)
    }
}

/// One program on many independent sets of arrays, such as an optimiser's step on each parameter.
///
/// The operands are each member's outputs in turn, then each member's inputs in turn. The scalars are shared.
/// A back end may decline it, and the members then run one by one.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct MapBatch {
    /// The program of each member. It has no ramps and one axis, along which each stride is 1 or, for an input, 0.
    pub map: Map,
    /// Each member's extent, in place of the map's own.
    pub counts: Vec<usize>,
}

impl MapBatch {
    /// The most operands of all the members together.
    pub const MAX_OPERANDS: usize = 384;
}

/// A product whose sums go straight into a [`Map`], as [`Opcode::Accumulator`], and are not stored themselves.
///
/// The operands are the map's and then the product's two inputs, and so are the scalars. A back end may decline
/// any such task, and the two then run apart.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct WithEpilogue {
    /// The product. Its types are real, and it does not read an output.
    pub product: Product,
    /// It has exactly three axes, which are not merged: products × m × n, or images × channels × pixels. Its
    /// outputs are packed, and it has no requirement.
    pub epilogue: Map,
}

/// The operations that can take an epilogue.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Product {
    Matmul(Matmul),
    /// Only the forward pass.
    Conv(Conv),
}
