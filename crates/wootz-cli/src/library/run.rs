//! `wootz lib run`: one launch of a kernel.

use std::path::PathBuf;
use std::str::FromStr;

use wootz::metal::{BufferArgument, ConstantValue, Kernel, Slot};
use wootz::{Array, DType, Device};
use wootz_file::printable;

use super::input::{LibraryArg, about, function};
use super::value::Fields;
use crate::failure::{Failure, Result};
use crate::input::Input;
use crate::literal::Literal;
use crate::output::Output;
use crate::print;

#[derive(clap::Args)]
#[command(
    after_help = "SLOT is an index or a name, and then for a member of an argument buffer a path, as in args.weights[3].\n\
                  Without --save, the buffers that the kernel may write are printed."
)]
pub struct Args {
    #[command(flatten)]
    library: LibraryArg,
    /// The kernel's name
    kernel: String,
    /// Threads in all; the threadgroups at the edges are cut to fit
    #[arg(long, value_name = "X[,Y,Z]", value_parser = sizes)]
    grid: [usize; 3],
    /// Threads in a threadgroup
    #[arg(long, value_name = "X[,Y,Z]", value_parser = sizes)]
    group: [usize; 3],
    /// Bind an array: a .npy or .safetensors file, or JSON typed in place. It must have the argument's type, or u8
    #[arg(long, value_name = "SLOT=INPUT")]
    buffer: Vec<Assignment<String>>,
    /// Bind an array's bytes, whatever type the argument declares
    #[arg(long, value_name = "SLOT=INPUT")]
    bytes: Vec<Assignment<String>>,
    /// Bind read-only values, such as u32:1000 or bool:true. A new TYPE: may come before any V, as in a struct
    #[arg(long, value_name = "SLOT=TYPE:V[,V…]")]
    value: Vec<Assignment<Fields>>,
    /// Give a threadgroup argument its length
    #[arg(long, value_name = "SLOT=BYTES")]
    threadgroup_memory: Vec<Assignment<usize>>,
    /// Set a function constant to true, false, a number or, for a vector, a list of those
    #[arg(long, value_name = "SLOT=V")]
    constant: Vec<Assignment<ConstantValue>>,
    /// Write a buffer afterwards, in the type and shape that it was bound with
    #[arg(long, value_name = "SLOT=OUT")]
    save: Vec<Assignment<PathBuf>>,
    /// On the CPU, the most instructions that one threadgroup may run [default: 200000000]
    #[arg(long, value_name = "STEPS")]
    step_limit: Option<u64>,
    /// On the CPU, let the kernel race, and use threadgroup memory that nothing wrote
    #[arg(long)]
    allow_races: bool,
    /// cpu, which checks the kernel, or cuda, which does not, with :N for one of several
    #[arg(long, default_value = "cpu")]
    device: String,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let library = self.library.open()?;
        let function = function(&library, &self.library.file, &self.kernel)?;
        let mut kernel = Kernel::from_module(function.module.bytes(), &function.name)?;
        drop(library);
        for constant in &self.constant {
            kernel = kernel.constant(constant.slot(), constant.value.clone())?;
        }
        let buffers = self.buffer.iter().chain(&self.bytes).map(|buffer| kernel.buffer(buffer.slot()));
        let buffers = buffers.collect::<wootz::Result<Vec<_>>>()?;
        let saved = self.save.iter().map(|save| {
            let wanted = kernel.buffer(save.slot())?;
            let unbound = || Failure::bad_input(format_args!("--save {}: no --buffer binds it", save.slot()));
            let is_same = |other: &Assignment<_>| other.value == save.value && other.slot != save.slot;
            if self.save.iter().any(is_same) {
                return Err(about(&save.value)("--save names it for two buffers"));
            }
            let position = buffers.iter().rposition(|it| (it.index, it.path) == (wanted.index, wanted.path));
            Ok((Output::parse(&save.value)?, position.ok_or_else(unbound)?))
        });
        let saved = saved.collect::<Result<Vec<_>>>()?;

