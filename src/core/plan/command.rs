//! What an operator's commands do to an entry's records. The next reconcile does the rest.

use jiff::Timestamp;

use super::pair::lead;
use crate::model::{
    App, AppRecord, Approval, Baseline, Change, EVERY_TICK, Entry, EntryRecord, EnvName, EnvRecord,
    Freeze, Hold, Label, Purpose, Subject, Version, VersionRecord, VersionState, VersionStatus,
    push_newest,
};

const MAX_APPROVED: usize = 20;

/// What an operator can ask of an entry.
#[derive(Clone, Debug)]
pub enum OperatorCommand {
    Deploy(Label),
    Rollback,
    /// A rollback of settings.
    Revert,
    Approve(Label),
    /// Under `approval: always`, the change with this id.
    ApproveChange(String),
    Freeze(Freeze),
    Reload,
    Restart,
    Retry,
    Suspend,
    Resume,
}

impl OperatorCommand {
    /// The version that it names, once it has been applied to the entry.
    pub fn label(&self, entry: &EntryRecord) -> Option<Label> {
        match self {
            Self::Deploy(label) | Self::Approve(label) => Some(label.clone()),
            Self::Rollback => Some(entry.hold.as_ref()?.label.clone()),
            _ => None,
        }
    }

    /// Whether it is the cause of the rollout that follows, and not only lets one go on.
    pub fn is_a_cause(&self) -> bool {
        matches!(
            self,
            Self::Deploy(_) | Self::Rollback | Self::Revert | Self::Reload | Self::Restart
        )
    }
}

/// Applies a suspension, a freeze or a resumption to a whole application, and returns a sentence.
pub fn apply_to_all(command: &OperatorCommand, app: &App, record: &mut AppRecord) -> String {
    match command {
        OperatorCommand::Suspend => {
            record.suspended = true;
            format!("An operator suspended {app}")
        }
        OperatorCommand::Freeze(freeze) => {
            record.freeze = Some(*freeze);
            froze(app, freeze)
        }
        _ => {
            (record.suspended, record.freeze) = (false, None);
            format!("An operator resumed {app}")
        }
    }
}

fn froze(what: &str, freeze: &Freeze) -> String {
    let end = freeze.until.map_or("`beanpole resume`".into(), |until| format!("{until:.0}"));
    format!("An operator froze {what} until {end}")
}

/// Whether a command may name this version.
pub fn can_deploy(record: &VersionRecord, listed: Option<&Version>) -> bool {
    record.state == VersionState::Ready && listed.is_some_and(|v| v.status != VersionStatus::Failed)
}

#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error(
        "no earlier good version is on record: choose one from `beanpole versions` and deploy it, or pass --settings"
    )]
    NothingEarlier,
    #[error("it is held on {0}, which freezes its settings: run `beanpole resume` first")]
    Held(Label),
    #[error("it is held on its earlier settings: run `beanpole resume` first")]
    SettingsHeld,
    #[error("a restart would swap a pair that is held: run `beanpole resume` first")]
    PairHeld,
    #[error("no earlier settings are on record: put the earlier template or manifest back")]
    NoEarlierSettings,
}

