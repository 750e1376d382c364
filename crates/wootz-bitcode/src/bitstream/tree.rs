//! A bitstream held whole, so that its records can be changed and written again.

use std::borrow::Cow;
use std::rc::Rc;

use super::{Abbreviation, Entry, Header, Record, Stream};
use crate::codes::block;
use crate::error::Result;

/// A block, with its entries if it was opened.
pub(crate) struct Tree<'a> {
    pub id: u64,
    /// Where it started, in words from the magic, which is how records refer to it.
    pub position: u64,
    pub items: Vec<Item<'a>>,
    pub(super) width: u32,
    /// The body of a block that was not opened.
    pub(super) closed: Option<&'a [u8]>,
}

pub(crate) enum Item<'a> {
    Abbreviation(Rc<Abbreviation>),
    Record(Stored<'a>),
    Block(Tree<'a>),
}

/// A record that keeps its abbreviation for as long as it fits that.
pub(crate) struct Stored<'a> {
    pub record: Record,
    pub blob: Cow<'a, [u8]>,
    pub(super) form: Option<Rc<Abbreviation>>,
}

impl<'a> Tree<'a> {
    /// Reads the outermost blocks. `opens` says whether to open one, given the id of its parent and its own, and
    /// must allow no block within its own sort.
    pub fn read_all(input: &'a [u8], opens: fn(Option<u64>, u64) -> bool) -> Result<Vec<Self>> {
        let mut stream = Stream::open(input)?;
        stream.top_level()?.iter().map(|header| Self::read(&mut stream, None, header, opens)).collect()
    }

    fn read(
        stream: &mut Stream<'a>,
        parent: Option<u64>,
        header: &Header,
        opens: fn(Option<u64>, u64) -> bool,
    ) -> Result<Self> {
        // A word that starts the block, and one for its length, come before the body.
        let position = ((header.body.start - stream.bitcode.start) as u64 / 4).saturating_sub(2);
        let mut tree = Self { id: header.id, position, items: Vec::new(), width: header.width, closed: None };
        if header.id == block::INFO {
            stream.read_block_info(header)?;
        }
        if !opens(parent, header.id) {
            return Ok(Self { closed: Some(&stream.input[header.body.clone()]), ..tree });
        }
        let mut block = stream.enter(header);
        loop {
            let (mut record, known) = (Record::default(), block.abbreviations.own.len());
            let entry = stream.next(&mut block, &mut record)?;
            tree.items.extend(block.abbreviations.own[known..].iter().cloned().map(Item::Abbreviation));
            tree.items.push(match entry {
                None => return Ok(tree),
                Some(Entry::Block(inner)) => Item::Block(Self::read(stream, Some(header.id), &inner, opens)?),
                Some(Entry::Record) => {
                    let blob = stream.input[record.blob.clone()].into();
                    Item::Record(Stored {
                        form: block.abbreviations.get(record.abbreviation).cloned(),
                        record,
                        blob,
                    })
                }
            });
        }
    }

    /// The blocks directly within it that have this id.
    pub fn blocks(&mut self, id: u64) -> impl Iterator<Item = &mut Self> {
        self.items.iter_mut().filter_map(move |item| match item {
            Item::Block(inner) if inner.id == id => Some(inner),
            _ => None,
        })
    }

    /// The records directly within it.
    pub fn records(&mut self) -> impl Iterator<Item = &mut Stored<'a>> {
        self.items
            .iter_mut()
            .filter_map(|item| if let Item::Record(stored) = item { Some(stored) } else { None })
    }

    /// Lets `keep` change each record directly within it, or remove it.
    pub fn retain(&mut self, mut keep: impl FnMut(&mut Record) -> bool) {
        self.items
            .retain_mut(|item| if let Item::Record(stored) = item { keep(&mut stored.record) } else { true });
    }
}
