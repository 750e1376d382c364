//! Internal to wootz: replacing files whole, and quoting what they hold.
#![forbid(unsafe_code)]

mod quote;
mod replace;
mod temporary;

pub use quote::{excerpt, printable};
pub use replace::{exclusively, put, replace};
