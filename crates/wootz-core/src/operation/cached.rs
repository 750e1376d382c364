//! Eager calls, which are checked and planned only the first time: a call is far less to look up than to lower.

use std::cell::RefCell;
use std::hash::Hash;
use std::rc::Rc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::{Describe, Inputs, Operation};
use crate::call::Lowered;
use crate::executable::{Executable, Slot};
use crate::key::Key;
use crate::layout::Dims;
use crate::number::Arguments;
use crate::program::Unbound;
use crate::storage::MAX_ALIGN;
use crate::{Array, DType, Queue, Result, Scalar, trace};

/// A thread forgets its calls when it knows so many.
const KNOWN_CALLS: usize = 1024;

thread_local! {
    static KNOWN: RefCell<FxHashMap<Key, Rc<Planned>>> = RefCell::default();
}

/// What a call's plan depends on, and the arrays and the numbers that its launch takes.
#[derive(Default)]
pub struct CallKey<'a> {
    key: Key,
    arrays: Inputs<'a>,
    numbers: SmallVec<[&'a Scalar; 4]>,
}

struct Planned {
    executable: Executable,
    result: (DType, Dims),
    /// Which of the call's arrays each input of the executable is in.
    inputs: SmallVec<[usize; 4]>,
    /// The numbers of the first call, which most later ones repeat, and the scalars that they became.
    first: (Vec<Scalar>, SmallVec<[u64; 4]>),
}

/// Runs the operation from `describe`, into `dst` or else a new array, and gives that. The operation must depend only
/// on `settings` and on `arrays`, which are all that it reads. A binding is spared even building it.
///
/// # Errors
/// As [`Operation::run`] or [`Array::assign`].
#[track_caller]
pub fn run_cached<O: Operation>(
    settings: impl Hash,
    dst: Option<&Array>,
    arrays: &[&Array],
    describe: impl FnOnce() -> Result<O>,
) -> Result<Array> {
    let mut call = CallKey::default();
    call.add((std::any::TypeId::of::<Planned>(), settings), arrays);
    let queue = dst.or(arrays.first().copied()).map(|array| array.device().default_queue()).transpose()?;
    match (queue.filter(|queue| call.finish(queue, dst).is_some()), dst) {
        (Some(queue), Some(dst)) => call.assign(&queue, dst, describe).map(|()| dst.clone()),
        (Some(queue), None) => call.run(&queue, describe),
        (None, Some(dst)) => dst.assign(describe()?).map(|()| dst.clone()),
        (None, None) => describe()?.run(),
    }
}

