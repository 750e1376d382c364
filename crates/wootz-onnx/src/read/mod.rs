//! From a model's bytes to a checked [`Graph`]. No tensor is loaded, and no device is touched.

mod constant;
mod flatten;
mod order;
mod source;

use prost::Message;
use wootz_core::Result;

pub use self::source::Source;
use crate::error::damaged;
use crate::graph::Graph;
use crate::{Summary, proto};

/// The graph is whole only if the summary lists nothing as unsupported.
pub fn read(source: Source) -> Result<(Summary, Graph)> {
    let model = proto::Model::decode(source.bytes.clone());
    let model = model.map_err(|cause| damaged!("it is not an ONNX model, or is damaged: {cause}"))?;
    let (summary, mut graph) = flatten::flatten(&model, &source)?;
    order::sort(&mut graph)?;
    Ok((summary, graph))
}
