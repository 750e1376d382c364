//! Checked access to the regions of one threadgroup.

use std::ops::Range;
use std::sync::atomic::{AtomicU8, Ordering};

use super::lanes::{Lanes, Mask, lanes};
use super::launch::{Binding, Context};
use super::race::{Event, Finding, Intent, Order, Shadow, Stamp};
use super::taint::{MemoryTaints, Site};
use crate::ir::{Address, LANES, Line, RegionKind};

/// What variables hold until they are written: NaN in every floating-point type.
const POISON: u8 = 0xFF;

pub(super) struct Memory<'a> {
    launch: &'a Context<'a>,
    /// One for each of the program's regions, and then for each indirect binding.
    mappings: Vec<Mapping<'a>>,
    /// Constants, then threadgroup variables, then each thread variable for all threads.
    own: Vec<u8>,
    variables: Range<usize>,
    group: u64,
    order: Order,
    /// That of the threadgroup variables, by their positions in `own`.
    shadow: Shadow,
    pub taints: MemoryTaints,
    has_raced: bool,
}

/// Where a region is.
#[derive(Clone, Copy, Default)]
struct Mapping<'a> {
    /// A bound buffer. Without one, the region is in `own`.
    buffer: Option<&'a [AtomicU8]>,
    start: usize,
    /// The distance between the copies of consecutive threads.
    stride: usize,
    size: usize,
    /// How far the region starts past an aligned address.
    skew: usize,
    writable: bool,
    /// Whether accesses are checked for races. What is read-only, or belongs to one thread, can have none.
    is_watched: bool,
}

/// An access that is not allowed.
pub(super) struct Violation {
    site: Site,
    intent: Intent,
    /// Without one, the pointer is at fault.
    finding: Option<Finding>,
}

