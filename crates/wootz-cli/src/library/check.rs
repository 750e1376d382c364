//! `wootz lib check`: which kernels can run.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::Write;

use indicatif::{ProgressBar, ProgressStyle};
use rayon::prelude::*;
use serde_json::json;
use wootz::metal::Kernel;
use wootz_file::{excerpt, printable};
use wootz_metallib::{Function, FunctionType};

use super::input::LibraryArg;
use super::output::{counted, print_json};
use crate::failure::Result;
use crate::print;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    library: LibraryArg,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let library = self.library.open()?;
        let kernels: Vec<_> =
            library.functions.iter().filter(|it| it.function_type == FunctionType::KERNEL).collect();
        // It draws only on a terminal.
        let style = ProgressStyle::with_template("{bar:30} {pos}/{len} kernels, {eta} left")
            .expect("a valid template");
        let progress = ProgressBar::new(kernels.len() as u64).with_style(style);
        let verdicts = kernels.par_iter().map(|kernel| (&kernel.name, objection(kernel)));
        let verdicts: Vec<_> = verdicts.inspect(|_| progress.inc(1)).collect();
        progress.finish_and_clear();

        let mut counts = BTreeMap::<_, usize>::new();
        verdicts
            .iter()
            .filter_map(|(_, reason)| reason.as_ref())
            .for_each(|it| *counts.entry(it).or_default() += 1);
        let runnable = kernels.len() - counts.values().sum::<usize>();
        let mut counts = Vec::from_iter(counts);
        counts.sort_by_key(|&(_, count)| Reverse(count));
        if self.json {
            let kernels = verdicts
                .iter()
                .map(|(name, why)| json!({ "name": name, "runs": why.is_none(), "reason": why }));
            let reasons = counts.iter().map(|(reason, count)| json!({ "reason": reason, "count": count }));
            let (kernels, reasons) = (Vec::from_iter(kernels), Vec::from_iter(reasons));
            return print_json(&json!({ "runnable": runnable, "reasons": reasons, "kernels": kernels }));
        }
        print::buffered(|out| {
            for (name, reason) in &verdicts {
                match reason {
                    None => writeln!(out, "yes  {}", printable(name))?,
                    Some(reason) => writeln!(out, "no   {}: {}", printable(name), printable(reason))?,
                }
            }
            writeln!(out, "{runnable} of {} can run", counted(kernels.len(), "kernel"))?;
            counts.iter().try_for_each(|(reason, count)| writeln!(out, "{count:6}  {}", printable(reason)))
        })
    }
}

/// Why a kernel cannot run, without its name.
fn objection(function: &Function) -> Option<String> {
    let kernel = Kernel::from_module(function.module.bytes(), &function.name);
    let message = kernel.and_then(|kernel| kernel.check()).err()?.to_string();
    Some(message.strip_prefix(&format!("{}: ", excerpt(&function.name))).unwrap_or(&message).to_owned())
}
