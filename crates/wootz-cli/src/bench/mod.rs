//! `wootz bench`: times operations through the public API.

mod attention;
pub mod inputs;
mod workload;

use std::path::PathBuf;
use std::time::Instant;

use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;
use wootz::{Array, Device, DeviceKind};
use wootz_file::excerpt;

use self::workload::{Size, Workload};
use crate::device::DeviceArg;
use crate::failure::{Failure, Result, Status};
use crate::print;
use crate::request::Request;

#[derive(clap::Args)]
pub struct Command {
    /// A JSON list of workloads [default: a built-in set]
    #[arg(value_name = "WORKLOADS.json")]
    workloads: Option<PathBuf>,
    /// Time only the workloads whose names contain one of these
    #[arg(long, value_name = "TEXT,…", value_delimiter = ',')]
    only: Vec<String>,
    /// Which built-in set [default: large on CUDA, else small]
    #[arg(long, conflicts_with = "workloads")]
    size: Option<Size>,
    /// Print JSON instead of a table
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    device: DeviceArg,
}

/// The most workloads that a message lists.
const SHOWN_NAMES: usize = 64;

#[derive(Serialize)]
struct Row<'a> {
    name: &'a str,
    microseconds: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    gigabytes_per_second: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    gigaflops: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
}

impl<'a> Row<'a> {
    fn timed(name: &'a str, seconds: f64, bytes: usize, multiplications: Option<f64>) -> Self {
        Self {
            name,
            microseconds: Some(seconds * 1e6),
            gigabytes_per_second: Some(bytes as f64 / seconds / 1e9),
            gigaflops: multiplications.map(|count| 2.0 * count / seconds / 1e9),
            error: None,
        }
    }
}

impl Command {
    pub fn run(self) -> Result<()> {
        let from_file = self.workloads.as_deref().map(workload::read).transpose()?;
        let device = self.device.open()?;
        let size =
            self.size.unwrap_or(if device.kind() == DeviceKind::Cuda { Size::Large } else { Size::Small });
        let workloads = self.pick(from_file.map_or_else(|| workload::built_in(size), Ok)?)?;

        let width = workloads.iter().map(|work| excerpt(&work.name).chars().count()).fold(8, usize::max);
        if !self.json {
            print::line(format!(
                "{:width$} {:>5} {:>12} {:>9} {:>9}  inputs",
                "workload", "type", "µs", "GB/s", "GFLOP/s"
            ))?;
        }
        // It draws only on a terminal, and only between timings.
        let style = ProgressStyle::with_template("{bar:30} {pos}/{len} {msg}").expect("a valid template");
        let progress = ProgressBar::new(workloads.len() as u64).with_style(style);
        let (mut rows, mut failures) = (Vec::new(), Vec::new());
        for work in &workloads {
            progress.set_message(excerpt(&work.name).into_owned());
            let row = measure(&device, work).unwrap_or_else(|failure| {
                let error = Some(failure.message.clone());
                // The built-in sets are the same for every device, so one may well decline a part.
                if failure.status != Status::Declined || self.workloads.is_some() || !self.only.is_empty() {
                    failures.push(Failure::new(
                        failure.status,
                        format!("{}: {}", excerpt(&work.name), failure.message),
                    ));
                }
                Row {
                    name: &work.name,
                    microseconds: None,
                    gigabytes_per_second: None,
                    gigaflops: None,
                    error,
                }
            });
            if !self.json {
                progress.suspend(|| print::line(table_line(work, &row, width)))?;
            }
            rows.push(row);
            progress.inc(1);
        }
        progress.finish_and_clear();
        if self.json {
            print::line(serde_json::to_string_pretty(&rows).expect("rows are plain data"))?;
        }
        failures.into_iter().min_by_key(|failure| failure.status as u8).map_or(Ok(()), Err)
    }

    fn pick(&self, mut workloads: Vec<Workload>) -> Result<Vec<Workload>> {
        let names: Vec<_> = workloads.iter().map(|work| &work.name[..]).collect();
        if let Some(text) = self.only.iter().find(|text| !names.iter().any(|name| name.contains(*text))) {
            return Err(Failure::bad_input(format!(
                "no workload has `{text}` in its name: {}",
                names.iter().take(SHOWN_NAMES).map(|name| excerpt(name)).collect::<Vec<_>>().join(", ")
            )));
        }
        workloads
            .retain(|work| self.only.is_empty() || self.only.iter().any(|text| work.name.contains(text)));
        Ok(workloads)
    }
}

