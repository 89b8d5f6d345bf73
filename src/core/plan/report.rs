//! Plans, as `plan`, `status` and `wait` show them. These types are the released JSON output.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Serialize;

use super::{
    command::OperatorCommand,
    foresight::Foresight,
    messages::describe_task,
    output::{Action, Edit, EnvPlan, Plan},
    queued::Queued,
    settings::HOW_TO_ASK,
    versions::retention::{Decision, Survey},
    wait::{Wait, distinct},
};
use crate::model::{
    App, Currency, Digest, Entry, EntryRecord, EnvName, EnvRecord, Environment, Finding, Health,
    Label, Manifest, OptionKey, OptionStatus, Release, ReleaseVerdict, Releases, Source, Status,
    Task, Value, list, options, topic,
};

/// What must be said before a restart of an environment that has users.
pub const DOWNTIME: &str = "a restart may stop all its instances at once, so expect downtime";

#[derive(Serialize)]
pub struct AppReport {
    pub application: App,
    pub manifest_error: Option<String>,
    pub observe_only: bool,
    pub environments: Vec<EnvReport>,
}

impl AppReport {
    /// Names the promotions that follow from the deploys that are yet to happen.
    pub fn foresee_promotions(&mut self, manifest: &Manifest) {
        let mut coming: BTreeMap<EnvName, (Label, bool)> = BTreeMap::new();
        for env in self.environments.iter_mut().filter(|env| env.live != Some(false)) {
            let name = env.entry_name().clone();
            let Some(entry) = manifest.entries.get(&name) else { continue };
            let mut next = env.wanted.clone().or(env.version.clone());
            let sources = entry.source.promoted_from();
            let theirs = || sources.iter().map(|source| coming.get(source));
            if let Some((label, _)) = theirs().flatten().find(|(_, is_new)| *is_new)
                && theirs().all(|it| it.is_some_and(|it| it.0 == *label))
                && next.as_ref() != Some(label)
            {
                let verb = if sources.len() == 1 { "has" } else { "have" };
                env.notes.push(format!("{label} follows, once {} {verb} proven it", list(sources)));
                env.pending = true;
                next = Some(label.clone());
            }
            let is_new = env.pending && next != env.version;
            coming.extend(next.map(|label| (name, (label, is_new))));
        }
    }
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
    pub platform: Option<Currency>,
    /// The platform update or restart that is yet to start.
    pub upkeep: Option<String>,
    /// The call that would be made now.
    pub next: Option<String>,
    /// Whether anything is yet to change.
    pub pending: bool,
    /// What has yet to start, on the environment that has the users.
    pub queued: Queued,
    /// The name of an alarm that is firing.
    pub alarm: Option<String>,
    pub waiting: Vec<WaitReport>,
    /// The approval, freeze and window that are shut, whether or not anything waits.
    pub gates: Vec<WaitReport>,
    /// Why the files cannot be applied to it as they are.
    pub errors: Vec<String>,
    pub changes: Vec<OptionChange>,
    pub drift: Vec<String>,
    pub overrides: Vec<String>,
    pub notes: Vec<String>,
    /// The layer that each desired option comes from.
    pub origins: BTreeMap<String, String>,
    /// Whether a hold keeps the manifest's `version` back.
    #[serde(skip)]
    pub is_pin_held_back: bool,
    /// Its record and its entry's, as the plan leaves them.
    #[serde(skip)]
    pub record: EnvRecord,
    #[serde(skip)]
    pub entry: Option<EntryRecord>,
}

#[derive(Serialize)]
pub struct WaitReport {
    #[serde(flatten)]
    pub wait: Wait,
    pub message: String,
}

impl From<Wait> for WaitReport {
    fn from(wait: Wait) -> Self {
        Self { message: wait.to_string(), wait }
    }
}

