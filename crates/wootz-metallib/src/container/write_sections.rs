//! Writing the optional sections, which the header extension locates.

use std::collections::{HashMap, HashSet};

use super::group::{Rules, arrange, rules};
use super::output::Output;
use super::write::{BlankExtent, Links, NEW_GROUP, distinct, link};
use super::{BUFFER_ALIGNMENT, Gap, GroupLayout, MAX_SOURCE_ID, SECTIONS, TagId, tag};
use crate::{Bytes, DynamicHeader, Error, Library, Result, Sources};

pub(super) struct Sections<'a> {
    library: &'a Library,
    reflection: Vec<(&'a Bytes, &'a GroupLayout)>,
    /// For each of [`SECTIONS`], whether the library has it.
    pub present: [bool; SECTIONS.len()],
}

impl<'a> Sections<'a> {
    pub fn new(library: &'a Library) -> Result<Self> {
        check_source_ids(library)?;
        let layout = &library.layout;
        let claimed = library.functions.iter().filter_map(|function| {
            Some((
                function.reflection_data.as_ref()?,
                function.layout.reflection.as_deref().unwrap_or(&NEW_GROUP),
            ))
        });
        let entries =
            claimed.chain(layout.unclaimed_reflection.iter().map(|(data, layout)| (data, &**layout)));
        let reflection = distinct(entries, layout.keeps_reflection_order.then_some(&layout.original));
        let has_directory = library.sources.as_ref().map(|sources| sources.working_directory.is_some());
        let present = SECTIONS.map(|id| {
            layout.empty_sections.contains(&id)
                || match id {
                    tag::HSRC => has_directory == Some(false),
                    tag::HSRD => has_directory == Some(true),
                    tag::HDYN => library.dynamic_header.is_some(),
                    tag::VLST => layout.variables.is_some(),
                    tag::ILST => !library.imports.is_empty(),
                    tag::RLST => !reflection.is_empty(),
                    _ => !library.scripts.is_empty(),
                }
        });
        Ok(Self { library, reflection, present })
    }

    pub fn write(
        &self,
        out: &mut Output<'a>,
        extents: &[(TagId, BlankExtent)],
        links: &[Links],
    ) -> Result<()> {
        let layout = &self.library.layout;
        // A section that is gone keeps its turn, for the sake of the stray bytes after it.
        let turns = std::array::from_fn(|at| {
            usize::from(self.present[at] || layout.sections.contains(&SECTIONS[at]))
        });
        for id in arrange(&layout.sections, &SECTIONS, turns) {
            if let Some((_, extent)) = extents.iter().find(|(candidate, _)| *candidate == id) {
                let start = out.len();
                self.write_section(out, id, links)?;
                extent.close(out, start);
            }
            out.borrow(layout.stray(Gap::AfterSection(id)));
        }
        Ok(())
    }

    fn write_section(&self, out: &mut Output<'a>, id: TagId, links: &[Links]) -> Result<()> {
        let Library { sources, dynamic_header, imports, scripts, layout, .. } = self.library;
        match id {
            tag::HSRC | tag::HSRD => {
                sources.iter().try_for_each(|sources| self.write_sources(out, sources, links))
            }
            tag::HDYN => dynamic_header.iter().try_for_each(|header| write_dynamic_header(out, header)),
            tag::VLST => {
                out.borrow(layout.variables.as_deref().unwrap_or_default());
                Ok(())
            }
            tag::ILST => {
                out.count(imports.len(), "the number of imports")?;
                imports.iter().try_for_each(|import| {
                    rules::IMPORT
                        .write(out, &import.layout, [1], |out, _| out.string(&import.name, "the import"))
                })
            }
            tag::RLST => self.write_reflection(out, links),
            _ => {
                out.count(scripts.len(), "the number of scripts")?;
                scripts
                    .iter()
                    .try_for_each(|script| write_buffer(out, rules::SCRIPT, &script.data, &script.layout))
            }
        }
    }

    fn write_sources(&self, out: &mut Output<'a>, sources: &'a Sources, links: &[Links]) -> Result<()> {
        let start = out.len();
        out.count(sources.archives.len(), "the number of source archives")?;
        out.string(&sources.link_options, "the link options")?;
        if let Some(directory) = &sources.working_directory {
            out.string(directory, "the working directory")?;
        }
        let mut offsets = HashMap::new();
        for archive in &sources.archives {
            // Functions point just past the group's size.
            offsets.insert(&archive.id, out.len() + 4 - start);
            rules::ARCHIVE.write(out, &archive.layout, [1], |out, _| {
                out.string(&archive.id, "the source id")?;
                out.borrow(&archive.data);
                Ok(())
            })?;
        }
        for (function, links) in self.library.functions.iter().zip(links) {
            if let Some(id) = &function.source_id {
                link(out, links.source, offsets[id]);
            }
        }
        Ok(())
    }

    fn write_reflection(&self, out: &mut Output<'a>, links: &[Links]) -> Result<()> {
        let start = out.len();
        out.count(self.reflection.len(), "the number of reflection entries")?;
        let mut offsets = HashMap::with_capacity(self.reflection.len());
        for (data, layout) in &self.reflection {
            offsets.insert(data.identity(), out.len() - start);
            write_buffer(out, rules::REFLECTION, data, layout)?;
        }
        for (function, links) in self.library.functions.iter().zip(links) {
            if let Some(data) = &function.reflection_data {
                link(out, links.reflection, offsets[&data.identity()]);
            }
        }
        Ok(())
    }
}

fn check_source_ids(library: &Library) -> Result<()> {
    let mut ids = HashSet::new();
    for id in library.sources.iter().flat_map(|sources| &sources.archives).map(|archive| &archive.id) {
        if id.len() > MAX_SOURCE_ID {
            return Err(Error::invalid(format!(
                "a source archive's id is longer than {MAX_SOURCE_ID} bytes"
            )));
        }
        if !ids.insert(id) {
            return Err(Error::invalid(format!("two source archives have the id {id:?}")));
        }
    }
    library.functions.iter().try_for_each(|function| match &function.source_id {
        Some(id) if !ids.contains(id) => Err(Error::invalid(format!(
            "function `{}` has the source id {id:?}, but the library has no such archive",
            function.name
        ))),
        _ => Ok(()),
    })
}

fn write_dynamic_header<'a>(out: &mut Output<'a>, header: &'a DynamicHeader) -> Result<()> {
    let (mut name, mut linked) = (header.install_name.iter(), header.linked_libraries.iter());
    rules::DYNAMIC.write(out, &header.layout, [name.len(), linked.len()], |out, id| {
        let next = if id == tag::NAME { name.next() } else { linked.next() };
        next.map_or(Ok(()), |name| out.string(name, "the library name"))
    })
}

fn write_buffer<'a>(
    out: &mut Output<'a>,
    rules: Rules<1>,
    data: &'a [u8],
    layout: &'a GroupLayout,
) -> Result<()> {
    rules.write(out, layout, [1], |out, _| {
        out.align(BUFFER_ALIGNMENT);
        out.borrow(data);
        Ok(())
    })
}
