//! Which lanes are active in a simd operation, and who waits at a barrier.

use super::{Simple, numbers, on_each, per_lane};

const MODULE: &[u8] = include_bytes!("kernels/flow.bc");

/// Checks a kernel with whole simdgroups, with a short one in each threadgroup, and with a clipped last group.
#[track_caller]
fn check(name: &str, expected: impl Fn(usize, &[u32]) -> u32) {
    on_each(|device| {
        for (threads, group) in [(512, 128), (400, 80), (301, 64)] {
            let input = numbers(threads);
            let output = Simple { module: MODULE, name, threads, group }.run(device, &input, threads)?;
            assert_eq!(output, per_lane(&input, group, &expected), "{threads} threads in groups of {group}");
        }
        Ok(())
    });
}

#[test]
fn each_side_of_a_branch_has_its_own_lanes_and_they_rejoin() {
    check("branches", |lane, all| {
        let way = |x: u32| (x % 4).min(2);
        let alike =
            |lanes: &[u32]| lanes.iter().copied().filter(|&x| way(x) == way(all[lane])).collect::<Vec<_>>();
        let result = match way(all[lane]) {
            0 => alike(all).iter().sum(),
            1 => alike(&all[..lane]).iter().sum(),
            _ => alike(all).into_iter().max().unwrap(),
        };
        result + 1_000_000 * all.len() as u32
    });
}

#[test]
fn lanes_that_arrive_by_different_edges_are_together() {
    check("either", |lane, all| {
        let takes = |x: &u32| *x < 200 || x % 2 == 1;
        let total: u32 = all.iter().copied().filter(takes).sum();
        total * (1 + u32::from(takes(&all[lane])))
    });
}

#[test]
fn lanes_leave_a_loop_one_by_one_and_wait_after_it() {
    check("uneven_loop", |lane, all| {
        let counts = |x: u32, round: u32| round < x % 8 && x >> round & 8 == 0;
        let together = |round| all.iter().filter(|&&x| counts(x, round)).count() as u32;
        (0..8).filter(|&round| counts(all[lane], round)).map(together).sum::<u32>() + 1000 * all.len() as u32
    });
}

#[test]
fn phis_take_their_values_at_once() {
    on_each(|device| {
        let input = numbers(100);
        let expected: Vec<_> = input.iter().zip(0..).map(|(&x, i)| if x % 2 == 0 { x } else { i }).collect();
        assert_eq!(
            Simple { module: MODULE, name: "swap", threads: 100, group: 64 }.run(device, &input, 100)?,
            expected
        );
        Ok(())
    });
}

#[test]
fn threads_that_return_early_count_as_arrived() {
    on_each(|device| {
        let mut input = numbers(384);
        input[160..192].fill(0);
        let staying = per_lane(&input, 128, |_, all| all.iter().filter(|&&x| x >= 400).count() as u32);
        let left = |i: usize| if input[i] < 400 { 7 } else { input[i] };
        let expected: Vec<_> =
            (0..384).map(|i| if input[i] < 400 { 0 } else { left(i ^ 33) + 1000 * staying[i] }).collect();
        let kernel = Simple { module: MODULE, name: "early_return", threads: 384, group: 128 };
        assert_eq!(kernel.run(device, &input, 384)?, expected);
        Ok(())
    });
}

#[test]
fn a_barrier_may_depend_on_data_that_all_threads_agree_about() {
    on_each(|device| {
        let input = numbers(256);
        let sums = per_lane(&input, 128, |_, all| all.iter().sum::<u32>());
        let kernel = Simple { module: MODULE, name: "guarded_barrier", threads: 256, group: 128 };
        assert_eq!(kernel.run(device, &input, 256)?, (0..256).map(|i| 32 * sums[i ^ 32]).collect::<Vec<_>>());
        Ok(())
    });
}

/// On CUDA, each block of such a launch runs several threadgroups.
#[test]
fn a_short_kernel_over_many_threadgroups_runs_each_thread_once() {
    on_each(|device| {
        for (threads, group) in [(4100 * 3, 3), (4101 * 8 + 5, 8)] {
            let input = numbers(threads);
            let output = Simple { module: MODULE, name: "accumulate", threads, group }.run(
                device,
                &input,
                threads + 64,
            )?;
            assert_eq!((&output[..threads], &output[threads..]), (&input[..], &[0; 64][..]));
        }
        Ok(())
    });
}
