//! What keeps a member of a group from a version, and from going back before its turn.

use jiff::SignedDuration;

use super::{Member, State, follows_group, is_the_same, is_with_another, rollout_of, state};
use crate::{
    model::{DesiredVersion, EntryRecord, EnvName, Finding, Group, Label, Part, Reason},
    plan::{
        choose::is_stranded,
        entry::EntryPlanner,
        env::EnvPlanner,
        evidence, gates,
        input::{PlanInput, Result},
        output::Plan,
        wait::Wait,
    },
};

/// How long a member's way back waits for each later member. It must not depend on them for ever.
const PATIENCE: SignedDuration = SignedDuration::from_mins(20);

/// Why a version is not sent to a member: it has failed on another, or was taken back there.
pub fn against_version(entry: &EntryPlanner, label: &Label) -> Option<Wait> {
    let group = entry.entry.group.as_ref().filter(|_| follows_group(entry))?;
    let others = group.members.iter().filter(|name| *name != entry.name);
    let mut others = others.filter_map(|name| Member::of(entry.input, name));
    let member = others.find(|member| member.bars(label))?;
    Some(stopped(entry.input, group, member.name, label))
}

/// The wait of a version that a group has given up. It names the member that failed, or else `member`.
pub fn stopped(input: &PlanInput, group: &Group, member: &EnvName, label: &Label) -> Wait {
    let part = &Part::Version(label.clone());
    let has_failed =
        |name: &&EnvName| evidence::finding_against(input, name, part) == Some(Finding::Failed);
    let member = group.members.iter().find(has_failed).unwrap_or(member).clone();
    Wait::GroupStopped { group: group.name.clone(), member, label: label.clone() }
}

/// Whether another member's change has been approved, so that no member takes a newer promotion yet.
pub fn is_bound_by_approval(entry: &EntryPlanner) -> bool {
    let names =
        entry.entry.group.iter().flat_map(|group| &group.members).filter(|it| *it != entry.name);
    let label = |record: &EntryRecord| record.desired.as_ref().map(|desired| desired.label.clone());
    names.filter_map(|name| Member::of(entry.input, name)).any(|member| {
        let record = &member.record;
        let is_due = record.desired.as_ref().is_some_and(|desired| !record.has_served(desired));
        record.approved_change.is_some()
            && is_due
            && !member.is_blocked()
            && label(record) == label(&entry.record)
    })
}

/// Keeps a version back until it is this member's turn. The first turn comes when all can take it.
pub fn going_forward(entry: &EntryPlanner, version: &DesiredVersion) -> Result<Option<Wait>> {
    let (input, Some(group)) = (entry.input, &entry.entry.group) else { return Ok(None) };
    // A repair, and an idle side that catches up, bring users nothing new.
    let is_new = version.reason != Reason::Mirror && !entry.record.has_served(version);
    if entry.is_trial || !is_new || !follows_group(entry) {
        return Ok(None);
    }
    let label = &version.label;
    let is_held = entry.record.hold.is_some();
    let mut has_begun = false;
    if let Some(rollout) = rollout_of(input, group) {
        let is_ours = is_the_same(&rollout.version, version);
        match state(input, group, rollout)? {
            State::Going | State::Stuck if is_ours => {
                has_begun = is_with_another(entry, label);
            }
            State::Going | State::Failed if is_ours || !is_held => {
                return Ok(Some(Wait::GroupBusy { label: rollout.version.label.clone() }));
            }
            _ => {}
        }
    }
    for member in group.before(entry.name).iter().filter_map(|it| Member::of(input, it)) {
        // An operator's deploy does not wait for a member to mend that has had its verdict.
        let has_had_turn = is_held && member.has_passed(label);
        if !has_had_turn && !member.runs_well(label)? {
            return Ok(Some(Wait::GroupTurn { member: member.name.clone(), label: label.clone() }));
        }
    }
    if has_begun || is_held {
        return Ok(None);
    }
    for member in group.after(entry.name).iter().filter_map(|name| Member::of(input, name)) {
        if let Err(cause) = admits(input, &member, label)? {
            let (member, label) = (member.name.clone(), label.clone());
            return Ok(Some(Wait::GroupWaits { member, label, cause: cause.map(Box::new) }));
        }
    }
    Ok(None)
}

