//! The queue's promises, on a device whose batches finish on command. Batches are numbered as they are committed.

mod fake;

use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

use fake::{Ends, Fake, ROOMY, buffers, launch, launch_as, read};
use wootz_queue::Access::{Overwrite, Write};
use wootz_queue::{Binding, Fault, FaultKind, Launch, Limits, Name, Queue, Scheduler};

fn device() -> (Fake, Arc<Scheduler>, Queue, Queue) {
    let (fake, scheduler) = Fake::new(32, ROOMY);
    let (first, second) = (scheduler.queue().unwrap(), scheduler.queue().unwrap());
    (fake, scheduler, first, second)
}

mod batching {
    use super::*;

    #[test]
    fn a_launch_returns_before_it_has_run() {
        let (fake, scheduler, queue, _) = device();
        let [a] = buffers(&scheduler);
        launch(&queue, &a, &[]);
        assert_eq!((fake.blocked_on(), scheduler.counters().queues_with_pending), (vec![], 1));
        assert_eq!(read(&a), Ok(1));
        assert_eq!(scheduler.counters().queues_with_pending, 0);
    }

    #[test]
    fn a_launch_is_committed_at_once_when_the_previous_batch_has_ended() {
        let (fake, scheduler, queue, _) = device();
        let [a] = buffers(&scheduler);
        for batch in 0..5 {
            launch(&queue, &a, &[&a]);
            assert_eq!(fake.commits(), batch + 1);
            fake.finish(batch).unwrap();
        }
    }

    #[test]
    fn a_busy_device_gets_full_batches() {
        let (_, scheduler, queue, _) = device();
        let [a] = buffers(&scheduler);
        (0..1000).for_each(|_| launch(&queue, &a, &[&a]));
        let counters = scheduler.counters();
        assert_eq!((counters.launches, counters.commits), (1000, 1 + 999 / 32));
        assert_eq!(read(&a), Ok((1000 % 256) as u8));
    }

    #[test]
    fn the_batch_limit_is_a_setting() {
        let (fake, scheduler) = Fake::new(3, ROOMY);
        let (queue, [a]) = (scheduler.queue().unwrap(), buffers(&scheduler));
        (0..10).for_each(|_| launch(&queue, &a, &[]));
        assert_eq!(fake.commits(), 4);
    }

    #[test]
    fn an_open_batch_waits_for_the_next_launch_wait_event_or_flush() {
        for trigger in 0..7 {
            let (fake, scheduler, queue, _) = device();
            let [a, unrelated] = buffers(&scheduler);
            launch(&queue, &a, &[]);
            launch(&queue, &a, &[]);
            fake.finish(0).unwrap();
            assert_eq!(fake.commits(), 1);
            match trigger {
                0 => launch(&queue, &a, &[]),
                1 => drop(read(&a)),
                2 => drop(read(&unrelated)),
                3 => drop(queue.record()),
                4 => queue.flush(),
                5 => queue.wait().unwrap(),
                _ => scheduler.wait_all().unwrap(),
            }
            assert_eq!(fake.commits(), 2, "trigger {trigger}");
        }
    }
}

mod waiting {
    use super::*;

    #[test]
    fn a_host_copy_does_not_wait_for_a_batch_that_binds_only_other_buffers() {
        let (fake, scheduler, queue, other) = device();
        let [a, b, c] = buffers(&scheduler);
        launch(&queue, &a, &[]);
        launch(&queue, &b, &[]);
        queue.flush();
        launch(&other, &c, &[]);
        assert_eq!(read(&a), Ok(1));
        a.write(1, &[9]).unwrap();
        assert_eq!(fake.blocked_on(), [0]);
    }

    #[test]
    fn a_read_waits_for_the_writer_and_a_write_for_the_readers_too() {
        let (fake, scheduler, queue, other) = device();
        let [a, b, c] = buffers(&scheduler);
        launch(&queue, &b, &[&a]);
        launch(&other, &c, &[&a]);
        assert_eq!((read(&a), fake.blocked_on()), (Ok(0), vec![]));
        a.write(0, &[5]).unwrap();
        assert_eq!(fake.blocked_on(), [0, 1]);
        assert_eq!((read(&b), read(&c)), (Ok(1), Ok(1)));
    }

    #[test]
    fn a_queue_waits_for_its_own_work_and_the_device_for_all() {
        let (fake, scheduler, queue, other) = device();
        let [a, b] = buffers(&scheduler);
        launch(&queue, &a, &[]);
        launch(&other, &b, &[]);
        other.wait().unwrap();
        assert_eq!((fake.blocked_on(), scheduler.counters().queues_with_pending), (vec![1], 1));
        scheduler.wait_all().unwrap();
        assert_eq!((fake.blocked_on(), scheduler.counters().queues_with_pending), (vec![1, 0], 0));
    }

