//! Optimisers, which update a model's parameters in place.
//!
//! An optimiser is made for one model, and keeps its state in at least `f32`, under the parameters' names. It is itself
//! a structure of [`Arrays`](trait@crate::Arrays), so it is saved and restored as the model is. The learning rate is
//! given at each update, as a number or an array.
//!
//! ```
//! use wootz::{Array, Expr, Result, nn, optim};
//!
//! # fn main() -> Result<()> {
//! # let device = wootz::cpu();
//! let model = nn::Init::new(&device, 1).linear(1, 1)?;
//! let optimiser = optim::AdamW::new(&model)?;
//! let step = wootz::compile(|(x, rate): &(Array, Expr)| {
//!     let (loss, gradients) = wootz::value_and_grad(&model, |model| (model.forward(x)? - x * 3).pow(2).mean(..))?;
//!     optimiser.update(&model, &gradients, rate)?;
//!     Ok(loss)
//! });
//! let x = Array::from_slice(&device, &[2, 1], &[-1f32, 1.0])?;
//! let losses: Result<Vec<_>> = (0..200).map(|n| step.call(&(x.clone(), (0.2 * 0.98f64.powi(n)).into()))).collect();
//! assert!(losses?[199].item::<f32>()?.abs() < 1e-3);
//! # Ok(()) }
//! ```

mod adamw;
mod clip;
mod sgd;
mod state;

pub use self::adamw::AdamW;
pub use self::clip::clip_by_global_norm;
pub use self::sgd::Sgd;
