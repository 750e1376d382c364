//! Failures that have happened, and which of them nobody has been told about.

use std::collections::VecDeque;
use std::io::Write;
use std::sync::Arc;

use crate::batch::Ticket;
use crate::{Fault, FaultKind, Name};

/// A failed batch, or a data error in one of a batch's launches.
#[derive(Debug)]
pub(crate) struct Failure {
    pub batch: Ticket,
    pub fault: Fault,
}

impl Failure {
    /// The failure of a whole batch, naming each of its kernels once.
    pub fn of_batch<'a>(batch: Ticket, cause: Fault, kernels: impl Iterator<Item = &'a Name>) -> Arc<Self> {
        let mut names: Vec<&str> = Vec::new();
        for name in kernels.map(Name::as_str) {
            if !names.contains(&name) {
                names.push(name);
            }
        }
        let message = match names.as_slice() {
            [] => cause.message,
            _ => format!("the batch that ran `{}` failed: {cause}", names.join("`, `")),
        };
        Arc::new(Self { batch, fault: Fault::new(cause.kind, message) })
    }

    /// The failure of a copy from the host, which may have written a part.
    pub fn of_copy(fault: Fault) -> Arc<Self> {
        // No batch has ticket zero.
        Arc::new(Self { batch: Ticket { queue: 0, number: 0 }, fault })
    }

    pub fn of_data(batch: Ticket, kernel: &Name, meaning: &str) -> Arc<Self> {
        Arc::new(Self { batch, fault: Fault::new(FaultKind::Data, format!("{kernel}: {meaning}")) })
    }

    /// The error for reading a buffer that this failure spoiled, once it has been raised.
    pub fn as_stale_read(&self) -> Fault {
        Fault::new(self.fault.kind, format!("the array holds no valid result, because {}", self.fault))
    }
}

/// The failures that no wait has raised yet, oldest first.
#[derive(Default)]
pub(crate) struct Unraised(VecDeque<Arc<Failure>>);

impl Unraised {
    /// A program that fails this often without waiting has the oldest printed at once instead of at exit.
    const LIMIT: usize = 1024;

    pub fn push(&mut self, failure: Arc<Failure>) {
        if self.0.len() == Self::LIMIT {
            self.0.pop_front().inspect(|oldest| print_unseen(oldest));
        }
        self.0.push_back(failure);
    }

    /// Raises the oldest failure that a wait has `seen`, and forgets it.
    pub fn raise(&mut self, seen: impl Fn(&Arc<Failure>) -> bool) -> Result<(), Fault> {
        match self.0.iter().position(seen).and_then(|index| self.0.remove(index)) {
            Some(failure) => Err(failure.fault.clone()),
            None => Ok(()),
        }
    }

    pub fn print_all(&mut self) {
        self.0.drain(..).for_each(|failure| print_unseen(&failure));
    }
}

fn print_unseen(failure: &Failure) {
    // Unlike `eprintln!`, this cannot panic, which matters in an exit handler.
    let _ = writeln!(std::io::stderr(), "wootz: nothing waited for this failure: {}", failure.fault);
}
