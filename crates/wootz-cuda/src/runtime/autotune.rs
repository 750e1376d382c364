//! Chooses among ways to do a task by timing them, once for each machine.
//!
//! The ways round differently, so the choice is kept on disk, where the first process to make it binds all the
//! others. Where it could not be kept nothing is timed, and the likeliest way is taken.

use std::collections::HashMap;
use std::fmt::Debug;
use std::sync::{Mutex, MutexGuard, PoisonError};

use wootz_backend::task::Operand;
use wootz_queue::{Fault, FaultKind};

use super::disk_cache::{self, DiskCache, Key, hash};
use super::timing::{Autotuner, noise};
use super::{Builder, Gpu};

/// How many choices a process remembers itself, in case the folder is deleted while it runs.
const REMEMBERED: usize = 1 << 16;
/// The share of a card's memory that a task's operands may fill, if it is to be timed on stand-ins.
const LARGEST_SHARE: usize = 8;
/// How much of its output a probe looks at.
const PROBED_BYTES: usize = 64 << 10;

/// For each task, the position of the winner among its candidates; and for each probe, whether it was passed.
pub(super) struct Choices {
    remembered: Mutex<HashMap<Key, u32>>,
    disk: Option<DiskCache>,
    /// Held while candidates run, so that two tasks neither spoil each other's timings nor hold stand-ins at once. Compiling, and
    /// planning a task whose choice is known, do not wait for it.
    timing: Mutex<()>,
}

impl Choices {
    pub fn of_user() -> Self {
        Self::new(disk_cache::root().map(|root| DiskCache::for_choices(&root)))
    }

    fn new(disk: Option<DiskCache>) -> Self {
        Self { remembered: Mutex::default(), disk, timing: Mutex::default() }
    }

    fn remembered(&self) -> MutexGuard<'_, HashMap<Key, u32>> {
        self.remembered.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The choice for `key`. If there is none yet `measure` makes it, or gives `None` to leave it open.
    fn get(&self, key: Key, measure: impl FnOnce() -> Option<u32>) -> Option<u32> {
        if let Some(&position) = self.remembered().get(&key) {
            return Some(position);
        }
        let disk = self.disk.as_ref()?;
        let entry = match disk.get(&key) {
            Some(entry) => entry,
            None if disk.is_writable() => disk.settle(&key, &measure()?.to_le_bytes())?,
            None => return None,
        };
        let position = u32::from_le_bytes(entry.try_into().ok()?);
        let mut remembered = self.remembered();
        Some(if remembered.len() < REMEMBERED {
            *remembered.entry(key).or_insert(position)
        } else {
            position
        })
    }
}

