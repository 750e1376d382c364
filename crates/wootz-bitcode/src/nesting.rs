//! The check that lets everything else recurse over types and constants.

/// How deep types, and constants, may nest.
pub const MAX_NESTING: usize = 64;

/// Orders `count` items so that each comes after its parts, which `parts` gives by index.
/// Gives `None` if an item contains itself or nests deeper than [`MAX_NESTING`].
pub(crate) fn parts_first(count: usize, parts: impl Fn(usize) -> Vec<usize>) -> Option<Vec<usize>> {
    let mut walk = Walk { parts, heights: vec![0; count], order: Vec::with_capacity(count) };
    for item in 0..count {
        walk.height(item, MAX_NESTING)?;
    }
    Some(walk.order)
}

struct Walk<F> {
    parts: F,
    /// Zero until the item is finished.
    heights: Vec<usize>,
    order: Vec<usize>,
}

impl<F: Fn(usize) -> Vec<usize>> Walk<F> {
    /// A cycle needs no test of its own: going round it uses up `room`.
    fn height(&mut self, item: usize, room: usize) -> Option<usize> {
        if self.heights[item] == 0 {
            let inner = room.checked_sub(1)?;
            let mut tallest = 0;
            for part in (self.parts)(item) {
                tallest = tallest.max(self.height(part, inner)?);
            }
            self.heights[item] = tallest + 1;
            self.order.push(item);
        }
        Some(self.heights[item]).filter(|&height| height <= room)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parts_come_first_and_cycles_and_long_chains_are_refused() {
        assert_eq!(parts_first(3, |i| if i == 0 { vec![2, 1, 2] } else { vec![] }), Some(vec![2, 1, 0]));
        assert_eq!(parts_first(2, |i| vec![1 - i]), None);
        let chain = |count| parts_first(count, |i| i.checked_sub(1).into_iter().collect());
        assert!(chain(MAX_NESTING).is_some());
        assert_eq!(chain(MAX_NESTING + 1), None);
    }
}
