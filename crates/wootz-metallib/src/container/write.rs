//! From the model to a file: the header, the functions and the UUID.
//!
//! There is one pass. Every offset has a fixed width, so it is left blank until what it points at is placed.

use std::collections::{HashMap, HashSet};

use sha2::{Digest, Sha256};

use super::front::write_header;
use super::group::rules;
use super::output::{Blank, Output, narrow};
use super::write_sections::Sections;
use super::{Gap, GroupLayout, TagId, tag};
use crate::bytes::Identity;
use crate::library::UuidChoice;
use crate::{Bytes, Error, ErrorKind, FatWrapper, Function, Library, Result, Uuid};

/// The layout of a group that was never read.
pub(super) static NEW_GROUP: GroupLayout =
    GroupLayout { order: Vec::new(), unknown: Vec::new(), has_other_size: false };

impl FatWrapper {
    /// Whether its other slices were made from this very library.
    pub(crate) fn describes(&self, library: &Library) -> bool {
        write_library(library).is_ok_and(|out| out.equals(&self.library))
    }
}

pub(crate) fn write(library: &Library) -> Result<Output<'_>> {
    let out = write_library(library)?;
    match &library.fat_wrapper {
        Some(wrapper) => wrapper.wrap(out),
        None => Ok(out),
    }
}

/// An offset and a size that are yet to be filled in.
#[derive(Clone, Copy)]
pub(super) struct BlankExtent(Blank<8>, Blank<8>);

impl BlankExtent {
    fn new(out: &mut Output) -> Self {
        Self(out.blank(), out.blank())
    }

    /// Fills in the extent from `start` to the end of what has been written.
    pub fn close(self, out: &mut Output, start: usize) {
        out.fill_u64(self.0, start);
        out.fill_u64(self.1, out.len() - start);
    }
}

/// The offsets in a function's entry.
#[derive(Default)]
pub(super) struct Links {
    public: Option<Blank<8>>,
    private: Option<Blank<8>>,
    module: Option<Blank<8>>,
    pub source: Option<Blank<8>>,
    pub reflection: Option<Blank<8>>,
}

pub(super) fn link(out: &mut Output, blank: Option<Blank<8>>, offset: usize) {
    if let Some(blank) = blank {
        out.fill_u64(blank, offset);
    }
}

/// The distinct modules or reflection entries among those that functions hold, in the order in which to store them.
pub(super) fn distinct<'a, T>(
    items: impl Iterator<Item = (&'a Bytes, T)>,
    keep_order_of: Option<&Bytes>,
) -> Vec<(&'a Bytes, T)> {
    let mut seen = HashSet::with_capacity(items.size_hint().1.unwrap_or(0));
    let mut distinct: Vec<_> = items.filter(|(bytes, _)| seen.insert(bytes.identity())).collect();
    if let Some(original) = keep_order_of {
        distinct.sort_by_key(|(bytes, _)| {
            bytes.position_in(original).map_or((usize::MAX, 0), |at| (at, bytes.len()))
        });
    }
    distinct
}

