//! The planner's output for one application, as `plan`, `status` and `wait` show it.

use serde::Serialize;

use super::{Session, Stop};
use crate::{
    controller::Round,
    model::{
        beanstalk::Status,
        manifest::Health,
        name::{App, EnvName, Label},
        option::{OptionKey, VARIABLES, Value},
        record::{ROOT, RunRecord, Standing},
    },
    plan::{self, Action, MemberPlan, Plan, Unit, Wait},
};

#[derive(Serialize)]
pub struct AppReport {
    pub application: App,
    pub manifest_error: Option<String>,
    pub observe_only: bool,
    pub environments: Vec<EnvReport>,
}

#[derive(Serialize)]
pub struct EnvReport {
    pub name: EnvName,
    pub managed: bool,
    /// The blue/green pair that it is a side of.
    pub pair: Option<EnvName>,
    pub live: Option<bool>,
    pub status: Option<Status>,
    pub health: Option<Health>,
    pub version: Option<Label>,
    pub wanted: Option<Label>,
    pub templates: Vec<String>,
    pub cname: Option<String>,
    /// The call that would be made now.
    pub next: Option<String>,
    /// Whether anything is yet to change.
    pub pending: bool,
    pub waiting: Vec<Reason>,
    pub changes: Vec<Change>,
    pub drift: Vec<String>,
    pub overrides: Vec<String>,
    pub notes: Vec<String>,
    /// The layer that each wished option comes from.
    pub origins: std::collections::BTreeMap<String, String>,
}

#[derive(Serialize)]
pub struct Reason {
    #[serde(flatten)]
    pub wait: Wait,
    pub message: String,
}

#[derive(Serialize)]
pub struct Change {
    pub option: String,
    pub action: &'static str,
    pub origin: String,
    pub deferred: bool,
    pub hidden: bool,
    pub from: Option<String>,
    pub to: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Detail {
    /// Settings are read only where something says that they changed.
    Quick,
    Full,
    FullWithValues,
}

impl Detail {
    pub fn full(show_values: bool) -> Self {
        if show_values { Self::FullWithValues } else { Self::Full }
    }
}

impl EnvReport {
    pub fn is_troubled(&self) -> bool {
        self.waiting.iter().any(|reason| reason.wait.is_trouble())
    }

