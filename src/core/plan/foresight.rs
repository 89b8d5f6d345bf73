//! What an environment's files would do if no gate, hold or wave stood in their way. It is only shown.

use std::collections::BTreeMap;

use super::{
    choose::branch,
    converge::compose_launch,
    input::{EnvInput, Result},
    output::{Action, Edit, EditSource, EnvPlan},
    settings::{DesiredSettings, desired_settings, objection, unhindered},
    wait::Wait,
};
use crate::model::{
    Entry, EnvRecord, Launch, Layer, OptionKey, Platform, Status, Tier, config::nearest, printable,
};

#[derive(Default)]
pub struct Foresight {
    pub edits: BTreeMap<OptionKey, Edit>,
    /// Why they would be refused.
    pub objection: Option<String>,
    pub note: Option<String>,
}

impl Foresight {
    fn refused(objection: String) -> Self {
        Self { objection: Some(objection), ..Self::default() }
    }
}

/// Any validation among the reads must be one that this has asked for.
pub fn foresee(
    cx: EnvInput,
    member: &EnvPlan,
    actions: &[Action],
    waits: &[Wait],
) -> Result<Foresight> {
    let Some(entry) = cx.entry else { return Ok(Foresight::default()) };
    let desired = &match desired_settings(cx.input, entry)? {
        Ok(desired) => desired,
        Err(error) => return Ok(Foresight::refused(error.to_string())),
    };
    let Some(env) = cx.living() else {
        let is_no_launch = |wait: &&Wait| matches!(wait, Wait::NoLaunchWithPrefix { .. });
        return match waits.iter().find(is_no_launch) {
            Some(wait) => Ok(Foresight::refused(wait.to_string())),
            None => of_missing(cx, entry, desired, &member.record),
        };
    };
    let record = &member.record.settings;
    let is_sent =
        |action: &Action| matches!(action, Action::Configure { env, .. } if env == cx.name);
    let is_validated =
        actions.iter().any(is_sent) && member.out.edits.values().all(|it| !it.deferred);
    if is_validated
        || (desired.options.is_empty() && record.applied.is_empty())
        || (entry.pair.is_some() && !cx.is_live())
        || env.status == Status::Launching
        || env.tier == Tier::Cluster
    {
        return Ok(Foresight::default());
    }
    let foresight = unhindered(cx, desired, record, |comparison| {
        let edits = comparison.run().edits;
        let changes: Layer =
            edits.iter().map(|(key, edit)| (key.clone(), edit.value.clone())).collect();
        if env.is_ready() {
            let objection = objection(cx, comparison, record, &edits, &changes)?;
            return Ok(Foresight { edits, objection, note: None });
        }
        let note =
            (!edits.is_empty()).then(|| "it is busy, so its changes are not validated".into());
        Ok(Foresight { edits, objection: None, note })
    });
    Ok(foresight?.unwrap_or_default())
}

/// The launch of an environment that has never been there, or why it will not come to be.
fn of_missing(
    cx: EnvInput,
    entry: &Entry,
    desired: &DesiredSettings,
    record: &EnvRecord,
) -> Result<Foresight> {
    if record.identity.launched
        || (!entry.create && (record.identity.id.is_some() || cx.env.is_some()))
    {
        return Ok(Foresight::default());
    }
    if entry.create {
        // Of a pair, only the first side to be launched gets the prefix.
        let sides = || entry.members(cx.name).iter().map(|side| cx.input.about(side, cx.entry));
        let first = sides().find(|it| it.is_live()).or(sides().find(|it| it.living().is_none()));
        let is_first = first.is_some_and(|side| side.name == cx.name);
        let prefix = entry.cname_prefix.as_deref().filter(|_| is_first);
        let launch = branch::of_launch(cx)?
            .and_then(|platform| compose_launch(cx, desired, None, prefix, platform));
        return Ok(match launch {
            Ok((launch, _)) => of_launch(launch, desired),
            Err(wait) => Foresight::refused(wait.to_string()),
        });
    }
    let living = cx.input.envs.values().filter(|env| env.is_alive()).map(|env| &*env.name);
    let fix = match nearest(cx.name, living) {
        Some(near) => format!("did you mean {near}?"),
        None => "check the name, or set `create`".into(),
    };
    Ok(Foresight::refused(format!("the application has no environment {}: {fix}", cx.name)))
}

fn of_launch(launch: Launch, desired: &DesiredSettings) -> Foresight {
    let (Platform::Arn(platform) | Platform::SolutionStack(platform)) = &launch.platform;
    let prefix = launch.cname_prefix.map(|it| format!(", with the CNAME prefix {it}"));
    let platform = printable(platform);
    let prefix = prefix.unwrap_or_default();
    let edit = |(key, value)| {
        let origin = desired.options.get(&key).or(desired.ignored.get(&key))?.origin();
        let value = Some(value);
        let source = EditSource::Manifest;
        Some((key, Edit { held: None, value, origin, deferred: true, source, applied: None }))
    };
    Foresight {
        edits: launch.options.into_iter().filter_map(edit).collect(),
        objection: None,
        note: Some(format!(
            "it is to run on {platform}{prefix}; a launch's options are not validated"
        )),
    }
}
