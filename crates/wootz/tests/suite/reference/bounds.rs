//! Sequence bounds.

use wootz::DType;

use super::Expected;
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

pub fn bounds(ids: &Data, out: DType) -> Expected {
    let len = ids.shape[ids.shape.len() - 1];
    let id =
        |&bits: &u64| if ids.dtype.is_float() { data::real(ids.dtype, bits) as i128 } else { bits.into() };
    let ids: Vec<i128> = ids.bits.iter().map(id).collect();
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
    Expected::Bits(results)
}