fn write_library(library: &Library) -> Result<Output<'_>> {
    let Library { functions, layout, .. } = library;
    let sections = Sections::new(library)?;
    let mut out = Output::default();
    write_header(&mut out, &library.header)?;
    let size = out.blank();
    let [list, public, private, modules] = [(); 4].map(|()| BlankExtent::new(&mut out));
    out.borrow(layout.stray(Gap::AfterHeader));

    let start = out.len();
    out.count(functions.len(), "the number of functions")?;
    let mut hashes = HashMap::new();
    let entry =
        |function| write_entry(&mut out, function, &layout.original, &mut hashes).map_err(function.blame());
    let links = functions.iter().map(entry).collect::<Result<Vec<_>>>()?;
    out.fill_u64(list.0, start);
    out.fill_u64(list.1, out.len() - start - 4);

    let (extents, uuid) = write_extension(&mut out, library, &sections)?;
    out.borrow(layout.stray(Gap::AfterExtension));

    let start = out.len();
    for (function, links) in functions.iter().zip(&links) {
        let offset = out.len() - start;
        link(&mut out, links.public, offset);
        write_public(&mut out, function, layout.has_short_metadata_sizes).map_err(function.blame())?;
    }
    out.borrow(layout.stray(Gap::EndOfPublic));
    public.close(&mut out, start);
    out.borrow(layout.stray(Gap::AfterPublic));

    let start = out.len();
    for (function, links) in functions.iter().zip(&links) {
        let offset = out.len() - start;
        link(&mut out, links.private, offset);
        write_private(&mut out, function, layout.has_short_metadata_sizes).map_err(function.blame())?;
    }
    out.borrow(layout.stray(Gap::EndOfPrivate));
    private.close(&mut out, start);
    out.borrow(layout.stray(Gap::AfterPrivate));

    let start = out.len();
    write_modules(&mut out, library, &links);
    modules.close(&mut out, start);
    let module_section = start..out.len();
    out.borrow(layout.stray(Gap::AfterModules));

    sections.write(&mut out, &extents, &links)?;
    out.fill_u64(size, out.len());
    if let Some(blank) = uuid {
        settle_uuid(&mut out, blank, library, module_section);
    }
    Ok(out)
}

fn write_entry<'a>(
    out: &mut Output<'a>,
    function: &'a Function,
    original: &Bytes,
    new_hashes: &mut HashMap<Identity, [u8; 32]>,
) -> Result<Links> {
    if function.layout.lacks_tags {
        let message = format!("a {} function from a bare module cannot be written", function.function_type);
        return Err(Error::new(
            ErrorKind::Unsupported,
            message + ": it needs tags that only Apple's linker makes",
        ));
    }
    let module = &function.module;
    let has_size = !module.size_is_implied || module.bytes.position_in(original).is_none();
    let optional = [has_size, function.source_id.is_some(), function.reflection_data.is_some()];
    let [size, source, reflection] = optional.map(usize::from);
    let mut links = Links::default();
    rules::FUNCTION.write(
        out,
        &function.layout.entry,
        [1, 1, 1, 1, 1, size, source, reflection],
        |out, id| {
            match id {
                tag::NAME => out.string(&function.name, "the name")?,
                tag::TYPE => out.put(&[function.function_type.0]),
                tag::HASH => out.put(match &module.stored_hash {
                    Some(hash) => hash,
                    None => new_hashes.entry(module.bytes.identity()).or_insert_with(|| module.sha256()),
                }),
                tag::OFFT => {
                    [links.public, links.private, links.module] = [(); 3].map(|()| Some(out.blank()))
                }
                tag::VERS => {
                    let (air, metal) = (function.air_version, function.metal_version);
                    out.put(
                        [air.major, air.minor, metal.major, metal.minor].map(u16::to_le_bytes).as_flattened(),
                    );
                }
                tag::MDSZ => out.put(&(module.bytes.len() as u64).to_le_bytes()),
                tag::SOFF => links.source = Some(out.blank()),
                _ => links.reflection = Some(out.blank()),
            }
            Ok(())
        },
    )?;
    Ok(links)
}

type Extension = (Vec<(TagId, BlankExtent)>, Option<Blank<16>>);

fn write_extension<'a>(out: &mut Output<'a>, library: &'a Library, sections: &Sections) -> Result<Extension> {
    let (mut extents, mut uuid) = (Vec::new(), None);
    let mut counts = [usize::from(library.uuid != UuidChoice::Absent); 8];
    counts[..sections.present.len()].copy_from_slice(&sections.present.map(usize::from));
    let is_new = library.layout.original.is_empty();
    let is_expected = is_new && library.header.file_version >= crate::Header::FIRST_WITH_EXTENSION;
    let layout = library.layout.extension.as_ref();
    if layout.is_some() || is_expected || counts != [0; 8] {
        rules::EXTENSION.write(out, layout.unwrap_or(&NEW_GROUP), counts, |out, id| {
            match id {
                tag::UUID => uuid = Some(out.blank()),
                _ => extents.push((id, BlankExtent::new(out))),
            }
            Ok(())
        })?;
    }
    Ok((extents, uuid))
}

