//! How many options one environment may be given. More would not fit in its record.

use std::collections::BTreeMap;

use crate::model::{Layer, OptionKey, Value};

const MAX_OPTIONS: usize = 1000;
/// The entries of a manifest have equal shares of this, since all their records are read at once.
const MAX_SHARED: usize = 100_000;
/// The templates of a manifest have equal shares of this many of the largest, for the same reason.
const FULL_TEMPLATES: usize = 40;
const MAX_NAME_BYTES: usize = 64 << 10;
const MAX_VALUE_BYTES: usize = 128 << 10;

/// Some options, added up.
#[derive(Default)]
pub struct Size {
    options: usize,
    names: usize,
    values: usize,
}

impl Size {
    /// Counts one more option, and fails once they are too many.
    pub fn add(&mut self, key: &OptionKey, value: Option<&Value>) -> Result<(), String> {
        self.options += 1;
        self.names += key.to_string().len();
        self.values += value.map_or(0, |value| value.expose().len());
        Err(if self.options > MAX_OPTIONS {
            format!("there are over {MAX_OPTIONS} options: remove those that are not needed")
        } else if self.names > MAX_NAME_BYTES {
            "the options' names, with their namespaces, are over 64 KiB: use fewer options".into()
        } else if self.values > MAX_VALUE_BYTES {
            "the options' values are over 128 KiB in all: put large ones in the bundle".into()
        } else {
            return Ok(());
        })
    }

    /// Fails if a template is too much for one of so many `templates`.
    pub fn of_template(options: &Layer, templates: usize) -> Result<(), String> {
        let mut size = Self::default();
        options.iter().try_for_each(|(key, value)| size.add(key, value.as_ref()))?;
        let [options, bytes] = [MAX_OPTIONS, MAX_NAME_BYTES + MAX_VALUE_BYTES]
            .map(|most| most * FULL_TEMPLATES / templates.max(1));
        if size.options <= options && size.names + size.values <= bytes {
            return Ok(());
        }
        Err(format!(
            "it has over {options} options or {} KiB, the most for each of {templates} templates: \
             share what they have in common",
            bytes >> 10
        ))
    }

    /// Fails if an entry's layers are too much together, for one of so many `entries`.
    pub fn of_layers<'a>(
        layers: impl IntoIterator<Item = &'a Layer>,
        entries: usize,
    ) -> Result<(), String> {
        let merged = BTreeMap::from_iter(layers.into_iter().flatten());
        let mut size = Self::default();
        let added = merged.into_iter().try_for_each(|(key, value)| size.add(key, value.as_ref()));
        let share = MAX_SHARED / entries.max(1);
        let added = added.and_then(|()| match size.options > share {
            true => Err(format!(
                "there are over {share} options, the most for each of {entries} entries: \
                 remove some, or split the application"
            )),
            false => Ok(()),
        });
        added.map_err(|why| format!("with all its layers and settings, {why}"))
    }
}
