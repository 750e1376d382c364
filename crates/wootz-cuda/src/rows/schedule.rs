//! What each pass over a row computes, and which values are kept for later passes instead of being computed again.

use std::ops::RangeInclusive;

use wootz_backend::task::Level;
use wootz_backend::task::map::{Binary, Instruction, Kind, Opcode, Unary};

use super::job::Job;
use super::policy;

/// Where a row waits between passes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Storage {
    Registers,
    Shared,
    /// Nowhere: each pass reads it again.
    Memory,
}

/// The most values that are considered for keeping, which bounds the time that planning takes.
const CANDIDATES: usize = 128;

pub(super) struct Schedule {
    pub storage: Storage,
    /// The values that each pass uses, in order.
    pub passes: Vec<Vec<usize>>,
    /// For each value that is kept, the passes from the one that computes it to the last that uses it.
    pub kept: Vec<Option<RangeInclusive<usize>>>,
    /// For each operand that is read at each element, the passes from the first that does so to the last.
    pub reads: Vec<Option<RangeInclusive<usize>>>,
    /// The bytes that are held for each position of a row, when they are most.
    pub held_bytes: usize,
    /// Roughly the instructions for each position, in all the passes.
    pub instructions: usize,
}

/// What the schedules of one program have in common.
struct Scheduler<'a> {
    job: &'a Job,
    storage: Storage,
    levels: Vec<Level>,
    /// The values that each pass must produce.
    goals: Vec<Vec<usize>>,
}

impl Schedule {
    /// Starts by holding only the inputs, and keeps each further value that saves more than its room costs.
    pub fn new(job: &Job, storage: Storage) -> Self {
        let levels = job.rows.levels();
        let scheduler = Scheduler { job, storage, goals: goals(job, &levels), levels };
        let mut keep = vec![false; job.rows.map.code.len()];
        let mut best = scheduler.schedule(&keep);
        let byte_cost = match storage {
            Storage::Registers => policy::REGISTER_BYTE_COST,
            Storage::Shared => policy::SHARED_BYTE_COST,
            Storage::Memory => return best,
        };
        let cost = |schedule: &Self| schedule.instructions + byte_cost * schedule.held_bytes;
        let is_repeated =
            |value: &usize| best.passes.iter().filter(|pass| pass.binary_search(value).is_ok()).count() > 1;
        let is_computed = |&value: &usize| {
            scheduler.levels[value] == Level::Element
                && job.rows.map.code[value].opcode.arguments().next().is_some()
        };
        let candidates = Vec::from_iter((0..keep.len()).filter(is_computed).filter(is_repeated));
        for &value in &candidates[candidates.len().saturating_sub(CANDIDATES)..] {
            keep[value] = true;
            let trial = scheduler.schedule(&keep);
            keep[value] = cost(&trial) < cost(&best);
            if keep[value] {
                best = trial;
            }
        }
        best
    }

    /// Whether an operand is read before the first pass, and held from then on.
    pub fn holds(&self, job: &Job, operand: usize) -> bool {
        let Some(reads) = self.reads[operand].as_ref().filter(|_| !job.is_common(operand)) else {
            return false;
        };
        match self.storage {
            Storage::Registers => true,
            Storage::Shared => *reads.start() == 0 || reads.start() < reads.end(),
            Storage::Memory => false,
        }
    }
}

/// Outputs are all written in the last pass, when an input that shares their memory has been read for good.
fn goals(job: &Job, levels: &[Level]) -> Vec<Vec<usize>> {
    let (code, stages) = (&job.rows.map.code, job.rows.stages());
    let mut in_time = Vec::new();
    let mut at_last =
        Vec::from_iter(job.outputs(Level::Element).iter().map(|output| usize::from(output.value)));
    for (value, step) in code.iter().enumerate() {
        match step.opcode {
            Opcode::Fold(_, term) => in_time.push(usize::from(term)),
            Opcode::Require { .. } if levels[value] == Level::Element => in_time.push(value),
            Opcode::ColumnSum(term) => at_last.push(usize::from(term)),
            _ => {}
        }
    }
    let passes = in_time.iter().chain(&at_last).map(|&value| stages[value] + 1).max().unwrap_or(0);
    let mut goals = vec![Vec::new(); passes];
    in_time.into_iter().for_each(|value| goals[stages[value]].push(value));
    at_last.into_iter().for_each(|value| goals[passes - 1].push(value));
    goals
}

