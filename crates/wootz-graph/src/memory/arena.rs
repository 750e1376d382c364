//! Packing buffers into one range of memory by their lifetimes.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use wootz_backend::SCRATCH_ALIGN;

/// The first and last nodes that use a buffer, and its size.
#[derive(Clone, Copy, Debug)]
pub struct Lifetime {
    pub first: usize,
    pub last: usize,
    pub bytes: usize,
}

/// Each buffer's offset, and the size of the whole. A buffer takes the smallest gap that holds it when it is born.
pub fn place(lifetimes: &[Option<Lifetime>]) -> (Vec<usize>, usize) {
    let mut events = Vec::new();
    for (buffer, lifetime) in
        lifetimes.iter().enumerate().filter_map(|(buffer, lifetime)| Some((buffer, (*lifetime)?)))
    {
        let bytes = Reverse(lifetime.bytes.max(1).next_multiple_of(SCRATCH_ALIGN));
        events.extend([(lifetime.first, false, bytes, buffer), (lifetime.last, true, bytes, buffer)]);
    }
    events.sort_unstable();
    let (mut offsets, mut gaps) = (vec![0; lifetimes.len()], Gaps::default());
    for (_, ends, Reverse(bytes), buffer) in events {
        if ends {
            gaps.give(offsets[buffer], bytes);
        } else {
            offsets[buffer] = gaps.take(bytes);
        }
    }
    (offsets, gaps.end)
}

#[derive(Default)]
struct Gaps {
    by_start: BTreeMap<usize, usize>,
    by_size: BTreeSet<(usize, usize)>,
    end: usize,
}

impl Gaps {
    fn take(&mut self, bytes: usize) -> usize {
        let last = self
            .by_start
            .last_key_value()
            .map(|(&start, &size)| (size, start))
            .filter(|(size, start)| start + size == self.end);
        let (size, start) =
            self.by_size.range((bytes, 0)..).next().copied().or(last).unwrap_or((0, self.end));
        self.remove(start);
        if size > bytes {
            self.insert(start + bytes, size - bytes);
        }
        self.end = self.end.max(start.saturating_add(bytes));
        start
    }

    fn give(&mut self, mut start: usize, mut bytes: usize) {
        bytes = bytes.saturating_add(self.remove(start.saturating_add(bytes)));
        if let Some((&before, _)) =
            self.by_start.range(..start).next_back().filter(|&(before, size)| before + size == start)
        {
            (start, bytes) = (before, bytes.saturating_add(self.remove(before)));
        }
        self.insert(start, bytes);
    }

    fn insert(&mut self, start: usize, size: usize) {
        self.by_start.insert(start, size);
        self.by_size.insert((size, start));
    }

    /// Gives the size of the gap at `start`, if there was one.
    fn remove(&mut self, start: usize) -> usize {
        self.by_start.remove(&start).inspect(|&size| _ = self.by_size.remove(&(size, start))).unwrap_or(0)
    }
}

#[test]
fn buffers_that_live_together_never_overlap_and_the_others_share() {
    let lifetime = |n: usize| Lifetime { first: n / 2, last: n / 2 + n * 7 % 5, bytes: 100 + n * 977 % 3000 };
    let lifetimes: Vec<_> = (0..300).map(lifetime).collect();
    let (offsets, bytes) = place(&lifetimes.iter().copied().map(Some).collect::<Vec<_>>());
    for (a, b) in (0..300).flat_map(|a| (0..a).map(move |b| (a, b))) {
        let together = lifetimes[a].first <= lifetimes[b].last;
        assert!(
            !together
                || offsets[a] + lifetimes[a].bytes <= offsets[b]
                || offsets[b] + lifetimes[b].bytes <= offsets[a]
        );
    }
    assert!(bytes < 12 * 3100, "{bytes}");
}
