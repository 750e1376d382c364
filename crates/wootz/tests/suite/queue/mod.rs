//! The queue on real devices. Its policy is pinned on a fake one, in `wootz-queue`.

mod closures;
#[cfg(feature = "cuda")]
mod cuda;
#[cfg(unix)]
mod fork;
mod plans;
mod process;
mod stress;

use wootz::{Array, Combine, DType, ErrorKind, Operation, Queue, op};

use crate::harness::devices::on_each;

#[test]
fn threads_that_share_a_queue_each_read_their_own_result() {
    on_each(|device| {
        let queue = Queue::new(device)?;
        let rounds = if device.kind() == wootz::DeviceKind::Wgpu { 100 } else { 1000 };
        let work = |thread: i32| {
            (0..rounds).try_for_each(|round| {
                let copies = Array::from_slice(device, &[1024], &[1000 * thread + round; 1024])?;
                let sum = queue.run(op::reduce(Combine::Sum, &copies))?;
                assert_eq!(sum.to_vec::<i32>()?, [1024 * (1000 * thread + round)]);
                Ok(())
            })
        };
        std::thread::scope(|scope| {
            let threads: Vec<_> = (0..8).map(|thread| scope.spawn(move || work(thread))).collect();
            threads.into_iter().try_for_each(|thread| thread.join().unwrap())
        })
    });
}

#[test]
fn ranges_and_strided_views_are_read_and_written_in_order() {
    on_each(|device| {
        let a = Array::full(device, DType::I16, &[3, 3], 1)?;
        a.assign(op::accumulate(Combine::Sum, &a).axis(1))?;
        a.slice(0, 1..2)?.write(&[7i16, 8, 9])?;
        a.slice(1, 2..)?.write(&[-1i16, -2, -3])?;
        a.assign(op::accumulate(Combine::Sum, &a).axis(0))?;
        assert_eq!(a.slice(0, 2..)?.to_vec::<i16>()?, [9, 12, -6]);
        assert_eq!(a.slice(1, ..1)?.to_vec::<i16>()?, [1, 8, 9]);
        Ok(())
    });
}

#[test]
fn events_order_queues_and_tell_the_time() {
    on_each(|device| {
        let (first, second) = (Queue::new(device)?, Queue::new(device)?);
        let a = Array::full(device, DType::I32, &[1 << 16], 1)?;
        let start = first.record_event();
        first.assign(&a, op::accumulate(Combine::Sum, &a))?;
        let end = first.record_event();
        second.run_after(&end)?;
        second.synchronize()?;
        assert!(start.is_done() && end.is_done());
        assert!(!end.elapsed_since(&start)?.is_zero() && start.elapsed_since(&end)?.is_zero());
        Ok(())
    });
}

#[test]
fn a_data_error_spoils_only_its_outputs_and_what_follows_from_them() {
    on_each(|device| {
        let queue = Queue::new(device)?;
        let (good, bad) =
            (Array::from_slice(device, &[2], &[1, 1])?, Array::from_slice(device, &[2], &[1, -1])?);
        let before = queue.run(op::sequence_bounds(&good))?;
        let spoiled = queue.run(op::sequence_bounds(&bad))?;
        let after = queue.run(op::sequence_bounds(&good))?;
        let derived = op::reduce(Combine::Sum, &spoiled).run()?;
        for sound in [before, after] {
            assert_eq!(sound.to_vec::<i32>()?, [0, 0, 2, 2]);
        }
        assert_eq!(queue.synchronize().unwrap_err().kind(), ErrorKind::InvalidData);
        queue.synchronize()?;
        spoiled.slice(0, ..1)?.fill(0)?;
        for array in [&spoiled, &derived] {
            assert!(array.to_vec::<i32>().unwrap_err().to_string().contains("sequence_bounds: a segment id"));
        }
        spoiled.assign(op::sequence_bounds(&good))?;
        assert_eq!(spoiled.to_vec::<i32>()?, [0, 0, 2, 2]);
        Ok(())
    });
}

#[test]
fn a_thread_that_ends_loses_no_work_and_no_error() {
    on_each(|device| {
        let (a, bad) =
            (Array::full(device, DType::I32, &[4], 1)?, Array::full(device, DType::I32, &[4], -1)?);
        let work = || {
            (0..3).try_for_each(|_| a.assign(op::accumulate(Combine::Sum, &a)))?;
            op::sequence_bounds(&bad).run()
        };
        let spoiled = std::thread::scope(|scope| scope.spawn(work).join().unwrap())?;
        assert_eq!(a.to_vec::<i32>()?, [1, 4, 10, 20]);
        assert_eq!(device.wait_for(&[&spoiled]).unwrap_err().kind(), ErrorKind::InvalidData);
        Ok(())
    });
}

#[test]
fn running_out_of_memory_leaves_the_device_working() {
    on_each(|device| {
        let error = Array::zeros(device, DType::U8, &[1 << 55]).unwrap_err();
        assert!(matches!(error.kind(), ErrorKind::OutOfMemory | ErrorKind::Unsupported), "{error:?}");
        assert_eq!(Array::full(device, DType::U8, &[2], 3)?.to_vec::<u8>()?, [3, 3]);
        Ok(())
    });
}
