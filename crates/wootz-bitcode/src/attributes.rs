//! The attributes of a call's arguments that change what the call means.

use std::collections::HashMap;

use crate::Module;

/// Stands for the attributes of one call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AttributesId(pub(crate) u64);

/// What a call says about one pointer argument.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ArgumentAttributes {
    /// The pointer's alignment in bytes, where stated.
    pub align: Option<u32>,
    /// Whether the callee gets a pointer to its own copy.
    pub by_value: bool,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct AttributeTable {
    /// By group id: whom the group concerns, with arguments counted from 1, and what it says.
    pub groups: HashMap<u64, (u64, ArgumentAttributes)>,
    /// The group ids of each [`AttributesId`] from 1 on.
    pub lists: Vec<Vec<u64>>,
}

impl Module {
    /// What the call with these attributes says about its argument at `position`.
    pub fn argument_attributes(&self, id: AttributesId, position: usize) -> ArgumentAttributes {
        let table = &self.attributes;
        let list = usize::try_from(id.0.wrapping_sub(1)).ok().and_then(|index| table.lists.get(index));
        let mut groups = list.into_iter().flatten().filter_map(|group| table.groups.get(group));
        groups.find(|(subject, _)| *subject == position as u64 + 1).map(|group| group.1).unwrap_or_default()
    }
}