    #[test]
    fn waits_for_buffers_cover_readers_and_can_leave_out_one_queue() {
        let (fake, scheduler, queue, other) = device();
        let [a, b, c] = buffers(&scheduler);
        launch(&queue, &b, &[&a]);
        launch(&other, &c, &[&a]);
        queue.wait_buffers_on_other_queues(&[&a, &b]).unwrap();
        assert_eq!(fake.blocked_on(), [1]);
        scheduler.wait_buffers(&[&a]).unwrap();
        assert_eq!(fake.blocked_on(), [1, 0]);
    }

    #[test]
    fn a_conflict_between_queues_is_a_wait_on_the_device() {
        for (first_writes, second_writes) in [(true, false), (false, true), (true, true), (false, false)] {
            let (fake, scheduler, queue, other) = device();
            let [shared, a, b] = buffers(&scheduler);
            for (queue, own, writes) in [(&queue, &a, first_writes), (&other, &b, second_writes)] {
                if writes { launch(queue, &shared, &[own]) } else { launch(queue, own, &[&shared]) }
            }
            let expected = if first_writes || second_writes { vec![0] } else { vec![] };
            assert_eq!((fake.follows(1), fake.blocked_on()), (expected, vec![]));
        }
    }

    #[test]
    fn a_conflict_with_an_open_batch_commits_it() {
        let (fake, scheduler, queue, other) = device();
        let [a, b] = buffers(&scheduler);
        launch(&queue, &a, &[&a]);
        launch(&queue, &a, &[&a]);
        launch(&other, &b, &[&a]);
        assert_eq!((fake.follows(2), read(&b)), (vec![1], Ok(3)));
    }

    #[test]
    fn a_blocked_wait_holds_no_lock() {
        let (fake, scheduler, queue, other) = device();
        let [a, b] = buffers(&scheduler);
        fake.hold(0);
        launch(&queue, &a, &[]);
        std::thread::scope(|scope| {
            let reader = scope.spawn(|| read(&a));
            fake.until_blocked_on(0);
            launch(&other, &b, &[]);
            assert_eq!(read(&b), Ok(1));
            launch(&queue, &a, &[&a]);
            fake.release_all();
            assert_eq!(reader.join().unwrap(), Ok(2));
        });
    }
}

mod events {
    use super::*;

    #[test]
    fn an_event_covers_the_work_before_it_and_no_more() {
        let (fake, scheduler, queue, _) = device();
        let [a] = buffers(&scheduler);
        launch(&queue, &a, &[]);
        let event = queue.record();
        launch(&queue, &a, &[]);
        assert!(!event.is_done());
        event.wait().unwrap();
        assert!(event.is_done());
        event.wait().unwrap();
        assert_eq!(fake.blocked_on(), [0, 1]);
    }

    #[test]
    fn another_queue_waits_for_an_event_on_the_device() {
        let (fake, _, queue, other) = device();
        other.after(&queue.record()).unwrap();
        assert_eq!(fake.blocked_on(), []);
        other.wait().unwrap();
        assert_eq!((fake.follows(1), fake.blocked_on()), (vec![0], vec![0, 1]));
    }

    #[test]
    fn another_devices_event_is_waited_for_on_the_host() {
        let ((fake, _, queue, _), (_, _, elsewhere, _)) = (device(), device());
        elsewhere.after(&queue.record()).unwrap();
        assert_eq!(fake.blocked_on(), [0]);
    }

    #[test]
    fn two_events_give_the_device_time_between_them() {
        let (_, scheduler, queue, _) = device();
        let [a] = buffers(&scheduler);
        let start = queue.record();
        (0..40).for_each(|_| launch(&queue, &a, &[]));
        assert_eq!(queue.record().since(&start), Ok(Duration::from_secs(2)));
    }
}

mod failures {
    use super::*;

    /// After a batch that keeps the device busy: one that runs `fine` into the first buffer and `faulty` into
    /// the second.
    fn with_a_bad_launch(ends: Ends) -> (Fake, Arc<Scheduler>, Queue, [wootz_queue::Buffer; 3]) {
        let (fake, scheduler, queue, _) = device();
        let [a, b, c] = buffers(&scheduler);
        launch(&queue, &c, &[]);
        launch_as(&queue, "fine", (&a, Overwrite), &[&c], Ends::Well);
        launch_as(&queue, "fine", (&a, Overwrite), &[&c], Ends::Well);
        launch_as(&queue, "faulty", (&b, Overwrite), &[], ends);
        queue.flush();
        (fake, scheduler, queue, [a, b, c])
    }

