//! What rejecting a version does to each entry, read from the plans before and after.

use serde::Serialize;

use super::{
    report::{AppReport, EnvReport},
    wait::Wait,
};
use crate::model::{EnvName, Label};

/// What happens to one entry. This is JSON output.
#[derive(Serialize)]
pub struct Fallout {
    pub environment: EnvName,
    /// The version that it goes to, if it moves.
    pub to: Option<Label>,
    pub message: String,
    /// Whether its users keep the rejected version.
    pub stays: bool,
}

/// The entries that run `label`, or wait for it.
pub fn of_rejection(label: &Label, before: &AppReport, after: &AppReport) -> Vec<Fallout> {
    let fallout = |(before, after): (&EnvReport, &EnvReport)| {
        let (to, message, stays) = fate(label, before, after)?;
        let entry = after.pair.clone().filter(|_| after.live == Some(true));
        Some(Fallout { environment: entry.unwrap_or(after.name.clone()), to, message, stays })
    };
    let earlier = |env: &EnvReport| before.environments.iter().find(|it| it.name == env.name);
    after.environments.iter().filter_map(|env| fallout((earlier(env)?, env))).collect()
}

/// The entries that take `label` again once its rejection is undone.
pub fn of_undoing(label: &Label, after: &AppReport) -> Vec<Fallout> {
    let takes = |env: &&EnvReport| {
        env.live != Some(false)
            && env.wanted.as_ref() == Some(label)
            && env.pending
            && (env.version != env.wanted || env.record.rollout.is_in_flight())
    };
    let fallout = |env: &EnvReport| Fallout {
        environment: env.entry_name().clone(),
        to: Some(label.clone()),
        message: format!("takes {label}, once its gates allow"),
        stays: false,
    };
    after.environments.iter().filter(takes).map(fallout).collect()
}

fn fate(
    label: &Label,
    before: &EnvReport,
    after: &EnvReport,
) -> Option<(Option<Label>, String, bool)> {
    let runs = after.version.as_ref() == Some(label);
    let hold = |env: &EnvReport| env.entry.as_ref()?.hold.clone();
    let moved = hold(after).filter(|new| hold(before).is_none_or(|old| old.label != new.label));
    let obstacle = after.waiting.iter().find_map(|reason| match &reason.wait {
        Wait::RunsRejected { label: theirs, why } if theirs == label => Some(why),
        _ => None,
    });
    Some(match (moved, obstacle) {
        _ if after.live == Some(false) => {
            (None, runs.then(|| format!("keeps {label}, as the idle side"))?, false)
        }
        _ if !after.managed => (
            None,
            runs.then(|| format!("stays on {label}, since it is not in the manifest"))?,
            true,
        ),
        (Some(hold), _) => {
            let held = if hold.leaves.is_none() { ", and stays held there" } else { "" };
            (
                Some(hold.label.clone()),
                format!("goes back from {label} to {}{held}", hold.label),
                false,
            )
        }
        (None, Some(why)) => (None, format!("stays on {label}, since {why}"), true),
        (None, None) if runs => (None, format!("is leaving {label} already"), false),
        (None, None)
            if before.queued.version.as_ref() == Some(label)
                || (before.pending && before.wanted.as_ref() == Some(label)) =>
        {
            let instead =
                after.wanted.clone().filter(|it| it != label && after.version.as_ref() != Some(it));
            let rest = instead
                .as_ref()
                .map(|it| format!(", and waits for {it} instead"))
                .unwrap_or_default();
            (instead, format!("will not take {label}{rest}"), false)
        }
        (None, None) => return None,
    })
}
