//! Translates a program to CUDA C++. A threadgroup is a one-dimensional block, and a simdgroup is a warp.
//!
//! The entry point takes the grid's size in threads as a `uint3`, and then each of [`buffers`]: a pointer, or
//! where [`Shape::by_value`] says so, the bytes themselves. After those come [`Shape::indirect`] pointers.

mod divergence;
mod expression;
mod flow;
mod interleave;

use std::fmt::Write;

use self::divergence::Divergence;
use crate::dispatch::Dispatch;
use crate::error::{Error, Result};
use crate::ir::{Input, LANES, Origin, Program, RegionKind, Space};

/// The name of the entry point in [`source`].
pub const ENTRY: &str = "air_kernel";
/// The size of a buffer that is passed by value must be a multiple of this.
pub const VALUE_ALIGN: usize = 16;
/// CUDA's limits on the blocks along each axis.
const MAX_BLOCKS: [u32; 3] = [i32::MAX as u32, 65535, 65535];
const AXES: [char; 3] = ['x', 'y', 'z'];

/// The facts about a launch that are compiled into the kernel. Knowing the block's size lets the compiler fit its
/// registers to it, and turns the built-in arguments into shifts and constants.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Shape {
    group: [u32; 3],
    /// For each axis, whether the last threadgroup is cut short.
    clipped: [bool; 3],
    /// Whether the threadgroups are numbered along x alone, as there are too many along y or z for CUDA.
    flat: bool,
    /// Whether each block runs several threadgroups at once.
    interleaved: bool,
    threadgroup_bytes: Vec<usize>,
    /// For each of the kernel's arguments, its size if it is passed by value.
    pub by_value: Vec<Option<usize>>,
    /// How many arrays the argument buffers point to. They are passed too, only so that the launch waits for them.
    pub indirect: usize,
}

impl Shape {
    /// The shape of a [checked](Dispatch::check) dispatch, with every buffer passed as a pointer.
    pub fn new(program: &Program, dispatch: &Dispatch) -> Result<Self> {
        let flat = dispatch.groups().iter().zip(MAX_BLOCKS).any(|(&groups, limit)| groups > limit);
        if flat && dispatch.group_count() > MAX_BLOCKS[0].into() {
            return Err(Error::unsupported(format_args!(
                "a grid of {} threadgroups",
                dispatch.group_count()
            )));
        }
        Ok(Self {
            group: dispatch.group,
            clipped: std::array::from_fn(|axis| !dispatch.grid[axis].is_multiple_of(dispatch.group[axis])),
            flat,
            interleaved: !flat && interleave::suits(program, dispatch),
            threadgroup_bytes: dispatch.threadgroup_bytes.clone(),
            by_value: vec![None; dispatch.threadgroup_bytes.len()],
            indirect: 0,
        })
    }

    /// The blocks to launch along each axis. Each has [`Dispatch::group_threads`] threads.
    pub fn blocks(&self, dispatch: &Dispatch) -> [usize; 3] {
        let [x, y, z] = dispatch.groups().map(|groups| groups as usize);
        match self {
            Self { flat: true, .. } => [x * y * z, 1, 1],
            Self { interleaved: true, .. } => [x.div_ceil(interleave::WAYS), y, z],
            _ => [x, y, z],
        }
    }

    /// Whether all lanes of a warp have the same value of an input.
    fn is_uniform(&self, input: Input) -> bool {
        match input {
            Input::Thread => false,
            Input::Position(axis) => {
                let stride: u32 = self.group[..axis].iter().product();
                self.group[axis] == 1
                    || (stride.is_multiple_of(LANES as u32) && !self.clipped[..axis].contains(&true))
            }
            _ => true,
        }
    }
}

/// The arguments that the entry point takes, in order.
pub fn buffers(program: &Program) -> impl Iterator<Item = usize> {
    program.regions.iter().filter_map(|region| {
        if let RegionKind::Buffer(argument) = region.kind { Some(argument) } else { None }
    })
}

