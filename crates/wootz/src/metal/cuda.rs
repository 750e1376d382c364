//! Metal kernels on CUDA: generated source, launched like a user's own.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, PoisonError};

use wootz_air::ArgumentKind;
use wootz_air::cuda::{ENTRY, Shape, VALUE_ALIGN, buffers, source};

use super::launch::{Bound, Checked};
use super::{air_error, within};
use crate::kernel::{Arg, CudaKernel, Given, Grid};
use crate::{Array, DType, Device, Queue, Result};

/// How many bytes of values travel among a launch's parameters, which CUDA limits to 4 KiB. The rest are uploaded.
const MAX_VALUE_BYTES: usize = 3072;
/// How many compiled forms one kernel keeps loaded.
const MAX_COMPILED: usize = 16;

/// A kernel's compiled forms, the most recently used first.
#[derive(Default)]
pub(super) struct Compiled(Mutex<VecDeque<(Device, Shape, CudaKernel)>>);

impl Compiled {
    fn get(&self, device: &Device, shape: &Shape, checked: &Checked<'_>) -> Result<CudaKernel> {
        let lock = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let mut recent = lock();
        if let Some(position) = recent.iter().position(|entry| (&entry.0, &entry.1) == (device, shape)) {
            recent.make_contiguous()[..=position].rotate_right(1);
            return Ok(recent[0].2.clone());
        }
        drop(recent);
        let name = &checked.kernel.name;
        let compiled = CudaKernel::compile(device, &source(&checked.program, shape), ENTRY);
        let mut kernel = compiled.map_err(|error| within(name, &error))?;
        kernel.name = Arc::clone(name);
        let mut recent = lock();
        recent.push_front((device.clone(), shape.clone(), kernel.clone()));
        recent.truncate(MAX_COMPILED);
        Ok(kernel)
    }
}

enum Passed<'a> {
    Array(Arg<'a>),
    Value(Vec<u8>),
    Uploaded(Array),
}

/// # Safety
/// As [`Launch::run_unchecked`](super::Launch::run_unchecked).
pub(super) unsafe fn launch(queue: &Queue, checked: &Checked<'_>) -> Result<()> {
    let Checked { kernel, program, dispatch, bound } = checked;
    if dispatch.group_count() == 0 {
        return Ok(());
    }
    let mut shape = Shape::new(program, dispatch).map_err(|error| air_error(&kernel.name, &error))?;
    let (mut passed, mut room) = (Vec::new(), MAX_VALUE_BYTES);
    for argument in buffers(program) {
        passed.push(match &bound[argument] {
            Some(Bound::Array { array, writable: true }) => Passed::Array(Arg::read_write(array)),
            Some(Bound::Array { array, writable: false }) => Passed::Array(Arg::read(array)),
            Some(Bound::Value(bytes)) => {
                let size = bytes.len().max(1).next_multiple_of(VALUE_ALIGN);
                // Code that might store to a parameter makes the compiler copy it for every thread.
                if size <= room && kernel.source.arguments[argument].kind == ArgumentKind::Input {
                    (shape.by_value[argument], room) = (Some(size), room - size);
                    Passed::Value(bytes.iter().copied().chain(std::iter::repeat(0)).take(size).collect())
                } else {
                    Passed::Uploaded(Array::from_bytes(queue.device(), DType::U8, &[bytes.len()], bytes)?)
                }
            }
            _ => unreachable!("the check found a buffer for each one that is used"),
        });
    }
    let arguments = passed.iter().map(|passed| match passed {
        Passed::Array(arg) => *arg,
        Passed::Value(bytes) => Arg(Given::Value(bytes)),
        Passed::Uploaded(array) => Arg::read(array),
    });
    let arguments: Vec<_> = [Arg::value(&dispatch.grid)].into_iter().chain(arguments).collect();
    let grid = Grid::new(shape.blocks(dispatch), [dispatch.group_threads() as usize, 1, 1]);
    let compiled = kernel.translations.cuda.get(queue.device(), &shape, checked)?;
    // SAFETY: the source was generated for these arguments, and the caller vouches for what the kernel does.
    unsafe { compiled.launch(queue, grid, &arguments) }
}
