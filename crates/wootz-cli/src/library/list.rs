//! `wootz lib list`.

use std::collections::HashMap;
use std::io::{self, Write};

use serde::Serialize;
use wootz_file::printable;
use wootz_metallib::{Directory, DirectoryEntry, EmbeddedLibrary, Function, Library, Platform};

use super::input::LibraryArg;
use super::output::{self, counted};
use crate::failure::Result;
use crate::print;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    library: LibraryArg,
    /// Print JSON, with each function's metadata and the SHA-256 of its module
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(self) -> Result<()> {
        // If that fails, so does what follows, and it knows about `FILE:SECTION`.
        let embedded = EmbeddedLibrary::list(&self.library.file).unwrap_or_default();
        if embedded.len() > 1 {
            return self.list_embedded(&embedded);
        }
        if self.json {
            return output::print_json(&Listing::of(&self.library.open()?));
        }
        let directory = self.library.directory()?;
        print::buffered(|out| write_table(out, &directory))
    }

    fn list_embedded(&self, all: &[EmbeddedLibrary]) -> Result<()> {
        if self.json {
            let entry = |EmbeddedLibrary { name, architectures, offset, size, .. }: &EmbeddedLibrary| serde_json::json!({ "section": name, "architectures": architectures, "offset": offset, "size": size });
            return output::print_json(
                &serde_json::json!({ "libraries": all.iter().map(entry).collect::<Vec<_>>() }),
            );
        }
        print::buffered(|out| {
            writeln!(out, "Mach-O file with {} libraries; name one as FILE:SECTION", all.len())?;
            writeln!(out, "ARCHITECTURES      BYTES  SECTION")?;
            all.iter().try_for_each(|EmbeddedLibrary { name, architectures, size, .. }| {
                writeln!(out, "{:<13} {size:>10}  {}", architectures.join(","), printable(name))
            })
        })
    }
}

fn write_table(
    out: &mut impl Write,
    Directory { header, uuid, functions, .. }: &Directory,
) -> io::Result<()> {
    write!(out, "{} library, file version {}", header.file_type, header.file_version)?;
    if header.platform != Platform::UNSPECIFIED {
        write!(out, ", for {} {}", header.platform, header.platform_version)?;
    }
    if let Some(uuid) = uuid {
        write!(out, ", UUID {uuid}")?;
    }
    writeln!(out, ", {}", counted(functions.len(), "function"))?;
    if functions.is_empty() {
        return Ok(());
    }
    writeln!(out, "TYPE          AIR  METAL  REFLECTION  SOURCE      BYTES  NAME")?;
    let columns = |entry: &DirectoryEntry| {
        (entry.function_type, entry.air_version, entry.metal_version, entry.has_reflection, entry.has_source)
    };
    // Most rows start as the one before does, and formatting is much of the time that a long list takes.
    for run in functions.chunk_by(|a, b| columns(a) == columns(b)) {
        let (function_type, air, metal, has_reflection, has_source) = columns(&run[0]);
        let [reflection, source] = [has_reflection, has_source].map(|has| if has { "yes" } else { "no" });
        let (air, metal) = (air.to_string(), metal.to_string());
        let start = format!("{function_type:<12}  {air:<3}  {metal:<5}  {reflection:<10}  {source:<6}");
        for entry in run {
            let name = printable(&entry.name);
            match entry.module_size {
                Some(size) => writeln!(out, "{start} {size:>10}  {name}")?,
                None => writeln!(out, "{start} {:>10}  {name}", "-")?,
            }
        }
    }
    Ok(())
}

#[derive(Serialize)]
struct Listing<'a> {
    file_version: String,
    file_type: String,
    platform: String,
    platform_version: String,
    uuid: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    install_name: Option<&'a str>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    linked_libraries: &'a [String],
    #[serde(skip_serializing_if = "Vec::is_empty")]
    imports: Vec<&'a str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    source_archive_ids: Vec<&'a str>,
    functions: Vec<ListedFunction<'a>>,
}

#[derive(Serialize)]
struct ListedFunction<'a> {
    name: &'a str,
    r#type: String,
    air_version: String,
    metal_version: String,
    module_size: usize,
    module_sha256: String,
    has_reflection: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    constants: Vec<ListedConstant<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    debug_line: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    debug_path: Option<&'a str>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    dependencies: &'a [String],
    #[serde(skip_serializing_if = "Option::is_none")]
    source_id: Option<&'a str>,
}

#[derive(Serialize)]
struct ListedConstant<'a> {
    name: &'a str,
    datatype: u8,
    index: u16,
    required: bool,
}

impl<'a> Listing<'a> {
    fn of(library: &'a Library) -> Self {
        let (header, dynamic) = (&library.header, library.dynamic_header.as_ref());
        let archives = library.sources.iter().flat_map(|sources| &sources.archives);
        let mut hashes = HashMap::new();
        let listed = |function: &'a Function| {
            let module = &function.module;
            let hash = hashes.entry(module.bytes().as_ptr_range()).or_insert_with(|| module.sha256());
            ListedFunction::of(function, hash)
        };
        Self {
            file_version: header.file_version.to_string(),
            file_type: header.file_type.to_string(),
            platform: header.platform.to_string(),
            platform_version: header.platform_version.to_string(),
            uuid: library.uuid().map(|uuid| format!("{uuid:x}")),
            install_name: dynamic.and_then(|dynamic| dynamic.install_name.as_deref()),
            linked_libraries: dynamic.map_or(&[], |dynamic| &dynamic.linked_libraries),
            imports: library.imports.iter().map(|import| import.name.as_str()).collect(),
            source_archive_ids: archives.map(|archive| archive.id.as_str()).collect(),
            functions: library.functions.iter().map(listed).collect(),
        }
    }
}

impl<'a> ListedFunction<'a> {
    fn of(function: &'a Function, hash: &[u8; 32]) -> Self {
        let constants = function.constants.iter().map(|constant| ListedConstant {
            name: &constant.name,
            datatype: constant.data_type.0,
            index: constant.index,
            required: constant.required,
        });
        let hex = |half: &[u8; 16]| format!("{:032x}", u128::from_be_bytes(*half));
        Self {
            name: &function.name,
            r#type: function.function_type.to_string(),
            air_version: function.air_version.to_string(),
            metal_version: function.metal_version.to_string(),
            module_size: function.module.bytes().len(),
            module_sha256: hash.as_chunks().0.iter().map(hex).collect(),
            has_reflection: function.reflection_data.is_some(),
            constants: constants.collect(),
            debug_line: function.debug_info.as_ref().map(|debug_info| debug_info.line),
            debug_path: function.debug_info.as_ref().map(|debug_info| debug_info.path.as_str()),
            dependencies: &function.dependencies,
            source_id: function.source_id.as_deref(),
        }
    }
}
