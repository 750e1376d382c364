//! `wootz lib reflect`.

use std::io::Write;
use std::path::PathBuf;

use serde::ser::{Serialize, SerializeMap, Serializer};
use wootz_metallib::reflection::{Object, Value};

use super::input::{LibraryArg, about, function};
use super::{output, signature};
use crate::failure::Result;
use crate::print;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    library: LibraryArg,
    /// The function
    name: String,
    /// Work from the module, and take only the version number from the stored data
    #[arg(long)]
    derive: bool,
    /// Print every node as JSON, instead of the signature
    #[arg(long)]
    json: bool,
    /// Write the data, encoded afresh as a FlatBuffer, instead of printing the signature
    #[arg(short, long, value_name = "RAW")]
    output: Option<PathBuf>,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let library = self.library.open()?;
        let (name, function) = (&self.name, function(&library, &self.library.file, &self.name)?);
        let faulty = |error| self.library.about()(format!("the reflection data of `{name}`: {error}"));
        let reflection = if self.derive {
            function.derive_reflection().map_err(self.library.about())?
        } else {
            let missing = format!("`{name}` has no reflection data; --derive works it out from the module");
            function.reflection().map_err(faulty)?.ok_or_else(|| self.library.about()(missing))?
        };
        if let Some(path) = &self.output {
            let data = reflection.encode().map_err(faulty)?;
            wootz_file::replace(path, |mut file| file.write_all(&data)).map_err(about(path))?;
        }
        if self.json {
            return output::print_json(&Json(reflection.root()));
        }
        if self.output.is_some() {
            return Ok(());
        }
        let signatures = reflection.signatures().map_err(faulty)?;
        print::buffered(|out| {
            if signatures.is_empty() {
                writeln!(out, "// `{name}` is not an entry point, so its reflection data has no signature.")?;
            }
            signatures.iter().try_for_each(|each| signature::write(out, each))
        })
    }
}

/// Reflection data as JSON. An object has its type under `$type`, since the schema has fields called `type`, and
/// then every field in order: with its default if it is absent, or null if it has none.
struct Json<'a, T>(&'a T);

impl Serialize for Json<'_, Object> {
    fn serialize<S: Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("$type", self.0.type_name())?;
        for field in self.0.fields() {
            map.serialize_entry(field.name, &field.value.map(Json))?;
        }
        if self.0.has_unknown_fields() {
            map.serialize_entry("$has_unknown_fields", &true)?;
        }
        map.end()
    }
}

impl Serialize for Json<'_, Value> {
    fn serialize<S: Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        match self.0 {
            Value::Bool(flag) => flag.serialize(serializer),
            Value::U32(number) => number.serialize(serializer),
            Value::U64(number) => number.serialize(serializer),
            Value::String(text) => text.serialize(serializer),
            Value::NodeId(id) => id.0.serialize(serializer),
            Value::Enum(value) => match value.name() {
                Some(name) => name.serialize(serializer),
                None => value.value().serialize(serializer),
            },
            Value::Object(object) => Json(object).serialize(serializer),
            Value::List(values) => serializer.collect_seq(values.iter().map(Json)),
            Value::UnknownNode(node) => {
                serde_json::json!({ "$type": null, "tag": node.tag, "offset": node.offset })
                    .serialize(serializer)
            }
            other => Err(serde::ser::Error::custom(format_args!("{other:?} has no form in JSON"))),
        }
    }
}
