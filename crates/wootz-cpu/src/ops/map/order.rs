//! Puts a program's instructions in the order in which they run: once, for each group, or in a pass over its pieces.
//!
//! A pass computes what its folds need. The last also writes the outputs, so no earlier one can spoil an input that
//! is one of them.

use smallvec::SmallVec;
use wootz_backend::task::map::{Instruction, Kind, Map, Opcode, Unary, Value};
use wootz_backend::{Combine, DType};

use super::blocks::{Blocks, Scope};
use super::chain::{Chain, Link, Other};
use super::facts::{Facts, analyse, passes, walk_of};
use super::kernels::{self, Loop};

/// What a step does. Operands and ramps go by their place among the walks.
#[derive(Clone, Copy)]
pub(super) enum Action {
    Compute(Loop),
    Chain(Chain),
    Scalar(usize),
    Constant(u64),
    /// Uses an operand where it lies.
    Borrow(usize),
    Load(usize, DType),
    Ramp(usize),
    /// Repeats each row's value for a whole block.
    Broadcast,
    /// Reports bad data unless its argument holds.
    Check,
    /// Adds its argument to this fold.
    Accumulate(usize),
    /// Stands for the result of this fold.
    Total(usize),
    Store(usize, DType),
}

pub(super) struct Node {
    pub action: Action,
    pub arguments: SmallVec<[usize; 3]>,
    /// The bytes in each element of its value: 0 if it has none.
    pub size: usize,
    pub scope: Scope,
}

pub(super) struct Fold {
    pub combine: Combine,
    pub kind: Kind,
    pub over: Over,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Over {
    /// The positions in each row, in this pass.
    Positions(usize),
    /// The rows, into this output.
    Rows(usize),
}

impl Over {
    /// The scope of the totals.
    pub(super) fn scope(self) -> Scope {
        match self {
            Self::Positions(_) => Scope::Row,
            Self::Rows(_) => Scope::Column,
        }
    }
}

pub(super) struct Order {
    pub nodes: Vec<Node>,
    /// The nodes that run once; then those before each pass and those in it, in turn; then those after the last.
    pub sections: Vec<Vec<usize>>,
    pub folds: Vec<Fold>,
    /// Roughly the cycles for 16 elements.
    pub cost: usize,
}

struct Builder<'a> {
    map: &'a Map,
    blocks: &'a Blocks,
    aliases: &'a [(usize, usize)],
    facts: Vec<Facts>,
    /// For each instruction, its node and that of its broadcast, where they are at hand.
    placed: Vec<[Option<usize>; 2]>,
    order: Order,
}

impl Order {
    /// `aliases` pairs each input with any output that it may be. If it `keeps`, a later pass uses the values of an
    /// earlier one, and does not compute them again.
    pub(super) fn new(map: &Map, blocks: &Blocks, aliases: &[(usize, usize)], keeps: bool) -> Self {
        let order = Self { nodes: Vec::new(), sections: vec![Vec::new()], folds: Vec::new(), cost: 4 };
        let (facts, placed) = (analyse(map, &blocks.scopes), vec![[None; 2]; map.code.len()]);
        let mut builder = Builder { map, blocks, aliases, facts, placed, order };
        let passes = passes(map, &blocks.scopes);
        builder.order.sections.resize(2 * passes + 2, Vec::new());
        for stage in 0..=passes {
            builder.place_row_values(stage);
            if stage < passes {
                builder.place_pass(stage, stage + 1 == passes);
                builder.forget(keeps);
            }
        }
        builder.place_stores(Scope::Row, 2 * passes + 1);
        builder.order.join_chains();
        builder.order
    }

    /// Appends each chain of one link to an argument that is a chain too, and has no other use. If its other
    /// argument is just as free, and only scales a block, that goes into the link.
    fn join_chains(&mut self) {
        let Self { nodes, sections, .. } = self;
        let (mut uses, mut homes) = (vec![0; nodes.len()], vec![None; nodes.len()]);
        nodes.iter().flat_map(|node| &node.arguments).for_each(|&argument| uses[argument] += 1);
        for (number, section) in sections.iter_mut().enumerate() {
            for &index in section.iter() {
                homes[index] = Some(number);
                let Node { action: Action::Chain(own), ref arguments, scope, .. } = nodes[index] else {
                    continue;
                };
                let free = |node: usize| match nodes[node].action {
                    Action::Chain(chain)
                        if uses[node] == 1 && homes[node] == Some(number) && nodes[node].scope == scope =>
                    {
                        Some(chain)
                    }
                    _ => None,
                };
                let scales = |node: usize| free(node).is_some_and(|chain| chain.links() == [Link::SCALE]);
                let joined =
                    if scales(arguments[0]) { [1, 0] } else { [0, 1] }.into_iter().find_map(|side| {
                        let (earlier, other) = (*arguments.get(side)?, arguments.get(1 - side).copied());
                        let (mut link, scaling) =
                            (own.links()[0].swapped(side == 1), other.filter(|&other| scales(other)));
                        let mut all = nodes[earlier].arguments.clone();
                        match scaling {
                            Some(scaling) => {
                                link.other = Other::Scaled;
                                all.extend_from_slice(&nodes[scaling].arguments);
                            }
                            None => all.extend(other),
                        }
                        Some((free(earlier)?.then(link)?, all, [Some(earlier), scaling]))
                    });
                if let Some((chain, arguments, absorbed)) = joined {
                    (nodes[index].action, nodes[index].arguments) = (Action::Chain(chain), arguments);
                    absorbed.into_iter().flatten().for_each(|node| homes[node] = None);
                }
            }
            section.retain(|&index| homes[index].is_some());
        }
    }
}

