//! Closures as kernels, which can also block and fail on cue.

use std::sync::mpsc::channel;
use std::sync::{Arc, RwLock};

use wootz::kernel::{Arg, launch_closure};
use wootz::{Array, Combine, DType, ErrorKind, Operation, Queue, Result, op};

use super::process::alone;

fn queue_and_arrays<const N: usize>() -> (Queue, [Array; N]) {
    let cpu = wootz::cpu();
    (Queue::new(&cpu).unwrap(), [(); N].map(|()| Array::from_slice(&cpu, &[4], &[1, 2, 3, 4]).unwrap()))
}

#[test]
fn a_blocked_kernel_holds_up_only_what_depends_on_it() -> Result<()> {
    let (queue, [a, blocked]) = queue_and_arrays();
    let (release, released) = channel();
    launch_closure(&queue, "blocked", &[Arg::read(&a), Arg::write(&blocked)], move |args| {
        released.recv().unwrap();
        args.write::<i32>(1).fill(args.read::<i32>(0)[3]);
    })?;
    let event = queue.record_event();
    let independent = op::reduce(Combine::Sum, &a).run()?;
    let dependent = op::reduce(Combine::Sum, &blocked).run()?;
    assert_eq!(a.step(0, 2)?.to_vec::<i32>()?, [1, 3]);
    assert!(!event.is_done());
    release.send(()).unwrap();
    assert_eq!((independent.to_vec::<i32>()?, dependent.to_vec::<i32>()?), (vec![10], vec![16]));
    Ok(())
}

#[test]
fn a_panic_is_a_failure_that_names_the_kernel_and_leaves_no_stale_result() -> Result<()> {
    let (queue, [output]) = queue_and_arrays();
    launch_closure(&queue, "doomed", &[Arg::write(&output)], |_| panic!("on purpose"))?;
    let error = output.to_vec::<i32>().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::LaunchFailed);
    assert_eq!(error.to_string(), "the batch that ran `doomed` failed: a kernel panicked: on purpose");
    queue.synchronize()?;
    assert!(output.to_vec::<i32>().is_err());
    queue.assign(&output, &Array::zeros(output.device(), DType::I32, &[])?)?;
    assert_eq!(output.to_vec::<i32>()?, [0; 4]);
    Ok(())
}

#[test]
fn taking_an_argument_wrongly_fails_the_launch() -> Result<()> {
    let (queue, [a, b]) = queue_and_arrays();
    for (mistake, expected) in
        ["holds i32, not f32", "read-only", "taken already", "no argument 2"].iter().enumerate()
    {
        launch_closure(&queue, "muddled", &[Arg::read(&a), Arg::write(&b)], move |args| match mistake {
            0 => _ = args.read::<f32>(0),
            1 => _ = args.write::<i32>(0),
            2 => _ = (args.write::<i32>(1), args.write::<i32>(1)),
            _ => _ = args.read::<i32>(2),
        })?;
        assert!(queue.synchronize().unwrap_err().to_string().contains(expected), "{expected}");
    }
    Ok(())
}

