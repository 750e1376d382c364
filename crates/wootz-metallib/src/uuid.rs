//! A library's identity.

use std::fmt::{self, Debug, Display};
use std::str::FromStr;

use crate::{Error, Result};

/// The UUID of a library, with its bytes in file order.
///
/// It prints with hyphens, or as 32 bare digits under `{:x}`, and parses from either.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Uuid(pub [u8; 16]);

impl Uuid {
    /// A name-based UUID of version 8 (RFC 9562) from a SHA-256 digest.
    pub(crate) fn from_digest(digest: [u8; 32]) -> Self {
        let mut bytes: [u8; 16] = std::array::from_fn(|index| digest[index]);
        bytes[6] = bytes[6] & 0x0f | 0x80;
        bytes[8] = bytes[8] & 0x3f | 0x80;
        Self(bytes)
    }
}

impl fmt::LowerHex for Uuid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", u128::from_be_bytes(self.0))
    }
}

impl Display for Uuid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let hex = format!("{self:x}");
        write!(f, "{}-{}-{}-{}-{}", &hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..])
    }
}

impl Debug for Uuid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Display::fmt(self, f)
    }
}

impl FromStr for Uuid {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let digits = text.replace('-', "");
        let is_hex = digits.len() == 32 && digits.bytes().all(|digit| digit.is_ascii_hexdigit());
        let number = u128::from_str_radix(&digits, 16).ok().filter(|_| is_hex);
        let invalid = || Error::invalid(format!("`{text}` is not a UUID: expected 32 hexadecimal digits"));
        number.map(|number| Self(number.to_be_bytes())).ok_or_else(invalid)
    }
}