impl<'a> Builder<'a> {
    fn facts(&self, value: Value) -> Facts {
        self.facts[usize::from(value)]
    }

    /// The position of the first instruction with the same value.
    fn original(&self, value: Value) -> usize {
        self.facts(value).original.into()
    }

    fn code(&self) -> impl DoubleEndedIterator<Item = (Value, Instruction)> + use<'a> {
        self.map.code.iter().enumerate().map(|(value, &instruction)| (value as Value, instruction))
    }

    /// The outputs of one scope, each with its result.
    fn outputs(&self, scope: Scope) -> impl Iterator<Item = (usize, Value)> + use<'a> {
        let (scopes, results) = (&self.blocks.scopes, self.map.results.iter().copied());
        results.enumerate().filter(move |&(output, _)| scopes[output] == scope)
    }

    /// Places what is the same along a row, and is known after `stage` passes.
    fn place_row_values(&mut self, stage: usize) {
        for (value, Instruction { opcode, .. }) in self.code() {
            let condition = if let Opcode::Require { holds, .. } = opcode { Some(holds) } else { None };
            let Facts { original, scope, stage: known } = self.facts(condition.unwrap_or(value));
            if known != stage || scope > Scope::Row {
                continue;
            }
            let section = if scope == Scope::Uniform { 0 } else { 2 * stage + 1 };
            match condition {
                Some(holds) => self.consume(section, Action::Check, holds, scope),
                None if original == value && !matches!(opcode, Opcode::Fold(..)) => {
                    self.place(section, value)
                }
                None => {}
            }
        }
    }

    fn place_pass(&mut self, pass: usize, is_last: bool) {
        let section = 2 * pass + 2;
        let sinks = self.open_folds(pass, is_last);
        let mut needed: Vec<bool> = sinks.iter().map(|sinks| !sinks.is_empty()).collect();
        for (_, result) in self.outputs(Scope::Element).filter(|_| is_last) {
            needed[self.original(result)] = true;
        }
        for (value, Instruction { opcode, .. }) in self.code().rev() {
            let at = usize::from(value);
            needed[at] &= self.facts(value).scope == Scope::Element && self.placed[at][0].is_none();
            if needed[at] {
                opcode.arguments().for_each(|argument| needed[self.original(argument)] = true);
            }
        }
        for ((value, _), (needed, sinks)) in self.code().zip(needed.into_iter().zip(sinks)) {
            if needed {
                self.place(section, value);
            }
            // These follow at once, so that the value's register is free again.
            sinks.into_iter().for_each(|action| self.consume(section, action, value, Scope::Element));
        }
        if is_last {
            self.place_stores(Scope::Element, section);
        }
    }

    /// Lists the folds of a pass, and gives for each value the folds and checks that it goes into there.
    fn open_folds(&mut self, pass: usize, is_last: bool) -> Vec<Vec<Action>> {
        let mut sinks = vec![Vec::new(); self.map.code.len()];
        for (value, Instruction { kind, opcode }) in self.code() {
            match opcode {
                Opcode::Fold(combine, of) if self.facts(value).stage == pass + 1 => {
                    let fold = self.order.folds.len();
                    self.order.folds.push(Fold { combine, kind, over: Over::Positions(pass) });
                    sinks[self.original(of)].push(Action::Accumulate(fold));
                    let total =
                        self.push(2 * pass + 3, Action::Total(fold), &[], kind.dtype().size(), Scope::Row);
                    self.placed[usize::from(value)][0] = Some(total);
                }
                Opcode::Require { holds, .. }
                    if (self.facts(holds).scope, self.facts(holds).stage) == (Scope::Element, pass) =>
                {
                    sinks[self.original(holds)].push(Action::Check);
                }
                _ => {}
            }
        }
        for (output, result) in self.outputs(Scope::Column).filter(|_| is_last) {
            let Instruction { kind, opcode } = self.map.code[usize::from(result)];
            let of = opcode.arguments().next().expect("a column sum has an argument");
            sinks[self.original(of)].push(Action::Accumulate(self.order.folds.len()));
            self.order.folds.push(Fold { combine: Combine::Sum, kind, over: Over::Rows(output) });
        }
        sinks
    }

    /// Has later passes make their own values: all of them, or if it `keeps`, just indices and broadcast inputs.
    fn forget(&mut self, keeps: bool) {
        let is_cheap = |walk: usize| self.blocks.walks[walk].is_broadcast || walk >= self.map.operands.len();
        for (value, Instruction { opcode, .. }) in self.code() {
            if self.facts(value).scope == Scope::Element
                && (!keeps || walk_of(self.map, opcode).is_some_and(is_cheap))
            {
                self.placed[usize::from(value)][0] = None;
            }
        }
    }

    fn place_stores(&mut self, scope: Scope, section: usize) {
        for (output, result) in self.outputs(scope) {
            self.consume(section, Action::Store(output, self.map.operands[output].dtype), result, scope);
        }
    }

    /// Places an instruction whose arguments have been placed.
    fn place(&mut self, section: usize, value: Value) {
        let (Instruction { kind, opcode }, scope) =
            (self.map.code[usize::from(value)], self.facts(value).scope);
        let mut arguments: SmallVec<[usize; 3]> = SmallVec::new();
        let action = match (opcode, walk_of(self.map, opcode)) {
            (Opcode::Load(_), Some(operand)) => self.read(operand, value),
            (_, Some(walk)) => Action::Ramp(walk),
            (Opcode::Scalar(index), _) => Action::Scalar(index),
            (Opcode::Constant(bits), _) => Action::Constant(bits),
            _ => self.chain(section, value, &mut arguments).unwrap_or_else(|| {
                arguments.extend(opcode.arguments().map(|argument| self.node(section, argument, scope)));
                let first = opcode.arguments().next().expect("what is computed has an argument");
                Action::Compute(kernels::find(kind, opcode, self.map.code[usize::from(first)].kind))
            }),
        };
        if scope == Scope::Element || self.order.sections.len() == 2 && scope == Scope::Row {
            self.order.cost += kernels::cost(kind, opcode);
        }
        self.placed[usize::from(value)][0] =
            Some(self.push(section, action, &arguments, kind.dtype().size(), scope));
    }

    /// An instruction as a chain of one link, if it can be one, with its arguments added to `arguments`.
    fn chain(
        &mut self,
        section: usize,
        value: Value,
        arguments: &mut SmallVec<[usize; 3]>,
    ) -> Option<Action> {
        let (Instruction { kind, opcode }, scope) =
            (self.map.code[usize::from(value)], self.facts(value).scope);
        let (binary, a, b) = match opcode {
            Opcode::Binary(binary, a, b) if kind.dtype().is_float() => (binary, a, b),
            Opcode::Unary(Unary::Sqrt, a) => {
                arguments.push(self.node(section, a, scope));
                return Some(Action::Chain(Chain::new(Link::SQRT)));
            }
            _ => return None,
        };
        let is_number = |value: Value| match self.facts(value).scope {
            Scope::Row => scope == Scope::Element && self.blocks.groups.most() == 1,
            lesser => lesser < scope,
        };
        let (first, other, swaps) = if is_number(a) { (b, a, true) } else { (a, b, false) };
        let (form, its_scope) =
            if is_number(other) { (Other::Number, Scope::Row) } else { (Other::Block, scope) };
        let link = Link::new(binary, form)?;
        arguments.extend([self.node(section, first, scope), self.node(section, other, its_scope)]);
        Some(Action::Chain(Chain::new(link.swapped(swaps))))
    }

    /// An input that is both a result and an output is copied, since that output may be written first.
    fn read(&self, operand: usize, value: Value) -> Action {
        let is_result = self.map.results.iter().any(|&result| self.facts(result).original == value);
        let is_at_risk = is_result && self.aliases.iter().any(|&(input, _)| input == operand);
        if self.blocks.lies_as_computed(self.map, operand) && !is_at_risk {
            Action::Borrow(operand)
        } else {
            Action::Load(operand, self.map.operands[operand].dtype)
        }
    }

    /// Places a node that uses `value` and has none of its own.
    fn consume(&mut self, section: usize, action: Action, value: Value, scope: Scope) {
        let argument = self.node(section, value, scope);
        self.push(section, action, &[argument], 0, scope);
    }

    /// The node that holds `value` for a user of `scope` in `section`.
    fn node(&mut self, section: usize, value: Value, scope: Scope) -> usize {
        let Facts { original, scope: own, .. } = self.facts(value);
        let [node, broadcast] = self.placed[usize::from(original)];
        let node = node.expect("arguments come first");
        if (own, scope) != (Scope::Row, Scope::Element) {
            return node;
        }
        let size = self.order.nodes[node].size;
        let broadcast =
            broadcast.unwrap_or_else(|| self.push(section - 1, Action::Broadcast, &[node], size, scope));
        self.placed[usize::from(original)][1] = Some(broadcast);
        broadcast
    }

    fn push(
        &mut self,
        section: usize,
        action: Action,
        arguments: &[usize],
        size: usize,
        scope: Scope,
    ) -> usize {
        let Order { nodes, sections, .. } = &mut self.order;
        sections[section].push(nodes.len());
        nodes.push(Node { action, arguments: arguments.into(), size, scope });
        nodes.len() - 1
    }
}
