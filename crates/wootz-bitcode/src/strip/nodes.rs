//! Which pieces of metadata are still wanted: marking from the roots that stay, and emptying the rest.

use std::collections::HashSet;

use crate::MetadataId;
use crate::bitstream::{Record, Stored, Tree, Writer};
use crate::codes::{block, metadata as code};
use crate::error::{Error, ErrorKind, Result};
use crate::read::split_strings;

/// The metadata of the module, followed by that of the function at hand.
#[derive(Default)]
pub(super) struct Nodes(Vec<Node>);

#[derive(Clone, Default)]
struct Node {
    /// Those of a tuple, without the nulls.
    operands: Vec<u64>,
    is_debug: bool,
    stays: bool,
}

/// Whether a record of a metadata block is one node.
fn is_node(record: &Record) -> bool {
    use code::*;
    !matches!(record.code, KIND | NAME | NAMED | STRINGS | GLOBAL_ATTACHMENT | INDEX_OFFSET | INDEX)
}

fn is_tuple(record: &Record) -> bool {
    matches!(record.code, code::TUPLE | code::DISTINCT_TUPLE)
}

pub(super) fn is_debug_node(record: &Record) -> bool {
    is_node(record)
        && !is_tuple(record)
        && !matches!(record.code, code::STRING | code::VALUE | code::OLD_TUPLE)
}

impl Nodes {
    /// Adds the metadata of a module or a function, and gives the id of the first piece.
    pub fn read(&mut self, owner: &mut Tree<'_>) -> Result<usize> {
        let first = self.0.len();
        for Stored { record, blob, .. } in owner.blocks(block::METADATA).flat_map(Tree::records) {
            match record.code {
                code::OLD_TUPLE => {
                    let message = "stripping metadata from before LLVM 3.6 is not supported";
                    return Err(Error::new(ErrorKind::Unsupported, record.offset, message));
                }
                code::STRINGS => self.0.extend(split_strings(record, blob)?.iter().map(|_| Node::default())),
                _ if is_tuple(record) => {
                    let operands = record.operands.iter().filter_map(|id| id.checked_sub(1)).collect();
                    self.0.push(Node { operands, ..Node::default() });
                }
                _ if is_node(record) => {
                    self.0.push(Node { is_debug: is_debug_node(record), ..Node::default() })
                }
                _ => {}
            }
        }
        Ok(first)
    }

    /// Keeps a node and all that it leads to, up to any debug information.
    pub fn keep(&mut self, id: u64) {
        let mut pending = vec![id];
        while let Some(id) = pending.pop() {
            if let Some(node) = self.0.get_mut(id as usize).filter(|node| !node.stays && !node.is_debug) {
                node.stays = true;
                pending.extend(&node.operands);
            }
        }
    }

    /// Keeps everything but the contents of these `lists` of files, in which a file is its path and its text.
    pub fn keep_all_but_texts(&mut self, lists: &[MetadataId]) {
        let mut is_text = vec![false; self.0.len()];
        let lists: HashSet<_> = lists.iter().collect();
        for &file in lists.into_iter().flat_map(|list| &self.0[list.0 as usize].operands) {
            if let [_path, text] = self.0[file as usize].operands[..] {
                is_text[text as usize] = true;
            }
        }
        self.0.iter_mut().zip(is_text).for_each(|(node, is_text)| node.stays |= !is_text);
    }

    /// Whether it is debug information that goes.
    fn is_dropped(&self, id: u64) -> bool {
        self.0.get(id as usize).is_some_and(|node| node.is_debug && !node.stays)
    }

    /// Takes debug information out of a record's pairs of kind and node, and keeps the others. Gives whether any is left.
    pub fn strip_attachments(&mut self, record: &mut Record) -> bool {
        let pairs = record.operands.split_off(record.operands.len() % 2);
        for &[kind, id] in pairs.as_chunks().0 {
            if !self.is_dropped(id) {
                self.keep(id);
                record.operands.extend([kind, id]);
            }
        }
        record.operands.len() > 1
    }

    /// Empties what was not kept of the metadata that was [read](Self::read) last, from `first` on, and forgets it.
    pub fn sweep(&mut self, owner: &mut Tree<'_>, first: usize) -> Result<()> {
        let mut stays = self.0[first..].iter().map(|node| node.stays);
        for Stored { record, blob, .. } in owner.blocks(block::METADATA).flat_map(Tree::records) {
            if record.code == code::STRINGS {
                let strings = split_strings(record, blob)?.into_iter().zip(&mut stays);
                let (split, joined) = join(strings.map(|(string, stays)| if stays { string } else { &[] }));
                (record.operands[1], *blob) = (split as u64, joined.into());
            } else if is_node(record) && stays.next() == Some(false) && record.code != code::VALUE {
                record.code = if record.code == code::STRING { code::STRING } else { code::TUPLE };
                record.operands.clear();
            } else if is_tuple(record) {
                // That of a loop has the lines at which it starts and ends.
                record.operands.retain(|id| !id.checked_sub(1).is_some_and(|id| self.is_dropped(id)));
            }
        }
        self.0.truncate(first);
        Ok(())
    }
}

/// The blob that [`split_strings`] reads, and where its text starts.
fn join<'a>(strings: impl Iterator<Item = &'a [u8]>) -> (usize, Vec<u8>) {
    let (mut lengths, mut text) = (Writer::default(), Vec::new());
    for string in strings {
        lengths.variable(string.len() as u64, 6);
        text.extend(string);
    }
    lengths.align();
    (lengths.bytes.len(), [lengths.bytes, text].concat())
}
