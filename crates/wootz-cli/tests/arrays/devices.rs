//! Naming, choosing and listing devices.

use crate::{Folder, Outcome};

#[test]
fn the_list_has_every_back_end() {
    let outcome = Folder::new().wootz("devices");
    assert_eq!(outcome.status, Some(0));
    let line = |kind| outcome.stdout.lines().find(|line| line.starts_with(kind)).unwrap_or_default();
    assert!(
        line("cpu").ends_with("(default)") && line("cuda").len() > 10 && line("wgpu").len() > 10,
        "{outcome:?}"
    );
}

#[test]
fn an_absent_device_has_status_3_and_an_unknown_one_2() {
    let folder = Folder::new();
    folder.fails("run sort [1] --device cuda:99", 3, &["cuda:99"]);
    folder.fails("run --device cpu:1 sort [1]", 3, &["cpu:1"]);
    folder.fails("bench --device cuda:99", 3, &["cuda:99"]);
    folder.fails("run sort [1] --device tpu", 2, &["tpu", "cpu, cuda or wgpu"]);
    let outcome = Outcome::of(folder.command("run sort [1]").env("WOOTZ_DEVICE", "cuda:99"));
    assert!(outcome.status == Some(3) && outcome.stderr.contains("WOOTZ_DEVICE"), "{outcome:?}");
}

#[test]
fn a_device_that_was_not_named_is_announced() {
    let folder = Folder::new();
    // wgpu declines f64, so wherever that is the best device this also tests moving on to the next.
    let outcome = Outcome::of(folder.command("run sort [2,1] --dtype f64").env_remove("WOOTZ_DEVICE"));
    assert!(outcome.stdout == "[1.0, 2.0]\n" && outcome.stderr.contains("using "), "{outcome:?}");
    assert_eq!(folder.wootz("run sort [2,1] --device cpu").stderr, "");
}
