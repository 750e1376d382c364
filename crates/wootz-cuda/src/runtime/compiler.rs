//! NVRTC, behind the disk cache. It needs no GPU.

use std::ffi::{CString, c_char};
use std::sync::LazyLock;

use cudarc::nvrtc::sys::{self, nvrtcProgram, nvrtcResult};
use sha2::{Digest, Sha256};
use wootz_queue::{Fault, FaultKind};

use super::disk_cache::{DiskCache, Key};
use super::{Card, Kernel, load_library};
use crate::headers;

/// What to compile for.
#[derive(Clone, Debug)]
pub(super) enum Target {
    /// The card's own instructions, such as `sm_90a`.
    Native(String),
    /// PTX for an older architecture, which the driver finishes, for a card that is newer than NVRTC.
    Portable(String),
}

/// One translation unit.
pub(super) struct Unit<'a> {
    pub source: &'a str,
    pub entry: &'a str,
    options: Vec<String>,
    headers: &'static [(&'static str, &'static str)],
}

impl<'a> Unit<'a> {
    /// One of our kernels, which may include our headers.
    pub fn ours(kernel: &'a Kernel) -> Self {
        let options = kernel.defines.iter().map(|(name, value)| format!("-D{name}={value}"));
        let options = options.chain([format!("-DENTRY_{}", kernel.entry)]).collect();
        Self { source: &kernel.source, entry: kernel.entry, options, headers: headers::ALL }
    }

    pub fn users(source: &'a str, entry: &'a str) -> Self {
        Self { source, entry, options: Vec::new(), headers: &[] }
    }
}

pub(super) struct Compiler {
    version: [i32; 2],
    /// As 10 × major + minor, ascending.
    architectures: Vec<i32>,
    headers_hash: Key,
    cache: Option<DiskCache>,
}

impl Compiler {
    /// The compiler, or why there is none.
    pub fn get() -> Result<&'static Self, String> {
        static COMPILER: LazyLock<Result<Compiler, String>> = LazyLock::new(Compiler::load);
        COMPILER.as_ref().map_err(String::clone)
    }

    fn load() -> Result<Self, String> {
        load_library("nvrtc", "nvrtcGetSupportedArchs").map_err(|reason| {
            format!("{reason}; install the CUDA toolkit, or `pip install nvidia-cuda-nvrtc`")
        })?;
        let (mut major, mut minor, mut count) = (0, 0, 0);
        // SAFETY: the library is loaded, each pointer outlives its call, and the list has the length it gave.
        let architectures = unsafe {
            sys::nvrtcVersion(&mut major, &mut minor);
            sys::nvrtcGetNumSupportedArchs(&mut count);
            let mut architectures = vec![0; count as usize];
            sys::nvrtcGetSupportedArchs(architectures.as_mut_ptr());
            architectures
        };
        let headers_hash =
            hash(headers::ALL.iter().flat_map(|(name, text)| [name.as_bytes(), text.as_bytes()]));
        Ok(Self { version: [major, minor], architectures, headers_hash, cache: DiskCache::of_user() })
    }

    pub fn target_for(&self, card: &Card, driver_version: i32) -> Result<Target, String> {
        let ([major, minor], wanted) = (self.version, (10 * card.major + card.minor) as i32);
        if major > driver_version / 1000 {
            return Err(format!(
                "NVRTC {major}.{minor} needs a newer driver than this, for CUDA {}",
                driver_version / 1000
            ));
        }
        match self.architectures.iter().rfind(|&&known| (70..=wanted).contains(&known)) {
            // Hopper's own instructions need the suffix.
            Some(90) if wanted == 90 && major >= 12 => Ok(Target::Native("sm_90a".into())),
            Some(&known) if known == wanted => Ok(Target::Native(format!("sm_{known}"))),
            Some(known) => Ok(Target::Portable(format!("compute_{known}"))),
            None => Err(format!(
                "compute capability {}.{} is too old: wootz needs 7.0, and one that NVRTC {major}.{minor} knows",
                card.major, card.minor
            )),
        }
    }

    /// The hash of everything that decides the image of `unit`.
    pub fn key(&self, unit: &Unit<'_>, target: &Target) -> Key {
        let options = options(unit, target);
        let headers = if unit.headers.is_empty() { &[][..] } else { &self.headers_hash };
        let fixed =
            [bytemuck::bytes_of(&self.version), headers, unit.source.as_bytes(), unit.entry.as_bytes()];
        hash(fixed.into_iter().chain(options.iter().map(String::as_bytes)))
    }

    /// The cubin or PTX of `unit`, from the disk if it is there.
    pub fn image(&self, unit: &Unit<'_>, target: &Target) -> Result<Vec<u8>, Fault> {
        let key = self.key(unit, target);
        if let Some(image) = self.cache.as_ref().and_then(|cache| cache.get(&key)) {
            return Ok(image);
        }
        let image = compile(unit, target).map_err(|log| {
            Fault::new(FaultKind::Compile, format!("kernel `{}` does not compile:\n{log}", unit.entry))
        })?;
        if let Some(cache) = &self.cache {
            // A cache that cannot be written costs the next process a compilation, and nothing else.
            let _ = cache.put(&key, &image);
        }
        Ok(image)
    }
}

