//! Folds blocks into running totals, one for each row of a group or for each position of a piece.

use bytemuck::{cast_slice, cast_slice_mut};

use super::blocks::{Blocks, Scope};
use super::order::{Fold, Over};
use crate::primitives::fold::{Ahead, Block, Folder, Ladder};
use crate::simd::Arch;

pub(super) struct Total {
    pub over: Over,
    folder: Folder,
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
        Self { over, folder, is_contiguous, ladder }
    }

    /// Takes in the `nth` block, which has `terms` for each total.
    pub(super) fn add(
        &self,
        nth: usize,
        block: &[u8],
        terms: usize,
        spare: &mut [u8],
        carry: &mut [u8],
        size: usize,
    ) {
        if terms == 1 {
            return self.merge(nth, block, carry);
        }
        let (words, bytes) = (cast_slice(block), carry.len() / 2);
        let width = if self.is_contiguous { size / 4 } else { bytes / 4 };
        let block = Block {
            words,
            rows: terms,
            width,
            pitch: width,
            ladder: self.ladder.as_ref(),
            ahead: Ahead::none(words),
        };
        let totals = if nth == 0 { &mut carry[..bytes] } else { &mut spare[..bytes] };
        self.folder.fold(block, self.folder.identity, cast_slice_mut(totals));
        if nth > 0 {
            self.merge(nth, &spare[..bytes], carry);
        }
    }

    /// Takes in the `nth` term of each total.
    pub(super) fn merge(&self, nth: usize, terms: &[u8], carry: &mut [u8]) {
        match nth {
            0 => return carry[..terms.len()].copy_from_slice(terms),
            1 => carry[terms.len()..].fill(0),
            _ => {}
        }
        self.folder.advance(cast_slice_mut(carry), cast_slice(terms));
    }
}
