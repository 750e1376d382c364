//! The attributes of a call's arguments that change what the call means.

use std::collections::HashMap;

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
