//! JSON objects, a member at a time. Values stay text, so that a huge one is refused before it is parsed.

use std::collections::HashSet;
use std::fmt;

use serde::Deserializer as _;
use serde::de::{Error as _, MapAccess, Visitor};
use serde_json::value::RawValue;
use wootz_file::excerpt;

use super::MAX_TENSORS;

/// The limit that safetensors sets on its header.
pub(super) const MAX_BYTES: u64 = 100_000_000;
/// The most text that is parsed for one tensor.
const MAX_VALUE_BYTES: usize = 4096;

/// Whether these first bytes of a file could be those of a JSON object. Binary lengths have zeros in them.
pub(super) fn starts_an_object(start: &[u8]) -> bool {
    let first = without_byte_order_mark(start).trim_ascii_start().first();
    !start.is_empty() && !start.contains(&0) && first.is_none_or(|&first| first == b'{')
}

pub(super) fn without_byte_order_mark(text: &[u8]) -> &[u8] {
    text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text)
}

/// The members of an object, in order. Each name may come once.
pub(super) fn members(text: &[u8]) -> Result<Vec<(String, &RawValue)>, String> {
    // The parser would quote all of a string that stood here.
    if !text.trim_ascii_start().starts_with(b"{") {
        return Err("expected an object".into());
    }
    let mut parser = serde_json::Deserializer::from_slice(text);
    let members = parser.deserialize_map(Members).and_then(|members| parser.end().map(|()| members));
    let members = members.map_err(|cause| cause.to_string())?;
    let mut seen = HashSet::new();
    match members.iter().find(|(name, _)| !seen.insert(name)) {
        Some((name, _)) => Err(format!("the name `{}` comes twice", excerpt(name))),
        None => Ok(members),
    }
}

/// Parses what is said about the tensor `name`.
pub(super) fn parse<T: serde::de::DeserializeOwned>(name: &str, value: &RawValue) -> Result<T, String> {
    let parsed = match value.get().len() {
        0..=MAX_VALUE_BYTES => serde_json::from_str(value.get()).map_err(|cause| cause.to_string()),
        bytes => Err(format!("its description takes {bytes} bytes; the most is {MAX_VALUE_BYTES}")),
    };
    parsed.map_err(|reason| format!("`{}`: {}", excerpt(name), excerpt(&reason)))
}

struct Members;

impl<'de> Visitor<'de> for Members {
    type Value = Vec<(String, &'de RawValue)>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let mut members = Vec::new();
        while let Some(member) = map.next_entry()? {
            // One more is the metadata.
            if members.len() > MAX_TENSORS {
                return Err(A::Error::custom(format_args!("it lists more than {MAX_TENSORS} tensors")));
            }
            members.push(member);
        }
        Ok(members)
    }
}
