//! Workload files: a JSON list of named calls, whose options are the flags of `wootz run`.

use std::path::Path;

use clap::Parser;
use serde::Deserialize;
use serde_json::{Map, Value};
use wootz::DType;

use crate::call::Call;
use crate::failure::{Failure, Result};

pub struct Workload {
    pub name: String,
    pub dtype: DType,
    pub shapes: Vec<Vec<usize>>,
    pub call: Call,
}

/// The built-in sets, which have the same kinds of work.
#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Size {
    /// Arrays of up to 64 MiB
    Small,
    /// Arrays of up to 512 MiB
    Large,
}

pub fn built_in(size: Size) -> Result<Vec<Workload>> {
    let text = match size {
        Size::Small => include_str!("small.json"),
        Size::Large => include_str!("large.json"),
    };
    parse(text).map_err(Failure::bad_input)
}

pub fn read(path: &Path) -> Result<Vec<Workload>> {
    let text = std::fs::read_to_string(path).map_err(|cause| format!("cannot read it: {cause}"));
    text.and_then(|text| parse(&text))
        .map_err(|reason| Failure::bad_input(format!("{}: {reason}", path.display())))
}

#[derive(Deserialize)]
struct Entry {
    name: String,
    op: String,
    dtype: String,
    inputs: Vec<Vec<usize>>,
    #[serde(default)]
    options: Map<String, Value>,
}

#[derive(Parser)]
#[command(no_binary_name = true, disable_help_flag = true, disable_help_subcommand = true)]
struct Arguments {
    #[command(subcommand)]
    call: Call,
}

fn parse(text: &str) -> std::result::Result<Vec<Workload>, String> {
    let text = text.trim_start_matches('\u{feff}'); // the byte-order mark of Windows editors
    let entries: Vec<Entry> = serde_json::from_str(text).map_err(|cause| cause.to_string())?;
    let workload = |Entry { name, op, dtype, inputs: shapes, options }| {
        let blame = |reason: &str| format!("workload `{name}`: {reason}");
        let dtype = dtype.parse().map_err(|cause: wootz::Error| blame(&cause.to_string()))?;
        // The shapes stand in for the files, so that the number of inputs is checked as well.
        let files = shapes.iter().map(|shape| format!("{shape:?}"));
        let flags = options.iter().filter_map(|(key, value)| flag(key, value));
        let arguments =
            Arguments::try_parse_from([op].into_iter().chain(files).chain(flags)).map_err(|cause| {
                let text = cause.to_string();
                let first_paragraph: Vec<_> =
                    text.lines().take_while(|line| !line.is_empty()).map(str::trim).collect();
                blame(first_paragraph.join(" ").trim_start_matches("error: "))
            })?;
        Ok(Workload { name, dtype, shapes, call: arguments.call })
    };
    entries.into_iter().map(workload).collect()
}

fn flag(key: &str, value: &Value) -> Option<String> {
    let plain = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    match value {
        Value::Null | Value::Bool(false) => None,
        Value::Bool(true) => Some(format!("--{key}")),
        Value::Array(items) => {
            Some(format!("--{key}={}", items.iter().map(plain).collect::<Vec<_>>().join(",")))
        }
        _ => Some(format!("--{key}={}", plain(value))),
    }
}
