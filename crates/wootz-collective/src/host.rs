//! A call's operands as the host's memory: where they lie on the CPU, or copied from and to another device.
#![allow(unsafe_code)]

use std::mem::ManuallyDrop;
use std::ops::Range;

use bytemuck::{cast_slice, cast_slice_mut};
use wootz_backend::link::Transfer;
use wootz_queue::{Fault, FaultKind, Held};

use crate::mpi::Tag;
use crate::peers::{Pace, Peers, Wire};
use crate::transfer;

/// Some bytes of a buffer that a joint launch binds. They are used only during its turn.
pub struct Operand {
    pub buffer: Held,
    pub range: Range<usize>,
}

/// The destination and the source.
pub struct Operands {
    operands: [Operand; 2],
    is_in_place: bool,
    /// Present if the device's memory is not the host's. The source's is empty for a transfer in place.
    copies: Option<[Vec<u64>; 2]>,
}

impl Operands {
    /// Ones in the host's memory, which no other work touches until the turn has ended.
    pub fn direct(operands: [Operand; 2], is_in_place: bool) -> Self {
        Self { operands, is_in_place, copies: None }
    }

    /// Reads the source from its device.
    pub fn copied(operands: [Operand; 2], is_in_place: bool) -> Result<Self, Fault> {
        let room = |bytes: usize| {
            let exhausted =
                |()| Fault::new(FaultKind::OutOfMemory, format!("cannot allocate {bytes} bytes on the host"));
            bytemuck::allocation::try_zeroed_vec(bytes.div_ceil(8)).map_err(exhausted)
        };
        let [dst, src] = &operands;
        let mut copies = [room(dst.range.len())?, room(if is_in_place { 0 } else { src.range.len() })?];
        if !src.range.is_empty() {
            let into = &mut cast_slice_mut(&mut copies[usize::from(!is_in_place)])[..src.range.len()];
            src.buffer.memory().read(src.range.start, into)?;
        }
        Ok(Self { operands, is_in_place, copies: Some(copies) })
    }

    /// Does this rank's part of the call with this number, on which all have agreed.
    pub fn transfer(
        self,
        peers: &Peers,
        call: u64,
        transfer: &Transfer,
        staging: &mut Vec<u64>,
    ) -> Result<(), Fault> {
        let mut kept = ManuallyDrop::new((self, std::mem::take(staging)));
        let (Self { operands: [dst, src], is_in_place, copies }, lent) = &mut *kept;
        let (to, from): (&mut [u8], Option<&[u8]>) = match copies {
            Some([to, from]) => (
                &mut cast_slice_mut(to)[..dst.range.len()],
                (!*is_in_place).then(|| &cast_slice(from)[..src.range.len()]),
            ),
            // SAFETY: the buffers are held, the turn has begun, later work waits for its end, and the two are apart.
            None => unsafe { (&mut *dst.bytes(), (!*is_in_place).then(|| &*src.bytes())) },
        };
        // SAFETY: all the memory is leaked if an exchange fails, and what it holds is then spoiled.
        let wire = unsafe { Wire::new(peers, Tag::Worker, call, Pace::Eager) };
        transfer::run(&wire, transfer, from, to, lent)?;
        let (Self { operands: [dst, _], copies, .. }, lent) = ManuallyDrop::into_inner(kept);
        *staging = lent;
        match copies.filter(|_| !dst.range.is_empty()) {
            Some([to, _]) => dst.buffer.memory().write(dst.range.start, &cast_slice(&to)[..dst.range.len()]),
            None => Ok(()),
        }
    }
}

impl Operand {
    fn bytes(&self) -> *mut [u8] {
        let start =
            self.buffer.memory().address().expect("the host's memory has an address") + self.range.start;
        std::ptr::slice_from_raw_parts_mut(
            std::ptr::with_exposed_provenance_mut(start.max(1)),
            self.range.len(),
        )
    }
}
