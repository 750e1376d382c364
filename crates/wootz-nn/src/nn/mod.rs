//! Layers, activations and losses.
//!
//! A layer is a struct of public arrays, with PyTorch's names, shapes and starting values, so its checkpoints load as
//! they are. Put layers in a struct of your own, and derive [`Arrays`](trait@crate::Arrays) for it.
//!
//! A layer's result has the type of its input, and weights of another type are converted. So for mixed precision, keep
//! the weights in `f32` and [cast](wootz_core::Array::cast) the activations. Norms and losses work in at least `f32`.
//!
//! ```
//! use wootz::{Array, Arrays, DType, Operation, Result, nn};
//!
//! #[derive(Arrays)]
//! struct Block { norm: nn::LayerNorm, up: nn::Linear, down: nn::Linear }
//!
//! impl Block {
//!     fn forward(&self, x: &Array) -> Result<Array> {
//!         let hidden = nn::gelu(self.up.forward(&self.norm.forward(x)?)?).run()?;
//!         (x + self.down.forward(&hidden)?).run()
//!     }
//! }
//!
//! # fn main() -> Result<()> {
//! # let device = wootz::cpu();
//! let init = nn::Init::new(&device, 7);
//! let block = Block { norm: init.layer_norm(8)?, up: init.linear(8, 32)?, down: init.linear(32, 8)? };
//! assert_eq!(block.forward(&Array::zeros(&device, DType::F32, &[5, 8])?)?.shape(), [5, 8]);
//! # Ok(()) }
//! ```

mod activation;
mod batch_norm;
mod init;
mod linear;
mod loss;
mod norm;
mod rotary;

pub use self::activation::{dropout, gelu, relu, silu};
pub use self::batch_norm::BatchNorm;
pub use self::init::Init;
pub use self::linear::{Conv2d, Embedding, Linear};
pub use self::loss::{IGNORED_LABEL, cross_entropies, cross_entropy};
pub use self::norm::{GroupNorm, LayerNorm, RmsNorm};
pub use self::rotary::Rotary;
