//! Convolution through cuDNN's graph API, version 9.
//!
//! Only engines that are deterministic and keep the operands' precision are offered. Execution plans and
//! handles are made while planning, so a launch neither allocates on the card nor waits for it.

use std::ffi::{CStr, c_char, c_void};
use std::ptr::null_mut;
use std::sync::{LazyLock, Mutex};

use cudarc::driver::sys::CUstream;
use wootz_backend::DType;
use wootz_backend::task::{Conv, ConvPass, Slide};
use wootz_queue::{Fault, FaultKind};

use super::constants::cudnnBackendAttributeName_t::{self as Key, *};
use super::constants::cudnnBackendAttributeType_t::{self as Type, *};
use super::constants::cudnnBackendDescriptorType_t::{self as Kind, *};
use super::constants::cudnnBackendHeurMode_t::{CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK};
use super::constants::cudnnBackendNumericalNote_t::*;
use super::constants::{cudnnBackendBehaviorNote_t as Behaviour, cudnnConvolutionMode_t, cudnnDataType_t};
use super::{PerCard, lock};
use crate::runtime::{Builder, Library, Ptr, functions, usable_majors};

/// Configurations that are asked for from each of the library's heuristics.
const MOST_SUGGESTIONS: usize = 48;
/// The ids of x, w and y.
const IDS: [i64; 3] = [1, 2, 3];

type Raw = *mut c_void;
type Status = u32;

functions! {
    cudnnGetVersion() -> usize;
    cudnnGetCudartVersion() -> usize;
    cudnnCreate(*mut Raw) -> Status;
    cudnnSetStream(Raw, CUstream) -> Status;
    cudnnGetErrorString(Status) -> *const c_char;
    cudnnBackendCreateDescriptor(Kind, *mut Raw) -> Status;
    cudnnBackendDestroyDescriptor(Raw) -> Status;
    cudnnBackendSetAttribute(Raw, Key, Type, i64, *const c_void) -> Status;
    cudnnBackendGetAttribute(Raw, Key, Type, i64, *mut i64, *mut c_void) -> Status;
    cudnnBackendFinalize(Raw) -> Status;
    cudnnBackendExecute(Raw, Raw, Raw) -> Status;
}

static LIBRARY: LazyLock<Option<Functions>> = LazyLock::new(|| {
    if std::env::var_os("WOOTZ_CUDNN").is_some_and(|value| value == "0") {
        return None;
    }
    let majors = usable_majors();
    // Its parts find each other by name, so after one build has been loaded no other can be.
    let library = Library::Cudnn.load(&majors, |found| Ok(Functions::load(found))).ok()?.ok()?;
    // SAFETY: it takes no arguments.
    let major = unsafe { (library.cudnnGetCudartVersion)() } as u32 / 1000;
    // It asks for the cuBLAS of its own major by bare name, and aborts the process unless that is on the path
    // or already loaded.
    (majors.contains(&major) && Library::CublasLt.load(&[major], |_| Ok(())).is_ok()).then_some(library)
});

impl Functions {
    fn check(&self, status: Status) -> Result<(), Fault> {
        let kind = match status {
            0 => return Ok(()),
            4003 | 4004 => FaultKind::OutOfMemory,
            5000.. => FaultKind::Launch,
            _ => FaultKind::Unsupported,
        };
        // SAFETY: the library gives a static string for any number.
        let text = unsafe { CStr::from_ptr((self.cudnnGetErrorString)(status)) };
        Err(Fault::new(kind, format!("cuDNN: {}", text.to_string_lossy())))
    }

    fn descriptor(&'static self, kind: Kind) -> Result<Descriptor, Fault> {
        let mut raw = null_mut();
        // SAFETY: `raw` is writable.
        self.check(unsafe { (self.cudnnBackendCreateDescriptor)(kind, &raw mut raw) })?;
        Ok(Descriptor { library: self, raw })
    }

    fn handle(&self) -> Result<Mutex<Handle>, Fault> {
        let mut raw = null_mut();
        // SAFETY: `raw` is writable, and the card's context is current while planning.
        self.check(unsafe { (self.cudnnCreate)(&raw mut raw) })?;
        Ok(Mutex::new(Handle(raw)))
    }
}

struct Handle(Raw);

// SAFETY: a handle may be used by any thread, one at a time.
unsafe impl Send for Handle {}

/// Planning is slow and launching must not wait for it, so each has a handle.
struct Handles {
    planning: Mutex<Handle>,
    launching: Mutex<Handle>,
}

