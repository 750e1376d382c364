//! What every family relies on: the card, its memory and streams, compiling, and turning recipes into launches.

mod autotune;
mod card;
mod coefficient;
mod compiler;
mod disk_cache;
mod driver;
mod foreign;
mod function;
mod gpu;
mod graph;
mod library;
mod memory;
#[cfg(test)]
pub(crate) mod offline;
#[cfg(test)]
pub(crate) mod on_card;
mod plan;
mod recipe;
mod status;
mod stream;
mod tensor_map;
mod timing;
mod user;
mod written;

pub(crate) use card::Card;
pub(crate) use coefficient::Coefficient;
pub use driver::device_count;
pub(crate) use driver::usable_majors;
pub(crate) use gpu::{Gpu, Handle};
pub(crate) use graph::Graph;
pub(crate) use library::{Library, functions};
pub(crate) use memory::{Allocation, address};
pub(crate) use plan::Invocation;
pub(crate) use recipe::{Builder, Grid, Kernel, Param, Ptr, Span, params};
pub(crate) use stream::CudaStream;
pub(crate) use tensor_map::TensorMap;
pub use user::{UserArgument, UserKernel};
