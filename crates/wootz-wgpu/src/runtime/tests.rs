//! The runtime on a real adapter, in states that the public API cannot bring about.

use std::sync::Arc;

use wootz_core::{Array, Combine, DType, Device, DeviceKind, ErrorKind, Operation, op, raw};
use wootz_queue::{FaultKind, Memory, Stream};

use super::stream::{Binding, Command};
use super::{Buffer, CommandStream, Gpu, adapters, pipeline};
use crate::WgpuBackend;
use crate::recipe::Card;

/// A back end of the test's own, on the best adapter. Without one the test is skipped, unless wgpu was asked for.
fn backend() -> Option<WgpuBackend> {
    let asked = std::env::var("WOOTZ_TEST_DEVICES").map(|names| names.contains("wgpu"));
    assert!(!(asked == Ok(true) && adapters().is_empty()), "wgpu was asked for, and there is no adapter");
    let adapter = adapters().first().filter(|_| asked != Ok(false));
    if adapter.is_none() {
        eprintln!("SKIPPED: no wgpu adapter is under test");
    }
    adapter.map(|adapter| WgpuBackend::new(adapter).unwrap())
}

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

#[test]
fn a_validation_error_fails_its_batch_and_no_other() {
    let Some(backend) = backend() else { return };
    let gpu = &backend.gpu;
    let source = "@group(0) @binding(0) var<storage, read_write> x: u32; @compute @workgroup_size(1) fn main() { x += 1u; }";
    let raw = pipeline::checked_pipeline(&gpu.device, source, "main");
    let pipeline = Arc::new(pipeline::Pipeline { layout: raw.get_bind_group_layout(0), raw });
    let (buffer, mut stream) = (Buffer::new(gpu, 256).unwrap(), CommandStream::new(gpu));
    let mut launch_at = |offset| {
        let bindings = vec![(0, Binding::Range { buffer: buffer.raw.clone(), offset, bytes: 4 })];
        stream.push(Command {
            pipeline: Arc::clone(&pipeline),
            bindings,
            immediates: Vec::new(),
            groups: [1; 3],
        });
        stream.commit(false)
    };
    let (beyond, within) = (launch_at(1024), launch_at(0));
    assert!(beyond.is_done());
    assert_eq!(beyond.wait().unwrap_err().kind, FaultKind::Launch);
    assert_eq!(within.wait(), Ok(Vec::new()));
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
