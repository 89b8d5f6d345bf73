//! A `null` removes only what beanpole has set. A plan names each one that therefore does nothing.

use std::collections::BTreeMap;

use super::{desired::is_ignored, diff::Comparison};
use crate::{
    model::{
        OptionKey, VARIABLES,
        options::{self, Context},
    },
    plan::output::Edit,
};

/// A note for each option that is set to `null` and keeps its value.
pub fn notes_on_nulls(comparison: &Comparison, edits: &BTreeMap<OptionKey, Edit>) -> Vec<String> {
    let Comparison { env, entry, desired, held, .. } = *comparison;
    let is_desired = |key: &OptionKey| desired.options.contains_key(key);
    let keeps_a_value = |key: &OptionKey| {
        held.get(key).is_some_and(|it| key.namespace == VARIABLES || !it.expose().is_empty())
            && !edits.contains_key(key)
            && !is_desired(key)
            && !options::alias(key).is_some_and(|alias| is_desired(&alias))
            && !is_ignored(entry, key)
            && options::left_out(key, &Context::of(env, held)).is_none()
    };
    let note = |key: &OptionKey| {
        let why = if options::fixed(key, None, held) {
            "it cannot change on a running environment"
        } else {
            "its value is a default or someone else's. To remove someone else's, first set it in \
             `settings` and apply that, then set it to `null`"
        };
        format!("{}: `null` has no effect, since {why}", options::short_name(key))
    };
    desired.unset.iter().copied().filter(|key| keeps_a_value(key)).map(note).collect()
}
