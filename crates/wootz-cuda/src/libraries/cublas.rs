//! Matrix products through cuBLASLt.
//!
//! Descriptors and the algorithm are fixed while planning and the workspace is the plan's scratch, so a launch
//! neither allocates nor waits. A sum that is split is finished in the accumulator's type, never with atomics.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr::null_mut;
use std::sync::{Arc, LazyLock};

use cudarc::cublas::sys::cublasOperation_t as Operation;
use cudarc::cublaslt::sys::{
    cublasComputeType_t as Compute, cublasLtMatmulAlgo_t as Algorithm,
    cublasLtMatmulDescAttributes_t as ProductKey, cublasLtMatmulHeuristicResult_t,
    cublasLtMatmulPreferenceAttributes_t as PreferenceKey, cublasLtMatrixLayoutAttribute_t as LayoutKey,
    cublasLtReductionScheme_t as Reduction, cudaDataType_t as DataType,
};
use cudarc::driver::sys::CUstream;
use wootz_backend::DType;
use wootz_backend::task::{Coefficient, Matmul, Matrix};
use wootz_queue::{Fault, FaultKind};

use super::PerCard;
use crate::runtime::{Builder, Library, Ptr, functions, usable_majors};

/// The largest extent or leading dimension that the library's kernels take.
pub(crate) const LARGEST_EXTENT: usize = i32::MAX as usize;
/// Some kernels put the batch in a dimension of the grid that ends at 65,535.
const LARGEST_BATCH: usize = 65_520;
/// What NVIDIA recommends for Hopper. A plan takes only what its algorithm asks for.
const MOST_WORKSPACE: u64 = 32 << 20;

type Raw = *mut c_void;
type Status = u32;

functions! {
    cublasLtCreate(*mut Raw) -> Status;
    cublasLtGetStatusString(Status) -> *const c_char;
    cublasLtMatmulDescCreate(*mut Raw, Compute, DataType) -> Status;
    cublasLtMatmulDescSetAttribute(Raw, ProductKey, *const c_void, usize) -> Status;
    cublasLtMatmulDescDestroy(Raw) -> Status;
    cublasLtMatrixLayoutCreate(*mut Raw, DataType, u64, u64, i64) -> Status;
    cublasLtMatrixLayoutSetAttribute(Raw, LayoutKey, *const c_void, usize) -> Status;
    cublasLtMatrixLayoutDestroy(Raw) -> Status;
    cublasLtMatmulPreferenceCreate(*mut Raw) -> Status;
    cublasLtMatmulPreferenceSetAttribute(Raw, PreferenceKey, *const c_void, usize) -> Status;
    cublasLtMatmulPreferenceDestroy(Raw) -> Status;
    cublasLtMatmulAlgoGetHeuristic(Raw, Raw, Raw, Raw, Raw, Raw, Raw, c_int, *mut Suggestion, *mut c_int) -> Status;
    cublasLtMatmul(
        Raw, Raw, *const u64, u64, Raw, u64, Raw, *const u64, u64, Raw, u64, Raw, *const Algorithm, u64, usize, CUstream
    ) -> Status;
}

/// `cublasLtMatmulHeuristicResult_t`, with a plain number for its status.
#[derive(Clone, Copy)]
#[repr(C)]
struct Suggestion {
    algorithm: Algorithm,
    workspace: usize,
    status: Status,
    rest: [u32; 5],
}

const _: () = assert!(size_of::<Suggestion>() == size_of::<cublasLtMatmulHeuristicResult_t>());

static LIBRARY: LazyLock<Result<Functions, String>> = LazyLock::new(|| {
    Library::CublasLt
        .load(&usable_majors(), Functions::load)
        .map_err(|why| format!("this product needs cuBLAS: {why}"))
});

/// Why the library cannot be used, if it cannot.
pub(crate) fn missing() -> Option<String> {
    LIBRARY.as_ref().err().cloned()
}

