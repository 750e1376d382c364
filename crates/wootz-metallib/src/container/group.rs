//! Groups of tags, of which most of a library is made.
//!
//! A tag is four letters, a length and a payload. A group is a size (in most places), its tags and `ENDT`.

use std::fmt::{self, Display};

use super::Cursor;
use super::output::{Output, narrow};
use crate::layout::{Group, GroupLayout, TagId, UnknownTag, tag};
use crate::{ErrorKind, Result};

/// The field that a group opens with.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Size {
    Absent,
    /// The size of the group, with the field's own four bytes.
    Whole,
    /// The size of what follows the field.
    Short,
}

/// The rules of one kind of group.
#[derive(Clone, Copy)]
pub(super) struct Rules<const N: usize> {
    group: Group,
    name: &'static str,
    size: Size,
    /// The tags that are decoded here, in the order that new ones take.
    known: [TagId; N],
    required: &'static [TagId],
}

pub(super) mod rules {
    use super::tag::*;
    use super::{Group, Rules, Size, TagId};

    const fn rules<const N: usize>(
        group: Group,
        name: &'static str,
        size: Size,
        known: [TagId; N],
        required: &'static [TagId],
    ) -> Rules<N> {
        Rules { group, name, size, known, required }
    }

    pub const FUNCTION: Rules<8> = rules(
        Group::Function,
        "a function's entry",
        Size::Whole,
        [NAME, TYPE, HASH, OFFT, VERS, MDSZ, SOFF, RFLT],
        &[NAME, TYPE, HASH, OFFT, VERS],
    );
    pub const EXTENSION: Rules<8> = rules(
        Group::HeaderExtension,
        "the header extension",
        Size::Absent,
        [HSRC, HSRD, HDYN, VLST, ILST, RLST, SLST, UUID],
        &[],
    );
    pub const PUBLIC: Rules<1> = rules(Group::PublicMetadata, "public metadata", Size::Whole, [CNST], &[]);
    pub const PRIVATE: Rules<2> =
        rules(Group::PrivateMetadata, "private metadata", Size::Whole, [DEBI, DEPF], &[]);
    pub const ARCHIVE: Rules<1> =
        rules(Group::SourceArchive, "a source archive", Size::Short, [SARC], &[SARC]);
    pub const DYNAMIC: Rules<2> =
        rules(Group::DynamicHeader, "the dynamic header", Size::Absent, [NAME, DYNL], &[]);
    pub const IMPORT: Rules<1> = rules(Group::Import, "an imported symbol", Size::Whole, [NAME], &[NAME]);
    pub const REFLECTION: Rules<1> =
        rules(Group::Reflection, "a reflection entry", Size::Whole, [RBUF], &[RBUF]);
    pub const SCRIPT: Rules<1> = rules(Group::Script, "a script entry", Size::Whole, [SBUF], &[SBUF]);
}

/// A tag in a message.
pub(super) struct Named(pub TagId);

impl Display for Named {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the `{}` tag", self.0.escape_ascii())
    }
}

#[inline]
fn has_long_length(id: TagId) -> bool {
    matches!(id, tag::RBUF | tag::SBUF | tag::SARC)
}

#[inline]
fn rank(known: &[TagId], id: TagId) -> Option<usize> {
    known.iter().position(|candidate| *candidate == id)
}

impl<const N: usize> Rules<N> {
    pub fn with_short_size(self, is_short: bool) -> Self {
        Self { size: if is_short { Size::Short } else { Size::Whole }, ..self }
    }

