//! Compiles each of a manifest's globs once, however many entries repeat it.

use std::collections::HashMap;

use super::{error::Result, fields::Field};
use crate::model::manifest::Glob;

/// globset panics on a pattern that is too long or too deeply nested for a regular expression.
const MAX_LENGTH: usize = 200;
const MAX_DISTINCT: usize = 5_000;
/// Even a copy of a compiled glob takes about two kilobytes.
const MAX_USES: usize = 25_000;

#[derive(Default)]
pub(super) struct Globs {
    compiled: HashMap<String, Glob>,
    uses: usize,
}

impl Globs {
    pub fn over_labels(&mut self, field: Field) -> Result<Glob> {
        if field.text()?.contains('/') {
            return Err(field.mistake("matches labels, where a path's `/` is `-`: write `-`"));
        }
        self.read(field)
    }

    pub fn read(&mut self, field: Field) -> Result<Glob> {
        let expected = format!("a glob of 1 to {MAX_LENGTH} characters, such as \"release-*\"");
        let pattern = field.parse(&expected, |text| {
            (1..=MAX_LENGTH).contains(&text.chars().count()).then_some(text)
        })?;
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
        let glob = Glob::new(pattern).map_err(|_| {
            field.mistake("is not a valid glob: check its `[ ]`, `{ }` and backslashes")
        })?;
        self.compiled.insert(pattern.into(), glob.clone());
        Ok(glob)
    }
}
