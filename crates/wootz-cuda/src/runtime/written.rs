//! The memory that the launches of a graph have written so far.

use std::collections::BTreeMap;
use std::ops::Range;

/// A load brings its neighbours into a multiprocessor's cache, so ranges are widened to whole lines.
const LINE_BYTES: u64 = 128;

/// The start of each range by its end. No two ranges touch.
#[derive(Default)]
pub(super) struct Written(BTreeMap<u64, u64>);

impl Written {
    pub fn add(&mut self, range: Range<u64>) {
        let (mut start, mut end) =
            (range.start - range.start % LINE_BYTES, range.end.next_multiple_of(LINE_BYTES));
        while let Some((&to, &from)) = self.0.range(start..).next().filter(|(_, from)| **from <= end) {
            (start, end) = (start.min(from), end.max(to));
            self.0.remove(&to);
        }
        self.0.insert(end, start);
    }

    pub fn meets(&self, range: Range<u64>) -> bool {
        self.0.range(range.start + 1..).next().is_some_and(|(_, &from)| from < range.end)
    }
}

#[test]
fn a_range_meets_the_lines_that_were_written() {
    let mut written = Written::default();
    [1000..1100, 130..140, 2048..2049, 1100..2000, 1500..1501]
        .into_iter()
        .for_each(|range| written.add(range));
    assert_eq!(Vec::from_iter(written.0.clone()), [(256, 128), (2176, 896)]);
    let met = [0..128, 0..129, 255..256, 256..896, 300..5000, 2176..2200].map(|range| written.meets(range));
    assert_eq!(met, [false, true, true, false, true, false]);
}
