//! Gives each value a place: a register, or an operand's own memory.

use arrayvec::ArrayVec;
use wootz_backend::task::map::Map;

use super::blocks::{Blocks, Scope};
use super::chain::MAX_CHAINS;
use super::kernels::MAX_ARGUMENTS;
use super::lookahead::{self, Line};
use super::order::{Action, Fold, Node, Order, Over};
use super::total::Total;
use crate::simd::Arch;

pub(super) struct Program {
    pub arch: Arch,
    pub blocks: Blocks,
    /// The steps whose values are the same at every position.
    pub once: Vec<BlockStep>,
    /// The steps for each group, before each pass and after the last. A plain map has no pass.
    pub stages: Vec<Vec<BlockStep>>,
    /// The steps for each piece of a group.
    pub passes: Vec<Vec<BlockStep>>,
    /// The operands that steps fetch ahead, each with the size of its elements.
    pub streams: Vec<(usize, usize)>,
    pub totals: Vec<Total>,
    /// For each total, where its running values and their errors are.
    pub carries: Vec<Slot>,
    /// The bytes in all the registers.
    pub bytes: usize,
    /// Roughly the cycles for 16 elements.
    pub cost: usize,
}

pub(super) struct BlockStep {
    pub action: Action,
    pub to: Slot,
    pub from: ArrayVec<Slot, MAX_ARGUMENTS>,
    /// What it asks memory for, for a later block.
    pub fetches: Vec<Line>,
    /// Whether it is a chain that shares its loop with the next step, and leaves the fetching to that.
    pub joins_next: bool,
}

impl BlockStep {
    pub(super) fn new(action: Action, to: Slot, from: ArrayVec<Slot, MAX_ARGUMENTS>) -> Self {
        Self { action, to, from, fetches: Vec::new(), joins_next: false }
    }
}

/// Has neighbouring chains on blocks of one form share a loop. Each element still meets them in order.
fn share_loops(steps: &mut [BlockStep]) {
    let form =
        |step: &BlockStep| matches!(step.action, Action::Chain(_)).then_some((step.to.scope, step.to.size));
    let runs = steps.chunk_by_mut(|a, b| form(a).is_some() && form(a) == form(b));
    for run in runs.flat_map(|run| run.chunks_mut(MAX_CHAINS)) {
        let fetches = run.iter_mut().flat_map(|step| std::mem::take(&mut step.fetches)).collect();
        let (last, earlier) = run.split_last_mut().expect("a chunk is not empty");
        last.fetches = fetches;
        earlier.iter_mut().for_each(|step| step.joins_next = true);
    }
}

