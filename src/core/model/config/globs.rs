//! Compiles each of a manifest's globs once, however many entries repeat it.

use std::collections::HashMap;

use super::{Field, Result};
use crate::model::{Glob, Selection};

/// The longest glob. globset panics on one that is too long or deep for a regular expression.
const MAX_LENGTH: usize = 200;
const MAX_DISTINCT: usize = 5_000;
/// The most globs in a file. Even a copy of a compiled one takes about two kilobytes.
const MAX_USES: usize = 25_000;

#[derive(Default)]
pub(super) struct Globs {
    compiled: HashMap<String, Glob>,
    uses: usize,
}

impl Globs {
    pub fn over_labels(&mut self, field: Field) -> Result<Glob> {
        self.read(labels(field)?)
    }

    /// One glob over labels or several, of which those that begin with `!` exclude.
    pub fn selection(&mut self, field: Field) -> Result<Selection> {
        let mut selection = Selection::default();
        let read = field.list(|item| {
            match labels(item)?.text()?.starts_with('!') {
                true => selection.excluded.push(self.after("!", item)?),
                false => selection.included.push(self.read(item)?),
            }
            Ok(())
        })?;
        if read.is_empty() {
            return Err(field.mistake("needs a glob, such as \"*\": to follow nothing, remove it"));
        }
        Ok(selection)
    }

    pub fn read(&mut self, field: Field) -> Result<Glob> {
        self.after("", field)
    }

    fn after(&mut self, sign: &str, field: Field) -> Result<Glob> {
        let expected = format!("a glob of 1 to {MAX_LENGTH} characters, such as \"release-*\"");
        let fits = |text: &&str| (1..=MAX_LENGTH).contains(&text.chars().count());
        let pattern = field.parse(&expected, |text| text.strip_prefix(sign).filter(fits))?;
        self.uses += 1;
        if self.uses > MAX_USES {
            return Err(field.mistake(&format!("takes the file past {MAX_USES} globs: use fewer")));
        }
        if let Some(glob) = self.compiled.get(pattern) {
            return Ok(glob.clone());
        }
        if self.compiled.len() == MAX_DISTINCT {
            let complaint =
                format!("takes the file past {MAX_DISTINCT} different globs: use fewer");
            return Err(field.mistake(&complaint));
        }
        let invalid = "is not a valid glob: check its `[ ]`, `{ }` and backslashes";
        let glob = Glob::new(pattern).map_err(|_| field.mistake(invalid))?;
        self.compiled.insert(pattern.into(), glob.clone());
        Ok(glob)
    }
}

fn labels(field: Field) -> Result<Field> {
    if field.text()?.contains('/') {
        return Err(field.mistake("matches labels, where a path's `/` is `-`: write `-`"));
    }
    Ok(field)
}
