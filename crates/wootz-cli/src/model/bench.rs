//! `wootz model bench`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use wootz::onnx::{Dim, Model, Port};
use wootz::{Array, DType};
use wootz_file::excerpt;

use super::inputs::{InputArgs, split};
use super::with_model;
use crate::bench::{inputs, seconds_per_call};
use crate::device::DeviceArg;
use crate::failure::{Failure, Result};
use crate::print;

#[derive(clap::Args)]
#[command(override_usage = "wootz model bench <MODEL.onnx> [OPTIONS]")]
pub struct Command {
    #[arg(value_name = "MODEL.onnx")]
    model: PathBuf,
    /// The shape of an input, as in images=8,3,224,224, or the extent of a symbolic axis, as in batch=8 [default: 1]
    #[arg(long = "shape", value_name = "NAME=N,…", num_args = 1..)]
    shapes: Vec<String>,
    #[command(flatten)]
    inputs: InputArgs,
    /// List the kernels that a call launches, instead of timing it
    #[arg(long, conflicts_with = "json")]
    explain: bool,
    /// Print the time of each kernel too
    #[arg(long, conflicts_with_all = ["explain", "json"])]
    profile: bool,
    /// Print JSON instead of text
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    device: DeviceArg,
}

/// The shapes of inputs, and the extents of symbolic axes as shapes of one axis.
type Shapes<'a> = BTreeMap<&'a str, Vec<usize>>;

impl Command {
    pub fn run(self) -> Result<()> {
        print::line(with_model(&self.device, &self.model, |model| self.report(model))?)
    }

    fn report(&self, model: &Model) -> Result<String> {
        let inputs = self.arrays(model)?;
        if self.explain {
            return Ok(model.explain(&inputs)?.to_string());
        }
        let seconds = seconds_per_call(model.device(), || Ok(model.call(&inputs).map(drop)?))?;
        let shapes =
            model.summary().inputs.iter().zip(&inputs).map(|(port, array)| (&port.name, array.shape()));
        if self.json {
            let shapes: BTreeMap<_, _> = shapes.collect();
            return Ok(serde_json::json!({ "microseconds": seconds * 1e6, "inputs": shapes }).to_string());
        }
        let lines = shapes.map(|(name, shape)| format!("{}: {shape:?}\n", excerpt(name)));
        let profile = if self.profile { format!("{}\n", model.profile(&inputs)?.1) } else { String::new() };
        Ok(format!("{}{profile}{:.3} ms a call", lines.collect::<String>(), seconds * 1e3))
    }

    /// The inputs in order: those that were given, and random ones for the rest.
    fn arrays(&self, model: &Model) -> Result<Vec<Array>> {
        let (ports, given) = (&model.summary().inputs, self.inputs.load(model)?);
        let mut shapes = self.shapes(ports)?;
        if let Some(name) = given.keys().find(|name| shapes.contains_key(name.as_str())) {
            return Err(Failure::bad_input(format!("`{}` has both --input and --shape", excerpt(name))));
        }
        // What is said of one input holds for the others that share its symbolic axes.
        for port in ports {
            let shape =
                given.get(&port.name).map(Array::shape).or(shapes.get(&*port.name).map(Vec::as_slice));
            for (dim, extent) in port.shape.iter().flatten().zip(shape.unwrap_or_default().to_vec()) {
                shapes.extend(
                    symbol(dim).filter(|name| !shapes.contains_key(name)).map(|name| (name, vec![extent])),
                );
            }
        }
        let array = |(port, seed): (&Port, u64)| match given.get(&port.name) {
            Some(array) => Ok(array.clone()),
            None => random(model, port, &shape_of(port, &shapes)?, seed),
        };
        ports.iter().zip(0..).map(array).collect()
    }

    fn shapes(&self, ports: &[Port]) -> Result<Shapes<'_>> {
        let mut names: Vec<_> =
            ports.iter().flat_map(|port| port.shape.iter().flatten()).filter_map(symbol).collect();
        names.extend(ports.iter().map(|port| &*port.name));
        names.sort_unstable();
        names.dedup();
        let mut shapes = Shapes::new();
        for argument in &self.shapes {
            let (name, list) = split(argument, names.iter().copied())?;
            let refuse =
                |reason: &str| Failure::bad_input(format!("--shape {}: {reason}", excerpt(argument)));
            let shape = list.split_terminator([',', 'x', '×']).map(|extent| extent.trim().parse());
            let shape: Vec<_> =
                shape.collect::<Result<_, _>>().map_err(|_| refuse("expected whole numbers"))?;
            if shape.len() != 1 && ports.iter().all(|port| port.name != name) {
                return Err(refuse("an axis has one extent"));
            }
            if shapes.insert(name, shape).is_some() {
                return Err(refuse("the name is given twice"));
            }
        }
        Ok(shapes)
    }
}

fn symbol(dim: &Dim) -> Option<&str> {
    match dim {
        Dim::Symbolic(name) if !name.is_empty() => Some(name),
        _ => None,
    }
}

fn shape_of(port: &Port, shapes: &Shapes<'_>) -> Result<Vec<usize>> {
    let extent = |dim: &Dim| match dim {
        Dim::Fixed(extent) => *extent,
        Dim::Symbolic(name) => shapes.get(&**name).and_then(|shape| shape.first().copied()).unwrap_or(1),
    };
    let shape =
        shapes.get(&*port.name).cloned().or_else(|| Some(port.shape.as_ref()?.iter().map(extent).collect()));
    shape.ok_or_else(|| {
        Failure::bad_input(format!("`{}` needs --shape, since it has none", excerpt(&port.name)))
    })
}

/// Integers are 0 or 1, which suits masks and every table of ids.
fn random(model: &Model, port: &Port, shape: &[usize], seed: u64) -> Result<Array> {
    let dtype = port.dtype.unwrap_or(DType::F32);
    Ok(inputs::on(model.device(), |device| match dtype.is_integer() {
        true => inputs::random(device, DType::Bool, shape, seed)?.cast(dtype),
        false => inputs::random(device, dtype, shape, seed),
    })?)
}
