//! Closures as kernels, which can also block and fail on cue.

use std::sync::mpsc::channel;

use wootz::kernel::{Arg, launch_closure};
use wootz::{Array, Combine, DType, ErrorKind, Operation, Queue, Result, op};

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
