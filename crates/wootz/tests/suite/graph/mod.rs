//! Traced functions: compiled ones, gradients, and users' kernels in them.

mod compiled;
mod kernels;
mod programs;
mod rules;
mod transforms;

use wootz::{Array, ErrorKind, Operation, Result};

use crate::harness::numbers::{normal, values};

/// A function of some arrays.
pub type Function<'a> = &'a dyn Fn(&[Array]) -> Result<Array>;

/// A number that depends on each element of `y` in another way.
pub fn weighted_sum(y: &Array) -> Result<Array> {
    let weights = (wootz::Expr::flat_index() * 0.7 + 0.3).sin();
    (y * Array::full(y.device(), y.dtype(), y.shape(), weights)?).sum(..)?.reshape(&[])
}

pub fn gradients(function: Function<'_>, at: &[Array]) -> Result<Vec<Array>> {
    wootz::grad(&at.to_vec(), |at| weighted_sum(&function(at)?))
}

/// Holds the gradient for each of `at`, which are `f64`, against central differences in a random direction.
#[track_caller]
pub fn assert_matches_differences(function: Function<'_>, at: &[Array], what: &str) -> Result<()> {
    const STEP: f64 = 1e-6;
    let copies = || at.iter().map(Array::copy).collect::<Result<Vec<_>>>();
    for (index, gradient) in gradients(function, &copies()?)?.iter().enumerate() {
        assert_eq!((gradient.dtype(), gradient.shape()), (at[index].dtype(), at[index].shape()), "{what}");
        let direction = normal(gradient.device(), gradient.dtype(), gradient.shape(), 77)?;
        let along = |step: f64| {
            let mut moved = copies()?;
            moved[index] = (&at[index] + &direction * step).run()?;
            weighted_sum(&function(&moved)?)?.item::<f64>()
        };
        let (slope, terms) =
            ((along(STEP)? - along(-STEP)?) / (2.0 * STEP), values(&(gradient * &direction).run()?)?);
        let (found, scale) = (terms.iter().sum::<f64>(), terms.iter().map(|term| term.abs()).sum::<f64>());
        assert!(
            (found - slope).abs() <= 1e-6 * scale.max(1.0),
            "{what}: input {index} has slope {slope}, not {found}"
        );
    }
    Ok(())
}

/// Checks that `result` is an error of this kind that mentions each of `words`.
#[track_caller]
pub fn assert_refused<T>(result: Result<T>, kind: ErrorKind, words: &[&str]) {
    let Err(error) = result else { panic!("it should be refused") };
    assert_eq!(error.kind(), kind, "{error}");
    assert!(words.iter().all(|word| error.to_string().contains(word)), "`{error}` should mention {words:?}");
}
