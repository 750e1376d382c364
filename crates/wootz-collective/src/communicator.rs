//! The group of all the ranks: joining it, taking each call through it in order, and leaving it.
//!
//! A call is a joint launch, whose turn the worker thread plays. There the ranks first compare what each is about to do
//! and whether its source is valid, so that all of them succeed or all fail, and they stay in step either way.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex, OnceLock};
use std::thread::JoinHandle;

use wootz_backend::link::{Link, Transfer};
use wootz_backend::{Backend, Region};
use wootz_queue::{Buffer, Fault, FaultKind, Fence, Launch, Queue, Stream, Turn};

use crate::host::{Operand, Operands};
use crate::mpi::{self, Mpi, Tag};
use crate::peers::{Pace, Peers};
use crate::{Launcher, heartbeat, lock};

static JOINED: OnceLock<Communicator> = OnceLock::new();

/// This process's place among the ranks.
pub struct Communicator {
    peers: Peers,
    link: OnceLock<Box<dyn Link>>,
    /// Its lock puts the calls in order.
    jobs: Mutex<Sender<Job>>,
    /// How many calls have been made, and how many have ended. Joining is the first.
    made: AtomicU64,
    ended: AtomicU64,
    /// The end of the latest call's turn.
    latest: Mutex<Option<Arc<dyn Fence>>>,
    /// How many calls it made, once it has made its last.
    leaving: OnceLock<u64>,
    is_leaving: AtomicBool,
    /// Whether every rank left in good order, once the heartbeats have ended.
    parted: OnceLock<bool>,
    process: u32,
}

/// How a device's data travels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Route {
    /// Through MPI, from where it lies.
    Host,
    /// Through MPI, by way of copies on the host, for which the caller waits.
    Staged,
    /// Over the link of the device that the group was joined with.
    Link,
}

/// One rank's side of a collective.
#[derive(Clone, Debug)]
pub struct Call {
    /// What errors call it.
    pub name: &'static str,
    /// What all the ranks must be doing, for a person to read.
    pub statement: String,
    /// What is sent.
    pub transfer: Transfer,
    /// How.
    pub route: Route,
    /// Whether it runs in place, beside the queue's later work, on memory that this leaves alone until the wait.
    pub overlaps: bool,
}

/// What the worker does for a call.
struct Job {
    number: u64,
    /// Whether the callers agreed. They compare only in a group that has a link.
    met: Result<(), Fault>,
    work: Work,
}

enum Work {
    /// Telling the others why this rank could not make the call.
    Refused(String),
    OnHost(Turn, Arc<Call>, [Operand; 2]),
    /// The link has started the transfer if there is a fence.
    OnLink(Turn, Arc<Call>, Option<Arc<dyn Fence>>),
}

