//! Finding NVIDIA's shared libraries, in versions that suit the driver and each other.

use std::path::{Path, PathBuf};

use libloading::Library as Opened;

/// Declares a table of a library's C functions, all of which are looked up when it is loaded.
///
/// `cudarc`'s own functions take the first library of any version that has the name, panic on a missing symbol,
/// and return status codes as enums that a newer library may outgrow.
macro_rules! functions {
    ($($name:ident($($argument:ty),*) $(-> $result:ty)?;)*) => {
        #[allow(non_snake_case)]
        struct Functions {
            $($name: unsafe extern "C" fn($($argument),*) $(-> $result)?,)*
        }

        impl Functions {
            fn load(library: &'static libloading::Library) -> Result<Self, String> {
                Ok(Self {
                    $($name: {
                        // SAFETY: the signature is the one in the library's header, and the library stays loaded.
                        let found = unsafe { library.get(stringify!($name)) };
                        *found.map_err(|_| format!("is too old to have {}", stringify!($name)))?
                    },)*
                })
            }
        }
    };
}
pub(crate) use functions;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Library {
    Nvrtc,
    CublasLt,
    Cudnn,
    Nccl,
}

impl Library {
    /// Loads for good the first build for one of CUDA's `majors`, which are in order of preference, from
    /// which `bind` can take what it needs.
    pub fn load<T>(
        self,
        majors: &[u32],
        bind: impl Fn(&'static Opened) -> Result<T, String>,
    ) -> Result<T, String> {
        let search = Search::of_process();
        let mut failure = None;
        for path in search.candidates(self, majors) {
            let Some(library) = open(&path) else { continue };
            search.companions(self, &path).iter().for_each(|companion| _ = open(companion));
            match bind(library) {
                Ok(bound) => return Ok(bound),
                Err(why) => failure = failure.or(Some(format!("{} {why}", path.display()))),
            }
        }
        let failure = failure.unwrap_or_else(|| {
            let name = search.file_name(self, majors[0]);
            format!("{name} is not on the library path, in CUDA_HOME or in a Python environment")
        });
        Err(format!("{failure}; {}", self.advice(majors[0])))
    }

    fn advice(self, major: u32) -> String {
        let package = match (self, major) {
            (Self::Nvrtc, 12) => "nvidia-cuda-nvrtc-cu12".into(),
            (Self::Nvrtc, _) => format!("\"nvidia-cuda-nvrtc=={major}.*\""),
            (Self::CublasLt, 12) => "nvidia-cublas-cu12".into(),
            (Self::CublasLt, _) => format!("\"nvidia-cublas=={major}.*\""),
            (Self::Cudnn, _) => format!("nvidia-cudnn-cu{major}"),
            (Self::Nccl, _) => {
                return format!("install NVIDIA's `libnccl2`, or `pip install nvidia-nccl-cu{major}`");
            }
        };
        format!("install the CUDA {major} toolkit, or `pip install {package}`")
    }
}

fn open(path: &Path) -> Option<&'static Opened> {
    // SAFETY: these are NVIDIA's libraries, whose initialisers are sound to run; none is ever unloaded.
    let library = unsafe {
        #[cfg(windows)]
        {
            use libloading::os::windows::{LOAD_WITH_ALTERED_SEARCH_PATH, Library};
            // A library's dependencies lie beside it.
            let flags = if path.is_absolute() { LOAD_WITH_ALTERED_SEARCH_PATH } else { 0 };
            Library::load_with_flags(path, flags).map(Opened::from)
        }
        #[cfg(not(windows))]
        Opened::new(path)
    };
    library.ok().map(|library| &*Box::leak(Box::new(library)))
}

/// Where to look, after the places that the system knows.
struct Search {
    windows: bool,
    /// The roots of toolkits and of Python environments.
    prefixes: Vec<PathBuf>,
}

