//! Reading the optional sections, which the header extension locates.

use std::collections::HashSet;
use std::sync::Arc;

use super::front::Entry;
use super::group::{Named, Rules, rules};
use super::{BUFFER_ALIGNMENT, Cursor, GroupLayout, MAX_SOURCE_ID, TagId, tag};
use crate::{Bytes, DynamicHeader, ErrorKind, Function, Import, Result, Script, SourceArchive, Sources};

#[derive(Default)]
pub(super) struct Sections {
    pub sources: Option<Sources>,
    /// What `SOFF` is for each archive.
    archive_offsets: Vec<u64>,
    pub dynamic_header: Option<DynamicHeader>,
    pub variables: Option<Bytes>,
    pub imports: Vec<Import>,
    reflection: Vec<ReflectionEntry>,
    pub scripts: Vec<Script>,
    /// The lists that were there, but had no entries.
    pub empty: Vec<TagId>,
}

struct ReflectionEntry {
    /// What `RFLT` is for this entry.
    offset: u64,
    data: Bytes,
    layout: Arc<GroupLayout>,
    is_claimed: bool,
}

impl Sections {
    pub fn read(&mut self, id: TagId, mut cursor: Cursor) -> Result<()> {
        let start = cursor.position();
        match id {
            tag::HSRC | tag::HSRD => self.read_sources(&mut cursor, id == tag::HSRD)?,
            tag::HDYN => self.dynamic_header = Some(read_dynamic_header(&mut cursor)?),
            tag::VLST => self.variables = Some(cursor.take_rest()),
            tag::ILST => self.imports = self.list(id, &mut cursor, read_import)?,
            tag::RLST => {
                self.reflection = self.list(id, &mut cursor, |cursor| {
                    let offset = (cursor.position() - start) as u64;
                    let (data, layout) = read_buffer(cursor, rules::REFLECTION)?;
                    Ok(ReflectionEntry { offset, data, layout: layout.into(), is_claimed: false })
                })?;
            }
            _ => {
                self.scripts = self.list(id, &mut cursor, |cursor| {
                    read_buffer(cursor, rules::SCRIPT).map(|(data, layout)| Script { data, layout })
                })?;
            }
        }
        cursor.finish(format_args!("the section of {}", Named(id)))
    }

    fn list<'a, T>(
        &mut self,
        id: TagId,
        cursor: &mut Cursor<'a>,
        entry: impl FnMut(&mut Cursor<'a>) -> Result<T>,
    ) -> Result<Vec<T>> {
        let count = cursor.u32("the length of a list")?;
        if count == 0 {
            self.empty.push(id);
        }
        cursor.repeat(count, entry)
    }

    fn read_sources(&mut self, cursor: &mut Cursor, has_directory: bool) -> Result<()> {
        if self.sources.is_some() {
            return Err(cursor.malformed("the library has two sections of sources"));
        }
        let start = cursor.position();
        let count = cursor.u32("the number of source archives")?;
        let link_options = cursor.string("the link options")?;
        let working_directory = has_directory.then(|| cursor.string("the working directory")).transpose()?;
        let mut ids = HashSet::new();
        let archives = cursor.repeat(count, |cursor| {
            // Functions point just past the group's size.
            self.archive_offsets.push((cursor.position() + 4 - start) as u64);
            let (mut id, mut data) = (String::new(), Bytes::default());
            let layout = rules::ARCHIVE.read(cursor, |_, payload| {
                let at_id = payload.clone();
                id = payload.string("a source archive's id")?;
                if id.len() > MAX_SOURCE_ID {
                    let message = format!("a source archive's id is longer than {MAX_SOURCE_ID} bytes");
                    return Err(at_id.error(ErrorKind::LimitExceeded, message));
                }
                if !ids.insert(id.clone()) {
                    return Err(at_id.malformed(format!("two source archives have the id {id:?}")));
                }
                data = payload.take_rest();
                Ok(())
            })?;
            Ok(SourceArchive { id, data, layout, was_claimed: false })
        })?;
        self.sources = Some(Sources { link_options, working_directory, archives });
        Ok(())
    }

    /// Gives a function the source id and the reflection data that its entry points at.
    pub fn link(&mut self, entry: &Entry, function: &mut Function, library: &Cursor) -> Result<()> {
        let dangling = |what, offset| {
            library.at(entry.position).malformed(format!("no {what} starts at {offset} in its section"))
        };
        if let Some(offset) = entry.source_offset {
            let found = self.archive_offsets.binary_search(&offset).ok().zip(self.sources.as_mut());
            let (index, sources) = found.ok_or_else(|| dangling("source archive", offset))?;
            sources.archives[index].was_claimed = true;
            function.source_id = Some(sources.archives[index].id.clone());
        }
        if let Some(offset) = entry.reflection_offset {
            let found = self.reflection.binary_search_by_key(&offset, |entry| entry.offset);
            let found = &mut self.reflection[found.map_err(|_| dangling("reflection entry", offset))?];
            found.is_claimed = true;
            function.reflection_data = Some(found.data.clone());
            function.layout.described = Some((found.data.clone(), function.module.bytes.clone()));
            function.layout.reflection = Some(Arc::clone(&found.layout));
        }
        Ok(())
    }

    pub fn unclaimed_reflection(&mut self) -> Vec<(Bytes, Arc<GroupLayout>)> {
        self.reflection
            .drain(..)
            .filter(|entry| !entry.is_claimed)
            .map(|entry| (entry.data, entry.layout))
            .collect()
    }
}

fn read_dynamic_header(cursor: &mut Cursor) -> Result<DynamicHeader> {
    let (mut install_name, mut linked_libraries) = (None, Vec::new());
    let layout = rules::DYNAMIC.read(cursor, |id, payload| {
        match id {
            tag::NAME => install_name = Some(payload.string("the install name")?),
            _ => linked_libraries.push(payload.string("a linked library's name")?),
        }
        Ok(())
    })?;
    Ok(DynamicHeader { install_name, linked_libraries, layout })
}

fn read_import(cursor: &mut Cursor) -> Result<Import> {
    let mut name = String::new();
    let layout = rules::IMPORT.read(cursor, |_, payload| {
        name = payload.string("an imported symbol's name")?;
        Ok(())
    })?;
    Ok(Import { name, layout })
}

/// Reads a group that holds a FlatBuffer. The zeros in front of that depend on its position, so they are dropped.
fn read_buffer(cursor: &mut Cursor, rules: Rules<1>) -> Result<(Bytes, GroupLayout)> {
    let mut data = Bytes::default();
    let layout = rules.read(cursor, |_, payload| {
        let length = payload.position().next_multiple_of(BUFFER_ALIGNMENT) - payload.position();
        let padding = payload.take(length as u64, "the padding before a FlatBuffer")?;
        if padding.rest().iter().any(|byte| *byte != 0) {
            return Err(padding.malformed(format!("a FlatBuffer is not aligned to {BUFFER_ALIGNMENT} bytes")));
        }
        data = payload.take_rest();
        Ok(())
    })?;
    Ok((data, layout))
}
