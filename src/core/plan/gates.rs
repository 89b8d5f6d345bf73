//! The gates: everything that can keep a change back, as one ordered list.
//!
//! Each row of [`GATES`] says which [`Step`]s it applies to, who passes it, and the [`Wait`] that it
//! gives. A way back is kept back only by the rows for `Step::Anything`, and by [`of_call`].
//! docs/dev/architecture.md has the recipe for a new gate.

#[cfg(test)]
mod tests;
mod wave;

use jiff::{SignedDuration, Timestamp};
pub use wave::{PLATFORM_UPDATE, is_in_a_wave};

use super::{
    authors::{self, Part},
    entry::EntryPlanner,
    env::EnvPlanner,
    evidence, group,
    input::{PlanInput, Result},
    judge::has_lasting_harm,
    settings::Content,
    versions::supply::{Supply, supply},
    wait::Wait,
};
use crate::model::{
    AppRecord, Approval, DesiredVersion, Entry, EntryRecord, Environment, Freeze, Label, Manifest,
    Opening, PlatformArn, Reason, Rebuffs, Restart, Source, Task, Written, opening,
};

/// The first pause after "Must be Ready", and how long that answer is put up with.
const FIRST_PAUSE: SignedDuration = SignedDuration::from_secs(10);
const PATIENCE: SignedDuration = SignedDuration::from_mins(10);

/// How long a resolver may keep a CNAME's old target. AWS gives no figure.
const DRAIN: SignedDuration = SignedDuration::from_mins(5);

/// How long files must be still before a removal goes. S3 tells their times in whole seconds.
const STILLNESS: SignedDuration = SignedDuration::from_secs(61);

/// The kind of change that the gates are asked about.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Step {
    /// Any work on the entry, a way back included.
    Anything,
    /// A promotion, a platform version or a rotation is to become part of the entry's next release.
    Candidate,
    /// The launch of a missing environment.
    Launch,
    /// A deploy.
    Version,
    /// An edit of the entry's own `settings`.
    Own,
    /// An edit of its templates, or of their list.
    Templates,
    /// A repair of drift, or an idle side's copy of the live side's settings.
    Repair,
    /// A platform update or a restart.
    Upkeep,
    /// A pair's swap. It follows the idle side's updates, which were asked about by themselves.
    Swap,
    /// No change at all. `plan` and `status` ask this, to name a shut gate even if nothing waits.
    Shown,
}

/// An exemption that a change has. It opens each gate that lists it in `passed_by`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Pass {
    /// The entry is held: by `deploy` or `rollback`, or on its way off a rejected or recalled version.
    Hold,
    /// An operator has asked for this restart.
    Restart,
    /// An operator has given `reload`.
    Reload,
    /// A lone environment has the settings of this release already. A pair never has this pass, since
    /// its users get nothing before the swap.
    Begun,
    /// Another member of its group has taken this version.
    Group,
}

/// What a step brings to the environment, or to the users of a pair.
#[derive(Clone, Copy, Default)]
pub struct Brings<'a> {
    pub version: Option<&'a DesiredVersion>,
    /// A version that is proven, and is yet to be desired.
    pub promotion: Option<&'a Label>,
    pub contents: &'a [Content<'a>],
    pub removes_an_option: bool,
    /// A newer platform version, or one that is pinned.
    pub platform: Option<&'a PlatformArn>,
    /// A restart for rotated secrets.
    pub rotation: Option<&'a Restart>,
}

impl<'a> Brings<'a> {
    pub fn of_task(task: &'a Task) -> Self {
        match task {
            Task::Platform { to, .. } => Self { platform: Some(to), ..Self::default() },
            Task::Restart(restart) if !restart.is_asked => {
                Self { rotation: Some(restart), ..Self::default() }
            }
            Task::Restart(_) | Task::PlatformRollback { .. } => Self::default(),
        }
    }
}

/// One question to the gates.
struct Ask<'a> {
    /// The entry: its keys from the manifest are in `entry`, and its ledger item in `record`.
    entry: &'a EntryPlanner<'a>,
    /// The environment that would change. For a swap it is the idle side.
    side: &'a EnvPlanner<'a>,
    input: &'a PlanInput<'a>,
    step: Step,
    brings: Brings<'a>,
}

/// One row of [`GATES`].
struct Gate {
    applies_to: &'static [Step],
    passed_by: &'static [Pass],
    listing: Listing,
    /// The reason to wait, or `None` while the gate is open.
    wait: fn(&Ask) -> Result<Option<Wait>>,
}