impl Builder<'_> {
    /// Plans the fastest of `candidates` for `task`, which says everything that they depend on. The likeliest
    /// comes first. `plan` must take its addresses from the builder that it is given.
    pub fn autotune<C: Debug>(
        &mut self,
        task: &impl Debug,
        candidates: &[C],
        plan: impl Fn(&C, &mut Builder<'_>) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        let bytes: usize = self.operands().iter().map(|operand| operand.bytes).sum();
        let is_timed = |gpu: &&Gpu| candidates.len() > 1 && bytes <= gpu.memory_bytes / LARGEST_SHARE;
        let chosen = self.gpu().filter(is_timed).and_then(|gpu| {
            gpu.choices.get(self.key(gpu, &(task, candidates)), || self.measure(gpu, candidates, &plan))
        });
        self.first_of(chosen.and_then(|at| candidates.get(at as usize)).into_iter().chain(candidates), plan)
    }

    /// Plans the first of `candidates` that does not say that the task is unsupported.
    pub fn first_of<'c, C: 'c>(
        &mut self,
        candidates: impl IntoIterator<Item = &'c C>,
        plan: impl Fn(&C, &mut Builder<'_>) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        for candidate in candidates {
            match self.attempt(|b| plan(candidate, b)) {
                Err(fault) if fault.kind == FaultKind::Unsupported => {}
                outcome => return outcome,
            }
        }
        Err(Fault::new(FaultKind::Unsupported, "none of the ways takes this shape"))
    }

    /// Runs the recipe that `write` gives, on aligned operands of these `sizes`: an output, and inputs that repeat
    /// `patterns`. Says whether the start of the output `passes`, which it does not if there is no room to try.
    ///
    /// The answer is kept like a choice, under `subject`, which says everything that it depends on.
    pub fn probe(
        &self,
        subject: &impl Debug,
        sizes: &[usize],
        patterns: &[&[u8]],
        write: impl Fn(&mut Builder<'_>) -> Result<(), Fault>,
        passes: impl Fn(&[u8]) -> bool,
    ) -> bool {
        let Some(gpu) = self.gpu() else { return false };
        let operands = Vec::from_iter(sizes.iter().map(|&bytes| Operand { bytes, align: 16, aliases: None }));
        let run = || {
            let mut builder = Builder::new(self.card(), Some(gpu), &operands, 1);
            let plan = write(&mut builder).and_then(|()| builder.load(gpu)).ok()?;
            let mut output = vec![0; sizes[0].min(PROBED_BYTES)];
            Autotuner::new(gpu, &operands, patterns).ok()?.sample(&plan, &mut output).ok()?;
            Some(passes(&output).into())
        };
        gpu.choices.get(self.key(gpu, subject), run).or_else(run) == Some(1)
    }

    fn key(&self, gpu: &Gpu, subject: &impl Debug) -> Key {
        let machine = (env!("CARGO_PKG_VERSION"), &gpu.name, self.card(), gpu.driver_version);
        hash([format!("{machine:?} {subject:?}").as_bytes()])
    }

    /// The position of the fastest candidate, unless the card had no room to time them all.
    fn measure<C>(
        &self,
        gpu: &'static Gpu,
        candidates: &[C],
        plan: impl Fn(&C, &mut Builder<'_>) -> Result<(), Fault>,
    ) -> Option<u32> {
        let operands = Vec::from_iter(self.operands().iter().map(|operand| operand.stand_in()));
        let plans: Vec<_> = std::thread::scope(|scope| {
            let load = |candidate| {
                let mut builder = Builder::new(self.card(), Some(gpu), &operands, self.outputs);
                plan(candidate, &mut builder).map(|()| scope.spawn(move || builder.load(gpu)))
            };
            let loading = Vec::from_iter(candidates.iter().map(load));
            loading.into_iter().map(|thread| thread?.join().expect("loading does not panic")).collect()
        });
        let _alone = gpu.choices.timing.lock().unwrap_or_else(PoisonError::into_inner);
        let mut tuner =
            Autotuner::new(gpu, &operands, &vec![&noise()[..]; operands.len() - self.outputs]).ok()?;
        tuner.fastest(plans).map(|position| position as u32)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const KEY: Key = [1; 32];

    fn process(folder: &std::path::Path) -> Choices {
        Choices::new(Some(DiskCache::for_choices(folder)))
    }

    #[test]
    fn the_first_choice_binds_every_process() {
        let folder = tempfile::tempdir().unwrap();
        let [first, second, later] = [(); 3].map(|()| process(folder.path()));
        let overtaken = || {
            assert_eq!(first.get(KEY, || Some(3)), Some(3));
            Some(4)
        };
        assert_eq!(second.get(KEY, overtaken), Some(3));
        assert_eq!(later.get(KEY, || unreachable!("it is on disk")), Some(3));
        drop(folder);
        assert_eq!(later.get(KEY, || unreachable!("it is remembered")), Some(3));
    }

    #[test]
    fn running_out_of_memory_leaves_the_choice_open() {
        let folder = tempfile::tempdir().unwrap();
        let choices = process(folder.path());
        assert_eq!(choices.get(KEY, || None), None);
        assert_eq!(choices.get(KEY, || Some(2)), Some(2));
    }

    #[test]
    fn measuring_does_not_keep_others_from_their_choices() {
        let folder = tempfile::tempdir().unwrap();
        let choices = process(folder.path());
        assert_eq!(choices.get(KEY, || choices.get([2; 32], || Some(5))), Some(5));
    }

    #[test]
    fn a_choice_that_could_not_be_kept_is_not_made() {
        let file = tempfile::NamedTempFile::new().unwrap();
        assert_eq!(process(file.path()).get(KEY, || unreachable!("there is no folder")), None);
    }
}