/// Where a value lies, and its form.
#[derive(Clone, Copy)]
pub(super) struct Slot {
    pub home: Home,
    /// The bytes in an element.
    pub size: usize,
    pub scope: Scope,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Home {
    /// Some bytes of the registers. With a stride, each piece of a group has its own.
    Register {
        at: usize,
        stride: usize,
    },
    Operand(usize),
}

impl Slot {
    pub(super) const NONE: Self = Self { home: Home::register(0), size: 0, scope: Scope::Uniform };
}

impl Home {
    const fn register(at: usize) -> Self {
        Self::Register { at, stride: 0 }
    }
}

impl Program {
    /// `aliases` and `keeps` are as for [`Order::new`].
    pub(super) fn new(
        arch: Arch,
        map: &Map,
        blocks: Blocks,
        aliases: &[(usize, usize)],
        keeps: bool,
    ) -> Self {
        let Order { nodes, sections, folds, cost } = Order::new(map, &blocks, aliases, keeps);
        let (mut registers, uses) = (Registers::default(), Uses::new(&nodes, &sections));
        let carries: Vec<Slot> = folds.iter().map(|fold| registers.carry(fold, &blocks)).collect();
        let (direct, pieces) = (uses.direct_stores(map, &blocks, aliases), blocks.pieces.count());

        let (mut slots, mut held) = (vec![Slot::NONE; nodes.len()], vec![None; blocks.walks.len()]);
        let mut place = |index: usize| {
            let Node { action, ref arguments, size, scope } = nodes[index];
            let (bytes, life) = (size * blocks.most(scope), [uses.time[index], uses.last[index]]);
            let home = match (action, direct[index]) {
                (Action::Borrow(operand), _) | (_, Some(operand)) => Home::Operand(operand),
                (Action::Total(fold), _) => carries[fold].home,
                _ if size == 0 => Slot::NONE.home,
                _ if scope == Scope::Uniform => Home::register(registers.fresh(bytes)),
                // What it held for the last block may serve again.
                (Action::Load(walk, _) | Action::Ramp(walk), _) if blocks.walks[walk].is_broadcast => {
                    Home::register(*held[walk].get_or_insert_with(|| registers.fresh(bytes)))
                }
                _ if uses.outlasts_its_pass(index) && pieces > 1 => {
                    let stride = bytes.next_multiple_of(LINE);
                    Home::Register { at: registers.lend([pieces, stride], life), stride }
                }
                _ => match uses.overwritten(index).map(|first| slots[first].home) {
                    Some(Home::Register { at, stride: 0 }) if registers.renew(at, life) => Home::register(at),
                    _ => Home::register(registers.lend([1, bytes], life)),
                },
            };
            slots[index] = Slot { home, size, scope };
            let from: ArrayVec<Slot, MAX_ARGUMENTS> = arguments.iter().map(|&node| slots[node]).collect();
            match action {
                Action::Borrow(_) | Action::Total(_) => None,
                Action::Store(output, _) if from[0].home == Home::Operand(output) => None,
                Action::Accumulate(fold) => Some(BlockStep::new(action, carries[fold], from)),
                _ => Some(BlockStep::new(action, slots[index], from)),
            }
        };
        let [mut once, mut stages, mut passes] = [(); 3].map(|()| Vec::<Vec<BlockStep>>::new());
        for (number, section) in sections.iter().enumerate() {
            let list = if is_pass(number) {
                &mut passes
            } else if number > 0 {
                &mut stages
            } else {
                &mut once
            };
            list.push(section.iter().filter_map(|&index| place(index)).collect());
        }
        let streams = match passes.len() {
            0 => lookahead::spread(map, &blocks, aliases, Scope::Row, &mut stages),
            _ => lookahead::spread(map, &blocks, aliases, Scope::Element, &mut passes),
        };
        stages.iter_mut().chain(&mut passes).for_each(|steps| share_loops(steps));
        let totals = folds.iter().map(|fold| Total::new(arch, fold, &blocks)).collect();
        Self {
            arch,
            blocks,
            once: once.swap_remove(0),
            stages,
            passes,
            streams,
            totals,
            carries,
            bytes: registers.bytes,
            cost,
        }
    }

    /// Roughly the cycles for so many elements.
    pub(super) fn cycles(&self, elements: usize) -> usize {
        elements.saturating_mul(self.cost) / 16
    }
}

/// When each node runs and is used, counted in steps from the start of a group.
struct Uses<'a> {
    nodes: &'a [Node],
    section: Vec<usize>,
    time: Vec<usize>,
    /// A value from outside a pass is in use to the end of it, since the pass repeats.
    last: Vec<usize>,
    /// When each section ends.
    ends: Vec<usize>,
}

impl<'a> Uses<'a> {
    fn new(nodes: &'a [Node], sections: &[Vec<usize>]) -> Self {
        let zeros = vec![0; nodes.len()];
        let mut uses =
            Self { nodes, section: zeros.clone(), time: zeros.clone(), last: zeros, ends: Vec::new() };
        let mut start = 0;
        for (number, section) in sections.iter().enumerate() {
            let end = start + section.len();
            for (time, &index) in (start..).zip(section) {
                (uses.section[index], uses.time[index], uses.last[index]) = (number, time, time);
                for &argument in &nodes[index].arguments {
                    let is_from_outside = is_pass(number) && uses.section[argument] != number;
                    uses.last[argument] = if is_from_outside { end - 1 } else { time };
                }
            }
            uses.ends.push(end);
            start = end;
        }
        uses
    }

