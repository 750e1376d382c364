//! The locking, under many seeded schedules of the `shuttle` model checker. It reports deadlocks, and the fake
//! device's memory reports races.

#[path = "../tests/fake/mod.rs"]
mod fake;

use std::sync::Arc;

use fake::{Ends, Fake, ROOMY, buffers, launch, launch_as, read};
use shuttle::scheduler::{PctScheduler, RandomScheduler};
use shuttle::sync::{Condvar, Mutex};
use shuttle::{Config, Runner, thread};

use crate::{Access, Limits, Scheduler};

const SCHEDULES: usize = 400;

/// Explores `scenario` on a tightly limited device, which also runs batches of its own accord.
fn explore(scenario: fn(&Arc<Scheduler>)) {
    let run = move || {
        let (fake, scheduler) = Fake::new(2, Limits { launches_in_flight: 3, backlog_bytes: 256, ..ROOMY });
        let device = thread::spawn(move || {
            for _ in 0..3 {
                fake.commits().checked_sub(1).map(|newest| fake.finish(newest));
            }
        });
        scenario(&scheduler);
        device.join().unwrap();
        assert_eq!((scheduler.wait_all(), scheduler.counters().queues_with_pending), (Ok(()), 0));
    };
    Runner::new(RandomScheduler::new_from_seed(1, SCHEDULES), Config::new()).run(run);
    Runner::new(PctScheduler::new_from_seed(2, 4, SCHEDULES), Config::new()).run(run);
}

/// Runs `work` on `count` threads, and gives their results.
fn on_threads<T: Send + 'static>(count: usize, work: impl Fn(usize) -> T + Send + Sync + 'static) -> Vec<T> {
    let work = Arc::new(work);
    let spawn = |index| {
        let work = Arc::clone(&work);
        thread::spawn(move || work(index))
    };
    (0..count).map(spawn).collect::<Vec<_>>().into_iter().map(|thread| thread.join().unwrap()).collect()
}

#[test]
fn updates_from_several_queues_and_reads_are_never_lost_or_early() {
    explore(|scheduler| {
        let (shared, [counter]) = (Arc::clone(scheduler), buffers(scheduler).map(Arc::new));
        let total = Arc::clone(&counter);
        on_threads(3, move |_| {
            let queue = shared.queue().unwrap();
            launch(&queue, &counter, &[&counter]);
            let seen = read(&counter).unwrap();
            launch(&queue, &counter, &[&counter]);
            launch(&queue, &counter, &[&counter]);
            assert!(seen >= 1 && read(&counter).unwrap() >= seen + 2);
        });
        assert_eq!(read(&total), Ok(9));
    });
}

#[test]
fn host_writes_never_race_with_launches_or_each_other() {
    explore(|scheduler| {
        let (queue, [a, b]) = (scheduler.queue().unwrap(), buffers(scheduler));
        on_threads(4, move |index| {
            if index < 2 {
                a.write(0, &[10, 10]).unwrap();
                assert_eq!(read(&a), Ok(10));
            } else {
                launch(&queue, &b, &[&a]);
                assert!(matches!(read(&b), Ok(1 | 11)));
            }
        });
    });
}

#[test]
fn queues_that_wait_for_each_other_do_not_deadlock() {
    explore(|scheduler| {
        let (queues, pair) = ([(); 2].map(|()| scheduler.queue().unwrap()), buffers::<2>(scheduler));
        on_threads(2, move |own| {
            let other = 1 - own;
            for _ in 0..2 {
                launch(&queues[own], &pair[own], &[&pair[other]]);
                queues[other].after(&queues[own].record()).unwrap();
            }
            queues[own].wait().unwrap();
            assert!(read(&pair[own]).unwrap() >= 1);
        });
    });
}

#[test]
fn a_failure_is_raised_exactly_once_and_never_read_as_success() {
    explore(|scheduler| {
        let (shared, queue, [bad, derived]) =
            (Arc::clone(scheduler), scheduler.queue().unwrap(), buffers(scheduler));
        launch_as(&queue, "faulty", (&bad, Access::Overwrite), &[], Ends::InFailure);
        let raised = on_threads(3, move |index| match index {
            0 => queue.wait().is_err(),
            1 => shared.wait_all().is_err(),
            _ => {
                launch(&shared.queue().unwrap(), &derived, &[&bad]);
                !read(&derived).unwrap_err().message.contains("no valid result")
            }
        });
        assert_eq!(raised.into_iter().filter(|&raised| raised).count(), 1);
    });
}

#[test]
fn pooled_memory_is_never_handed_out_while_in_use() {
    explore(|scheduler| {
        let shared = Arc::clone(scheduler);
        on_threads(2, move |index| {
            let (queue, [result]) = (shared.queue().unwrap(), buffers(&shared));
            for _ in 0..3 {
                let input = shared.alloc(2).unwrap();
                input.write(0, &[10 * index as u8, 0]).unwrap();
                launch(&queue, &result, &[&result, &input]);
            }
            assert_eq!(read(&result), Ok(3 + 30 * index as u8));
        });
    });
}
