//! Spreads the fetching of later blocks over a program's steps.
//!
//! Without this, memory would be idle while a block is computed, and the processor while the next is read.

use wootz_backend::task::map::Map;

use super::MAX_OPERANDS;
use super::blocks::{Blocks, Scope};
use super::order::Action;
use super::program::{BlockStep, Home, LINE};
use crate::simd::prefetch_to;

/// An operand with fewer bytes is likely to be in a cache, and fetching it only takes time.
const DISTANT: usize = 1 << 19;
/// The bytes that are fetched ahead, of all the operands together, unless one block has more.
const AHEAD: usize = 64 << 10;
/// The most elements in a group that is fetched whole, during all the passes over the one before.
const WHOLE: usize = 4096;

/// The neighbouring lines that are asked for together, where there are so many.
const BURST: usize = 4;

/// A cache line: which of the program's streams it is in, and its bytes from the start of the current block.
#[derive(Clone, Copy)]
pub(super) struct Line {
    stream: u32,
    /// Whether it stands for a [`BURST`] that starts with it.
    is_burst: bool,
    at: usize,
}

/// The lines that a step has yet to ask for, and the current block of each stream.
pub(super) struct Fetching<'a> {
    pub blocks: &'a [*const u8],
    pub lines: &'a [Line],
}

impl Fetching<'_> {
    /// Asks for an even share of the lines, when so many `rounds` are left.
    #[inline(always)]
    pub(super) fn round(&mut self, rounds: usize) {
        if !self.lines.is_empty() {
            let (lines, later) =
                self.lines.split_at((self.lines.len() as u32).div_ceil(rounds as u32) as usize);
            Self { blocks: self.blocks, lines }.finish();
            self.lines = later;
        }
    }

    #[inline(always)]
    pub(super) fn finish(&mut self) {
        for line in std::mem::take(&mut self.lines) {
            let first = self.blocks[line.stream as usize].wrapping_add(line.at);
            prefetch_to::<2, _>(first);
            if line.is_burst {
                (1..BURST).for_each(|later| prefetch_to::<2, _>(first.wrapping_add(later * LINE)));
            }
        }
    }
}

/// `sections` are the steps that run for each block: those of each pass, or all those of a plain map. Gives the
/// streams: the operands that they fetch, each with the size of its elements.
pub(super) fn spread(
    map: &Map,
    blocks: &Blocks,
    aliases: &[(usize, usize)],
    scope: Scope,
    sections: &mut [Vec<BlockStep>],
) -> Vec<(usize, usize)> {
    let is_streamed = |operand: usize| {
        let strides = map.operands[operand].strides.iter();
        let elements: usize =
            strides.zip(&map.shape).filter(|&(&stride, _)| stride > 0).map(|(_, len)| len).product();
        let is_an_input = aliases.iter().any(|&(_, output)| output == operand);
        blocks.scopes[operand] == scope
            && !is_an_input
            && elements.saturating_mul(map.operands[operand].dtype.size()) >= DISTANT
    };
    let mut left: Vec<usize> = (0..map.operands.len()).filter(|&operand| is_streamed(operand)).collect();
    left.truncate(MAX_OPERANDS);
    let (pieces, most) = (blocks.pieces.count(), blocks.most(scope));
    let by_groups = pieces == 1 || sections.len() > 1 && pieces * most <= WHOLE;
    let (tiling, together) = if by_groups { (&blocks.groups, sections.len()) } else { (&blocks.pieces, 1) };
    let mut streams = Vec::new();
    for sections in sections.chunks_mut(together) {
        let mut steps: Vec<&mut BlockStep> = sections.iter_mut().flatten().collect();
        let operands: Vec<usize> =
            left.extract_if(.., |operand| steps.iter().any(|step| uses(step, *operand))).collect();
        let all: usize = steps.iter().map(|step| effort(step)).sum();
        // Little work would stall on its own fetches, where the hardware does well.
        if all < 2 * operands.len() {
            continue;
        }
        let size = |operand: usize| map.operands[operand].dtype.size();
        let bytes: usize = operands.iter().map(|&operand| most * size(operand)).sum();
        let distance = (AHEAD / (bytes * if by_groups { pieces } else { 1 }).max(1)).max(1);
        let mut lines = Vec::new();
        for &operand in &operands {
            let part = blocks.walks[operand].part(distance * tiling.jump(operand), blocks.largest(scope));
            let mut own: Vec<usize> = part.offsets().map(|at| at * size(operand) / LINE).collect();
            own.sort_unstable();
            own.dedup();
            let mut index = 0;
            while let Some(&line) = own.get(index) {
                let is_burst = own.get(index + BURST - 1) == Some(&(line + BURST - 1));
                lines.push((
                    index * WHOLE / own.len(),
                    Line { stream: streams.len() as u32, is_burst, at: line * LINE },
                ));
                index += if is_burst { BURST } else { 1 };
            }
            streams.push((operand, size(operand)));
        }
        // The streams advance together.
        lines.sort_by_key(|&(progress, _)| progress);
        let mut spent = 0;
        for step in &mut steps {
            let start = spent * lines.len() / all;
            spent += effort(step);
            step.fetches = lines[start..spent * lines.len() / all].iter().map(|&(_, line)| line).collect();
        }
    }
    streams
}

/// How much fetching a step hides. A chain fetches as it goes, where other steps must do so all at once.
fn effort(step: &BlockStep) -> usize {
    match step.action {
        Action::Chain(chain) => chain.cost(),
        _ => 1,
    }
}

fn uses(step: &BlockStep, operand: usize) -> bool {
    matches!(step.action, Action::Load(own, _) | Action::Store(own, _) if own == operand)
        || step.from.iter().chain([&step.to]).any(|slot| slot.home == Home::Operand(operand))
}