struct Descriptor {
    library: &'static Functions,
    raw: Raw,
}

// SAFETY: a descriptor is host memory with no tie to a thread.
unsafe impl Send for Descriptor {}
// SAFETY: the only shared descriptors are execution plans, which are used under the launching handle's lock.
unsafe impl Sync for Descriptor {}

impl Drop for Descriptor {
    fn drop(&mut self) {
        // SAFETY: the descriptor is ours, and launches do not keep it.
        unsafe { (self.library.cudnnBackendDestroyDescriptor)(self.raw) };
    }
}

impl Descriptor {
    /// `V` must be the C type that `kind` names.
    fn set<V>(self, key: Key, kind: Type, values: &[V]) -> Result<Self, Fault> {
        let set = self.library.cudnnBackendSetAttribute;
        // SAFETY: the library reads `values.len()` elements of that type.
        let status = unsafe { set(self.raw, key, kind, values.len() as i64, values.as_ptr().cast()) };
        self.library.check(status)?;
        Ok(self)
    }

    fn numbers<const N: usize>(self, key: Key, values: [usize; N]) -> Result<Self, Fault> {
        self.set(key, CUDNN_TYPE_INT64, &values.map(|value| value as i64))
    }

    fn child(self, key: Key, child: &Self) -> Result<Self, Fault> {
        self.set(key, CUDNN_TYPE_BACKEND_DESCRIPTOR, &[child.raw])
    }

    fn finish(self) -> Result<Self, Fault> {
        // SAFETY: the descriptor is alive, as are those it refers to.
        self.library.check(unsafe { (self.library.cudnnBackendFinalize)(self.raw) })?;
        Ok(self)
    }

    /// Fills the start of `into`, and gives that part. `V` must be as wide as the C type that `kind` names.
    fn get<'a, V>(&self, key: Key, kind: Type, into: &'a mut [V]) -> Result<&'a [V], Fault> {
        let (get, mut count) = (self.library.cudnnBackendGetAttribute, 0);
        // SAFETY: the library writes at most `into.len()` elements of that type.
        self.library.check(unsafe {
            get(self.raw, key, kind, into.len() as i64, &raw mut count, into.as_mut_ptr().cast())
        })?;
        Ok(&into[..into.len().min(count as usize)])
    }

    /// Up to `most` descriptors of a kind that this one holds.
    fn children(&self, key: Key, kind: Kind, most: usize) -> Result<Vec<Self>, Fault> {
        let mut children = (0..most).map(|_| self.library.descriptor(kind)).collect::<Result<Vec<_>, _>>()?;
        let mut raw: Vec<Raw> = children.iter().map(|child| child.raw).collect();
        children.truncate(self.get(key, CUDNN_TYPE_BACKEND_DESCRIPTOR, &mut raw)?.len());
        Ok(children)
    }
}

/// The order of all three operands in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum TensorFormat {
    /// NCHW and OIHW.
    Planar,
    /// NHWC and OHWI.
    ChannelsLast,
}

/// A convolution as the library sees it, with the engines that can do it, likeliest first.
pub(crate) struct Engines {
    configurations: Vec<Descriptor>,
    handles: &'static Handles,
    pass: ConvPass,
    /// What the configurations refer to.
    _graph: Vec<Descriptor>,
}

impl Engines {
    /// For a cross-correlation whose operands are aligned to 16 bytes. There are none if the library is
    /// missing or switched off, or declines.
    pub(crate) fn find(b: &Builder, op: &Conv, format: TensorFormat) -> Option<Self> {
        let gpu = b.gpu()?;
        // Some engines accept uneven padding and then give wrong filter gradients (seen in version 9 on Hopper).
        if !evenly_padded(op.rows) || !evenly_padded(op.columns) {
            return None;
        }
        if shapes(op).iter().any(|shape| shape.iter().product::<usize>() > i32::MAX as usize) {
            return None;
        }
        let library = LIBRARY.as_ref()?;
        static HANDLES: PerCard<Handles> = PerCard::new();
        let handles =
            HANDLES.get(gpu, || Ok(Handles { planning: library.handle()?, launching: library.handle()? }));
        Self::query(library, handles.ok()?, op, format).ok()
    }