/// A whole translation unit, which needs no headers.
pub fn source(program: &Program, shape: &Shape) -> String {
    let mut out = Text(include_str!("prelude.cuh").into());
    let mut parameters = String::from("uint3 grid");
    let mut variables = Text(String::new());
    for (index, region) in program.regions.iter().enumerate() {
        let mut variable = |space, size: usize, align: usize| {
            let qualifier = if space == Space::Threadgroup { "__shared__ " } else { "" };
            variables.line(format_args!("{qualifier}__align__({align}) char m{index}[{}];", size.max(1)));
        };
        match &region.kind {
            RegionKind::Nothing => {}
            &RegionKind::Variable { space, size, align } => variable(space, size, align.min(16)),
            &RegionKind::ThreadgroupArgument(argument) => {
                variable(Space::Threadgroup, shape.threadgroup_bytes[argument], 16)
            }
            &RegionKind::Buffer(argument) => match shape.by_value[argument] {
                None => parameters += &format!(", char* m{index}"),
                Some(size) => {
                    parameters += &format!(", const __grid_constant__ Value<{size}> v{index}");
                    variables.line(format_args!("const char* const m{index} = v{index}.bytes;"));
                }
            },
            RegionKind::Constant { bytes, align } => {
                let significant = bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1);
                let list: Vec<_> = bytes[..significant].iter().map(u8::to_string).collect();
                let (align, size) = (align.min(&16), bytes.len().max(1));
                out.line(format_args!(
                    "__device__ __align__({align}) const u8 m{index}[{size}] = {{{}}};",
                    list.join(",")
                ));
            }
        }
    }
    parameters += &", char*".repeat(shape.indirect);
    let threads: u32 = shape.group.iter().product();
    out.line(format_args!(
        "extern \"C\" __global__ void __launch_bounds__({threads}) {ENTRY}({parameters}) {{"
    ));
    out.0 += &variables.0;
    if shape.interleaved {
        interleave::emit(program, shape, &mut out);
    } else {
        threadgroup(shape, &mut out);
        out.line(format_args!("const u32 thread = threadIdx.x;"));
        out.line(format_args!("if (is_surplus) return;"));
        position(shape, &mut out);
        let all_whole = !shape.clipped.contains(&true) && threads.is_multiple_of(LANES as u32);
        let live = if all_whole { "ALL" } else { "ALL >> (32 - min(threads - thread / 32 * 32, 32u))" };
        out.line(format_args!("const u32 live = {live};"));
        variables_of(program).for_each(|(index, ty)| out.line(format_args!("{ty} r{index};")));
        flow::emit(program, &Divergence::of(program, |input| shape.is_uniform(input)), &mut out);
    }
    out.line(format_args!("}}"));
    out.0
}

/// The number and C++ type of each register that needs a variable.
fn variables_of(program: &Program) -> impl Iterator<Item = (usize, &'static str)> {
    let computed =
        program.registers.iter().enumerate().filter(|(_, register)| register.origin == Origin::Computed);
    computed.map(|(index, register)| (index, expression::c_type(register.ty)))
}

/// Defines the inputs that describe the threadgroup, and `is_surplus` for the threads that its clipping cuts off.
fn threadgroup(shape: &Shape, out: &mut Text) {
    let [x, y, z] = shape.group;
    out.line(format_args!("const u32 across = (grid.x - 1) / {x} + 1, down = (grid.y - 1) / {y} + 1;"));
    let group = match shape {
        Shape { flat: true, .. } => {
            "blockIdx.x % across, blockIdx.x / across % down, blockIdx.x / across / down"
        }
        Shape { interleaved: true, .. } => "min(column, across - 1), blockIdx.y, blockIdx.z",
        _ => "blockIdx.x, blockIdx.y, blockIdx.z",
    };
    out.line(format_args!("const uint3 group = {{{group}}}, unclipped = {{{x}, {y}, {z}}};"));
    out.line(format_args!("uint3 size = unclipped;"));
    for (axis, _) in AXES.into_iter().zip(shape.clipped).filter(|&(_, clipped)| clipped) {
        out.line(format_args!("size.{axis} = min(size.{axis}, grid.{axis} - group.{axis} * size.{axis});"));
    }
    out.line(format_args!("const u32 threads = size.x * size.y * size.z;"));
    out.line(format_args!("__builtin_assume(threadIdx.x < {});", x * y * z));
    out.line(format_args!("const bool is_surplus = threadIdx.x >= threads;"));
}

/// Defines the position of `thread` in its threadgroup. The outermost axis that has any length needs no remainder.
fn position(shape: &Shape, out: &mut Text) {
    let position = match shape.group {
        [_, 1, 1] => "thread, 0, 0",
        [_, _, 1] => "thread % size.x, thread / size.x, 0",
        _ => "thread % size.x, thread / size.x % size.y, thread / size.x / size.y",
    };
    out.line(format_args!("const uint3 position = {{{position}}};"));
}

struct Text(String);

impl Text {
    fn line(&mut self, text: std::fmt::Arguments<'_>) {
        writeln!(self.0, "{text}").expect("writing to a string cannot fail");
    }
}
