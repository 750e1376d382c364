//! What needs a process to itself: the exit, settings, and a device's counters.

use std::process::{Command, Output};

use wootz::{Array, DType, Device, DeviceKind, Operation, Result, op};

use crate::harness::devices::on_each;

/// Runs the calling test again in a new process, where this calls `child` on the device and ends the process.
pub fn alone(device: &Device, settings: &[(&str, &str)], child: impl FnOnce() -> Result<()>) -> Output {
    const IS_CHILD: &str = "WOOTZ_TEST_CHILD";
    if std::env::var_os(IS_CHILD).is_some() {
        child().unwrap();
        std::process::exit(0);
    }
    let output = Command::new(std::env::current_exe().unwrap())
        .args([std::thread::current().name().unwrap(), "--exact", "--nocapture"])
        .envs([(IS_CHILD, "1"), ("WOOTZ_TEST_DEVICES", &device.to_string())])
        .envs(settings.iter().copied())
        .output()
        .unwrap();
    assert!(output.status.success(), "{}: {}", output.status, String::from_utf8_lossy(&output.stderr));
    output
}

#[test]
fn failures_that_nobody_saw_are_printed_at_exit_and_no_others() {
    on_each(|device| {
        let output = alone(device, &[], || {
            let bad = Array::full(device, DType::I32, &[4], -1)?;
            assert!(op::sequence_bounds(&bad).run()?.to_vec::<i32>().is_err());
            op::sequence_bounds(&bad).run().map(drop)
        });
        let printed = String::from_utf8_lossy(&output.stderr);
        assert_eq!(
            printed.matches("nothing waited for this failure: sequence_bounds").count(),
            1,
            "{printed}"
        );
        Ok(())
    });
}

#[test]
fn the_batch_limit_comes_from_the_environment() {
    on_each(|device| {
        alone(device, &[("WOOTZ_BATCH", "1")], || {
            let a = Array::zeros(device, DType::F32, &[1 << 18])?;
            (0..49).try_for_each(|_| a.fill(1))?;
            assert_eq!((device.counters().launches, device.counters().commits), (50, 50));
            device.synchronize()?;
            assert_eq!(device.counters().queues_with_pending, 0);
            Ok(())
        });
        Ok(())
    });
}

#[test]
fn the_destination_first_form_allocates_nothing_in_the_steady_state() {
    on_each(|device| {
        alone(device, &[], || {
            let src = Array::zeros(device, DType::F32, &[70_000, 2])?.transpose()?;
            let dst = op::sort(&src).axis(1).run()?;
            let held = device.counters().allocated_bytes;
            (0..8).try_for_each(|_| dst.assign(op::sort(&src).axis(1)))?;
            assert_eq!(device.counters().allocated_bytes, held);
            drop((src, dst));
            device.synchronize()?;
            device.trim();
            assert_eq!(device.counters().allocated_bytes, 0);
            Ok(())
        });
        Ok(())
    });
}

/// The process's resident memory, where the system tells.
fn resident_bytes() -> Option<usize> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let kib = status.lines().find_map(|line| line.strip_prefix("VmRSS:")?.trim().strip_suffix(" kB"))?;
    Some(kib.parse::<usize>().ok()? << 10)
}

#[test]
fn memory_levels_off_over_many_shapes_with_no_wait() {
    on_each(|device| {
        alone(device, &[], || {
            // Kept, the results would take 25 GB at every size. A software adapter gets a sample of them.
            let step = if device.kind() == DeviceKind::Wgpu { 97 } else { 1 };
            // A CPU would spend its time on the sums.
            let depth = if device.kind() == DeviceKind::Cpu { 1 } else { 32 };
            let (tall, small) = (
                Array::zeros(device, DType::F32, &[20_000, depth])?,
                Array::zeros(device, DType::F32, &[depth, 32])?,
            );
            let mut halfway = None;
            for rows in (1..=20_000).step_by(step) {
                drop(op::matmul(&tall.slice(0, ..rows)?, &small).run()?);
                assert!(
                    device.counters().allocated_bytes < 2 << 30,
                    "{:?} at {rows} rows",
                    device.counters()
                );
                halfway = halfway.or_else(|| resident_bytes().filter(|_| rows > 10_000));
            }
            if let Some((halfway, end)) = halfway.zip(resident_bytes()) {
                let pool = if device.kind() == DeviceKind::Cuda { 0 } else { 640 << 20 };
                assert!(end < halfway + pool + (64 << 20), "the host's memory grew from {halfway} to {end}");
            }
            Ok(())
        });
        Ok(())
    });
}
