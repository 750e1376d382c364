//! A user's text, as packed batches.

use std::path::Path;

use anyhow::{Result, ensure};
use wootz::{Array, Arrays, Device, nn};

/// Tokens of several documents in a row.
#[derive(Arrays)]
pub struct Batch {
    pub tokens: Array,
    /// Which document each is from.
    pub ids: Array,
    /// The token that follows each in its document.
    pub labels: Array,
}

/// A token, its document and its label, for each position of a corpus.
pub struct Corpus(Vec<[i32; 3]>);

pub fn read(path: &Path) -> Result<String> {
    let bytes = std::fs::read(path)?;
    let (text, encoding, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    ensure!(!is_malformed && !text.contains('\0'), "it is not {} text; save it as UTF-8", encoding.name());
    Ok(text.into())
}

/// The paragraphs: the runs of lines between blank ones.
pub fn documents(text: &str) -> Vec<String> {
    let lines: Vec<_> = text.lines().collect();
    lines
        .split(|line| line.trim().is_empty())
        .filter(|run| !run.is_empty())
        .map(|run| run.join("\n"))
        .collect()
}

impl Corpus {
    /// Each document is followed by `end`, and is cut into parts of at most `context` tokens.
    pub fn new(documents: &[Vec<u32>], end: u32, context: usize) -> Self {
        let (mut positions, mut id) = (Vec::new(), 0);
        for document in documents {
            let labels: Vec<_> = document.iter().skip(1).chain([&end]).collect();
            for (tokens, labels) in document.chunks(context).zip(labels.chunks(context)) {
                id += 1;
                positions.extend(
                    tokens.iter().zip(labels).map(|(&token, &&label)| [token as i32, id, label as i32]),
                );
            }
        }
        Self(positions)
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// The batch of `len` tokens for a step. The last of a pass over the corpus is filled up with padding.
    pub fn batch(&self, device: &Device, step: usize, len: usize) -> wootz::Result<Batch> {
        let run = self.0.chunks(len).nth(step % self.0.len().div_ceil(len)).expect("it is in range");
        let column = |column: usize, padding: i32| {
            let mut values: Vec<_> = run.iter().map(|position| position[column]).collect();
            values.resize(len, padding);
            Array::from_slice(device, &[len], &values)
        };
        Ok(Batch { tokens: column(0, 0)?, ids: column(1, 0)?, labels: column(2, nn::IGNORED_LABEL)? })
    }
}
