//! A row program with the addresses of its operands, and the rewritings that cut one into several.

use std::cmp::Reverse;

use wootz_backend::task::map::{Instruction, Map, Opcode, Strided, Strides, Value};
use wootz_backend::task::{Level, Rows};

use super::rounding;
use crate::runtime::Ptr;

/// An array that a value is written to.
#[derive(Clone)]
pub(super) struct Output {
    pub array: Strided,
    pub pointer: Ptr,
    pub value: Value,
}

#[derive(Clone)]
pub(super) struct Job {
    pub rows: Rows,
    /// One for each operand.
    pub pointers: Vec<Ptr>,
    /// For each value, whether it is [ranked](rounding::ranked) in the whole program, of which this may be a part.
    pub is_ranked: Vec<bool>,
}

impl Job {
    pub fn new(rows: Rows, pointers: Vec<Ptr>) -> Self {
        Self { is_ranked: rounding::ranked(&rows), rows, pointers }.normalised()
    }

    /// The same program with no dead code, and with each run of axes in the order of its leader's memory.
    fn normalised(mut self) -> Self {
        let shape = self.rows.map.shape.clone();
        self.restride(|strides| {
            strides.iter().zip(&shape).map(|(&s, &n)| if n == 1 { 0 } else { s }).collect()
        });
        let mut job = self.pruned(|_| true);
        if let Some(leader) = job.leader() {
            let (strides, kept) = (&job.rows.map.operands[leader].strides, job.rows.kept());
            let mut order = Vec::from_iter(0..shape.len());
            order
                .sort_by_key(|&axis| (axis >= kept, shape[axis] > 1, Reverse(strides[axis].wrapping_sub(1))));
            job.rows.map.shape = order.iter().map(|&axis| shape[axis]).collect();
            job.restride(|strides| order.iter().map(|&axis| strides[axis]).collect());
        }
        job
    }

    fn restride(&mut self, to: impl Fn(&Strides) -> Strides) {
        let Map { operands, ramps, .. } = &mut self.rows.map;
        for strides in operands.iter_mut().map(|operand| &mut operand.strides).chain(ramps) {
            *strides = to(strides);
        }
    }

    /// The level at which an operand is read or written.
    pub fn level(&self, operand: usize) -> Level {
        let map = &self.rows.map;
        if operand < map.results.len() {
            return self.rows.output_level(operand);
        }
        let along = &map.operands[operand].strides[self.rows.kept()..];
        if along.iter().all(|&stride| stride == 0) { Level::Row } else { Level::Element }
    }

    /// Whether all the rows, of which there are several, read the same elements of an operand.
    pub fn is_common(&self, operand: usize) -> bool {
        let kept = &self.rows.map.operands[operand].strides[..self.rows.kept()];
        self.rows.count() > 1 && kept.iter().all(|&stride| stride == 0)
    }

    /// The operands that are read or written at each element.
    pub fn element_operands(&self) -> impl Iterator<Item = usize> {
        (0..self.pointers.len()).filter(|&operand| self.level(operand) == Level::Element)
    }

    /// The operand whose memory the threads follow: the one with the most elements. Outputs come first, as
    /// misaligned vectors cost more to write than to read.
    pub fn leader(&self) -> Option<usize> {
        let map = &self.rows.map;
        self.element_operands().max_by_key(|&operand| {
            let Strided { dtype, strides } = &map.operands[operand];
            let elements = map.shape.iter().zip(strides).filter(|(_, stride)| **stride > 0).map(|(n, _)| n);
            (elements.product::<usize>(), operand < map.results.len(), dtype.size())
        })
    }

    pub fn folds(&self) -> impl Iterator<Item = usize> {
        let code = &self.rows.map.code;
        (0..code.len()).filter(|&value| matches!(code[value].opcode, Opcode::Fold(..)))
    }

    /// Its outputs of one level.
    pub fn outputs(&self, level: Level) -> Vec<Output> {
        let map = &self.rows.map;
        let output = |index: usize| Output {
            array: map.operands[index].clone(),
            pointer: self.pointers[index],
            value: map.results[index],
        };
        (0..map.results.len()).filter(|&index| self.level(index) == level).map(output).collect()
    }

    /// The same code with other outputs.
    pub fn writing(&self, outputs: &[Output]) -> Self {
        let mut job = self.clone();
        let (map, old) = (&mut job.rows.map, ..self.rows.map.results.len());
        map.operands.splice(old, outputs.iter().map(|output| output.array.clone()));
        job.pointers.splice(old, outputs.iter().map(|output| output.pointer));
        map.results = outputs.iter().map(|output| output.value).collect();
        job
    }

