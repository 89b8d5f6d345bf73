//! What is wrong with a file, and how much of the file that may repeat.

use std::fmt;

use crate::model::{printable, sha256};

/// A manifest or template that cannot be used. It displays as one line.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FileError {
    pub file: String,
    pub line: Option<usize>,
    pub cause: String,
    /// What the file was when it was read: a hash of its bytes, or a fixed word if it has none.
    pub content: String,
}

impl fmt::Display for FileError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&printable(&self.file))?;
        if let Some(line) = self.line {
            write!(f, ":{line}")?;
        }
        write!(f, ": {}", printable(&self.cause))
    }
}

impl std::error::Error for FileError {}

pub(super) type Result<T, E = Mistake> = std::result::Result<T, E>;

/// A [`FileError`] that has yet to learn its file's name.
#[derive(Debug)]
pub(super) struct Mistake {
    line: Option<usize>,
    cause: String,
}

impl Mistake {
    pub fn at(line: usize, cause: impl Into<String>) -> Self {
        Self { line: Some(line), cause: cause.into() }
    }

    pub fn whole_file(cause: impl Into<String>) -> Self {
        Self { line: None, cause: cause.into() }
    }

    pub fn in_file(self, file: &str, bytes: &[u8]) -> FileError {
        FileError { file: file.into(), line: self.line, cause: self.cause, content: sha256(bytes) }
    }
}

/// Quotes a single word. Anything else may be a mistyped `NAME=secret`, and becomes `instead`.
pub(super) fn word_or(text: &str, instead: &str) -> String {
    let is_word = (1..=40).contains(&text.len())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '_' | '-'));
    if is_word { format!("`{text}`") } else { instead.into() }
}

/// The choice that `text` is most likely a slip for.
pub fn nearest<'a>(text: &str, choices: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let fold = |text: &str| -> String {
        let letters = text.chars().filter(|c| c.is_alphanumeric());
        letters.take(64).map(|c| c.to_ascii_lowercase()).collect()
    };
    let text = fold(text);
    choices
        .map(|choice| (strsim::jaro_winkler(&text, &fold(choice)), choice))
        .filter(|(likeness, _)| *likeness >= 0.8)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, choice)| choice)
}
