//! Shorthands for errors.

/// The file breaks the standard, whatever the inputs.
macro_rules! damaged {
    ($($text:tt)*) => { wootz_core::Error::new(wootz_core::ErrorKind::BadFile, format!($($text)*)) };
}

/// A valid model has something that is not implemented. The message is the name of that thing.
macro_rules! declined {
    ($($text:tt)*) => { wootz_core::Error::new(wootz_core::ErrorKind::Unsupported, format!($($text)*)) };
}

/// The arrays do not suit the model, or one of its nodes.
macro_rules! invalid {
    ($($text:tt)*) => { wootz_core::Error::new(wootz_core::ErrorKind::InvalidArgument, format!($($text)*)) };
}

pub(crate) use {damaged, declined, invalid};

pub fn unreadable(cause: std::io::Error) -> wootz_core::Error {
    wootz_core::Error::new(wootz_core::ErrorKind::Io, cause.to_string())
}
