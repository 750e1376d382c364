//! From a file's bytes to the model: the required sections, and the links from functions to the others.

use super::fat;
use super::front::{Entry, Extent, Front};
use super::group::{Rules, rules};
use super::read_sections::Sections;
use super::{Cursor, FunctionLayout, Gap, GroupLayout, LibraryLayout, TagId, tag};
use crate::library::UuidChoice;
use crate::module::implied_size;
use crate::{
    Bytes, DataType, DebugInfo, ErrorKind, FatWrapper, Function, FunctionConstant, Library, Module, Result,
};

/// `origin` is where these bytes start in their file.
pub(crate) fn read(file: &Bytes, origin: usize) -> Result<Library> {
    if !fat::is_fat(file) {
        return read_library(file, origin);
    }
    let (wrapper, library) = FatWrapper::read(file)?;
    Ok(Library { fat_wrapper: Some(wrapper), ..read_library(&file.slice(library.clone()), library.start)? })
}

/// Walks through the sections in file order, noting what lies between them.
struct Walk<'a> {
    cursor: Cursor<'a>,
    stray: Vec<(Gap, Bytes)>,
}

impl<'a> Walk<'a> {
    fn section(&mut self, extent: Extent, gap: Gap) -> Result<Cursor<'a>> {
        self.stray.push((gap, extent.approach(&mut self.cursor)?.take_rest()));
        self.cursor.take(extent.size, "a section")
    }
}

fn read_library(bytes: &Bytes, origin: usize) -> Result<Library> {
    let mut cursor = Cursor::new(bytes, origin);
    let front = Front::read(&mut cursor, bytes.len() as u64)?;
    let listing = front.read_listing(&mut cursor, |entry| entry)?;
    let stray =
        vec![(Gap::AfterHeader, listing.after_header), (Gap::AfterExtension, listing.after_extension)];

    let mut walk = Walk { cursor, stray };
    let public = walk.cursor.take(front.public.size, "the public metadata")?;
    let private = walk.section(front.private, Gap::AfterPublic)?;
    let modules = walk.section(front.modules, Gap::AfterPrivate)?;
    let (mut sections, mut gap) = (Sections::default(), Gap::AfterModules);
    for &(id, extent) in &listing.sections {
        sections.read(id, walk.section(extent, gap)?)?;
        gap = Gap::AfterSection(id);
    }
    let Walk { mut cursor, mut stray } = walk;
    stray.push((gap, cursor.take_rest()));

    let entries = listing.entries;
    let keeps_module_order =
        !is_in_order_of_first_use(entries.iter().map(|entry| (entry.module_offset, entry.module_size)));
    let keeps_reflection_order =
        !is_in_order_of_first_use(entries.iter().filter_map(|entry| entry.reflection_offset));
    let (before_modules, modules) = split_modules(&entries, modules)?;
    let mut metadata = Metadata::new(public, private);
    let mut functions = Vec::with_capacity(entries.len());
    for (entry, module) in entries.into_iter().zip(modules) {
        let mut function = Function::new(String::new(), module, entry.air_version, entry.metal_version);
        let linked =
            metadata.read(&entry, &mut function).and_then(|()| sections.link(&entry, &mut function, &cursor));
        linked.map_err(|error| error.about(format_args!("function `{}`", entry.name)))?;
        (function.name, function.function_type, function.layout.entry) =
            (entry.name, entry.function_type, entry.layout);
        functions.push(function);
    }
    stray.push((Gap::EndOfPublic, metadata.public.cursor.take_rest()));
    stray.push((Gap::EndOfPrivate, metadata.private.cursor.take_rest()));
    stray.push((Gap::StartOfModules, before_modules));
    stray.retain(|(_, bytes)| !bytes.is_empty());

    let unclaimed_reflection = sections.unclaimed_reflection();
    Ok(Library {
        header: front.header,
        functions,
        sources: sections.sources,
        dynamic_header: sections.dynamic_header,
        imports: sections.imports,
        scripts: sections.scripts,
        fat_wrapper: None,
        uuid: listing.uuid.map_or(UuidChoice::Absent, UuidChoice::Read),
        layout: LibraryLayout {
            original: bytes.clone(),
            origin,
            extension: listing.extension,
            has_short_metadata_sizes: metadata.has_short_sizes,
            sections: listing.sections.iter().map(|(id, _)| *id).collect(),
            empty_sections: sections.empty,
            stray,
            variables: sections.variables,
            keeps_module_order,
            keeps_reflection_order: keeps_reflection_order || !unclaimed_reflection.is_empty(),
            unclaimed_reflection,
        },
    })
}

/// Whether each position is either beyond all those before it, or one of them again.
fn is_in_order_of_first_use<T: Copy + Ord>(positions: impl Iterator<Item = T>) -> bool {
    let mut seen = Vec::new();
    for position in positions {
        if seen.last() < Some(&position) {
            seen.push(position);
        } else if seen.binary_search(&position).is_err() {
            return false;
        }
    }
    true
}

