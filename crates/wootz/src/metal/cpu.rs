//! Metal kernels on the CPU: the interpreter, as a job on the queue.

use std::sync::Arc;
use std::sync::atomic::AtomicU8;

use wootz_air::{Binding, Checks, Execution};
use wootz_core::raw::{self, Use};
use wootz_cpu::closure::{side_by_side, with_atomics};

use super::binding::{Bindings, Bound, Checked};
use crate::{Queue, Result};

/// Where the job finds an argument's bytes.
enum Source {
    /// In the region with this position.
    Region {
        position: usize,
        writable: bool,
    },
    Value(Vec<AtomicU8>),
}

#[track_caller]
pub(super) fn launch(queue: &Queue, checked: Checked<'_>, checks: Checks) -> Result<()> {
    let Checked { name, arguments, program, dispatch, bindings } = checked;
    let (Bindings { mut bound, indirect_names, pointers }, direct) = (bindings, arguments.len());
    for ((buffer, offset), target) in pointers {
        if let Some(Bound::Value { bytes, .. }) = &mut bound[buffer] {
            bytes[offset..][..size_of::<u64>()]
                .copy_from_slice(&program.indirect_pointer(target - direct).to_le_bytes());
        }
    }
    let mut uses = Vec::new();
    let source = |bound| match bound? {
        Bound::Array { array, writable, .. } => {
            uses.push(Use { array, reads: true, writes: writable });
            Some(Source::Region { position: uses.len() - 1, writable })
        }
        Bound::Value { bytes, .. } => Some(Source::Value(bytes.into_iter().map(AtomicU8::new).collect())),
        Bound::Threadgroup(_) => None,
    };
    let sources: Vec<_> = bound.into_iter().map(source).collect();
    let kernel = Arc::clone(name);

    let job = Arc::new(move |regions: &[&[AtomicU8]], offsets: &[usize]| {
        let bindings: Vec<_> = (sources.iter())
            .map(|source| match *source.as_ref()? {
                Source::Region { position, writable } => {
                    Some(Binding { bytes: regions[position], offset: offsets[position], writable })
                }
                Source::Value(ref bytes) => Some(Binding { bytes, offset: 0, writable: false }),
            })
            .collect();
        let (bindings, indirect) = bindings.split_at(direct);
        let indirect: Vec<_> =
            indirect_names.iter().map(|name| &name[..]).zip(indirect.iter().flatten().copied()).collect();
        let execution = Execution::new(&program, &dispatch, bindings, &indirect, checks);
        side_by_side(dispatch.group_count().try_into().unwrap_or(usize::MAX), || execution.work());
        execution.finish().map_err(|why| format!("{kernel}: {why}"))
    });
    raw::launch(queue, name, &uses, move |stream, regions| {
        let (job, offsets) = (Arc::clone(&job), Vec::from_iter(regions.iter().map(|region| region.offset)));
        with_atomics(stream, regions, move |regions| job(regions, &offsets));
        Ok(())
    })
}
