//! Reads manifests and templates: bytes to text, text to a tree, the tree to the model.
//!
//! Any text in a file may be a secret, and one slip turns a value into a key. So an error gives a
//! line, and repeats nothing from the file but a key or name that is a single word.

mod checks;
mod entry;
mod error;
mod fields;
mod foreign;
mod globs;
mod groups;
mod manifest;
mod node;
mod relations;
mod settings;
mod stacks;
mod syntax;
mod template;
#[cfg(test)]
mod tests;
mod text;
mod windows;
mod yaml;

use jiff::{SignedDuration, Span, SpanRelativeTo};

pub use self::error::{FileError, nearest};
use self::{
    error::{Mistake, Result},
    fields::{Field, Fields},
    node::{Kind, Node, Pair},
};
use super::{Manifest, Template};

pub const MAX_FILE_BYTES: usize = 1 << 20;

const MAX_DURATION: SignedDuration = SignedDuration::from_hours(365 * 24);

/// Reads `APP/beanpole.yml`. `file` is the name that errors give.
pub fn manifest(file: &str, bytes: &[u8]) -> Result<Manifest, FileError> {
    read(bytes, manifest::read).map_err(|bad| bad.in_file(file, bytes))
}

/// Reads a template or a saved configuration. `file` is the name that errors give.
pub fn template(file: &str, bytes: &[u8]) -> Result<Template, FileError> {
    read(bytes, template::read).map_err(|bad| bad.in_file(file, bytes))
}

/// Reads a file with this reader. If it is another tool's file, the error says that instead.
fn read<T>(bytes: &[u8], reader: fn(Node) -> Result<T>) -> Result<T> {
    let root = yaml::parse(bytes)?;
    reader(root.clone()).map_err(|mistake| foreign::recognise(&root).unwrap_or(mistake))
}

/// Whether a file whose name does not tell has the shape of a template, and not of a manifest.
pub fn is_template(bytes: &[u8]) -> bool {
    yaml::parse(bytes).is_ok_and(|root| match &root.kind {
        Kind::Map(pairs) => pairs.iter().any(|pair| template::KEYS.contains(&&*pair.key)),
        kind => matches!(kind, Kind::List(_)),
    })
}

/// Reads `90s`, `1h30m` or `2d`: whole seconds, from none to a year.
pub fn duration(text: &str) -> Option<SignedDuration> {
    let span: Span = match text.trim() {
        "0" => Span::new(),
        text => text.parse().ok()?,
    };
    let duration = span.to_duration(SpanRelativeTo::days_are_24_hours()).ok()?;
    let in_range = (SignedDuration::ZERO..=MAX_DURATION).contains(&duration);
    (in_range && duration.subsec_nanos() == 0).then_some(duration)
}

/// Whether it can name a check or a stack, and so stand in a key and a command without quotes.
fn is_short_name(text: &str) -> bool {
    (1..=40).contains(&text.len())
        && text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '_'))
}