/// Gives each entry its module, after the bytes that precede the first module.
fn split_modules(entries: &[Entry], mut section: Cursor) -> Result<(Bytes, Vec<Module>)> {
    let bytes = section.take_rest();
    let malformed = |entry: &Entry, fault| {
        section.at(entry.position).malformed(format!("the module of `{}` {fault}", entry.name))
    };
    let mut starts: Vec<_> =
        entries.iter().map(|entry| entry.module_offset).chain([bytes.len() as u64]).collect();
    starts.sort_unstable();
    starts.dedup();
    let mut ranges = Vec::with_capacity(entries.len());
    for entry in entries {
        let start = entry.module_offset;
        let next = starts.get(starts.partition_point(|other| *other <= start)).copied().unwrap_or(start);
        if next > bytes.len() as u64 || (next == start && entry.module_size != Some(0)) {
            return Err(malformed(entry, "reaches outside the module section"));
        }
        let space = &bytes[start as usize..next as usize];
        let size = entry.module_size.unwrap_or_else(|| implied_size(space) as u64);
        if size > space.len() as u64 {
            return Err(malformed(entry, "runs into the next one, or past the end of the module section"));
        }
        ranges.push((start as usize, (start + size) as usize));
    }

    let mut distinct = ranges.clone();
    distinct.sort_unstable();
    distinct.dedup();
    let modules = entries.iter().zip(ranges).map(|(entry, range @ (start, end))| {
        let next = distinct
            .get(distinct.partition_point(|other| *other <= range))
            .map_or(bytes.len(), |next| next.0);
        if next < end {
            return Err(malformed(entry, "is shared with a function that gives it another size"));
        }
        Ok(Module {
            bytes: bytes.slice(start..end),
            stored_hash: Some(entry.hash),
            size_is_implied: entry.module_size.is_none(),
            trailer: bytes.slice(end..next),
        })
    });
    Ok((bytes.slice(0..starts[0].min(bytes.len() as u64) as usize), modules.collect::<Result<_>>()?))
}

/// The two metadata sections, which hold one group per function, in the order of the list.
struct Metadata<'a> {
    public: MetadataSection<'a>,
    private: MetadataSection<'a>,
    has_short_sizes: bool,
}

struct MetadataSection<'a> {
    cursor: Cursor<'a>,
    start: usize,
}

impl<'a> MetadataSection<'a> {
    fn read<const N: usize>(
        &mut self,
        offset: u64,
        rules: Rules<N>,
        decode: impl FnMut(TagId, &mut Cursor<'a>) -> Result<()>,
    ) -> Result<GroupLayout> {
        let expected = (self.cursor.position() - self.start) as u64;
        if offset != expected {
            let is_inside = offset < expected + self.cursor.rest().len() as u64;
            let kind = if is_inside { ErrorKind::Unsupported } else { ErrorKind::MalformedLibrary };
            let message = format!(
                "its metadata is {offset} bytes into the section, and not next in line at {expected}"
            );
            return Err(self.cursor.error(kind, message));
        }
        rules.read(&mut self.cursor, decode)
    }
}

impl<'a> Metadata<'a> {
    fn new(public: Cursor<'a>, private: Cursor<'a>) -> Self {
        // The first group sets the library's convention. Any fault in it is reported when it is read for real.
        let first = rules::PUBLIC.read(&mut public.clone(), |_, payload| {
            payload.take_rest();
            Ok(())
        });
        let section = |cursor: Cursor<'a>| MetadataSection { start: cursor.position(), cursor };
        let has_short_sizes = first.is_ok_and(|layout| layout.has_other_size);
        Self { public: section(public), private: section(private), has_short_sizes }
    }

    fn read(&mut self, entry: &Entry, function: &mut Function) -> Result<()> {
        let Function { constants, debug_info, dependencies, layout, .. } = function;
        let FunctionLayout { public, private, has_empty_constants, dependency_runs, .. } = layout;
        let rules = rules::PUBLIC.with_short_size(self.has_short_sizes);
        *public = self.public.read(entry.public_offset, rules, |_, payload| {
            let count = payload.u16("the number of function constants")?;
            *constants = payload.repeat(count.into(), read_constant)?;
            *has_empty_constants = count == 0;
            Ok(())
        })?;
        let rules = rules::PRIVATE.with_short_size(self.has_short_sizes);
        *private = self.private.read(entry.private_offset, rules, |id, payload| {
            if id == tag::DEBI {
                *debug_info =
                    Some(DebugInfo::new(payload.u32("a line number")?, payload.string("a source path")?));
                return Ok(());
            }
            let before = dependencies.len();
            while !payload.rest().is_empty() {
                dependencies.push(payload.string("a dependency's path")?);
            }
            dependency_runs.push(dependencies.len() - before);
            Ok(())
        })?;
        Ok(())
    }
}

fn read_constant(cursor: &mut Cursor) -> Result<FunctionConstant> {
    let name = cursor.string("a function constant's name")?;
    let (data_type, index) =
        (cursor.u8("a function constant's type")?, cursor.u16("a function constant's index")?);
    match cursor.u8("a function constant's flag")? {
        required @ (0 | 1) => Ok(FunctionConstant::new(name, DataType(data_type), index, required == 1)),
        other => Err(cursor
            .at(cursor.position() - 1)
            .malformed(format!("a constant's flag is {other}, not 0 or 1"))),
    }
}
