//! The operations. Each has a `plan`, which makes a [`Kernel`](crate::kernel::Kernel) for one task.

pub(crate) mod attention;
pub(crate) mod bounds;
pub(crate) mod conv;
pub(crate) mod copy;
pub(crate) mod epilogue;
pub(crate) mod fill;
pub(crate) mod float_product;
pub(crate) mod index;
pub(crate) mod map;
pub(crate) mod matmul;
pub(crate) mod pool;
pub(crate) mod reduce;
pub(crate) mod scan;
pub(crate) mod softmax;
pub(crate) mod sort;