impl Scheduler<'_> {
    fn schedule(&self, keep: &[bool]) -> Schedule {
        let map = &self.job.rows.map;
        let mut schedule = Schedule {
            storage: self.storage,
            passes: Vec::new(),
            kept: vec![None; map.code.len()],
            reads: vec![None; map.operands.len()],
            held_bytes: 0,
            instructions: 0,
        };
        for (pass, goals) in self.goals.iter().enumerate() {
            let extend = |span: &mut Option<RangeInclusive<usize>>| {
                *span = Some(span.as_ref().map_or(pass, |span| *span.start())..=pass);
            };
            let mut is_used = vec![false; map.code.len()];
            goals.iter().for_each(|&goal| is_used[goal] = true);
            for (value, step) in map.code.iter().enumerate().rev() {
                if !is_used[value] || self.levels[value] == Level::Row {
                    continue;
                }
                if schedule.kept[value].is_none() {
                    step.opcode.arguments().for_each(|argument| is_used[usize::from(argument)] = true);
                    schedule.instructions += instructions(step);
                }
                if keep[value] {
                    extend(&mut schedule.kept[value]);
                }
                if let Opcode::Load(input) = step.opcode {
                    extend(&mut schedule.reads[map.results.len() + input]);
                }
            }
            schedule.passes.push((0..map.code.len()).filter(|&value| is_used[value]).collect());
        }
        schedule
            .kept
            .iter_mut()
            .for_each(|span| *span = span.take().filter(|span| span.start() < span.end()));
        schedule.held_bytes = self.held_bytes(&schedule);
        schedule
    }

    /// Registers are used again once their value is dead. Shared memory is not.
    fn held_bytes(&self, schedule: &Schedule) -> usize {
        let map = &self.job.rows.map;
        let inputs = (0..map.operands.len()).filter(|&operand| schedule.holds(self.job, operand)).filter_map(
            |operand| {
                Some((0..=*schedule.reads[operand].as_ref()?.end(), map.operands[operand].dtype.size()))
            },
        );
        let values = schedule.kept.iter().zip(&map.code).filter_map(|(span, step)| {
            span.as_ref().map(|span| (span.start() + 1..=*span.end(), step.kind.dtype().size()))
        });
        let held = Vec::from_iter(inputs.chain(values));
        let before = |pass| {
            let is_held =
                |span: &RangeInclusive<usize>| self.storage == Storage::Shared || span.contains(&pass);
            held.iter().filter(|(span, _)| is_held(span)).map(|(_, size)| size).sum()
        };
        (0..schedule.passes.len()).map(before).max().unwrap_or(0)
    }
}

/// Roughly the machine instructions that one takes.
pub(super) fn instructions(step: &Instruction) -> usize {
    let narrow = match step.opcode {
        Opcode::Unary(
            Unary::Neg | Unary::Abs | Unary::Not | Unary::Floor | Unary::Ceil | Unary::Round,
            _,
        ) => 1,
        Opcode::Unary(Unary::Sqrt | Unary::Exp, _) | Opcode::Binary(Binary::Div, ..) => 8,
        Opcode::Unary(Unary::Sigmoid | Unary::Gelu | Unary::Tanh, _) => 13,
        Opcode::Unary(..) | Opcode::Binary(Binary::Rem | Binary::Atan2, ..) => 25,
        Opcode::Binary(Binary::Pow, ..) => 60,
        Opcode::Threefry { .. } => 35,
        _ => 1,
    };
    narrow * if matches!(step.kind, Kind::I64 | Kind::U64 | Kind::F64) { 2 } else { 1 }
}