fn hash<'a>(parts: impl Iterator<Item = &'a [u8]>) -> Key {
    let add = |hasher: Sha256, part: &[u8]| {
        hasher.chain_update((part.len() as u64).to_le_bytes()).chain_update(part)
    };
    parts.fold(Sha256::new(), add).finalize().into()
}

fn options(unit: &Unit<'_>, target: &Target) -> Vec<String> {
    let (Target::Native(architecture) | Target::Portable(architecture)) = target;
    [format!("--gpu-architecture={architecture}"), "--std=c++17".into()]
        .into_iter()
        .chain(unit.options.clone())
        .collect()
}

/// C strings, with the array of pointers that NVRTC takes.
struct Strings {
    _owned: Vec<CString>,
    pointers: Vec<*const c_char>,
}

impl Strings {
    fn new<T: AsRef<str>>(texts: impl IntoIterator<Item = T>) -> Result<Self, String> {
        let owned: Result<Vec<_>, _> = texts.into_iter().map(|text| CString::new(text.as_ref())).collect();
        let owned =
            owned.map_err(|error| format!("there is a NUL byte at offset {}", error.nul_position()))?;
        Ok(Self { pointers: owned.iter().map(|text| text.as_ptr()).collect(), _owned: owned })
    }
}

struct Program(nvrtcProgram);

type GetSize = unsafe fn(nvrtcProgram, *mut usize) -> nvrtcResult;
type GetBytes = unsafe fn(nvrtcProgram, *mut c_char) -> nvrtcResult;

impl Program {
    /// One of its outputs, by the pair of functions that give its size and its bytes.
    fn output(&self, (size, bytes): (GetSize, GetBytes)) -> Result<Vec<u8>, String> {
        let mut len = 0;
        // SAFETY: the program is alive, and the buffer has the size that NVRTC asked for.
        unsafe {
            succeeded(size(self.0, &mut len))?;
            let mut output = vec![0u8; len];
            succeeded(bytes(self.0, output.as_mut_ptr().cast())).map(|()| output)
        }
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        // SAFETY: we own the program.
        unsafe { sys::nvrtcDestroyProgram(&mut self.0) };
    }
}

fn succeeded(result: nvrtcResult) -> Result<(), String> {
    if result == nvrtcResult::NVRTC_SUCCESS { Ok(()) } else { Err(format!("{result:?}")) }
}

fn compile(unit: &Unit<'_>, target: &Target) -> Result<Vec<u8>, String> {
    let main = Strings::new([unit.source, &format!("{}.cu", unit.entry)])?;
    let names = Strings::new(unit.headers.iter().map(|header| header.0))?;
    let texts = Strings::new(unit.headers.iter().map(|header| header.1))?;
    let options = Strings::new(options(unit, target))?;
    let (mut raw, count) = (std::ptr::null_mut(), unit.headers.len() as i32);
    let (source, name) = (main.pointers[0], main.pointers[1]);
    // SAFETY: the strings outlive the call, and both lists of headers have `count` entries.
    succeeded(unsafe {
        sys::nvrtcCreateProgram(
            &mut raw,
            source,
            name,
            count,
            texts.pointers.as_ptr(),
            names.pointers.as_ptr(),
        )
    })?;
    let program = Program(raw);
    // SAFETY: the program is alive, and the options outlive the call.
    let result =
        unsafe { sys::nvrtcCompileProgram(raw, options.pointers.len() as i32, options.pointers.as_ptr()) };
    if let Err(code) = succeeded(result) {
        let log = program.output((sys::nvrtcGetProgramLogSize, sys::nvrtcGetProgramLog))?;
        let log = String::from_utf8_lossy(&log).trim_end_matches(['\0', '\n']).to_owned();
        return Err(if log.is_empty() { code } else { log });
    }
    program.output(match target {
        Target::Native(_) => (sys::nvrtcGetCUBINSize, sys::nvrtcGetCUBIN),
        Target::Portable(_) => (sys::nvrtcGetPTXSize, sys::nvrtcGetPTX),
    })
}
