//! NVRTC, behind the disk cache. It needs no GPU.

use std::ffi::{CString, c_char, c_int};
use std::sync::LazyLock;

use cudarc::nvrtc::sys::nvrtcProgram;
use wootz_queue::{Fault, FaultKind};

use super::disk_cache::{self, DiskCache, Key, hash};
use super::{Card, Kernel, Library, functions, usable_majors};
use crate::headers;

type Status = u32;
type Texts = *const *const c_char;

functions! {
    nvrtcVersion(*mut c_int, *mut c_int) -> Status;
    nvrtcGetNumSupportedArchs(*mut c_int) -> Status;
    nvrtcGetSupportedArchs(*mut c_int) -> Status;
    nvrtcCreateProgram(*mut nvrtcProgram, *const c_char, *const c_char, c_int, Texts, Texts) -> Status;
    nvrtcCompileProgram(nvrtcProgram, c_int, Texts) -> Status;
    nvrtcDestroyProgram(*mut nvrtcProgram) -> Status;
    nvrtcGetProgramLogSize(nvrtcProgram, *mut usize) -> Status;
    nvrtcGetProgramLog(nvrtcProgram, *mut c_char) -> Status;
    nvrtcGetCUBINSize(nvrtcProgram, *mut usize) -> Status;
    nvrtcGetCUBIN(nvrtcProgram, *mut c_char) -> Status;
    nvrtcGetPTXSize(nvrtcProgram, *mut usize) -> Status;
    nvrtcGetPTX(nvrtcProgram, *mut c_char) -> Status;
}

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
        // Without the last, NVRTC takes generic lambdas for host code.
        let options =
            options.chain([format!("-DENTRY_{}", kernel.entry), "-default-device".into()]).collect();
        Self { source: &kernel.source, entry: kernel.entry, options, headers: headers::ALL }
    }

    pub fn users(source: &'a str, entry: &'a str) -> Self {
        Self { source, entry, options: Vec::new(), headers: &[] }
    }
}

pub(super) struct Compiler {
    nvrtc: Functions,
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
        let nvrtc = Library::Nvrtc.load(&usable_majors(), Functions::load)?;
        let (mut major, mut minor, mut count) = (0, 0, 0);
        // SAFETY: the library is loaded, each pointer outlives its call, and the list has the length it gave.
        let architectures = unsafe {
            (nvrtc.nvrtcVersion)(&mut major, &mut minor);
            (nvrtc.nvrtcGetNumSupportedArchs)(&mut count);
            let mut architectures = vec![0; count as usize];
            (nvrtc.nvrtcGetSupportedArchs)(architectures.as_mut_ptr());
            architectures
        };
        let headers_hash =
            hash(headers::ALL.iter().flat_map(|(name, text)| [name.as_bytes(), text.as_bytes()]));
        Ok(Self {
            nvrtc,
            version: [major, minor],
            architectures,
            headers_hash,
            cache: disk_cache::root().map(|root| DiskCache::for_kernels(&root)),
        })
    }

    pub fn target_for(&self, card: &Card) -> Result<Target, String> {
        let ([major, minor], wanted) = (self.version, (10 * card.major + card.minor) as i32);
        match self.architectures.iter().rfind(|&&known| (70..=wanted).contains(&known)) {
            // Hopper's own instructions need the suffix.
            Some(90) if wanted == 90 => Ok(Target::Native("sm_90a".into())),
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
        let image = compile(&self.nvrtc, unit, target).map_err(|log| {
            Fault::new(FaultKind::Compile, format!("kernel `{}` does not compile:\n{log}", unit.entry))
        })?;
        if let Some(cache) = &self.cache {
            // A cache that cannot be written costs the next process a compilation, and nothing else.
            let _ = cache.put(&key, &image);
        }
        Ok(image)
    }
}

fn options(unit: &Unit<'_>, target: &Target) -> Vec<String> {
    let (Target::Native(architecture) | Target::Portable(architecture)) = target;
    [format!("--gpu-architecture={architecture}"), "--std=c++17".into()]
        .into_iter()
        .chain(matches!(target, Target::Portable(_)).then(|| "-DWOOTZ_NEWER_CARD".into()))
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

struct Program<'a>(nvrtcProgram, &'a Functions);

type GetSize = unsafe extern "C" fn(nvrtcProgram, *mut usize) -> Status;
type GetBytes = unsafe extern "C" fn(nvrtcProgram, *mut c_char) -> Status;

impl Program<'_> {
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

impl Drop for Program<'_> {
    fn drop(&mut self) {
        // SAFETY: we own the program.
        unsafe { (self.1.nvrtcDestroyProgram)(&mut self.0) };
    }
}

fn succeeded(status: Status) -> Result<(), String> {
    if status == 0 { Ok(()) } else { Err(format!("NVRTC error {status}")) }
}

fn compile(nvrtc: &Functions, unit: &Unit<'_>, target: &Target) -> Result<Vec<u8>, String> {
    let main = Strings::new([unit.source, &format!("{}.cu", unit.entry)])?;
    let names = Strings::new(unit.headers.iter().map(|header| header.0))?;
    let texts = Strings::new(unit.headers.iter().map(|header| header.1))?;
    let options = Strings::new(options(unit, target))?;
    let (mut raw, count) = (std::ptr::null_mut(), unit.headers.len() as i32);
    let (source, name) = (main.pointers[0], main.pointers[1]);
    // SAFETY: the strings outlive the call, and both lists of headers have `count` entries.
    succeeded(unsafe {
        (nvrtc.nvrtcCreateProgram)(
            &mut raw,
            source,
            name,
            count,
            texts.pointers.as_ptr(),
            names.pointers.as_ptr(),
        )
    })?;
    let program = Program(raw, nvrtc);
    // SAFETY: the program is alive, and the options outlive the call.
    let result =
        unsafe { (nvrtc.nvrtcCompileProgram)(raw, options.pointers.len() as i32, options.pointers.as_ptr()) };
    if let Err(code) = succeeded(result) {
        let log = program.output((nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog))?;
        let log = String::from_utf8_lossy(&log).trim_end_matches(['\0', '\n']).to_owned();
        return Err(if log.is_empty() { code } else { log });
    }
    program.output(match target {
        Target::Native(_) => (nvrtc.nvrtcGetCUBINSize, nvrtc.nvrtcGetCUBIN),
        Target::Portable(_) => (nvrtc.nvrtcGetPTXSize, nvrtc.nvrtcGetPTX),
    })
}
