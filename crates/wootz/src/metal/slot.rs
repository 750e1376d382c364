//! Naming an argument or a function constant.

use std::fmt::{self, Display};

use wootz_file::excerpt;

/// Picks an argument or a function constant. Made from its index (a `u32`) or its name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Slot<'a> {
    /// The `n` of `[[buffer(n)]]`, `[[threadgroup(n)]]` or `[[function_constant(n)]]`.
    Index(u32),
    /// The name in the source. A path to a member of an argument buffer may follow the name or the index, as in
    /// `args.weights[3]` or `2[0].indices`.
    Name(&'a str),
}

impl From<u32> for Slot<'_> {
    fn from(index: u32) -> Self {
        Self::Index(index)
    }
}

impl<'a> From<&'a str> for Slot<'a> {
    fn from(name: &'a str) -> Self {
        Self::Name(name)
    }
}

impl Display for Slot<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Index(index) => write!(f, "{index}"),
            Self::Name(name) => write!(f, "`{}`", excerpt(name)),
        }
    }
}

impl<'a> Slot<'a> {
    /// The argument, and the path from there to a member.
    pub(super) fn split(self) -> (Self, &'a str) {
        let Self::Name(text) = self else { return (self, "") };
        let (root, path) = text.split_at(text.find(['.', '[']).unwrap_or(text.len()));
        (root.parse().map_or(Self::Name(root), Self::Index), path)
    }

    /// The index that this stands for, among the (index, name) pairs of one table.
    pub(super) fn find<'k>(
        self,
        table: &str,
        entries: impl Iterator<Item = (u32, &'k str)> + Clone,
    ) -> Result<u32, String> {
        let found =
            entries.clone().find(|&(index, name)| self == Self::Index(index) || self == Slot::Name(name));
        found.map(|(index, _)| index).ok_or_else(|| {
            let known: Vec<_> =
                entries.take(64).map(|(index, name)| format!("{index} `{}`", excerpt(name))).collect();
            format!(
                "there is no {table} {self}; it has {}",
                if known.is_empty() { "none".into() } else { known.join(", ") }
            )
        })
    }
}