    pub fn belongs_to(&self, name: &EnvName) -> bool {
        self.name == *name || self.pair.as_ref() == Some(name)
    }
}

/// Plans every unit in order, each as if those before it had been recorded.
pub async fn report(
    session: &Session,
    mut round: Round,
    detail: Detail,
) -> Result<AppReport, Stop> {
    let (wishes, mut environments) = (round.wishes.clone(), Vec::new());
    for unit in plan::units(wishes.valid(), &round.names.clone()) {
        let plan = session.controller.plan(&mut round, &unit, detail != Detail::Quick).await?;
        for member in &plan.members {
            if unit.entry.is_some()
                || round.envs.get(&member.name).is_some_and(|env| env.is_alive())
            {
                environments.push(describe(&round, &unit, &plan, member, detail));
            }
            let stored = round.records.envs.entry(member.name.clone()).or_default();
            round.records.tally.taking +=
                u64::from(member.record.is_taking() && !stored.value.is_taking());
            stored.value = member.record.clone();
        }
    }
    Ok(AppReport {
        manifest_error: wishes.manifest.err().map(|error| error.to_string()),
        observe_only: session.aws().get::<RunRecord>(ROOT, "resync").await?.value.observe_only,
        application: round.app,
        environments,
    })
}

fn describe(
    round: &Round,
    unit: &Unit,
    plan: &Plan,
    member: &MemberPlan,
    detail: Detail,
) -> EnvReport {
    let (env, record) = (round.envs.get(&member.name), &member.record);
    let pair = unit.entry.and_then(|entry| entry.pair.as_ref()).map(|_| unit.name.clone());
    let prefix = unit.entry.and_then(|entry| entry.cname_prefix.as_deref());
    let live =
        pair.as_ref().map(|_| env.zip(prefix).is_some_and(|(env, prefix)| env.holds(prefix)));
    let next = plan.actions.iter().find_map(|action| next(action, &member.name));
    let wanted = plan.course.as_ref().and_then(|course| course.target());
    // What is only planned is not under way.
    let waits =
        plan.waits.iter().filter(|_| !member.waits.contains(&Wait::Idle)).chain(&member.waits);
    let mut waits: Vec<_> =
        waits.filter(|wait| next.is_none() || !matches!(wait, Wait::InFlight { .. })).collect();
    waits.dedup();
    let lacks = match (&plan.course, &pair) {
        (Some(course), Some(_)) => course.pair.aim.is_some(),
        _ => wanted.as_ref().is_some_and(|w| {
            record.done.as_ref() != Some(w) && record.running.as_ref() != Some(&w.label)
        }),
    };

    let (mut drift, mut overrides, mut notes) = (Vec::new(), Vec::new(), Vec::new());
    drift.extend(
        waits
            .iter()
            .any(|wait| matches!(wait, Wait::VersionDrift { .. }))
            .then(|| "version".into()),
    );
    for (key, memo) in &record.settings.memos {
        match &memo.standing {
            Standing::Held => {}
            Standing::Drifted(_) if record.said.has("drift") => drift.push(key.to_string()),
            Standing::Drifted(_) => {}
            Standing::Override => overrides.push(key.to_string()),
            Standing::Altered => notes.push(format!("{key}: Beanstalk did not keep this as sent")),
            Standing::LeftOut(why) => notes.push(format!("{key}: left out, since {why}")),
            Standing::Fixed => {
                notes.push(format!("{key}: it differs, and cannot change on a running environment"))
            }
        }
    }
    if let (Some(wished), Some(env), None) = (prefix, env.filter(|env| env.cname.is_some()), &pair)
        && !env.holds(wished)
    {
        notes.push(format!(
            "its CNAME does not have the prefix {wished}, which is used only to launch it"
        ));
    }
    let show = |key, value: &Option<Value>| {
        value
            .as_ref()
            .filter(|_| detail == Detail::FullWithValues || !is_secret(key))
            .map(|v| v.expose().to_owned())
    };
    let changes = member.edits.iter().map(|(key, edit)| Change {
        option: key.to_string(),
        action: match (&edit.held, &edit.value) {
            (_, None) => "remove",
            (None, _) => "add",
            _ => "change",
        },
        origin: edit.origin.clone(),
        deferred: edit.deferred,
        hidden: detail != Detail::FullWithValues && is_secret(key),
        from: show(key, &edit.held),
        to: show(key, &edit.value),
    });
    // The side of a pair that is at rest takes no changes, however it differs.
    let resting = live.is_some_and(|live| live || !lacks);
    let changes: Vec<_> = changes.filter(|change| !(resting && change.deferred)).collect();
    EnvReport {
        name: member.name.clone(),
        managed: unit.entry.is_some(),
        live,
        status: env.map(|env| env.status),
        health: env.map(|env| env.health),
        version: record.running.clone().or(env.and_then(|env| env.label.clone())),
        templates: unit
            .entry
            .iter()
            .flat_map(|entry| &entry.templates)
            .map(ToString::to_string)
            .collect(),
        cname: env.and_then(|env| env.cname.clone()),
        pending: next.is_some()
            || lacks
            || !changes.is_empty()
            || waits.iter().any(|wait| wait.is_pending()),
        waiting: waits
            .into_iter()
            .map(|wait| Reason { message: wait.to_string(), wait: wait.clone() })
            .collect(),
        origins: member
            .origins
            .iter()
            .map(|(key, origin)| (key.to_string(), origin.clone()))
            .collect(),
        wanted: wanted.map(|wish| wish.label),
        pair,
        next,
        changes,
        drift,
        overrides,
        notes,
    }
}

fn next(action: &Action, name: &EnvName) -> Option<String> {
    Some(match action {
        Action::Deploy { env, label, .. } if env == name => format!("deploy {label}"),
        Action::Configure { env, .. } if env == name => "change settings".into(),
        Action::Launch(launch) if launch.env == *name => "launch".into(),
        Action::Swap { to, .. } if to == name => "swap CNAMEs, to make it live".into(),
        Action::CreateApplication => "create the application".into(),
        Action::Restore(label) => format!("restore version {label}"),
        _ => return None,
    })
}

/// Free-form options are where people put secrets.
fn is_secret(key: &OptionKey) -> bool {
    let name = key.name.to_lowercase();
    key.namespace == VARIABLES
        || ["customoption", "container:", "cloudformation"]
            .iter()
            .any(|part| key.namespace.contains(part))
        || ["password", "secret", "token", "endpoint"].iter().any(|word| name.contains(word))
}
