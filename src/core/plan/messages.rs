//! The notices that rollouts and swaps publish.

use super::wait::{RELAUNCH, Wait};
use crate::model::{
    Alert, Change, EnvName, Kind, Notice, Phase, RolloutEvent, SettingsRollout, SettingsUpdate,
    StepBack, Subject, Task, list, options,
};

const REPLACED: &str = "A newer change followed before it was proven";

/// A change, as the subject of a sentence.
pub fn describe(change: &Change) -> String {
    match change {
        Change::Deploy(to) if change.goes_back() => {
            format!("the rollback to {}", to.version.label)
        }
        Change::Deploy(deploy) => format!("the deploy of {}", deploy.version.label),
        Change::Settings(update) if change.goes_back() => {
            format!("the rollback of {}", options::named(&update.rollout.options))
        }
        Change::Settings(update) => {
            format!("the change of {}", options::named(&update.rollout.options))
        }
        Change::Launch { .. } => "the launch".into(),
        Change::Upkeep(upkeep) => describe_task(&upkeep.task),
        Change::Swap(swap) => format!("the swap to {}", swap.to),
    }
}

pub fn describe_task(task: &Task) -> String {
    match task {
        Task::Platform { to, .. } if task.is_a_move() => format!("the move to {}", to.branch()),
        Task::Platform { from, to } => {
            format!("the platform update from {} to {}", from.version(), to.version())
        }
        Task::PlatformRollback { to } => format!("the rollback to platform {}", to.version()),
        Task::Restart(_) => "the restart".into(),
    }
}

/// The message that a change has started.
fn start_of(change: &Change) -> String {
    match change {
        Change::Deploy(to) if change.goes_back() => format!("Rolling back to {}", to.version.label),
        Change::Deploy(deploy) => format!("Deploying {}", deploy.version.label),
        Change::Settings(update) => {
            let verb = if change.goes_back() { "Rolling back" } else { "Changing" };
            format!("{verb} {}", options::named(&update.rollout.options))
        }
        Change::Launch { .. } => "Launching the environment".into(),
        Change::Upkeep(upkeep) => match &upkeep.task {
            Task::Platform { from, to } if upkeep.task.is_a_move() => {
                format!("Moving from {} to {} {}", from.branch(), to.branch(), to.version())
            }
            Task::Platform { from, to } => {
                format!("Updating the platform from {} to {}", from.version(), to.version())
            }
            Task::PlatformRollback { to } => format!("Rolling back to platform {}", to.version()),
            Task::Restart(_) => "Restarting the application servers".into(),
        },
        Change::Swap(swap) => {
            let verb = if change.goes_back() {
                format!("Swapping back to {}", swap.to)
            } else {
                format!("Swapping the CNAMEs, to make {} live", swap.to)
            };
            verb + &swap
                .branch
                .as_ref()
                .map(|it| format!(". Users move to {it}"))
                .unwrap_or_default()
        }
    }
}

