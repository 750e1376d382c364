//! What the tests are made of.
//!
//! A test lists [`Case`]s. For each case and device, [`check`] lays the operands out in poisoned buffers, asks
//! `supports`, makes the call, compares the output with the reference, makes sure that nothing else changed,
//! and repeats the call to see the same bits.

mod bind;
pub mod case;
pub mod data;
pub mod devices;
pub mod layout;
pub mod numbers;
pub mod random;
pub mod scene;
pub mod shapes;
mod verify;

pub use self::case::{COMBINES, Call, Case, operand};
pub use self::data::{FLOATS, Values, reals};
pub use self::devices::{on_each, on_each_able};
pub use self::layout::Layout;
pub use self::verify::{check, check_any, check_data_errors, check_refused};

/// Takes the items in turn, so that a list of cases meets them all without being multiplied by them.
pub fn turn<T: Clone>(items: &[T], index: usize) -> T {
    items[index % items.len()].clone()
}