impl Functions {
    fn check(&self, status: Status) -> Result<(), Fault> {
        let kind = match status {
            0 => return Ok(()),
            3 => FaultKind::OutOfMemory,
            7 | 15 => FaultKind::Unsupported,
            _ => FaultKind::Launch,
        };
        // SAFETY: the library gives a static string for any number.
        let text = unsafe { CStr::from_ptr((self.cublasLtGetStatusString)(status)) };
        Err(Fault::new(kind, format!("cuBLAS: {}", text.to_string_lossy())))
    }

    /// Makes an object with `create`, which is given the place for it.
    fn object(
        &self,
        destroy: unsafe extern "C" fn(Raw) -> Status,
        create: impl FnOnce(*mut Raw) -> Status,
    ) -> Result<Object, Fault> {
        let mut raw = null_mut();
        self.check(create(&raw mut raw))?;
        Ok(Object { raw, destroy: Some(destroy) })
    }

    /// Sets an attribute through the setter for the object's kind. The library checks the value's size.
    fn set<K, V>(
        &self,
        setter: unsafe extern "C" fn(Raw, K, *const c_void, usize) -> Status,
        object: &Object,
        key: K,
        value: V,
    ) -> Result<(), Fault> {
        // SAFETY: the object is alive, and the value is readable for its size.
        self.check(unsafe { setter(object.raw, key, (&raw const value).cast(), size_of::<V>()) })
    }
}

/// A handle or descriptor.
struct Object {
    raw: Raw,
    destroy: Option<unsafe extern "C" fn(Raw) -> Status>,
}

// SAFETY: handles are documented as thread-safe, and a descriptor is only read once it has been filled in.
unsafe impl Send for Object {}
// SAFETY: as for `Send`.
unsafe impl Sync for Object {}

impl Drop for Object {
    fn drop(&mut self) {
        if let Some(destroy) = self.destroy {
            // SAFETY: it is this object's destructor. Descriptors live on the host, and launches do not keep them.
            unsafe { destroy(self.raw) };
        }
    }
}

/// A product of some shape, which can be run on any number of operands.
pub(crate) struct Gemm {
    /// Bytes between the matrices of C, A and B.
    strides: [usize; 3],
    /// Each stretch of the batch: its first matrix, its call and its workspace.
    pieces: Vec<(usize, Arc<Prepared>, Ptr)>,
}

impl Gemm {
    /// Takes the library's suggestion number `rank` for operands aligned as `[c, a, b]` are.
    /// Both types must be the library's own, and only a transposed factor
    /// can be conjugated. Adds no step.
    pub(crate) fn new(b: &mut Builder, op: &Matmul, operands: [Ptr; 3], rank: usize) -> Result<Self, Fault> {
        let size = op.input.size();
        let strides = [op.m * op.n * op.output.size(), op.a.batch_stride * size, op.b.batch_stride * size];
        let mut gemm = Self { strides, pieces: Vec::new() };
        let Some(gpu) = b.gpu() else { return Ok(gemm) };
        let library = LIBRARY.as_ref().map_err(|why| Fault::new(FaultKind::Unsupported, why))?;
        static HANDLES: PerCard<Object> = PerCard::new();
        let handle = HANDLES.get(gpu, || {
            let mut raw = null_mut();
            // SAFETY: the card's context is current while planning.
            library.check(unsafe { (library.cublasLtCreate)(&raw mut raw) })?;
            Ok(Object { raw, destroy: None })
        })?;
        for first in (0..op.batch).step_by(LARGEST_BATCH) {
            let batch = (op.batch - first).min(LARGEST_BATCH);
            let (prepared, workspace) = match gemm.pieces.last() {
                Some((_, prepared, workspace)) if batch == LARGEST_BATCH => {
                    (Arc::clone(prepared), *workspace)
                }
                _ => {
                    let prepared = Prepared::new(library, handle, &Matmul { batch, ..*op }, operands, rank)?;
                    let bytes = prepared.suggestion.workspace;
                    (Arc::new(prepared), if bytes > 0 { b.scratch(bytes) } else { operands[0] })
                }
            };
            gemm.pieces.push((first, prepared, workspace));
        }
        Ok(gemm)
    }