    fn query(
        library: &'static Functions,
        handles: &'static Handles,
        op: &Conv,
        format: TensorFormat,
    ) -> Result<Self, Fault> {
        let (operation, mut parts) = operation(library, op, format)?;
        let handle = lock(&handles.planning);
        let graph = library
            .descriptor(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR)?
            .child(CUDNN_ATTR_OPERATIONGRAPH_OPS, &operation)?
            .set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, &[handle.0])?
            .finish()?;
        let mut configurations = Vec::new();
        for mode in [CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK] {
            let heuristic = library
                .descriptor(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR)?
                .child(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, &graph)?
                .set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, &[mode])?;
            let Ok(heuristic) = heuristic.finish() else { continue };
            let found = heuristic.children(
                CUDNN_ATTR_ENGINEHEUR_RESULTS,
                CUDNN_BACKEND_ENGINECFG_DESCRIPTOR,
                MOST_SUGGESTIONS,
            )?;
            configurations.extend(found.into_iter().filter(|found| acceptable(found, op).unwrap_or(false)));
            parts.push(heuristic);
        }
        parts.extend([operation, graph]);
        parts.reverse();
        Ok(Self { configurations, handles, pass: op.pass, _graph: parts })
    }

    pub(crate) fn count(&self) -> usize {
        self.configurations.len()
    }

    /// The library's version, on which their order depends.
    pub(crate) fn version(&self) -> Option<usize> {
        // SAFETY: it only returns a number.
        LIBRARY.as_ref().map(|library| unsafe { (library.cudnnGetVersion)() })
    }

    /// Builds engine number `rank`.
    pub(crate) fn prepare(&self, rank: usize) -> Result<Convolution, Fault> {
        let configuration = &self.configurations[rank];
        let handle = lock(&self.handles.planning);
        let plan = configuration
            .library
            .descriptor(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR)?
            .set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, &[handle.0])?
            .child(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, configuration)?
            .finish()?;
        let mut workspace = [0i64];
        plan.get(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, &mut workspace)?;
        Ok(Convolution { plan, handles: self.handles, pass: self.pass, workspace: workspace[0] as usize })
    }
}

/// An engine that is ready to run.
pub(crate) struct Convolution {
    plan: Descriptor,
    handles: &'static Handles,
    pass: ConvPass,
    /// The scratch that it needs, in bytes.
    pub(crate) workspace: usize,
}

impl Convolution {
    /// Adds the convolution to the plan. The operands are the output and the inputs, in the task's order.
    pub(crate) fn run(self, b: &mut Builder, [out, first, second]: [Ptr; 3]) {
        let operands = match self.pass {
            ConvPass::Forward => [first, second, out],
            ConvPass::DataGrad => [out, second, first],
            ConvPass::FilterGrad => [first, out, second],
        };
        let workspace = b.scratch(self.workspace.max(1));
        b.call(move |call| {
            self.launch(operands.map(|operand| call.address(operand)), call.address(workspace), call.stream())
        });
    }

    fn launch(&self, addresses: [u64; 3], workspace: u64, stream: CUstream) -> Result<(), Fault> {
        let library = self.plan.library;
        let arguments = library
            .descriptor(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR)?
            .set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64, &IDS)?
            .set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, &addresses)?
            .set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, &[workspace])?
            .finish()?;
        let handle = lock(&self.handles.launching);
        // SAFETY: the lock gives us the handle, and the stream is alive.
        library.check(unsafe { (library.cudnnSetStream)(handle.0, stream) })?;
        // SAFETY: the plan describes the operands, which the batch keeps alive, as it does the workspace.
        library.check(unsafe { (library.cudnnBackendExecute)(handle.0, self.plan.raw, arguments.raw) })
    }
}

/// Whether as much padding at the end as at the start gives the same windows.
fn evenly_padded(slide: Slide) -> bool {
    let room = (slide.input + 2 * slide.before).checked_sub(slide.span());
    room.is_some_and(|room| room / slide.stride + 1 == slide.output)
}

/// The shapes of x, w and y.
pub(crate) fn shapes(op: &Conv) -> [[usize; 4]; 3] {
    let Conv { batch, groups, inputs, outputs, rows, columns, .. } = *op;
    [
        [batch, groups * inputs, rows.input, columns.input],
        [groups * outputs, inputs, rows.kernel, columns.kernel],
        [batch, groups * outputs, rows.output, columns.output],
    ]
}

