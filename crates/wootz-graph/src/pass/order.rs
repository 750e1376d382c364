//! An order of groups of nodes that stays valid as groups merge.
//!
//! It is the dynamic topological order of Pearce and Kelly (2006), with a bound on each search so that the whole
//! takes linear time. A search that reaches the bound only loses a merge.

use smallvec::SmallVec;

const MAX_EDGES_SEARCHED: usize = 512;

pub struct Order {
    /// A union-find forest. A group goes by the node at its root.
    parents: Vec<usize>,
    times: Vec<usize>,
    /// For each group, nodes of the groups that must come before it, and after it.
    edges: [Vec<SmallVec<[usize; 4]>>; 2],
}

const BEFORE: usize = 0;
const AFTER: usize = 1;

/// Two groups that can merge, with the groups between them that must move out of the way.
pub struct Merge {
    pub earlier: usize,
    pub later: usize,
    rising: Vec<usize>,
    sinking: Vec<usize>,
}

impl Order {
    /// `count` groups of one node, in their own order.
    pub fn new(count: usize) -> Self {
        Self {
            parents: (0..count).collect(),
            times: (0..count).collect(),
            edges: [(); 2].map(|()| vec![SmallVec::new(); count]),
        }
    }

    /// Keeps node `earlier` before node `later`, as it is now.
    pub fn keep(&mut self, earlier: usize, later: usize) {
        self.edges[BEFORE][later].push(earlier);
        self.edges[AFTER][earlier].push(later);
    }

    pub fn group(&self, mut node: usize) -> usize {
        while self.parents[node] != node {
            node = self.parents[node];
        }
        node
    }

    /// How to merge two groups, unless work lies on a path from one to the other.
    pub fn plan(&self, a: usize, b: usize) -> Option<Merge> {
        let (earlier, later) = if self.times[a] < self.times[b] { (a, b) } else { (b, a) };
        let sinking = self.between(earlier, later, AFTER)?;
        Some(Merge { earlier, later, rising: self.between(later, earlier, BEFORE)?, sinking })
    }

    /// The groups between `from` and `to` that `from` reaches in `direction`, in order; unless one of them reaches `to`.
    fn between(&self, from: usize, to: usize, direction: usize) -> Option<Vec<usize>> {
        let range = self.times[from].min(self.times[to])..self.times[from].max(self.times[to]);
        let (mut found, mut next, mut searched) = (vec![from], 0, 0);
        while let Some(&group) = found.get(next) {
            let edges = &self.edges[direction][group];
            (next, searched) =
                (next + 1, Some(searched + edges.len()).filter(|&edges| edges <= MAX_EDGES_SEARCHED)?);
            for neighbour in edges.iter().map(|&node| self.group(node)) {
                if neighbour == to && group != from {
                    return None;
                }
                if neighbour != to && range.contains(&self.times[neighbour]) && !found.contains(&neighbour) {
                    found.push(neighbour);
                }
            }
        }
        found.swap_remove(0);
        found.sort_by_key(|&group| self.times[group]);
        Some(found)
    }

    /// Carries out a merge. The whole goes by the earlier group's number.
    pub fn merge(&mut self, Merge { earlier, later, rising, sinking }: Merge) {
        let groups = [&rising[..], &[later, earlier], &sinking].concat();
        let mut times: Vec<_> = groups.iter().map(|&group| self.times[group]).collect();
        times.sort_unstable();
        groups.into_iter().zip(times).for_each(|(group, time)| self.times[group] = time);
        self.parents[later] = earlier;
        for direction in [BEFORE, AFTER] {
            let both = [earlier, later].map(|group| std::mem::take(&mut self.edges[direction][group]));
            let mut edges: SmallVec<_> = both
                .iter()
                .flatten()
                .map(|&node| self.group(node))
                .filter(|&group| group != earlier)
                .collect();
            edges.sort_unstable();
            edges.dedup();
            self.edges[direction][earlier] = edges;
        }
    }

    /// The groups, in order.
    pub fn groups(&self) -> Vec<usize> {
        let mut groups: Vec<_> = (0..self.parents.len()).filter(|&node| self.parents[node] == node).collect();
        groups.sort_by_key(|&group| self.times[group]);
        groups
    }
}
