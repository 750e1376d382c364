//! What the transforms and their passes work with: graphs, their primitives, and what runs them.

pub use crate::executable::{
    Address, Collective, Effect, Exchange, Executable, Launchable, Phase, Slot, Span, lower, single_task,
};
pub use crate::graph::{Graph, Node, Output, Source, Value, ValueType, Variable, View};
pub use crate::layout::{Dims, Layout, broadcast_shapes};
pub use crate::line::Line;
pub use crate::number::Arguments;
pub use crate::op::copy::Copy;
pub use crate::op::fused::{ProgramBatch, WithEpilogue};
pub use crate::op::identity::Identity;
pub use crate::primitive::{Backward, Gradients, Primitive, Strides, no_rule};
pub use crate::program::{Literal, Program, ProgramBuilder};
pub use crate::storage::{MAX_ALIGN, StorageId};
