//! Eager calls that are checked and planned only the first time. A binding knows a call by a name and a few options,
//! which is far less to look up than an operation is to describe, check and lower.

use std::cell::RefCell;
use std::hash::Hash;
use std::rc::Rc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::{Executable, Slot};
use crate::call::Lowered;
use crate::ir::trace;
use crate::key::Key;
use crate::layout::Dims;
use crate::storage::MAX_ALIGN;
use crate::{Array, DType, Operation, Result};

/// A thread forgets its calls when it knows so many.
const KNOWN_CALLS: usize = 1024;

thread_local! {
    static KNOWN: RefCell<FxHashMap<Key, Rc<Planned>>> = RefCell::default();
}

struct Planned {
    executable: Executable,
    result: (DType, Dims),
    /// Which of the call's arrays each input of the executable is in.
    inputs: SmallVec<[usize; 4]>,
}

/// Runs the operation from `describe`, into `dst` or else a new array, and gives that. The operation must depend only
/// on `settings` and on `arrays`, which are all that it reads.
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
    let Some(mut key) = key_of(dst, arrays) else {
        let operation = describe()?;
        return dst.map_or_else(|| operation.run(), |dst| dst.assign(&operation).map(|()| dst.clone()));
    };
    settings.hash(&mut key);
    let queue = dst.unwrap_or(arrays[0]).device().default_queue()?;
    let known = KNOWN.try_with(|known| known.borrow().get(&key).cloned()).ok().flatten();
    let (planned, output) = if let Some(planned) = known {
        let (dtype, shape) = &planned.result;
        let alloc = || Array::alloc(queue.device(), *dtype, shape);
        let output = dst.cloned().map_or_else(alloc, Ok);
        let output = output.map_err(|error| error.within(planned.executable.name.as_str()))?;
        (planned, output)
    } else {
        let (operation, mut lowered) = (describe()?, Lowered::default());
        let output = dst.cloned().map_or_else(|| queue.alloc_result(&operation), Ok)?;
        let inputs = queue.check(&operation, &[&output], dst.is_none(), &mut lowered)?.inputs;
        let position = |input: &&Array| {
            let found = arrays.iter().position(|array| array.storage_id() == input.storage_id());
            found.expect("the operation reads only the arrays that its caller names")
        };
        let planned = Rc::new(Planned {
            executable: Executable::of_call(queue.device(), operation.name(), &lowered, &inputs, &[&output])?,
            result: (output.dtype(), output.layout.shape.clone()),
            inputs: inputs.iter().map(position).collect(),
        });
        let _ = KNOWN.try_with(|known| {
            let mut known = known.borrow_mut();
            if known.len() == KNOWN_CALLS {
                known.clear();
            }
            known.insert(key, Rc::clone(&planned));
        });
        (planned, output)
    };
    let inputs = planned.inputs.iter().map(|&input| arrays[input]);
    let slots: SmallVec<[_; 4]> = [&output].into_iter().chain(inputs).map(Slot::whole).collect();
    planned.executable.launch(&queue, &slots, None)?;
    drop(slots);
    Ok(output)
}

/// All that the checks and the plans can tell of the arrays, unless the call must go the long way.
fn key_of(dst: Option<&Array>, arrays: &[&Array]) -> Option<Key> {
    if arrays.is_empty() || trace::is_tracing() {
        return None;
    }
    let (mut key, all) = (Key::default(), || dst.into_iter().chain(arrays.iter().copied()));
    (dst.is_some(), arrays.len()).hash(&mut key);
    for array in all() {
        let buffer = array.storage.buffer().ok()?;
        // Whether an import overlaps the destination depends on its address.
        if dst.is_some() && buffer.is_adopted() {
            return None;
        }
        let first = all().position(|other| other.storage_id() == array.storage_id());
        let start = buffer.address().unwrap_or(0) % MAX_ALIGN;
        (array.device(), array.dtype(), &array.layout, first, start).hash(&mut key);
    }
    Some(key)
}