/// Applies the command, and returns a sentence for the history.
pub fn apply(
    command: &OperatorCommand,
    entry: &mut EntryRecord,
    members: &mut [(EnvName, EnvRecord)],
    now: Timestamp,
) -> Result<String, Refusal> {
    (entry.due, entry.waiting) = (Some(EVERY_TICK), None);
    members.iter_mut().for_each(|(_, record)| record.waiting = None);
    Ok(match command {
        OperatorCommand::Deploy(label) => {
            hold(entry, members, Hold { label: label.clone(), at: now, side: None, left: vec![] });
            format!("An operator asked for {label}, and holds it until `beanpole resume`")
        }
        OperatorCommand::Rollback => {
            let found = match &*members {
                [(_, record)] => earlier(entry, record).map(|label| (label.clone(), None)),
                sides => earlier_in_pair(entry, sides),
            };
            let (label, side) = found.ok_or(Refusal::NothingEarlier)?;
            // The earlier hold is left too, even if its version has yet to arrive.
            let (mut left, held) =
                entry.hold.take().map_or((vec![], None), |h| (h.left, Some(h.label)));
            left.extend(held.filter(|held| *held != label));
            let serving = members.iter().filter(|(name, _)| !entry.is_idle(members.len(), name));
            left.extend(serving.filter_map(|(_, record)| record.versions.running.clone()));
            hold(entry, members, Hold { label: label.clone(), at: now, side, left });
            format!(
                "An operator asked to roll back to {label}, and holds it until `beanpole resume`"
            )
        }
        OperatorCommand::Revert => {
            revert(entry, members, now)?;
            "An operator asked to roll back the settings, and holds them until `beanpole resume`"
                .into()
        }
        OperatorCommand::Approve(label) => {
            push_newest(&mut entry.approved, label.clone(), MAX_APPROVED);
            format!("An operator approved {label}")
        }
        OperatorCommand::ApproveChange(id) => {
            entry.approve(Some(id.clone()));
            format!("An operator approved the change {id}")
        }
        OperatorCommand::Freeze(freeze) => {
            entry.freeze = Some(*freeze);
            froze("it", freeze)
        }
        OperatorCommand::Reload => {
            if let Some(hold) = &entry.hold {
                return Err(Refusal::Held(hold.label.clone()));
            }
            if entry.settings_hold.is_some() {
                return Err(Refusal::SettingsHeld);
            }
            entry.pair.served.iter_mut().for_each(|served| served.settings = None);
            for (_, record) in members {
                (record.settings.reload, record.settings.failure) = (true, None);
            }
            "An operator asked for the template in full".into()
        }
        OperatorCommand::Restart => {
            if members.len() > 1 && entry.is_held() {
                return Err(Refusal::PairHeld);
            }
            entry.restart = Some(now);
            "An operator asked for a restart".into()
        }
        OperatorCommand::Retry => {
            retry(entry, members, now);
            "An operator asked to try again".into()
        }
        OperatorCommand::Suspend => {
            entry.suspended = true;
            "An operator suspended it".into()
        }
        OperatorCommand::Resume => {
            // Whoever ends a rollback's hold may not know of the freeze.
            let freeze = entry.freeze.filter(|freeze| entry.is_held() && now < freeze.end());
            entry.release();
            entry.freeze = freeze;
            match freeze {
                Some(_) => "An operator ended its hold. It stays frozen: another `beanpole resume` ends that".into(),
                None => "An operator resumed it".into(),
            }
        }
    })
}

