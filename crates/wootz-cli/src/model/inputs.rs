//! A model's inputs, named on the command line.

use std::collections::BTreeMap;

use wootz::Array;
use wootz::onnx::Model;
use wootz_file::excerpt;

use crate::failure::{Failure, Result};
use crate::input::Input;

#[derive(clap::Args)]
pub struct InputArgs {
    /// An input: a .npy, .npz or .safetensors file, with :NAME for one of several tensors, or a JSON array
    #[arg(short, long = "input", value_name = "NAME=INPUT", num_args = 1..)]
    inputs: Vec<String>,
}

impl InputArgs {
    /// The arrays by name. One that is typed in place gets the type that the model declares.
    pub fn load(&self, model: &Model) -> Result<BTreeMap<String, Array>> {
        let ports = &model.summary().inputs;
        let mut arrays = BTreeMap::new();
        for argument in &self.inputs {
            let (name, input) = split(argument, ports.iter().map(|port| &*port.name))?;
            let dtype = ports.iter().find(|port| port.name == name).and_then(|port| port.dtype);
            if arrays.insert(name.into(), Input::parse(input)?.load(model.device(), dtype)?).is_some() {
                return Err(Failure::bad_input(format!("the input `{}` is given twice", excerpt(name))));
            }
        }
        Ok(arrays)
    }
}

/// Splits `NAME=VALUE`, where both may have `=` of their own, after the longest of `names` that fits.
pub fn split<'a, 'n>(
    argument: &'a str,
    names: impl Iterator<Item = &'n str> + Clone,
) -> Result<(&'a str, &'a str)> {
    let splits = argument.rmatch_indices('=').map(|(at, _)| (&argument[..at], &argument[at + 1..]));
    splits.into_iter().find(|(name, _)| names.clone().any(|known| known == *name)).ok_or_else(|| {
        let names: Vec<_> = names.map(excerpt).collect();
        let (argument, names) = (excerpt(argument), names.join(", "));
        Failure::bad_input(format!("`{argument}` must start with one of the model's names and `=`: {names}"))
    })
}
