//! Each kind of data race, and its correct twin.

use wootz::metal::Kernel;
use wootz::{Array, DType, Queue, Result};

use super::{Simple, on_each};

fn kernel(name: &str) -> Simple<'_> {
    Simple { module: include_bytes!("kernels/races.bc"), name, threads: 128, group: 64 }
}

#[test]
fn a_race_names_both_threads_the_memory_the_offset_and_the_lines() {
    for (name, first, second) in [
        (
            "read_after_write",
            "thread (32, 0, 0) at races.metal:5 writes 4 bytes at offset 128 of the threadgroup variable `tile`",
            "thread (31, 0, 0) at tiles.h:21 reads there with no barrier between them",
        ),
        (
            "write_after_read",
            "thread (32, 0, 0) reads 4 bytes at offset 124",
            "thread (31, 0, 0) writes there",
        ),
        (
            "write_after_write",
            "thread (32, 0, 0) writes 4 bytes at offset 128",
            "thread (0, 0, 0) writes there",
        ),
        (
            "device_within_a_group",
            "thread (32, 0, 0) writes 4 bytes at offset 128 of buffer 1 `out`",
            "thread (31, 0, 0) reads there with no barrier",
        ),
        // Which of two threadgroups comes second is not fixed.
        ("device_across_groups", "of buffer 1 `out`", "there in another threadgroup"),
        ("same_value", "writes 4 bytes at offset 508 of buffer 1 `out`", "writes there"),
        ("bytes", "thread (1, 0, 0) writes 1 byte at offset 0 of", "thread (0, 0, 0) writes there"),
        (
            "neighbouring_lanes",
            "thread (0, 0, 0) reads",
            "thread (1, 0, 0) writes there in the same simdgroup",
        ),
        ("some_lanes", "thread (0, 0, 0) reads", "thread (16, 0, 0) writes there in the same simdgroup"),
        ("counter", "thread (1, 0, 0) writes 4 bytes at offset 0", "thread (0, 0, 0) writes there"),
        (
            "last_group",
            "thread (64, 0, 0) reads 4 bytes at offset 160",
            "thread (40, 0, 0) writes there in another threadgroup",
        ),
    ] {
        let error = kernel(name).failure(&[0], 128);
        let (access, other) =
            error.split_once(", which is a data race: ").unwrap_or_else(|| panic!("{error}"));
        assert!(access.contains(first) && other.contains(second), "{error}");
    }
}

#[test]
fn a_read_of_what_nothing_wrote_is_reported_if_the_value_is_used() {
    for (name, thread) in [("unwritten", 40), ("unwritten_scan", 2), ("unwritten_condition", 0)] {
        let (error, offset) = (kernel(name).failure(&[0], 128), 4 * thread);
        let read =
            format!("thread ({thread}, 0, 0) reads 4 bytes at offset {offset} of the threadgroup variable");
        assert!(error.contains(&read) && error.contains("`tile`, which nothing has written"), "{error}");
    }
}

#[test]
fn the_correct_twins_run() {
    type Expected = fn(u32) -> u32;
    let twins: [(&str, Expected); 14] = [
        ("read_after_write", |i| i ^ 63),
        ("write_after_read", |i| i ^ 63),
        ("write_after_write", |i| i ^ 32),
        ("device_within_a_group", |i| i ^ 63),
        ("device_across_groups", |i| (i ^ 1) + 1),
        ("same_value", |_| 7),
        ("bytes", |i| if i < 32 { 0x8382_8180 + i * 0x0404_0404 } else { 0 }),
        ("neighbouring_lanes", |i| i ^ 1),
        ("some_lanes", |i| if i & 16 == 0 { (i ^ 1) + 16 } else { 0 }),
        ("counter", |_| 64),
        ("last_group", |i| if i == 0 { 2 } else { 5 * u32::from([1, 40, 104].contains(&i)) }),
        ("unwritten", |i| i),
        ("unwritten_scan", |_| 20),
        ("unwritten_condition", |_| 2),
    ];
    on_each(|device| {
        for (name, expected) in twins {
            assert_eq!(
                kernel(name).run(device, &[1], 128)?,
                (0..128).map(expected).collect::<Vec<_>>(),
                "{name}"
            );
        }
        Ok(())
    });
}

#[test]
fn two_bindings_of_one_array_race_where_they_meet() -> Result<()> {
    let (cpu, copy) = (wootz::cpu(), Kernel::from_module(include_bytes!("kernels/faults.bc"), "copy")?);
    let (queue, array) = (Queue::new(&cpu)?, Array::from_slice(&cpu, &[65], &Vec::from_iter(0..65u32))?);
    let run = |from: &Array| {
        copy.launch([64, 1, 1], [64, 1, 1]).buffer("in", from).buffer("out", &array).run(&queue)?;
        queue.synchronize()
    };
    run(&array)?;
    let error = run(&array.slice(0, 1..)?).unwrap_err().to_string();
    assert!(
        error.contains("thread (1, 0, 0) writes") && error.contains("race: thread (0, 0, 0) reads"),
        "{error}"
    );
    Ok(())
}

#[test]
fn races_can_be_allowed() -> Result<()> {
    let (cpu, racy) = (wootz::cpu(), Kernel::from_module(kernel("bytes").module, "bytes")?);
    let (flag, out) = (Array::zeros(&cpu, DType::U32, &[1])?, Array::zeros(&cpu, DType::U8, &[4])?);
    racy.launch([8, 1, 1], [8, 1, 1])
        .buffer(0, &flag)
        .buffer(1, &out)
        .allow_races()
        .run(&cpu.default_queue()?)?;
    assert_eq!(out.to_vec::<u8>()?, [129, 131, 133, 135]);
    Ok(())
}
