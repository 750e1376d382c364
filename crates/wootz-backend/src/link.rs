//! What processes send each other, and a device's own means of sending it.

use std::sync::Arc;

use wootz_queue::{Fault, Fence, Stream};

use crate::{DType, Region};

/// One rank's part in a collective, from a source to a destination. Both are cut into parts in the order of the ranks.
#[derive(Clone, Debug)]
pub enum Transfer {
    /// The sums of all the sources, which hold floats or integers of 8, 32 or 64 bits. It can run in place.
    AllReduce(DType),
    /// This rank's part of those sums.
    ReduceScatter(DType),
    /// All the sources.
    AllGather,
    /// The source of the rank with this number.
    Broadcast(usize),
    /// A part of each source.
    AllToAll {
        /// The bytes for each rank.
        sent: Vec<usize>,
        /// The bytes from each rank.
        received: Vec<usize>,
    },
}

/// Takes from each rank an address or a fault, and gives all of them the first fault, or else rank 0's address.
pub type Introduce<'a> = &'a dyn Fn(Result<Vec<u8>, Fault>) -> Result<Vec<u8>, Fault>;

/// A connection between one device in each process. Its transfers run in order, beside the device's streams.
pub trait Link: Send + Sync {
    /// Makes later transfers wait for what has been encoded on `stream`. It does not block.
    fn follow(&self, stream: &mut dyn Stream) -> Result<(), Fault>;

    /// Starts a transfer, and gives a fence for its end. It may block, so no lock of the queue's is held.
    ///
    /// # Errors
    /// The link cannot be used again.
    fn start(&self, transfer: &Transfer, src: Region<'_>, dst: Region<'_>) -> Result<Arc<dyn Fence>, Fault>;

    /// Makes what is encoded on `stream` from now on wait for the transfers so far. It does not block.
    fn precede(&self, stream: &mut dyn Stream) -> Result<(), Fault>;

    /// What has gone wrong with it in the background, if anything has.
    fn fault(&self) -> Option<Fault>;

    /// Ends it, with any transfers that are under way.
    fn close(&self);
}