    /// Adds the product of `[c, a, b]` to the plan.
    pub(crate) fn run(&self, b: &mut Builder, operands: [Ptr; 3]) {
        for (first, prepared, workspace) in self.pieces.iter().cloned() {
            let operands = [0, 1, 2].map(|i| operands[i].add(first * self.strides[i]));
            b.call(move |call| {
                prepared.launch(
                    operands.map(|operand| call.address(operand)),
                    call.address(workspace),
                    call.stream(),
                )
            });
        }
    }
}

/// One call. The library is column-major, so it is asked for Cᵀ = Bᵀ Aᵀ, which is the same memory.
struct Prepared {
    library: &'static Functions,
    handle: &'static Object,
    product: Object,
    /// Of C, A and B.
    layouts: [Object; 3],
    suggestion: Suggestion,
    /// α and β, as the bits of the accumulator's type.
    coefficients: [u64; 2],
}

impl Prepared {
    fn new(
        library: &'static Functions,
        handle: &'static Object,
        op: &Matmul,
        operands: [Ptr; 3],
        rank: usize,
    ) -> Result<Self, Fault> {
        let (compute, scale) = match op.input {
            DType::F64 => (Compute::CUBLAS_COMPUTE_64F, DType::F64),
            DType::C64 => (Compute::CUBLAS_COMPUTE_32F, DType::C64),
            DType::F32 if op.tf32 => (Compute::CUBLAS_COMPUTE_32F_FAST_TF32, DType::F32),
            _ => (Compute::CUBLAS_COMPUTE_32F, DType::F32),
        };
        let product = library.object(library.cublasLtMatmulDescDestroy, |place| {
            // SAFETY: `place` is writable.
            unsafe { (library.cublasLtMatmulDescCreate)(place, compute, data_type(scale)) }
        })?;
        for (key, factor) in
            [(ProductKey::CUBLASLT_MATMUL_DESC_TRANSA, op.b), (ProductKey::CUBLASLT_MATMUL_DESC_TRANSB, op.a)]
        {
            let operation = match (factor.transposed, factor.conjugate) {
                (false, _) => Operation::CUBLAS_OP_N,
                (true, false) => Operation::CUBLAS_OP_T,
                (true, true) => Operation::CUBLAS_OP_C,
            };
            library.set(library.cublasLtMatmulDescSetAttribute, &product, key, operation)?;
        }

        let preference = library.object(library.cublasLtMatmulPreferenceDestroy, |place| {
            // SAFETY: `place` is writable.
            unsafe { (library.cublasLtMatmulPreferenceCreate)(place) }
        })?;
        let prefer = library.cublasLtMatmulPreferenceSetAttribute;
        library.set(
            prefer,
            &preference,
            PreferenceKey::CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES,
            MOST_WORKSPACE,
        )?;
        let reduction = Reduction::CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE;
        library.set(
            prefer,
            &preference,
            PreferenceKey::CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
            reduction,
        )?;
        let c = Matrix { transposed: false, leading: op.n, batch_stride: op.m * op.n, conjugate: false };
        for (key, operand, matrix, dtype) in [
            (PreferenceKey::CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, operands[2], op.b, op.input),
            (PreferenceKey::CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, operands[1], op.a, op.input),
            (PreferenceKey::CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, operands[0], c, op.output),
            (PreferenceKey::CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, operands[0], c, op.output),
        ] {
            library.set(prefer, &preference, key, alignment(operand, &matrix, op.batch, dtype) as u32)?;
        }

        let layout = |dtype, matrix: Matrix, rows: usize, columns: usize| {
            let (lines, line) = if matrix.transposed { (columns, rows) } else { (rows, columns) };
            let layout = library.object(library.cublasLtMatrixLayoutDestroy, |place| {
                let (dtype, leading) = (data_type(dtype), matrix.leading as i64);
                // SAFETY: `place` is writable.
                unsafe {
                    (library.cublasLtMatrixLayoutCreate)(place, dtype, line as u64, lines as u64, leading)
                }
            })?;
            if op.batch > 1 {
                let (set, stride) = (library.cublasLtMatrixLayoutSetAttribute, matrix.batch_stride as i64);
                library.set(set, &layout, LayoutKey::CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, op.batch as i32)?;
                library.set(set, &layout, LayoutKey::CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, stride)?;
            }
            Ok::<_, Fault>(layout)
        };
        let layouts = [
            layout(op.output, c, op.m, op.n)?,
            layout(op.input, op.a, op.m, op.k)?,
            layout(op.input, op.b, op.k, op.n)?,
        ];

        let blank =
            Suggestion { algorithm: Algorithm { data: [0; 8] }, workspace: 0, status: 0, rest: [0; 5] };
        let (mut suggestions, mut count) = (vec![blank; rank + 1], 0);
        let [c, a, b] = layouts.each_ref().map(|layout| layout.raw);
        let (wanted, into) = (suggestions.len() as c_int, suggestions.as_mut_ptr());
        let suggest = library.cublasLtMatmulAlgoGetHeuristic;
        // SAFETY: every object is alive, and there is room for `wanted` results.
        library.check(unsafe {
            suggest(handle.raw, product.raw, b, a, c, c, preference.raw, wanted, into, &raw mut count)
        })?;
        if count < wanted {
            return Err(Fault::new(FaultKind::Unsupported, "cuBLAS has no algorithm for this product"));
        }
        library.check(suggestions[rank].status)?;
        let coefficients = [op.alpha, op.beta].map(|coefficient| coefficient_bits(coefficient, scale));
        Ok(Self { library, handle, product, layouts, suggestion: suggestions[rank], coefficients })
    }