/// Whether a person is told of a shut gate beside others that are shut.
#[derive(PartialEq)]
enum Listing {
    /// Later gates are asked too. This is for a team's gates: a change may need both an approval and
    /// a window.
    Each,
    /// No later gate is asked. This is for a reason that makes the rest moot, such as a missing version.
    First,
    /// It is asked only if no earlier gate is shut. This is for the last hurdles, such as a turn.
    Alone,
}

/// Every step that starts something new. A team's gate applies to these.
const CHANGES: &[Step] = {
    use Step::*;
    &[Launch, Version, Own, Templates, Repair, Upkeep, Swap, Shown]
};
/// The steps that change an environment that runs.
const UPDATES: &[Step] = {
    use Step::*;
    &[Version, Own, Templates, Repair, Upkeep]
};

/// The gates, in the order in which they are asked, and so named to a person.
#[rustfmt::skip]
const GATES: &[Gate] = {
    use {Listing::*, Pass::*, Step::*};
    &[
        Gate { wait: suspension, applies_to: &[Anything], passed_by: &[Hold], listing: First },
        Gate { wait: rejection, applies_to: &[Launch], passed_by: &[], listing: First },
        Gate { wait: version_missing, applies_to: &[Launch, Version], passed_by: &[], listing: First },
        Gate { wait: approval, applies_to: CHANGES, passed_by: &[Hold, Restart], listing: Each },
        Gate { wait: freeze, applies_to: CHANGES, passed_by: &[Hold, Restart], listing: Each },
        Gate { wait: window, applies_to: CHANGES, passed_by: &[Hold, Restart, Begun, Group], listing: Each },
        Gate { wait: promotion_approval, applies_to: &[Candidate], passed_by: &[], listing: First },
        Gate { wait: wave::failed_elsewhere, applies_to: &[Launch], passed_by: &[], listing: First },
        Gate { wait: wave::failed_elsewhere, applies_to: &[Candidate, Templates, Swap], passed_by: &[Hold, Reload], listing: First },
        Gate { wait: wave::in_doubt, applies_to: &[Launch], passed_by: &[], listing: First },
        Gate { wait: wave::in_doubt, applies_to: &[Templates, Swap], passed_by: &[Hold, Reload], listing: First },
        Gate { wait: wave::templates_after, applies_to: &[Templates, Swap], passed_by: &[Hold, Reload], listing: First },
        Gate { wait: wave::rotation_after, applies_to: &[Candidate], passed_by: &[], listing: First },
        Gate { wait: live_side_unwell, applies_to: &[Candidate], passed_by: &[], listing: First },
        Gate { wait: pinned_with, applies_to: &[Own, Templates], passed_by: &[Hold, Reload], listing: First },
        Gate { wait: files_changing, applies_to: &[Own, Templates], passed_by: &[Hold, Reload], listing: First },
        Gate { wait: group_forward, applies_to: &[Launch, Version, Own, Templates, Swap], passed_by: &[], listing: Alone },
        Gate { wait: group_back, applies_to: &[Version, Own, Templates, Swap], passed_by: &[], listing: Alone },
        Gate { wait: downtime, applies_to: &[Upkeep], passed_by: &[], listing: Alone },
        Gate { wait: unwell, applies_to: &[Upkeep], passed_by: &[Hold], listing: Alone },
        Gate { wait: drain, applies_to: UPDATES, passed_by: &[], listing: Alone },
        Gate { wait: last_swap, applies_to: UPDATES, passed_by: &[Hold], listing: Alone },
        Gate { wait: last_swap, applies_to: &[Swap], passed_by: &[Hold], listing: Alone },
        Gate { wait: wave::turn, applies_to: &[Templates, Upkeep, Swap], passed_by: &[Hold, Reload], listing: Alone },
        Gate { wait: newer_upload, applies_to: &[Launch, Version], passed_by: &[Group], listing: Alone },
    ]
};

