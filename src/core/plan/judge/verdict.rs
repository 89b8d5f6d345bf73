//! What became of our operation, judged by Beanstalk's events for it and then by what it holds.

use jiff::{SignedDuration, Timestamp};

use super::limit::UPDATE_LIMIT;
use crate::{
    model::{Call, Change, EnvRecord, Event, EventKind, Message, Operation, Rollout, options},
    plan::{
        input::{EnvInput, Result},
        secrets::Secrets,
        settings::{Digests, desired_digest},
    },
};

/// How long Beanstalk's events, and its status, may lag behind a call.
pub const EVENT_LAG: SignedDuration = SignedDuration::from_mins(2);

/// The difference allowed between our clock and Beanstalk's.
pub const SKEW: SignedDuration = SignedDuration::from_secs(5);

#[derive(Debug, PartialEq)]
pub enum Verdict {
    Open,
    NotTaken,
    Completed,
    Failed(String),
}

/// A verdict, and what the events showed besides.
pub struct Judgement {
    pub verdict: Verdict,
    /// Beanstalk's id for the operation.
    pub request: Option<String>,
    /// Whether someone else's update followed before we looked, or came between our intent and our settings.
    pub overtaken: bool,
    /// Whether someone has cut it short.
    pub is_aborted: bool,
}

pub fn judge_operation(cx: EnvInput, record: &EnvRecord, op: &Operation) -> Result<Judgement> {
    // A launch may find its name's earlier environment still listed.
    let is_earlier =
        op.change.is_launch() && record.identity.gone.is_some_and(|gone| gone <= op.at);
    let verdict = match (cx.env.filter(|env| env.is_alive() || !is_earlier), &op.call) {
        (Some(env), _) if env.is_ready() => return judge_by_events(cx, &record.rollout, op),
        (Some(env), Call::Intended { .. })
            if !env.is_alive() && left_no_trace(cx, &record.rollout, op)? =>
        {
            if cx.now > op.at + EVENT_LAG { Verdict::NotTaken } else { Verdict::Open }
        }
        (Some(env), _) if !env.is_alive() => {
            // Beanstalk itself ends some launches that fail, and has said why.
            let events =
                if op.change.is_launch() { cx.input.events(cx.name, op.at - SKEW)? } else { &[] };
            let errors = events.iter().filter(|event| event.kind == EventKind::Failed);
            Verdict::Failed(match Vec::from_iter(errors.map(|event| &event.message)).as_slice() {
                [] => "the environment was terminated".into(),
                errors => reason(cx, op, errors)?,
            })
        }
        (None, Call::Intended { until }) if op.change.is_launch() && cx.now > *until => {
            Verdict::NotTaken
        }
        (None, _) if cx.now > op.at + UPDATE_LIMIT => {
            Verdict::Failed("Beanstalk no longer lists the environment".into())
        }
        _ => Verdict::Open,
    };
    Ok(Judgement {
        verdict,
        request: record.rollout.last_request().cloned(),
        overtaken: false,
        is_aborted: false,
    })
}

/// Whether Beanstalk's events show nothing of an update that had no answer.
fn left_no_trace(cx: EnvInput, rollout: &Rollout, op: &Operation) -> Result<bool> {
    let events = cx.input.events(cx.name, op.at - SKEW)?;
    Ok(!op.change.is_launch() && likely_request(events, op, rollout.last_request()).is_none())
}

fn judge_by_events(cx: EnvInput, rollout: &Rollout, op: &Operation) -> Result<Judgement> {
    let events = cx.input.events(cx.name, op.at - SKEW)?;
    let request = op.request().or_else(|| likely_request(events, op, rollout.last_request()));
    let Story { last, errors, completed, is_aborted, mut overtaken } =
        request.map(|request| Story::of(request, events)).unwrap_or_default();
    // A call that is throttled or slow leaves room for someone else's whole update before it.
    let is_theirs = |event: &Event| is_update(event) && event.request.as_ref() != request;
    overtaken |=
        op.settings().is_some() && events.iter().any(|it| it.time >= op.at && is_theirs(it));
    let unsure = matches!(op.call, Call::Intended { .. });
    let patient = cx.now <= last.unwrap_or(op.at) + EVENT_LAG
        || matches!(op.call, Call::Intended { until } if cx.now <= until);
    let arrived = match &op.change {
        Change::Deploy(deploy) => cx.shows(&deploy.version.label),
        Change::Settings(update) if unsure && completed && cx.input.reads.outage.is_none() => {
            // The update may be someone else's, even of the same options. Only our own values
            // show that it is ours, and where one is missing it is no answer of Beanstalk's.
            let held = cx.held()?;
            let digests = Digests(&cx.input.app.salt);
            let kept: Vec<_> = (update.applied.iter())
                .filter_map(|(key, sent)| Some((key, &sent.as_ref()?.desired, held.get(key))))
                .filter(|(key, _, held)| !options::hidden(key, *held) && !update.rollout.reverts)
                .map(|(key, sent, held)| digests.of(key, held) == *sent)
                .collect();
            overtaken |= kept.contains(&false);
            digests.of_held(update.applied.keys(), &held) != update.before
                && (kept.is_empty() || kept.contains(&true))
        }
        Change::Upkeep(upkeep) => upkeep
            .task
            .platform()
            .is_none_or(|to| cx.env.and_then(|env| env.platform_arn()).as_ref() == Some(to)),
        Change::Settings(_) | Change::Launch { .. } | Change::Swap(_) => true,
    };
    let verdict = match &op.change {
        _ if !errors.is_empty() => Verdict::Failed(reason(cx, op, &errors)?),
        _ if completed && (arrived || (overtaken && !unsure)) => Verdict::Completed,
        _ if patient => Verdict::Open,
        Change::Launch { .. } => Verdict::Completed,
        _ if unsure && (last.is_none() || !arrived) => Verdict::NotTaken,
        _ if arrived => Verdict::Completed,
        _ => Verdict::Failed("Beanstalk is Ready, and not on that version".into()),
    };
    Ok(Judgement { verdict, request: request.cloned(), overtaken, is_aborted })
}

