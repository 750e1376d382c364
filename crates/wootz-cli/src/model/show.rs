//! `wootz model show`.

use std::io::Write;
use std::path::PathBuf;

use indicatif::HumanBytes;

use crate::failure::Result;
use crate::print;

#[derive(clap::Args)]
pub struct Command {
    #[arg(value_name = "MODEL.onnx")]
    model: PathBuf,
}

impl Command {
    pub fn run(self) -> Result<()> {
        let summary = wootz::onnx::inspect(&self.model)?;
        let operators = summary.operators.iter().map(|(name, count)| format!("{name} × {count}"));
        let sections: [(_, Vec<_>); 4] = [
            ("inputs", summary.inputs.iter().map(ToString::to_string).collect()),
            ("outputs", summary.outputs.iter().map(ToString::to_string).collect()),
            ("operators", operators.collect()),
            ("unsupported", summary.unsupported),
        ];
        print::buffered(|out| {
            writeln!(out, "opset {}, with {} of tensors", summary.opset, HumanBytes(summary.stored_bytes))?;
            for (heading, lines) in sections.iter().filter(|(_, lines)| !lines.is_empty()) {
                writeln!(out, "{heading}:")?;
                lines.iter().try_for_each(|line| writeln!(out, "  {line}"))?;
            }
            Ok(())
        })
    }
}
