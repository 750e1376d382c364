//! The few directives that our `.wgsl` files use, since WGSL has neither a preprocessor nor generics.
//!
//! | Line | Meaning |
//! |---|---|
//! | `#if NAME`, `#if !NAME`, optional `#else`, `#end` | Keeps the lines if the constant is (not) non-zero |
//! | `#for i in COUNT`, `#end` | Unrolls: one block for each `const i`, so that arrays indexed by it stay in registers |
//! | `#include FILE KEY=value …` | Inserts one of `INCLUDES`, with each `${KEY}` replaced |
//!
//! Templates are part of the crate, and a test expands them all, so a malformed one panics.

use std::collections::HashMap;
use std::fmt::Write;

const INCLUDES: &[(&str, &str)] = &[
    ("collect.wgsl", include_str!("../attention/collect.wgsl")),
    ("column_fold.wgsl", include_str!("../wgsl/column_fold.wgsl")),
    ("dots.wgsl", include_str!("../attention/dots.wgsl")),
    ("halves.wgsl", include_str!("../wgsl/halves.wgsl")),
    ("heads.wgsl", include_str!("../attention/heads.wgsl")),
    ("integer.wgsl", include_str!("../wgsl/integer.wgsl")),
    ("lanes.wgsl", include_str!("../wgsl/lanes.wgsl")),
    ("line.wgsl", include_str!("../wgsl/line.wgsl")),
    ("multiply.wgsl", include_str!("../wgsl/multiply.wgsl")),
    ("no_sums.wgsl", include_str!("../wgsl/no_sums.wgsl")),
    ("operand.wgsl", include_str!("../program/operand.wgsl")),
    ("patch.wgsl", include_str!("../wgsl/patch.wgsl")),
    ("place.wgsl", include_str!("../wgsl/place.wgsl")),
    ("spill.wgsl", include_str!("../wgsl/spill.wgsl")),
    ("stage.wgsl", include_str!("../wgsl/stage.wgsl")),
    ("stage_chunks.wgsl", include_str!("../product/stage_chunks.wgsl")),
    ("team_fold.wgsl", include_str!("../wgsl/team_fold.wgsl")),
    ("team_scan.wgsl", include_str!("../wgsl/team_scan.wgsl")),
    ("team_stripe.wgsl", include_str!("../wgsl/team_stripe.wgsl")),
    ("weigh.wgsl", include_str!("../attention/weigh.wgsl")),
];

/// The constants that directives can name.
pub(super) struct Scope(HashMap<&'static str, usize>);

impl Scope {
    pub fn new() -> Self {
        Self(HashMap::new())
    }

    pub fn set(&mut self, name: &'static str, value: usize) {
        self.0.insert(name, value);
    }

    fn value(&self, word: &str) -> usize {
        match word.strip_prefix('!') {
            Some(word) => usize::from(self.value(word) == 0),
            None => word
                .parse()
                .ok()
                .or_else(|| self.0.get(word).copied())
                .unwrap_or_else(|| panic!("`{word}` is not defined")),
        }
    }
}

/// Appends `source` to `out`, with its directives carried out.
pub(super) fn expand(source: &str, scope: &Scope, out: &mut String) {
    let lines: Vec<_> =
        source.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with("//")).collect();
    expand_lines(&lines, scope, out);
}

fn expand_lines(mut lines: &[&str], scope: &Scope, out: &mut String) {
    while let Some((line, rest)) = lines.split_first() {
        lines = rest;
        if !line.starts_with('#') {
            writeln!(out, "{line}").unwrap();
            continue;
        }
        match line.split_whitespace().collect::<Vec<_>>()[..] {
            ["#if", condition] => {
                let (then, otherwise) = take_block(&mut lines);
                expand_lines(if scope.value(condition) != 0 { then } else { otherwise }, scope, out);
            }
            ["#for", name, "in", count] => {
                let mut body = String::new();
                expand_lines(take_block(&mut lines).0, scope, &mut body);
                for index in 0..scope.value(count) {
                    writeln!(out, "{{ const {name} = {index}u;\n{body}}}").unwrap();
                }
            }
            ["#include", file, ref arguments @ ..] => {
                let (_, source) =
                    INCLUDES.iter().find(|(name, _)| *name == file).expect("an included file is listed");
                let arguments = arguments
                    .iter()
                    .map(|argument| argument.split_once('=').expect("an argument is KEY=value"));
                let source = arguments.fold(source.to_string(), |text, (key, value)| {
                    text.replace(&format!("${{{key}}}"), value)
                });
                expand(&source, scope, out);
            }
            _ => panic!("`{line}` is not a directive"),
        }
    }
}

/// Replaces `word` wherever it is a whole identifier.
pub(super) fn replace_word(text: &str, word: &str, with: &str) -> String {
    let in_word = |c: char| c.is_alphanumeric() || c == '_';
    let (mut out, mut copied) = (String::with_capacity(text.len()), 0);
    for (at, _) in text.match_indices(word) {
        if !text[..at].ends_with(in_word) && !text[at + word.len()..].starts_with(in_word) {
            out.extend([&text[copied..at], with]);
            copied = at + word.len();
        }
    }
    out + &text[copied..]
}

/// Takes the lines up to the matching `#end`, as those before and those after an `#else`.
fn take_block<'a, T: AsRef<str>>(lines: &mut &'a [T]) -> (&'a [T], &'a [T]) {
    let (all, mut depth, mut middle) = (*lines, 0, None);
    for (at, line) in all.iter().enumerate() {
        match line.as_ref().split_whitespace().next() {
            Some("#if" | "#for") => depth += 1,
            Some("#else") if depth == 0 => middle = Some(at),
            Some("#end") if depth > 0 => depth -= 1,
            Some("#end") => {
                *lines = &all[at + 1..];
                return middle.map_or((&all[..at], &[]), |middle| (&all[..middle], &all[middle + 1..at]));
            }
            _ => {}
        }
    }
    panic!("a block lacks its `#end`")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_nest() {
        let mut scope = Scope::new();
        scope.set("N", 2);
        scope.set("OFF", 0);
        let mut out = String::new();
        expand(
            "#if OFF\nno\n#else\n  #for i in N\n#if !OFF\nf(i);\n#else\nno\n#end\n#end\n#end\n// note\nlast",
            &scope,
            &mut out,
        );
        assert_eq!(out, "{ const i = 0u;\nf(i);\n}\n{ const i = 1u;\nf(i);\n}\nlast\n");
    }
}
