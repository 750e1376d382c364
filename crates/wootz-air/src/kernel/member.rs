//! Finding a member of an argument buffer by its path, such as `[1].indices` or `.weights[3]`.

use wootz_bitcode::air::{self, Cursor, Field, Indirect};
use wootz_file::excerpt;

use super::{ArgumentKind, Element, Kernel};
use crate::error::{Error, Result};

/// The most bytes that one argument buffer may take. The caller makes it up from its members.
const MAX_BYTES: usize = 1 << 20;

/// A pointer or a value in an argument buffer.
#[derive(Clone, Debug)]
pub struct Member {
    /// The way to it. The first hop is in the argument's own buffer, and each but the last is to a pointer, which
    /// leads to the buffer of the next.
    pub hops: Vec<Hop>,
    /// For a pointer, what the kernel may do through it.
    pub pointer: Option<ArgumentKind>,
    /// How many bytes it takes in its buffer.
    pub bytes: usize,
    /// What it holds or points to.
    pub element: Element,
}

/// A position in an argument buffer.
#[derive(Clone, Copy, Debug, Default)]
pub struct Hop {
    /// Bytes from its start.
    pub offset: usize,
    /// How long the buffer is if it ends with the struct that this lies in.
    pub buffer_bytes: usize,
}

/// What the path has led to so far.
struct Here<'m> {
    type_name: &'m str,
    /// That of one element.
    size: usize,
    length: Length,
    fields: Option<Cursor<'m>>,
    pointer: Option<air::Argument<'m>>,
}

#[derive(Clone, Copy, PartialEq)]
enum Length {
    One,
    Array(usize),
    /// What a pointer points to.
    Any,
}

struct Walk<'m> {
    here: Here<'m>,
    passed: Vec<Hop>,
    hop: Hop,
}

impl Kernel {
    /// The member that `path` leads to from the argument at `position`. A path is made of `.name` and `[index]`.
    /// It may go on through a pointer to another argument buffer, and indexes a `metal::array` as an array.
    pub fn member(&self, position: usize, mut path: &str) -> Result<Member> {
        let (entry, wanted) = (self.entry_point()?, self.arguments[position].parameter);
        let mut all =
            entry.arguments.tuples("an argument").map(|tuple| air::Argument::read(tuple?, entry.body));
        let root = all.find(|argument| argument.as_ref().is_ok_and(|argument| argument.parameter == wanted));
        let mut walk = Walk::new(&root.expect("the kernel's arguments come from this list")?, Vec::new())?;
        while !path.is_empty() {
            if let Some(rest) = path.strip_prefix('.') {
                let name;
                (name, path) = rest.split_at(rest.find(['.', '[']).unwrap_or(rest.len()));
                walk.field(name)?;
            } else {
                let index = path.strip_prefix('[').and_then(|rest| rest.split_once(']'));
                let index = index.and_then(|(digits, rest)| Some((digits.parse().ok()?, rest)));
                let (index, rest) =
                    index.ok_or_else(|| Error::invalid("a path is made of `.name` and `[index]`"))?;
                walk.index(index)?;
                path = rest;
            }
        }
        walk.finish()
    }
}

impl<'m> Walk<'m> {
    /// Starts on what `buffer` points to.
    fn new(buffer: &air::Argument<'m>, passed: Vec<Hop>) -> Result<Self> {
        let here = Here {
            type_name: buffer.type_name.unwrap_or_default(),
            size: buffer.type_size.unwrap_or(0) as usize,
            length: if buffer.buffer_size.is_some() { Length::One } else { Length::Any },
            fields: buffer.struct_type_info,
            pointer: None,
        };
        let hop = Hop { offset: 0, buffer_bytes: within_limit(here.size)? };
        Ok(Self { here, passed, hop })
    }

    fn follow_pointer(&mut self) -> Result<()> {
        if self.here.length != Length::One {
            return Ok(());
        }
        let Some(pointer) = self.here.pointer.take() else { return Ok(()) };
        if pointer.kind != "air.indirect_buffer" {
            return Err(Error::invalid("it leads into a plain buffer, which is bound whole"));
        }
        self.passed.push(self.hop);
        *self = Self::new(&pointer, std::mem::take(&mut self.passed))?;
        Ok(())
    }

