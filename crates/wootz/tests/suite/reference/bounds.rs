//! Sequence bounds.

use wootz::DType;

use crate::harness::case::Operand;
use crate::harness::data::{self, Data};

pub fn shape(ids: &Operand, out: DType) -> Option<Vec<usize>> {
    let allowed = |dtype| matches!(dtype, DType::I32 | DType::I64 | DType::F32);
    match ids.shape[..] {
        _ if !allowed(ids.dtype) || !allowed(out) => None,
        [len] => Some(vec![2, len]),
        [rows, len] => Some(vec![rows, 2, len]),
        _ => None,
    }
}

/// The bits of the bounds, or `None` if an id is not allowed.
pub fn of(ids: &Data, out: DType) -> Option<Vec<u64>> {
    let len = ids.shape[ids.shape.len() - 1];
    let id = |&bits: &u64| match data::real(ids.dtype, bits) {
        id if id < 0.0 || id.fract() != 0.0 => None,
        id if ids.dtype.is_float() => Some(id as u128),
        _ => Some(bits.into()),
    };
    let ids = ids.bits.iter().map(id).collect::<Option<Vec<_>>>()?;
    let mut results = Vec::new();
    for row in ids.chunks(len.max(1)) {
        let (mut starts, mut ends) = (Vec::new(), Vec::new());
        for run in row.chunk_by(|a, b| a == b) {
            let (start, end) = (starts.len(), starts.len() + run.len());
            let bounds = if run[0] == 0 { [len as f64, -1.0] } else { [start as f64, end as f64] };
            starts.resize(end, data::encode(out, bounds[0]));
            ends.resize(end, data::encode(out, bounds[1]));
        }
        results.extend(starts.into_iter().chain(ends));
    }
    Some(results)
}
