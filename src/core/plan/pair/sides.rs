//! How the two sides of a pair compare.

use std::collections::BTreeSet;

use crate::model::{
    AppliedOption, Digest, EnvRecord, LayerMark, OptionKey, OptionStatus, SettingsRollout, Subject,
    list,
};
use crate::plan::{env::EnvPlanner, settings::list_changes};

/// The templates as one side has taken them, where the other has not.
pub fn layers_unlike<'a>(
    one: &'a EnvRecord,
    other: &EnvRecord,
) -> impl Iterator<Item = (&'a String, &'a LayerMark)> {
    let theirs = &other.settings.layers;
    let ours = one.settings.layers.iter();
    ours.filter(|(name, mark)| theirs.get(*name).is_none_or(|it| it.digest != mark.digest))
}

/// The options for which the two sides were last given different values.
pub fn differing(one: &EnvRecord, other: &EnvRecord) -> Vec<String> {
    let one = &one.settings.applied;
    let other = &other.settings.applied;
    let mut keys: BTreeSet<_> = one.keys().chain(other.keys()).collect();
    keys.retain(|key| one.get(key).map(|it| &it.desired) != other.get(key).map(|it| &it.desired));
    keys.iter().map(ToString::to_string).collect()
}

/// The change of settings that users meet when they move from the `old` side to the `new`, if any.
/// `asked` is the digest that it goes by if the new side's settings have no id.
pub fn settings_brought(
    new: &EnvPlanner,
    old: &EnvPlanner,
    asked: Option<&Digest>,
) -> Option<SettingsRollout> {
    let (cx, new, old) = (new.cx, &new.record, &old.record);
    let options = differing(new, old);
    let desired = new.settings.id.as_ref().or(asked).filter(|_| !options.is_empty())?.clone();
    let contents = layers_unlike(new, old).map(|(_, mark)| mark.digest.clone());
    let lists = list_changes(cx, &old.settings.layers, &new.settings.layers);
    Some(SettingsRollout {
        desired,
        options,
        layers: contents.chain(lists.into_iter().map(|content| content.digest)).collect(),
        back: layers_unlike(old, new).map(|(_, mark)| mark.revision.clone()).collect(),
        templates: layers_unlike(new, old).map(|(name, _)| name.clone()).collect(),
        ..SettingsRollout::default()
    })
}

/// The options whose values someone set on the live side, and that users would lose by a swap.
pub fn lost_by_a_swap(live: &EnvRecord, idle: &EnvRecord) -> Vec<String> {
    let is_lost = |(key, ours): &(&OptionKey, &AppliedOption)| {
        let Some(theirs) = idle.settings.applied.get(*key) else { return false };
        match &ours.status {
            // Each side may have an override of its own.
            OptionStatus::Override => !theirs.is_by_hand() && theirs.echo != ours.echo,
            // A new desired value replaces drift, as it does on any environment.
            OptionStatus::Drifted(_) => {
                theirs.desired == ours.desired && theirs.status != ours.status
            }
            _ => false,
        }
    };
    live.settings.applied.iter().filter(is_lost).map(|(key, _)| key.to_string()).collect()
}

/// The upkeep that the live side has had, if that is all that tells it from the idle one.
pub fn only_upkeep(live: &EnvRecord, idle: &EnvRecord) -> Option<Subject> {
    let platform = |side: &EnvRecord| side.upkeep.platform.as_ref().map(|(arn, _)| arn.clone());
    let started = |side: &EnvRecord| side.upkeep.restarted.max(side.upkeep.refreshed);
    if live.versions.running != idle.versions.running || !differing(live, idle).is_empty() {
        None
    } else if platform(live) != platform(idle) {
        Some(Subject::Platform)
    } else {
        (started(live) > started(idle)).then_some(Subject::Restart)
    }
}

/// The cause of a swap that changes only settings.
pub fn settings_cause(idle: &EnvRecord, live: &EnvRecord) -> String {
    let revisions = list(layers_unlike(idle, live).map(|(_, mark)| &mark.revision));
    if revisions.is_empty() { "the manifest".into() } else { revisions }
}
