//! `wootz model run`.

use std::path::PathBuf;

use wootz::io;
use wootz_file::excerpt;

use super::inputs::InputArgs;
use super::with_model;
use crate::device::DeviceArg;
use crate::failure::Result;
use crate::print;

#[derive(clap::Args)]
#[command(override_usage = "wootz model run <MODEL.onnx> [OPTIONS]")]
pub struct Command {
    #[arg(value_name = "MODEL.onnx")]
    model: PathBuf,
    #[command(flatten)]
    inputs: InputArgs,
    /// Save the outputs under their names instead of printing them: FILE.safetensors or FILE.npz, or FILE.npy for one
    #[arg(short, long, value_name = "OUT")]
    output: Option<PathBuf>,
    #[command(flatten)]
    device: DeviceArg,
}

impl Command {
    pub fn run(self) -> Result<()> {
        let outputs = with_model(&self.device, &self.model, |model| {
            let inputs = self.inputs.load(model)?;
            let outputs = model.run(inputs.iter().map(|(name, array)| (&**name, array)))?;
            model.device().wait_for(&outputs.values().collect::<Vec<_>>())?;
            Ok(outputs)
        })?;
        let Some(path) = self.output else {
            return outputs.iter().try_for_each(|(name, array)| {
                print::line(format_args!("{}: {}{:?}", excerpt(name), array.dtype(), array.shape()))?;
                print::array(array)
            });
        };
        let is_npy = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("npy"));
        match outputs.values().collect::<Vec<_>>()[..] {
            [only] if is_npy => Ok(io::save(path, only)?),
            _ => Ok(io::save_all(path, &outputs)?),
        }
    }
}
