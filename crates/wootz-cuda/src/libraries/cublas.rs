//! Matrix products through cuBLASLt.
//!
//! Descriptors and the algorithm are fixed while planning and the workspace is the plan's scratch, so a launch
//! neither allocates nor waits. A sum that is split is finished in the accumulator's type, never with atomics.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr::null_mut;
use std::sync::{Arc, LazyLock, Mutex};

use cudarc::driver::sys::CUstream;
use wootz_backend::DType;
use wootz_backend::task::{Matmul, Matrix};
use wootz_queue::{Fault, FaultKind};

use super::constants::{
    cublasComputeType_t as Compute, cublasLtEpilogue_t as Epilogue,
    cublasLtMatmulDescAttributes_t as ProductKey, cublasLtMatmulPreferenceAttributes_t as PreferenceKey,
    cublasLtMatrixLayoutAttribute_t as LayoutKey, cublasLtReductionScheme_t as Reduction,
    cublasOperation_t as Operation, cudaDataType_t as DataType,
};
use super::{PerCard, lock};
use crate::headers::accumulator;
use crate::runtime::{Builder, Coefficient, Invocation, Library, Ptr, functions, usable_majors};

/// The largest extent or leading dimension that the library's kernels take.
pub(crate) const LARGEST_EXTENT: usize = i32::MAX as usize;
/// Some kernels put the batch in a dimension of the grid that ends at 65,535.
const LARGEST_BATCH: usize = 65_520;
/// What NVIDIA recommends for Hopper. A plan takes only what its algorithm asks for.
const MOST_WORKSPACE: u64 = 32 << 20;

type Raw = *mut c_void;
type Status = u32;
/// `cublasLtMatmulAlgo_t`.
type Algorithm = [u64; 8];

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

#[cfg(test)]
const _: () = {
    use cudarc::cublaslt::sys::{cublasLtMatmulAlgo_t, cublasLtMatmulHeuristicResult_t};
    assert!(size_of::<Algorithm>() == size_of::<cublasLtMatmulAlgo_t>());
    assert!(size_of::<Suggestion>() == size_of::<cublasLtMatmulHeuristicResult_t>());
};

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

/// `output = activation(α A B + β added + bias)`, where the operands that are shaped like the output are packed.
#[derive(Clone, Copy)]
pub(crate) struct Gemm {
    pub output: Ptr,
    pub added: Ptr,
    pub factors: [Ptr; 2],
    pub alpha: Coefficient,
    pub beta: Coefficient,
    /// One number for each column, aligned to 16 bytes.
    pub bias: Option<Ptr>,
    /// Whether the activation is GELU; otherwise there is none.
    pub gelu: bool,
    /// Where to keep what goes into the GELU, aligned to 16 bytes.
    pub preactivation: Option<Ptr>,
}

impl Gemm {
    pub(crate) fn new(start: Ptr, factors: [Ptr; 2], [alpha, beta]: [Coefficient; 2]) -> Self {
        Self {
            output: start,
            added: start,
            factors,
            alpha,
            beta,
            bias: None,
            gelu: false,
            preactivation: None,
        }
    }

    /// Adds the product to the plan, by the library's suggestion number `rank`. Both types must be the library's
    /// own, only a transposed factor can be conjugated, and there is no outer batch.
    pub(crate) fn plan(self, op: &Matmul, rank: usize, b: &mut Builder) -> Result<(), Fault> {
        let Some(gpu) = b.gpu() else { return Ok(()) };
        let library = LIBRARY.as_ref().map_err(|why| Fault::new(FaultKind::Unsupported, why))?;
        static HANDLES: PerCard<Object> = PerCard::new();
        let handle = HANDLES.get(gpu, || {
            let mut raw = null_mut();
            // SAFETY: the card's context is current while planning.
            library.check(unsafe { (library.cublasLtCreate)(&raw mut raw) })?;
            Ok(Object { raw, destroy: None })
        })?;
        let mut last: Option<(Arc<Prepared>, Ptr)> = None;
        for first in (0..op.batch).step_by(LARGEST_BATCH) {
            let batch = (op.batch - first).min(LARGEST_BATCH);
            let (prepared, workspace) = match last {
                Some(same) if batch == LARGEST_BATCH => same,
                _ => {
                    let prepared = Prepared::new(library, handle, &Matmul { batch, ..*op }, &self, rank)?;
                    let workspace = b.scratch(prepared.suggestion.workspace);
                    (Arc::new(prepared), workspace)
                }
            };
            last = Some((Arc::clone(&prepared), workspace));
            let gemm = self.skipping(op, first);
            b.call(move |call| prepared.launch(&gemm, workspace, call));
        }
        Ok(())
    }

    /// The same from matrix number `first` on.
    fn skipping(self, op: &Matmul, first: usize) -> Self {
        let skip = |start: Ptr| start.add(first * op.m * op.n * op.output.size());
        let factors = [0, 1]
            .map(|side| self.factors[side].add(first * [op.a, op.b][side].batch_stride * op.input.size()));
        let preactivation = self.preactivation.map(skip);
        Self { output: skip(self.output), added: skip(self.added), factors, preactivation, ..self }
    }

