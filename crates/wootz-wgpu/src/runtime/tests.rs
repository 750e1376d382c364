//! The runtime on a real adapter, in states that the public API cannot bring about.

use std::sync::Arc;

use wootz_core::{Array, Combine, DType, Device, DeviceKind, ErrorKind, Operation, op, raw};
use wootz_queue::{FaultKind, Memory, Stream};

use super::marks::PASS_MARKS;
use super::stream::{Binding, Command};
use super::{Buffer, CommandStream, Gpu, pipeline};
use crate::recipe::{Card, SUBMISSION_WORK};
use crate::tests::backend;

/// A device that plans as if the adapter were a lesser one.
fn device_with(change: impl FnOnce(&mut Card)) -> Option<(Device, Arc<Gpu>)> {
    let mut backend = backend()?;
    change(&mut Arc::get_mut(&mut backend.gpu).unwrap().card);
    let gpu = Arc::clone(&backend.gpu);
    Some((raw::open(DeviceKind::Wgpu, 0, "test".into(), Arc::new(backend)), gpu))
}

#[test]
fn host_copies_at_any_offset_leave_their_neighbours() {
    let Some(backend) = backend() else { return };
    let (buffer, mut model) = (Buffer::new(&backend.gpu, 256).unwrap(), [0; 32]);
    buffer.write(0, &model).unwrap();
    for (round, (offset, len)) in (0..5).flat_map(|offset| (1..10).map(move |len| (offset, len))).enumerate()
    {
        let bytes: Vec<_> = (0..len).map(|at| (5 * round + at) as u8).collect();
        buffer.write(offset, &bytes).unwrap();
        model[offset..][..len].copy_from_slice(&bytes);
        let mut seen = [0; 17];
        buffer.read(round % 4, &mut seen).unwrap();
        assert_eq!(seen, model[round % 4..][..17], "{len} bytes at {offset}");
    }
}

#[test]
fn long_host_copies_go_in_pieces() {
    let Some(backend) = backend() else { return };
    let bytes = (0..251).collect::<Vec<u8>>().repeat(150_001);
    let buffer = Buffer::new(&backend.gpu, 40 << 20).unwrap();
    buffer.write(3, &bytes).unwrap();
    let mut seen = vec![0; bytes.len() - 2];
    buffer.read(5, &mut seen).unwrap();
    assert!(seen == bytes[2..]);
}

#[test]
fn a_buffer_beyond_the_adapter_is_out_of_memory() {
    let Some((device, _)) = device_with(|_| ()) else { return };
    assert_eq!(
        Array::zeros(&device, DType::U8, &[1 << 50]).map(drop).unwrap_err().kind(),
        ErrorKind::OutOfMemory
    );
    assert_eq!(Array::full(&device, DType::U8, &[2], 7).unwrap().to_vec::<u8>().unwrap(), [7, 7]);
}

/// A dispatch that adds 1 to the word at `offset`.
fn increment(gpu: &Gpu, buffer: &Buffer, offset: usize, work: usize) -> Command {
    let source = "@group(0) @binding(0) var<storage, read_write> x: u32; @compute @workgroup_size(1) fn main() { x += 1u; }";
    let raw = pipeline::checked_pipeline(&gpu.device, source, "main");
    let pipeline = Arc::new(pipeline::Pipeline { layout: raw.get_bind_group_layout(0), raw });
    let bindings = vec![(0, Binding::Range { buffer: buffer.raw.clone(), offset, bytes: 4 })];
    Command { pipeline, bindings, immediates: Vec::new(), groups: [1; 3], work }
}

/// A device that marks its submissions, as on Metal.
fn marking_gpu() -> Option<Arc<Gpu>> {
    let mut gpu = backend()?.gpu;
    if gpu.marks.is_none() {
        Arc::get_mut(&mut gpu).unwrap().start_marking().unwrap();
    }
    Some(gpu)
}

#[test]
fn a_validation_error_fails_its_batch_and_no_other() {
    let Some(gpu) = &marking_gpu() else { return };
    let (buffer, mut stream) = (Buffer::new(gpu, 256).unwrap(), CommandStream::new(gpu));
    let mut launch_at = |offset| {
        stream.push(increment(gpu, &buffer, offset, 0));
        stream.commit(false)
    };
    let (beyond, within) = (launch_at(1024), launch_at(0));
    assert!(beyond.is_done());
    assert_eq!(beyond.wait().unwrap_err().kind, FaultKind::Launch);
    assert_eq!(within.wait(), Ok(Vec::new()));
}

#[test]
fn a_submission_that_does_not_reach_its_mark_loses_the_device() {
    for by_reading in [false, true] {
        let Some(gpu) = &marking_gpu() else { return };
        let (buffer, mut stream) = (Buffer::new(gpu, 256).unwrap(), CommandStream::new(gpu));
        buffer.write(0, &[1; 4]).unwrap();
        let mut look =
            || if by_reading { buffer.read(0, &mut [0; 4]) } else { stream.commit(false).wait().map(drop) };
        assert_eq!(look(), Ok(()));
        gpu.submit(PASS_MARKS, |_| ()).unwrap();
        assert_eq!(look().unwrap_err().kind, FaultKind::Lost);
        assert_eq!(buffer.write(0, &[1; 4]).unwrap_err().kind, FaultKind::Lost);
    }
}

