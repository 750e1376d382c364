//! Which values of a row program are worked out in which pass over the row.
//!
//! Pass `s` knows the folds of the passes before it. Every element is written in the last pass, so an output may be an
//! input that the earlier ones read.

use wootz_backend::task::map::{Opcode, Value};
use wootz_backend::task::{Level, Rows};

use crate::program::Pass;

pub(super) struct Schedule<'a> {
    pub op: &'a Rows,
    levels: Vec<Level>,
    stages: Vec<usize>,
    /// How many passes there are.
    pub passes: usize,
}

impl<'a> Schedule<'a> {
    pub fn new(op: &'a Rows) -> Self {
        let mut schedule = Self { op, levels: op.levels(), stages: op.stages(), passes: 0 };
        let written = schedule.final_values().map(|value| schedule.stages[usize::from(value)] + 1);
        schedule.passes = written.chain(schedule.stages.iter().copied()).fold(1, usize::max);
        schedule
    }

    /// The outputs that are written at `level`.
    pub fn outputs(&self, level: Level) -> impl Iterator<Item = usize> {
        (0..self.op.map.results.len()).filter(move |output| self.op.output_level(*output) == level)
    }

    /// Every fold, with the value that it folds.
    pub fn folds(&self) -> impl Iterator<Item = (Value, Value)> {
        self.values().filter_map(|(value, opcode)| match opcode {
            Opcode::Fold(_, argument) => Some((value, argument)),
            _ => None,
        })
    }

    /// The folds that `pass` makes.
    pub fn folds_of(&self, pass: usize) -> impl Iterator<Item = (Value, Value)> {
        self.folds().filter(move |(value, _)| self.stages[usize::from(*value)] == pass + 1)
    }

    /// The values of the whole row, other than folds, that become known when so many passes have ended.
    pub fn row_values(&self, ended: usize) -> impl Iterator<Item = Value> {
        self.values().filter_map(move |(value, opcode)| {
            let is_due = !self.varies(value) && self.stages[usize::from(value)] == ended;
            (is_due && !matches!(opcode, Opcode::Fold(..))).then_some(value)
        })
    }

    /// The passes. If the row is `resident` in registers each value is worked out once, and otherwise afresh from memory.
    pub fn plan(&self, resident: bool) -> Vec<Pass> {
        let mut passes: Vec<Pass> = Vec::new();
        // For each value, the pass that has it.
        let mut known: Vec<Option<usize>> = vec![None; self.levels.len()];
        for number in 0..self.passes {
            let (mut pass, mut needed) = (Pass::default(), vec![false; self.levels.len()]);
            self.folds_of(number).for_each(|(_, argument)| needed[usize::from(argument)] = true);
            if number + 1 == self.passes {
                self.final_values().for_each(|value| needed[usize::from(value)] = true);
                pass.outputs = self.outputs(Level::Element).collect();
            }
            for (value, opcode) in self.values().rev().filter(|(value, _)| self.varies(*value)) {
                match known[usize::from(value)] {
                    _ if !needed[usize::from(value)] => {}
                    Some(earlier) => {
                        if !passes[earlier].kept.contains(&value) {
                            passes[earlier].kept.push(value);
                        }
                        pass.recalled.push(value);
                    }
                    None => {
                        opcode.arguments().for_each(|argument| needed[usize::from(argument)] = true);
                        known[usize::from(value)] = resident.then_some(number);
                        pass.computed.push(value);
                    }
                }
            }
            pass.computed.reverse();
            passes.push(pass);
        }
        passes
    }

    /// The most values of an element that a resident row holds from one pass to the next.
    pub fn held(&self) -> usize {
        let passes = self.plan(true);
        let held_before = |next: usize| {
            let is_recalled =
                |value: &&Value| passes[next..].iter().any(|pass| pass.recalled.contains(value));
            passes[..next].iter().flat_map(|pass| &pass.kept).filter(is_recalled).count()
        };
        (1..self.passes).map(held_before).max().unwrap_or(0)
    }

    /// What the last pass must know of each element: the results, and the requirements.
    fn final_values(&self) -> impl Iterator<Item = Value> {
        let required = self.values().filter_map(|(value, opcode)| {
            (matches!(opcode, Opcode::Require { .. }) && self.varies(value)).then_some(value)
        });
        self.outputs(Level::Element).map(|output| self.op.map.results[output]).chain(required)
    }

    fn varies(&self, value: Value) -> bool {
        self.levels[usize::from(value)] == Level::Element
    }

    fn values(&self) -> impl DoubleEndedIterator<Item = (Value, Opcode)> {
        self.op.map.code.iter().enumerate().map(|(value, instruction)| (value as Value, instruction.opcode))
    }
}
