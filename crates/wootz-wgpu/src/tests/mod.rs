//! Tests that need the crate's insides. What the operations compute is tested through the public API, in `wootz`.

mod samples;
mod translation;
