//! Recording operations and replaying them.

use wootz::Combine::Sum;
use wootz::DType::{F32, I32};
use wootz::ErrorKind::{InvalidArgument, InvalidData};
use wootz::{Array, ConvOptions, Expr, Operation, PoolOptions, Queue, Result, op};

use crate::graph::assert_refused;
use crate::harness::on_each;

/// Something of every family, with temporaries, packing and scratch memory.
fn everything(x: &Array, w: &Array) -> Result<Vec<Array>> {
    let (conv, pool) = (ConvOptions::cross_correlation().padding([1; 4]), PoolOptions::new([2, 2]));
    let y = op::conv(x, w, conv).run()?;
    let pooled = op::maxpool(&y, pool).run()?;
    let dy = op::maxpool_grad(&pooled, &y, pool).run()?;
    let rows = y.reshape(&[64, 1024])?;
    let weights = op::softmax(&op::matmul(&rows, &rows.transpose()?).alpha(1e-4).run()?).run()?;
    let flat = y.reshape(&[y.len()])?;
    let order = op::sortperm(&flat).run()?;
    let ids = flat.expr().gt(0).cast(I32).run()?;
    Ok(vec![
        op::conv_data_grad(&dy, w, x.shape(), conv).run()?,
        op::conv_filter_grad(x, &dy, w.shape(), conv).run()?,
        op::accumulate(Sum, &weights.transpose()?).axis(1).run()?,
        op::accumulate(Sum, &op::gather(&flat, &order).run()?).run()?,
        op::reduce(Sum, &flat).run()?,
        op::scatter_add(&flat, &ids).shape(&[2]).run()?,
        op::sequence_bounds(&ids).run()?,
    ])
}

#[test]
fn a_replay_gives_the_bits_of_the_plain_calls() {
    on_each(|device| {
        let x = Array::full(device, F32, &[4, 16, 32, 32], Expr::normal(0))?;
        let w = Array::full(device, F32, &[16, 16, 3, 3], Expr::normal(1))?;
        let (recording, replayed) = device.record(|| everything(&x, &w))?;
        for round in 0..3 {
            if round > 0 {
                x.assign(Expr::normal(10 + round))?;
                recording.replay()?;
            }
            for (index, (replayed, plain)) in replayed.iter().zip(everything(&x, &w)?).enumerate() {
                assert!(
                    replayed.to_bytes()? == plain.to_bytes()?,
                    "{device}: result {index} in round {round}"
                );
            }
        }
        Ok(())
    });
}

#[test]
fn replays_are_ordered_with_other_launches_queues_and_the_host() {
    on_each(|device| {
        let (count, step) = (Array::zeros(device, I32, &[50_000])?, Array::full(device, I32, &[], 1)?);
        let (add, ()) = device.record(|| count.assign(&count + &step))?;
        let (other, mut expected) = (Queue::new(device)?, 1);
        for round in 0..40 {
            add.replay()?;
            other.replay(&add)?;
            // Neither of these may get ahead of the replays.
            step.write(&[round + 2])?;
            count.assign(&count ^ 5)?;
            expected = (expected + 2 * (round + 1)) ^ 5;
        }
        assert!(count.to_vec::<i32>()? == [expected; 50_000], "{device}");
        Ok(())
    });
}

#[test]
fn threads_may_share_a_recording() {
    on_each(|device| {
        let count = Array::zeros(device, I32, &[1000])?;
        let (add, ()) = device.record(|| count.assign(&(&count + 1).run()?))?;
        std::thread::scope(|scope| {
            let threads = [0; 4].map(|_| scope.spawn(|| (0..25).try_for_each(|_| add.replay())));
            threads.into_iter().try_for_each(|thread| thread.join().unwrap())
        })?;
        assert_eq!(count.to_vec::<i32>()?, [101; 1000], "{device}");
        Ok(())
    });
}

#[test]
fn a_recording_keeps_its_arrays_and_may_be_dropped_while_it_runs() {
    on_each(|device| {
        let total = Array::zeros(device, I32, &[64])?;
        let step = Array::full(device, I32, &[64], 3)?;
        let (add, ()) = device.record(|| total.assign(&total + &step))?;
        drop(step);
        device.synchronize()?;
        // This would get the memory of `step`, had that gone back to the pool.
        let _other = Array::full(device, I32, &[64], 1000)?;
        (0..9).try_for_each(|_| add.replay())?;
        drop(add);
        assert_eq!(total.to_vec::<i32>()?, [30; 64], "{device}");
        Ok(())
    });
}

