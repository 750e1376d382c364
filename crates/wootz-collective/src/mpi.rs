//! MPI's library, with Open MPI's binary interface or MPICH's. They differ, for our calls, only in their handles.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_char, c_int, c_void};
use std::path::{Path, PathBuf};
use std::ptr::{NonNull, null_mut};
use std::sync::Mutex;

use libloading::Library;

use crate::{Launcher, lock};

const THREAD_SERIALIZED: c_int = 2;
const THREAD_MULTIPLE: c_int = 3;
/// Room for any text that either writes.
const TEXT_BYTES: usize = 8192;

/// A communicator of our own over all the ranks. One thread at a time calls the library.
pub struct Mpi {
    pub rank: usize,
    pub size: usize,
    /// `None` once it has been closed.
    calls: Mutex<Option<Box<dyn Calls>>>,
}

/// A message under way. It has room for either's handle.
pub struct Request(usize);

/// Which way a message goes, and the rank at its other end.
#[derive(Clone, Copy)]
pub enum Way {
    To(usize),
    From(usize),
}

/// The kinds of message, each of which arrives in its own order.
#[derive(Clone, Copy)]
pub enum Tag {
    Heartbeat,
    /// Between the threads that make the calls.
    Caller,
    /// Between the threads that carry them out.
    Worker,
}

impl Mpi {
    /// Loads the library, and starts it unless the program has. `leave` is called if the program ends it.
    pub fn start(launcher: &Launcher, leave: fn()) -> Result<Self, String> {
        let library = load(launcher)?;
        // SAFETY: the handles are as each family's `mpi.h` defines them, and `version` is as MPI specifies.
        let started = unsafe {
            let address =
                |name| symbol::<*const c_void>(library, name).map(<*const c_void>::expose_provenance);
            if let Ok(world) = address("ompi_mpi_comm_world") {
                let (own, byte) = (address("ompi_mpi_comm_self")?, address("ompi_mpi_byte")?);
                Handles { world, own, byte, errors_return: address("ompi_mpi_errors_return")? }
                    .start(library, leave)
            } else {
                let version: unsafe extern "C" fn(*mut c_char, *mut c_int) -> c_int =
                    symbol(library, "MPI_Get_library_version")?;
                let version = text(|text, len| version(text, len));
                if !["MPICH", "MVAPICH", "Intel"].iter().any(|family| version.contains(family)) {
                    return Err(format!(
                        "the MPI library is neither Open MPI nor of MPICH's family: {version}"
                    ));
                }
                Handles::<c_int> {
                    world: 0x4400_0000,
                    own: 0x4400_0001,
                    byte: 0x4c00_010d,
                    errors_return: 0x5400_0001,
                }
                .start(library, leave)
            }
        }?;
        if launcher.sizes.contains(&started.size) {
            return Ok(started);
        }
        Err(format!(
            "MPI sees {} of the processes that the launcher started; use the library that came with the launcher \
             (WOOTZ_MPI names one), and give srun `--mpi=pmix` or `--mpi=pmi2`",
            started.size
        ))
    }

    fn with<T>(&self, call: impl FnOnce(&dyn Calls) -> Result<T, String>) -> Result<T, String> {
        call(lock(&self.calls).as_deref().ok_or("MPI has ended")?)
    }

    /// Starts a message of less than 2 GiB.
    ///
    /// # Safety
    /// Until it is [done](Self::is_done), `bytes` stay valid and nothing else conflicts with its use of them.
    pub unsafe fn post(&self, way: Way, tag: Tag, bytes: *mut [u8]) -> Result<Request, String> {
        // SAFETY: the caller's promise.
        self.with(|calls| unsafe { calls.post(way, tag, bytes) })
    }

