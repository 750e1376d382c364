//! Tracing: while a thread has a [`Trace`], its operations add nodes to a graph, and nothing runs.

use std::cell::RefCell;
use std::marker::PhantomData;
use std::panic::Location;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use crate::error::invalid;
use crate::graph::{Graph, Node, Output, Source, Value, Variable, View};
use crate::layout::Layout;
use crate::line::{CALLER, Caller};
pub use crate::line::{is_tracing, located, located_at, named};
use crate::number::Number;
use crate::primitive::Primitive;
use crate::storage::{MAX_ALIGN, Scope, Storage, StorageId, Symbol};
use crate::watch::Watch;
use crate::{Array, DType, Device, Result, Scalar};

thread_local! {
    static TRACER: RefCell<Option<Tracer>> = const { RefCell::new(None) };
}

struct Tracer {
    id: u64,
    graph: Graph,
    /// For each buffer that the function knows, the value that it holds now. A new one holds none.
    buffers: Vec<Option<Value>>,
    /// The number in `buffers` of each captured one.
    captured: FxHashMap<StorageId, usize>,
    numbers: usize,
    /// Present if the graph will run more than once, so that nothing outside it can be taken as settled.
    watch: Option<Watch>,
}

/// This thread's trace, which ends when this is dropped.
pub struct Trace(PhantomData<*const ()>);

impl Trace {
    /// Starts one, unless the thread [has one](is_tracing). `is_reused` says that the graph will run again and again.
    pub fn begin(is_reused: bool) -> Option<Self> {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        if is_tracing() {
            return None;
        }
        TRACER.set(Some(Tracer {
            id: NEXT.fetch_add(1, Ordering::Relaxed),
            graph: Graph::default(),
            buffers: Vec::new(),
            captured: FxHashMap::default(),
            numbers: 0,
            watch: is_reused.then(Watch::begin),
        }));
        CALLER.set(Caller::Between);
        Some(Self(PhantomData))
    }

    /// Adds a variable of `count` elements that each call supplies, and gives all of it as a vector.
    ///
    /// # Errors
    /// An earlier one is on another device.
    pub fn argument(&self, device: &Device, dtype: DType, count: usize) -> Result<Array> {
        with(|tracer| {
            tracer.expect_device(device)?;
            let index = tracer.add_variable(dtype, count, None);
            Ok(tracer.array(dtype, index, count, Layout::vector(count)))
        })
    }

    /// Adds a number that each call supplies, of the same sort as `example`.
    pub fn number(&self, example: Scalar) -> Number {
        with(|tracer| {
            tracer.numbers += 1;
            Number::Argument { trace: tracer.id, index: tracer.numbers - 1, is_float: example.is_float() }
        })
    }

    /// What its [`Arguments`](crate::ir::Arguments) must carry.
    pub fn id(&self) -> u64 {
        with(|tracer| tracer.id)
    }

    /// Ends it, with `results` as what the function returns.
    ///
    /// # Errors
    /// A result is not this trace's, or another thread did a part of the function's work.
    pub fn finish(self, results: &[Array]) -> Result<Graph> {
        let mut tracer = TRACER.take().expect("the trace lasts until it is dropped");
        tracer.graph.results = results.iter().map(|array| tracer.view(array)).collect::<Result<_>>()?;
        if let Some(watch) = &tracer.watch {
            let captured = tracer.graph.variables.iter().filter_map(|variable| variable.captured.as_ref());
            watch.expect_unwritten(captured.map(Array::storage_id))?;
        }
        Ok(tracer.graph)
    }
}

impl Drop for Trace {
    fn drop(&mut self) {
        TRACER.take();
        CALLER.set(Caller::Untraced);
    }
}

/// Does `work` at once, even if this thread is tracing. It is for folding constants: the trace captures what it makes.
pub fn paused<T>(work: impl FnOnce() -> T) -> T {
    struct Resume(Option<Tracer>, Caller);

    impl Drop for Resume {
        fn drop(&mut self) {
            TRACER.set(self.0.take());
            CALLER.set(self.1);
        }
    }

    let _resume = Resume(TRACER.take(), CALLER.replace(Caller::Untraced));
    work()
}

fn with<T>(work: impl FnOnce(&mut Tracer) -> T) -> T {
    TRACER.with_borrow_mut(|tracer| work(tracer.as_mut().expect("this thread is tracing")))
}

/// Looks at the graph so far. The thread must be tracing.
pub fn with_graph<T>(look: impl FnOnce(&Graph) -> T) -> T {
    with(|tracer| look(&tracer.graph))
}

/// What `array` holds now. The thread must be tracing.
///
/// # Errors
/// It belongs to another trace or device.
pub fn view_of(array: &Array) -> Result<View> {
    with(|tracer| tracer.view(array))
}

/// An array that holds `view`, and shares its memory with no other. The thread must be tracing.
pub fn array_of(view: &View) -> Array {
    with(|tracer| {
        let value = tracer.graph.values[view.value];
        tracer.buffers.push(Some(view.value));
        tracer.array(value.dtype, tracer.buffers.len() - 1, value.count, view.layout.clone())
    })
}

