//! What is told of the options in which an environment differs from the desired ones.

use std::collections::BTreeMap;

use super::{database::HOW_TO_ASK, update::meant};
use crate::{
    model::{
        Alert, DriftPolicy, Entry, EnvRecord, Kind, Notice, OptionStatus, Subject, Urgency,
        options, topic,
    },
    plan::{messages::repair_stopped, output::Output, wait::Wait},
};

const UNASKED: &str = "unasked";

/// Publishes, once each, the ways in which the environment differs and will go on differing.
pub fn report(
    entry: &Entry,
    is_repair_gated: bool,
    EnvRecord { settings, reported, .. }: &mut EnvRecord,
    out: &mut Output,
) {
    let mut groups: BTreeMap<&str, Vec<_>> = BTreeMap::new();
    for (key, option) in &settings.applied {
        if !out.origins.contains_key(key) && option.status != OptionStatus::Unasked {
            continue;
        }
        let hint = || meant(key).map(|name| format!("did you mean {name}?"));
        let (topic, detail, fact) = match &option.status {
            OptionStatus::Held | OptionStatus::Scheduled => continue,
            OptionStatus::Drifted(_) if entry.drift == DriftPolicy::Ignore => continue,
            OptionStatus::Drifted(to) => (topic::DRIFT, None, to.as_ref().to_owned()),
            OptionStatus::Altered => ("altered", hint(), String::new()),
            OptionStatus::Override => ("overrides", None, String::new()),
            OptionStatus::LeftOut(why) => ("left out", Some(why.clone()), String::new()),
            OptionStatus::Fixed => ("fixed", None, String::new()),
            OptionStatus::Unasked => (UNASKED, None, String::new()),
        };
        let name = options::short_name(key);
        let text = detail.map_or(name.clone(), |detail| format!("{name} ({detail})"));
        groups.entry(topic).or_default().push((text, (key, fact)));
    }
    for (topic, kind, lead) in [
        (topic::DRIFT, Kind::DriftDetected, "Changed from outside"),
        ("altered", Kind::SettingsDiffer, "Beanstalk did not keep this as sent"),
        ("overrides", Kind::SettingsDiffer, "Kept as its own until `takeover`"),
        ("left out", Kind::SettingsDiffer, "Left out"),
        ("fixed", Kind::ChangeRefused, "Cannot change on a running environment"),
        (UNASKED, Kind::ChangeRefused, "Not sent, to keep the database as it is"),
    ] {
        let alert = groups.get(topic).map(|group| {
            let (texts, facts): (Vec<_>, Vec<_>) = group.iter().cloned().unzip();
            let fix = match (topic, entry.drift) {
                (UNASKED, _) => format!("; {HOW_TO_ASK}"),
                (topic::DRIFT, DriftPolicy::Repair) if is_repair_gated => {
                    ". beanpole will undo that once its gates are open".into()
                }
                (topic::DRIFT, DriftPolicy::Repair) => ". beanpole will undo that".into(),
                (topic::DRIFT, _) => {
                    ". Put it in the files, or undo it with `beanpole reload`".into()
                }
                _ => String::new(),
            };
            let notice = Notice::new(kind, format!("{lead}: {}{fix}", texts.join(", ")));
            let is_repaired =
                topic == topic::DRIFT && entry.drift == DriftPolicy::Repair && !is_repair_gated;
            let notice = if is_repaired { notice.with_urgency(Urgency::Watch) } else { notice };
            let keys = facts.iter().map(|(key, _)| key);
            let alert = Alert::new(notice.change(Subject::Settings).options(keys), &facts);
            if topic == topic::DRIFT { alert.by_facts_alone() } else { alert }
        });
        out.notices.extend(reported.news(topic, alert));
    }
    let repairing = entry.drift == DriftPolicy::Repair && groups.contains_key(topic::DRIFT);
    let stopped = repairing && settings.repairs.exhausted();
    let alert = stopped.then(|| repair_stopped(Subject::Settings));
    out.notices.extend(reported.news("settings repair", alert));
    out.waits.extend(stopped.then_some(Wait::RepairStopped));
}
