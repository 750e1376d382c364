//! Finds data races, with shadow memory as in FastTrack (Flanagan and Freund, 2009).
//!
//! The [`Shadow`] of a byte has the last write that changed it and two other accesses since. [`Order`] says
//! whether one of those happens before the access at hand. Every report is of two accesses that were really made.
//! Where the bookkeeping is approximate, which is around atomics and writes of equal values, it errs towards silence.

mod order;
mod shadow;
mod stamp;

pub(super) use order::Order;
pub(super) use shadow::{Event, Finding, Intent, Shadow, SharedShadow};
pub(super) use stamp::Stamp;