    fn outlasts_its_pass(&self, node: usize) -> bool {
        is_pass(self.section[node]) && self.last[node] >= self.ends[self.section[node]]
    }

    /// The first argument of a chain, if it is from the same section and this is the last that is seen of it.
    fn overwritten(&self, node: usize) -> Option<usize> {
        let Node { action: Action::Chain(_), ref arguments, .. } = self.nodes[node] else { return None };
        let first = arguments[0];
        (self.section[first] == self.section[node] && self.last[first] == self.time[node]).then_some(first)
    }

    /// For each node, any output that it can be computed straight into: one that nothing else reads from then on.
    /// A chain may read it itself.
    fn direct_stores(&self, map: &Map, blocks: &Blocks, aliases: &[(usize, usize)]) -> Vec<Option<usize>> {
        let mut readers = vec![Vec::new(); map.results.len()];
        for (index, node) in self.nodes.iter().enumerate() {
            if let Action::Borrow(input) | Action::Load(input, _) = node.action {
                let is_borrowed = matches!(node.action, Action::Borrow(_));
                for &(_, output) in aliases.iter().filter(|&&(aliased, _)| aliased == input) {
                    readers[output].push(if is_borrowed { self.last[index] } else { self.time[index] });
                }
            }
        }
        let mut direct = vec![None; self.nodes.len()];
        for (index, node) in self.nodes.iter().enumerate() {
            if let (Action::Store(output, _), &[value]) = (node.action, &node.arguments[..])
                && matches!(self.nodes[value].action, Action::Compute(_) | Action::Chain(_))
                && self.section[value] == self.section[index]
                && let end =
                    self.time[value] + usize::from(matches!(self.nodes[value].action, Action::Chain(_)))
                && readers[output].iter().all(|&until| until < end)
                && blocks.lies_as_computed(map, output)
            {
                direct[value].get_or_insert(output);
            }
        }
        direct
    }
}

fn is_pass(section: usize) -> bool {
    section > 0 && section.is_multiple_of(2)
}

/// Registers start on a cache line.
pub(super) const LINE: usize = 64;

/// Hands out bytes of a thread's scratch memory.
#[derive(Default)]
struct Registers {
    bytes: usize,
    loans: Vec<Loan>,
}

struct Loan {
    at: usize,
    /// How many blocks, and the bytes in each.
    shape: [usize; 2],
    until: usize,
}

impl Registers {
    fn fresh(&mut self, bytes: usize) -> usize {
        let at = self.bytes;
        self.bytes += bytes.next_multiple_of(LINE);
        at
    }

    /// A register for the steps from `from` to `until`: the one that was freed last, if any was.
    fn lend(&mut self, shape: [usize; 2], [from, until]: [usize; 2]) -> usize {
        let free = self.loans.iter_mut().filter(|loan| loan.shape == shape && loan.until < from);
        if let Some(loan) = free.max_by_key(|loan| loan.until) {
            loan.until = until;
            return loan.at;
        }
        let at = self.fresh(shape[0] * shape[1]);
        self.loans.push(Loan { at, shape, until });
        at
    }

    /// Extends the loan of the register at `at`, if there is one that ends with step `from`.
    fn renew(&mut self, at: usize, [from, until]: [usize; 2]) -> bool {
        let loan = self.loans.iter_mut().find(|loan| loan.at == at && loan.until == from);
        loan.map(|loan| loan.until = until).is_some()
    }

    /// Room for a fold's totals, which are followed by their errors.
    fn carry(&mut self, fold: &Fold, blocks: &Blocks) -> Slot {
        let (size, scope) = (2 * fold.kind.dtype().size(), fold.over.scope());
        let bytes = (size * blocks.most(scope)).next_multiple_of(LINE);
        let home = match fold.over {
            Over::Positions(_) => Home::register(self.fresh(bytes)),
            Over::Rows(..) => Home::Register { at: self.fresh(bytes * blocks.pieces.count()), stride: bytes },
        };
        Slot { home, size, scope }
    }
}