/// What else whoever gave the command must know, once it has been applied to the record.
pub fn caveat(
    command: &OperatorCommand,
    entry: Option<&Entry>,
    record: &EntryRecord,
    members: &[(EnvName, EnvRecord)],
) -> Option<&'static str> {
    let mut serving = members.iter().filter(|(name, _)| !record.is_idle(members.len(), name));
    let changed_settings = |(_, env): &(EnvName, EnvRecord)| match env.rollout.operation() {
        Some(op) => matches!(&op.change, Change::Settings(update) if !update.rollout.reverts),
        None => env.settings.undo.last().is_some_and(|undo| undo.at > env.versions.since),
    };
    let goes_back = |[(_, live), (name, idle)]: [&(EnvName, EnvRecord); 2]| {
        let rank = |side: &EnvRecord| side.upkeep.platform.as_ref().map(|(arn, _)| arn.rank());
        let swaps = |it: &Hold| it.side.as_ref() == Some(name) || !live.versions.runs(&it.label);
        rank(idle).is_some() && rank(idle) < rank(live) && record.hold.as_ref().is_some_and(swaps)
    };
    match command {
        OperatorCommand::Deploy(_) | OperatorCommand::Rollback
            if sides_of(record, members).is_some_and(goes_back) =>
        {
            Some("The idle side goes live on its earlier platform version, until `beanpole resume`")
        }
        OperatorCommand::Rollback
            if record.hold.as_ref()?.side.is_none() && serving.any(changed_settings) =>
        {
            Some("Its last change was to settings, which stay. `--settings` puts those back")
        }
        OperatorCommand::Freeze(_) if record.is_held() => {
            Some("Its hold wins, so what is held is still sent")
        }
        OperatorCommand::Suspend if record.is_held() => {
            Some("Its hold wins, so what is held is still sent. `beanpole resume` ends both")
        }
        OperatorCommand::Deploy(_)
            if entry
                .is_some_and(|it| it.approval == Approval::Always || !it.windows.is_empty()) =>
        {
            Some("A deploy waits for no approval, freeze or window")
        }
        OperatorCommand::Approve(_) if entry?.approval != Approval::Manual => {
            Some("It needs no approval, so nothing changes: only `approval: manual` waits for one")
        }
        _ => None,
    }
}

/// Has the last change of settings put back. A pair swaps back, if that is all that it changes.
fn revert(
    entry: &mut EntryRecord,
    members: &mut [(EnvName, EnvRecord)],
    now: Timestamp,
) -> Result<(), Refusal> {
    let upkeep = sides_of(entry, members).and_then(|[(_, live), (_, idle)]| lead(live, idle));
    let (sides, way) =
        (members.len(), earlier_in_pair(entry, members).filter(|_| upkeep.is_none()));
    let serving = members.iter_mut().find(|(name, _)| !entry.is_idle(sides, name));
    let living = serving.filter(|(_, record)| record.identity.gone.is_none());
    let (_, record) = living.ok_or(Refusal::NoEarlierSettings)?;
    if let Some((label, side @ Some(_))) =
        way.filter(|(label, _)| record.versions.runs(label) && !entry.is_held())
    {
        hold(entry, members, Hold { label, at: now, side, left: Vec::new() });
        return Ok(());
    }
    let EnvRecord { settings, rollout, .. } = record;
    match rollout.operation().map(|op| &op.change) {
        // It is going back already.
        Some(change) if change.is_revert() => {}
        None | Some(Change::Deploy(_) | Change::Launch { .. } | Change::Upkeep(_))
            if settings.undo.is_empty() =>
        {
            return Err(Refusal::NoEarlierSettings);
        }
        _ => rollout.owe_revert(None, Baseline::Healthy),
    }
    rollout.forget_rebuffs();
    entry.settings_hold = Some(now);
    Ok(())
}

fn hold(entry: &mut EntryRecord, members: &mut [(EnvName, EnvRecord)], hold: Hold) {
    for (_, record) in members {
        let unsound =
            !record.versions.mixed.is_empty() || record.versions.bad.contains(&hold.label);
        record.versions.redo = unsound && record.rollout.deploying() != Some(&hold.label);
        record.versions.bad.retain(|bad| *bad != hold.label);
        record.rollout.cancel_rollback();
        record.rollout.forget_rebuffs();
        // An operator who is in a hurry does not wait for the old side to drain.
        record.identity.idle_since = None;
    }
    (entry.pair.failed, entry.pair.rebuffs) = (false, None);
    entry.hold = Some(hold);
}

/// Whether a rollback has left this version. A second rollback goes further back, not to it.
fn was_left(entry: &EntryRecord, label: &Label) -> bool {
    entry.hold.as_ref().is_some_and(|hold| hold.left.contains(label))
}

