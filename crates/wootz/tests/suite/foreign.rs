//! Memory that is shared through DLPack. The other library is played by exports, which any import can be made from.

use std::ptr::NonNull;
use std::sync::atomic::{AtomicUsize, Ordering};

use wootz::dlpack::{self, ManagedTensor, ManagedTensorVersioned, Stream};
use wootz::{Array, Combine, DType, Device, DeviceKind, ErrorKind, Expr, Operation, Queue, Result, op};

use crate::harness::on_each;

fn on_each_sharing(test: impl Fn(&Device) -> Result<()>) {
    on_each(|device| {
        if device.kind() != DeviceKind::Wgpu {
            return test(device);
        }
        let refused = shared(&Array::zeros(device, DType::F32, &[1])?).unwrap_err();
        assert_eq!(refused.kind(), ErrorKind::Unsupported);
        Ok(())
    });
}

/// A new import of the memory of `array`.
fn shared(array: &Array) -> Result<Array> {
    let tensor = dlpack::export::<ManagedTensorVersioned>(array, Stream::DEFAULT)?;
    // SAFETY: it is a fresh export.
    unsafe { dlpack::import(tensor) }
}

fn counting(device: &Device, len: usize) -> Result<Array> {
    Array::full(device, DType::I32, &[len], Expr::flat_index().cast(DType::I32))
}

#[test]
fn imports_that_overlap_are_ordered_across_queues() {
    on_each_sharing(|device| {
        let whole = Array::zeros(device, DType::I32, &[4099])?;
        let parts = [shared(&whole.slice(0, 1..3000)?)?, shared(&whole.slice(0, 2001..)?)?, shared(&whole)?];
        let queues = [Queue::new(device)?, Queue::new(device)?];
        for round in 0..30 {
            queues[round % 2].assign(&parts[round % 3], &parts[round % 3] + 1)?;
        }
        let expected =
            |index| 10 + 10 * i32::from((1..3000).contains(&index)) + 10 * i32::from(index >= 2001);
        assert_eq!(whole.to_vec::<i32>()?, Vec::from_iter((0..4099).map(expected)));
        Ok(())
    });
}

#[test]
fn imports_are_checked_for_overlap_by_their_addresses() {
    on_each_sharing(|device| {
        let whole = counting(device, 6)?;
        let (front, back) = (shared(&whole.slice(0, ..4)?)?, shared(&whole.slice(0, 2..)?)?);
        assert!(front.assign(&back + 1).unwrap_err().to_string().contains("overlaps"));
        assert!(!wootz::supports(&front, op::sort(&shared(&front)?)));
        back.assign(op::accumulate(Combine::Sum, &shared(&back)?))?;
        assert_eq!(whole.to_vec::<i32>()?, [0, 1, 2, 5, 9, 14]);
        Ok(())
    });
}

#[test]
fn a_compiled_function_sees_its_writes_through_another_import() {
    on_each_sharing(|device| {
        let whole = counting(device, 5)?;
        let captured = shared(&whole.slice(0, 1..)?)?;
        let step = wootz::compile(|(a, b): &(Array, Array)| {
            a.assign(a + 10)?;
            (b + &captured).run()
        });
        let apart = (counting(device, 4)?, counting(device, 4)?);
        assert_eq!(step.call(&apart)?.to_vec::<i32>()?, [1, 3, 5, 7]);
        let same = (shared(&whole.slice(0, ..4)?)?, shared(&whole.slice(0, ..4)?)?);
        assert_eq!(step.call(&same)?.to_vec::<i32>()?, [21, 23, 25, 17]);
        let fused = wootz::fuse(|| same.0.assign(&same.0 + 1).and_then(|()| same.1.copy()));
        assert!(fused.unwrap_err().to_string().contains("another import"));
        Ok(())
    });
}

#[test]
fn a_spoiled_array_is_not_exported_and_shared_memory_is_not_spoiled_in_silence() {
    on_each_sharing(|device| {
        let (table, bad) = (counting(device, 4)?, Array::from_slice(device, &[2], &[1, 9])?);
        let spoiled = (op::gather(&table, &bad).run()? + 1).run()?;
        for _ in 0..2 {
            assert_eq!(shared(&spoiled).unwrap_err().kind(), ErrorKind::InvalidData);
        }
        let into = shared(&counting(device, 2)?)?;
        assert_eq!(into.assign(op::gather(&table, &bad)).unwrap_err().kind(), ErrorKind::InvalidData);
        Ok(())
    });
}

#[test]
fn an_import_that_may_be_read_only_is_never_written() {
    on_each_sharing(|device| {
        let tensor = dlpack::export::<ManagedTensor>(&counting(device, 3)?, Stream::DEFAULT)?;
        // SAFETY: it is a fresh export.
        let array = unsafe { dlpack::import(tensor) }?;
        let compiled = wootz::compile(|array: &Array| array.fill(0));
        for refused in [array.fill(0), array.write(&[0; 3]), compiled.call(&array), shared(&array)?.fill(0)] {
            assert!(refused.unwrap_err().to_string().contains("read-only"));
        }
        assert_eq!(array.to_vec::<i32>()?, [0, 1, 2]);
        Ok(())
    });
}

#[test]
fn the_deleter_runs_once_and_may_call_wootz() -> Result<()> {
    /// `DLManagedTensor`, as another library would declare it.
    #[repr(C)]
    struct Theirs {
        data: *const f32,
        device: [i32; 2],
        rank: i32,
        dtype: [u8; 4],
        shape: *const i64,
        strides: *const i64,
        byte_offset: u64,
        context: usize,
        deleter: extern "C" fn(*mut Theirs),
    }
    static DELETED: AtomicUsize = AtomicUsize::new(0);
    extern "C" fn deleter(_: *mut Theirs) {
        wootz::cpu().counters();
        DELETED.fetch_add(1, Ordering::Relaxed);
    }
    static ELEMENTS: [f32; 4] = [1.0, 2.0, 3.0, 4.0];
    let import = |strides: &'static [i64; 2]| {
        let (data, shape, strides) = (ELEMENTS.as_ptr(), [2, 2].as_ptr(), strides.as_ptr());
        let dtype = [2, 32, 1, 0];
        let theirs = Theirs {
            data,
            device: [1, 0],
            rank: 2,
            dtype,
            shape,
            strides,
            byte_offset: 4,
            context: 0,
            deleter,
        };
        // SAFETY: everything that it points to is static, and its elements are in bounds.
        unsafe { dlpack::import(NonNull::from(Box::leak(Box::new(theirs))).cast::<ManagedTensor>()) }
    };
    assert_eq!(import(&[1, -1]).unwrap_err().kind(), ErrorKind::Unsupported);
    assert_eq!(DELETED.load(Ordering::Relaxed), 1);
    let windows = import(&[1, 1])?;
    assert_eq!(windows.matmul(&windows)?.to_vec::<f32>()?, [13.0, 18.0, 18.0, 25.0]);
    assert_eq!(DELETED.load(Ordering::Relaxed), 1);
    drop(windows);
    // Another test's thread may be the one that hands it back.
    while DELETED.load(Ordering::Relaxed) != 2 {
        std::thread::yield_now();
    }
    Ok(())
}
