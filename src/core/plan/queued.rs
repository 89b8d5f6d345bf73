//! What the files and the uploads ask for that has yet to start. `status` and `Still Waiting` name it.

use std::{collections::BTreeSet, fmt};

use serde::Serialize;

use super::{
    entry::{EntryPlanner, serving},
    env::EnvPlanner,
    evidence::{against_platform, against_version},
    input::Result,
    output::EditSource,
    settings::{Digests, desired_settings},
    wait::Wait,
};
use crate::model::{Label, OptionKey, Parts, PlatformRule, list, options};

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Queued {
    pub version: Option<Label>,
    /// The full names of the options that are to change.
    pub options: Vec<String>,
    pub platform: Option<String>,
    /// The platform branch that its users are to move to.
    pub branch: Option<String>,
    /// Whether its users still have the old value of a rotated secret.
    pub secret: bool,
}

impl Queued {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

impl fmt::Display for Queued {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts = [
            self.version.as_ref().map(Label::to_string),
            (!self.options.is_empty()).then(|| options::named(&self.options)),
            self.branch.clone(),
            self.platform.as_ref().map(|version| format!("platform {version}")),
            self.secret.then(|| "a rotated secret".into()),
        ];
        f.write_str(&list(parts.into_iter().flatten()))
    }
}

/// What an entry's users lack, but for what is on its way, has failed there or was withdrawn.
pub fn queued(entry: &EntryPlanner, members: &[EnvPlanner]) -> Result<Queued> {
    let Some(here) = serving(members) else { return Ok(Queued::default()) };
    let is_moving = !entry.is_at_rest(members);
    let pending = entry.record.releases.pending().filter(|_| is_moving);
    let has = pending.map_or(here.parts(), |release| release.parts.clone());
    // A rollback must not wait for a template that only this would read.
    let is_read =
        entry.entry.templates.iter().all(|it| entry.input.reads.templates.contains_key(it));
    let options =
        if is_read || !is_moving { options(entry, here, members, &has)? } else { Vec::new() };
    let rotation = entry.record.rotations.as_ref().map(|rotations| rotations.restart());
    let branch = entry
        .entry
        .branch
        .clone()
        .filter(|name| has.platform.iter().any(|arn| arn.branch() != name));
    let mut evidence = members.iter().flat_map(|it| it.record.evidence.iter());
    Ok(Queued {
        version: version(entry, members, &has),
        options: options.iter().map(ToString::to_string).collect(),
        platform: if branch.is_some() { None } else { platform(entry, members, &has)? },
        branch: branch.filter(|name| !evidence.any(|it| it.part.is_of_branch(name))),
        secret: !is_moving
            && here.cx.living().is_some()
            && rotation.is_some_and(|it| here.record.upkeep.lacks(&it)),
    })
}

fn version(entry: &EntryPlanner, members: &[EnvPlanner], has: &Parts) -> Option<Label> {
    let desired = entry.record.desired.as_ref().filter(|it| !entry.record.has_served(it));
    let promotions = entry.out.waits.iter().filter_map(|wait| match wait {
        Wait::Approval { label } | Wait::Vouching { label, .. } | Wait::Copying { label, .. } => {
            Some(label)
        }
        Wait::Soaking { source, .. } if entry.entry.source.promoted_from().contains(source) => {
            entry.input.site(source)?.1.versions.running.as_ref()
        }
        _ => None,
    });
    let is_new = |label: &&Label| {
        has.version.as_ref() != Some(label)
            && !entry.input.app.rejected.contains_key(*label)
            && members.iter().all(|it| against_version(entry, &it.record, label).is_none())
    };
    desired.map(|desired| &desired.label).into_iter().chain(promotions).find(is_new).cloned()
}

/// The options whose desired values are not those that were last sent. No settings are read for it.
fn options(
    entry: &EntryPlanner,
    here: &EnvPlanner,
    members: &[EnvPlanner],
    has: &Parts,
) -> Result<Vec<OptionKey>> {
    let Ok(desired) = desired_settings(entry.input, entry.entry)? else { return Ok(Vec::new()) };
    let digest = Some(&desired.digest);
    if [&has.settings, &entry.record.served.settings].iter().any(|id| id.as_ref() == digest)
        || members.iter().any(|member| member.bars_settings(&desired.digest))
    {
        return Ok(Vec::new());
    }
    let edits =
        here.out.edits.iter().filter(|(_, it)| it.deferred && it.source != EditSource::Repair);
    if !here.out.edits.is_empty() {
        return Ok(edits.map(|(key, _)| key.clone()).collect());
    }
    let applied = &here.record.settings.applied;
    let differs = |key: &&OptionKey| match (desired.options.get(*key), applied.get(*key)) {
        (_, Some(sent)) if !sent.is_ours() || desired.ignored.contains_key(*key) => false,
        (Some(option), Some(sent)) => {
            Digests(&entry.input.app.salt).of(key, Some(&option.value)) != sent.desired
        }
        _ => true,
    };
    let keys = BTreeSet::from_iter(desired.options.keys().chain(applied.keys()));
    Ok(keys.into_iter().filter(differs).cloned().collect())
}

fn platform(entry: &EntryPlanner, members: &[EnvPlanner], has: &Parts) -> Result<Option<String>> {
    let (Some(rule), Some(running)) = (&entry.entry.platform, &has.platform) else {
        return Ok(None);
    };
    let wanted = match rule {
        PlatformRule::Pinned(version) => Some(running.at(version)).filter(|it| it != running),
        PlatformRule::Recommended => {
            let newest = entry.input.branch(running)?.and_then(|it| it.recommended.as_ref());
            newest.map(|version| running.at(version)).filter(|it| it.rank() > running.rank())
        }
    };
    let is_free = |arn: &_| members.iter().all(|it| against_platform(&it.record, arn).is_none());
    Ok(wanted.filter(is_free).map(|arn| arn.version().into()))
}