    /// Lets all messages make progress, and forgets `request` if its own is done.
    pub fn is_done(&self, request: &mut Option<Request>) -> Result<bool, String> {
        let Some(posted) = request else { return Ok(true) };
        let is_done = self.with(|calls| calls.test(posted));
        // One that has failed may have been freed.
        request.take_if(|_| is_done != Ok(false));
        is_done
    }

    /// Gives up on a message that is coming. It may arrive all the same.
    pub fn cancel(&self, mut request: Request) {
        _ = self.with(|calls| calls.cancel(&mut request));
    }

    /// Makes no more calls. If `is_unanimous`, every rank is doing the same, so MPI can be ended without hanging.
    pub fn close(&self, is_unanimous: bool) {
        let calls = lock(&self.calls).take();
        calls.iter().filter(|_| is_unanimous).for_each(|calls| calls.finalize());
    }
}

/// A place for one small message at a time. Its memory is never freed, so it can be dropped at any time.
pub struct Mailbox<const N: usize> {
    bytes: NonNull<[u8; N]>,
    request: Option<Request>,
}

impl<const N: usize> Mailbox<N> {
    pub fn new() -> Self {
        Self { bytes: NonNull::from(Box::leak(Box::new([0; N]))), request: None }
    }

    /// Its contents, unless a message is under way.
    pub fn poll(&mut self, mpi: &Mpi) -> Result<Option<&mut [u8; N]>, String> {
        if !mpi.is_done(&mut self.request)? {
            return Ok(None);
        }
        // SAFETY: the bytes are ours for good, and MPI has done with them.
        Ok(Some(unsafe { self.bytes.as_mut() }))
    }

    /// Starts a message, once [`poll`](Self::poll) has given the contents.
    pub fn post(&mut self, mpi: &Mpi, way: Way, tag: Tag) -> Result<(), String> {
        assert!(self.request.is_none(), "a mailbox holds one message at a time");
        // SAFETY: the bytes are never freed, and are lent only while there is no request.
        unsafe { mpi.post(way, tag, self.bytes.as_ptr()) }.map(|request| self.request = Some(request))
    }
}

trait Calls: Send {
    unsafe fn post(&self, way: Way, tag: Tag, bytes: *mut [u8]) -> Result<Request, String>;
    fn test(&self, request: &mut Request) -> Result<bool, String>;
    fn cancel(&self, request: &mut Request) -> Result<(), String>;
    /// Ends MPI, if it was we who started it.
    fn finalize(&self);
}

/// The predefined handles. `H` is as wide as a pointer in Open MPI, and an `int` in MPICH.
struct Handles<H> {
    world: H,
    own: H,
    byte: H,
    errors_return: H,
}

type Post<H> = unsafe extern "C" fn(*mut c_void, c_int, H, c_int, c_int, H, *mut usize) -> c_int;
type Copied<H> = unsafe extern "C" fn(H, c_int, *mut c_void, *mut c_void, *mut c_void, *mut c_int) -> c_int;
type Deleted<H> = unsafe extern "C" fn(H, c_int, *mut c_void, *mut c_void) -> c_int;

struct Functions<H> {
    communicator: H,
    byte: H,
    send: Post<H>,
    receive: Post<H>,
    test: unsafe extern "C" fn(*mut usize, *mut c_int, *mut [u64; 8]) -> c_int,
    cancel: unsafe extern "C" fn(*mut usize) -> c_int,
    describe: unsafe extern "C" fn(c_int, *mut c_char, *mut c_int) -> c_int,
    /// Present if we started MPI.
    finalize: Option<unsafe extern "C" fn() -> c_int>,
}

