//! `wootz lib edit`.

use std::path::{Path, PathBuf};

use glob::Pattern;
use wootz_metallib::{EmbeddedLibrary, Function, Library, Platform, Uuid};

use super::input::{LibraryArg, about, function, split};
use super::leftovers;
use super::output::warn;
use crate::failure::{Failure, Result};

#[derive(clap::Args)]
#[command(
    after_help = "The edits apply in the order listed here. With none, OUT has the same bytes as FILE."
)]
pub struct Args {
    #[command(flatten)]
    library: LibraryArg,
    /// The library to write, which may be FILE
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
    /// Remove the functions that match no --keep (wildcards: *, ?, [a-z]); may be repeated
    #[arg(long, value_name = "GLOB")]
    keep: Vec<String>,
    /// Remove the functions that match; may be repeated
    #[arg(long, value_name = "GLOB")]
    remove: Vec<String>,
    /// Replace a function with its namesake in a library (FILE may have a :SECTION) or an AIR module; may be repeated
    #[arg(long, value_name = "FILE:NAME")]
    replace: Vec<String>,
    /// Add one function, or all, of a library or an AIR module; may be repeated
    #[arg(long, value_name = "FILE[:NAME]")]
    add: Vec<String>,
    /// Remove these parts, separated by commas
    #[arg(long, value_name = "PARTS", value_delimiter = ',')]
    strip: Vec<Part>,
    /// Work out the reflection data of every kernel and visible function from its module
    #[arg(long)]
    derive_reflection: bool,
    /// The UUID to write: 32 hexadecimal digits, `keep` or `none` [default: a new one if anything changed]
    #[arg(long, value_parser = UuidChoice::parse)]
    uuid: Option<UuidChoice>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Part {
    /// Embedded sources
    Sources,
    /// Lines, variables, source paths and dependencies
    Debug,
    /// Reflection data
    Reflection,
}

#[derive(Clone, Copy)]
enum UuidChoice {
    Keep,
    Set(Option<Uuid>),
}

impl UuidChoice {
    fn parse(text: &str) -> wootz_metallib::Result<Self> {
        Ok(match text {
            "keep" => Self::Keep,
            "none" => Self::Set(None),
            _ => Self::Set(Some(text.parse()?)),
        })
    }
}

impl Args {
    pub fn run(self) -> Result<()> {
        let mut library = self.library.open()?;
        let wants_reflection = library.functions.iter().all(|function| function.reflection_data.is_some());
        let is_kept = self.matches("--keep", &self.keep, &library)?;
        let is_removed = self.matches("--remove", &self.remove, &library)?;
        let mut stays =
            is_kept.iter().zip(is_removed).map(|(kept, removed)| (*kept || self.keep.is_empty()) && !removed);
        let removed: Vec<_> = library.functions.extract_if(.., |_| stays.next() == Some(false)).collect();
        let mut replaced = Vec::new();

        for argument in &self.replace {
            let source = Source::open(argument, &library, wants_reflection)?;
            let needs_name = || Failure::bad_input(format_args!("--replace {argument}: expected FILE:NAME"));
            let name = source.name.ok_or_else(needs_name)?;
            function(&library, &self.library.file, name)?;
            replaced.push(library.replace_from(&source.library, name).map_err(self.library.about())?);
        }
        for argument in &self.add {
            let source = Source::open(argument, &library, wants_reflection)?;
            let added = library
                .add_from(&source.library, |function| source.name.is_none_or(|name| function.name == name));
            added.map_err(|error| {
                Failure::bad_input(format_args!("--add {argument}: {error}; --replace would replace it"))
            })?;
        }
        for part in &self.strip {
            match part {
                Part::Sources => library.strip_sources().map_err(self.library.about())?,
                Part::Debug => library.strip_debug_info().map_err(self.library.about())?,
                Part::Reflection => library.strip_reflection(),
            }
        }
        if self.derive_reflection {
            library.derive_reflection().map_err(self.library.about())?;
        }
        match self.uuid {
            Some(UuidChoice::Keep) => library.set_uuid(library.uuid()),
            Some(UuidChoice::Set(uuid)) => library.set_uuid(uuid),
            None => {}
        }
        library.save(&self.output).map_err(about(&self.output))?;
        self.warn(&library, &removed, &replaced);
        Ok(())
    }

    /// For each function, whether one of the globs matches it. A glob that matches nothing is surely a mistake.
    fn matches(&self, flag: &str, globs: &[String], library: &Library) -> Result<Vec<bool>> {
        let mut matched = vec![false; library.functions.len()];
        for glob in globs {
            // A function's own name always means that function, whatever characters it has.
            let is_name = library.function(glob).is_some();
            let pattern = (!is_name).then(|| Pattern::new(glob)).transpose();
            let pattern =
                pattern.map_err(|error| Failure::bad_input(format_args!("{flag} {glob}: {error}")))?;
            let mut is_useful = false;
            for (function, matched) in library.functions.iter().zip(&mut matched) {
                if pattern
                    .as_ref()
                    .map_or_else(|| function.name == *glob, |pattern| pattern.matches(&function.name))
                {
                    (*matched, is_useful) = (true, true);
                }
            }
            if !is_useful {
                return Err(self.library.about()(format!("{flag} {glob} matches no function")));
            }
        }
        Ok(matched)
    }

    fn warn(&self, library: &Library, removed: &[Function], replaced: &[Function]) {
        let changes_functions =
            [&self.keep, &self.remove, &self.replace, &self.add].iter().any(|list| !list.is_empty());
        if changes_functions || !self.strip.is_empty() || self.derive_reflection || self.uuid.is_some() {
            library.warnings().iter().for_each(warn);
        }
        leftovers::find(library, removed, replaced).iter().for_each(warn);
    }
}

/// What `FILE[:SECTION][:NAME]` stands for. The library has the function.
struct Source<'a> {
    library: Library,
    name: Option<&'a str>,
}

impl<'a> Source<'a> {
    /// Functions made from a module get reflection data if the library that they join `wants_reflection`.
    fn open(argument: &'a str, host: &Library, wants_reflection: bool) -> Result<Self> {
        let (path, rest) = split(Path::new(argument));
        let embedded = EmbeddedLibrary::list(path).map_err(about(path))?;
        let in_section = |rest: &'a str| {
            let (section, name) =
                rest.split_once(':').map_or((rest, None), |(section, name)| (section, Some(name)));
            (embedded.len() > 1 || embedded.iter().any(|it| it.name == section)).then_some((section, name))
        };
        let (library, name) = match rest.and_then(in_section) {
            Some((section, name)) => (Library::open_section(path, section), name),
            None => (Library::open(path), rest),
        };
        let mut library = library.map_err(about(path))?;
        if let Some(name) = name {
            library.functions = vec![function(&library, path, name)?.clone()];
        }
        // Only a library stores its modules' hashes.
        let from_module = library.functions.iter().any(|function| function.module.stored_hash().is_none());
        if from_module && wants_reflection {
            library.derive_reflection().map_err(about(path))?;
        } else if from_module {
            library.strip_reflection();
        }
        let (theirs, ours) = (library.header.platform, host.header.platform);
        if theirs != ours && ![theirs, ours].contains(&Platform::UNSPECIFIED) {
            warn(format_args!("{} is for {theirs}, but the library is for {ours}", path.display()));
        }
        Ok(Self { library, name })
    }
}
