//! Programs: typed elementwise code, perhaps with folds. Expressions compile to them, and fusion merges them.

mod builder;
mod literal;

use smallvec::SmallVec;

pub use self::builder::ProgramBuilder;
pub use self::literal::{Conversion, LateNumber, Literal, Relation, Unbound};
use crate::layout::Dims;
use crate::task::map::{Instruction, Opcode, Value};

/// What a data error means when the launch can report several.
pub const SOME_DATA_ERROR: &str = "an index, a segment id, a bound or a power is out of range";

/// Code that runs at each position of a shape. Its arrays, the outputs too, are broadcast to that shape.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Program {
    /// The positions.
    pub shape: Dims,
    /// The axes that its folds run along, in rising order.
    pub folded: Dims,
    /// As in a [`Map`](crate::task::map::Map).
    pub code: Vec<Instruction>,
    /// The value for each output.
    pub results: Vec<Value>,
    /// Its scalars.
    pub literals: SmallVec<[Literal; 2]>,
    /// The strides of each ramp, along the axes of `shape`.
    pub ramps: Vec<Dims>,
    /// What it means if a requirement fails.
    pub data_error: &'static str,
}

impl Program {
    /// The most instructions in one kernel. A longer program is split.
    pub const MAX_STEPS: usize = 1024;
    /// Up to this length one block or thread takes a row in good time, however few the rows.
    pub const SHORT_ROW: usize = 1 << 18;

    /// Whether it has a fold.
    pub fn folds(&self) -> bool {
        self.code.iter().any(|instruction| matches!(instruction.opcode, Opcode::Fold(..)))
    }
}
