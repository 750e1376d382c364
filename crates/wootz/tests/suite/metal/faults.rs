//! What the interpreter catches, what is declined, and damaged modules.

use wootz::metal::Kernel;
use wootz::{Array, DType, ErrorKind, Queue};

use super::Simple;

const MODULE: &[u8] = include_bytes!("kernels/faults.bc");

#[test]
fn a_failure_names_the_kernel_the_thread_the_argument_and_the_offset() {
    for (name, first, outputs, message) in [
        (
            "copy",
            0,
            70,
            "thread (70, 0, 0) writes 4 bytes at offset 280 of buffer 1 `out`, which is out of bounds: it has 280 bytes",
        ),
        (
            "copy",
            0,
            0,
            "thread (0, 0, 0) writes 4 bytes at offset 0 of buffer 1 `out`, which is out of bounds",
        ),
        (
            "read_before",
            0,
            256,
            "thread (0, 0, 0) reads 4 bytes at offset -4 of buffer 0 `in`, which is out of bounds",
        ),
        (
            "write_input",
            0,
            256,
            "thread (0, 0, 0) writes 4 bytes at offset 0 of buffer 0 `in`, which is read-only",
        ),
        (
            "overrun_tile",
            0,
            1,
            "thread (16, 0, 0) writes 4 bytes at offset 64 of the threadgroup variable `tile`",
        ),
        ("overrun_local", 0, 1, "thread (4, 0, 0) writes 4 bytes at offset 16 of a thread variable"),
        (
            "misaligned",
            0,
            256,
            "thread (1, 0, 0) writes 4 bytes at offset 1 of buffer 1 `out`, whose address is not",
        ),
        ("two_barriers", 5, 1, "thread (0, 0, 0) and thread (5, 0, 0) wait at different barriers"),
        ("two_barriers", 32, 1, "thread (0, 0, 0) and thread (32, 0, 0) wait at different barriers"),
    ] {
        let error = Simple { module: MODULE, name, threads: 256, group: 64 }.failure(&[first; 256], outputs);
        assert!(error.contains(&format!("{name}: {message}")), "{error}");
    }
}

#[test]
fn read_only_bindings_endless_loops_and_traps() -> wootz::Result<()> {
    let cpu = wootz::cpu();
    let (queue, array) = (Queue::new(&cpu)?, Array::full(&cpu, DType::U32, &[64], 3)?);
    for (name, message) in [
        ("copy", "of buffer 1 `out`, which is read-only"),
        ("endless", "thread (37, 0, 0) is still running at its threadgroup's step limit of 5000"),
        ("trap", "thread (0, 0, 0) reaches a trap"),
    ] {
        let kernel = Kernel::from_module(MODULE, name)?;
        kernel
            .launch([64, 1, 1], [32, 1, 1])
            .buffer(0, &array)
            .read_only(1, &array)
            .step_limit(5000)
            .run(&queue)?;
        let error = queue.synchronize().unwrap_err();
        assert!(error.kind() == ErrorKind::LaunchFailed && error.to_string().contains(message), "{error}");
    }
    assert_eq!(array.to_vec::<u32>()?, [3; 64]);
    Ok(())
}

#[test]
fn where_races_are_allowed_threadgroup_memory_starts_as_nan_in_every_group() -> wootz::Result<()> {
    let (cpu, kernel) = (wootz::cpu(), Kernel::from_module(MODULE, "read_unwritten_tile")?);
    let out = Array::zeros(&cpu, DType::U32, &[160])?;
    kernel.launch([160, 1, 1], [16, 1, 1]).buffer(1, &out).allow_races().run(&cpu.default_queue()?)?;
    assert_eq!(out.to_vec::<u32>()?, [u32::MAX; 160]);
    Ok(())
}

#[test]
fn only_the_values_that_are_live_at_once_are_limited() -> wootz::Result<()> {
    let kernel = Simple { module: MODULE, name: "long", threads: 2, group: 2 };
    assert_eq!(kernel.run(&wootz::cpu(), &[], 2)?, [147_456, 147_457]);
    Ok(())
}

#[test]
fn what_cannot_run_is_declined_by_name() {
    super::on_each(|device| {
        for (name, message) in [
            ("unknown_intrinsic", "the intrinsic `air.no_such_thing.i32` is not supported"),
            ("unknown_signature", "the intrinsic `air.popcount.i32` is not supported"),
            ("tensor", "the tensor operation `__tensorops_impl_matmul2d_op_run` is not supported"),
        ] {
            let kernel = Kernel::from_module(MODULE, name)?;
            let sized = kernel.launch([1; 3], [1; 3]);
            let error = super::launch(device, &sized).unwrap_err();
            assert_eq!(
                (error.kind(), error.to_string()),
                (ErrorKind::Unsupported, format!("{name}: {message}"))
            );
            assert_eq!(kernel.check(), Err(error.clone()));
            assert_eq!((sized.supports(device), sized.check(device)), (false, Err(error)));
        }
        Ok(())
    });
}

#[test]
fn a_damaged_module_is_refused_or_fails_but_never_panics() -> wootz::Result<()> {
    let (cpu, mut module) = (wootz::cpu(), include_bytes!("kernels/memory.bc").to_vec());
    let (queue, mut ran) = (Queue::new(&cpu)?, 0);
    for at in 0..module.len() {
        module[at] ^= 1 << (at % 7);
        if let Ok(kernel) =
            Kernel::from_module(&module, ["copies", "oddities", "atomics", "matrices"][at % 4])
        {
            let array = Array::zeros(&cpu, DType::U32, &[128])?;
            let sized = kernel.launch([4, 1, 1], [4, 1, 1]).buffer(0, &array).buffer(1, &array);
            match sized.step_limit(2000).run(&queue).and_then(|()| queue.synchronize()) {
                Ok(()) => ran += 1,
                Err(error) => assert!(!error.to_string().contains("panicked"), "byte {at}: {error}"),
            }
        }
        module[at] ^= 1 << (at % 7);
    }
    assert!(ran > 100, "only {ran} were run");
    Ok(())
}
