//! The thread that tells the other ranks how this one is, and notices when one of them falls silent.
//!
//! So a rank that is merely slow is waited for without limit, and one that has died is not.

use std::sync::OnceLock;
use std::time::{Duration, Instant};

use wootz_backend::link::Link;

use crate::mpi::{Mailbox, Tag, Way};
use crate::peers::Peers;

/// How often it looks for news.
const TICK: Duration = Duration::from_millis(20);
/// How many beats a rank must miss.
const BEATS_IN_TIMEOUT: u32 = 16;
const BEAT_BYTES: usize = 512;

/// What a rank says of itself.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Beat<'a> {
    /// Present in its last beat: how many calls it has made.
    calls: Option<u64>,
    /// Why the group is broken, or nothing.
    reason: &'a [u8],
}

impl<'a> Beat<'a> {
    fn write(self, bytes: &mut [u8; BEAT_BYTES]) {
        let (calls, reason) = bytes.split_at_mut(8);
        calls.copy_from_slice(&self.calls.unwrap_or(u64::MAX).to_le_bytes());
        reason
            .iter_mut()
            .zip(self.reason.iter().chain(std::iter::repeat(&0)))
            .for_each(|(to, from)| *to = *from);
    }

    fn read(bytes: &'a [u8; BEAT_BYTES]) -> Self {
        let (calls, reason) = bytes.split_first_chunk().expect("a beat is longer");
        let reason = reason.split(|&byte| byte == 0).next().unwrap_or_default();
        Self { calls: Some(u64::from_le_bytes(*calls)).filter(|&calls| calls != u64::MAX), reason }
    }
}

/// Another rank.
struct Watched<'a> {
    rank: usize,
    inbox: Mailbox<BEAT_BYTES>,
    outbox: Mailbox<BEAT_BYTES>,
    /// The last beat that it was sent, and when.
    told: (Beat<'a>, Instant),
    silence: Duration,
    has_left: bool,
}

impl<'a> Watched<'a> {
    fn listen(&mut self, peers: &Peers) -> Result<(), String> {
        while !self.has_left
            && let Some(bytes) = self.inbox.poll(&peers.mpi)?
        {
            let Beat { calls, reason } = Beat::read(bytes);
            if !reason.is_empty() {
                peers.fail(String::from_utf8_lossy(reason));
            }
            (self.silence, self.has_left) = (Duration::ZERO, calls.is_some());
            match calls {
                Some(calls) => peers.note_left(self.rank, calls),
                None => self.inbox.post(&peers.mpi, Way::From(self.rank), Tag::Heartbeat)?,
            }
        }
        Ok(())
    }

    /// Sends `beat` if it is news or is due, and says whether our last one has gone.
    fn tell(&mut self, peers: &Peers, beat: Beat<'a>, interval: Duration) -> Result<bool, String> {
        let (told, when) = self.told;
        let Some(bytes) = self.outbox.poll(&peers.mpi)? else { return Ok(false) };
        if told.calls.is_none() && (beat != told || when.elapsed() > interval) {
            beat.write(bytes);
            self.told = (beat, Instant::now());
            self.outbox.post(&peers.mpi, Way::To(self.rank), Tag::Heartbeat)?;
        }
        Ok(told.calls.is_some())
    }
}

/// Runs until this rank has left, after as many calls as `leaving` comes to hold, and so has each other that lives.
/// Says whether all of them did. It closes `link` if the group breaks.
pub fn watch(
    peers: &Peers,
    link: &OnceLock<Box<dyn Link>>,
    leaving: &OnceLock<u64>,
    timeout: Duration,
) -> bool {
    let watched = |rank| {
        let (mut inbox, told) = (Mailbox::new(), (Beat::default(), Instant::now()));
        inbox.post(&peers.mpi, Way::From(rank), Tag::Heartbeat).map_err(|why| peers.fail_here(why)).ok()?;
        Some(Watched { rank, inbox, outbox: Mailbox::new(), told, silence: Duration::ZERO, has_left: false })
    };
    let mut living = Vec::from_iter(peers.others().filter_map(watched));
    let (interval, mut last) = (timeout / BEATS_IN_TIMEOUT, Instant::now());
    loop {
        // While this process is stopped, as a whole job may be, the others' silence does not count.
        let passed = std::mem::replace(&mut last, Instant::now()).elapsed().min(interval);
        link.get().and_then(|link| link.fault()).inspect(|fault| _ = peers.fail_here(fault));
        let beat =
            Beat { calls: leaving.get().copied(), reason: peers.broken().unwrap_or_default().as_bytes() };
        let mut is_over = beat.calls.is_some();
        living.retain_mut(|other| {
            other.silence += if other.has_left && beat.calls.is_none() { Duration::ZERO } else { passed };
            let reason = match other.listen(peers).and_then(|()| other.tell(peers, beat, interval)) {
                Ok(is_told) if is_told && other.has_left => return true,
                Ok(_) if other.silence <= timeout => {
                    is_over = false;
                    return true;
                }
                Ok(_) => format!("rank {} has been silent for {timeout:?} (WOOTZ_TIMEOUT)", other.rank),
                Err(why) => format!("rank {} cannot be reached: {why}", other.rank),
            };
            peers.fail(reason);
            false
        });
        if is_over || !beat.reason.is_empty() {
            link.get().inspect(|link| link.close());
        }
        if is_over {
            return living.len() + 1 == peers.mpi.size;
        }
        std::thread::sleep(if beat.calls.is_some() { TICK / 8 } else { TICK });
    }
}
