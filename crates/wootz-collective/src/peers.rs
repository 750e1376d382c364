//! The other ranks: what is known of their fate, and waiting for their messages only while they can still come.
#![allow(unsafe_code)]

use std::hash::{DefaultHasher, Hasher};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use wootz_queue::{Fault, FaultKind};

use crate::mpi::{Mpi, Tag, Way};

/// MPI counts in an `int`.
const LONGEST_MESSAGE: usize = 1 << 30;

pub struct Peers {
    pub mpi: Mpi,
    /// Why the group cannot go on, once it cannot.
    broken: OnceLock<String>,
    /// The rank that has left after the fewest calls, if any has: those calls, times the size, plus the rank.
    first_to_leave: AtomicU64,
}

impl Peers {
    pub fn new(mpi: Mpi) -> Self {
        Self { mpi, broken: OnceLock::new(), first_to_leave: u64::MAX.into() }
    }

    /// The other ranks, from the next one round, so that not all begin with the same.
    pub fn others(&self) -> impl Iterator<Item = usize> + use<> {
        let (rank, size) = (self.mpi.rank, self.mpi.size);
        (1..size).map(move |step| (rank + step) % size)
    }

    pub fn broken(&self) -> Option<&str> {
        self.broken.get().map(String::as_str)
    }

    /// Breaks the group, unless it is broken already, and gives the fault that says why.
    pub fn fail(&self, reason: impl Into<String>) -> Fault {
        let reason = self.broken.get_or_init(|| reason.into());
        Fault::new(FaultKind::Launch, format!("the group cannot go on, because {reason}"))
    }

    /// As [`fail`](Self::fail), for something that has gone wrong on this rank.
    pub fn fail_here(&self, what: impl std::fmt::Display) -> Fault {
        self.fail(format!("on rank {}, {what}", self.mpi.rank))
    }

    pub fn note_left(&self, rank: usize, calls: u64) {
        self.first_to_leave.fetch_min(calls * self.mpi.size as u64 + rank as u64, Ordering::Relaxed);
    }

    /// Fails unless the call with this number can still end.
    pub fn check(&self, call: u64) -> Result<(), Fault> {
        let (first, size) = (self.first_to_leave.load(Ordering::Relaxed), self.mpi.size as u64);
        match self.broken() {
            Some(reason) => Err(self.fail(reason)),
            None if first / size <= call => Err(self.fail(format!("rank {} has exited", first % size))),
            None => Ok(()),
        }
    }

    /// Every rank's `statement`, in order; or none if they are all the same.
    pub fn compare(&self, tag: Tag, call: u64, statement: &[u8]) -> Result<Vec<Vec<u8>>, Fault> {
        let mut hasher = DefaultHasher::new();
        hasher.write(statement);
        let digest = [statement.len() as u64, hasher.finish()].map(u64::to_le_bytes);
        let digests = self.gather(tag, call, digest.as_flattened(), |_| size_of_val(&digest))?;
        if digests.iter().all(|other| other == digest.as_flattened()) {
            return Ok(Vec::new());
        }
        let len = |rank: usize| u64::from_le(bytemuck::pod_read_unaligned(&digests[rank][..8])) as usize;
        self.gather(tag, call, statement, len)
    }

    fn gather(
        &self,
        tag: Tag,
        call: u64,
        own: &[u8],
        len: impl Fn(usize) -> usize,
    ) -> Result<Vec<Vec<u8>>, Fault> {
        let mut all = Vec::from_iter((0..self.mpi.size).map(|rank| vec![0; len(rank)]));
        all[self.mpi.rank].copy_from_slice(own);
        // SAFETY: `all` is leaked if the exchange fails.
        let wire = unsafe { Wire::new(self, tag, call, Pace::Patient) };
        match wire.share(all.iter_mut().map(Vec::as_mut_slice), None) {
            Ok(()) => Ok(all),
            Err(fault) => {
                std::mem::forget(all);
                Err(fault)
            }
        }
    }
}

/// How to wait for messages.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pace {
    /// For ranks that may be far behind: with longer and longer sleeps.
    Patient,
    /// For data that is on its way, and moves only while the library is called.
    Eager,
}

impl Pace {
    /// Waits until `is_done` says so or fails.
    pub fn wait<E>(self, mut is_done: impl FnMut() -> Result<bool, E>) -> Result<(), E> {
        const SPIN: Duration = Duration::from_micros(200);
        const LONGEST_SLEEP: Duration = Duration::from_micros(500);
        let start = Instant::now();
        while !is_done()? {
            match start.elapsed() {
                waited if self == Self::Eager || waited < SPIN => std::thread::yield_now(),
                waited => std::thread::sleep(LONGEST_SLEEP.min(waited / 32)),
            }
        }
        Ok(())
    }
}

/// The messages of one call.
pub struct Wire<'a> {
    pub peers: &'a Peers,
    tag: Tag,
    call: u64,
    pace: Pace,
}

impl<'a> Wire<'a> {
    /// # Safety
    /// Memory that is given to an exchange which fails is never freed or used again: MPI may still get to it.
    pub unsafe fn new(peers: &'a Peers, tag: Tag, call: u64, pace: Pace) -> Self {
        Self { peers, tag, call, pace }
    }

    /// Sends and receives all at once, each to or from the rank beside it. Only a broken group makes it fail.
    pub fn exchange<'b>(
        &self,
        sent: impl IntoIterator<Item = (usize, &'b [u8])>,
        received: impl IntoIterator<Item = (usize, &'b mut [u8])>,
    ) -> Result<(), Fault> {
        let (peers, mpi) = (self.peers, &self.peers.mpi);
        peers.check(self.call)?;
        let received = received.into_iter().flat_map(|(rank, bytes)| {
            bytes.chunks_mut(LONGEST_MESSAGE).map(move |bytes| (Way::From(rank), std::ptr::from_mut(bytes)))
        });
        let sent = sent.into_iter().flat_map(|(rank, bytes)| {
            bytes
                .chunks(LONGEST_MESSAGE)
                .map(move |bytes| (Way::To(rank), std::ptr::from_ref(bytes).cast_mut()))
        });
        // SAFETY: the bytes are borrowed until the messages are done, or else `new`'s caller has given them up.
        let post = |(way, bytes)| Ok((way, Some(unsafe { mpi.post(way, self.tag, bytes) }?)));
        let mut requests: Vec<_> = received
            .chain(sent)
            .map(post)
            .collect::<Result<_, String>>()
            .map_err(|why| peers.fail_here(why))?;
        let outcome = self.pace.wait(|| {
            while let Some((_, request)) = requests.last_mut() {
                if !mpi.is_done(request).map_err(|why| peers.fail_here(why))? {
                    return peers.check(self.call).map(|()| false);
                }
                requests.pop();
            }
            Ok(true)
        });
        for (way, request) in requests {
            request
                .into_iter()
                .filter(|_| matches!(way, Way::From(_)))
                .for_each(|request| mpi.cancel(request));
        }
        outcome
    }

    /// Fills each rank's part with what that rank has there. The rank `complete` has them all already.
    pub fn share<'b>(
        &self,
        parts: impl IntoIterator<Item = &'b mut [u8]>,
        complete: Option<usize>,
    ) -> Result<(), Fault> {
        let (mut parts, rank) = (Vec::from_iter(parts.into_iter().enumerate()), self.peers.mpi.rank);
        let own: &[u8] = parts.remove(rank).1;
        let sent = self.peers.others().filter(|&other| Some(other) != complete).map(|other| (other, own));
        self.exchange(sent, parts.into_iter().filter(|_| Some(rank) != complete))
    }
}