fn write_public<'a>(out: &mut Output<'a>, function: &'a Function, has_short_size: bool) -> Result<()> {
    let count = usize::from(!function.constants.is_empty() || function.layout.has_empty_constants);
    rules::PUBLIC.with_short_size(has_short_size).write(out, &function.layout.public, [count], |out, _| {
        out.put(&narrow::<u16>(function.constants.len(), "the number of function constants")?.to_le_bytes());
        for constant in &function.constants {
            out.string(&constant.name, "the function constant")?;
            out.put(&[constant.data_type.0]);
            out.put(&constant.index.to_le_bytes());
            out.put(&[constant.required.into()]);
        }
        Ok(())
    })
}

fn write_private<'a>(out: &mut Output<'a>, function: &'a Function, has_short_size: bool) -> Result<()> {
    let (mut paths, stored_runs) = (function.dependencies.iter(), &function.layout.dependency_runs);
    // The writer that has short sizes also packs all the paths into one tag. The other gives each its own.
    let runs = match paths.len() {
        count if stored_runs.iter().sum::<usize>() == count => stored_runs.clone(),
        count if has_short_size && count > 0 => vec![count],
        count => vec![1; count],
    };
    let counts = [function.debug_info.is_some().into(), runs.len()];
    let mut runs = runs.into_iter();
    rules::PRIVATE.with_short_size(has_short_size).write(out, &function.layout.private, counts, |out, id| {
        match &function.debug_info {
            Some(debug_info) if id == tag::DEBI => {
                out.put(&debug_info.line.to_le_bytes());
                out.string(&debug_info.path, "the source path")
            }
            _ => paths
                .by_ref()
                .take(runs.next().unwrap_or(0))
                .try_for_each(|path| out.string(path, "the dependency")),
        }
    })
}

fn write_modules<'a>(out: &mut Output<'a>, library: &'a Library, links: &[Links]) {
    let Library { functions, layout, .. } = library;
    let start = out.len();
    out.borrow(layout.stray(Gap::StartOfModules));
    let modules = functions.iter().map(|function| (&function.module.bytes, &function.module.trailer));
    let mut offsets = HashMap::with_capacity(functions.len());
    for (bytes, trailer) in distinct(modules, layout.keeps_module_order.then_some(&layout.original)) {
        offsets.insert(bytes.identity(), out.len() - start);
        out.borrow(bytes);
        out.borrow(trailer);
    }
    for (function, links) in functions.iter().zip(links) {
        link(out, links.module, offsets[&function.module.bytes.identity()]);
    }
}

/// Fills in the UUID, once everything else is written.
fn settle_uuid(out: &mut Output, blank: Blank<16>, library: &Library, modules: std::ops::Range<usize>) {
    if let Some(Uuid(bytes)) = library.uuid() {
        out.fill(blank, bytes);
        if matches!(library.uuid, UuidChoice::Set(_)) || out.equals(&library.layout.original) {
            return;
        }
        out.fill(blank, [0; 16]);
    }
    // The function list has a hash of each module, so the modules, which are most of the file, need no second one.
    let (mut hasher, mut position) = (Sha256::new(), 0);
    for piece in out.pieces() {
        let before = modules.start.saturating_sub(position).min(piece.len());
        let after = modules.end.saturating_sub(position).min(piece.len());
        hasher.update(&piece[..before]);
        hasher.update(&piece[after..]);
        position += piece.len();
    }
    out.fill(blank, Uuid::from_digest(hasher.finalize().into()).0);
}