/// What Beanstalk's events tell of one request.
#[derive(Default)]
struct Story<'e> {
    /// The time of its latest event, if it has any.
    last: Option<Timestamp>,
    errors: Vec<&'e Message>,
    completed: bool,
    is_aborted: bool,
    /// Whether someone else's update began after it.
    overtaken: bool,
}

impl<'e> Story<'e> {
    fn of(request: &String, events: &'e [Event]) -> Self {
        let is_ours = |event: &Event| event.request.as_ref() == Some(request);
        let ours = || events.iter().filter(|event| is_ours(event));
        let Some(last) = events.iter().rposition(is_ours) else { return Self::default() };
        let completed = ours().any(|event| event.kind == EventKind::Completed);
        // An abort is a request of its own, so what cut ours short is not logged under ours.
        let sequel = events[last + 1..].iter().take_while(|event| !completed && !is_update(event));
        let is_aborted = sequel.clone().any(|event| event.kind == EventKind::Failed);
        let errors = ours().chain(sequel).filter(|event| event.kind == EventKind::Failed);
        let last = events[last].time;
        Self {
            last: Some(last),
            errors: errors.map(|event| &event.message).collect(),
            completed,
            is_aborted,
            overtaken: events.iter().any(|e| e.time >= last && is_update(e) && !is_ours(e)),
        }
    }
}

fn is_update(event: &Event) -> bool {
    matches!(event.kind, EventKind::Updating | EventKind::Deploying | EventKind::Configuring)
}

/// The request of a call whose reply was lost: the first of the right sort since the intent.
fn likely_request<'e>(
    events: &'e [Event],
    op: &Operation,
    last: Option<&String>,
) -> Option<&'e String> {
    let configures = |event: &Event| {
        events.iter().any(|it| it.request == event.request && it.kind == EventKind::Configuring)
    };
    let fits = |event: &&Event| match &op.change {
        _ if op.task().is_some_and(|task| task.platform().is_some()) => {
            matches!(event.kind, EventKind::Updating | EventKind::Configuring)
        }
        Change::Deploy(_) if op.along.is_some() => event.kind == EventKind::Configuring,
        // Each deployment policy has words of its own, and not all of them are known.
        Change::Deploy(_) if event.kind == EventKind::Updating => !configures(event),
        Change::Deploy(_) => event.kind == EventKind::Deploying,
        Change::Settings(_) => event.kind == EventKind::Configuring,
        Change::Upkeep(_) => event.kind == EventKind::Restarting,
        Change::Launch { .. } => true,
        Change::Swap(_) => event.kind == EventKind::Swapping,
    };
    events.iter().filter(fits).filter_map(|e| e.request.as_ref()).find(|id| Some(*id) != last)
}

/// Beanstalk's words, less any value. Without the values that were sent, they are left out.
fn reason(cx: EnvInput, op: &Operation, errors: &[&Message]) -> Result<String> {
    let change = op.along.as_deref().unwrap_or(&op.change);
    let is_at_hand = match change {
        Change::Deploy(_) | Change::Upkeep(_) | Change::Swap(_) => true,
        Change::Settings(update) | Change::Launch { update, .. } => {
            !change.is_revert() && desired_digest(cx)?.as_ref() == Some(&update.rollout.desired)
        }
    };
    let secrets = if is_at_hand { Secrets::of(cx)? } else { Secrets::default() };
    // An error about settings may quote any of other people's values.
    let held =
        cx.input.reads.settings.get(cx.name).filter(|_| matches!(change, Change::Settings(_)));
    let held = held.into_iter().flatten().filter(|(key, _)| options::may_be_secret(key));
    Ok(secrets.and(held.map(|(_, value)| value)).scrub(errors.iter().copied()))
}

/// Whether an update that began `at` has run for longer than it should.
pub fn is_overdue(cx: EnvInput, record: &EnvRecord, at: Timestamp) -> bool {
    cx.now > at + record.health.update_limit.unwrap_or(UPDATE_LIMIT)
}