impl Communicator {
    /// Joins the group, with the device that has this back end and is of this `kind`, or with why it has none. Every
    /// rank calls this, once.
    ///
    /// # Errors
    /// A library is missing or fails, on any rank, or the ranks' devices differ in kind.
    pub fn join(
        launcher: &Launcher,
        device: Result<(String, Arc<dyn Backend>), String>,
    ) -> Result<&'static Self, Fault> {
        let unsupported = |why| Fault::new(FaultKind::Unsupported, why);
        let (mpi, (jobs, inbox)) = (Mpi::start(launcher, || leave(false)).map_err(unsupported)?, channel());
        let this = JOINED.get_or_init(|| Self {
            peers: Peers::new(mpi),
            link: OnceLock::new(),
            jobs: Mutex::new(jobs),
            made: 1.into(),
            ended: 1.into(),
            latest: Mutex::default(),
            leaving: OnceLock::new(),
            is_leaving: false.into(),
            parted: OnceLock::new(),
            process: std::process::id(),
        });
        let timeout = launcher.timeout;
        spawn("wootz-heartbeat", move || {
            this.parted.get_or_init(|| heartbeat::watch(&this.peers, &this.link, &this.leaving, timeout));
        })?;
        let joined = spawn("wootz-collective", move || this.work(&inbox)).and_then(|_| this.connect(device));
        // The link's library has registered its own handlers by now.
        mpi::at_exit(on_exit);
        joined.map(|()| this).inspect_err(|fault| _ = this.peers.fail_here(fault))
    }

    fn connect(&'static self, device: Result<(String, Arc<dyn Backend>), String>) -> Result<(), Fault> {
        let statement = device.as_ref().map(|(kind, _)| format!("runs on {kind}")).map_err(String::as_str);
        let as_unsupported = |fault: Fault| Fault::new(FaultKind::Unsupported, fault.message);
        self.agree(Tag::Caller, 0, statement.as_deref().map_err(|why| *why)).map_err(as_unsupported)?;
        let (_, backend) = device.map_err(|why| Fault::new(FaultKind::Unsupported, why))?;
        let introduce = move |address: Result<Vec<u8>, Fault>| {
            let outcome = address.as_ref().map(|_| "is ready").map_err(|fault| &*fault.message);
            self.agree(Tag::Caller, 0, outcome).map_err(as_unsupported)?;
            let all = self.peers.compare(Tag::Caller, 0, address.as_deref().map_err(Fault::clone)?)?;
            all.into_iter().next().map_or(address, Ok)
        };
        // Connecting cannot be broken off, so it has a thread that can be left behind if a rank dies.
        let connecting = spawn("wootz-connect", move || backend.link(self.rank(), self.size(), &introduce))?;
        let has_ended =
            || if connecting.is_finished() { Ok(true) } else { self.peers.check(0).map(|()| false) };
        Pace::Patient.wait(has_ended)?;
        let link = connecting.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
        link.into_iter().for_each(|link| _ = self.link.set(link));
        Ok(())
    }

    /// This process's number.
    pub fn rank(&self) -> usize {
        self.peers.mpi.rank
    }

    /// How many processes there are.
    pub fn size(&self) -> usize {
        self.peers.mpi.size
    }

    fn link(&self) -> &dyn Link {
        &**self.link.get().expect("only a group with a link gives a call that route")
    }

    fn usable(&self) -> Result<(), Fault> {
        if self.process != std::process::id() {
            return Err(Fault::new(
                FaultKind::Unsupported,
                "a forked child is no member of its parent's group",
            ));
        }
        if self.is_leaving.load(Ordering::Relaxed) {
            return Err(Fault::new(FaultKind::Launch, "this process has left the group"));
        }
        self.peers.broken().map_or(Ok(()), |reason| Err(self.peers.fail(reason)))
    }

    /// Starts `call` as `launch`, which binds `operands`: the destination and the source.
    ///
    /// # Errors
    /// The group or the device can no longer be used.
    pub fn start(
        &self,
        call: &Arc<Call>,
        queue: &Queue,
        launch: Launch<'_>,
        operands: [(&Buffer, Range<usize>); 2],
    ) -> Result<(), Fault> {
        if let Err(fault) = self.usable() {
            return queue.launch(launch, |_, _| Err(fault));
        }
        let mut end = None;
        self.submit(Ok(&call.statement), |is_agreed| {
            let turn = queue.launch_joint(launch, |stream, end| match call.route {
                Route::Link => self.link().follow(stream),
                Route::Host if !call.overlaps => {
                    stream.after(end);
                    Ok(())
                }
                _ => Ok(()),
            })?;
            *lock(&self.latest) = Some(Arc::clone(end.insert(turn.fence())));
            if call.route != Route::Link {
                let operands = operands.map(|(buffer, range)| Operand { buffer: buffer.hold(), range });
                return Ok(Work::OnHost(turn, Arc::clone(call), operands));
            }
            let [dst, src] = operands.map(|(buffer, range)| Region {
                memory: buffer.memory(),
                offset: range.start,
                bytes: range.len(),
            });
            let started = is_agreed.then(|| self.link().start(&call.transfer, src, dst));
            let fence = started.and_then(|started| started.map_err(|fault| self.peers.fail_here(fault)).ok());
            Ok(Work::OnLink(turn, Arc::clone(call), fence))
        })?;
        end.filter(|_| call.route == Route::Staged).map_or(Ok(()), |end| end.wait().map(drop))
    }

    /// Takes the place of a call that this rank could not make, so that it fails on the others too.
    pub fn refuse(&self, why: &str) {
        _ = self.usable().and_then(|()| self.submit(Err(why), |_| Ok(Work::Refused(why.into()))));
    }

    /// Numbers a call, and hands the worker what `begin` gives when it is told whether the callers agreed.
    fn submit(
        &self,
        statement: Result<&str, &str>,
        begin: impl FnOnce(bool) -> Result<Work, Fault>,
    ) -> Result<(), Fault> {
        let jobs = lock(&self.jobs);
        let number = self.made.load(Ordering::Relaxed);
        // A link cannot recover from ranks that disagree, and its transfers are started here, ahead of their data.
        let met = if self.link.get().is_some() { self.agree(Tag::Caller, number, statement) } else { Ok(()) };
        let work = begin(met.is_ok()).inspect_err(|fault| _ = self.peers.fail_here(fault))?;
        self.made.store(number + 1, Ordering::Relaxed);
        jobs.send(Job { number, met, work }).map_err(|_| self.peers.fail_here("the worker thread has ended"))
    }

    /// Makes what is encoded on `stream` from now on wait for the calls so far.
    ///
    /// # Errors
    /// The device is lost.
    pub fn wait(&self, route: Route, stream: &mut dyn Stream) -> Result<(), Fault> {
        match route {
            Route::Link => return self.link().precede(stream),
            Route::Host if self.process == std::process::id() => {
                lock(&self.latest).iter().for_each(|end| stream.after(end))
            }
            _ => {}
        }
        Ok(())
    }

    fn work(&self, jobs: &Receiver<Job>) {
        let mut staging = Vec::new();
        for Job { number, met, work } in jobs {
            match work {
                Work::Refused(why) => _ = met.and_then(|()| self.agree(Tag::Worker, number, Err(&why))),
                Work::OnHost(turn, call, operands) => {
                    let ready = turn.begin().and_then(|()| match call.route {
                        Route::Staged => Operands::copied(operands, call.overlaps),
                        _ => Ok(Operands::direct(operands, call.overlaps)),
                    });
                    let agreed = met.and_then(|()| self.agree_on(number, &call, ready.as_ref().err()));
                    let transfer = |operands: Operands| {
                        operands.transfer(&self.peers, number, &call.transfer, &mut staging)
                    };
                    end(turn, &call, agreed.and(ready).and_then(transfer));
                }
                Work::OnLink(turn, call, fence) => {
                    // The device's own wait would spin. A transfer that is broken off also ends, hence the check.
                    let moved = fence.map_or(Ok(()), |fence| {
                        Pace::Patient.wait(|| Ok(fence.is_done())).and_then(|()| fence.wait().map(drop))
                    });
                    let ready = turn.begin().and(moved);
                    self.link().fault().inspect(|fault| _ = self.peers.fail_here(fault));
                    end(
                        turn,
                        &call,
                        met.and_then(|()| self.agree_on(number, &call, ready.as_ref().err())).and(ready),
                    );
                }
            }
            self.ended.store(number + 1, Ordering::Release);
        }
    }

    fn agree_on(&self, number: u64, call: &Call, fault: Option<&Fault>) -> Result<(), Fault> {
        self.agree(Tag::Worker, number, fault.map_or(Ok(&call.statement), |fault| Err(&fault.message)))
    }

    /// Compares what each rank does, or why it cannot. Either all of them get an error or none does.
    fn agree(&self, tag: Tag, number: u64, statement: Result<&str, &str>) -> Result<(), Fault> {
        const FAILED: &str = "failed: ";
        let own = statement.map_or_else(|why| format!("{FAILED}{why}"), str::to_owned);
        let all = self.peers.compare(tag, number, own.as_bytes())?;
        let mut all = Vec::from_iter(all.iter().map(|statement| String::from_utf8_lossy(statement)));
        if all.is_empty() {
            all.push(own.into());
        }
        let failed = all.iter().position(|statement| statement.starts_with(FAILED));
        let message = match (failed, all.iter().position(|other| *other != all[0])) {
            (Some(rank), _) => format!("rank {rank} {}", all[rank]),
            (None, Some(rank)) => {
                format!("the ranks disagree: rank 0 {}, but rank {rank} {}", all[0], all[rank])
            }
            (None, None) => return Ok(()),
        };
        Err(Fault::new(FaultKind::Data, message))
    }
}

