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
const MOST_WINNERS: usize = 8192;

/// For each task, the position of the winner among its candidates.
#[derive(Default)]
pub(super) struct Winners(Mutex<HashMap<(Op, Vec<Operand>), usize>>);

impl Winners {
    fn get(&self, task: (Op, Vec<Operand>), race: impl FnOnce() -> usize) -> usize {
        // The lock also keeps races from running side by side, and spoiling each other's timings.
        let mut winners = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        match winners.get(&task) {
            Some(&position) => position,
            None if winners.len() == MOST_WINNERS => 0,
            None => *winners.entry(task).or_insert(race()),
        }
    }
}

impl Builder<'_> {
    /// Plans the fastest of `candidates`, which must be the same each time for a task, likeliest first.
    /// A candidate that cannot do the task must say that it is unsupported before it adds a step.
    pub fn plan_fastest<C: Debug>(
        &mut self,
        op: Op,
        candidates: &[C],
        plan: impl Fn(&C, &mut Builder<'_>) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        let race = |gpu| {
            let load = |candidate| {
                let mut builder = Builder::new(self.card(), Some(gpu), self.operands);
                plan(candidate, &mut builder)?;
                builder.load(gpu)
            };
            timing::fastest(gpu, self.operands, candidates.iter().map(load)).unwrap_or(0)
        };
        let first = match self.gpu() {
            Some(gpu) if candidates.len() > 1 => gpu.winners.get((op, self.operands.to_vec()), || race(gpu)),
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
    let winners = Winners::default();
    for count in 0..MOST_WINNERS {
        assert_eq!(winners.get(task(count), || count % 5), count % 5);
    }
    assert_eq!(winners.get(task(MOST_WINNERS), || unreachable!("the record is full")), 0);
    assert_eq!(winners.get(task(3), || unreachable!("it has been raced")), 3);
}