/// The finished operation, and the descriptors that it refers to.
fn operation(
    library: &'static Functions,
    op: &Conv,
    format: TensorFormat,
) -> Result<(Descriptor, Vec<Descriptor>), Fault> {
    let (dtype, accumulator) = match op.dtype {
        DType::F16 => (cudnnDataType_t::CUDNN_DATA_HALF, cudnnDataType_t::CUDNN_DATA_FLOAT),
        DType::BF16 => (cudnnDataType_t::CUDNN_DATA_BFLOAT16, cudnnDataType_t::CUDNN_DATA_FLOAT),
        DType::F64 => (cudnnDataType_t::CUDNN_DATA_DOUBLE, cudnnDataType_t::CUDNN_DATA_DOUBLE),
        _ => (cudnnDataType_t::CUDNN_DATA_FLOAT, cudnnDataType_t::CUDNN_DATA_FLOAT),
    };
    let mut parts = Vec::new();
    for (shape @ [_, channels, height, width], id) in shapes(op).into_iter().zip(IDS) {
        let strides = match format {
            TensorFormat::Planar => [channels * height * width, height * width, width, 1],
            TensorFormat::ChannelsLast => [channels * height * width, 1, width * channels, channels],
        };
        let tensor = library
            .descriptor(CUDNN_BACKEND_TENSOR_DESCRIPTOR)?
            .set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, &[dtype])?
            .set(CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_INT64, &[id])?
            .numbers(CUDNN_ATTR_TENSOR_DIMENSIONS, shape)?
            .numbers(CUDNN_ATTR_TENSOR_STRIDES, strides)?
            .numbers(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, [16])?;
        parts.push(tensor.finish()?);
    }

    let slides = [op.rows, op.columns];
    let window = library
        .descriptor(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR)?
        .set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, &[accumulator])?
        .set(
            CUDNN_ATTR_CONVOLUTION_CONV_MODE,
            CUDNN_TYPE_CONVOLUTION_MODE,
            &[cudnnConvolutionMode_t::CUDNN_CROSS_CORRELATION],
        )?
        .numbers(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, [2])?
        .numbers(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, slides.map(|slide| slide.before))?
        .numbers(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, slides.map(|slide| slide.before))?
        .numbers(CUDNN_ATTR_CONVOLUTION_DILATIONS, slides.map(|slide| slide.dilation))?
        .numbers(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, slides.map(|slide| slide.stride))?;
    parts.push(window.finish()?);

    let (kind, keys, coefficients) = operation_keys(op.pass);
    let mut operation = library.descriptor(kind)?;
    for (key, part) in keys.into_iter().zip(&parts) {
        operation = operation.child(key, part)?;
    }
    for (key, value) in coefficients.into_iter().zip([1.0, 0.0]) {
        operation = match op.dtype {
            DType::F64 => operation.set(key, CUDNN_TYPE_DOUBLE, &[value])?,
            _ => operation.set(key, CUDNN_TYPE_FLOAT, &[value as f32])?,
        };
    }
    Ok((operation.finish()?, parts))
}

/// A pass's kind of operation; its keys for x, w, y and the window; and those for α and β.
fn operation_keys(pass: ConvPass) -> (Kind, [Key; 4], [Key; 2]) {
    match pass {
        ConvPass::Forward => (
            CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
            [
                CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X,
                CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W,
                CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y,
                CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC,
            ],
            [CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA],
        ),
        ConvPass::DataGrad => (
            CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
            [
                CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX,
                CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W,
                CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY,
                CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC,
            ],
            [CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA],
        ),
        ConvPass::FilterGrad => (
            CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
            [
                CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X,
                CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW,
                CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY,
                CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC,
            ],
            [
                CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA,
                CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA,
            ],
        ),
    }
}

/// Whether an engine keeps our promises. One that uses an FFT would spread a NaN over its whole image, and
/// those that use Winograd's method lose more than ours. Those compiled at run time take seconds to try.
fn acceptable(configuration: &Descriptor, op: &Conv) -> Result<bool, Fault> {
    let engines = configuration.children(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR, 1)?;
    let Some(engine) = engines.first() else { return Ok(false) };
    let exact_f32 = op.dtype == DType::F32 && !op.tf32;
    let barred = [
        (CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC, true),
        (CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION, true),
        (CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS, true),
        (CUDNN_NUMERICAL_NOTE_FFT, true),
        (CUDNN_NUMERICAL_NOTE_WINOGRAD, true),
        (CUDNN_NUMERICAL_NOTE_TENSOR_CORE, exact_f32),
    ];
    let (mut numerics, mut behaviour) = ([0u32; 32], [0u32; 32]);
    let numerics = engine.get(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE, &mut numerics)?;
    let behaviour = engine.get(CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, CUDNN_TYPE_BEHAVIOR_NOTE, &mut behaviour)?;
    Ok(!barred.iter().any(|&(note, applies)| applies && numerics.contains(&(note as u32)))
        && !behaviour.contains(&(Behaviour::CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION as u32)))
}
