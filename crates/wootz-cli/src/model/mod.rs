//! `wootz model`: ONNX models.

mod bench;
mod inputs;
mod run;
mod show;

use std::path::Path;

use wootz::onnx::{self, Model};

use crate::device::DeviceArg;
use crate::failure::Result;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List a model's inputs, outputs and operators, and all in it that is unsupported
    Show(show::Command),
    /// Run a model on files, or on arrays typed in place
    Run(run::Command),
    /// Time a model on random inputs
    Bench(bench::Command),
}

impl Command {
    pub fn run(self) -> Result<()> {
        match self {
            Self::Show(command) => command.run(),
            Self::Run(command) => command.run(),
            Self::Bench(command) => command.run(),
        }
    }
}

/// Does `work` with the model on the first device that accepts it. What keeps it from loading would on any other too.
fn with_model<T>(device: &DeviceArg, path: &Path, mut work: impl FnMut(&Model) -> Result<T>) -> Result<T> {
    let attempt = |device: &_| match onnx::load(device, path) {
        Ok(model) => work(&model).map(Ok),
        Err(error) => Ok(Err(error)),
    };
    Ok(device.first_accepting(attempt)??)
}