#[test]
fn arguments_that_could_race_or_be_misread_are_refused() -> Result<()> {
    let (queue, [a]) = queue_and_arrays();
    let (front, middle, back, strided) =
        (a.slice(0, ..2)?, a.slice(0, 1..3)?, a.slice(0, 2..)?, a.step(0, 2)?);
    let refused: [(&[Arg<'_>], _); 3] = [
        (&[Arg::read(&middle), Arg::write(&back)], "`args[1]` overlaps `args[0]`"),
        (&[Arg::read(&strided)], "`args[0]` is a strided view"),
        (&[Arg::value(&1u32)], "only arrays"),
    ];
    for (args, expected) in refused {
        let error = launch_closure(&queue, "refused", args, |_| unreachable!()).unwrap_err();
        assert!(
            error.kind() == ErrorKind::InvalidArgument && error.to_string().contains(expected),
            "{error}"
        );
    }
    let args = [Arg::read(&front), Arg::read(&front), Arg::read_write(&back)];
    launch_closure(&queue, "disjoint", &args, |args| args.write::<i32>(2).copy_from_slice(args.read(1)))?;
    assert_eq!(a.to_vec::<i32>()?, [1, 2, 1, 2]);
    Ok(())
}

#[test]
fn a_closure_reads_earlier_results_even_if_they_were_queued_while_the_device_was_busy() -> Result<()> {
    let (queue, [a, output]) = queue_and_arrays();
    let (other, (release, released)) = (Queue::new(queue.device())?, channel());
    launch_closure(&queue, "busy", &[Arg::read_write(&a)], move |_| released.recv().unwrap())?;
    other.assign(&a, &a + 1)?;
    let earlier = [queue.run(&a * 10)?, other.run(&a * 100)?];
    launch_closure(&queue, "reader", &[Arg::write(&output)], move |args| {
        (&earlier[0] + &earlier[1]).run().unwrap().read(args.write::<i32>(0)).unwrap();
    })?;
    let later = other.run(&output + 1)?;
    release.send(()).unwrap();
    assert_eq!(later.to_vec::<i32>()?, [221, 331, 441, 551]);
    Ok(())
}

#[test]
fn a_wait_in_a_closure_that_could_never_end_is_an_error() -> Result<()> {
    let (queue, [own, later]) = queue_and_arrays();
    let ((release, released), (report, reports)) = (channel(), channel());
    let (captured, its_queue) = ([own.clone(), later.clone()], queue.clone());
    launch_closure(&queue, "impatient", &[Arg::read_write(&own)], move |_| {
        released.recv().unwrap();
        let [own, later] = captured.map(|array| array.to_vec::<i32>().map(drop));
        report.send([own, later, its_queue.synchronize()]).unwrap();
    })?;
    later.assign(&own * 2)?;
    release.send(()).unwrap();
    for outcome in reports.recv().unwrap() {
        assert!(outcome.unwrap_err().to_string().contains("cannot wait for its own launch"));
    }
    assert_eq!(later.to_vec::<i32>()?, [2, 4, 6, 8]);
    Ok(())
}

#[test]
fn of_two_closures_that_wait_for_each_other_one_is_refused() -> Result<()> {
    let (first, arrays) = queue_and_arrays::<2>();
    let queues = [Queue::new(first.device())?, first];
    let (gate, (report, reports)) = (Arc::new(RwLock::new(())), channel());
    let closed = gate.write().unwrap();
    for own in 0..2 {
        let (other, gate, report) = (arrays[1 - own].clone(), Arc::clone(&gate), report.clone());
        launch_closure(&queues[own], "crossed", &[Arg::read_write(&arrays[own])], move |_| {
            drop(gate.read());
            report.send(other.to_vec::<i32>().is_ok()).unwrap();
        })?;
    }
    drop(closed);
    assert_eq!(Vec::from_iter(reports.iter().take(2)), [false, true]);
    Ok(())
}

#[test]
fn a_closure_may_end_the_process_from_its_own_thread_or_from_one_that_it_starts() {
    for place in ["own", "other"] {
        let output = alone(&wootz::cpu(), &[("EXIT_FROM", place)], || {
            let (queue, [a]) = queue_and_arrays();
            let exit = || {
                println!("exiting");
                std::process::exit(0)
            };
            launch_closure(&queue, "exit", &[Arg::write(&a)], move |_| {
                match &std::env::var("EXIT_FROM").unwrap()[..] {
                    "own" => exit(),
                    _ => std::thread::spawn(exit).join().unwrap(),
                }
            })?;
            panic!("the process outlived its exit: {:?}", a.to_vec::<i32>())
        });
        assert!(String::from_utf8_lossy(&output.stdout).contains("exiting"));
    }
}