impl Search {
    fn of_process() -> Self {
        let variable = |name| std::env::var_os(name).map(PathBuf::from);
        let programs = std::env::var_os("PATH").unwrap_or_default();
        let python = if cfg!(windows) { "python.exe" } else { "python3" };
        // The interpreter is in `bin` or `Scripts`, or on Windows at the root of its installation.
        let pythons = (std::env::split_paths(&programs))
            .filter(|folder| folder.join(python).exists())
            .flat_map(|folder| Vec::from_iter(folder.ancestors().take(2).map(Path::to_owned)));
        // An environment's interpreter may be this very program, with the environment not activated.
        let program = std::env::args_os().next().map(PathBuf::from);
        let own = program
            .and_then(|program| Some(std::path::absolute(program).ok()?.ancestors().nth(2)?.to_owned()));
        let prefixes = (["CUDA_HOME", "CUDA_PATH", "VIRTUAL_ENV", "CONDA_PREFIX"].into_iter())
            .filter_map(variable)
            .chain(own)
            .chain(["/usr/local/cuda".into()])
            .chain(children(Path::new("/usr/local"), "cuda-").into_iter().rev())
            .chain(pythons)
            .chain(variable("HOME").map(|home| home.join(".local")))
            .chain(variable("APPDATA").into_iter().flat_map(|data| children(&data.join("Python"), "Python3")))
            .filter(|prefix| prefix.is_absolute());
        Self { windows: cfg!(windows), prefixes: prefixes.collect() }
    }

    fn file_name(&self, library: Library, major: u32) -> String {
        match (library, self.windows) {
            (Library::Nvrtc, false) => format!("libnvrtc.so.{major}"),
            (Library::Nvrtc, true) => format!("nvrtc64_{major}0_0.dll"),
            (Library::CublasLt, false) => format!("libcublasLt.so.{major}"),
            (Library::CublasLt, true) => format!("cublasLt64_{major}.dll"),
            (Library::Cudnn, false) => "libcudnn.so.9".into(),
            (Library::Cudnn, true) => "cudnn64_9.dll".into(),
            (Library::Nccl, _) => "libnccl.so.2".into(),
        }
    }

    /// For each of `majors`, the bare name for the system to look up, and then the files that exist.
    fn candidates(&self, library: Library, majors: &[u32]) -> Vec<PathBuf> {
        let mut candidates = Vec::new();
        for &major in majors {
            let name = self.file_name(library, major);
            let files = self.folders(library, major).map(|folder| folder.join(&name));
            for path in [PathBuf::from(&name)].into_iter().chain(files.filter(|path| path.is_file())) {
                if !candidates.contains(&path) {
                    candidates.push(path);
                }
            }
        }
        candidates
    }

    fn folders(&self, library: Library, major: u32) -> impl Iterator<Item = PathBuf> {
        let toolkits = self.prefixes.iter().flat_map(|prefix| {
            ["lib64", "lib", "bin", "bin/x64", "Library/bin"].map(|folder| prefix.join(folder))
        });
        // These files are named alike for every major, but their wheels are not.
        let suits = move |packages: &PathBuf| match library {
            Library::Cudnn => !children(packages, &format!("nvidia_cudnn_cu{major}")).is_empty(),
            Library::Nccl => !children(packages, &format!("nvidia_nccl_cu{major}")).is_empty(),
            _ => true,
        };
        let wheels = (self.prefixes.iter().flat_map(|prefix| python_packages(prefix)).filter(suits))
            .flat_map(|packages| children(&packages.join("nvidia"), ""))
            .flat_map(|package| ["lib", "bin", "bin/x86_64"].map(|folder| package.join(folder)));
        toolkits.chain(wheels)
    }

    /// What the library at `path` will ask for by bare name, which works once they are loaded.
    fn companions(&self, library: Library, path: &Path) -> Vec<PathBuf> {
        let prefix = match (library, self.windows) {
            (Library::Nvrtc, false) => "libnvrtc-builtins.so.",
            (Library::Nvrtc, true) => "nvrtc-builtins64_",
            (Library::Cudnn, true) => "cudnn_",
            _ => return Vec::new(),
        };
        path.parent().map_or(Vec::new(), |folder| children(folder, prefix))
    }
}