    fn launch(&self, [c, a, b]: [u64; 3], workspace: u64, stream: CUstream) -> Result<(), Fault> {
        let [of_c, of_a, of_b] = self.layouts.each_ref().map(|layout| layout.raw);
        let ([alpha, beta], Suggestion { algorithm, workspace: bytes, .. }) =
            (&self.coefficients, &self.suggestion);
        let (multiply, handle, product) = (self.library.cublasLtMatmul, self.handle.raw, self.product.raw);
        let workspace = if *bytes > 0 { workspace } else { 0 };
        // SAFETY: the layouts describe the operands, which the batch keeps alive, as it does the workspace.
        self.library.check(unsafe {
            multiply(
                handle, product, alpha, b, of_b, a, of_a, beta, c, of_c, c, of_c, algorithm, workspace,
                *bytes, stream,
            )
        })
    }
}

/// The largest power of two, up to 16, that divides the address of every stored row.
pub(crate) fn alignment(start: Ptr, matrix: &Matrix, batch: usize, dtype: DType) -> usize {
    let steps = matrix.leading | if batch > 1 { matrix.batch_stride } else { 0 };
    1 << ((steps * dtype.size()) | start.align()).trailing_zeros()
}

fn data_type(dtype: DType) -> DataType {
    match dtype {
        DType::F16 => DataType::CUDA_R_16F,
        DType::BF16 => DataType::CUDA_R_16BF,
        DType::F64 => DataType::CUDA_R_64F,
        DType::C64 => DataType::CUDA_C_32F,
        _ => DataType::CUDA_R_32F,
    }
}

/// An f32 is the first half of a c64, and CUDA's hosts are little-endian.
fn coefficient_bits(coefficient: Coefficient, dtype: DType) -> u64 {
    match dtype {
        DType::F64 => coefficient.re().to_bits(),
        _ => bytemuck::cast([coefficient.re() as f32, coefficient.im() as f32]),
    }
}
