//! Internal to wootz: the layers and optimisers of neural networks.
//!
//! They are written in the public operations. None has a kernel or a gradient rule of its own.
#![forbid(unsafe_code)]

// The derive macro looks for `Arrays`, `Visitor` and `Result` in a crate of this name.
extern crate self as wootz;

mod check;
pub mod nn;
pub mod optim;

use wootz_core::Result;
use wootz_graph::{Arrays, Visitor};
use wootz_macros::Arrays;
