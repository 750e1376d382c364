//! Metal kernels on the CPU: the interpreter, as a job on the queue.

use std::sync::Arc;
use std::sync::atomic::AtomicU8;

use wootz_air::{Binding, Execution};
use wootz_core::raw::{self, Use};
use wootz_cpu::closure::{side_by_side, with_atomics};

use super::launch::{Bound, Checked};
use crate::{Queue, Result};

/// Where the job finds an argument's bytes.
enum Source {
    /// In the region with this position.
    Region {
        position: usize,
        offset: usize,
        writable: bool,
    },
    Value(Vec<AtomicU8>),
}

pub(super) fn launch(queue: &Queue, checked: Checked<'_>, step_limit: u64) -> Result<()> {
    let Checked { kernel, program, dispatch, bound } = checked;
    let mut uses = Vec::new();
    let source = |bound| match bound? {
        Bound::Array { array, writable } => {
            uses.push(Use { array, reads: true, writes: writable });
            Some(Source::Region { position: uses.len() - 1, offset: raw::region(array).offset, writable })
        }
        Bound::Value(bytes) => Some(Source::Value(bytes.iter().copied().map(AtomicU8::new).collect())),
        Bound::Threadgroup(_) => None,
    };
    let sources: Vec<_> = bound.into_iter().map(source).collect();
    let regions: Vec<_> = uses.iter().map(|used| raw::region(used.array)).collect();
    let name = Arc::clone(&kernel.name);

    let job = move |regions: &[&[AtomicU8]]| {
        let bindings: Vec<_> = (sources.iter())
            .map(|source| match *source.as_ref()? {
                Source::Region { position, offset, writable } => {
                    Some(Binding { bytes: regions[position], offset, writable })
                }
                Source::Value(ref bytes) => Some(Binding { bytes, offset: 0, writable: false }),
            })
            .collect();
        let execution = Execution::new(&program, &dispatch, &bindings, step_limit);
        side_by_side(dispatch.group_count().try_into().unwrap_or(usize::MAX), || execution.work());
        execution.finish().map_err(|why| format!("{name}: {why}"))
    };
    raw::launch(queue, &kernel.name, uses, |stream| {
        with_atomics(stream, &regions, job);
        Ok(())
    })
}