        let arrays = self.launch(&kernel, &buffers, &wootz::device(&self.device)?)?;
        for (output, position) in saved {
            output.save(&arrays[position])?;
        }
        for (buffer, array) in
            buffers.iter().zip(&arrays).filter(|(it, _)| it.is_writable && self.save.is_empty())
        {
            print::line(format_args!("{}{}:", printable(buffer.name), buffer.path))?;
            print::array(array)?;
        }
        Ok(())
    }

    /// Runs the kernel to its end, and gives the array of each of `buffers`.
    fn launch(&self, kernel: &Kernel, buffers: &[BufferArgument<'_>], device: &Device) -> Result<Vec<Array>> {
        let typed = self.buffer.iter().zip(buffers).map(|(input, buffer)| load(input, buffer, device));
        let untyped = self.bytes.iter().map(|input| Input::parse(&input.value)?.load(device, None));
        let arrays = typed.chain(untyped).collect::<Result<Vec<_>>>()?;
        let mut launch = kernel.launch(self.grid, self.group);
        for (buffer, array) in self.buffer.iter().zip(&arrays) {
            launch = launch.buffer(buffer.slot(), array);
        }
        for (buffer, array) in self.bytes.iter().zip(&arrays[self.buffer.len()..]) {
            launch = launch.bytes(buffer.slot(), array);
        }
        for value in &self.value {
            launch = value.value.bind(launch, value.slot());
        }
        for memory in &self.threadgroup_memory {
            launch = launch.threadgroup_memory(memory.slot(), memory.value);
        }
        if let Some(steps) = self.step_limit {
            launch = launch.step_limit(steps);
        }
        if self.allow_races {
            launch = launch.allow_races();
        }
        let queue = device.default_queue()?;
        #[allow(unsafe_code)]
        // SAFETY: the user chose the kernel, the sizes and the device. On a GPU, all that a stray access can reach
        // is the memory of this process's own arrays, which it only copies out.
        unsafe { launch.run_unchecked(&queue) }?;
        queue.synchronize()?;
        Ok(arrays)
    }
}

/// An array that is typed in place takes the type of its argument.
fn load(buffer: &Assignment<String>, argument: &BufferArgument<'_>, device: &Device) -> Result<Array> {
    let (input, slot) = (Input::parse(&buffer.value)?, buffer.slot());
    let Some(literal) = input.literal() else { return input.load(device, None) };
    let dtype = match (argument.dtype, Literal::natural_type([literal])) {
        (Some(DType::F16), DType::C64) => Some(DType::C32),
        (Some(DType::F32), DType::C64) => Some(DType::C64),
        (None, _) if argument.is_struct => {
            let advice = "give its members with --value, or its bytes in a file";
            return Err(Failure::bad_input(format_args!(
                "--buffer {slot}: it is a struct of several types; {advice}"
            )));
        }
        (declared, _) => declared,
    };
    input.load(device, dtype).map_err(|failure| {
        // The usual advice, to choose another type, does not apply.
        let reason = failure.message.split(';').next().unwrap_or_default();
        Failure::new(failure.status, format_args!("--buffer {slot}: {reason}"))
    })
}

/// `SLOT=VALUE`.
#[derive(Clone)]
struct Assignment<T> {
    slot: String,
    value: T,
}

impl<T> Assignment<T> {
    fn slot(&self) -> Slot<'_> {
        self.slot.parse().map_or(Slot::Name(&self.slot), Slot::Index)
    }
}

impl<T: FromStr<Err: std::fmt::Display>> FromStr for Assignment<T> {
    type Err = String;

    fn from_str(text: &str) -> std::result::Result<Self, String> {
        let (slot, value) = text.split_once('=').ok_or("it must start with an index or a name, and `=`")?;
        Ok(Self {
            slot: slot.trim().into(),
            value: value.parse().map_err(|error: T::Err| error.to_string())?,
        })
    }
}

fn sizes(text: &str) -> std::result::Result<[usize; 3], String> {
    let mut sizes = [1; 3];
    for (axis, size) in text.split(',').enumerate() {
        let place = sizes.get_mut(axis).ok_or("there are at most three axes")?;
        *place = size.trim().parse().map_err(|_| format!("`{size}` is not a number of threads"))?;
    }
    Ok(sizes)
}
