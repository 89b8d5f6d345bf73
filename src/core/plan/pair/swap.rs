//! Sending a swap: forwards, past the gates, or back, past none.

use super::{
    Lack,
    sides::{settings_brought, settings_cause},
};
use crate::{
    model::{
        Alert, Change, Environment, Finding, Kind, Notice, Origin, Part, Purpose, StepBack,
        Subject, Swap, topic,
    },
    plan::{
        authors, choose,
        converge::GoalKind,
        entry::EntryPlanner,
        env::EnvPlanner,
        gates::{self, Brings, Pass, Step},
        input::Result,
        judge::has_lasting_harm,
        messages::{describe_task, no_swap_back},
        output::Action,
        releases,
        settings::{changes, disown_layers},
        wait::Wait,
    },
};

/// Makes the idle side live, if the gates admit all that it brings to users.
pub fn go_forward(
    pair: &mut EntryPlanner,
    live: &mut EnvPlanner,
    idle: &mut EnvPlanner,
    lack: &Lack,
    passes: &[Pass],
) -> Result<()> {
    if pair.record.pair.failed {
        pair.out.waits.push(Wait::SwapFailed);
        return Ok(());
    }
    let [old, new] = [&*live, &*idle].map(|side| &side.record.settings.layers);
    let contents = changes(idle.cx, pair.entry, old, new);
    let platform = idle.cx.platform().filter(|arn| {
        lack.request.platform.as_ref() == Some(arn) && live.cx.platform().as_ref() != Some(arn)
    });
    let mut brings = lack.task.as_ref().map(Brings::of_task).unwrap_or_default();
    brings.contents = &contents;
    if lack.is_of_version {
        brings.version = lack.version.as_ref();
    }
    brings.platform = platform.as_ref();
    let is_reload = live.record.settings.is_reloading();
    let passes = Vec::from_iter(passes.iter().copied().chain(is_reload.then_some(Pass::Reload)));
    let shut = gates::shut(pair, idle, Step::Swap, brings, &passes)?;
    if !shut.is_empty() {
        // Settings that have failed elsewhere are stuck, although the idle side has them already.
        if shut.iter().any(Wait::is_stop) {
            let waiting = brings.version.map(|version| version.label.clone());
            idle.record.settings.behind = lack.request.settings.clone().map(|it| (it, waiting));
        }
        pair.out.wait_at(shut);
        return Ok(());
    }
    let slot = gates::is_in_a_wave(brings) && !pair.record.is_held() && !is_reload;
    let (cause, origin) = cause(pair, live, idle, lack)?;
    let purpose = choose::purpose(pair);
    if purpose == Purpose::RollbackByHand {
        disown_layers(&mut live.record, &idle.record.settings.layers);
        // The branch that users leave stays out until someone asks for it again.
        if let Some(left) = idle.cx.partner_apart() {
            live.record.evidence.note(Part::Platform(left), Finding::Withdrawn);
        }
    }
    let settings = settings_brought(idle, live, lack.request.settings.as_ref()).map(Box::new);
    start(pair, live, idle, Swap { slot, settings, ..swap_to(idle, purpose, cause) }, origin);
    Ok(())
}

/// Why a swap is sent, and who is behind it.
fn cause(
    pair: &EntryPlanner,
    live: &EnvPlanner,
    idle: &EnvPlanner,
    lack: &Lack,
) -> Result<(String, Origin)> {
    let prepared = if pair.record.pair.idle_changed { idle.record.origin.as_ref() } else { None };
    let (cause, author) = match (&lack.version, &lack.task) {
        (Some(version), _) => {
            (version.cause(), authors::of_version(idle.cx, &idle.record, version)?)
        }
        (None, task) => {
            let of_settings = || settings_cause(&idle.record, &live.record);
            let cause = task.as_ref().map_or_else(of_settings, describe_task);
            (cause, prepared.map(|origin| origin.author.clone()))
        }
    };
    Ok((cause, authors::following(idle.cx, prepared, author)))
}

/// Whether a swap back is pending and still possible. One that is not is given up, and told.
pub fn can_go_back(pair: &mut EntryPlanner, idle: &EnvPlanner) -> bool {
    let state = &mut pair.record.pair;
    let Some(step) = state.rollout.steps_back().first() else { return false };
    let obstacle = if state.idle_changed || idle.record.versions.running != state.previous {
        "has changed since it was live"
    } else if state.previous.as_ref().is_some_and(|it| pair.input.app.rejected.contains_key(it)) {
        "runs a version that was rejected"
    } else if idle.cx.living().is_none() || has_lasting_harm(idle.cx.env, &idle.record) {
        "is not healthy"
    } else {
        return true;
    };
    pair.out.notices.push(no_swap_back(step, idle.cx.name, obstacle));
    state.rollout.give_up(StepBack::is_swap);
    false
}

/// Sends the swap back, as soon as both sides are Ready.
pub fn go_back(pair: &mut EntryPlanner, live: &EnvPlanner, idle: &EnvPlanner) {
    let Some(step @ StepBack::Swap { origin, .. }) = pair.record.pair.rollout.steps_back().first()
    else {
        return;
    };
    let are_ready = [live, idle].iter().all(|side| side.cx.env.is_some_and(Environment::is_ready));
    if are_ready && !idle.health().is_harmed() {
        let origin = authors::following(live.cx, origin.as_ref(), None);
        let swap = swap_to(idle, Purpose::Rollback, step.cause());
        start(pair, live, idle, swap, origin);
    }
}

fn swap_to(idle: &EnvPlanner, purpose: Purpose, cause: String) -> Swap {
    let label = idle.record.versions.running.clone();
    Swap {
        to: idle.cx.name.clone(),
        branch: idle.cx.partner_apart().and(idle.cx.platform()).map(|arn| arn.branch().into()),
        label,
        purpose,
        cause,
        origin: None,
        slot: false,
        settings: None,
    }
}

/// Records the intent to make the idle side live.
fn start(
    pair: &mut EntryPlanner,
    live: &EnvPlanner,
    idle: &EnvPlanner,
    swap: Swap,
    mut origin: Origin,
) {
    let to = idle.cx.name.clone();
    if let Some(wait) = gates::of_call(pair.input, pair.record.pair.rollout.rebuffs()) {
        if wait == Wait::ObserveOnly {
            let notice = Notice::new(Kind::ChangePlanned, format!("Would make {to} live"));
            let alert = Alert::new(notice.change(Subject::Swap).cause(&swap.cause), to);
            pair.out.notices.extend(pair.record.reported.news(topic::PLANNED, Some(alert)));
        }
        return pair.out.waits.push(wait);
    }
    let is_back = swap.purpose == Purpose::Rollback;
    let kind = if is_back { GoalKind::WayBack } else { GoalKind::Release };
    releases::assign(pair, &mut origin, idle.parts(), kind);
    let change = Change::Swap(Swap { origin: Some(origin), ..swap });
    pair.record.pair.rollout.intend(change, pair.input.now, pair.input.deadline, is_back);
    let prefix = pair.entry.cname_prefix.clone().unwrap_or_default();
    pair.out.action = Some(Action::Swap { from: live.cx.name.clone(), to, prefix });
}