#[derive(Serialize)]
pub struct OptionChange {
    pub option: String,
    pub action: Verb,
    pub origin: String,
    pub deferred: bool,
    pub hidden: bool,
    pub from: Option<String>,
    pub to: Option<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verb {
    Add,
    Change,
    Remove,
}

/// One of an entry's releases, as `releases` shows it.
#[derive(Serialize)]
pub struct ReleaseReport {
    pub number: u32,
    pub version: Option<Label>,
    pub platform: Option<String>,
    pub platform_branch: Option<String>,
    /// An id that two releases share if they have the same settings.
    pub settings: Option<Digest>,
    pub verdict: ReleaseVerdict,
    /// Whether users have it now.
    pub current: bool,
    pub time: Timestamp,
    pub actor: String,
    pub reason: Option<String>,
}

/// An entry's releases, newest first.
pub fn release_reports(releases: &Releases) -> Vec<ReleaseReport> {
    let report = |release: &Release| {
        let Release { number, parts, verdict, time, author } = release.clone();
        ReleaseReport {
            number,
            version: parts.version,
            platform: parts.platform.as_ref().map(|arn| arn.version().into()),
            platform_branch: parts.platform.map(|arn| arn.branch().into()),
            settings: parts.settings,
            verdict,
            current: releases.serving().is_some_and(|serving| serving.number == number),
            time,
            actor: author.actor,
            reason: author.reason,
        }
    };
    releases.newest_first().map(report).collect()
}

/// What a change of `retention` does to the next cleanup.
#[derive(Serialize)]
pub struct RetentionChange {
    pub versions: usize,
    /// How many the rules in force would delete.
    pub deleted_before: usize,
    pub deleted: Vec<Label>,
    /// The size of those of their bundles that beanpole keeps.
    pub bytes: u64,
}

impl RetentionChange {
    pub fn of(before: &[Decision], after: &Survey) -> Self {
        let deleted =
            Vec::from_iter(after.decide().into_iter().filter(|it| it.delete).map(|it| it.label));
        let size = |label| Some(after.records.get(label)?.value.own.as_ref()?.size);
        let bytes = deleted.iter().filter_map(size).sum();
        let deleted_before = before.iter().filter(|it| it.delete).count();
        Self { versions: before.len(), deleted_before, deleted, bytes }
    }
}

/// How much a report reads and shows.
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
    /// The name of its entry: its pair's, or else its own.
    pub fn entry_name(&self) -> &EnvName {
        self.pair.as_ref().unwrap_or(&self.name)
    }

    pub fn is_troubled(&self) -> bool {
        self.waits_for(Wait::is_trouble)
    }

    pub fn waits_for(&self, kind: impl Fn(&Wait) -> bool) -> bool {
        self.waiting.iter().any(|reason| kind(&reason.wait))
    }

    /// Adds what its settings would do, were nothing in their way.
    pub fn foresee(&mut self, member: &EnvPlan, foresight: Foresight, detail: Detail) {
        // A swap brings users all that the live side lacks, even if the idle side has it already.
        let is_to_be_left = self.live == Some(true) && self.pending && self.changes.is_empty();
        if is_to_be_left || (member.out.origins.is_empty() && member.out.edits.is_empty()) {
            let later =
                |(key, edit)| OptionChange { deferred: true, ..option_change(key, edit, detail) };
            self.changes = foresight.edits.iter().map(later).collect();
            self.pending |= !self.changes.is_empty();
        }
        self.errors.extend(foresight.objection);
        self.notes.extend(foresight.note);
    }

    /// Whether the files ask for something that it lacks.
    pub fn lacks_files(&self) -> bool {
        self.managed && (self.pending || self.is_pin_held_back)
    }

    /// The approval that would let a change go that this report shows, if one is needed.
    pub fn awaited_approval(&self) -> Option<OperatorCommand> {
        let is_shown =
            (self.wanted.is_some() && self.wanted != self.version && self.live != Some(false))
                || !self.changes.is_empty()
                || self.upkeep.is_some();
        let gates = self.gates.iter().filter(|_| self.pending && is_shown);
        self.waiting.iter().chain(gates).find_map(|reason| match &reason.wait {
            Wait::Approval { label } => Some(OperatorCommand::Approve(label.clone())),
            Wait::Unapproved { change: Some(id) } => {
                Some(OperatorCommand::ApproveChange(id.clone()))
            }
            _ => None,
        })
    }