#[test]
fn a_data_error_spoils_one_replay_and_not_the_next() {
    on_each(|device| {
        let (table, index) =
            (Array::from_slice(device, &[2], &[10, 20])?, Array::from_slice(device, &[1], &[0])?);
        let (lookup, found) = device.record(|| (op::gather(&table, &index).run()? + 1).run())?;
        for (at, expected) in
            [(1, Ok(vec![21])), (2, Err(InvalidData)), (0, Ok(vec![11])), (-1, Err(InvalidData))]
        {
            index.write(&[at])?;
            lookup.replay()?;
            assert_eq!(found.to_vec::<i32>().map_err(|error| error.kind()), expected, "{device}, index {at}");
        }
        assert_eq!(table.to_vec::<i32>()?, [10, 20]);
        Ok(())
    });
}

#[test]
fn only_accepted_operations_are_recorded() {
    on_each(|device| {
        let a = Array::from_slice(device, &[2, 2], &[1, 2, 3, 4])?;
        let (nothing, ()) = device.record(|| Ok(()))?;
        let (double, ()) = device.record(|| {
            assert_eq!(device.record(|| Ok(())).unwrap_err().kind(), InvalidArgument);
            assert_eq!(nothing.replay().unwrap_err().kind(), InvalidArgument);
            assert!(a.assign(&a + 0.5).is_err());
            a.transpose()?.write(&[1, 3, 2, 4])?;
            a.assign(&a * 2)
        })?;
        nothing.replay()?;
        double.replay()?;
        assert_eq!(a.to_vec::<i32>()?, [2, 4, 6, 8], "{device}");

        // A recording that fails is over.
        assert!(device.record(|| a.assign(&a + 0.5)).is_err());
        double.replay()
    });
}

#[test]
fn data_from_the_host_is_replayed_as_it_was_given() {
    on_each(|device| {
        let x = Array::from_slice(device, &[2], &[1, 2])?;
        let (recording, sum) = device.record(|| {
            let sum = Array::from_slice(device, &[2], &[0, 0])?;
            sum.assign(&sum + &x).map(|()| sum)
        })?;
        (0..2).try_for_each(|_| recording.replay())?;
        assert_eq!(sum.to_vec::<i32>()?, [1, 2], "{device}");
        Ok(())
    });
}

#[test]
fn what_a_replay_could_not_repeat_is_refused() {
    on_each(|device| {
        let x = Array::from_slice(device, &[2], &[1f32, 2.0])?;
        assert_refused(device.record(|| (&x / x.sum(..)?.item::<f32>()?).run()), InvalidArgument, &["host"]);
        let on_a_thread = || std::thread::scope(|scope| scope.spawn(|| (&x + 1).run()).join().unwrap());
        assert_refused(device.record(|| (on_a_thread()? * 2).run()), InvalidArgument, &["thread"]);
        assert_refused(device.record(|| (&x * 2).run().and(on_a_thread())), InvalidArgument, &["thread"]);
        assert_refused(device.record(on_a_thread), InvalidArgument, &["thread"]);
        if *device != wootz::cpu() {
            assert_refused(device.record(|| x.to_device(&wootz::cpu())), InvalidArgument, &["host"]);
        }
        let (recording, copy) = device.record(|| x.to_device(device))?;
        x.fill(7)?;
        recording.replay()?;
        assert_eq!(copy.to_vec::<f32>()?, [7.0; 2], "{device}");
        Ok(())
    });
}

#[test]
fn a_buffer_that_is_written_in_parts_recovers_from_a_data_error() {
    on_each(|device| {
        let (table, index) =
            (Array::from_slice(device, &[2], &[10, 20])?, Array::from_slice(device, &[1], &[0])?);
        let (lookup, found) =
            device.record(|| wootz::concatenate(&[&table.gather(0, &index)?, &table], 0))?;
        for (at, expected) in [(2, Err(InvalidData)), (1, Ok(vec![20, 10, 20]))] {
            index.write(&[at])?;
            lookup.replay()?;
            assert_eq!(found.to_vec::<i32>().map_err(|error| error.kind()), expected, "{device}, index {at}");
        }
        Ok(())
    });
}

/// `benches/launch.rs` shows that the time is linear.
#[test]
fn a_long_run_can_be_recorded() -> Result<()> {
    let cpu = wootz::cpu();
    let start = Array::zeros(&cpu, I32, &[1])?;
    let (recording, end) = cpu.record(|| (0..100_000).try_fold(start.clone(), |x, _| (x + 1).run()))?;
    start.fill(5)?;
    recording.replay()?;
    assert_eq!(end.item::<i32>()?, 100_005);
    Ok(())
}