    #[test]
    fn a_failure_is_raised_once_and_names_the_batchs_kernels() {
        let (_, scheduler, queue, _) = with_a_bad_launch(Ends::InFailure);
        let message = "the batch that ran `fine`, `faulty` failed: the fake device gave up";
        assert_eq!(queue.wait(), Err(Fault::new(FaultKind::Launch, message)));
        assert_eq!((queue.wait(), scheduler.wait_all()), (Ok(()), Ok(())));
    }

    #[test]
    fn any_wait_that_covers_the_batch_raises_it_even_if_a_launch_saw_it_end() {
        for (wait, pruned) in (0..5).flat_map(|wait| [(wait, false), (wait, true)]) {
            let (fake, scheduler, queue, [a, _, c]) = with_a_bad_launch(Ends::InFailure);
            if pruned {
                fake.finish(1).unwrap_err();
                launch(&queue, &buffers::<1>(&scheduler)[0], &[]);
            }
            let raised = match wait {
                0 => read(&a).map(drop),
                1 => c.write(0, &[7]),
                2 => scheduler.wait_buffers(&[&c]),
                3 => queue.record().wait(),
                _ => scheduler.wait_all(),
            };
            assert!(raised.unwrap_err().message.contains("`faulty`"), "wait {wait}");
            assert_eq!((scheduler.wait_all(), read(&c)), (Ok(()), Ok(1)), "wait {wait}");
        }
    }

    #[test]
    fn another_queues_wait_does_not_raise_it() {
        let (fake, scheduler, queue, _) = with_a_bad_launch(Ends::InFailure);
        fake.finish(1).unwrap_err();
        assert_eq!(scheduler.queue().unwrap().wait(), Ok(()));
        assert!(queue.wait().is_err());
    }

    #[test]
    fn spoiled_buffers_and_their_descendants_fail_until_wholly_overwritten() {
        let (_, scheduler, queue, [a, b, c]) = with_a_bad_launch(Ends::InFailure);
        let (other, [derived]) = (scheduler.queue().unwrap(), buffers(&scheduler));
        launch(&other, &derived, &[&b]);
        launch(&queue, &b, &[&c]);
        assert!(scheduler.wait_all().is_err());
        assert_eq!(read(&b), Ok(2));
        for spoiled in [&a, &derived] {
            assert!(
                read(spoiled).unwrap_err().message.contains("no valid result, because the batch that ran")
            );
            spoiled.write(0, &[1]).unwrap();
            launch_as(&queue, "part", (spoiled, Write), &[], Ends::Well);
            launch(&queue, spoiled, &[spoiled]);
            assert!(read(spoiled).is_err());
            spoiled.write(0, &[4, 4]).unwrap();
            assert_eq!(read(spoiled), Ok(4));
        }
    }

    #[test]
    fn a_data_error_belongs_to_its_launch() {
        let (_, scheduler, queue, [a, b, c]) = with_a_bad_launch(Ends::WithBadData);
        launch_as(&queue, "tripped", (&c, Overwrite), &[&b], Ends::WithBadData);
        assert_eq!(read(&a), Ok(2));
        assert_eq!(read(&c), Err(Fault::new(FaultKind::Data, "faulty: bad data")));
        assert_eq!(read(&b).unwrap_err().kind, FaultKind::Data);
        assert_eq!(scheduler.wait_all(), Ok(()));
    }

    #[test]
    fn a_launch_that_cannot_be_encoded_spoils_its_output() {
        let (_, scheduler, queue, _) = device();
        let [a] = buffers(&scheduler);
        let bindings = [Binding { buffer: &a, access: Overwrite }];
        let refused = Launch { name: Name::Static("half done"), bindings: &bindings, data_error: "" };
        let fault = queue.launch(refused, |_, _| Err(Fault::new(FaultKind::Launch, "no"))).unwrap_err();
        assert_eq!((fault.message.as_str(), queue.wait()), ("half done: no", Ok(())));
        assert!(read(&a).is_err());
    }

    #[test]
    fn a_dropped_queue_loses_no_work_and_no_error_and_is_then_forgotten() {
        let (fake, scheduler, queue, [a, _, c]) = with_a_bad_launch(Ends::WithBadData);
        launch(&queue, &c, &[&a]);
        drop(queue);
        assert_eq!((fake.commits(), fake.blocked_on(), fake.streams()), (3, vec![], 1));
        assert_eq!((read(&c), fake.streams()), (Ok(3), 0));
        assert_eq!(scheduler.wait_all().unwrap_err().kind, FaultKind::Data);
    }
}

