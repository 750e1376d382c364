//! Chooses among ways to do a task by timing them, once in the life of the process.
//!
//! The ways round differently, so a task must keep its winner even after its plan has been evicted. The
//! record therefore never forgets; once it is full, new tasks take the first way that works.

use std::collections::HashMap;
use std::fmt::Debug;
use std::sync::{Mutex, PoisonError};

use wootz_backend::task::{Op, Operand};
use wootz_queue::{Fault, FaultKind};

use super::{Builder, timing};

/// At a few hundred bytes each.
const MOST_CHOICES: usize = 8192;

/// For each task, the position of the winner among its candidates.
#[derive(Default)]
pub(super) struct Choices(Mutex<HashMap<(Op, Vec<Operand>), usize>>);

impl Choices {
    fn get(&self, task: (Op, Vec<Operand>), measure: impl FnOnce() -> usize) -> usize {
        // The lock also keeps timing runs from running side by side, and spoiling each other's timings.
        let mut choices = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        match choices.get(&task) {
            Some(&position) => position,
            None if choices.len() == MOST_CHOICES => 0,
            None => *choices.entry(task).or_insert(measure()),
        }
    }
}

impl Builder<'_> {
    /// Plans the fastest of `candidates`, which must be the same each time for a task, likeliest first.
    /// A candidate that cannot do the task must say that it is unsupported before it adds a step.
    pub fn autotune<C: Debug>(
        &mut self,
        op: Op,
        candidates: &[C],
        plan: impl Fn(&C, &mut Builder<'_>) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        let measure = |gpu| {
            let load = |candidate| {
                let mut builder = Builder::new(self.card(), Some(gpu), self.operands, self.outputs);
                plan(candidate, &mut builder)?;
                builder.load(gpu)
            };
            timing::fastest(gpu, self.operands, candidates.iter().map(load)).unwrap_or(0)
        };
        let first = match self.gpu() {
            Some(gpu) if candidates.len() > 1 => {
                gpu.choices.get((op, self.operands.to_vec()), || measure(gpu))
            }
            _ => 0,
        };
        for candidate in candidates.iter().skip(first) {
            match plan(candidate, self) {
                Err(fault) if fault.kind == FaultKind::Unsupported => {}
                outcome => return outcome,
            }
        }
        Err(Fault::new(FaultKind::Unsupported, format!("none of {candidates:?} takes this shape")))
    }
}

#[test]
fn a_task_keeps_its_winner_and_the_record_is_bounded() {
    let task = |count| (Op::Fill(wootz_backend::task::Fill { size: 1, bits: 0, count }), Vec::new());
    let choices = Choices::default();
    for count in 0..MOST_CHOICES {
        assert_eq!(choices.get(task(count), || count % 5), count % 5);
    }
    assert_eq!(choices.get(task(MOST_CHOICES), || unreachable!("the record is full")), 0);
    assert_eq!(choices.get(task(3), || unreachable!("it has been timed")), 3);
}