/// The gates that keep a step back. A hold and a reload are known from the records; `also` is any
/// other pass that the step has.
pub fn shut(
    entry: &EntryPlanner,
    side: &EnvPlanner,
    step: Step,
    brings: Brings,
    also: &[Pass],
) -> Result<Vec<Wait>> {
    let ask = Ask { entry, side, input: entry.input, step, brings };
    let due = group::version_due(entry)?.map(|version| &version.label);
    let is_of_group = due.is_some() && due == version_of(&ask).map(|version| &version.label);
    let has = |pass: &Pass| match pass {
        Pass::Hold => entry.record.is_held(),
        Pass::Reload => side.record.settings.is_reloading() || also.contains(pass),
        Pass::Restart | Pass::Begun => also.contains(pass),
        Pass::Group => is_of_group,
    };
    let mut shut = Vec::new();
    for gate in GATES.iter().filter(|gate| gate.applies_to.contains(&step)) {
        if gate.passed_by.iter().any(has) || (gate.listing == Listing::Alone && !shut.is_empty()) {
            continue;
        }
        if let Some(wait) = (gate.wait)(&ask)? {
            shut.push(wait);
            if gate.listing != Listing::Each {
                break;
            }
        }
    }
    Ok(shut)
}

/// The gate that keeps everything from an entry, if one is shut.
pub fn of_everything(entry: &EntryPlanner, side: &EnvPlanner) -> Result<Option<Wait>> {
    Ok(shut(entry, side, Step::Anything, Brings::default(), &[])?.pop())
}

/// The gate that keeps a part out of the entry's next release, if one is shut.
pub fn of_candidate(
    entry: &EntryPlanner,
    side: &EnvPlanner,
    brings: Brings,
) -> Result<Option<Wait>> {
    Ok(shut(entry, side, Step::Candidate, brings, &[])?.pop())
}

/// The shut gates among those with `Step::Shown`, whether or not a change waits at them.
pub fn of_team(entry: &EntryPlanner, side: &EnvPlanner) -> Result<Vec<Wait>> {
    if entry.input.broken.is_some() {
        return Ok(Vec::new());
    }
    shut(entry, side, Step::Shown, Brings::default(), &[])
}

/// The two gates that every call meets last. Nobody passes them.
pub fn of_call(input: &PlanInput, rebuffs: Option<Rebuffs>) -> Option<Wait> {
    input.observe_only.then_some(Wait::ObserveOnly).or_else(|| rebuffed(input.now, rebuffs))
}

/// Whether a whole application is suspended, which stops its scheduled cleanup too.
pub fn is_application_suspended(manifest: Option<&Manifest>, record: &AppRecord) -> bool {
    record.suspended || manifest.is_some_and(|manifest| manifest.suspend)
}

/// Whether an entry is suspended, even if a hold passes that.
pub fn is_suspended(EntryPlanner { entry, record, input, .. }: &EntryPlanner) -> bool {
    is_entry_suspended(input, entry, record)
}

pub fn is_entry_suspended(input: &PlanInput, entry: &Entry, record: &EntryRecord) -> bool {
    entry.suspend
        || record.suspended
        || is_application_suspended(input.manifest.ok().flatten(), input.app)
}

fn suspension(ask: &Ask) -> Result<Option<Wait>> {
    Ok(is_suspended(ask.entry).then_some(Wait::Suspended))
}

/// Keeps an environment from being launched on a rejected version. No other aim ever names one.
fn rejection(ask: &Ask) -> Result<Option<Wait>> {
    Ok(ask.brings.version.and_then(|version| evidence::rejection(ask.entry, &version.label)))
}

fn version_missing(ask: &Ask) -> Result<Option<Wait>> {
    let Some(version) = ask.brings.version else { return Ok(None) };
    let supply = supply(ask.input, &version.label)?;
    Ok((supply != Supply::Usable).then(|| supply.wait(&version.label)))
}

/// `approval: always`. `choose/approval.rs` decides what an approval covers.
fn approval(ask: &Ask) -> Result<Option<Wait>> {
    Ok(ask.entry.unapproved.clone())
}

/// `beanpole freeze`, on the entry or its application.
fn freeze(Ask { entry, input, .. }: &Ask) -> Result<Option<Wait>> {
    let freeze = Freeze::longest([input.app.freeze, entry.record.freeze]);
    let standing = freeze.filter(|freeze| input.now < freeze.end());
    Ok(standing.map(|freeze| Wait::Frozen { until: freeze.until }))
}

/// The manifest's `windows`.
fn window(Ask { entry, input, .. }: &Ask) -> Result<Option<Wait>> {
    Ok(match opening(&entry.entry.windows, input.now) {
        Opening::Now => None,
        Opening::At(time) => Some(Wait::Window { until: Some(time) }),
        Opening::OutOfSight => Some(Wait::Window { until: None }),
    })
}

/// `approval: manual`.
fn promotion_approval(Ask { entry, brings, .. }: &Ask) -> Result<Option<Wait>> {
    let Some(label) = brings.promotion else { return Ok(None) };
    let waits = entry.entry.approval == Approval::Manual && !entry.record.approved.contains(label);
    Ok(waits.then(|| Wait::Approval { label: label.clone() }))
}

