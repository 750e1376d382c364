//! Checked access to the regions of one threadgroup.

use std::ops::Range;
use std::sync::atomic::{AtomicU8, Ordering};

use super::{Binding, Execution};
use crate::ir::{Address, Program, RegionKind};

/// What variables hold until they are written: NaN in every floating-point type.
const POISON: u8 = 0xFF;

pub(super) struct Memory<'a> {
    places: Vec<Place<'a>>,
    /// Constants, then threadgroup variables, then each thread variable for all threads.
    own: Vec<u8>,
    variables: Range<usize>,
}

#[derive(Clone, Copy, Default)]
struct Place<'a> {
    /// A bound buffer. Without one, the region is in `own`.
    buffer: Option<&'a [AtomicU8]>,
    start: usize,
    /// The distance between the copies of consecutive threads.
    stride: usize,
    size: usize,
    /// How far the region starts past an aligned address.
    skew: usize,
    writable: bool,
}

/// An access that is not allowed.
pub(super) struct BadAccess {
    pointer: u64,
    bytes: usize,
    writes: bool,
}

impl<'a> Memory<'a> {
    pub fn new(launch: &Execution<'a>) -> Self {
        let regions = &launch.program.regions;
        let (mut places, mut own) = (vec![Place::default(); regions.len()], Vec::new());
        for (place, region) in places.iter_mut().zip(regions) {
            if let RegionKind::Constant { bytes, .. } = &region.kind {
                *place = Place { start: own.len(), size: bytes.len(), ..*place };
                own.extend_from_slice(bytes);
            }
        }
        let mut variables = own.len()..own.len();
        for (place, region) in places.iter_mut().zip(regions) {
            let start = variables.end;
            match (launch.dispatch.threadgroup_size(&region.kind), &region.kind) {
                (Some(size), _) => {
                    *place = Place { start, size, writable: true, ..*place };
                    variables.end += size;
                }
                (_, &RegionKind::Variable { size, .. }) => {
                    *place = Place { start, stride: size, size, writable: true, ..*place };
                    variables.end += size * launch.dispatch.group_threads() as usize;
                }
                (_, &RegionKind::Buffer(argument)) => {
                    if let Some(Binding { bytes, offset, writable }) = launch.bindings[argument] {
                        *place = Place {
                            buffer: Some(bytes),
                            size: bytes.len(),
                            skew: offset % 8,
                            writable,
                            ..*place
                        };
                    }
                }
                _ => {}
            }
        }
        own.resize(variables.end, POISON);
        Self { places, own, variables }
    }

    /// Forgets what the last threadgroup left.
    pub fn reset(&mut self) {
        self.own[self.variables.clone()].fill(POISON);
    }

    /// The region of an access, and where in its storage the access starts.
    #[inline(always)]
    fn locate(
        &self,
        pointer: u64,
        bytes: usize,
        writes: bool,
        thread: usize,
    ) -> Result<(&Place<'a>, usize), BadAccess> {
        let Address { region, offset } = Address::unpack(pointer);
        match self.places.get(region) {
            Some(place)
                if offset >= 0
                    && offset as u64 + bytes as u64 <= place.size as u64
                    && (place.skew + offset as usize).is_multiple_of(bytes)
                    && (place.writable || !writes) =>
            {
                Ok((place, place.start + thread * place.stride + offset as usize))
            }
            _ => Err(BadAccess { pointer, bytes, writes }),
        }
    }

    #[inline(always)]
    pub fn load<const BYTES: usize>(&self, pointer: u64, thread: usize) -> Result<u64, BadAccess> {
        let (place, start) = self.locate(pointer, BYTES, false, thread)?;
        let Some(buffer) = place.buffer else {
            let mut bytes = [0; 8];
            bytes[..BYTES].copy_from_slice(&self.own[start..start + BYTES]);
            return Ok(u64::from_le_bytes(bytes));
        };
        let cells = buffer[start..start + BYTES].iter().rev();
        Ok(cells.fold(0, |bits, cell| bits << 8 | u64::from(cell.load(Ordering::Relaxed))))
    }

    #[inline(always)]
    pub fn store<const BYTES: usize>(
        &mut self,
        pointer: u64,
        thread: usize,
        value: u64,
    ) -> Result<(), BadAccess> {
        let ((place, start), bytes) = (self.locate(pointer, BYTES, true, thread)?, value.to_le_bytes());
        match place.buffer {
            None => self.own[start..start + BYTES].copy_from_slice(&bytes[..BYTES]),
            Some(buffer) => {
                buffer[start..start + BYTES]
                    .iter()
                    .zip(bytes)
                    .for_each(|(cell, byte)| cell.store(byte, Ordering::Relaxed));
            }
        }
        Ok(())
    }

    /// What the thread did, to follow its name in a sentence.
    #[cold]
    pub fn describe(&self, program: &Program, access: &BadAccess) -> String {
        let BadAccess { pointer, bytes, writes } = *access;
        let Address { region, offset } = Address::unpack(pointer);
        let action = format!(
            "{} {bytes} byte{}",
            if writes { "writes" } else { "reads" },
            if bytes == 1 { "" } else { "s" }
        );
        let Some(named) =
            program.regions.get(region).filter(|region| !matches!(region.kind, RegionKind::Nothing))
        else {
            return format!("{action} through a pointer that is null or belongs to no buffer or variable");
        };
        let Place { size, writable, .. } = self.places[region];
        let reason = if writes && !writable {
            "which is read-only".into()
        } else if offset < 0 || offset as u64 + bytes as u64 > size as u64 {
            format!("which is out of bounds: it has {size} bytes")
        } else {
            format!("whose address is not a multiple of {bytes}")
        };
        format!("{action} at offset {offset} of {}, {reason}", named.name)
    }
}
