//! Tests that need the crate's insides. What the operations compute is tested through the public API, in `wootz`.

mod arena;
mod fused;
mod interpreter;
mod matrices;
pub(crate) mod samples;
mod strategies;
mod translation;

use crate::{WgpuBackend, adapters};

/// A back end of the test's own, on the best adapter. Without one the test is skipped, unless wgpu was asked for.
pub(crate) fn backend() -> Option<WgpuBackend> {
    let asked = std::env::var("WOOTZ_TEST_DEVICES").map(|names| names.contains("wgpu"));
    assert!(!(asked == Ok(true) && adapters().is_empty()), "wgpu was asked for, and there is no adapter");
    let adapter = adapters().first().filter(|_| asked != Ok(false));
    if adapter.is_none() {
        eprintln!("SKIPPED: no wgpu adapter is under test");
    }
    adapter.map(|adapter| WgpuBackend::new(adapter).unwrap())
}
