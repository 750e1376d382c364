//! Metal kernels on CUDA: generated source, launched like a user's own.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex, PoisonError};

use wootz_air::cuda::{ENTRY, Shape, VALUE_ALIGN, buffers, source};
use wootz_air::{Argument, ArgumentKind};

use super::binding::{Bound, Checked};
use super::error::{air_error, within};
use crate::kernel::{Arg, CudaKernel, Given, Grid};
use crate::{Array, DType, Device, Queue, Result};

/// How many bytes of values travel among a launch's parameters, which CUDA limits to 4 KiB. The rest are uploaded.
const MAX_VALUE_BYTES: usize = 3072;
/// How many compiled forms one kernel keeps loaded.
const MAX_COMPILED: usize = 16;
/// How many pointers one launch of [`ENCODER`] writes.
const ENCODED: usize = 8;
/// Writes addresses into an argument buffer, since only a launch is told where arrays are.
const ENCODER: &str = r#"
struct Offsets { unsigned at[8]; };
extern "C" __global__ void air_encode(
    char* buffer, Offsets offsets, char* a, char* b, char* c, char* d, char* e, char* f, char* g, char* h) {
    char* targets[8] = {a, b, c, d, e, f, g, h};
    for (int i = 0; i < 8; i++) memcpy(buffer + offsets.at[i], &targets[i], sizeof(char*));
}"#;

/// A kernel's compiled forms, the most recently used first. The one with no shape is [`ENCODER`].
#[derive(Default)]
pub(super) struct Compiled(Mutex<VecDeque<(Device, Option<Shape>, CudaKernel)>>);

impl Compiled {
    fn get(&self, device: &Device, shape: Option<&Shape>, checked: &Checked<'_>) -> Result<CudaKernel> {
        let lock = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let mut recent = lock();
        if let Some(position) =
            recent.iter().position(|entry| (&entry.0, entry.1.as_ref()) == (device, shape))
        {
            recent.make_contiguous()[..=position].rotate_right(1);
            return Ok(recent[0].2.clone());
        }
        drop(recent);
        let compiled = match shape {
            Some(shape) => CudaKernel::compile(device, &source(&checked.program, shape), ENTRY),
            None => CudaKernel::compile(device, ENCODER, "air_encode"),
        };
        let mut kernel = compiled.map_err(|error| within(checked.name, &error))?;
        kernel.name = Arc::clone(checked.name);
        let mut recent = lock();
        recent.push_front((device.clone(), shape.cloned(), kernel.clone()));
        recent.truncate(MAX_COMPILED);
        Ok(kernel)
    }
}

enum Passed<'a> {
    Array(Arg<'a>),
    Value(Vec<u8>),
    Uploaded(Array),
}

impl Passed<'_> {
    fn arg(&self) -> Arg<'_> {
        match self {
            Self::Array(arg) => *arg,
            Self::Value(bytes) => Arg(Given::Value(bytes)),
            Self::Uploaded(array) => Arg::read(array),
        }
    }
}

/// # Safety
/// As [`Launch::run_unchecked`](super::Launch::run_unchecked).
#[track_caller]
pub(super) unsafe fn launch(queue: &Queue, checked: &Checked<'_>, compiled: &Compiled) -> Result<()> {
    let Checked { name, arguments, program, dispatch, bindings } = checked;
    if dispatch.group_count() == 0 {
        return Ok(());
    }
    let mut shape = Shape::new(program, dispatch).map_err(|error| air_error(name, &error))?;
    shape.indirect = bindings.indirect_names.len();
    let order: Vec<_> = buffers(program).chain(arguments.len()..bindings.bound.len()).collect();
    let (mut passed, mut room) =
        (HashMap::new(), MAX_VALUE_BYTES.saturating_sub(shape.indirect * size_of::<u64>()));
    for &position in &order {
        let how = match &bindings.bound[position] {
            Some(Bound::Array { array, writable: true, .. }) => Passed::Array(Arg::read_write(array)),
            Some(Bound::Array { array, writable: false, .. }) => Passed::Array(Arg::read(array)),
            Some(Bound::Value { bytes, .. }) => {
                let size = bytes.len().max(1).next_multiple_of(VALUE_ALIGN);
                // Code that might store to a parameter makes the compiler copy it for every thread.
                let is_plain = |argument: &Argument| {
                    argument.kind == ArgumentKind::Input && !argument.is_argument_buffer
                };
                if size <= room && arguments.get(position).is_some_and(is_plain) {
                    (shape.by_value[position], room) = (Some(size), room - size);
                    Passed::Value(bytes.iter().copied().chain(std::iter::repeat(0)).take(size).collect())
                } else {
                    Passed::Uploaded(Array::from_bytes(queue.device(), DType::U8, &[bytes.len()], bytes)?)
                }
            }
            _ => unreachable!("the check found a buffer for each one that is used"),
        };
        passed.insert(position, how);
    }
    encode_pointers(queue, checked, compiled, &passed)?;
    let arguments = order.iter().map(|position| passed[position].arg());
    let arguments: Vec<_> = [Arg::value(&dispatch.grid)].into_iter().chain(arguments).collect();
    let grid = Grid::new(shape.blocks(dispatch), [dispatch.group_threads() as usize, 1, 1]);
    let kernel = compiled.get(queue.device(), Some(&shape), checked)?;
    // SAFETY: the source was generated for these arguments, and the caller vouches for what the kernel does.
    unsafe { kernel.launch(queue, grid, &arguments) }
}

fn encode_pointers(
    queue: &Queue,
    checked: &Checked<'_>,
    compiled: &Compiled,
    passed: &HashMap<usize, Passed<'_>>,
) -> Result<()> {
    let pointers: Vec<_> =
        checked.bindings.pointers.iter().map(|(&(buffer, at), to)| (buffer, at as u32, to)).collect();
    for some in pointers.chunk_by(|a, b| a.0 == b.0).flat_map(|of_one_buffer| of_one_buffer.chunks(ENCODED)) {
        let Passed::Uploaded(buffer) = &passed[&some[0].0] else {
            unreachable!("argument buffers are uploaded")
        };
        // A short run writes some of its pointers twice.
        let some: [_; ENCODED] = std::array::from_fn(|index| some[index % some.len()]);
        let offsets = some.map(|(_, offset, _)| offset);
        let targets = some.map(|(.., target)| passed[target].arg());
        let arguments: Vec<_> =
            [Arg::read_write(buffer), Arg::value(&offsets)].into_iter().chain(targets).collect();
        let encoder = compiled.get(queue.device(), None, checked)?;
        // SAFETY: these are the encoder's parameters, and each offset has 8 bytes of the buffer after it.
        unsafe { encoder.launch(queue, Grid::new([1; 3], [1; 3]), &arguments) }?;
    }
    Ok(())
}
