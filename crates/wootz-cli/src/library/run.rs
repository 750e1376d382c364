//! `wootz lib run`: one launch of a kernel.

use std::path::PathBuf;
use std::str::FromStr;

use wootz::metal::{BufferArgument, ConstantValue, Kernel, Slot};
use wootz::{Array, DType, Device, io};

use crate::device::DeviceArg;
use crate::failure::{Failure, Result};
use crate::input::Input;
use crate::{literal, print};

#[derive(clap::Args)]
#[command(
    after_help = "SLOT is an index or a name. Without --save, the buffers that the kernel may write are printed."
)]
pub struct Args {
    /// The library
    file: PathBuf,
    /// The kernel's name
    kernel: String,
    /// Threads in all; the threadgroups at the edges are cut to fit
    #[arg(long, value_name = "X[,Y,Z]", value_parser = sizes)]
    grid: [usize; 3],
    /// Threads in a threadgroup
    #[arg(long, value_name = "X[,Y,Z]", value_parser = sizes)]
    group: [usize; 3],
    /// Bind an array: a .npy or .safetensors file, or JSON typed in place
    #[arg(long, value_name = "SLOT=INPUT")]
    buffer: Vec<Assignment<String>>,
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
    #[command(flatten)]
    device: DeviceArg,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let library = super::open(&self.file)?;
        let function = super::function(&library, &self.file, &self.kernel)?;
        let mut kernel = Kernel::from_module(function.module.bytes(), &function.name)?;
        drop(library);
        for constant in &self.constant {
            kernel = kernel.constant(constant.slot(), constant.value.clone())?;
        }
        let saved = self.save.iter().map(|save| {
            let index = save.argument(&kernel).map(|argument| argument.index);
            let is_same = |buffer: &Assignment<_>| {
                index.is_some() && buffer.argument(&kernel).map(|a| a.index) == index
            };
            let unbound = || Failure::bad_input(format_args!("--save {}: no --buffer binds it", save.slot()));
            self.buffer.iter().rposition(is_same).ok_or_else(unbound)
        });
        let saved = saved.collect::<Result<Vec<_>>>()?;

        let arrays = self.device.first_accepting(|device| self.launch(&kernel, device))?;
        for (save, position) in self.save.iter().zip(saved) {
            io::save(&save.value, &arrays[position])?;
        }
        for (buffer, array) in self.buffer.iter().zip(&arrays).filter(|_| self.save.is_empty()) {
            if let Some(argument) = buffer.argument(&kernel).filter(|argument| argument.is_writable) {
                print::line(format_args!("{}:", argument.name))?;
                print::array(array)?;
            }
        }
        Ok(())
    }

    /// Runs the kernel to its end, and gives the array of each `--buffer`.
    fn launch(&self, kernel: &Kernel, device: &Device) -> Result<Vec<Array>> {
        let load = |buffer: &Assignment<String>| Input::parse(&buffer.value)?.load(device, None);
        let arrays = self.buffer.iter().map(load).collect::<Result<Vec<_>>>()?;
        let mut launch = kernel.launch(self.grid, self.group);
        for (buffer, array) in self.buffer.iter().zip(&arrays) {
            launch = launch.buffer(buffer.slot(), array);
        }
        for value in &self.value {
            launch = launch.values(value.slot(), &value.value.0);
        }
        for memory in &self.threadgroup_memory {
            launch = launch.threadgroup_memory(memory.slot(), memory.value);
        }
        if let Some(steps) = self.step_limit {
            launch = launch.step_limit(steps);
        }
        let queue = device.default_queue()?;
        #[allow(unsafe_code)]
        // SAFETY: the user chose the kernel and the sizes. On a GPU, all that a stray access can reach is the
        // memory of this process's own arrays, which it only copies out.
        unsafe { launch.run_unchecked(&queue) }?;
        queue.synchronize()?;
        Ok(arrays)
    }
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

    fn argument<'k>(&self, kernel: &'k Kernel) -> Option<BufferArgument<'k>> {
        kernel.buffers().find(|argument| [argument.index.into(), argument.name.into()].contains(&self.slot()))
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

/// Typed numbers, laid out as the fields of a C struct.
#[derive(Clone)]
struct Fields(Vec<u8>);

impl FromStr for Fields {
    type Err = String;

    fn from_str(text: &str) -> std::result::Result<Self, String> {
        let (mut bytes, mut type_name, mut align) = (Vec::new(), None, 1);
        for field in text.split(',') {
            let (named, number) =
                field.split_once(':').map_or((None, field), |(name, rest)| (Some(name.trim()), rest));
            type_name = named.or(type_name);
            let (dtype, number) =
                match (type_name.ok_or("the values must start with a type, as in u32:7")?, number.trim()) {
                    ("bool", "true" | "1") => (DType::U8, "1"),
                    ("bool", "false" | "0") => (DType::U8, "0"),
                    ("bool", other) => return Err(format!("a bool is true or false, not `{other}`")),
                    (name, number) => (name.parse::<DType>().map_err(|error| error.to_string())?, number),
                };
            align = align.max(dtype.size());
            bytes.resize(bytes.len().next_multiple_of(dtype.size()), 0);
            literal::encode(number.parse()?, dtype, &mut bytes)
                .ok_or_else(|| format!("{dtype} cannot hold {number}"))?;
        }
        bytes.resize(bytes.len().next_multiple_of(align), 0);
        Ok(Self(bytes))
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