#[test]
fn a_long_batch_is_several_submissions() {
    let Some(gpu) = &marking_gpu() else { return };
    let (buffer, mut stream) = (Buffer::new(gpu, 256).unwrap(), CommandStream::new(gpu));
    let marks = || gpu.submit(0, |_| ()).unwrap().0.marks;
    let before = marks();
    for halves in [1, 1, 1, 3, 0] {
        stream.push(increment(gpu, &buffer, 0, halves * SUBMISSION_WORK / 2));
    }
    assert_eq!(stream.commit(true).wait(), Ok(Vec::new()));
    assert_eq!(marks() - before, 4 * PASS_MARKS);
    let mut count = [0; 4];
    buffer.read(0, &mut count).unwrap();
    assert_eq!(u32::from_le_bytes(count), 5);
}

/// Runs itself in a process with no desktop.
#[test]
fn finding_adapters_prints_nothing() {
    const CHILD: &str = "WOOTZ_TEST_CHILD";
    if backend().is_none() || std::env::var_os(CHILD).is_some() {
        return;
    }
    let mut child = std::process::Command::new(std::env::current_exe().unwrap());
    child.arg("finding_adapters_prints_nothing").env(CHILD, "1");
    for variable in ["XDG_RUNTIME_DIR", "WAYLAND_DISPLAY", "DISPLAY", "NODEVICE_SELECT"] {
        child.env_remove(variable);
    }
    let output = child.output().unwrap();
    let printed = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && !printed.contains("XDG_RUNTIME_DIR"), "{printed}");
}

#[test]
fn a_lost_device_gives_errors() {
    let Some((device, gpu)) = device_with(|_| ()) else { return };
    let x = Array::from_slice(&device, &[3], &[1, 2, 3]).unwrap();
    let sum = op::reduce(Combine::Sum, &x).run().unwrap();
    device.synchronize().unwrap();
    gpu.device.destroy();
    let outcomes = [
        sum.to_vec::<i32>().map(drop),
        x.write(&[4, 5, 6]),
        sum.assign(op::reduce(Combine::Sum, &x)).and_then(|()| device.synchronize()),
        op::sort(&x).run().map(drop),
        Array::zeros(&device, DType::U8, &[1 << 20]).map(drop),
    ];
    assert_eq!(outcomes.map(|outcome| outcome.unwrap_err().kind()), [ErrorKind::DeviceLost; 5]);
}

#[test]
fn fills_and_copies_reach_beyond_one_binding_and_the_rest_decline() {
    let Some((device, _)) = device_with(|card| card.binding_bytes = 4096) else { return };
    let x = Array::full(&device, DType::U16, &[70, 301], 9).unwrap();
    assert_eq!(x.to_vec::<u16>().unwrap(), [9; 70 * 301]);
    x.write(&(0..70 * 301).collect::<Vec<u16>>()).unwrap();
    let expected: Vec<u16> = (0..70 * 301).map(|at| at % 70 * 301 + at / 70).collect();
    assert_eq!(x.transpose().unwrap().copy().unwrap().to_vec::<u16>().unwrap(), expected);

    let error = op::reduce(Combine::Sum, &x).run().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unsupported);
    assert!(error.to_string().contains("spans 42140 bytes"), "{error}");
}

/// As on Metal, which only says that the width is from 4 to 64, and binds at multiples of 256 on some Macs.
#[test]
fn teams_work_when_the_subgroup_width_is_known_only_at_run_time() {
    let vague = |card: &mut Card| {
        (card.subgroups, card.binding_align) = (card.subgroups.take().map(|_| 4..=128), 256)
    };
    let Some((device, _)) = device_with(vague) else { return };
    for len in [5, 40, 300, 5000] {
        let ids: Vec<i32> = (0..=len).map(|at| at / 7 + 1).collect();
        let x = Array::from_slice(&device, &[ids.len()], &ids).unwrap().slice(0, 1..).unwrap();
        let sums: Vec<i32> = (1..=len as usize).map(|end| ids[1..=end].iter().sum()).collect();
        assert_eq!(op::accumulate(Combine::Sum, &x).run().unwrap().to_vec::<i32>().unwrap(), sums);
        assert_eq!(
            op::reduce(Combine::Sum, &x).run().unwrap().to_vec::<i32>().unwrap(),
            [sums[sums.len() - 1]]
        );
        let starts = (1..=len).map(|at| (at / 7 * 7 - 1).max(0));
        let bounds: Vec<_> = starts.chain((1..=len).map(|at| (at / 7 * 7 + 6).min(len))).collect();
        assert_eq!(op::sequence_bounds(&x).run().unwrap().to_vec::<i32>().unwrap(), bounds);
    }
}
