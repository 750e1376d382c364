//! A run of plans as one CUDA graph.

use std::any::Any;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use cudarc::driver::sys;
use wootz_backend::task::Operand;
use wootz_backend::{Args, Plan, Region};
use wootz_queue::{Fault, Memory, Stream, concrete_mut};

use super::gpu::Handle;
use super::memory::address;
use super::plan::Loaded;
use super::written::Written;
use super::{Allocation, Builder, CudaStream, Gpu, Grid, Kernel, params};

pub(crate) struct Graph {
    gpu: &'static Gpu,
    exec: Handle<sys::CUgraphExec>,
    /// A graph's addresses are fixed, so its kernels report data errors here, and each launch moves that to
    /// its own status word. Launches never overlap, since they write the same arrays.
    status: Option<(Allocation, Loaded)>,
    /// Its kernels must stay loaded.
    _plans: Vec<Arc<Loaded>>,
}

impl Graph {
    /// Captures `steps` on a stream of their own. Nothing runs.
    pub fn capture(gpu: &'static Gpu, steps: &[(Arc<dyn Plan>, Args<'_>)]) -> Result<Self, Fault> {
        let loaded =
            |plan: &Arc<dyn Plan>| (Arc::clone(plan) as Arc<dyn Any + Send + Sync>).downcast::<Loaded>();
        let plans: Vec<_> =
            steps.iter().map(|(plan, _)| loaded(plan).expect("a device joins its own plans")).collect();
        let status = plans.iter().any(|plan| plan.uses_status).then(|| status_and_mover(gpu)).transpose()?;
        let status_address = status.as_ref().map_or(0, |(word, _)| word.address);
        let _current = gpu.enter()?;
        let mut stream = CudaStream::new(gpu)?;
        let raw = stream.raw();

        // Relaxed, so that other threads can go on allocating and waiting.
        let _capturing = gpu.graphs.capturing();
        let mode = sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED;
        // SAFETY: the context is current and the stream is ours. The capture is ended below, whatever happens.
        gpu.check(unsafe { sys::cuStreamBeginCapture_v2(raw, mode) })?;
        let mut encode = || {
            // A graph starts once all earlier work has ended, so only its own writes can be under way.
            let mut written = Written::default();
            let range = |region: &Region<'_>| address(region)..address(region) + region.bytes as u64;
            plans.iter().zip(steps).try_for_each(|(plan, (_, args))| {
                args.operands[..plan.outputs]
                    .iter()
                    .chain(&args.scratch)
                    .for_each(|region| written.add(range(region)));
                let constant =
                    Vec::from_iter(args.operands.iter().map(|region| !written.meets(range(region))));
                plan.run_on(&mut stream, args, status_address, &constant)
            })
        };
        let encoded = encode();
        let (mut graph, mut exec) = (std::ptr::null_mut(), std::ptr::null_mut());
        // SAFETY: the stream is capturing, and both pointers outlive the calls. The executable graph does not
        // need the one that it was made from.
        unsafe {
            let ended = gpu.check(sys::cuStreamEndCapture(raw, &mut graph));
            let made = encoded
                .and(ended)
                .and_then(|()| gpu.check(sys::cuGraphInstantiateWithFlags(&mut exec, graph, 0)));
            if !graph.is_null() {
                sys::cuGraphDestroy(graph);
            }
            made?;
        }
        Ok(Self { gpu, exec: Handle(exec), status, _plans: plans })
    }
}

/// A word that holds zero, and the plan that empties it into a launch's status word.
fn status_and_mover(gpu: &'static Gpu) -> Result<(Allocation, Loaded), Fault> {
    let mut b = Builder::new(&gpu.card, Some(gpu), &[Operand { bytes: 4, align: 4, aliases: None }], 1);
    let params = params![b.status(), b.output(0)];
    b.launch(Kernel::new(include_str!("status.cu"), "move_status"), Grid::new(1, 1), params);
    let spare = gpu.graphs.spare_words().pop();
    let word = spare.map_or_else(|| Allocation::new(gpu, 4), Ok)?;
    word.write(0, &[0; 4])?;
    Ok((word, b.load(gpu)?))
}

impl Plan for Graph {
    fn scratch_bytes(&self) -> usize {
        0
    }

    fn encode(self: Arc<Self>, stream: &mut dyn Stream, args: &Args<'_>) -> Result<(), Fault> {
        let stream = concrete_mut::<CudaStream>(stream);
        let _current = self.gpu.enter()?;
        stream.graphs.push(Arc::clone(&self));
        // SAFETY: the context is current, and the launch binds all the memory that the graph names but our own.
        self.gpu.check(unsafe { sys::cuGraphLaunch(self.exec.0, stream.raw()) })?;
        let Some((word, mover)) = &self.status else { return Ok(()) };
        let (operands, status) =
            (&[Region { memory: word, offset: 0, bytes: 4 }], stream.status_address(args.slot)?);
        mover.run_on(stream, &Args { operands, ..*args }, status, &[])
    }
}

impl Drop for Graph {
    fn drop(&mut self) {
        self.gpu.graphs.spare_words().extend(self.status.take().map(|(word, _)| word));
        if let Ok(_current) = self.gpu.enter() {
            // SAFETY: we own the graph, and the batches that launched it have ended.
            unsafe { sys::cuGraphExecDestroy(self.exec.0) };
        }
    }
}

/// What a card's graphs share.
#[derive(Default)]
pub(super) struct Graphs {
    /// Held during a capture. Waiting for the whole context would spoil one, so that takes it too.
    capturing: Mutex<()>,
    /// The status words of dropped graphs, kept because freeing device memory waits for the device.
    spare_words: Mutex<Vec<Allocation>>,
}

impl Graphs {
    pub(super) fn capturing(&self) -> MutexGuard<'_, ()> {
        self.capturing.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn spare_words(&self) -> MutexGuard<'_, Vec<Allocation>> {
        self.spare_words.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[test]
fn thousands_of_steps_join() {
    use wootz_backend::Backend;
    use wootz_backend::task::{Fill, Op, Task};

    const STEPS: usize = 5000;
    let Some(gpu) = super::on_card::gpu() else { return };
    let (cuda, memory) = (crate::Cuda(gpu), Allocation::new(gpu, 8 * STEPS + 8).unwrap());
    let operands = [Operand { bytes: 16, align: 8, aliases: None }].into_iter().collect();
    let plan = cuda.plan(&Task { op: Op::Fill(Fill { size: 8, count: 2 }), operands }).unwrap();
    // Each step overwrites half of what the one before wrote.
    let regions =
        Vec::from_iter((0..STEPS).map(|step| [Region { memory: &memory, offset: 8 * step, bytes: 16 }]));
    let numbers = Vec::from_iter(0..STEPS as u64);
    let step = |step: usize| {
        (
            Arc::clone(&plan),
            Args { operands: &regions[step], scratch: None, scalars: &numbers[step..=step], slot: 0 },
        )
    };
    let graph = cuda.join(&Vec::from_iter((0..STEPS).map(step))).unwrap().unwrap();
    let (mut stream, mut found) = (CudaStream::new(gpu).unwrap(), vec![0u64; STEPS]);
    graph.encode(&mut stream, &Args { operands: &[], scratch: None, scalars: &[], slot: 0 }).unwrap();
    stream.commit(false).wait().unwrap();
    memory.read(0, bytemuck::cast_slice_mut(&mut found)).unwrap();
    assert!(found == numbers);
}
