//! `wootz run`: one operation on files.

use std::path::PathBuf;

use wootz::{Array, DType, Device, io};

use crate::call::Call;
use crate::device::DeviceArg;
use crate::failure::{Failure, Result, Status};
use crate::input::Input;
use crate::literal::Literal;
use crate::print;

#[derive(clap::Args)]
#[command(
    subcommand_value_name = "OP",
    subcommand_help_heading = "Operations",
    disable_help_subcommand = true
)]
#[command(
    after_help = "An input is FILE.npy, FILE.safetensors, FILE.safetensors:NAME, or a JSON array such as '[[1,2],[3,4]]'."
)]
pub struct Command {
    #[command(subcommand)]
    call: Call,
    /// Save the result as .npy or .safetensors instead of printing it
    #[arg(short, long, value_name = "OUT", global = true)]
    output: Option<PathBuf>,
    /// The type of arrays typed in place [default: i32 for whole numbers, else f32]
    #[arg(long, value_name = "TYPE", global = true)]
    dtype: Option<DType>,
    #[command(flatten)]
    device: DeviceArg,
}

impl Command {
    pub fn run(self) -> Result<()> {
        let inputs = self.call.inputs().into_iter().map(Input::parse).collect::<Result<Vec<_>>>()?;
        let addend = self.call.addend()?.map(Input::parse).transpose()?;
        let dtype =
            self.dtype.unwrap_or_else(|| Literal::natural_type(inputs.iter().filter_map(Input::literal)));

        // A second device gets the inputs from the first, since a pipe cannot be read twice.
        let mut arrays: Vec<Array> = Vec::new();
        let result = self.device.first_accepting(|device| {
            arrays = match &arrays[..] {
                [] => self.load(device, &inputs, addend.as_ref(), dtype)?,
                loaded => loaded.iter().map(|array| array.to_device(device)).collect::<wootz::Result<_>>()?,
            };
            let (inputs, addend) = arrays.split_at(inputs.len());
            let operation = self.call.operation(inputs);
            Ok(match addend {
                [c] => c.assign(&*operation).map(|()| c.clone()),
                _ => operation.run(),
            }?)
        });
        let result = result.map_err(|failure| self.with_advice(failure, &inputs, dtype))?;
        match &self.output {
            Some(path) => Ok(io::save(path, &result)?),
            None => print::array(&result),
        }
    }

    /// The inputs, then a product's C.
    fn load(
        &self,
        device: &Device,
        inputs: &[Input],
        addend: Option<&Input>,
        dtype: DType,
    ) -> Result<Vec<Array>> {
        let mut arrays =
            inputs.iter().map(|input| input.load(device, Some(dtype))).collect::<Result<Vec<_>>>()?;
        if self.dtype.is_some()
            && inputs.iter().all(|input| input.literal().is_none())
            && arrays[0].dtype() != dtype
        {
            let found = arrays[0].dtype();
            return Err(Failure::bad_input(format!(
                "--dtype is for arrays typed in place; the file holds {found}"
            )));
        }
        if let Some(addend) = addend {
            let (result_type, _) = self.call.operation(&arrays).output()?;
            arrays.push(addend.load(device, Some(result_type))?);
        }
        Ok(arrays)
    }

    fn with_advice(&self, mut failure: Failure, inputs: &[Input], dtype: DType) -> Failure {
        let guessed = self.dtype.is_none() && inputs.iter().any(|input| input.literal().is_some());
        if guessed
            && failure.status == Status::BadInput
            && failure.message.contains(&format!("holds {dtype}"))
        {
            failure.message += "; --dtype sets the type of an array typed in place";
        }
        failure
    }
}
