//! Groups: entries that take a version one after another, and go back together.
//!
//! Each member is planned by itself, and reads the others' records. The member that first brings a
//! version to its users records the group's rollout, and ends it. `gate.rs` keeps the members in order,
//! `recall.rs` sends them back, and `apart.rs` tells a person if they are left on different versions.

mod apart;
mod gate;
mod member;
mod recall;

use jiff::Timestamp;

pub use gate::{against_version, going_back, going_forward, is_bound_by_approval, stopped};

pub use recall::recall;

use self::member::Member;
use super::{
    entry::{EntryPlanner, serving},
    env::EnvPlanner,
    input::{PlanInput, Result},
};
use crate::model::{Change, DesiredVersion, EnvName, Group, GroupRollout, Label, Purpose, Reason};

/// Where a group's rollout stands.
#[derive(Debug, PartialEq)]
enum State {
    /// The next member has it under way, or is yet to take it.
    Going,
    /// It will not go on by itself, or is no longer what is asked. A newer version may take its place.
    Stuck,
    /// A member has failed it or given it up, so the others go back.
    Failed,
    Over,
}

/// The latest rollout that any member has recorded.
fn rollout_of<'a>(input: &PlanInput<'a>, group: &Group) -> Option<&'a GroupRollout> {
    let records = group.members.iter().filter_map(|name| input.records.entries.get(name));
    records.filter_map(|it| it.value.group_rollout.as_ref()).max_by_key(|rollout| rollout.began)
}

/// The members that are to take a rollout's version, in order.
fn takers<'a>(input: &'a PlanInput, group: &'a Group, rollout: &GroupRollout) -> Vec<Member<'a>> {
    let names = group.members.iter().filter(|name| rollout.from.contains_key(*name));
    names.filter_map(|name| Member::of(input, name)).collect()
}

fn state(input: &PlanInput, group: &Group, rollout: &GroupRollout) -> Result<State> {
    let label = &rollout.version.label;
    let takers = takers(input, group, rollout);
    if takers.iter().any(|member| member.bars(label)) {
        return Ok(State::Failed);
    }
    let is_held = matches!(rollout.version.reason, Reason::Hold(_));
    let is_untouched = !takers.iter().any(|it| rollout.labels().any(|label| it.has(label)));
    // Each member leaves a rejected version by itself.
    let is_rejected = input.app.rejected.contains_key(label) && !is_held;
    if is_finished(&takers, label) || is_untouched || is_rejected {
        return Ok(State::Over);
    }
    let is_asked = if is_held {
        takers.iter().all(|member| member.is_held_for(rollout))
    } else {
        takers.iter().any(|member| member.keys.source.rule() == rollout.rule)
    };
    // Someone has given a member another version meanwhile, which may well be newer.
    let is_diverted = |member: &Member| {
        let from = rollout.from.get(member.name).and_then(Option::as_ref);
        member.version().is_some_and(|own| {
            from.is_some_and(|from| from != own) && rollout.labels().all(|it| it != own)
        })
    };
    if !is_asked || !takers.iter().any(|member| member.has(label)) || takers.iter().any(is_diverted)
    {
        return Ok(State::Stuck);
    }
    for member in &takers {
        if !member.runs_well(label)? {
            let may_yet = member.is_moving() || !(member.has(label) || member.has_served(label));
            return Ok(if may_yet { State::Going } else { State::Stuck });
        }
    }
    Ok(State::Going)
}

fn is_finished(takers: &[Member], label: &Label) -> bool {
    takers.iter().all(|member| member.has_passed(label))
}

/// Whether a version has yet to run well on some member of an entry's group, or is on its way again.
pub fn is_unfinished(input: &PlanInput, name: &EnvName, label: &Label) -> bool {
    let Some(group) = input.entry(name).and_then(|entry| entry.group.as_ref()) else {
        return false;
    };
    let others = group.members.iter().filter(|it| *it != name);
    let mut others = others.filter_map(|it| Member::of(input, it));
    others.any(|member| !member.has_run_well(label))
        || rollout_of(input, group).is_some_and(|rollout| {
            rollout.labels().any(|it| it == label)
                && !is_finished(&takers(input, group, rollout), label)
        })
}

/// The version that the entry is to take before any newer one, since its group has begun it.
pub fn version_due<'a>(entry: &EntryPlanner<'a>) -> Result<Option<&'a DesiredVersion>> {
    let rollout = rollout_due(entry)?.filter(|it| !matches!(it.version.reason, Reason::Hold(_)));
    Ok(rollout.map(|rollout| &rollout.version))
}

/// When the rollout began whose version the entry has yet to take.
pub fn due_since(entry: &EntryPlanner) -> Result<Option<Timestamp>> {
    Ok(rollout_due(entry)?.map(|rollout| rollout.began))
}

