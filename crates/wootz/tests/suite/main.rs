//! One suite for every back end, held against a plain reference.
//!
//! - By default it runs on each back end that is present, and says which it skips.
//! - `WOOTZ_TEST_DEVICES=cuda,wgpu:1` names the devices instead; one that is absent fails every test.
//! - `WOOTZ_TEST_VERBOSE=1` prints each case before it runs, which finds one that ends the process.
//! - Names start with their family, as in `cargo test --test suite sort::`.
//! - `-- --ignored --test-threads 1` runs the tests that need 40 GiB or more on the device.

mod harness;
mod reference;

mod attention;
mod bounds;
mod conv;
mod copy;
mod distributed;
mod errors;
mod expressions;
mod foreign;
mod graph;
mod huge;
mod index;
mod map;
mod matmul;
mod metal;
mod methods;
mod nn;
mod pool;
mod precision;
mod property;
mod queue;
mod reduce;
mod repeats;
mod replay;
mod scan;
mod segments;
mod softmax;
mod sort;
#[cfg(feature = "wgpu")]
mod wgsl;