/// The notice of a rollout's event.
pub fn announce((change, phase): RolloutEvent) -> Notice {
    let what = describe(&change);
    let subject = what[..1].to_uppercase() + &what[1..];
    let message = match (&phase, &change) {
        (Phase::Started, _) => start_of(&change),
        (Phase::Replaced, _) => REPLACED.into(),
        (Phase::Paused, _) => {
            format!("{subject} is not judged, since it is only a part of a move that has paused")
        }
        (Phase::Refused(why), Change::Swap(_)) => format!("Beanstalk refused the swap: {why}"),
        (Phase::Overdue, Change::Swap(swap)) => {
            format!("The swap was sent, but {} is not live", swap.to)
        }
        // The reason says which side is live.
        (Phase::Failed(why), Change::Swap(_)) => why.clone(),
        (Phase::Overtaken, Change::Swap(swap)) => {
            format!("{} stopped being live before it was proven", swap.to)
        }
        (Phase::Unproven(why), Change::Swap(swap)) => format!("{} is live, but {why}", swap.to),
        (Phase::Succeeded, Change::Swap(swap)) => format!("{} is live and healthy", swap.to),
        (Phase::Refused(why), _) if change.is_revert() => format!("{subject} did not start: {why}"),
        (Phase::Refused(why), Change::Upkeep(upkeep)) if upkeep.task.is_a_move() => {
            format!("Beanstalk refused {what}: {}. To go on, {RELAUNCH}", why.trim_end_matches('.'))
        }
        (Phase::Refused(why), _) => format!("Beanstalk refused {what}: {why}"),
        (Phase::Reordered(why), _) => format!(
            "{subject} failed with the old version: {}. It goes on with the new one",
            why.trim_end_matches('.')
        ),
        (Phase::Overdue, _) => format!(
            "Beanstalk has not finished {what} in the time that it should take. Look at its events, or abort it"
        ),
        (Phase::Failed(why), Change::Launch { .. }) => format!("{subject} failed: {why}"),
        (Phase::Failed(why), _) => {
            let next = match &change {
                _ if change.is_rollback() => " Nothing more is sent: see `beanpole logs`".into(),
                Change::Settings(update) => way_back(&update.rollout),
                _ => String::new(),
            };
            format!("{subject} failed: {}.{next}", why.trim_end_matches('.'))
        }
        (Phase::Overtaken, _) => "Someone else's deploy followed before it was proven".into(),
        (Phase::Unproven(why), _) => format!("{subject} completed, but {why}"),
        (Phase::Succeeded, Change::Launch { .. }) => "The environment was launched".into(),
        (Phase::Succeeded, _) => format!("{subject} succeeded"),
    };
    let refused = matches!(phase, Phase::Refused(_))
        && !change.goes_back()
        && !matches!(change, Change::Swap(_));
    let kind = if refused { Kind::ChangeRefused } else { kind(&phase, change.goes_back()) };
    about(&change, kind, message)
}

/// A notice about a change, with its cause.
pub fn about(change: &Change, kind: Kind, message: impl AsRef<str>) -> Notice {
    let notice = Notice { label: change.label().cloned(), ..Notice::new(kind, message) };
    let notice = notice.origin(change.origin());
    match change {
        Change::Deploy(deploy) => notice.change(Subject::Version).cause(&deploy.cause),
        Change::Settings(SettingsUpdate { rollout, .. }) => {
            notice.change(Subject::Settings).cause(&rollout.cause).options(&rollout.options)
        }
        Change::Upkeep(upkeep) => {
            let subject = upkeep.task.platform().map_or(Subject::Restart, |_| Subject::Platform);
            notice.change(subject).cause(&upkeep.cause)
        }
        Change::Launch { update, .. } => {
            notice.change(Subject::Launch).cause(&update.rollout.cause)
        }
        Change::Swap(swap) => {
            Notice { label: swap.label.clone(), ..notice.change(Subject::Swap).cause(&swap.cause) }
        }
    }
}

fn kind(phase: &Phase, is_rollback: bool) -> Kind {
    let (forward, back) = match phase {
        Phase::Started => (Kind::RolloutStarted, Kind::RollbackStarted),
        Phase::Succeeded => (Kind::RolloutSucceeded, Kind::RollbackSucceeded),
        Phase::Replaced | Phase::Overtaken | Phase::Reordered(_) | Phase::Paused => {
            return Kind::RolloutSuperseded;
        }
        Phase::Unproven(_) => return Kind::RolloutUnproven,
        _ => (Kind::RolloutFailed, Kind::RollbackFailed),
    };
    if is_rollback { back } else { forward }
}

/// The notice that a swap back is given up, since the `idle` side has this obstacle.
pub fn no_swap_back(step: &StepBack, idle: &EnvName, obstacle: &str) -> Notice {
    let notice =
        Notice::new(Kind::RollbackFailed, format!("There is no swap back: {idle} {obstacle}"));
    let origin = if let StepBack::Swap { origin, .. } = step { origin.as_ref() } else { None };
    notice.change(Subject::Swap).cause(&step.cause()).origin(origin)
}

/// A sentence to append, naming the template revisions from before a change.
pub fn way_back(rollout: &SettingsRollout) -> String {
    match rollout.back.as_slice() {
        [] => String::new(),
        back => format!(" The template before this change was {}.", list(back)),
    }
}

/// The alert for a wait that is trouble.
pub fn refusal(wait: Option<&Wait>) -> Option<Alert> {
    let wait = wait.filter(|wait| wait.is_trouble())?;
    Some(Alert::new(Notice::new(Kind::ChangeRefused, wait.to_string()), wait))
}

pub fn repair_stopped(subject: Subject) -> Alert {
    Alert::new(
        Notice::new(Kind::RepairStopped, Wait::RepairStopped.to_string()).change(subject),
        (),
    )
}