/// A new array with nothing in it yet.
pub(crate) fn alloc(device: &Device, dtype: DType, layout: Layout) -> Result<Array> {
    with(|tracer| {
        tracer.expect_device(device)?;
        tracer.buffers.push(None);
        Ok(tracer.array(dtype, tracer.buffers.len() - 1, layout.count, layout))
    })
}

/// Whether the host may read `array`: only if the trace neither changes it nor will run again.
pub(crate) fn allows_reading(array: &Array) -> bool {
    let allows = |tracer: &mut Tracer| {
        let is_changed = |&buffer: &usize| {
            let value = tracer.buffers[buffer].expect("a variable holds a value");
            tracer.graph.values[value]
                .variable
                .is_some_and(|variable| tracer.graph.variables[variable].first != value)
        };
        let is_settled = matches!(*array.storage, Storage::Real(_)) && tracer.watch.is_none();
        is_settled && !tracer.captured.get(&array.storage_id()).is_some_and(is_changed)
    };
    !is_tracing() || with(allows)
}

/// Adds a checked call to the graph.
pub(crate) fn add(
    primitive: Arc<dyn Primitive>,
    inputs: &[&Array],
    outputs: &[&Array],
    reads_base: bool,
) -> Result<()> {
    with(|tracer| {
        let inputs = inputs.iter().map(|array| tracer.view(array)).collect::<Result<_>>()?;
        let buffers =
            outputs.iter().map(|array| tracer.buffer(array)).collect::<Result<SmallVec<[_; 3]>>>()?;
        let mut written = SmallVec::<[Output; 1]>::new();
        for (array, &buffer) in outputs.iter().zip(&buffers) {
            // Outputs in one buffer are parts of one value.
            let earlier = written.iter().find(|output| tracer.buffers[buffer] == Some(output.view.value));
            written.push(match earlier {
                Some(Output { view, base }) => {
                    Output { view: View { value: view.value, layout: array.layout.clone() }, base: *base }
                }
                None => tracer.write(array, buffer, reads_base),
            });
        }
        let line = if let Caller::At(line) = CALLER.get() { line } else { Location::caller().into() };
        let sources = smallvec![Source { line, name: primitive.name() }];
        tracer.graph.nodes.push(Node { primitive, inputs, outputs: written, reads_base, sources });
        Ok(())
    })
}

impl Tracer {
    fn expect_device(&mut self, device: &Device) -> Result<()> {
        match self.graph.device.get_or_insert_with(|| device.clone()) {
            own if own == device => Ok(()),
            own => Err(invalid!("an array is on {device}, but the traced function runs on {own}")),
        }
    }

    fn array(&self, dtype: DType, index: usize, count: usize, layout: Layout) -> Array {
        let (scope, bytes) = (Scope::Trace(self.id), count * dtype.size());
        let device = self.graph.device.as_ref().expect("the first array settles it");
        Array::symbolic(device, dtype, layout, Symbol { scope, index, bytes, align: MAX_ALIGN })
    }

    /// Gives the number of its buffer.
    fn add_variable(&mut self, dtype: DType, count: usize, captured: Option<Array>) -> usize {
        let first = self.graph.add_value(dtype, count, Some(self.graph.variables.len()));
        self.graph.variables.push(Variable { captured, first, last: first });
        self.buffers.push(Some(first));
        self.buffers.len() - 1
    }

    /// The number of an array's buffer, which is captured if it comes from outside.
    fn buffer(&mut self, array: &Array) -> Result<usize> {
        match *array.storage {
            Storage::Symbolic(symbol) if symbol.scope == Scope::Trace(self.id) => return Ok(symbol.index),
            _ => _ = array.storage.buffer()?,
        }
        if let Some(&known) = self.captured.get(&array.storage_id()) {
            return Ok(known);
        }
        self.expect_device(array.device())?;
        let whole = array.whole_buffer();
        let buffer = self.add_variable(array.dtype(), whole.len(), Some(whole));
        self.captured.insert(array.storage_id(), buffer);
        Ok(buffer)
    }

    fn view(&mut self, array: &Array) -> Result<View> {
        let buffer = self.buffer(array)?;
        let unwritten = || self.graph.add_value(array.dtype(), array.whole_buffer().len(), None);
        Ok(View { value: *self.buffers[buffer].get_or_insert_with(unwritten), layout: array.layout.clone() })
    }

    fn write(&mut self, array: &Array, buffer: usize, reads_base: bool) -> Output {
        let (before, count) = (self.buffers[buffer], array.storage.bytes() / array.dtype().size());
        let variable = before.and_then(|before| self.graph.values[before].variable);
        let value = self.graph.add_value(array.dtype(), count, variable);
        self.buffers[buffer] = Some(value);
        if let Some(variable) = variable {
            self.graph.variables[variable].last = value;
        }
        let base = before.filter(|_| reads_base || array.len() < count);
        Output { view: View { value, layout: array.layout.clone() }, base }
    }
}