/// The files that an entry's settings come from.
fn files_of(Ask { entry, side, input, .. }: &Ask) -> Vec<Written> {
    let templates = entry.entry.templates.iter().filter_map(|it| input.reads.templates.get(it));
    let templates = templates.flatten().map(|revision| revision.written.clone());
    templates.chain([authors::written(side.cx, &side.record, Part::Settings)]).collect()
}

/// The pinned version that came in one `apply` with the settings that an environment is to take.
pub fn pinned_version<'a>(entry: &EntryPlanner<'a>, side: &EnvPlanner) -> Option<&'a Label> {
    let Source::Pin(label) = &entry.entry.source else { return None };
    let apply = authors::written(side.cx, &side.record, Part::Version).apply?;
    let is_served = entry.record.desired.as_ref().is_some_and(|it| entry.record.has_served(it));
    let ask = Ask { entry, side, input: entry.input, step: Step::Own, brings: Brings::default() };
    let is_together = files_of(&ask).iter().any(|file| file.apply.as_ref() == Some(&apply));
    (is_together && !is_served && !side.record.versions.runs(label)).then_some(label)
}

/// Keeps settings back while a version that was pinned with them cannot follow.
fn pinned_with(ask @ Ask { entry, side, input, .. }: &Ask) -> Result<Option<Wait>> {
    let Some(label) = pinned_version(entry, side) else { return Ok(None) };
    if let Some(wait) = evidence::against_version(entry, &side.record, label) {
        // A later edit need not wait for a version that will not come.
        let pinned = authors::written(side.cx, &side.record, Part::Version);
        let is_edited =
            files_of(ask).iter().any(|it| it.at > pinned.at && it.apply != pinned.apply);
        return Ok((!is_edited).then_some(wait));
    }
    let supply = supply(input, label)?;
    Ok((supply != Supply::Usable).then(|| supply.wait(label)))
}

