//! Where a compiled function's time goes.

use std::fmt;
use std::time::Duration;

use hashlink::LinkedHashMap;
use serde_json::json;

use crate::KernelSummary;

/// The device's time for each kernel of one call, from [`Compiled::profile`](crate::Compiled::profile).
///
/// It prints as a table with the costliest first, in which kernels that do the same on the same shapes share a row.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Profile {
    /// The kernels, in the order that they ran.
    pub kernels: Vec<(KernelSummary, Duration)>,
}

impl Profile {
    /// The time of all the kernels.
    pub fn total(&self) -> Duration {
        self.kernels.iter().map(|(_, time)| time).sum()
    }

    /// The same as a Chrome trace, which Perfetto opens too.
    pub fn to_chrome_trace(&self) -> String {
        let mut end = 0.0;
        let event = |(kernel, time): &(KernelSummary, Duration)| {
            let (start, length) = (end, time.as_secs_f64() * 1e6);
            end += length;
            let details = json!({ "does": kernel.fused, "reads": kernel.reads, "writes": kernel.writes });
            json!({ "name": kernel.name, "ph": "X", "pid": 0, "tid": 0, "ts": start, "dur": length, "args": details })
        };
        json!({ "traceEvents": self.kernels.iter().map(event).collect::<Vec<_>>() }).to_string()
    }
}

impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut rows = LinkedHashMap::<_, (Duration, usize)>::new();
        for (kernel, time) in &self.kernels {
            let key = (kernel.name, shapes(&kernel.reads), shapes(&kernel.writes), kernel.fused.first());
            let row = rows.entry(key).or_insert_with(Default::default);
            *row = (row.0 + *time, row.1 + 1);
        }
        let (mut rows, total) = (Vec::from_iter(rows), self.total());
        rows.sort_by_key(|(_, (time, _))| std::cmp::Reverse(*time));
        writeln!(f, "      time  share  calls  kernel")?;
        for ((name, reads, writes, first), (time, calls)) in rows {
            let share = 100.0 * time.div_duration_f64(total);
            write!(f, "{time:>10.1?} {share:5.1}% {calls:6}  {name} {reads} -> {writes}")?;
            first.iter().try_for_each(|call| write!(f, ", with {call}"))?;
            writeln!(f)?;
        }
        write!(f, "{total:>10.1?} in {} kernels", self.kernels.len())
    }
}

/// The types and shapes of the first few arrays, without their places.
fn shapes(arrays: &[String]) -> String {
    const SHOWN: usize = 4;
    let shapes = arrays.iter().take(SHOWN).filter_map(|array| array.split_inclusive(']').next());
    shapes.chain((arrays.len() > SHOWN).then_some("…")).collect::<Vec<_>>().join(" ")
}
