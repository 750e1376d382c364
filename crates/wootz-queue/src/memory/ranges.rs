//! The table of the addresses that other libraries can reach.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Weak};

use super::Tracked;

/// Who tracks each shared address. Buffers that overlap find the same one here, so their uses are ordered.
#[derive(Default)]
pub(crate) struct Ranges(BTreeMap<usize, (usize, Weak<Tracked>)>);

impl Ranges {
    /// Gives `own` the parts of `range` that nobody tracks, and returns those who track the rest.
    pub fn enter(&mut self, range: Range<usize>, own: &Arc<Tracked>) -> Vec<Arc<Tracked>> {
        let (mut peers, mut start) = (Vec::new(), range.start);
        for (taken, tracked) in self.overlapping(&range) {
            let Some(peer) = tracked.upgrade() else {
                self.0.remove(&taken.start);
                continue;
            };
            if start < taken.start {
                self.0.insert(start, (taken.start, Arc::downgrade(own)));
            }
            start = taken.end;
            peers.push(peer);
        }
        if start < range.end {
            self.0.insert(start, (range.end, Arc::downgrade(own)));
        }
        peers
    }

    /// Forgets those in `range` that have been dropped.
    pub fn sweep(&mut self, range: &Range<usize>) {
        for (taken, _) in self.overlapping(range).iter().filter(|(_, tracked)| tracked.strong_count() == 0) {
            self.0.remove(&taken.start);
        }
    }

    fn overlapping(&self, range: &Range<usize>) -> Vec<(Range<usize>, Weak<Tracked>)> {
        let below = self.0.range(..range.end).rev().take_while(|(_, (end, _))| *end > range.start);
        let mut found: Vec<_> =
            below.map(|(&start, (end, tracked))| (start..*end, tracked.clone())).collect();
        found.reverse();
        found
    }
}