fn end(turn: Turn, call: &Call, outcome: Result<(), Fault>) {
    turn.end(outcome.map_err(|fault| Fault::new(fault.kind, format!("{}: {fault}", call.name))));
}

extern "C" fn on_exit() {
    leave(true);
}

/// Finishes this rank's calls, tells the others that it makes no more, and waits until each has left or died. Unless
/// the process `is_exiting`, the program is ending MPI itself.
fn leave(is_exiting: bool) {
    let Some(this) = JOINED.get().filter(|this| this.process == std::process::id()) else { return };
    if this.is_leaving.swap(true, Ordering::Relaxed) {
        return;
    }
    // This thread's own handle may be gone by now, so it cannot be parked.
    let until = |is_done: &dyn Fn() -> bool| _ = Pace::Patient.wait(|| Ok::<_, ()>(is_done()));
    let made = this.made.load(Ordering::Relaxed);
    until(&|| this.ended.load(Ordering::Acquire) >= made);
    this.leaving.get_or_init(|| made);
    until(&|| this.parted.get().is_some());
    this.peers.mpi.close(is_exiting && this.parted.get() == Some(&true));
}

fn spawn<T: Send + 'static>(
    name: &str,
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<JoinHandle<T>, Fault> {
    let failed = |error| Fault::new(FaultKind::OutOfMemory, format!("cannot start a thread: {error}"));
    std::thread::Builder::new().name(name.into()).spawn(work).map_err(failed)
}