/// The version to roll one environment back to.
fn earlier<'a>(entry: &EntryRecord, record: &'a EnvRecord) -> Option<&'a Label> {
    // While a deploy is under way, or has failed, the label that Beanstalk shows is the earlier one.
    let leaving = match record.rollout.operation().map(|op| &op.change) {
        Some(Change::Deploy(deploy)) if deploy.purpose == Purpose::Rollback => {
            return Some(&deploy.version.label);
        }
        Some(Change::Deploy(deploy)) => Some(&deploy.version.label),
        _ if !record.versions.mixed.is_empty() => None,
        _ => record.versions.running.as_ref(),
    };
    let usable = |good: &&Label| !was_left(entry, good) && !record.versions.bad.contains(good);
    record.versions.good.iter().filter(usable).find(|good| Some(*good) != leaving)
}

/// A pair's live side and its idle one.
fn sides_of<'a>(
    entry: &EntryRecord,
    sides: &'a [(EnvName, EnvRecord)],
) -> Option<[&'a (EnvName, EnvRecord); 2]> {
    let live = sides.iter().find(|(name, _)| entry.pair.live.as_ref() == Some(name))?;
    Some([live, sides.iter().find(|(name, _)| *name != live.0)?])
}

/// The version to roll back to, and the side that is to be live if one is still as it was.
fn earlier_in_pair(
    entry: &EntryRecord,
    sides: &[(EnvName, EnvRecord)],
) -> Option<(Label, Option<EnvName>)> {
    let pair = &entry.pair;
    let [(live_name, live), (idle_name, idle)] = sides_of(entry, sides)?;
    if pair.is_swapping()
        && pair.swap.as_ref().is_some_and(|swap| !swap.back)
        && entry.hold.is_none()
    {
        return Some((live.versions.running.clone()?, Some(live_name.clone())));
    }
    let usable = |label: &&Label| {
        !was_left(entry, label)
            && !live.versions.bad.contains(label)
            && !idle.versions.bad.contains(label)
    };
    let intact = !pair.idle_changed
        && idle.versions.running == pair.previous
        && idle.settings.failure.is_none()
        && lead(live, idle) != Some(Subject::Restart);
    if let Some(previous) = pair.previous.as_ref().filter(usable).filter(|_| intact) {
        return Some((previous.clone(), Some(idle_name.clone())));
    }
    let mut earlier = pair.once_live.iter().chain(&live.versions.good).filter(usable);
    Some((earlier.find(|label| Some(*label) != live.versions.running.as_ref())?.clone(), None))
}

fn retry(entry: &mut EntryRecord, members: &mut [(EnvName, EnvRecord)], now: Timestamp) {
    let (desired, sides) = (entry.version_to_run().map(|desired| desired.label), members.len());
    let mut failed = std::mem::take(&mut entry.pair.failed);
    entry.pair.rebuffs = None;
    for (name, record) in members {
        let bad = desired.as_ref().is_some_and(|label| record.versions.bad.contains(label));
        failed |= bad || record.settings.failure.is_some();
        record.versions.redo |=
            bad || (entry.is_idle(sides, name) && !record.versions.mixed.is_empty());
        // Alarms are not read each tick on a version that has failed, so one may have fired until now.
        if record.versions.is_on_bad() && !record.health.policy.alarms.is_empty() {
            record.health.alarmed = now;
        }
        record.versions.bad.clear();
        let restart = record.upkeep.failed_restart.take();
        failed |= restart.is_some() | !std::mem::take(&mut record.upkeep.failed).is_empty();
        entry.restart = entry.restart.or(restart.filter(|it| it.is_asked).map(|it| it.since));
        record.rollout.forget_rebuffs();
        record.versions.repairs = Default::default();
        record.identity.launched &= record.identity.id.is_some() && record.identity.gone.is_none();
        let settings = &mut record.settings;
        (settings.failure, settings.behind, settings.repairs) = Default::default();
        // A template that has yet to be taken here must succeed here before it goes on.
        settings.lift_stops();
        settings.suspects.clear();
    }
    if failed {
        entry.pair.served = None;
    }
}
