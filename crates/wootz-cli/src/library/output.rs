//! What the commands print.

use std::fmt::Display;
use std::io::Write;

use crate::failure::Result;
use crate::print;

pub fn print_json(value: &impl serde::Serialize) -> Result<()> {
    print::buffered(|out| {
        // JSON escapes only the first 32 control characters, and terminals act on those from 127 to 159 too.
        let text = serde_json::to_string_pretty(value)?;
        let is_control = |letter| ('\u{7f}'..='\u{9f}').contains(&letter);
        for piece in text.split_inclusive(is_control) {
            match piece.chars().next_back().filter(|&last| is_control(last)) {
                Some(last) => write!(out, "{}\\u{:04x}", piece.trim_end_matches(last), u32::from(last))?,
                None => out.write_all(piece.as_bytes())?,
            }
        }
        writeln!(out)
    })
}

pub fn warn(message: impl Display) {
    print::note(format_args!("warning: {message}"));
}

/// `1 function`, `2 functions`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