    /// The same program, with the folds that `stored` holds read from there. `finish` makes each one's opcode from
    /// the old one and the value of the load.
    fn reading(&self, stored: &[Output], finish: impl Fn(Opcode, Value) -> Opcode) -> Self {
        let (mut job, old) = (self.clone(), &self.rows.map);
        let (map, shift) = (&mut job.rows.map, stored.len() as Value);
        map.operands.extend(stored.iter().map(|source| source.array.clone()));
        job.pointers.extend(stored.iter().map(|source| source.pointer));
        let loads = stored.iter().enumerate().map(|(index, source)| Instruction {
            opcode: Opcode::Load(old.inputs().len() + index),
            ..old.code[usize::from(source.value)]
        });
        let shifted =
            |step: &Instruction| Instruction { opcode: step.opcode.map_arguments(|a| a + shift), ..*step };
        map.code = loads.chain(old.code.iter().map(shifted)).collect();
        for (load, source) in (0..).zip(stored) {
            let opcode = &mut map.code[usize::from(source.value + shift)].opcode;
            *opcode = finish(*opcode, load);
        }
        map.results.iter_mut().for_each(|result| *result += shift);
        job.is_ranked.splice(..0, stored.iter().map(|_| false));
        job
    }

    /// The same program, given the folds in `totals`.
    pub fn after(&self, totals: &[Output]) -> Self {
        self.reading(totals, |_, load| Opcode::Convert(load)).pruned(|_| true)
    }

    /// The work on each row's values, given `partials`: every fold's results for each of `parts` parts of a row,
    /// which are `part_stride` apart.
    pub fn merging(&self, partials: &[Output], parts: usize, part_stride: usize) -> Self {
        let refold = |fold: Opcode, load| fold.map_arguments(|_| load);
        let mut job = self.writing(&self.outputs(Level::Row)).reading(partials, refold);
        job = job.pruned(|level| level == Level::Row);
        let kept = self.rows.kept();
        job.restride(|strides| strides[..kept].iter().copied().chain([0]).collect());
        for (operand, pointer) in job.rows.map.operands.iter_mut().zip(&job.pointers) {
            if partials.iter().any(|partial| partial.pointer == *pointer) {
                operand.strides[kept] = part_stride;
            }
        }
        job.rows.map.shape = self.rows.map.shape[..kept].iter().copied().chain([parts]).collect();
        job.rows.along = 1;
        job.normalised()
    }

    /// Only the code, inputs and ramps that the outputs need, and the requirements of the levels that it `checks`.
    pub fn pruned(&self, checks: impl Fn(Level) -> bool) -> Self {
        let (old, outputs) = (&self.rows.map, self.rows.map.results.len());
        let is_checked = |(step, level): (&Instruction, Level)| {
            matches!(step.opcode, Opcode::Require { .. }) && checks(level)
        };
        let mut is_live: Vec<bool> = old.code.iter().zip(self.rows.levels()).map(is_checked).collect();
        old.results.iter().for_each(|&result| is_live[usize::from(result)] = true);
        for value in (0..old.code.len()).rev() {
            if is_live[value] {
                old.code[value].opcode.arguments().for_each(|argument| is_live[usize::from(argument)] = true);
            }
        }

        let place = |list: &mut Vec<usize>, item| {
            list.iter().position(|&other| other == item).unwrap_or_else(|| {
                list.push(item);
                list.len() - 1
            })
        };
        let (mut code, mut inputs, mut ramps) = (Vec::new(), Vec::new(), Vec::new());
        let mut renamed = vec![0; old.code.len()];
        for (value, step) in old.code.iter().enumerate().filter(|&(value, _)| is_live[value]) {
            let opcode = match step.opcode {
                Opcode::Load(input) => Opcode::Load(place(&mut inputs, outputs + input)),
                Opcode::Ramp(ramp) => Opcode::Ramp(place(&mut ramps, ramp)),
                other => other.map_arguments(|argument| renamed[usize::from(argument)]),
            };
            renamed[value] = code.len() as Value;
            code.push(Instruction { opcode, ..*step });
        }
        let operands = Vec::from_iter((0..outputs).chain(inputs));
        let map = Map {
            shape: old.shape.clone(),
            operands: operands.iter().map(|&operand| old.operands[operand].clone()).collect(),
            ramps: ramps.iter().map(|&ramp| old.ramps[ramp].clone()).collect(),
            scalars: old.scalars,
            code,
            results: old.results.iter().map(|&result| renamed[usize::from(result)]).collect(),
        };
        let pointers = operands.iter().map(|&operand| self.pointers[operand]).collect();
        let is_ranked =
            (0..old.code.len()).filter(|&value| is_live[value]).map(|value| self.is_ranked[value]).collect();
        Self { rows: Rows { map, along: self.rows.along }, pointers, is_ranked }
    }
}