    /// What happens to it next, or why nothing does, unless there is nothing to say.
    pub fn outlook(&self) -> Option<String> {
        let reasons = self.waiting.iter().filter(|reason| reason.wait != Wait::Idle);
        let reasons = Vec::from_iter(reasons.map(|reason| reason.message.as_str())).join("; ");
        let next = self.next.as_ref().map(|next| format!("next, {next}"));
        next.or((!reasons.is_empty()).then_some(reasons))
    }

    pub fn belongs_to(&self, name: &EnvName) -> bool {
        self.name == *name || self.pair.as_ref() == Some(name)
    }
}

/// One environment's part in a plan.
pub fn env_report(
    env: Option<&Environment>,
    entry: Option<&Entry>,
    plan: &Plan,
    member: &EnvPlan,
    detail: Detail,
) -> EnvReport {
    let EnvPlan { name, record, out } = member;
    let pair = entry.and_then(|entry| entry.pair.as_ref()).map(|_| plan.name.clone());
    let prefix = entry.and_then(|entry| entry.cname_prefix.as_deref());
    let live = pair.as_ref().map(|_| env.zip(prefix).is_some_and(|(env, name)| env.holds(name)));
    let next = plan.actions.iter().find_map(|action| next(action, name));
    let desired = plan.entry.as_ref().and_then(EntryRecord::version_to_run);
    let mut waits = if out.waits.contains(&Wait::Idle) { Vec::new() } else { plan.waits.clone() };
    waits.extend(out.waits.clone());
    // What is only planned is not under way.
    let is_planned =
        next.is_some() || plan.actions.iter().any(|it| matches!(it, Action::Swap { .. }));
    waits.retain(|wait| !is_planned || !matches!(wait, Wait::InFlight { .. }));
    let waits = distinct(waits);
    let versions = &record.versions;
    let lacks = match (&plan.entry, &pair) {
        (Some(entry), Some(_)) => entry.pair.aim.is_some(),
        (Some(entry), None) => desired.iter().any(|new| {
            !entry.has_served(new)
                && !versions.runs(&new.label)
                && !waits.iter().any(|it| matches!(it, Wait::VersionRejected { .. }))
                && record.evidence.of_version(&new.label) != Some(Finding::Withdrawn)
        }),
        (None, _) => false,
    };
    // The side of a pair that is at rest takes no changes, however it differs.
    let resting = live.is_some_and(|live| live || !lacks);
    let edits = out.edits.iter().filter(|(_, edit)| !(resting && edit.deferred));
    let changes: Vec<_> = edits.map(|(key, edit)| option_change(key, edit, detail)).collect();

    let [mut drift, mut overrides, mut notes] = [const { Vec::new() }; 3];
    drift.extend(
        waits
            .iter()
            .any(|wait| matches!(wait, Wait::VersionDrift { .. }))
            .then(|| "version".into()),
    );
    notes.extend(out.notes.clone());
    if pair.is_none() && matches!(out.task, Some(Task::Restart(_))) {
        notes.push(DOWNTIME.into());
    }
    for (key, option) in &record.settings.applied {
        let short = options::short_name(key);
        match &option.status {
            OptionStatus::Drifted(_) if record.reported.has(topic::DRIFT) => {
                drift.push(key.to_string())
            }
            OptionStatus::Held | OptionStatus::Drifted(_) | OptionStatus::Scheduled => {}
            OptionStatus::Override => overrides.push(key.to_string()),
            OptionStatus::Altered => {
                notes.push(format!("{short}: Beanstalk did not keep this as sent"))
            }
            OptionStatus::LeftOut(why) => notes.push(format!("{short}: left out, since {why}")),
            OptionStatus::Unasked => notes
                .push(format!("{short}: not sent, to keep the database as it is; {HOW_TO_ASK}")),
            OptionStatus::Fixed => notes
                .push(format!("{short}: it differs, and cannot change on a running environment")),
        }
    }
    let behind_hold = plan.entry.as_ref().and_then(|entry| {
        let desired = &entry.desired.as_ref()?.label;
        let is_other =
            entry.hold.as_ref().map_or(!versions.runs(desired), |it| it.label != *desired);
        (entry.is_held_by_hand() && plan.rejected.is_none() && is_other && live != Some(false))
            .then_some(desired)
    });
    if let Some(label) = behind_hold {
        let is_barred = plan.members.iter().any(|side| side.record.evidence.bars_version(label));
        let retry = if is_barred { " and `beanpole retry`" } else { "" };
        notes.push(format!("{label} waits for `beanpole resume`{retry}"));
    }
    let is_pinned = entry.is_some_and(|entry| matches!(entry.source, Source::Pin(_)));
    if let (Some(prefix), Some(env), None) = (prefix, env, &pair)
        && env.cname.is_some()
        && !env.holds(prefix)
    {
        notes.push(format!(
            "its CNAME does not have the prefix {prefix}, which is used only to launch it"
        ));
    }
    EnvReport {
        name: name.clone(),
        managed: entry.is_some(),
        live,
        status: env.map(|env| env.status),
        health: env.map(|env| env.health),
        version: versions.running.clone().or(env.and_then(|env| env.label.clone())),
        templates: entry.iter().flat_map(|e| &e.templates).map(ToString::to_string).collect(),
        cname: env.and_then(|env| env.cname.clone()),
        platform: out.currency.clone(),
        upkeep: out.task.as_ref().map(describe_task),
        pending: next.is_some()
            || out.task.is_some()
            || out.is_gated
            || lacks
            || !changes.is_empty()
            || waits.iter().any(Wait::is_pending),
        waiting: waits.into_iter().map(WaitReport::from).collect(),
        gates: plan.shut.iter().cloned().map(WaitReport::from).collect(),
        errors: Vec::new(),
        origins: out.origins.iter().map(|(key, from)| (key.to_string(), from.clone())).collect(),
        wanted: desired.map(|desired| desired.label),
        pair,
        next,
        changes,
        drift,
        overrides,
        notes,
        is_pin_held_back: is_pinned && behind_hold.is_some(),
        queued: if live == Some(false) { Queued::default() } else { plan.queued.clone() },
        alarm: out.alarm.clone(),
        record: record.clone(),
        entry: plan.entry.clone(),
    }
}