/// The folders under `prefix` where pip may have installed.
fn python_packages(prefix: &Path) -> Vec<PathBuf> {
    let libraries =
        children(&prefix.join("lib"), "python3").into_iter().chain([prefix.join("Lib"), prefix.into()]);
    libraries.flat_map(|folder| ["site-packages", "dist-packages"].map(|name| folder.join(name))).collect()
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

#[cfg(test)]
mod tests {
    use super::Library::{CublasLt, Cudnn, Nvrtc};
    use super::*;

    /// A search of made-up prefixes, which are the first components of `files`, and the folder that holds them.
    fn made_up(windows: bool, files: &[&str]) -> (Search, tempfile::TempDir) {
        let root = tempfile::tempdir().unwrap();
        for file in files.iter().map(|file| root.path().join(file)) {
            std::fs::create_dir_all(file.parent().unwrap()).unwrap();
            std::fs::write(file, "").unwrap();
        }
        (Search { windows, prefixes: children(root.path(), "") }, root)
    }

    /// The positions in `files` of those among `paths`.
    fn positions(paths: Vec<PathBuf>, files: &[&str]) -> Vec<usize> {
        paths.iter().filter_map(|path| files.iter().position(|file| path.ends_with(file))).collect()
    }

    #[test]
    fn only_the_usable_majors_are_candidates_and_the_newest_come_first() {
        let files = [
            "a/lib64/libnvrtc.so",
            "a/lib64/libnvrtc.so.11.2",
            "b/lib/python3.12/site-packages/nvidia/cuda_nvrtc/lib/libnvrtc.so.12",
            "b/lib/python3.12/site-packages/nvidia/cu13/lib/libnvrtc.so.13",
            "c/lib64/libnvrtc.so.12",
            "c/lib64/libcublasLt.so.13",
        ];
        let (search, _root) = made_up(false, &files);
        let found = |library, majors| positions(search.candidates(library, majors), &files);
        assert_eq!(found(Nvrtc, &[13, 12]), [3, 4, 2]);
        assert_eq!(found(Nvrtc, &[12]), [4, 2]);
        assert_eq!(found(CublasLt, &[13, 12]), [5]);
        assert_eq!(search.candidates(CublasLt, &[12]), [Path::new("libcublasLt.so.12")]);
    }

    #[test]
    fn a_wheel_of_cudnn_for_another_major_is_passed_over() {
        let files = [
            "a/lib/python3.12/site-packages/nvidia/cudnn/lib/libcudnn.so.9",
            "a/lib/python3.12/site-packages/nvidia_cudnn_cu13-9.19.0.56.dist-info/RECORD",
            "b/lib/python3.9/dist-packages/nvidia/cudnn/lib/libcudnn.so.9",
            "b/lib/python3.9/dist-packages/nvidia_cudnn_cu12-9.1.0.70.dist-info/RECORD",
        ];
        let (search, _root) = made_up(false, &files);
        assert_eq!(positions(search.candidates(Cudnn, &[12]), &files), [2]);
        assert_eq!(positions(search.candidates(Cudnn, &[13, 12]), &files), [0, 2]);
    }

    #[test]
    fn the_windows_wheels_are_found_with_their_companions() {
        let files = [
            "a/Lib/site-packages/nvidia/cuda_nvrtc/bin/nvrtc64_120_0.dll",
            "a/Lib/site-packages/nvidia/cuda_nvrtc/bin/nvrtc64_120_0.alt.dll",
            "a/Lib/site-packages/nvidia/cuda_nvrtc/bin/nvrtc-builtins64_129.dll",
            "a/Lib/site-packages/nvidia/cu13/bin/x86_64/nvrtc64_130_0.dll",
            "a/Lib/site-packages/nvidia/cu13/bin/x86_64/nvrtc-builtins64_135.dll",
            "a/Lib/site-packages/nvidia/cublas/bin/cublasLt64_12.dll",
            "a/Lib/site-packages/nvidia/cudnn/bin/cudnn64_9.dll",
            "a/Lib/site-packages/nvidia/cudnn/bin/cudnn_ops64_9.dll",
            "a/Lib/site-packages/nvidia_cudnn_cu12-9.1.0.70.dist-info/RECORD",
        ];
        let (search, root) = made_up(true, &files);
        let found = |library| positions(search.candidates(library, &[13, 12]), &files);
        assert_eq!([Nvrtc, CublasLt, Cudnn].map(found), [vec![3, 0], vec![5], vec![6]]);
        for (library, file, companion) in [(Nvrtc, 0, 2), (Nvrtc, 3, 4), (Cudnn, 6, 7)] {
            assert_eq!(
                positions(search.companions(library, &root.path().join(files[file])), &files),
                [companion]
            );
        }
    }

    #[test]
    fn the_advice_names_the_package_for_the_driver() {
        assert!(Nvrtc.advice(12).ends_with("`pip install nvidia-cuda-nvrtc-cu12`"));
        assert!(CublasLt.advice(13).ends_with("`pip install \"nvidia-cublas==13.*\"`"));
    }
}
