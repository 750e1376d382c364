//! Forked children, as Python's `multiprocessing` makes them.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::channel;
use std::time::Duration;

use wootz::kernel::{Arg, launch_closure};
use wootz::{Array, Combine, DType, DeviceKind, ErrorKind, Operation, Queue, Result, op};

use super::process::alone;
use crate::harness::devices::on_each;

/// Forks, and expects `child` to succeed there and the process to exit.
fn in_child(child: impl FnOnce() -> Result<()>) {
    // SAFETY: the child uses only the allocator and wootz, which are ready for this, and never returns.
    let pid = unsafe { libc::fork() };
    if pid == 0 {
        // SAFETY: it takes no pointers. It turns a hang into a failure.
        unsafe { libc::alarm(60) };
        std::process::exit(catch_unwind(AssertUnwindSafe(|| child().unwrap())).map_or(1, |()| 0));
    }
    let mut status = -1;
    // SAFETY: `status` outlives the call.
    assert_eq!((unsafe { libc::waitpid(pid, &mut status, 0) }, status), (pid, 0));
}

fn total(array: &Array) -> Result<i32> {
    Ok(op::reduce(Combine::Sum, array).run()?.to_vec()?[0])
}

#[test]
fn a_child_computes_on_what_was_pending_at_the_fork() {
    let cpu = wootz::cpu();
    let output = alone(&cpu, &[("WOOTZ_THREADS", "3")], || {
        let (queue, ones) = (Queue::new(&cpu)?, Array::full(&cpu, DType::I32, &[1 << 20], 1)?);
        assert_eq!(total(&ones)?, 1 << 20); // which starts the helper threads
        launch_closure(&queue, "slow", &[Arg::read_write(&ones)], |args| {
            std::thread::sleep(Duration::from_millis(50));
            args.write::<i32>(0)[0] = 11;
        })?;
        let (doubled, event) = ((&ones * 2).run()?, queue.record_event());
        drop(op::sequence_bounds(&Array::full(&cpu, DType::I32, &[1], -1)?).run()?);
        let compute = || {
            event.wait()?;
            queue.run_after(&cpu.default_queue()?.record_event())?;
            queue.assign(&doubled, &doubled + 1)?;
            total(&doubled)
        };
        in_child(|| {
            assert_eq!(compute()?, (3 << 20) + 20);
            in_child(|| compute().map(|sum| assert_eq!(sum, (4 << 20) + 20)));
            cpu.synchronize()
        });
        assert_eq!(total(&doubled)?, (2 << 20) + 20);
        Ok(())
    });
    let printed = String::from_utf8_lossy(&output.stderr);
    assert_eq!(
        printed.matches("nothing waited").count(),
        1,
        "only the parent reports its failures: {printed}"
    );
}

#[test]
fn a_closure_that_outlasts_the_fork_spoils_only_its_own_results_there() {
    let cpu = wootz::cpu();
    alone(&cpu, &[], || {
        let [blocked, free] = [(); 2].map(|()| Array::from_slice(&cpu, &[2], &[1, 2]).unwrap());
        let (queue, (release, released)) = (cpu.default_queue()?, channel());
        launch_closure(&queue, "blocked", &[Arg::write(&blocked)], move |args| {
            args.write::<i32>(0).fill(released.recv().unwrap());
        })?;
        let (derived, event) = ((&blocked + 1).run()?, queue.record_event());
        in_child(|| {
            for error in
                [total(&blocked).unwrap_err(), total(&derived).unwrap_err(), event.wait().unwrap_err()]
            {
                assert!(
                    error.kind() == ErrorKind::LaunchFailed && error.to_string().contains("forked"),
                    "{error}"
                );
            }
            blocked.assign(&free)?;
            total(&blocked).map(|sum| assert_eq!(sum, 3))
        });
        release.send(7).unwrap();
        total(&derived).map(|sum| assert_eq!(sum, 16))
    });
}

#[test]
fn other_threads_may_be_at_work_during_a_fork() {
    let cpu = wootz::cpu();
    alone(&cpu, &[], || {
        let (shared, is_done) = (Array::full(&cpu, DType::I32, &[64], 1)?, AtomicBool::new(false));
        let work = || {
            shared.assign(op::accumulate(Combine::Max, &shared))?;
            assert_eq!((total(&shared)?, shared.step(0, 32)?.to_vec::<i32>()?), (64, vec![1, 1]));
            Ok(())
        };
        work()?;
        std::thread::scope(|scope| {
            let keep_working =
                || std::iter::repeat_with(work).take_while(|_| !is_done.load(Ordering::Relaxed));
            let threads = [(); 2].map(|()| scope.spawn(move || keep_working().collect::<Result<()>>()));
            let forked = catch_unwind(AssertUnwindSafe(|| (0..30).for_each(|_| in_child(work))));
            is_done.store(true, Ordering::Relaxed);
            assert!(forked.is_ok());
            threads.into_iter().try_for_each(|thread| thread.join().unwrap())
        })
    });
}

#[test]
fn a_gpu_gives_an_error_in_the_child_and_goes_on_in_the_parent() {
    on_each(|device| {
        if device.kind() == DeviceKind::Cpu {
            return Ok(());
        }
        alone(device, &[], || {
            let (queue, a) = (device.default_queue()?, Array::full(device, DType::I32, &[4], 2)?);
            let event = queue.record_event();
            a.assign(&a + 1)?;
            in_child(|| {
                let attempts = [
                    a.to_vec::<i32>().map(drop),
                    a.write(&[0; 4]),
                    a.assign(&a + 1),
                    a.assign(op::accumulate(Combine::Sum, &a)),
                    Array::zeros(device, DType::U8, &[1]).map(drop),
                    Queue::new(device).map(drop),
                    event.wait(),
                    queue.record_event().wait(),
                    device.synchronize(),
                ];
                assert_eq!(attempts.map(|attempt| attempt.unwrap_err().kind()), [ErrorKind::DeviceLost; 9]);
                assert!(wootz::device(&device.to_string()).unwrap_err().to_string().contains("fork"));
                device.trim();
                total(&Array::full(&wootz::cpu(), DType::I32, &[3], 2)?).map(|sum| assert_eq!(sum, 6))
            });
            total(&a).map(|sum| assert_eq!(sum, 12))
        });
        Ok(())
    });
}