fn option_change(key: &OptionKey, edit: &Edit, detail: Detail) -> OptionChange {
    let values = Vec::from_iter(edit.held.iter().chain(&edit.value));
    let is_harmless = !values.is_empty() && values.iter().all(|it| options::is_harmless(key, it));
    let hidden = detail != Detail::FullWithValues && !is_harmless;
    let show =
        |value: &Option<Value>| if hidden { None } else { Some(value.as_ref()?.expose().into()) };
    let action = match (&edit.held, &edit.value) {
        (_, None) => Verb::Remove,
        (None, _) => Verb::Add,
        _ => Verb::Change,
    };
    let option = key.to_string();
    let origin = edit.origin.clone();
    let deferred = edit.deferred;
    OptionChange {
        option,
        action,
        origin,
        deferred,
        hidden,
        from: show(&edit.held),
        to: show(&edit.value),
    }
}

fn next(action: &Action, name: &EnvName) -> Option<String> {
    Some(match action {
        Action::Deploy { env, label, .. } if env == name => format!("deploy {label}"),
        Action::Configure { env, label: Some(label), .. } if env == name => {
            format!("change settings, and deploy {label}")
        }
        Action::Configure { env, .. } if env == name => "change settings".into(),
        Action::Revert { env, .. } if env == name => "roll back settings".into(),
        Action::Upkeep { env, task, label, .. } if env == name => match task.platform() {
            Some(to) if task.is_a_move() => {
                let version =
                    label.as_ref().map(|label| format!(", with {label}")).unwrap_or_default();
                format!("move to {} {}{version}", to.branch(), to.version())
            }
            Some(to) => format!("move to platform {}", to.version()),
            None => "restart".into(),
        },
        Action::Launch(launch) if launch.env == *name => "launch".into(),
        Action::Swap { to, .. } if to == name => "swap CNAMEs, to make it live".into(),
        Action::CreateApplication => "create the application".into(),
        Action::Restore(label) => format!("restore version {label}"),
        _ => return None,
    })
}