/// Whether a member would take a version if its turn had come, and if not, what it waits for. The
/// member is planned for that, and the plan thrown away.
fn admits(input: &PlanInput, member: &Member, label: &Label) -> Result<Result<(), Option<Wait>>> {
    if member.is_unread() {
        return Ok(Err(Some(Wait::Failing { error: "its records cannot be read".into() })));
    }
    if member.has_passed(label) {
        return Ok(Ok(()));
    }
    let (input, name, keys) = (&PlanInput { reread: false, ..*input }, member.name, member.keys);
    let sides = keys.members(name).iter().map(|side| EnvPlanner::judged(input, side, Some(keys)));
    let mut sides = sides.collect::<Result<Vec<_>>>()?;
    let mut plan = Plan::new(name);
    EntryPlanner { is_trial: true, ..EntryPlanner::new(input, name, keys) }
        .plan(&mut sides, &mut plan)?;
    let of_sides = sides.iter().flat_map(|side| &side.out.waits);
    let waits = Vec::from_iter(plan.waits.iter().chain(&plan.shut).chain(of_sides));
    let desired = plan.entry.as_ref().and_then(|entry| entry.desired.as_ref());
    let is_wanted = desired.is_some_and(|desired| desired.label == *label);
    let cause = waits.iter().find(|wait| keeps_back(wait, label));
    // Settings that only wait for their moment go by themselves, and the version after them.
    let moment = waits.iter().find(|wait| matches!(wait, Wait::Turn | Wait::Draining { .. }));
    let is_behind = matches!(cause, Some(Wait::BehindSettings { .. }));
    let cause = if is_behind { moment.or(cause) } else { cause };
    let cause = cause.or(waits.iter().find(|_| !is_wanted)).map(|wait| (*wait).clone());
    Ok(if is_wanted && cause.is_none() { Ok(()) } else { Err(cause) })
}

/// Whether a wait keeps a version from a member for longer than an update takes.
fn keeps_back(wait: &Wait, version: &Label) -> bool {
    use Wait::*;
    match wait {
        Suspended | Held { .. } | SettingsHeld | LeavingRecalled { .. } => true,
        BrokenFile { .. } => true,
        Approval { label } | BehindSettings { label } | Backwards { label } => label == version,
        BehindMove { label } => label.as_ref() == Some(version),
        VersionFailed { label } | GroupStopped { label, .. } => label == version,
        _ => wait.is_team_gate() || is_a_dead_end(wait),
    }
}

/// Whether a wait keeps every version from a member until a person has mended something.
pub(super) fn is_a_dead_end(wait: &Wait) -> bool {
    use Wait::*;
    matches!(wait, NoEnvironment | Terminated | Unsupported | Overdue | NeverReady)
        || matches!(wait, NoLiveSide { .. } | IdleUnhealthy { .. } | SwapWouldLose { .. })
        || matches!(wait, SwapFailed | NoVersion { .. })
        || matches!(wait, NoLaunchWithPrefix { .. } | NewSideLacks { .. })
        || wait.is_about_branches()
}

/// Keeps a member on its version until the members after it have gone back from theirs.
pub fn going_back(entry: &EntryPlanner) -> Option<Wait> {
    let (input, group) = (entry.input, entry.entry.group.as_ref()?);
    let hold = entry.record.hold.as_ref()?;
    let later = group.after(entry.name);
    let is_together = hold.is_rollback && (hold.is_of_group || hold.leaves.is_some());
    if !is_together || input.now > hold.at + PATIENCE * later.len() as i32 {
        return None;
    }
    let leaving = input.site(entry.name)?.1.versions.running.as_ref()?;
    let mut later = later.iter().filter_map(|name| Member::of(input, name));
    let member = later.rfind(|it| it.is_going_back() || is_about_to_go_back(input, it, leaving))?;
    Some(Wait::GroupGoingBack { member: member.name.clone() })
}

/// Whether a member has yet to leave a version, or to meet its own hold, and nothing keeps it from that.
fn is_about_to_go_back(input: &PlanInput, member: &Member, leaving: &Label) -> bool {
    let record = &member.record;
    if !member.is_alive() || is_stranded(record) || record.pair.failed {
        return false;
    }
    match &record.hold {
        Some(hold) if hold.is_rollback => {
            let is_there = member.version() == Some(&hold.label);
            hold.refusal.is_none() && !member.bars(&hold.label) && !is_there
        }
        Some(hold) if !hold.is_of_group => false,
        _ => {
            let is_suspended = gates::is_entry_suspended(input, member.keys, record);
            // It has failed there, so any way back is its own.
            let has_failed = member.bars(leaving) && record.recall.is_none();
            member.has(leaving) && !has_failed && (record.hold.is_some() || !is_suspended)
        }
    }
}