    fn fields(&self) -> Result<Vec<Field<'m>>> {
        Ok(self.here.fields.map(Field::read_all).transpose()?.unwrap_or_default())
    }

    fn field(&mut self, name: &str) -> Result<()> {
        self.follow_pointer()?;
        self.expect_no_array()?;
        let fields = self.fields()?;
        let field = fields.iter().find(|field| field.name == name).ok_or_else(|| {
            let known: Vec<_> =
                fields.iter().take(64).map(|field| format!("`{}`", excerpt(field.name))).collect();
            let (type_name, name) = (excerpt(self.here.type_name), excerpt(name));
            let known = if known.is_empty() { "none".into() } else { known.join(", ") };
            Error::invalid(format!("`{type_name}` has no member `{name}`; it has {known}"))
        })?;
        self.enter(field)
    }

    fn enter(&mut self, field: &Field<'m>) -> Result<()> {
        let argument = match field.indirect {
            Some(Indirect::Argument(tuple)) => Some(air::Argument::read_member(tuple)?),
            _ => None,
        };
        if let Some(other) =
            argument.as_ref().filter(|it| !it.is_buffer() && it.kind != "air.indirect_constant")
        {
            return Err(Error::unsupported(format_args!("a member of kind `{}`", excerpt(other.kind))));
        }
        self.hop.offset = within_limit(self.hop.offset.saturating_add(field.offset as usize))?;
        self.here = Here {
            type_name: field.type_name,
            size: field.size as usize,
            length: if field.array_entries == 0 {
                Length::One
            } else {
                Length::Array(field.array_entries as usize)
            },
            fields: field.struct_type_info,
            pointer: argument.filter(air::Argument::is_buffer),
        };
        Ok(())
    }

    fn index(&mut self, index: usize) -> Result<()> {
        self.follow_pointer()?;
        if self.here.length == Length::One
            && let [only] = self.fields()?[..]
        {
            self.enter(&only)?;
        }
        let start = within_limit(index.saturating_mul(self.here.size).saturating_add(self.hop.offset))?;
        match std::mem::replace(&mut self.here.length, Length::One) {
            Length::One => return Err(Error::invalid("it indexes something that is not an array")),
            Length::Array(length) if index >= length => {
                return Err(Error::invalid(format!("{index} is beyond an array of {length}")));
            }
            Length::Array(_) => {}
            Length::Any => self.hop.buffer_bytes = within_limit(start + self.here.size)?,
        }
        self.hop.offset = start;
        Ok(())
    }

    fn expect_no_array(&self) -> Result<()> {
        match self.here.length {
            Length::Array(length) => Err(Error::invalid(format!("an array of {length} needs an index"))),
            _ => Ok(()),
        }
    }

    fn finish(mut self) -> Result<Member> {
        let Here { type_name, size, length, fields, ref pointer } = self.here;
        let (bytes, element) = match pointer {
            Some(pointer) => self.expect_no_array().map(|()| (size_of::<u64>(), Element::of(pointer)))?,
            None => {
                let count = if let Length::Array(count) = length { count } else { 1 };
                (size.saturating_mul(count), Element::new(type_name, fields, size))
            }
        };
        if self.hop.offset.saturating_add(bytes) > self.hop.buffer_bytes {
            return Err(Error::malformed("a member lies outside its struct"));
        }
        self.passed.push(self.hop);
        Ok(Member { hops: self.passed, pointer: pointer.as_ref().map(ArgumentKind::of), bytes, element })
    }
}

fn within_limit(bytes: usize) -> Result<usize> {
    let refuse = || Error::invalid(format!("an argument buffer takes at most {MAX_BYTES} bytes"));
    Some(bytes).filter(|&bytes| bytes <= MAX_BYTES).ok_or_else(refuse)
}
