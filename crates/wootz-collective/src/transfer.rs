//! Each transfer as messages, on the host's memory.
//!
//! One rank adds up each element, and tells the others. So all get the same bits, and each sends and receives
//! 2 (size − 1) / size of the data, which is the least that will do.

use std::ops::Range;

use bytemuck::cast_slice_mut;
use wootz_backend::DType;
use wootz_backend::link::Transfer;
use wootz_queue::Fault;

use crate::peers::Wire;
use crate::sum::sum;

/// What a rank receives before it adds, so that this is still in the cache.
const STAGED_BYTES: usize = 512 << 10;
/// With many ranks, the messages still have this many bytes.
const SHORTEST_PIECE: usize = 64 << 10;

/// Does this rank's part. With no `src`, that is `dst`. `staging` is given to the wire too.
pub fn run(
    wire: &Wire<'_>,
    transfer: &Transfer,
    src: Option<&[u8]>,
    dst: &mut [u8],
    staging: &mut Vec<u64>,
) -> Result<(), Fault> {
    let (rank, size) = (wire.peers.mpi.rank, wire.peers.mpi.size);
    let piece = (STAGED_BYTES / (size - 1)).next_multiple_of(SHORTEST_PIECE);
    let apart = || src.expect("only sums run in place");
    match *transfer {
        Transfer::AllReduce(dtype) => {
            dst.chunks_mut(piece * size).enumerate().try_for_each(|(index, block)| {
                let ranges = even_ranges(block.len(), dtype.size(), size);
                let src = src.map(|src| &src[index * piece * size..]);
                let mut parts = cut(block, ranges.iter().map(Range::len));
                let own = std::mem::take(&mut parts[rank]);
                let part = |other: usize| match src {
                    Some(src) => Some(&src[ranges[other].clone()]),
                    None => (other != rank).then_some(&*parts[other]),
                };
                reduce(wire, dtype, part, own, staging)?;
                parts[rank] = own;
                wire.share(parts, None)
            })
        }
        Transfer::ReduceScatter(dtype) => {
            let each = dst.len();
            dst.chunks_mut(piece).enumerate().try_for_each(|(index, own)| {
                let len = own.len();
                reduce(
                    wire,
                    dtype,
                    |other| Some(&apart()[other * each + index * piece..][..len]),
                    own,
                    staging,
                )
            })
        }
        Transfer::AllGather => {
            let mut parts = cut(dst, std::iter::repeat_n(apart().len(), size));
            parts[rank].copy_from_slice(apart());
            wire.share(parts, None)
        }
        Transfer::Broadcast(root) => {
            // The root hands each rank a part to pass on, and so sends the data about twice, however many there are.
            let ranges = even_ranges(dst.len(), 1, size);
            if rank == root {
                dst.copy_from_slice(apart());
                wire.exchange(wire.peers.others().map(|other| (other, &dst[ranges[other].clone()])), [])?;
            } else {
                wire.exchange([], [(root, &mut dst[ranges[rank].clone()])])?;
            }
            wire.share(cut(dst, ranges.iter().map(Range::len)), Some(root))
        }
        Transfer::AllToAll { ref sent, ref received } => {
            let mut rest = apart();
            let sent = Vec::from_iter(
                sent.iter().map(|&len| rest.split_off(..len).expect("the parts make the whole")),
            );
            let mut received = Vec::from_iter(cut(dst, received.iter().copied()).into_iter().enumerate());
            received.remove(rank).1.copy_from_slice(sent[rank]);
            wire.exchange(wire.peers.others().map(|other| (other, sent[other])), received)
        }
    }
}

/// Sends each other rank its `part`, and sets `own` to the sums of ours. A missing part is `own` itself.
fn reduce<'a>(
    wire: &Wire<'_>,
    dtype: DType,
    part: impl Fn(usize) -> Option<&'a [u8]>,
    own: &mut [u8],
    staging: &mut Vec<u64>,
) -> Result<(), Fault> {
    let (rank, size) = (wire.peers.mpi.rank, wire.peers.mpi.size);
    staging.resize(staging.len().max(((size - 1) * own.len()).div_ceil(8)), 0);
    let mut staged =
        cut(cast_slice_mut(staging), (0..size).map(|other| if other == rank { 0 } else { own.len() }));
    let sent = wire.peers.others().filter_map(|other| Some((other, part(other)?)));
    wire.exchange(sent, staged.iter_mut().map(|bytes| &mut **bytes).enumerate())?;
    let parts =
        Vec::from_iter((0..size).map(|other| if other == rank { part(rank) } else { Some(&*staged[other]) }));
    sum(dtype, &parts, own);
    Ok(())
}

/// `parts` ranges of whole elements, as equal as can be, that make up `bytes`.
fn even_ranges(bytes: usize, element: usize, parts: usize) -> Vec<Range<usize>> {
    let (each, more) = (bytes / element / parts, bytes / element % parts);
    let start = |part: usize| (part * each + part.min(more)) * element;
    (0..parts).map(|part| start(part)..start(part + 1)).collect()
}

fn cut(mut bytes: &mut [u8], lengths: impl Iterator<Item = usize>) -> Vec<&mut [u8]> {
    lengths.map(|len| bytes.split_off_mut(..len).expect("the parts fit the whole")).collect()
}
