//! Workload files: a JSON list of named calls, whose options are the flags of `wootz run`.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use clap::{CommandFactory, FromArgMatches, Parser};
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use wootz::DType;
use wootz_file::excerpt;

use super::attention::Documents;
use crate::failure::{Failure, Result};
use crate::request::Request;

pub struct Workload {
    pub name: String,
    pub dtype: DType,
    pub shapes: Vec<Vec<usize>>,
    pub request: Request,
    /// For attention: the lengths of the documents, and whether the gradient is timed too.
    pub documents: Option<Vec<u32>>,
    pub gradient: bool,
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
    let texts = match size {
        Size::Small => [include_str!("small.json"), include_str!("attention-small.json")],
        Size::Large => [include_str!("large.json"), include_str!("attention-large.json")],
    };
    let [operations, attention] = texts.map(|text| parse(text).map_err(Failure::bad_input));
    Ok(operations?.into_iter().chain(attention?).collect())
}

/// Room for thousands of workloads.
const MAX_BYTES: u64 = 1 << 20;

pub fn read(path: &Path) -> Result<Vec<Workload>> {
    let mut text = Vec::new();
    let workloads = match File::open(path).and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut text)) {
        Ok(bytes) if bytes as u64 > MAX_BYTES => Err(format!("it takes more than {MAX_BYTES} bytes")),
        Ok(_) => str::from_utf8(&text).map_err(|_| "it is not UTF-8 text".into()).and_then(parse),
        Err(cause) => Err(format!("cannot read it: {cause}")),
    };
    workloads.map_err(|reason| Failure::bad_input(format!("{}: {reason}", path.display())))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    name: String,
    op: String,
    dtype: String,
    inputs: Vec<Vec<usize>>,
    #[serde(default, deserialize_with = "members")]
    options: Vec<(String, Value)>,
    documents: Option<Documents>,
    #[serde(default)]
    gradient: bool,
}

/// An object's members. A map would keep only the last of those with the same name.
fn members<'de, D: Deserializer<'de>>(object: D) -> std::result::Result<Vec<(String, Value)>, D::Error> {
    struct Members;
    impl<'de> Visitor<'de> for Members {
        type Value = Vec<(String, Value)>;

        fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            f.write_str("an object of options")
        }

        fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> std::result::Result<Self::Value, A::Error> {
            std::iter::from_fn(|| map.next_entry().transpose()).collect()
        }
    }
    object.deserialize_map(Members)
}

#[derive(Parser)]
#[command(no_binary_name = true, disable_help_flag = true, disable_help_subcommand = true)]
struct Arguments {
    #[command(subcommand)]
    request: Request,
}

fn parse(text: &str) -> std::result::Result<Vec<Workload>, String> {
    let text = text.trim_start_matches('\u{feff}'); // the byte-order mark of Windows editors
    let entries: Vec<Entry> =
        serde_json::from_str(text).map_err(|cause| excerpt(&cause.to_string()).into_owned())?;
    let mut command = Arguments::command();
    let workload = |entry: Entry| {
        let blame = |reason: String| format!("workload `{}`: {reason}", excerpt(&entry.name));
        let dtype =
            entry.dtype.parse().map_err(|cause: wootz::Error| blame(excerpt(&cause.to_string()).into()))?;
        let request = entry.request(&mut command).map_err(blame)?;
        request.addend().map_err(|failure| blame(failure.message))?;
        match &request {
            Request::Attention { attend, .. } if attend.masks().next().is_some() => {
                return Err(blame("attention takes `documents` here, and no bounds or bias".into()));
            }
            Request::Attention { .. } => {}
            _ if entry.documents.is_some() || entry.gradient => {
                return Err(blame("only attention has `documents` and `gradient`".into()));
            }
            _ => {}
        }
        let documents = entry.documents.map(Documents::lengths).transpose().map_err(blame)?;
        Ok(Workload {
            name: entry.name,
            dtype,
            shapes: entry.inputs,
            request,
            documents,
            gradient: entry.gradient,
        })
    };
    entries.into_iter().map(workload).collect()
}

impl Entry {
    fn request(&self, command: &mut clap::Command) -> std::result::Result<Request, String> {
        let operation = command.find_subcommand(&self.op).ok_or_else(|| {
            let known: Vec<_> = command.get_subcommands().map(clap::Command::get_name).collect();
            format!("there is no op `{}`; the ops are {}", excerpt(&self.op), known.join(", "))
        })?;
        let mut words = vec![self.op.clone()];
        // The shapes stand in for the files, so that the number of inputs is checked as well.
        words.extend(self.inputs.iter().map(|shape| format!("{shape:?}")));
        for (index, (key, value)) in self.options.iter().enumerate() {
            if self.options[..index].iter().any(|(earlier, _)| earlier == key) {
                return Err(format!("the option `{key}` comes twice"));
            }
            words.extend(flag(operation, key, value)?);
        }
        let arguments =
            command.try_get_matches_from_mut(words).and_then(|found| Arguments::from_arg_matches(&found));
        arguments.map(|arguments| arguments.request).map_err(|cause| {
            let text = cause.to_string();
            let first_paragraph: Vec<_> =
                text.lines().take_while(|line| !line.is_empty()).map(str::trim).collect();
            excerpt(first_paragraph.join(" ").trim_start_matches("error: ")).into()
        })
    }
}

/// The word for an option, unless its value asks for the default.
fn flag(operation: &clap::Command, key: &str, value: &Value) -> std::result::Result<Option<String>, String> {
    let Some(argument) = operation.get_arguments().find(|argument| argument.get_long() == Some(key)) else {
        let known: Vec<_> = operation.get_arguments().filter_map(clap::Arg::get_long).collect();
        return Err(format!("there is no --{}; the options are {}", excerpt(key), known.join(", ")));
    };
    let plain = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    Ok(match value {
        Value::Null => None,
        Value::Bool(is_set) if !argument.get_action().takes_values() => is_set.then(|| format!("--{key}")),
        Value::Array(items) => {
            Some(format!("--{key}={}", items.iter().map(plain).collect::<Vec<_>>().join(",")))
        }
        _ => Some(format!("--{key}={}", plain(value))),
    })
}