impl<'a> Memory<'a> {
    pub fn new(launch: &'a Context<'a>) -> Self {
        let Context { program, dispatch, checks, .. } = launch;
        let bound = |binding @ &Binding { bytes, offset, writable }: &Binding<'a>| Mapping {
            buffer: Some(bytes),
            size: bytes.len(),
            skew: offset % 8,
            writable,
            is_watched: checks.races && launch.may_change(binding),
            ..Mapping::default()
        };
        let (mut mappings, mut own) = (vec![Mapping::default(); program.regions.len()], Vec::new());
        for (mapping, region) in mappings.iter_mut().zip(&program.regions) {
            if let RegionKind::Constant { bytes, .. } = &region.kind {
                *mapping = Mapping { start: own.len(), size: bytes.len(), ..*mapping };
                own.extend_from_slice(bytes);
            }
        }
        let mut variables = own.len()..own.len();
        for (mapping, region) in mappings.iter_mut().zip(&program.regions) {
            let variable = Mapping { start: variables.end.next_multiple_of(8), writable: true, ..*mapping };
            match (dispatch.threadgroup_size(&region.kind), &region.kind) {
                (Some(size), _) => {
                    *mapping = Mapping { size, is_watched: checks.races, ..variable };
                    variables.end = variable.start + size;
                }
                (_, &RegionKind::Variable { size, .. }) => {
                    *mapping = Mapping { stride: size, size, ..variable };
                    variables.end = variable.start + size * dispatch.group_threads() as usize;
                }
                (_, &RegionKind::Buffer(argument)) => {
                    *mapping = launch.bindings[argument].as_ref().map(bound).unwrap_or_default();
                }
                _ => {}
            }
        }
        mappings.extend(launch.indirect.iter().map(|(_, binding)| bound(binding)));
        own.resize(variables.end, POISON);
        let order = Order::new((dispatch.group_threads() as usize).div_ceil(LANES), launch.is_serial);
        let (shadow, taints) = Default::default();
        Self { launch, mappings, own, variables, group: 0, order, shadow, taints, has_raced: false }
    }

    /// Forgets what the last threadgroup left.
    pub fn start_group(&mut self, group: u64) {
        self.own[self.variables.clone()].fill(POISON);
        self.order.start_group(group);
        self.shadow.clear();
        (self.group, self.taints, self.has_raced) = (group, MemoryTaints::default(), false);
    }

    /// Every thread has reached a barrier, or returned. A read of what nothing wrote is reported only now, as the
    /// write might yet have come, and then the race is the better report.
    pub fn barrier(&mut self) -> Result<(), String> {
        self.order.barrier();
        self.unwritten_read().map_or(Ok(()), Err)
    }

    fn unwritten_read(&self) -> Option<String> {
        let site = self.taints.fault()?;
        Some(self.describe(&Violation { site, intent: Intent::Load, finding: Some(Finding::Unwritten) }))
    }

    /// These lanes of a simdgroup have waited for one another.
    #[inline]
    pub fn simd_barrier(&mut self, simdgroup: usize, lanes: Mask) {
        self.order.simd_barrier(simdgroup, lanes);
    }

    /// What to report when a thread fails: a read of rubbish that came before is the likelier cause.
    pub fn cause_of(&self, failure: String) -> String {
        self.unwritten_read().filter(|_| !self.has_raced).unwrap_or(failure)
    }

    /// A plain load or store by a whole simdgroup, in the common case: all lanes are within one region, and there
    /// is nothing to remember. `each` gives a lane's new value from the old. Any other case is left to
    /// [`access`](Self::access), and gives false.
    #[inline(always)]
    pub fn access_quickly<const BYTES: usize>(
        &mut self,
        (first_thread, mask): (usize, Mask),
        pointers: &Lanes,
        intent: Intent,
        mut each: impl FnMut(usize, u64) -> u64,
    ) -> bool {
        let region = Address::unpack(pointers[mask.trailing_zeros() as usize % LANES]).region;
        let is_plain =
            |it: &&Mapping<'_>| !it.is_watched && it.size >= BYTES && (it.writable || !intent.writes());
        let Some(&Mapping { buffer, start, stride, size, skew, .. }) =
            self.mappings.get(region).filter(is_plain)
        else {
            return false;
        };
        let offset = |lane: usize| pointers[lane].wrapping_sub(Address::start_of(region));
        let is_bad = |lane| {
            (offset(lane) > (size - BYTES) as u64)
                | (offset(lane).wrapping_add(skew as u64) % BYTES as u64 != 0)
        };
        let any_bad = if mask == Mask::MAX {
            (0..LANES).fold(false, |any, lane| any | is_bad(lane))
        } else {
            lanes(mask).any(is_bad)
        };
        if any_bad || self.taints.is_active {
            return false;
        }
        let (own, start) = (&mut self.own[..], start + first_thread * stride);
        match buffer {
            None => lanes(mask).for_each(|lane| {
                let at = start + lane * stride + offset(lane) as usize;
                exchange::<BYTES>(&mut own[at..at + BYTES], intent, |old| each(lane, old));
            }),
            Some(buffer) => lanes(mask).for_each(|lane| {
                exchange_shared::<BYTES>(&buffer[offset(lane) as usize..], intent, |old| each(lane, old));
            }),
        }
        true
    }

    /// Gives what the memory holds, and if the intent is to write, replaces it with what `update` makes of that.
    #[inline(always)]
    pub fn access<const BYTES: usize>(
        &mut self,
        site: Site,
        intent: Intent,
        update: impl FnOnce(u64) -> u64,
    ) -> Result<u64, Violation> {
        let Address { region, offset } = Address::unpack(site.pointer);
        let is_allowed = |mapping: &&Mapping<'_>| {
            offset >= 0
                && offset as u64 + BYTES as u64 <= mapping.size as u64
                && (mapping.skew + offset as usize).is_multiple_of(BYTES)
                && (mapping.writable || !intent.writes())
        };
        let Some(mapping) = self.mappings.get(region).filter(is_allowed) else {
            return Err(Violation { site, intent, finding: None });
        };
        let start = mapping.start + site.thread * mapping.stride + offset as usize;
        let event = |address, changed| Event {
            address,
            bytes: BYTES,
            changed,
            intent,
            thread: site.thread,
            line: site.access.line,
            is_threadgroup: mapping.buffer.is_none(),
        };
        let (old, finding) = match mapping.buffer {
            None => {
                let (old, new) = exchange::<BYTES>(&mut self.own[start..], intent, update);
                let watch = || self.shadow.record(&event(start, old ^ new), &mut self.order);
                let finding = mapping.is_watched.then(watch).flatten();
                let is_unwritten = matches!(finding, Some(Finding::Unwritten));
                if is_unwritten || self.taints.is_active {
                    self.taints.variable(site, intent, start, is_unwritten);
                }
                (old, finding)
            }
            Some(buffer) if mapping.is_watched => {
                if self.taints.is_active && intent.writes() {
                    self.taints.buffer(site);
                }
                // Under the lock, the shadow sees accesses in the order in which the memory does.
                let address = buffer.as_ptr().addr() + start;
                let mut shadow = self.launch.device_shadow.lock(address);
                let (old, new) = exchange_shared::<BYTES>(&buffer[start..], intent, update);
                (old, shadow.record(&event(address, old ^ new), &mut self.order))
            }
            Some(buffer) => (exchange_shared::<BYTES>(&buffer[start..], intent, update).0, None),
        };
        if let Some(Finding::Race(_)) = finding {
            self.has_raced = true;
            return Err(Violation { site, intent, finding });
        }
        Ok(old)
    }

    #[cold]
    pub fn describe(&self, &Violation { site, intent, finding }: &Violation) -> String {
        let (Address { region, offset }, bytes) = (Address::unpack(site.pointer), site.access.bytes);
        let action = format!(
            "{}{} {} {bytes} byte{}",
            self.launch.thread_name(self.group, site.thread),
            self.at(site.access.line),
            if intent.writes() { "writes" } else { "reads" },
            if bytes == 1 { "" } else { "s" }
        );
        let Some(name) = self.name_of(region) else {
            return format!("{action} through a pointer that is null or belongs to no buffer or variable");
        };
        let Mapping { size, writable, .. } = self.mappings[region];
        let reason = match finding {
            Some(Finding::Race(earlier)) => self.race_with(earlier, site.thread),
            Some(Finding::Unwritten) => "which nothing has written, and the value is used".into(),
            None if intent.writes() && !writable => "which is read-only".into(),
            None if offset < 0 || offset as u64 + bytes as u64 > size as u64 => {
                format!("which is out of bounds: it has {size} bytes")
            }
            None => format!("whose address is not a multiple of {bytes}"),
        };
        format!("{action} at offset {offset} of {name}, {reason}")
    }

    fn name_of(&self, region: usize) -> Option<&str> {
        let regions = &self.launch.program.regions;
        match regions.get(region) {
            Some(region) => (!matches!(region.kind, RegionKind::Nothing)).then_some(&region.name),
            None => Some(self.launch.indirect.get(region - regions.len())?.0),
        }
    }

    fn at(&self, line: Line) -> String {
        self.launch.program.line(line).map(|line| format!(" at {line}")).unwrap_or_default()
    }

    fn race_with(&self, earlier: Stamp, thread: usize) -> String {
        let group = u64::from(earlier.group);
        let circumstance = if earlier.group != self.group as u32 {
            "in another threadgroup"
        } else if earlier.thread() / LANES == thread / LANES {
            "in the same simdgroup, with no barrier between them"
        } else {
            "with no barrier between them"
        };
        let (other, at) = (self.launch.thread_name(group, earlier.thread()), self.at(earlier.line));
        let did = if earlier.writes() { "writes" } else { "reads" };
        format!("which is a data race: {other}{at} {did} there {circumstance}")
    }
}

/// The old and the new value at the start of `memory`.
#[inline(always)]
fn exchange<const BYTES: usize>(
    memory: &mut [u8],
    intent: Intent,
    update: impl FnOnce(u64) -> u64,
) -> (u64, u64) {
    let mut bytes = [0; 8];
    bytes[..BYTES].copy_from_slice(&memory[..BYTES]);
    let old = u64::from_le_bytes(bytes);
    let new = update(old);
    if intent.writes() {
        memory[..BYTES].copy_from_slice(&new.to_le_bytes()[..BYTES]);
    }
    (old, new)
}

/// As [`exchange`], in memory that other host threads may be using.
#[inline(always)]
fn exchange_shared<const BYTES: usize>(
    memory: &[AtomicU8],
    intent: Intent,
    update: impl FnOnce(u64) -> u64,
) -> (u64, u64) {
    let cells = &memory[..BYTES];
    let old = cells.iter().rev().fold(0, |bits, cell| bits << 8 | u64::from(cell.load(Ordering::Relaxed)));
    let new = update(old);
    if intent.writes() {
        cells.iter().zip(new.to_le_bytes()).for_each(|(cell, byte)| cell.store(byte, Ordering::Relaxed));
    }
    (old, new)
}
