//! What a release stored or promised, every later release honours.
//!
//! `tests/fixtures/released` holds:
//!
//! | Path | Is |
//! |---|---|
//! | `scenes/NAME.txt` | A script that leads to a moment worth upgrading at. `stage.rs` has its verbs |
//! | `RELEASE/NAME.jsonl` | What that release had stored by then, and what it went on to do |
//! | `RELEASE/surface.txt` | The names that users of that release may rely on |
//! | `commands.txt`, `files/` | Commands and files that show the rest of those names |
//! | `format-N.txt` | Every field and variant of ledger format N |
//!
//! Never edit a release's folder. `record.rs` adds one. These tests see only what AWS and a user
//! would, except for the typed reads in `opening.rs`.

mod fields;
mod fixture;
mod opening;
mod outcome;
mod record;
mod stage;
mod surface;
mod upgrade;

use std::{
    fs,
    path::{Path, PathBuf},
};

pub use fixture::put_items;

/// The release that defined ledger format 1, at commit d841a4b.
const FIRST: &str = "0.1.0";

/// The release that defined ledger format 2, at commit fe85775.
const SECOND: &str = "0.2.0";

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/released")
}

/// What a folder holds, sorted.
fn listing(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> = fs::read_dir(folder).unwrap().map(|e| e.unwrap().path()).collect();
    paths.sort();
    paths
}

/// The folder of each release.
fn releases() -> Vec<PathBuf> {
    listing(&root()).into_iter().filter(|path| path.join("surface.txt").exists()).collect()
}

/// A file's lines, without comments and blanks.
fn lines(path: &Path) -> Vec<String> {
    let text = fs::read_to_string(path).unwrap();
    text.lines().filter(|line| !line.is_empty() && !line.starts_with('#')).map(Into::into).collect()
}

fn stem(path: &Path) -> String {
    path.file_stem().unwrap().to_str().unwrap().into()
}
