//! What an operator's commands do to an entry's records. The next pass does the rest.

use jiff::Timestamp;

use crate::model::{
    name::{EnvName, Label},
    record::{Change, Course, EVERY_TICK, EnvRecord, Hold, Purpose, push_newest},
};

const MAX_APPROVED: usize = 20;

#[derive(Clone, Debug)]
pub enum Order {
    Deploy(Label),
    Rollback,
    Approve(Label),
    Reload,
    Retry,
    Suspend,
    Resume,
}

#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error(
        "no earlier good version is on record: choose one from `beanpole versions` and deploy it"
    )]
    NothingEarlier,
    #[error("it is held on {0}, which freezes its settings: run `beanpole resume` first")]
    Held(Label),
}

/// Applies the order, and returns a sentence for the history.
pub fn steer(
    order: &Order,
    course: &mut Course,
    members: &mut [(EnvName, EnvRecord)],
    now: Timestamp,
) -> Result<String, Refusal> {
    (course.due, course.waiting) = (Some(EVERY_TICK), None);
    members.iter_mut().for_each(|(_, record)| record.waiting = None);
    Ok(match order {
        Order::Deploy(label) => {
            hold(
                course,
                members,
                Hold { label: label.clone(), at: now, side: None, left: Vec::new() },
            );
            format!("An operator asked for {label}, and holds it until `beanpole resume`")
        }
        Order::Rollback => {
            let found = match &*members {
                [(_, record)] => earlier(course, record).map(|label| (label.clone(), None)),
                sides => earlier_in_pair(course, sides),
            };
            let (label, side) = found.ok_or(Refusal::NothingEarlier)?;
            // The earlier hold is left too, even if its version has yet to arrive.
            let held = course.hold.take().into_iter();
            let mut left: Vec<_> = held
                .flat_map(|hold| {
                    hold.left.into_iter().chain(Some(hold.label).filter(|l| *l != label))
                })
                .collect();
            let serving = members.iter().filter(|(name, _)| !is_idle(course, members.len(), name));
            left.extend(serving.filter_map(|(_, record)| record.running.clone()));
            hold(course, members, Hold { label: label.clone(), at: now, side, left });
            format!(
                "An operator asked to roll back to {label}, and holds it until `beanpole resume`"
            )
        }
        Order::Approve(label) => {
            push_newest(&mut course.approved, label.clone(), MAX_APPROVED);
            format!("An operator approved {label}")
        }
        Order::Reload => {
            if let Some(hold) = &course.hold {
                return Err(Refusal::Held(hold.label.clone()));
            }
            course.pair.served.iter_mut().for_each(|served| served.settings = None);
            for (_, record) in members {
                (record.settings.reload, record.settings.failure) = (true, None);
            }
            "An operator asked for the template in full".into()
        }
        Order::Retry => {
            retry(course, members);
            "An operator asked to try again".into()
        }
        Order::Suspend => {
            course.suspended = true;
            "An operator suspended it".into()
        }
        Order::Resume => {
            (course.suspended, course.hold) = (false, None);
            "An operator resumed it".into()
        }
    })
}

fn is_idle(course: &Course, sides: usize, name: &EnvName) -> bool {
    sides > 1 && course.pair.live.as_ref() != Some(name)
}

fn hold(course: &mut Course, members: &mut [(EnvName, EnvRecord)], hold: Hold) {
    for (_, record) in members {
        let unsound = !record.mixed.is_empty() || record.bad.contains(&hold.label);
        record.redo = unsound && record.deploying() != Some(&hold.label);
        record.bad.retain(|bad| *bad != hold.label);
        record.owed = None;
    }
    course.pair.failed = false;
    course.hold = Some(hold);
}

/// A second rollback goes further back, not to the version that the first one left.
fn was_left(course: &Course, label: &Label) -> bool {
    course.hold.as_ref().is_some_and(|hold| hold.left.contains(label))
}

fn earlier<'a>(course: &Course, record: &'a EnvRecord) -> Option<&'a Label> {
    // While a deploy is under way, or has failed, the label that Beanstalk shows is the earlier one.
    let leaving = match record.op.as_ref().map(|op| &op.change) {
        Some(Change::Deploy(deploy)) if deploy.purpose == Purpose::Rollback => {
            return Some(&deploy.wish.label);
        }
        Some(Change::Deploy(deploy)) => Some(&deploy.wish.label),
        _ if !record.mixed.is_empty() => None,
        _ => record.running.as_ref(),
    };
    let usable = |good: &&Label| !was_left(course, good) && !record.bad.contains(good);
    record.good.iter().filter(usable).find(|good| Some(*good) != leaving)
}

/// The version to roll back to, and the side that is to be live if one is still as it was.
fn earlier_in_pair(
    course: &Course,
    sides: &[(EnvName, EnvRecord)],
) -> Option<(Label, Option<EnvName>)> {
    let pair = &course.pair;
    let (live_name, live) = sides.iter().find(|(name, _)| pair.live.as_ref() == Some(name))?;
    let (idle_name, idle) = sides.iter().find(|(name, _)| name != live_name)?;
    if pair.is_swapping()
        && pair.swap.as_ref().is_some_and(|swap| !swap.back)
        && course.hold.is_none()
    {
        return Some((live.running.clone()?, Some(live_name.clone())));
    }
    let usable = |label: &&Label| {
        !was_left(course, label) && !live.bad.contains(label) && !idle.bad.contains(label)
    };
    let intact =
        !pair.idle_changed && idle.running == pair.previous && idle.settings.failure.is_none();
    if let Some(previous) = pair.previous.as_ref().filter(usable).filter(|_| intact) {
        return Some((previous.clone(), Some(idle_name.clone())));
    }
    let mut earlier = pair.once_live.iter().chain(&live.good).filter(usable);
    Some((earlier.find(|label| Some(*label) != live.running.as_ref())?.clone(), None))
}

fn retry(course: &mut Course, members: &mut [(EnvName, EnvRecord)]) {
    let (wished, sides) = (course.target().map(|wish| wish.label), members.len());
    let mut failed = std::mem::take(&mut course.pair.failed);
    for (name, record) in members {
        let bad = wished.as_ref().is_some_and(|label| record.bad.contains(label));
        failed |= bad || record.settings.failure.is_some();
        record.redo |= bad || (is_idle(course, sides, name) && !record.mixed.is_empty());
        record.bad.clear();
        record.repairs = Default::default();
        record.launched &= record.id.is_some() && record.gone.is_none();
        let memory = &mut record.settings;
        (memory.failure, memory.behind, memory.repairs) = Default::default();
        // A template that has yet to be taken here must succeed here before it goes on.
        memory.lift_stops();
    }
    if failed {
        course.pair.served = None;
    }
}
