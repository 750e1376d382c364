//! The end of a committed batch, and its report to the host.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use wootz_queue::{Fault, FaultKind, Fence, concrete};

use super::Gpu;
use super::buffer::WORD;
use super::gpu::Submission;
use crate::recipe::CUT_SHORT;

/// A report starts with a timestamp, goes on with the batch's status words, and ends with the count of marks.
pub(super) const STAMP_BYTES: usize = wgpu::QUERY_SIZE as usize;

pub(super) struct BatchFence {
    gpu: Arc<Gpu>,
    /// The batch's last submission, with the buffer that the report arrives in.
    submitted: Result<(Submission, Option<wgpu::Buffer>), Fault>,
    /// For each status word, the slot of its launch.
    reporters: Vec<usize>,
    report: OnceLock<Result<Report, Fault>>,
}

#[derive(Default)]
struct Report {
    /// The device's clock at the end of the batch; zero if it was not read.
    ticks: u64,
    spoilt_slots: Vec<usize>,
}

impl BatchFence {
    pub fn new(
        gpu: &Arc<Gpu>,
        submitted: Result<(Submission, Option<wgpu::Buffer>), Fault>,
        reporters: Vec<usize>,
    ) -> Self {
        Self { gpu: Arc::clone(gpu), submitted, reporters, report: OnceLock::new() }
    }

    fn report(&self) -> Result<&Report, Fault> {
        let fetch = || match self.submitted.as_ref().map_err(Fault::clone)? {
            (submission, Some(buffer)) => self.gpu.inspect(*submission, buffer, |bytes| self.parse(bytes))?,
            (submission, None) => self.gpu.wait(*submission).map(|()| Report::default()),
        };
        self.report.get_or_init(fetch).as_ref().map_err(Fault::clone)
    }

    fn parse(&self, bytes: &[u8]) -> Result<Report, Fault> {
        let (stamp, words) = bytes.split_at(STAMP_BYTES);
        let statuses = words.chunks(WORD).map(bytemuck::pod_read_unaligned::<u32>);
        if statuses.clone().any(|status| status == CUT_SHORT) {
            let message = "a kernel took more steps than this software adapter allows, and was cut short";
            return Err(Fault::new(FaultKind::Launch, message));
        }
        let spoilt = statuses.zip(&self.reporters).filter(|(status, _)| *status != 0);
        Ok(Report {
            ticks: bytemuck::pod_read_unaligned(stamp),
            spoilt_slots: spoilt.map(|(_, slot)| *slot).collect(),
        })
    }
}

impl Fence for BatchFence {
    fn is_done(&self) -> bool {
        self.report.get().is_some()
            || self.submitted.as_ref().map_or(true, |(submission, _)| self.gpu.is_done(*submission))
    }

    fn wait(&self) -> Result<Vec<usize>, Fault> {
        Ok(self.report()?.spoilt_slots.clone())
    }

    fn since(&self, earlier: &dyn Fence) -> Result<Duration, Fault> {
        let (start, end) = (concrete::<Self>(earlier).report()?.ticks, self.report()?.ticks);
        if start == 0 || end == 0 {
            return Err(Fault::new(FaultKind::Unsupported, "this adapter gives no timestamps"));
        }
        let nanoseconds = end.saturating_sub(start) as f64 * f64::from(self.gpu.queue.get_timestamp_period());
        Ok(Duration::from_nanos(nanoseconds as u64))
    }
}