impl<H: Copy + Send + 'static> Handles<H> {
    /// # Safety
    /// The handles are `library`'s.
    unsafe fn start(self, library: &'static Library, leave: fn()) -> Result<Mpi, String> {
        let (mut was_started, mut has_ended, mut threads, mut rank, mut size) = (0, 0, 0, 0, 0);
        // SAFETY: each signature is as MPI specifies it, and each pointer outlives its call.
        unsafe {
            let mut functions = Functions {
                communicator: self.world,
                byte: self.byte,
                send: symbol(library, "MPI_Isend")?,
                receive: symbol(library, "MPI_Irecv")?,
                test: symbol(library, "MPI_Test")?,
                cancel: symbol(library, "MPI_Cancel")?,
                describe: symbol(library, "MPI_Error_string")?,
                finalize: None,
            };
            macro_rules! call {
                ($name:literal $(, $argument:expr => $type:ty)*) => {{
                    let code = symbol::<unsafe extern "C" fn($($type),*) -> c_int>(library, $name)?($($argument),*);
                    functions.check(code)?
                }};
            }
            call!("MPI_Initialized", &mut was_started => *mut c_int);
            call!("MPI_Finalized", &mut has_ended => *mut c_int);
            if has_ended != 0 {
                return Err("the program has already ended MPI".into());
            }
            if was_started == 0 {
                call!("MPI_Init_thread", null_mut() => *mut c_int, null_mut() => *mut c_void,
                    THREAD_MULTIPLE => c_int, &mut threads => *mut c_int);
                call!("MPI_Comm_set_errhandler", self.world => H, self.errors_return => H);
                functions.finalize = Some(symbol(library, "MPI_Finalize")?);
            }
            call!("MPI_Query_thread", &mut threads => *mut c_int);
            // Our lock does not cover the calls of a program that uses MPI itself.
            if threads < if was_started == 0 { THREAD_SERIALIZED } else { THREAD_MULTIPLE } {
                return Err(
                    "MPI is running without support for threads; start it with MPI_THREAD_MULTIPLE".into()
                );
            }
            call!("MPI_Comm_dup", self.world => H, &mut functions.communicator => *mut H);
            call!("MPI_Comm_set_errhandler", functions.communicator => H, self.errors_return => H);
            call!("MPI_Comm_rank", functions.communicator => H, &mut rank => *mut c_int);
            call!("MPI_Comm_size", functions.communicator => H, &mut size => *mut c_int);
            // `MPI_Finalize` begins by deleting the attributes of `MPI_COMM_SELF`.
            let mut key = 0;
            call!("MPI_Comm_create_keyval", not_copied::<H> => Copied<H>, on_finalize::<H> => Deleted<H>,
                &mut key => *mut c_int, null_mut() => *mut c_void);
            call!("MPI_Comm_set_attr", self.own => H, key => c_int, leave as *mut c_void => *mut c_void);
            Ok(Mpi { rank: rank as usize, size: size as usize, calls: Mutex::new(Some(Box::new(functions))) })
        }
    }
}

unsafe extern "C" fn not_copied<H>(
    _: H,
    _: c_int,
    _: *mut c_void,
    _: *mut c_void,
    _: *mut c_void,
    is_copied: *mut c_int,
) -> c_int {
    // SAFETY: MPI passes a place for the answer.
    unsafe { is_copied.write(0) };
    0
}

unsafe extern "C" fn on_finalize<H>(_: H, _: c_int, leave: *mut c_void, _: *mut c_void) -> c_int {
    // SAFETY: the attribute's value was made from such a function.
    unsafe { std::mem::transmute::<*mut c_void, fn()>(leave)() };
    0
}

/// Has `leave` called as the process exits, before the handlers of whatever has started so far.
pub fn at_exit(leave: extern "C" fn()) {
    // SAFETY: the handler takes no arguments, and cannot unwind.
    unsafe { libc::atexit(leave) };
}

impl<H> Functions<H> {
    fn check(&self, code: c_int) -> Result<(), String> {
        if code == 0 {
            return Ok(());
        }
        // SAFETY: `text` has room for any message.
        Err(format!("MPI failed: {}", text(|text, len| unsafe { (self.describe)(code, text, len) })))
    }
}

