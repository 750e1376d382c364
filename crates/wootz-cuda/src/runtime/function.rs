//! Kernels that are loaded on a card, the cache of them, and launching one.

use std::ffi::{CString, c_void};
use std::sync::{Arc, Mutex, PoisonError};

use cudarc::driver::sys::{self, CUfunction_attribute as Attribute, CUresult};
use hashlink::LruCache;
use wootz_queue::{Fault, FaultKind};

use super::compiler::Unit;
use super::disk_cache::Key;
use super::gpu::Handle;
use super::{Gpu, Grid};

/// How many kernels stay loaded with no plan using them.
const CACHED_KERNELS: usize = 1024;

/// A place for one kernel. Threads that want the same kernel wait here for the first to compile it.
type Slot = Arc<Mutex<Option<Arc<Function>>>>;

pub(super) struct Functions {
    cached: Mutex<LruCache<Key, Slot>>,
    /// Modules that nothing will launch again. Unloading must wait for the device, so it is put off.
    unwanted: Mutex<Vec<Handle<sys::CUmodule>>>,
}

impl Default for Functions {
    fn default() -> Self {
        Self { cached: Mutex::new(LruCache::new(CACHED_KERNELS)), unwanted: Mutex::default() }
    }
}

impl Functions {
    fn slot(&self, key: Key) -> Slot {
        let mut cached = self.cached.lock().unwrap_or_else(PoisonError::into_inner);
        cached.get(&key).cloned().unwrap_or_else(|| {
            let slot = Slot::default();
            cached.insert(key, Arc::clone(&slot));
            slot
        })
    }

    fn unload_unwanted(&self, gpu: &Gpu) -> Result<(), Fault> {
        let mut unwanted = self.unwanted.lock().unwrap_or_else(PoisonError::into_inner);
        if unwanted.len() < CACHED_KERNELS / 8 {
            return Ok(());
        }
        let modules = std::mem::take(&mut *unwanted);
        drop(unwanted);
        let _no_capture = gpu.graphs.capturing();
        let _current = gpu.enter()?;
        // SAFETY: the context is current, no `Function` refers to these modules, and their launches have ended.
        unsafe {
            gpu.check(sys::cuCtxSynchronize())?;
            modules.into_iter().try_for_each(|module| gpu.check(sys::cuModuleUnload(module.0)))
        }
    }
}

/// A loaded kernel.
pub(super) struct Function {
    gpu: &'static Gpu,
    pub name: String,
    module: Handle<sys::CUmodule>,
    raw: Handle<sys::CUfunction>,
    pub most_threads: usize,
    pub most_dynamic_shared: usize,
    can_start_early: bool,
}

impl Function {
    /// The kernel of `unit`, compiled and loaded if it is not already.
    pub fn get(gpu: &'static Gpu, unit: &Unit<'_>) -> Result<Arc<Self>, Fault> {
        gpu.functions.unload_unwanted(gpu)?;
        let slot = gpu.functions.slot(gpu.compiler.key(unit, &gpu.target));
        let mut slot = slot.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(function) = &*slot {
            return Ok(Arc::clone(function));
        }
        let image = gpu.compiler.image(unit, &gpu.target)?;
        Ok(Arc::clone(slot.insert(Arc::new(Self::load(gpu, &image, unit.entry)?))))
    }

    fn load(gpu: &'static Gpu, image: &[u8], entry: &str) -> Result<Self, Fault> {
        let missing = || {
            Fault::new(
                FaultKind::Compile,
                format!("the source has no `extern \"C\" __global__` kernel `{entry}`"),
            )
        };
        let c_entry = CString::new(entry).map_err(|_| missing())?;
        let _current = gpu.enter()?;
        let (mut module, mut raw) = (std::ptr::null_mut(), std::ptr::null_mut());
        // SAFETY: the context is current, and `image` is NVRTC's output, with its checksum intact if from disk.
        gpu.check(unsafe { sys::cuModuleLoadData(&mut module, image.as_ptr().cast()) })?;
        let (name, module) = (entry.to_owned(), Handle(module));
        let mut function = Self {
            gpu,
            name,
            module,
            raw: Handle(raw),
            most_threads: 0,
            most_dynamic_shared: 0,
            can_start_early: false,
        };
        // SAFETY: the module is loaded, and the name is a C string.
        match unsafe { sys::cuModuleGetFunction(&mut raw, module.0, c_entry.as_ptr()) } {
            CUresult::CUDA_ERROR_NOT_FOUND => return Err(missing()),
            result => gpu.check(result)?,
        }
        function.raw = Handle(raw);

        let get = |attribute| {
            let mut value = 0;
            // SAFETY: the function is loaded, and `value` outlives the call.
            gpu.check(unsafe { sys::cuFuncGetAttribute(&mut value, attribute, raw) }).map(|()| value as usize)
        };
        let set = |attribute, value: usize| {
            // SAFETY: the function is loaded.
            gpu.check(unsafe { sys::cuFuncSetAttribute(raw, attribute, value as i32) })
        };
        function.most_threads = get(Attribute::CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK)?;
        // Only code built for Hopper or later has the wait, and graphs can capture such launches from CUDA 12.3.
        function.can_start_early =
            get(Attribute::CU_FUNC_ATTRIBUTE_PTX_VERSION)? >= 90 && gpu.driver_version >= 12030;
        function.most_dynamic_shared =
            gpu.card.shared_bytes - get(Attribute::CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES)?;
        set(Attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, function.most_dynamic_shared)?;
        if gpu.card.major >= 9 {
            set(Attribute::CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1)?;
        }
        Ok(function)
    }

