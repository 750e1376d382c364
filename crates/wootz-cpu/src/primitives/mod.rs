//! The building blocks that several operations share.

pub(crate) mod copy;
pub(crate) mod fetch;
pub(crate) mod fold;
pub(crate) mod long_sum;
pub(crate) mod product;
pub(crate) mod transpose;
pub(crate) mod window;
