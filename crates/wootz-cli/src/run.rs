//! `wootz run`: one operation on files.

use std::path::PathBuf;

use clap::{ArgMatches, FromArgMatches};
use wootz::{Array, DType, Device};

use crate::device::DeviceArg;
use crate::failure::{Failure, Result, Status};
use crate::input::Input;
use crate::literal::Literal;
use crate::output::Output;
use crate::print;
use crate::request::Request;

/// The flags that may stand before or after the operation.
#[derive(clap::Args)]
#[group(skip)]
struct Flags {
    /// Save the result instead of printing it: FILE.npy, FILE.npz or FILE.safetensors, with :NAME for one of several
    #[arg(short, long, value_name = "OUT")]
    output: Option<PathBuf>,
    /// The type of arrays typed in place [default: that of a file among the inputs, else the numbers decide]
    #[arg(long, value_name = "TYPE")]
    dtype: Option<DType>,
    #[command(flatten)]
    device: DeviceArg,
}

pub struct Command {
    request: Request,
    flags: Flags,
}

// By hand, because of a global flag that is given on both sides of a subcommand, clap would drop one.
impl clap::Args for Command {
    fn augment_args(command: clap::Command) -> clap::Command {
        let with_flags = |command: clap::Command| {
            let flags =
                Flags::augment_args(clap::Command::new("")).get_arguments().cloned().collect::<Vec<_>>();
            command.args(flags.into_iter().map(|flag| flag.display_order(100))).after_help(
                "An input is a .npy, .npz or .safetensors file or an index of shards, with :NAME for one of several \
                 tensors, or a JSON array such as '[[1,2],[3,4]]'.",
            )
        };
        with_flags(<Request as clap::Subcommand>::augment_subcommands(command).mut_subcommands(with_flags))
            .subcommand_required(true)
            .arg_required_else_help(true)
            .subcommand_value_name("OP")
            .subcommand_help_heading("Operations")
            .disable_help_subcommand(true)
    }

    fn augment_args_for_update(command: clap::Command) -> clap::Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for Command {
    fn from_arg_matches(before: &ArgMatches) -> std::result::Result<Self, clap::Error> {
        let request = Request::from_arg_matches(before)?;
        let (_, after) = before.subcommand().expect("a request was found");
        if let Some(flag) = before.ids().find(|&flag| after.ids().any(|other| other == flag)) {
            let message = format!("the argument '--{flag}' cannot be used multiple times");
            return Err(clap::Error::raw(clap::error::ErrorKind::ArgumentConflict, message));
        }
        let mut flags = Flags::from_arg_matches(before)?;
        flags.update_from_arg_matches(after)?;
        Ok(Self { request, flags })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> std::result::Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|command| *self = command)
    }
}

impl Command {
    pub fn run(self) -> Result<()> {
        let inputs = self.request.inputs().into_iter().map(Input::parse).collect::<Result<Vec<_>>>()?;
        let addend = self.request.addend()?.map(Input::parse).transpose()?;
        let output = self.flags.output.as_ref().map(Output::parse).transpose()?;

        // A second device gets the inputs from the first, since a pipe cannot be read twice.
        let mut arrays: Vec<Array> = Vec::new();
        let result = self.flags.device.first_accepting(|device| {
            arrays = match &arrays[..] {
                [] => self.load(device, &inputs, addend.as_ref())?,
                loaded => loaded.iter().map(|array| array.to_device(device)).collect::<wootz::Result<_>>()?,
            };
            let (inputs, addend) = arrays.split_at(arrays.len() - usize::from(addend.is_some()));
            Ok(match addend {
                [c] => c.assign(&*self.request.operation(inputs)).map(|()| c.clone()),
                _ => self.request.run(inputs),
            }?)
        });
        let result = result.map_err(|failure| self.with_advice(failure, &inputs, &arrays))?;
        output.map_or_else(|| print::array(&result), |output| output.save(&result))
    }

    /// The inputs, then attention's masks or a product's C.
    fn load(&self, device: &Device, inputs: &[Input], addend: Option<&Input>) -> Result<Vec<Array>> {
        let load_file =
            |input: &Input| input.literal().is_none().then(|| input.load(device, None)).transpose();
        let files = inputs.iter().map(load_file).collect::<Result<Vec<_>>>()?;
        let file_type = files.iter().flatten().next().map(Array::dtype);
        let dtype = self.flags.dtype.or(file_type).unwrap_or_else(|| self.guess_type(inputs, addend));
        if let Some(found) = file_type.filter(|&found| found != dtype && files.iter().all(Option::is_some)) {
            let message = format!("--dtype is for arrays typed in place; the file holds {found}");
            return Err(Failure::bad_input(message));
        }
        let load =
            |(file, input): (Option<Array>, &Input)| file.map_or_else(|| input.load(device, Some(dtype)), Ok);
        let mut arrays = files.into_iter().zip(inputs).map(load).collect::<Result<Vec<_>>>()?;
        if let Request::Attention { attend, .. } = &self.request {
            for (mask, is_bias) in attend.masks() {
                let mask = Input::parse(mask)?;
                let is_added = is_bias && Literal::natural_type(mask.literal()) != DType::Bool;
                arrays.push(mask.load(device, is_added.then_some(dtype))?);
            }
        }
        if let Some(addend) = addend {
            let (result_type, _) = self.request.operation(&arrays).output()?;
            arrays.push(addend.load(device, Some(result_type))?);
        }
        Ok(arrays)
    }

    /// The type of the inputs when all are typed in place.
    fn guess_type(&self, inputs: &[Input], addend: Option<&Input>) -> DType {
        match Literal::natural_type(inputs.iter().filter_map(Input::literal)) {
            DType::I64 | DType::Bool if !self.request.takes_integers() => {
                Literal::exact_float_type(inputs.iter().chain(addend).filter_map(Input::literal))
            }
            natural => natural,
        }
    }

    fn with_advice(&self, mut failure: Failure, inputs: &[Input], arrays: &[Array]) -> Failure {
        let mut typed = inputs.iter().zip(arrays).filter(|(input, _)| input.literal().is_some());
        if self.flags.dtype.is_none()
            && failure.status != Status::DeviceFailed
            && typed.any(|(_, array)| failure.message.contains(array.dtype().name()))
        {
            failure.message += "; --dtype sets the type of an array typed in place";
        }
        failure
    }
}