    fn epilogue(&self) -> Epilogue {
        match (self.bias.is_some(), self.gelu, self.preactivation.is_some()) {
            (false, false, _) => Epilogue::CUBLASLT_EPILOGUE_DEFAULT,
            (true, false, _) => Epilogue::CUBLASLT_EPILOGUE_BIAS,
            (false, true, false) => Epilogue::CUBLASLT_EPILOGUE_GELU,
            (true, true, false) => Epilogue::CUBLASLT_EPILOGUE_GELU_BIAS,
            (false, true, true) => Epilogue::CUBLASLT_EPILOGUE_GELU_AUX,
            (true, true, true) => Epilogue::CUBLASLT_EPILOGUE_GELU_AUX_BIAS,
        }
    }

    /// Writes the addresses that the epilogue needs into the product's descriptor.
    fn point(
        &self,
        library: &Functions,
        product: &Object,
        address: impl Fn(Ptr) -> u64,
    ) -> Result<(), Fault> {
        let keys = [
            ProductKey::CUBLASLT_MATMUL_DESC_BIAS_POINTER,
            ProductKey::CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_POINTER,
        ];
        let set =
            |key, start| library.set(library.cublasLtMatmulDescSetAttribute, product, key, address(start));
        keys.into_iter()
            .zip([self.bias, self.preactivation])
            .try_for_each(|(key, start)| start.map_or(Ok(()), |start| set(key, start)))
    }
}

/// One call. The library is column-major, so it is asked for Cᵀ = Bᵀ Aᵀ, which is the same memory.
struct Prepared {
    library: &'static Functions,
    handle: &'static Object,
    /// Each launch writes its epilogue's addresses here.
    product: Mutex<Object>,
    /// Of C, A and B.
    layouts: [Object; 3],
    suggestion: Suggestion,
    /// The type of α and β.
    scale: DType,
}

impl Prepared {
    fn new(
        library: &'static Functions,
        handle: &'static Object,
        op: &Matmul,
        gemm: &Gemm,
        rank: usize,
    ) -> Result<Self, Fault> {
        let compute = match op.input {
            DType::F64 => Compute::CUBLAS_COMPUTE_64F,
            DType::F32 if op.tf32 => Compute::CUBLAS_COMPUTE_32F_FAST_TF32,
            // The plain type would let the environment switch to TF32, or to an emulation.
            DType::F32 | DType::C64 => Compute::CUBLAS_COMPUTE_32F_PEDANTIC,
            _ => Compute::CUBLAS_COMPUTE_32F,
        };
        let scale = accumulator(op.input);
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
        let describe = library.cublasLtMatmulDescSetAttribute;
        library.set(describe, &product, ProductKey::CUBLASLT_MATMUL_DESC_EPILOGUE, gemm.epilogue())?;
        if gemm.preactivation.is_some() {
            library.set(describe, &product, ProductKey::CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_LD, op.n as i64)?;
            let key = ProductKey::CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_BATCH_STRIDE;
            library.set(describe, &product, key, (op.m * op.n) as i64)?;
        }
        // The suggestions depend on how these addresses are aligned.
        gemm.point(library, &product, |start| start.align() as u64)?;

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
        let c = packed(op.m, op.n);
        for (key, operand, matrix, dtype) in [
            (PreferenceKey::CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, gemm.factors[1], op.b, op.input),
            (PreferenceKey::CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, gemm.factors[0], op.a, op.input),
            (PreferenceKey::CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, gemm.added, c, op.output),
            (PreferenceKey::CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, gemm.output, c, op.output),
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

        let blank = Suggestion { algorithm: [0; 8], workspace: 0, status: 0, rest: [0; 5] };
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
        Ok(Self {
            library,
            handle,
            product: Mutex::new(product),
            layouts,
            suggestion: suggestions[rank],
            scale,
        })
    }

    fn launch(&self, gemm: &Gemm, workspace: Ptr, call: &Invocation<'_>) -> Result<(), Fault> {
        let [of_c, of_a, of_b] = self.layouts.each_ref().map(|layout| layout.raw);
        let [d, c, a, b] =
            [gemm.output, gemm.added, gemm.factors[0], gemm.factors[1]].map(|start| call.address(start));
        let [alpha, beta] =
            &[gemm.alpha, gemm.beta].map(|number| coefficient_bits(number.parts(call.scalars()), self.scale));
        let Suggestion { algorithm, workspace: bytes, .. } = &self.suggestion;
        let workspace = if *bytes > 0 { call.address(workspace) } else { 0 };
        let (multiply, handle, product) = (self.library.cublasLtMatmul, self.handle.raw, lock(&self.product));
        gemm.point(self.library, &product, |start| call.address(start))?;
        // SAFETY: the layouts describe the operands, which the batch keeps alive, as it does the workspace.
        self.library.check(unsafe {
            multiply(
                handle,
                product.raw,
                alpha,
                b,
                of_b,
                a,
                of_a,
                beta,
                c,
                of_c,
                d,
                of_c,
                algorithm,
                workspace,
                *bytes,
                call.stream(),
            )
        })
    }
}

/// Matrices of `rows × columns` that follow each other with no gaps.
pub(crate) fn packed(rows: usize, columns: usize) -> Matrix {
    Matrix { transposed: false, leading: columns, batch_stride: rows * columns, conjugate: false }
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
fn coefficient_bits([re, im]: [f64; 2], dtype: DType) -> u64 {
    match dtype {
        DType::F64 => re.to_bits(),
        _ => bytemuck::cast([re as f32, im as f32]),
    }
}
