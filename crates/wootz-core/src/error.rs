//! Shorthands for the errors that checks give.

/// An [`ErrorKind::InvalidArgument`] with a formatted message.
macro_rules! invalid {
    ($($text:tt)*) => { $crate::Error::new($crate::ErrorKind::InvalidArgument, format!($($text)*)) };
}

/// An [`ErrorKind::ShapeMismatch`] with a formatted message.
macro_rules! mismatch {
    ($($text:tt)*) => { $crate::Error::new($crate::ErrorKind::ShapeMismatch, format!($($text)*)) };
}

pub(crate) use {invalid, mismatch};