fn table_line(work: &Workload, row: &Row<'_>, width: usize) -> String {
    let figure =
        |value: Option<f64>, digits: usize| value.map_or("-".into(), |value| format!("{value:.digits$}"));
    let shape = |shape: &Vec<usize>| shape.iter().map(usize::to_string).collect::<Vec<_>>().join("×");
    format!(
        "{:width$} {:>5} {:>12} {:>9} {:>9}  {}",
        excerpt(row.name),
        work.dtype.name(),
        figure(row.microseconds, 2),
        figure(row.gigabytes_per_second, 1),
        figure(row.gigaflops, 0),
        row.error.clone().unwrap_or_else(|| work.shapes.iter().map(shape).collect::<Vec<_>>().join(", ")),
    )
}

fn measure<'a>(device: &Device, work: &'a Workload) -> Result<Row<'a>> {
    let Workload { name, dtype, shapes, request, .. } = work;
    if let Request::Attention { attend, .. } = request {
        return attention::measure(device, work, attend);
    }
    let make =
        if let Request::SequenceBounds { .. } = request { inputs::segment_ids } else { inputs::random };
    let input = |dtype, shape: &[usize], seed| inputs::on(device, |device| make(device, dtype, shape, seed));
    let (shapes, addend) = shapes.split_at(request.inputs().len());
    let arrays = shapes.iter().zip(0..).map(|(shape, seed)| input(*dtype, shape, seed));
    let arrays = arrays.collect::<wootz::Result<Vec<_>>>()?;
    let result = match request.addend()? {
        Some(_) => input(request.operation(&arrays).output()?.0, &addend[0], 2)?,
        None => request.operation(&arrays).run()?,
    };
    let seconds = seconds_per_call(device, || Ok(result.assign(&*request.operation(&arrays))?))?;

    let read = if let Request::MeanpoolGrad { .. } = request { &arrays[..1] } else { &arrays[..] };
    let bytes: usize = read.iter().chain([&result]).map(|array| array.len() * array.dtype().size()).sum();
    Ok(Row::timed(name, seconds, bytes, multiplications(request, &arrays, &result)))
}

/// How many products a matrix product or convolution has when it is computed directly.
fn multiplications(request: &Request, inputs: &[Array], result: &Array) -> Option<f64> {
    // Each element of `each` takes one product for each element in a row of `rows`.
    let (each, rows, count) = match request {
        Request::Matmul { .. } => {
            let [.., m, _] = result.shape() else { return None };
            let [.., rows, columns] = inputs[0].shape() else { return None };
            (result, rows * columns, *m)
        }
        Request::Conv { .. } => (result, inputs[1].len(), inputs[1].shape()[0]),
        Request::ConvDataGrad { .. } => (&inputs[0], inputs[1].len(), inputs[1].shape()[0]),
        Request::ConvFilterGrad { .. } => (&inputs[1], result.len(), result.shape()[0]),
        _ => return None,
    };
    Some(each.len() as f64 * rows.checked_div(count)? as f64)
}

/// Warms up, then takes the median of five runs of about 30 ms, each a series of queued calls and one wait.
pub fn seconds_per_call(device: &Device, call: impl Fn() -> Result<()>) -> Result<f64> {
    let run = |calls: usize| -> Result<f64> {
        let start = Instant::now();
        (0..calls).try_for_each(|_| call())?;
        device.synchronize()?;
        Ok(start.elapsed().as_secs_f64() / calls as f64)
    };
    run(1)?;
    // A CUDA context keeps its card's clocks up. Other devices come out of idling only under load.
    let warming = Instant::now();
    let mut once = run(1)?;
    while device.kind() != DeviceKind::Cuda && warming.elapsed().as_secs_f64() < 0.3 {
        once = run(((0.01 / once) as usize).clamp(1, 2000))?;
    }
    let calls = ((0.03 / once) as usize).clamp(1, 2000);
    let mut times = (0..if once < 0.3 { 5 } else { 1 }).map(|_| run(calls)).collect::<Result<Vec<_>>>()?;
    times.sort_by(f64::total_cmp);
    Ok(times[times.len() / 2])
}