    /// The sizes of up to `most` parameters, if the driver can tell (from CUDA 12.4). The only way to find
    /// the last is to ask past it, which compute-sanitizer reports, so our own launches ask for no more than
    /// they pass.
    pub fn parameter_sizes(&self, most: usize) -> Result<Option<Vec<usize>>, Fault> {
        let size = |index| {
            let (mut offset, mut size) = (0, 0);
            // SAFETY: the driver has this call, and the function is loaded. An index past the end is an error.
            let result = unsafe { sys::cuFuncGetParamInfo(self.raw.0, index, &mut offset, &mut size) };
            (result != CUresult::CUDA_ERROR_INVALID_VALUE).then(|| self.gpu.check(result).map(|()| size))
        };
        (self.gpu.driver_version >= 12040).then(|| (0..most).map_while(size).collect()).transpose()
    }

    /// Why `grid` and arguments of these sizes do not suit the kernel and its `parameters`, if they do not.
    pub fn misfit(
        &self,
        grid: &Grid,
        parameters: Option<&[usize]>,
        sizes: impl Iterator<Item = usize> + Clone,
    ) -> Option<String> {
        let Grid { blocks, threads, shared, .. } = *grid;
        let within =
            |extents: [usize; 3], limits: [usize; 3]| (0..3).all(|i| (1..=limits[i]).contains(&extents[i]));
        if !within(blocks, [i32::MAX as usize, 65_535, 65_535]) {
            return Some(format!("the grid has {blocks:?} blocks, expected 1 to [2147483647, 65535, 65535]"));
        }
        if !within(threads, [1024, 1024, 64]) || threads.iter().product::<usize>() > self.most_threads {
            let most = self.most_threads;
            return Some(format!(
                "a block has {threads:?} threads, expected 1 to {most} in all, and at most 64 deep"
            ));
        }
        if shared > self.most_dynamic_shared {
            return Some(format!(
                "it asks for {shared} bytes of shared memory, and can have {}",
                self.most_dynamic_shared
            ));
        }
        let expected = parameters.filter(|known| !sizes.clone().eq(known.iter().copied()))?;
        Some(format!(
            "its parameters are {expected:?} bytes long, but the arguments are {:?}",
            sizes.collect::<Vec<_>>()
        ))
    }

    /// # Safety
    /// The context is current, `grid` passed [`Self::misfit`], each of `arguments` points to a value for that
    /// parameter, and the kernel stays within memory that its batch keeps alive.
    pub unsafe fn launch(
        &self,
        stream: sys::CUstream,
        grid: &Grid,
        arguments: &mut [*mut c_void],
    ) -> Result<(), Fault> {
        let ([x, y, z], [width, height, depth]) =
            (grid.blocks.map(|n| n as u32), grid.threads.map(|n| n as u32));
        // SAFETY: all zeros is a valid attribute, which says to ignore it.
        let mut attributes: [sys::CUlaunchAttribute; 2] = unsafe { std::mem::zeroed() };
        let mut used = 0;
        if grid.cluster > 1 {
            let cluster = &mut attributes[used];
            cluster.id = sys::CUlaunchAttributeID::CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION;
            (cluster.value.clusterDim.x, cluster.value.clusterDim.y, cluster.value.clusterDim.z) =
                (grid.cluster as u32, 1, 1);
            used += 1;
        }
        if grid.early && self.can_start_early {
            let early = &mut attributes[used];
            early.id = sys::CUlaunchAttributeID::CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
            early.value.programmaticStreamSerializationAllowed = 1;
            used += 1;
        }
        let config = sys::CUlaunchConfig {
            gridDimX: x,
            gridDimY: y,
            gridDimZ: z,
            blockDimX: width,
            blockDimY: height,
            blockDimZ: depth,
            sharedMemBytes: grid.shared as u32,
            hStream: stream,
            attrs: attributes.as_mut_ptr(),
            numAttrs: used as u32,
        };
        // SAFETY: the caller's promises, and the driver copies the configuration and arguments before returning.
        self.gpu.check(unsafe {
            sys::cuLaunchKernelEx(&config, self.raw.0, arguments.as_mut_ptr(), std::ptr::null_mut())
        })
    }
}

impl Drop for Function {
    fn drop(&mut self) {
        self.gpu.functions.unwanted.lock().unwrap_or_else(PoisonError::into_inner).push(self.module);
    }
}