    /// Reads a group. `decode` gets each known tag, and must read the whole of its payload.
    pub fn read<'a>(
        &self,
        cursor: &mut Cursor<'a>,
        mut decode: impl FnMut(TagId, &mut Cursor<'a>) -> Result<()>,
    ) -> Result<GroupLayout> {
        let (name, start) = (self.name, cursor.position());
        let size = (self.size != Size::Absent).then(|| cursor.u32("a group's size")).transpose()?;
        let mut layout = GroupLayout::default();
        let mut seen = [false; N];
        loop {
            let tag_start = cursor.position();
            let id = cursor.array("a tag's name")?;
            let length = match id {
                tag::ENDT => break,
                tag::RBUZ if self.group == Group::Reflection => {
                    let message = "compressed reflection data (`RBUZ`) is not supported";
                    return Err(cursor.at(tag_start).error(ErrorKind::Unsupported, message));
                }
                _ if has_long_length(id) => cursor.u32("a tag's length")?,
                _ => cursor.u16("a tag's length")?.into(),
            };
            let mut payload =
                cursor.take(length.into(), "its payload").map_err(|error| error.about(Named(id)))?;
            if layout.order.is_empty() {
                layout.order.reserve(N);
            }
            layout.order.push(id);
            let Some(rank) = rank(&self.known, id) else {
                layout.unknown.push(UnknownTag { group: self.group, id, payload: payload.take_rest() });
                continue;
            };
            if std::mem::replace(&mut seen[rank], true) && !matches!(id, tag::DEPF | tag::DYNL) {
                return Err(cursor.at(tag_start).malformed(format!("{name} has {} twice", Named(id))));
            }
            decode(id, &mut payload)?;
            payload.finish(Named(id))?;
        }
        if let Some(missing) = self.required.iter().find(|id| !layout.order.contains(id)) {
            return Err(cursor.at(start).malformed(format!("{name} lacks {}", Named(*missing))));
        }
        if let Some(size) = size {
            let whole = cursor.position() - start;
            let found = match whole.checked_sub(size as usize) {
                Some(0) => Size::Whole,
                Some(4) => Size::Short,
                _ => {
                    return Err(cursor
                        .at(start)
                        .malformed(format!("{name} takes {whole} bytes, not {size} as it says")));
                }
            };
            layout.has_other_size = found != self.size;
        }
        Ok(layout)
    }

    /// Writes a group with as many of each known tag as `counts` says. `encode` writes their payloads, and is
    /// called in order for the tags that repeat.
    pub fn write<'a>(
        &self,
        out: &mut Output<'a>,
        layout: &'a GroupLayout,
        counts: [usize; N],
        mut encode: impl FnMut(&mut Output<'a>, TagId) -> Result<()>,
    ) -> Result<()> {
        let start = out.len();
        let size = (self.size != Size::Absent).then(|| out.blank());
        let mut unknown = layout.unknown.iter().peekable();
        for id in arrange(&layout.order, &self.known, counts) {
            out.put(&id);
            let mut payload = |out: &mut Output<'a>| {
                let start = out.len();
                match unknown.next_if(|tag| tag.id == id) {
                    Some(tag) => out.borrow(&tag.payload),
                    None => encode(out, id)?,
                }
                Result::Ok(out.len() - start)
            };
            let what = format_args!("the length of {}", Named(id));
            if has_long_length(id) {
                let (blank, length) = (out.blank(), payload(out)?);
                out.fill(blank, narrow::<u32>(length, what)?.to_le_bytes());
            } else {
                let (blank, length) = (out.blank(), payload(out)?);
                out.fill(blank, narrow::<u16>(length, what)?.to_le_bytes());
            }
        }
        out.put(&tag::ENDT);
        if let Some(blank) = size {
            let is_short = (self.size == Size::Short) != layout.has_other_size;
            let size = out.len() - start - if is_short { 4 } else { 0 };
            out.fill(blank, narrow::<u32>(size, format_args!("the size of {}", self.name))?.to_le_bytes());
        }
        Ok(())
    }
}

/// The order in which to write `counts` of each of the `known` tags, and the unknown ones of `stored`. Tags keep
/// their stored places. A new one follows the last of its kind, or else precedes the first that `known` puts later.
pub(super) fn arrange<const N: usize>(
    stored: &[TagId],
    known: &[TagId; N],
    mut counts: [usize; N],
) -> Vec<TagId> {
    let mut order = Vec::with_capacity(stored.len());
    for &id in stored {
        match rank(known, id) {
            Some(rank) if counts[rank] == 0 => continue,
            Some(rank) => counts[rank] -= 1,
            None => {}
        }
        order.push(id);
    }
    for (new_rank, count) in counts.into_iter().enumerate().filter(|(_, count)| *count > 0) {
        let id = known[new_rank];
        let at = (order.iter().rposition(|other| *other == id).map(|last| last + 1))
            .or_else(|| order.iter().position(|other| rank(known, *other) > Some(new_rank)))
            .unwrap_or(order.len());
        order.splice(at..at, std::iter::repeat_n(id, count));
    }
    order
}
