//! Finding NVIDIA's shared libraries. `cudarc` panics when it cannot, so each is loaded here first.

use std::env::consts::DLL_PREFIX;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

/// Loads the library `name`, such as `nvrtc` or `cublasLt`, for good, so that `cudarc` finds it by name.
///
/// It looks where the system does, then in CUDA's usual folders, then among the `nvidia-*` packages of the
/// Python environments that are in use. `symbol` is the newest function that the caller needs.
pub(crate) fn load_library(name: &str, symbol: &str) -> Result<&'static libloading::Library, String> {
    let names = cudarc::get_lib_name_candidates(name);
    let library = (names.iter().find_map(|name| open(name.as_ref())))
        .or_else(|| folders().iter().find_map(|folder| open_in(folder, name, &names)))
        .ok_or_else(|| {
            format!("{DLL_PREFIX}{name} is not on the library path, in CUDA_HOME or in a Python environment")
        })?;
    // SAFETY: the symbol is only looked up, never called or read.
    let found = unsafe { library.get::<*const ()>(symbol) };
    found.map(|_| library).map_err(|_| format!("{DLL_PREFIX}{name} is too old: it lacks {symbol}"))
}

fn open(path: &OsStr) -> Option<&'static libloading::Library> {
    // SAFETY: these are NVIDIA's libraries, whose initialisers are sound to run; none is ever unloaded.
    unsafe { libloading::Library::new(path) }.ok().map(|library| &*Box::leak(Box::new(library)))
}

fn open_in(folder: &Path, name: &str, names: &[String]) -> Option<&'static libloading::Library> {
    let library = names.iter().find_map(|name| open(folder.join(name).as_ref()))?;
    // NVRTC loads its companion by bare name, which works once that is loaded.
    for companion in children(folder, &format!("{DLL_PREFIX}{name}-builtins")) {
        if !companion.to_string_lossy().contains(".alt.") {
            open(companion.as_ref());
        }
    }
    Some(library)
}

fn folders() -> Vec<PathBuf> {
    let variable = |name| std::env::var_os(name).map(PathBuf::from);
    let programs = std::env::var_os("PATH").unwrap_or_default();
    let pythons = (std::env::split_paths(&programs))
        .filter(|folder| folder.is_absolute() && folder.join("python3").exists())
        .filter_map(|folder| folder.parent().map(Path::to_owned));
    let prefixes: Vec<PathBuf> = (["CUDA_HOME", "CUDA_PATH", "VIRTUAL_ENV", "CONDA_PREFIX"].into_iter())
        .filter_map(variable)
        .chain(["/usr/local/cuda".into()])
        .chain(pythons)
        .chain(variable("HOME").map(|home| home.join(".local")))
        .filter(|prefix| prefix.is_absolute())
        .collect();
    let toolkits =
        prefixes.iter().flat_map(|prefix| ["lib64", "lib", "bin", "bin/x64"].map(|lib| prefix.join(lib)));
    let wheels = (prefixes.iter())
        .flat_map(|prefix| children(&prefix.join("lib"), "python3"))
        .flat_map(|python| ["site-packages", "dist-packages"].map(|packages| python.join(packages)))
        .flat_map(|packages| children(&packages.join("nvidia"), ""))
        .map(|package| package.join("lib"));
    toolkits.chain(wheels).filter(|folder| folder.is_dir()).collect()
}

/// The entries of `folder` whose names start with `prefix`, in order.
fn children(folder: &Path, prefix: &str) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let mut found: Vec<_> = entries
        .filter(|entry| entry.file_name().to_string_lossy().starts_with(prefix))
        .map(|e| e.path())
        .collect();
    found.sort();
    found
}
