//! The loops that scan a block.

use super::{Loops, Scan, lead, prefetch_from};
use crate::primitives::fold::operator::Operator;
use crate::primitives::fold::{Ahead, Block, Ladder};
use crate::simd::{Shuffle, Simd};

/// The [`lead`] from a block to what follows its input, and its output.
#[derive(Clone, Copy)]
struct Leads([usize; 2]);

impl Leads {
    #[inline(always)]
    fn new(Block { words, ahead: Ahead { input, output }, .. }: Block<'_>) -> Self {
        Self([lead(words, input), lead(words, output)])
    }

    #[inline(always)]
    fn prefetch(self, words: &[u32]) {
        prefetch_from(words, self.0[0]);
        prefetch_from(words, self.0[1]);
    }
}

impl<V: Simd<u32>, O: Operator> Loops<V, O> {
    #[inline(always)]
    pub(super) fn scan(self, block: Block<'_>, scan: Scan<'_>) {
        match block.ladder {
            Some(ladder) => self.scan_along(block, ladder, scan),
            None => self.scan_across(block, scan),
        }
    }

    /// Each lane has a column. A row's last vector ends with the row, and may overlap the one before. Its totals stay
    /// in a register.
    #[inline(always)]
    fn scan_across(self, block: Block<'_>, Scan { direction, resumes, base, out, totals }: Scan<'_>) {
        let (v, Block { words, rows, width, .. }) = (self.v, block);
        let (line, leads) = (rows * width, Leads::new(block));
        let (first, step) = if direction.reverse { (line - width, width.wrapping_neg()) } else { (0, width) };
        let (whole, last) = ((width - 1) / V::LANES, width.saturating_sub(V::LANES));
        let (base, totals) = (&base[..width], &mut totals[..width]);
        let last_base = v.load_or(&base[last..], self.identity);
        for (index, out) in out.chunks_mut(line).enumerate() {
            let (words, mut at) = (&words[index * line..][..out.len()], first);
            let mut last_total =
                if resumes { v.load_or(&totals[last..], self.identity) } else { self.identity };
            for totals in totals.chunks_exact_mut(V::LANES).take(if resumes { 0 } else { whole }) {
                self.identity.store(totals, V::at(0));
            }
            for _ in 0..rows {
                let (row, out) = (&words[at..][..width], &mut out[at..][..width]);
                for index in 0..whole {
                    // SAFETY: all four slices have `width` words, which is more than `whole` vectors.
                    unsafe {
                        let (column, len) = (index * V::LANES, V::LANES);
                        leads.prefetch(row.get_unchecked(column..));
                        let before = v.read(totals.as_ptr().add(column), len);
                        let total = self.apply(before, v.read(row.as_ptr().add(column), len));
                        let shown = if direction.exclusive { before } else { total };
                        total.write(totals.as_mut_ptr().add(column), len);
                        self.apply(v.read(base.as_ptr().add(column), len), shown)
                            .write(out.as_mut_ptr().add(column), len);
                    }
                }
                leads.prefetch(&row[last..]);
                let before = last_total;
                last_total = self.apply(before, v.load_or(&row[last..], self.identity));
                let shown = if direction.exclusive { before } else { last_total };
                self.apply(last_base, shown).store_part(&mut out[last..]);
                at = at.wrapping_add(step);
            }
            last_total.store_part(&mut totals[last..]);
        }
    }

    /// A vector has several rows. Only one operation waits for the vector before.
    #[inline(always)]
    fn scan_along(
        self,
        block: Block<'_>,
        ladder: &Ladder,
        Scan { direction, base, out, totals, .. }: Scan<'_>,
    ) {
        let (v, span, rungs) = (self.v, ladder.span, self.rungs(ladder));
        let gather = Shuffle::new(v, &ladder.totals);
        let base = v.load_or(base, self.identity).permute(Shuffle::new(v, &ladder.repeat));
        let line = if ladder.packed { block.words.len() } else { block.rows * block.width };
        let (mut total, leads) = (self.identity, Leads::new(block));
        for (index, out) in out.chunks_mut(line).enumerate() {
            let words = &block.words[index * line..][..out.len()];
            total = self.identity;
            let mut left = words.len();
            while left > 0 {
                let len = span.min(left);
                let at = if direction.reverse { left - len } else { words.len() - left };
                leads.prefetch(&words[at..]);
                let scanned = self.climb(self.load(words, at, len), &rungs);
                let shown =
                    if direction.exclusive { scanned.permute_or(rungs[0], self.identity) } else { scanned };
                self.apply(base, self.apply(total, shown)).store_part(&mut out[at..][..len]);
                if !ladder.packed {
                    total = self.apply(total, scanned.permute(gather));
                }
                left -= len;
            }
        }
        total.store_part(totals);
    }
}
