//! Folds blocks into running totals, one for each row of a group or for each position of a piece.

use bytemuck::{cast_slice, cast_slice_mut};

use wootz_backend::Combine;
use wootz_backend::task::map::Kind;

use super::blocks::{Blocks, Scope};
use super::order::{Fold, Over};
use crate::primitives::fold::{Ahead, Block, Folder, Ladder};
use crate::simd::{Arch, Real, vectorize};

/// The terms that are added plainly before they go into a compensated sum.
const PLAIN: usize = 8;

/// Which of some blocks, or partial totals, is being taken in.
#[derive(Clone, Copy)]
pub(super) struct Nth {
    pub index: usize,
    pub of: usize,
}

impl Nth {
    pub(super) const ONLY: Self = Self { index: 0, of: 1 };
}

pub(super) struct Total {
    pub over: Over,
    folder: Folder,
    kind: Kind,
    is_float_sum: bool,
    /// Whether the terms of each total lie together in a block.
    is_contiguous: bool,
    ladder: Option<Ladder>,
}

impl Total {
    pub(super) fn new(arch: Arch, &Fold { combine, kind, over }: &Fold, blocks: &Blocks) -> Self {
        let (folder, words) = (Folder::new(arch, kind.dtype(), combine), kind.dtype().size() / 4);
        let is_contiguous = (over.scope() == Scope::Column) == blocks.is_interleaved;
        let inner = if blocks.is_interleaved { &blocks.groups } else { &blocks.pieces };
        let fixed = (inner.count() == 1).then(|| inner.most());
        let ladder = match is_contiguous {
            true => folder.ladder(words, fixed, false),
            false => fixed.and_then(|totals| folder.ladder(totals * words, None, false)),
        };
        let is_float_sum = combine == Combine::Sum && kind.dtype().is_float();
        Self { over, folder, kind, is_float_sum, is_contiguous, ladder }
    }

    /// Takes in a block that starts with `terms` for each total.
    pub(super) fn add(&self, nth: Nth, block: &[u8], terms: usize, spare: &mut [u8], carry: &mut [u8]) {
        if terms == 1 {
            return self.merge(nth, block, carry);
        }
        let bytes = carry.len() / 2;
        let (words, width) = (
            cast_slice(&block[..terms * bytes]),
            if self.is_contiguous { self.kind.dtype().size() } else { bytes } / 4,
        );
        let mut block = Block {
            words,
            rows: terms,
            width,
            pitch: width,
            ladder: self.ladder.as_ref(),
            ahead: Ahead::none(words),
        };
        let (spare, transposed) = spare.split_at_mut(spare.len() / 2);
        // Terms that fill half a vector or less are quicker to add up as columns.
        let is_short = self.is_contiguous && width == 1 && 2 * terms <= self.folder.arch.lanes::<u32>();
        if is_short {
            block = block.side_by_side(self.folder.arch, cast_slice_mut(transposed));
        }
        let totals = if nth.index == 0 { &mut carry[..bytes] } else { &mut spare[..bytes] };
        self.folder.fold(block, self.folder.identity, cast_slice_mut(totals));
        if nth.index > 0 {
            self.merge(nth, spare, carry);
        }
    }

    /// Takes in one term for each total, from the start of `terms`.
    pub(super) fn merge(&self, Nth { index, of }: Nth, terms: &[u8], carry: &mut [u8]) {
        let (totals, errors) = carry.split_at_mut(carry.len() / 2);
        let terms = &terms[..totals.len()];
        match index {
            0 => return totals.copy_from_slice(terms),
            1 => errors.fill(0),
            _ => {}
        }
        // A compensated step adds the error to its term, so that is where terms can wait for one.
        match self.kind {
            _ if !self.is_float_sum || (of - 1 - index).is_multiple_of(PLAIN) => {
                self.folder.advance(cast_slice_mut(carry), cast_slice(terms));
            }
            Kind::F32 => add::<f32>(self.folder.arch, cast_slice(terms), cast_slice_mut(errors)),
            _ => add::<f64>(self.folder.arch, cast_slice(terms), cast_slice_mut(errors)),
        }
    }
}

fn add<T: Real>(arch: Arch, terms: &[T], sums: &mut [T]) {
    vectorize!(arch, move |_| for (sum, &term) in sums.iter_mut().zip(terms) {
        *sum += term;
    });
}