/// Whether a pair's settings wait for a version that was pinned with them, and that is not coming now.
/// Its idle side may have them already, and so meet no gate before the swap.
pub fn waits_for_pin(entry: &EntryPlanner, sides: [&EnvPlanner; 2]) -> Result<bool> {
    for side in sides {
        let ask =
            &Ask { entry, side, input: entry.input, step: Step::Own, brings: Brings::default() };
        if pinned_with(ask)?.is_some() || group_forward(ask)?.is_some() {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Keeps a removal back while files are being written one by one: the option may be on its way to
/// another of them.
fn files_changing(ask @ Ask { input, brings, .. }: &Ask) -> Result<Option<Wait>> {
    if !brings.removes_an_option {
        return Ok(None);
    }
    let newest = files_of(ask).into_iter().chain([input.reads.manifest.clone()]);
    let Some(Written { at, apply: None, .. }) = newest.max_by_key(|file| file.at) else {
        return Ok(None);
    };
    let until = at.max(input.last_write()?) + STILLNESS;
    Ok((input.now < until).then_some(Wait::FilesChanging { until }))
}

/// The version that a step brings, or that the settings in it were pinned with.
fn version_of<'a>(Ask { entry, side, step, brings, .. }: &Ask<'a>) -> Option<&'a DesiredVersion> {
    let is_settings = matches!(step, Step::Own | Step::Templates) && entry.record.hold.is_none();
    if is_settings && entry.entry.group.is_some() && pinned_version(entry, side).is_some() {
        return entry.record.desired.as_ref();
    }
    brings.version
}

/// Whether the version that its group has begun may go before settings that wait. It may if they came
/// after the group began, since the group would otherwise stay apart for as long as they wait.
pub fn overtakes_settings(entry: &EntryPlanner, side: &EnvPlanner) -> Result<bool> {
    let Some(began) = group::due_since(entry)? else { return Ok(false) };
    let ask = Ask { entry, side, input: entry.input, step: Step::Own, brings: Brings::default() };
    // S3 tells a file's time in whole seconds.
    let is_later = |file: &Written| file.at.as_second() >= began.as_second();
    Ok(pinned_version(entry, side).is_none()
        && files_of(&ask).iter().chain([&entry.input.reads.manifest]).any(is_later))
}

/// Keeps a version from a member of a group until its turn. `group/gate.rs` says when that is.
fn group_forward(ask: &Ask) -> Result<Option<Wait>> {
    let Some(version) = version_of(ask) else { return Ok(None) };
    match group::against_version(ask.entry, &version.label) {
        Some(wait) if ask.brings.version.is_none() => Ok(Some(wait)),
        _ => group::going_forward(ask.entry, version),
    }
}

/// Keeps a group's way back in reverse order. An idle side is made ready meanwhile.
fn group_back(Ask { entry, side, step, .. }: &Ask) -> Result<Option<Wait>> {
    let meets_users = *step == Step::Swap || !side.cx.is_idle();
    Ok(if meets_users { group::going_back(entry) } else { None })
}

/// Keeps a platform update from an environment with users, until it is known to spare an instance.
fn downtime(Ask { entry, side, brings, .. }: &Ask) -> Result<Option<Wait>> {
    if brings.platform.is_none() || entry.entry.allow_downtime || side.cx.is_idle() {
        return Ok(None);
    }
    let inspection = side.record.upkeep.inspection.as_ref();
    let current = inspection.filter(|it| side.cx.env.is_some_and(|env| it.is_current(env.updated)));
    let why = match current.and_then(|it| it.replacement) {
        Some(replacement) => replacement.objection(),
        None => Some("its settings could not be read".into()),
    };
    Ok(why.map(|why| Wait::PlatformRefused { why }))
}

/// Keeps a newer platform version from an environment in bad health, which could not judge it.
fn unwell(Ask { side, brings, .. }: &Ask) -> Result<Option<Wait>> {
    Ok((is_newer_platform(brings, side.cx.env) && side.health().is_harmed())
        .then_some(Wait::Unwell))
}

/// Keeps a newer platform version out of a pair's release while the live side stays in bad health.
/// A fix then goes alone.
fn live_side_unwell(Ask { entry, input, brings, .. }: &Ask) -> Result<Option<Wait>> {
    let live = input.site(entry.name).filter(|_| entry.entry.pair.is_some());
    let is_unwell = live.is_some_and(|(env, record)| {
        is_newer_platform(brings, Some(env)) && has_lasting_harm(Some(env), record)
    });
    Ok(is_unwell.then_some(Wait::Unwell))
}

fn is_newer_platform(brings: &Brings, env: Option<&Environment>) -> bool {
    let running = env.and_then(Environment::platform_arn);
    brings.platform.zip(running).is_some_and(|(to, from)| from.precedes(to))
}

/// Keeps a change from a pair's old side while DNS may still send users there.
fn drain(Ask { side, input, .. }: &Ask) -> Result<Option<Wait>> {
    let until = side.record.identity.idle_since.map(|since| since + DRAIN);
    Ok(until.filter(|until| input.now < *until).map(|until| Wait::Draining { until }))
}

/// Keeps a pair's old side as the way back, until the last swap has its verdict.
fn last_swap(Ask { entry, side, input, .. }: &Ask) -> Result<Option<Wait>> {
    let Some(watch) = entry.record.pair.rollout.watch() else { return Ok(None) };
    let live = input.site(entry.name).map(|(_, record)| &record.health);
    let until = live.map_or(watch.until, |health| health.watch_end(watch.until));
    Ok(side.cx.is_idle().then_some(Wait::Watching { until }))
}

/// Keeps an upload back while a newer one in the bucket is yet to be registered or rejected.
fn newer_upload(Ask { entry, input, brings, .. }: &Ask) -> Result<Option<Wait>> {
    let reason = brings.version.map(|version| &version.reason);
    let (Some(Reason::Upload(stamp)), Source::Follow(glob)) = (reason, &entry.entry.source) else {
        return Ok(None);
    };
    Ok(input.newer_upload(stamp, glob)?.map(|key| Wait::NewerUpload { key: key.clone() }))
}

/// Keeps a call back for ever longer while Beanstalk answers "Must be Ready". In the end it is
/// tried only when something else prompts a look.
fn rebuffed(now: Timestamp, rebuffs: Option<Rebuffs>) -> Option<Wait> {
    let Rebuffs { first, last } = rebuffs?;
    if let Some(wait) = never_ready(rebuffs) {
        return (now < last + PATIENCE).then_some(wait);
    }
    let until = (last + last.duration_since(first).max(FIRST_PAUSE)).min(first + PATIENCE);
    (now < until).then_some(Wait::NotReady { until })
}

/// The wait of an environment that has answered "Must be Ready" for too long.
pub fn never_ready(rebuffs: Option<Rebuffs>) -> Option<Wait> {
    rebuffs.filter(|it| it.last >= it.first + PATIENCE).map(|_| Wait::NeverReady)
}