impl<H: Copy + Send> Calls for Functions<H> {
    unsafe fn post(&self, way: Way, tag: Tag, bytes: *mut [u8]) -> Result<Request, String> {
        let (post, peer) = match way {
            Way::To(peer) => (self.send, peer),
            Way::From(peer) => (self.receive, peer),
        };
        let (count, mut request) = (c_int::try_from(bytes.len()).expect("long messages are cut"), Request(0));
        // SAFETY: the handles are the library's, and the caller promises the rest.
        self.check(unsafe {
            post(
                bytes.cast(),
                count,
                self.byte,
                peer as c_int,
                tag as c_int,
                self.communicator,
                &mut request.0,
            )
        })?;
        Ok(request)
    }

    fn test(&self, request: &mut Request) -> Result<bool, String> {
        let (mut is_done, mut status) = (0, [0; 8]);
        // SAFETY: a request lasts only until it is done, and `status` is larger than either's.
        self.check(unsafe { (self.test)(&mut request.0, &mut is_done, &mut status) }).map(|()| is_done != 0)
    }

    fn cancel(&self, request: &mut Request) -> Result<(), String> {
        // SAFETY: a request lasts only until it is done.
        self.check(unsafe { (self.cancel)(&mut request.0) })?;
        self.test(request).map(drop)
    }

    fn finalize(&self) {
        // SAFETY: we started MPI, and make no call after this.
        self.finalize.inspect(|finalize| _ = unsafe { finalize() });
    }
}

/// The first line of what `write` puts in a buffer.
fn text(write: impl FnOnce(*mut c_char, *mut c_int) -> c_int) -> String {
    let mut bytes = vec![0u8; TEXT_BYTES + 1];
    write(bytes.as_mut_ptr().cast(), &mut 0);
    let text = CStr::from_bytes_until_nul(&bytes).unwrap_or_default().to_string_lossy();
    text.lines().next().unwrap_or_default().into()
}

/// # Safety
/// `T` is the type of the symbol's address.
unsafe fn symbol<T: Copy>(library: &'static Library, name: &str) -> Result<T, String> {
    // SAFETY: the caller's promise, and the library stays loaded.
    unsafe { library.get::<T>(name) }
        .map(|found| *found)
        .map_err(|_| format!("the MPI library has no {name}"))
}

/// Takes the library that the program has loaded, or else the one beside `mpiexec`, or else the system's.
fn load(launcher: &Launcher) -> Result<&'static Library, String> {
    let programs = std::env::var_os("PATH").unwrap_or_default();
    let launchers = std::env::split_paths(&programs)
        .find(|folder| folder.is_absolute() && folder.join("mpiexec").exists());
    let beside = |name: &PathBuf| Some(launchers.as_ref()?.parent()?.join("lib").join(name));
    let names = || launcher.libraries.iter();
    let found = (names().find_map(|name| open(name, true)))
        .or_else(|| names().filter_map(beside).chain(names().cloned()).find_map(|path| open(&path, false)));
    found.map(|library| &*Box::leak(Box::new(library))).ok_or_else(|| {
        let (name, advice) = (launcher.libraries[0].display(), launcher.advice);
        format!(
            "this process is one of several that a launcher started, but {name} could not be loaded; \
             {advice}, or set WOOTZ_MPI to the library's path"
        )
    })
}

#[cfg(unix)]
fn open(path: &Path, only_if_loaded: bool) -> Option<Library> {
    // Open MPI's plug-ins take its symbols from the global scope.
    let flags = libc::RTLD_NOW | libc::RTLD_GLOBAL | if only_if_loaded { libc::RTLD_NOLOAD } else { 0 };
    // SAFETY: it is an MPI library, whose initialisers are sound to run, and it is never unloaded.
    unsafe { libloading::os::unix::Library::open(Some(path), flags) }.ok().map(Library::from)
}

#[cfg(not(unix))]
fn open(_: &Path, _: bool) -> Option<Library> {
    None
}
