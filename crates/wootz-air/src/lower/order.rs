//! Puts a function's blocks in the order that the IR needs. Apple's own order often has a loop's exit first.

use wootz_bitcode::{BlockId, Body, Op};

use crate::error::{Error, Result};

const MAX_LOOP_DEPTH: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Visit {
    Block(BlockId),
    /// A block that starts a loop.
    Header(BlockId),
    /// The end of the loop with this header.
    Latch(BlockId),
}

/// The reachable blocks in a topological order in which each loop is contiguous.
pub(super) fn schedule(body: &Body) -> Result<Vec<Visit>> {
    let successors: Vec<_> = body.blocks.iter().map(|block| successors(&block[block.len() - 1].op)).collect();
    order(&successors)
}

fn successors(terminator: &Op) -> Vec<BlockId> {
    match terminator {
        Op::Jump(to) => vec![*to],
        Op::Branch { then, otherwise, .. } => vec![*then, *otherwise],
        Op::Switch { default, cases, .. } => cases.iter().map(|&(_, to)| to).chain([*default]).collect(),
        _ => Vec::new(),
    }
}

fn order(successors: &[Vec<BlockId>]) -> Result<Vec<Visit>> {
    let blocks = reverse_postorder(successors);
    // From here on a block is known by its rank in that order.
    let mut rank = vec![0; successors.len()];
    blocks.iter().enumerate().for_each(|(position, &block)| rank[block] = position);
    let mut predecessors = vec![Vec::new(); blocks.len()];
    for (from, &block) in blocks.iter().enumerate() {
        successors[block].iter().for_each(|&to| predecessors[rank[to]].push(from));
    }

    // Sorting by the headers around a block, outermost first, moves each whole loop to its header's place.
    let mut headers = vec![Vec::new(); blocks.len()];
    let mut visits = Vec::new();
    for (header, &block) in blocks.iter().enumerate() {
        let mut members: Vec<_> =
            predecessors[header].iter().copied().filter(|&from| from >= header).collect();
        let is_loop = !members.is_empty();
        if is_loop {
            headers[header].push(header);
            visits.push(([&headers[header][..], &[usize::MAX]].concat(), Visit::Latch(block)));
        }
        if headers[header].len() > MAX_LOOP_DEPTH {
            return Err(Error::unsupported(format_args!("nesting loops more than {MAX_LOOP_DEPTH} deep")));
        }
        while let Some(member) = members.pop() {
            if member < header {
                return Err(Error::unsupported("a loop with more than one entrance"));
            }
            if headers[member].last() != Some(&header) {
                headers[member].push(header);
                members.extend(&predecessors[member]);
            }
        }
        let visit = if is_loop { Visit::Header(block) } else { Visit::Block(block) };
        visits.push(([&headers[header][..], &[header]].concat(), visit));
    }
    visits.sort_unstable_by(|a, b| a.0.cmp(&b.0));
    Ok(visits.into_iter().map(|(_, visit)| visit).collect())
}

fn reverse_postorder(successors: &[Vec<BlockId>]) -> Vec<BlockId> {
    let mut seen = vec![false; successors.len()];
    seen[0] = true;
    let (mut order, mut stack) = (Vec::new(), vec![(0, successors[0].iter())]);
    while let Some((block, rest)) = stack.last_mut() {
        match rest.next_back() {
            Some(&next) if !std::mem::replace(&mut seen[next], true) => {
                stack.push((next, successors[next].iter()))
            }
            Some(_) => {}
            None => {
                order.push(*block);
                stack.pop();
            }
        }
    }
    order.reverse();
    order
}

#[cfg(test)]
mod tests {
    use super::Visit::*;
    use super::*;

    #[test]
    fn exits_follow_their_loops() {
        // 2 heads a loop that leaves for 1, and holds the loop of 3 alone. 5 is unreachable.
        let visits = order(&[vec![2], vec![], vec![1, 3], vec![4, 3], vec![2], vec![1]]).unwrap();
        assert_eq!(visits, [Block(0), Header(2), Header(3), Latch(3), Block(4), Latch(2), Block(1)]);
    }

    #[test]
    fn a_loop_with_two_entrances_is_declined() {
        let error = order(&[vec![1, 2], vec![2], vec![1]]).unwrap_err();
        assert_eq!(error.to_string(), "a loop with more than one entrance is not supported");
    }
}
