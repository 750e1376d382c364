//! Text from a file, on its way to a terminal.

use std::borrow::Cow;

/// `text` on one line, with escapes for whatever a terminal would act on or hide.
pub fn printable(text: &str) -> Cow<'_, str> {
    const PRINTABLE_BUT_ESCAPED: [char; 3] = ['\'', '"', '\\'];
    // No early exit, so that this is vectorised.
    if text.bytes().fold(true, |is_plain, byte| is_plain & matches!(byte, b' '..=b'~')) {
        return text.into();
    }
    let pieces = text.split_inclusive(PRINTABLE_BUT_ESCAPED).flat_map(|piece| {
        let (body, end) = piece.split_at(piece.trim_end_matches(PRINTABLE_BUT_ESCAPED).len());
        body.escape_debug().chain(end.chars())
    });
    pieces.collect()
}

/// As [`printable`], for a message: long text keeps only its two ends.
pub fn excerpt(text: &str) -> Cow<'_, str> {
    const END_BYTES: usize = 100;
    if text.len() <= 2 * END_BYTES {
        return printable(text);
    }
    let start = &text[..text.floor_char_boundary(END_BYTES)];
    let end = &text[text.ceil_char_boundary(text.len() - END_BYTES)..];
    format!("{}…{}", printable(start), printable(end)).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_a_terminal_would_act_on_is_escaped() {
        assert_eq!(printable(r#"größe "a\b" 'c'"#), r#"größe "a\b" 'c'"#);
        assert_eq!(printable("a\x1b[2J\n\u{9b}\u{202e}"), r"a\u{1b}[2J\n\u{9b}\u{202e}");
    }

    #[test]
    fn a_long_text_keeps_its_ends() {
        let quoted = excerpt(&format!("a{}z", "é".repeat(5000))).into_owned();
        assert_eq!(quoted, format!("a{0}…{0}z", "é".repeat(49)));
    }
}