mod joint {
    use wootz_queue::{Access, Buffer, Turn};

    use super::*;

    fn launch_joint(queue: &Queue, output: &Buffer, input: &Buffer) -> Turn {
        let bindings =
            &[Binding { buffer: input, access: Access::Read }, Binding { buffer: output, access: Overwrite }];
        queue
            .launch_joint(Launch { name: Name::Static("joint"), bindings, data_error: "" }, |_, _| Ok(()))
            .unwrap()
    }

    #[test]
    fn its_verdict_spoils_what_it_writes_and_what_follows_from_that() {
        let (_, scheduler, queue, other) = device();
        let [a, b, derived, apart] = buffers(&scheduler);
        launch(&queue, &a, &[]);
        let turn = launch_joint(&queue, &b, &a);
        launch(&other, &derived, &[&b]);
        launch(&queue, &apart, &[&a]);
        assert_eq!(turn.begin(), Ok(()));
        assert!(!turn.fence().is_done());
        let fault = Fault::new(FaultKind::Data, "another rank failed");
        turn.end(Err(fault.clone()));
        assert_eq!((read(&apart), read(&derived)), (Ok(2), Err(fault)));
        assert!(read(&b).is_err() && scheduler.wait_all().is_ok());
    }

    #[test]
    fn its_turn_sees_a_spoiled_input_even_if_that_is_overwritten_later() {
        let (_, scheduler, queue, other) = device();
        let [a, b] = buffers(&scheduler);
        launch_as(&other, "faulty", (&a, Overwrite), &[], Ends::WithBadData);
        let turn = launch_joint(&queue, &b, &a);
        launch(&other, &a, &[]);
        let fault = Fault::new(FaultKind::Data, "faulty: bad data");
        assert_eq!(turn.begin(), Err(fault.clone()));
        turn.end(Err(Fault::new(FaultKind::Data, "a second error")));
        assert_eq!((read(&a), read(&b), scheduler.wait_all()), (Ok(1), Err(fault), Ok(())));
    }

    #[test]
    fn a_dropped_turn_fails_its_launch() {
        let (_, scheduler, queue, _) = device();
        let [a, b] = buffers(&scheduler);
        drop(launch_joint(&queue, &b, &a));
        assert!(read(&b).unwrap_err().message.contains("abandoned"));
    }
}

mod memory {
    use super::*;

    #[test]
    fn dropping_a_buffer_never_waits_and_its_memory_is_reused_only_after_its_batch() {
        let (fake, scheduler, queue, _) = device();
        launch(&queue, &buffers::<1>(&scheduler)[0], &[]);
        let _second = scheduler.alloc(2).unwrap();
        assert_eq!((fake.blocked_on(), fake.allocations()), (vec![], 2));
        fake.finish(0).unwrap();
        let _third = scheduler.alloc(200).unwrap();
        assert_eq!(fake.allocations(), 2);
    }

    #[test]
    fn work_in_flight_is_capped() {
        let (fake, scheduler) = Fake::new(4, Limits { launches_in_flight: 8, ..ROOMY });
        let (queue, [a]) = (scheduler.queue().unwrap(), buffers(&scheduler));
        (0..9).for_each(|_| launch(&queue, &a, &[]));
        assert_eq!(fake.blocked_on(), []);
        (0..100).for_each(|_| launch(&queue, &a, &[]));
        assert!(fake.commits() - fake.blocked_on().len() <= 3);
    }

    #[test]
    fn dropped_results_and_the_pool_stay_within_their_limits() {
        let (_, scheduler) = Fake::new(32, Limits { backlog_bytes: 1 << 20, pool_bytes: 1 << 20, ..ROOMY });
        let queue = scheduler.queue().unwrap();
        for size in 1..2000 {
            launch(&queue, &scheduler.alloc(128 * size).unwrap(), &[]);
            assert!(scheduler.counters().allocated_bytes < 3 << 20, "at {size}");
        }
    }

    #[test]
    fn a_full_device_gives_back_what_it_can_before_an_allocation_fails() {
        let (fake, scheduler, queue, _) = device();
        fake.set_capacity(4096);
        launch(&queue, &scheduler.alloc(2048).unwrap(), &[]);
        drop(scheduler.alloc(1024).unwrap());
        let whole = scheduler.alloc(4096).unwrap();
        for bytes in [1, usize::MAX] {
            assert_eq!(scheduler.alloc(bytes).err().unwrap().kind, FaultKind::OutOfMemory);
        }
        launch(&queue, &whole, &[]);
        assert_eq!(read(&whole), Ok(1));
    }
}
