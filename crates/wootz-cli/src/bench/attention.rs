//! Workloads of attention, which may have documents and a gradient.

use std::collections::HashMap;

use serde::Deserialize;
use wootz::{Array, Device, Operation, op};

use super::workload::Workload;
use super::{Row, inputs, seconds_per_call};
use crate::failure::{Failure, Result};
use crate::options::Attend;

/// The lengths of the documents that are packed along the tokens. They repeat until those are full.
#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a list of lengths, or the name of a built-in one")]
pub enum Documents {
    Lengths(Vec<u32>),
    Named(String),
}

impl Documents {
    pub fn lengths(self) -> std::result::Result<Vec<u32>, String> {
        let name = match self {
            Self::Lengths(lengths) if lengths.is_empty() || lengths.contains(&0) => {
                return Err("`documents` needs one or more lengths, each at least 1".into());
            }
            Self::Lengths(lengths) => return Ok(lengths),
            Self::Named(name) => name,
        };
        let mut lists: HashMap<String, Vec<u32>> =
            serde_json::from_str(include_str!("documents.json")).expect("it holds lists of lengths");
        lists.remove(&name).ok_or_else(|| {
            let mut known: Vec<_> = lists.into_keys().collect();
            known.sort();
            format!("the built-in documents are {}", known.join(", "))
        })
    }
}

pub fn measure<'a>(device: &Device, work: &'a Workload, attend: &Attend) -> Result<Row<'a>> {
    // Documents lie as a projection leaves them, with the heads of a token side by side.
    let array = |index: usize, seed| {
        let shape = &work.shapes[index];
        let mut order = Vec::from_iter(0..shape.len());
        if let (Some(_), [.., heads, tokens, _]) = (&work.documents, &mut order[..]) {
            std::mem::swap(heads, tokens);
        }
        let stored = Vec::from_iter(order.iter().map(|&axis| shape[axis]));
        let array = inputs::on(device, |device| inputs::random(device, work.dtype, &stored, seed))?;
        array.permute(&Vec::from_iter(order.iter().map(|&axis| axis as isize)))
    };
    let mut arrays = vec![array(0, 0)?, array(1, 1)?, array(2, 2)?];
    attend.operation(&arrays).output()?;
    let (&[.., queries, width], &[.., keys, _]) = (arrays[0].shape(), arrays[1].shape()) else {
        unreachable!("the call was checked")
    };

    let mut ranges = vec![[0, keys]; queries];
    if let Some(lengths) = &work.documents {
        if queries != keys {
            let message =
                format!("documents need as many queries as keys, but there are {queries} and {keys}");
            return Err(Failure::bad_input(message));
        }
        let (mut start, mut lengths) = (0, lengths.iter().cycle());
        while let Some(&length) = lengths.next().filter(|_| start < keys) {
            let end = keys.min(start + length as usize);
            ranges[start..end].fill([start, end]);
            start = end;
        }
        let sides = (0..2).flat_map(|side| ranges.iter().map(move |range| range[side] as i32));
        arrays.push(Array::from_slice(device, &[2, queries], &Vec::from_iter(sides))?);
    }
    let attention =
        || arrays.get(3).into_iter().fold(attend.operation(&arrays), |op, bounds| op.bounds(bounds));
    let dy = work.gradient.then(|| array(0, 3)).transpose()?;
    let seconds = seconds_per_call(device, || {
        let Some(dy) = &dy else { return Ok(attention().run().map(drop)?) };
        let (y, lse) = attention().run_with_lse()?;
        Ok(op::attention_grad(dy, attention(), &y, &lse).run().map(drop)?)
    })?;

    let seen = |(query, &[start, end]): (usize, &[usize; 2])| {
        let after = if attend.causal { (query + 1 + keys).saturating_sub(queries) } else { keys };
        end.min(after).saturating_sub(start.max(after.saturating_sub(attend.window.unwrap_or(keys))))
    };
    let pairs = ranges.iter().enumerate().map(seen).sum::<usize>() as f64;
    let rows = arrays[0].len().checked_div(queries * width).unwrap_or(0);
    // The forward pass has two products and moves four arrays. The gradient has five more, and moves eight.
    let (products, moves) = if work.gradient { (7.0, 6) } else { (2.0, 2) };
    let bytes = moves * (arrays[0].len() + arrays[1].len()) * work.dtype.size();
    Ok(Row::timed(&work.name, seconds, bytes, Some(products * pairs * (rows * width) as f64)))
}
