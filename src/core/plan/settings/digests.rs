//! The digests of settings that the ledger stores. What goes into each is part of the stored
//! format: any other bytes would have settings read, or sent, again after an upgrade.

use std::collections::BTreeMap;

use jiff::Timestamp;

use crate::{
    model::{
        Digest, DriftPolicy, Entry, Launch, LayerMark, OptionKey, Options, Platform, Salt,
        SettingsRecord, Tier, Value, options,
    },
    plan::output::{EditSource, Output},
};

#[derive(Clone, Copy)]
pub struct Digests<'a>(pub &'a Salt);

impl Digests<'_> {
    pub fn of(self, key: &OptionKey, value: Option<&Value>) -> Digest {
        let canonical = value.map(|value| options::canonical(key, value));
        let name = key.to_string();
        self.0.digest([name.as_str()].into_iter().chain(canonical.as_ref().map(Value::expose)))
    }

    pub fn of_layer<'o>(
        self,
        all: impl Iterator<Item = (&'o OptionKey, Option<&'o Value>)>,
    ) -> Digest {
        self.0.digest(all.map(|(key, value)| self.of(key, value)))
    }

    pub fn of_held<'o>(self, keys: impl Iterator<Item = &'o OptionKey>, held: &Options) -> Digest {
        self.0.digest(keys.map(|key| self.of(key, held.get(key))))
    }

    /// The digest of a whole launch. A refused launch is tried again when any part of it changes.
    pub fn of_launch(self, launch: &Launch) -> Digest {
        let platform = match &launch.platform {
            Platform::Arn(arn) => format!("Arn({})", quote(arn)),
            Platform::SolutionStack(stack) => format!("SolutionStack({})", quote(stack)),
        };
        let tier = if launch.tier == Tier::Worker { "Worker" } else { "Web" };
        let label = maybe(launch.label.as_ref().map(|label| format!("Label({})", quote(label))));
        let prefix = maybe(launch.cname_prefix.as_deref().map(quote));
        let tags = join(launch.tags.iter().map(|(k, v)| format!("{}: {}", quote(k), quote(v))));
        let rest = format!("({platform}, {tier}, {label}, {prefix}, {{{tags}}})");
        self.0.digest([self.of_held(launch.options.keys(), &launch.options).as_ref(), &rest])
    }

    /// The digest of all that a comparison depends on. `updated` stands for the held values.
    pub fn of_comparison(
        self,
        (entry, updated, deferred): (&Entry, Timestamp, &[EditSource]),
        (desired, layers): (&Digest, &BTreeMap<String, LayerMark>),
        record: &SettingsRecord,
        Output { origins, .. }: &Output,
    ) -> Digest {
        let drift = match entry.drift {
            DriftPolicy::Report => "Report",
            DriftPolicy::Repair => "Repair",
            DriftPolicy::Ignore => "Ignore",
        };
        let flags = join([record.reload, record.failure.is_some(), record.repairs.exhausted()]);
        let deferred = join(deferred.iter().map(|source| match source {
            EditSource::Template => "Template",
            EditSource::Manifest => "Manifest",
            EditSource::Repair => "Repair",
        }));
        let layers = join(layers.iter().map(|(name, mark)| {
            format!("({}, Digest({}))", quote(name), quote(mark.digest.as_ref()))
        }));
        let ignore = join(entry.ignore.iter().map(|glob| quote(&glob.to_string())));
        let origins = join(origins.iter().map(|(key, origin)| {
            let [space, name, origin] = [&key.namespace, &key.name, origin].map(|text| quote(text));
            let action = maybe(key.resource.as_deref().map(quote));
            format!(
                "OptionKey {{ namespace: {space}, resource: {action}, name: {name} }}: {origin}"
            )
        }));
        let inputs =
            format!("({updated}, {drift}, ({flags}), [{deferred}], [{layers}], [{ignore}])");
        self.0.digest([desired.as_ref(), &format!("{inputs}{{{origins}}}")])
    }
}

/// The text as a Rust string literal.
fn quote(text: &str) -> String {
    format!("{text:?}")
}

fn maybe(text: Option<String>) -> String {
    text.map_or("None".into(), |text| format!("Some({text})"))
}

fn join(items: impl IntoIterator<Item = impl ToString>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}