impl<'a> CallKey<'a> {
    #[inline]
    pub(crate) fn add(&mut self, settings: impl Hash, arrays: &[&'a Array]) -> &mut Self {
        settings.hash(&mut self.key);
        arrays.iter().for_each(|array| self.arrays.push(array));
        self
    }

    /// Adds a number that the operation reads through [`Unbound`], so that another value needs no other plan.
    #[inline]
    pub(crate) fn add_number(&mut self, number: &'a Scalar) -> &mut Self {
        if !number.is_ordinary() {
            return self.add((usize::MAX, number), &[]);
        }
        let position = self.numbers.iter().position(|&known| std::ptr::eq(known, number));
        let position = position.unwrap_or_else(|| {
            self.numbers.push(number);
            self.numbers.len() - 1
        });
        self.add(2 * position + usize::from(number.is_float()), &[])
    }

    /// Whether it has room for more. Comparing its arrays takes quadratic time.
    pub(crate) fn is_short(&self) -> bool {
        self.key.len() < 256
    }

    /// Adds all that the checks and the plans can tell of the arrays, unless the call must go the long way.
    pub(crate) fn finish(&mut self, queue: &Queue, dst: Option<&Array>) -> Option<()> {
        let Self { key, arrays, numbers } = self;
        (!trace::is_tracing()).then_some(())?;
        (queue.device(), dst.is_some(), arrays.len()).hash(key);
        let mut add = |array: &Array| {
            // With nothing to launch, nothing would check the numbers.
            (numbers.is_empty() || !array.is_empty()).then_some(())?;
            // Whether an import overlaps the destination depends on its address.
            let buffer =
                array.storage.buffer().ok().filter(|buffer| dst.is_none() || !buffer.is_adopted())?;
            let first = arrays.iter().position(|other| other.storage_id() == array.storage_id());
            let (layout, start) = (&array.layout, buffer.address().unwrap_or(0) % MAX_ALIGN);
            (array.device(), array.dtype(), first.unwrap_or(usize::MAX), start, layout.offset, array.rank())
                .hash(key);
            layout.shape.iter().zip(&layout.strides).for_each(|axis| axis.hash(key));
            Some(())
        };
        dst.map_or(Some(()), &mut add)?;
        arrays.iter().try_for_each(|array| add(array))
    }

    /// Queues the finished call into `dst`.
    pub(crate) fn assign<O: Describe>(
        &self,
        queue: &Queue,
        dst: &Array,
        describe: impl FnOnce() -> Result<O>,
    ) -> Result<()> {
        let planned = self.known().map_or_else(|| self.plan(queue, &describe()?, dst, false), Ok)?;
        self.launch(queue, &planned, dst)
    }

    /// Queues the finished call into a new array.
    pub(crate) fn run<O: Describe>(
        &self,
        queue: &Queue,
        describe: impl FnOnce() -> Result<O>,
    ) -> Result<Array> {
        let (output, planned) = if let Some(planned) = self.known() {
            let output = Array::alloc(queue.device(), planned.result.0, &planned.result.1);
            (output.map_err(|error| error.within(planned.executable.name.as_str()))?, planned)
        } else {
            let operation = describe()?;
            let output = queue.alloc_result(&operation)?;
            let planned = self.plan(queue, &operation, &output, true)?;
            (output, planned)
        };
        self.launch(queue, &planned, &output).map(|()| output)
    }

    fn known(&self) -> Option<Rc<Planned>> {
        KNOWN.try_with(|known| known.borrow().get(&self.key).cloned()).ok().flatten()
    }

    fn plan(
        &self,
        queue: &Queue,
        operation: &dyn Describe,
        output: &Array,
        is_new: bool,
    ) -> Result<Rc<Planned>> {
        let mut lowered = Lowered { unbound: Unbound::new(&self.numbers), ..Lowered::default() };
        let inputs = queue.check(operation, &[output], is_new, &mut lowered)?.inputs;
        let position = |input: &&Array| {
            let found = self.arrays.iter().position(|array| array.storage_id() == input.storage_id());
            found.expect("the operation reads only the arrays that its key names")
        };
        let executable = Executable::of_call(queue.device(), operation.name(), &lowered, &inputs, &[output])?;
        let arguments = self.arguments();
        let scalars = executable.late_scalars(Some(&arguments))?;
        let planned = Rc::new(Planned {
            executable,
            first: (arguments.numbers, scalars),
            result: (output.dtype(), output.layout.shape.clone()),
            inputs: inputs.iter().map(position).collect(),
        });
        let _ = KNOWN.try_with(|known| {
            let mut known = known.borrow_mut();
            if known.len() == KNOWN_CALLS {
                known.clear();
            }
            known.insert(self.key.clone(), Rc::clone(&planned));
        });
        Ok(planned)
    }

    fn launch(&self, queue: &Queue, planned: &Planned, output: &Array) -> Result<()> {
        // On the path of every launch, lists are filled with `push`: `collect` and `extend` take five times as long.
        let mut slots = SmallVec::<[_; 4]>::new();
        slots.push(Slot::whole(output));
        planned.inputs.iter().for_each(|&input| slots.push(Slot::whole(self.arrays[input])));
        let (numbers, scalars) = &planned.first;
        if numbers.iter().eq(self.numbers.iter().copied()) {
            planned.executable.launch_with(queue, &slots, scalars)
        } else {
            planned.executable.launch(queue, &slots, Some(&self.arguments()))
        }
    }

    fn arguments(&self) -> Arguments {
        Arguments { trace: Unbound::TRACE, numbers: self.numbers.iter().map(|&&number| number).collect() }
    }
}
