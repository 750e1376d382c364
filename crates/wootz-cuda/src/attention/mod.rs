//! Attention, by the method of FlashAttention: scores live only in registers, a tile at a time.
//!
//! The forward pass and each half of the gradient are the same loop (`problem.cuh`). dq has a pass of its own, which
//! makes the scores again. That costs seven products for five, and in return no two blocks add to the same sum.
//!
//! | Layer | Files |
//! |---|---|
//! | Layouts, and the products on FMA, `mma.sync` and `wgmma` | `tile.cuh`, `products.cuh` |
//! | Ranges, biases and hidden NaNs | `mask.cuh`, `non_finite.cuh` |
//! | Softmax and its gradient | `passes.cuh` |
//! | The loop, on any card and on Hopper | `tiled.cu`, `hopper.cu` |
//! | Before and after it | `schedule.cu`, `records.cu`, `merge.cu` |

mod launch;
#[cfg(test)]
mod tests;
mod tiling;

use wootz_backend::task::Attention;

use self::launch::Arrays;
use self::tiling::Tiling;
use crate::runtime::Builder;

/// Which results one loop makes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Pass {
    Y,
    Dq,
    Dk,
    Dv,
    DkDv,
}

impl Pass {
    fn all(op: &Attention) -> &'static [Self] {
        match op.grad {
            None => &[Self::Y],
            // Wider than this, the registers cannot hold both sums.
            Some(_) if op.width * op.dtype.size().max(4) <= 512 => &[Self::Dq, Self::DkDv],
            Some(_) => &[Self::Dq, Self::Dk, Self::Dv],
        }
    }

    /// Whether a block holds keys and streams the queries, or the other way round.
    fn rows_are_keys(self) -> bool {
        !matches!(self, Self::Y | Self::Dq)
    }
}

/// The kernels count their items, of at least four rows, in 31 bits.
pub(crate) fn declines(op: &Attention) -> Option<String> {
    let items = op.batch.saturating_mul(op.heads).saturating_mul(op.queries.max(op.keys).div_ceil(16));
    (items >= 1 << 31)
        .then(|| format!("it has {items} groups of 16 tokens over all heads, expected below 2^31"))
}

pub(crate) fn plan(op: &Attention, b: &mut Builder<'_>) {
    let card = b.card();
    plan_tiled(op, b, |pass, can_copy_boxes| Tiling::choose(op, pass, card, can_copy_boxes));
}

fn plan_tiled(op: &Attention, b: &mut Builder<'_>, choose: impl Fn(Pass, bool) -> Tiling) {
    let arrays = Arrays::new(op, b);
    for &pass in Pass::all(op) {
        arrays.launch(pass, &choose(pass, arrays.can_copy_boxes()), b);
    }
}
