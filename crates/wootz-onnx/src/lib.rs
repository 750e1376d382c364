//! Internal to wootz: ONNX models as functions on arrays. It has no kernel of its own.
//!
//! | Step | Module | When |
//! |---|---|---|
//! | Decode, write out functions and branches, and make each node's operator from its attributes | `read`, `op` | Loading |
//! | Rewrite some runs of nodes, and fold the constants | `pass` | Loading |
//! | Run the nodes: on the host where their inputs are known, and otherwise into the trace | `evaluate` | For each set of shapes |
#![forbid(unsafe_code)]

mod attributes;
mod error;
mod evaluate;
mod graph;
mod model;
mod op;
mod pass;
mod proto;
mod read;
mod summary;
mod tensor;
#[cfg(test)]
mod tests;
mod value;

use std::path::Path;

use wootz_core::Result;

pub use self::model::Model;
use self::read::Source;
pub use self::summary::{Dim, Port, Summary};
pub use self::value::Devices;

/// Reads what a model takes, gives and needs.
pub fn inspect(path: &Path) -> Result<Summary> {
    naming(path, || Ok(read::read(Source::open(path)?)?.0))
}

/// Loads a model from its file.
pub fn load(devices: Devices, path: &Path) -> Result<Model> {
    naming(path, || from_source(devices, Source::open(path)?))
}

/// Loads a model that has no external data.
pub fn from_bytes(devices: Devices, bytes: &[u8]) -> Result<Model> {
    from_source(devices, Source::from_bytes(bytes))
}

fn from_source(devices: Devices, source: Source) -> Result<Model> {
    let (summary, graph) = read::read(source)?;
    Model::new(summary, graph, devices)
}

fn naming<T>(path: &Path, work: impl FnOnce() -> Result<T>) -> Result<T> {
    work().map_err(|error| error.within(&wootz_file::printable(&path.to_string_lossy())))
}
