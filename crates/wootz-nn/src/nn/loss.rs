//! Losses.

use std::sync::LazyLock;

use wootz_core::trace::named;
use wootz_core::{Array, Expr, Operation, Result, stop_gradient};
use wootz_graph::{Compiled, compile};

use crate::check::{expect_integers, mismatch, wide_type};

/// The label of a row that has no loss, such as padding. It is the one that PyTorch and its datasets use.
pub const IGNORED_LABEL: i32 = -100;

/// The mean of [`cross_entropies`] over the rows that are not ignored, with no axes. It is 0 if all are.
///
/// ```
/// # use wootz::{Array, Result, nn};
/// # fn main() -> Result<()> {
/// # let device = wootz::cpu();
/// let logits = Array::from_slice(&device, &[3, 2], &[0f32, 200.0, 0.0, 200.0, 0.0, 0.0])?;
/// let labels = Array::from_slice(&device, &[3], &[0, 1, nn::IGNORED_LABEL])?;
/// assert_eq!(nn::cross_entropy(&logits, &labels)?.item::<f32>()?, 100.0);
/// # Ok(()) }
/// ```
///
/// # Errors
/// As [`cross_entropies`].
#[track_caller]
pub fn cross_entropy(logits: &Array, labels: &Array) -> Result<Array> {
    named("cross_entropy", || {
        let count = labels.expr().ne(IGNORED_LABEL).cast(wide_type("logits", logits)?).sum(..)?;
        (losses(logits, labels)?.sum(..)? / count.expr().max(1)).run()?.reshape(&[])
    })
}

/// For each row of `logits`, which are `[…, classes]`, minus the log of the softmax at its label. The integer `labels`
/// and the result are `[…]`, and the result is at least `f32`. It is 0 for [`IGNORED_LABEL`].
///
/// # Errors
/// The shapes or types do not fit. Any other label that is not a class makes reading the result an
/// [`InvalidData`](wootz_core::ErrorKind::InvalidData) error.
#[track_caller]
pub fn cross_entropies(logits: &Array, labels: &Array) -> Result<Array> {
    named("cross_entropies", || losses(logits, labels))
}

fn losses(logits: &Array, labels: &Array) -> Result<Array> {
    static COMPILED: LazyLock<Compiled<(Array, Array), Array>> = LazyLock::new(|| {
        compile(|(logits, labels): &(Array, Array)| {
            let (classes, is_counted) = (logits.shape()[logits.rank() - 1], labels.expr().ne(IGNORED_LABEL));
            let is_valid = labels.expr().ge(0) & labels.expr().lt(classes) | !&is_counted;
            // An ignored row may hold anything.
            let wide = is_counted.clone().select(logits.expr().cast(wide_type("logits", logits)?), 0);
            let shifted = (&wide - stop_gradient(&wide.amax(-1)?)?).run()?;
            let picked = Expr::index(-1).eq(labels).select(&shifted, 0).sum(-1)?;
            let loss = shifted.expr().exp().sum(-1)?.expr().ln() - picked;
            is_counted.select(loss, 0).require(is_valid, "a label is not a class").run()?.squeeze(-1)
        })
    });
    wide_type("logits", logits)?;
    expect_integers("labels", labels)?;
    if !matches!(logits.shape(), [rows @ .., classes] if *classes > 0 && rows == labels.shape()) {
        let (logits, labels) = (logits.shape(), labels.shape());
        return Err(mismatch(format!(
            "`logits` has shape {logits:?} and `labels` {labels:?}, expected [.., classes] and [..]"
        )));
    }
    COMPILED.call(&(logits.clone(), labels.unsqueeze(-1)?))
}