/// Whether another member has taken a version in its group's rollout. The entry's own stored record
/// cannot tell that the group has begun, since the call that it notes may never have arrived.
fn is_with_another(entry: &EntryPlanner, label: &Label) -> bool {
    let Some(group) = &entry.entry.group else { return false };
    rollout_of(entry.input, group).is_some_and(|rollout| {
        let takers = takers(entry.input, group, rollout);
        takers.iter().any(|member| member.name != entry.name && member.has(label))
    })
}

/// The rollout that is going on, if the entry has yet to take its version.
fn rollout_due<'a>(entry: &EntryPlanner<'a>) -> Result<Option<&'a GroupRollout>> {
    let Some(group) = &entry.entry.group else { return Ok(None) };
    let Some(rollout) = rollout_of(entry.input, group) else { return Ok(None) };
    let served = entry.record.served.version.as_ref().map(|version| &version.label);
    let is_due = rollout.from.contains_key(entry.name)
        && served != Some(&rollout.version.label)
        && is_with_another(entry, &rollout.version.label)
        && state(entry.input, group, rollout)? == State::Going;
    Ok(is_due.then_some(rollout))
}

/// Ends and begins the group's rollout, after the entry's environments have been planned.
pub fn conclude(entry: &mut EntryPlanner, members: &mut [EnvPlanner]) -> Result<()> {
    let (input, Some(group)) = (entry.input, &entry.entry.group) else {
        entry.record.group_rollout = None;
        apart::forget(entry);
        return Ok(());
    };
    recall::give_up(entry, members)?;
    apart::note(entry, group)?;
    let latest = rollout_of(input, group);
    entry.record.group_rollout.take_if(|own| Some(&*own) != latest);
    let mut unfinished = None;
    if let Some(rollout) = latest {
        let takers = takers(input, group, rollout);
        let is_over = match state(input, group, rollout)? {
            State::Going | State::Stuck => false,
            State::Failed => !takers.iter().any(|it| recall::is_yet_to_learn(it, rollout)),
            State::Over => true,
        };
        if is_over {
            entry.record.group_rollout = None;
        } else {
            unfinished = Some(rollout);
            // A member that is planned after this one may have its verdict in this very reconcile.
            entry.is_due_again |= takers.iter().any(Member::is_moving);
        }
    }
    if let Some(version) = starting(entry, members)
        && unfinished.is_none_or(|it| !is_the_same(&it.version, &version))
    {
        entry.record.group_rollout = Some(begin(entry, group, version, unfinished));
    }
    Ok(())
}

/// Whether two members' requests are one: for the same label, by the files or by the same command.
fn is_the_same(one: &DesiredVersion, other: &DesiredVersion) -> bool {
    let is_held = |it: &DesiredVersion| matches!(it.reason, Reason::Hold(_));
    one == other || (one.label == other.label && !is_held(one) && !is_held(other))
}

/// Whether the entry's version is the group's business, and not that of a command for it alone.
fn follows_group(entry: &EntryPlanner) -> bool {
    entry.record.hold.as_ref().is_none_or(|hold| hold.is_of_group && !hold.is_rollback)
}

/// The version that this very plan starts to bring to the entry's users, along with its group.
fn starting(entry: &EntryPlanner, members: &[EnvPlanner]) -> Option<DesiredVersion> {
    let here = serving(members)?;
    let op = entry.record.pair.rollout.operation().or(here.record.rollout.operation())?;
    let label = match &op.change {
        Change::Swap(swap) => swap.label.as_ref().filter(|it| !here.record.versions.runs(it)),
        change => change.label(),
    };
    let is_new = op.at == entry.input.now && op.change.purpose() == Purpose::Release;
    let version = entry.record.version_to_run()?;
    (is_new && follows_group(entry) && label == Some(&version.label)).then_some(version)
}

/// A rollout of this version. After an `unfinished` one, its way back leads to before that.
fn begin(
    entry: &EntryPlanner,
    group: &Group,
    version: DesiredVersion,
    unfinished: Option<&GroupRollout>,
) -> GroupRollout {
    let members = group.members.iter().filter_map(|name| Member::of(entry.input, name));
    let takers = members.filter(|it| it.name == entry.name || !it.has_passed(&version.label));
    let from = |member: Member| {
        let earlier = unfinished.and_then(|it| it.from.get(member.name).cloned());
        (member.name.clone(), earlier.unwrap_or_else(|| member.settled_version().cloned()))
    };
    let from = takers.map(from).collect();
    let mut superseded = Vec::from_iter(unfinished.iter().flat_map(|it| it.labels()).cloned());
    superseded.drain(..superseded.len().saturating_sub(group.members.len()));
    let (rule, began) = (entry.entry.source.rule(), entry.input.now);
    GroupRollout { version, rule, began, from, superseded }
}
