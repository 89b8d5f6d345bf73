//! Checks: when a release is put to them, and what their answers mean.
//!
//! A release owes its checks from when it arrives. They are asked for once its health has passed, and
//! the watch lasts until they are answered, so a failure is taken back as bad health is. A release
//! that has no watch is asked about all the same, and its failure only keeps it from being proof.

use jiff::Timestamp;

use super::{branch::is_half_way, health::HealthAssessment};
use crate::{
    model::{
        Alert, Change, CheckAnswer, CheckRequest, CheckResult, EntryRecord, EnvRecord, Kind,
        LASTING, Notice, Phase, Purpose, Subject, Task, UNKNOWN, Watch, answer_key, short_actor,
    },
    plan::{
        env::EnvPlanner,
        input::{AnswerReading, EnvInput, Result},
        messages::announce,
        pair::differing,
        wait::Wait,
    },
};

/// The topic of the alert for an object that is no answer.
const MALFORMED: &str = "malformed answer";

/// Whether a change makes another release, forwards or back. A restart or a repair does not.
pub fn changes_release(change: &Change) -> bool {
    change.purpose() != Purpose::Repair && !matches!(change.task(), Some(Task::Restart(_)))
}

fn goes_forward(change: &Change) -> bool {
    changes_release(change) && !change.goes_back()
}

/// Takes in the manifest's `checks`.
pub fn note_wanted(cx: EnvInput, record: &mut EnvRecord) {
    let checks = &mut record.checks;
    match cx.entry {
        Some(entry) => {
            checks.wanted.clone_from(&entry.checks);
            if std::mem::take(&mut checks.is_put_off) {
                checks.begin(true);
            }
        }
        None if cx.input.broken.is_none() => {
            let is_coming = record.rollout.operation().is_some_and(|op| goes_forward(&op.change));
            checks.is_put_off |= checks.is_owed || (is_coming && !checks.wanted.is_empty());
            checks.wanted.clear();
        }
        None => {}
    }
    let wanted = &checks.wanted;
    checks.requests.retain(|request| wanted.iter().any(|check| check.name == request.check));
    if wanted.is_empty() || (cx.living().is_none() && !record.rollout.is_in_flight()) {
        checks.begin(false);
    }
}

/// Notes that a change has arrived. A rollback or a repair owes nothing, unless it leaves a part that
/// never passed.
pub fn note_arrival(cx: EnvInput, record: &mut EnvRecord, change: &Change) {
    if !changes_release(change) && change.label().is_none() {
        return;
    }
    let mut watched = record.rollout.watch().into_iter().flat_map(Watch::changes);
    let is_watched = watched.any(|change| goes_forward(&change));
    let versions = &record.versions;
    let is_good = versions.good.iter().any(|good| versions.runs(good));
    let has_users = !cx.is_idle();
    let checks = &mut record.checks;
    let mut settings = checks.is_owed && checks.is_for_settings;
    let mut platform = checks.is_owed && checks.is_for_platform;
    match change {
        Change::Deploy(_) => {}
        Change::Upkeep(_) => platform = goes_forward(change),
        _ => settings = goes_forward(change),
    }
    checks.begin(is_watched || (has_users && (settings || platform || !is_good)));
    checks.is_for_settings = checks.is_owed && settings;
    checks.is_for_platform = checks.is_owed && platform;
}

fn entry_record<'a>(cx: EnvInput<'a>, record: &EnvRecord) -> Option<&'a EntryRecord> {
    Some(&cx.input.records.entries.get(record.identity.entry.as_ref()?)?.value)
}

/// Whether a rollback needs the environment's watch to end: to swap to it, or to change its platform.
pub fn is_in_the_way(cx: EnvInput, record: &EnvRecord) -> bool {
    let hold = entry_record(cx, record).and_then(|entry| entry.hold.as_ref());
    let platform = cx.env.and_then(|env| env.platform_arn());
    hold.is_some_and(|hold| {
        hold.is_rollback && (cx.is_idle() || (hold.platform.is_some() && hold.platform != platform))
    })
}

/// Whether a swap to this idle side would bring users a release that they do not have, or that has
/// yet to pass.
pub fn is_new_to_users(cx: EnvInput, idle: &EnvRecord) -> bool {
    let live = idle.identity.entry.as_ref().and_then(|entry| cx.input.site(entry));
    live.is_some_and(|(env, live)| {
        live.versions.running != idle.versions.running
            || !differing(live, idle).is_empty()
            || env.platform_arn() != cx.env.and_then(|env| env.platform_arn())
            || live.checks.is_owed
    })
}

/// Whether some change in the watch must wait for the checks.
pub fn holds_up(record: &EnvRecord, watch: &Watch) -> bool {
    record.checks.is_owed && watch.changes().any(|change| goes_forward(&change))
}

/// Reads the answers to the open requests. Returns why the release has failed, if it just has.
pub fn read_answers(
    cx: EnvInput,
    record: &mut EnvRecord,
    notices: &mut Vec<Notice>,
) -> Result<Option<String>> {
    if record.checks.is_owed && cx.is_idle() && !is_new_to_users(cx, record) {
        record.checks.begin(false);
    }
    // An update whose reply was lost may have voided them, and a watch takes no verdict meanwhile.
    if record.rollout.is_in_flight() {
        return Ok(None);
    }
    let mut failure = None;
    let mut malformed = None;
    let unread_since = record.checks.unread_since.take().unwrap_or(cx.now);
    for request in Vec::from_iter(record.checks.open().cloned()) {
        let reading = cx.input.answer(&request.key)?;
        if let AnswerReading::Unread = reading {
            record.checks.unread_since = Some(unread_since);
        }
        match reading {
            AnswerReading::Found(answer) if answer.at <= request.deadline => {
                notices.push(answered(cx, record, &request, answer));
                if answer.result == CheckResult::Fail {
                    failure.get_or_insert(refusal_of(&request, answer));
                }
                let own = record.checks.requests.iter_mut().filter(|it| it.id == request.id);
                own.for_each(|it| it.has_passed = answer.result == CheckResult::Pass);
            }
            _ if let Some(why) = lapse_of(&request, reading, unread_since, cx.now) => {
                _ = failure.get_or_insert(why)
            }
            AnswerReading::Malformed => malformed = Some(no_answer(&request)),
            _ => {}
        }
    }
    notices.extend(record.reported.news(MALFORMED, malformed));
    match &failure {
        Some(why) => record.checks.fail(why),
        None => record.checks.is_owed &= !record.checks.have_all_passed(),
    }
    Ok(failure)
}

fn refusal_of(request: &CheckRequest, answer: &CheckAnswer) -> String {
    let actor = short_actor(&answer.author.actor);
    let who = if actor == UNKNOWN { String::new() } else { format!(", by {actor}") };
    let why = answer.author.reason.as_ref().map(|reason| format!(" (reason: {reason})"));
    format!("the check {} was answered with a fail{who}{}", request.check, why.unwrap_or_default())
}

/// Why a request has run out, if it has. An answer that cannot be read is given a little longer.
fn lapse_of(
    request: &CheckRequest,
    reading: &AnswerReading,
    unread_since: Timestamp,
    now: Timestamp,
) -> Option<String> {
    let CheckRequest { check, deadline, .. } = request;
    if let AnswerReading::Unread = reading {
        let why = format!("the answer to the check {check} could not be read");
        return (now > unread_since.max(*deadline) + LASTING).then_some(why);
    }
    (now > *deadline).then(|| format!("the check {check} had no answer by {deadline:.0}"))
}

/// Makes a request for each check that has none.
pub fn ask(cx: EnvInput, record: &mut EnvRecord) -> Vec<Notice> {
    if cx.input.observe_only || record.checks.failure.is_some() {
        return Vec::new();
    }
    let entry = record.identity.entry.clone().unwrap_or(cx.name.clone());
    let url = cx.env.and_then(|env| env.cname.as_ref()).map(|cname| format!("http://{cname}"));
    let mut notices = Vec::new();
    for check in record.checks.wanted.clone() {
        if record.checks.requests.iter().any(|request| request.check == check.name) {
            continue;
        }
        // The salt keeps anyone from answering a request before it is made.
        let id = cx.input.app.salt.digest([cx.name, &*check.name, &cx.now.to_string()]);
        let request = CheckRequest {
            key: answer_key(cx.input.application, &entry, &check.name, id.as_ref()),
            id: id.as_ref().into(),
            url: url.clone(),
            asked: cx.now,
            deadline: cx.now + check.timeout,
            has_passed: false,
            check: check.name,
        };
        let CheckRequest { check, id, deadline, .. } = &request;
        let place = url.as_ref().map(|url| format!(" at {url}")).unwrap_or_default();
        let message = format!(
            "The release{place} waits for the check {check} until {deadline:.0}. \
             `beanpole answer {entry} {check} pass --id {id}` passes it"
        );
        let notice = about(cx, record, &request, Notice::new(Kind::CheckRequested, message));
        let (url, deadline) = (url.clone(), Some(*deadline));
        notices.push(Notice { url, deadline, ..notice.key(&request.key) });
        record.checks.requests.push(request);
    }
    notices
}

/// Asks about a release that no watch holds, once it has been healthy for as long as a watch.
pub fn ask_unwatched(cx: EnvInput, record: &mut EnvRecord) -> Vec<Notice> {
    let is_due = healthy_enough_at(cx, record).is_some_and(|at| at <= cx.now);
    if is_due && is_waiting_to_ask(cx, record) { ask(cx, record) } else { Vec::new() }
}

fn is_waiting_to_ask(cx: EnvInput, record: &EnvRecord) -> bool {
    record.checks.is_owed
        && record.rollout.is_at_rest()
        && record.versions.mixed.is_empty()
        && !record.is_on_bad()
        && !is_half_way(cx, record)
        && !is_in_the_way(cx, record)
}

fn healthy_enough_at(cx: EnvInput, record: &EnvRecord) -> Option<Timestamp> {
    let since = record.versions.since.max(record.health.alarmed);
    HealthAssessment::of(cx.env, record).proven_at(since, record.health.policy.watch)
}

/// Ends the checks of an idle side whose release is no longer to go live, and any watch that waits for them.
pub fn abandon(idle: &mut EnvPlanner) {
    let record = &mut idle.record;
    if record.checks.is_owed
        && !record.rollout.is_in_flight()
        && record.checks.open().next().is_some()
    {
        record.checks.begin(false);
        idle.out
            .notices
            .extend(record.rollout.end_watch(Phase::Replaced).into_iter().map(announce));
    }
}

/// Whether a notice makes a request that the same plan has ended, so that no answer would be read.
pub fn is_void(notice: &Notice, record: &EnvRecord) -> bool {
    let is_it = |request: &CheckRequest| notice.check_id.as_ref() == Some(&request.id);
    notice.event == Kind::CheckRequested && !record.checks.requests.iter().any(is_it)
}

/// The notice that a release which no watch holds has failed a check.
pub fn unwatched_failure(cx: EnvInput, record: &EnvRecord, why: &str) -> Notice {
    let entry = record.identity.entry.as_ref().unwrap_or(cx.name);
    let effect = if cx.is_idle() { "It does not go live" } else { "It stays, and proves nothing" };
    let message =
        format!("The release failed: {why}. {effect}. `beanpole retry {entry}` asks again");
    of_release(cx, record, Notice::new(Kind::RolloutFailed, message).change(Subject::Check))
}

/// What an environment's checks keep it waiting for.
pub fn waits(cx: EnvInput, record: &EnvRecord) -> Vec<Wait> {
    let open = |it: &CheckRequest| Wait::Checking {
        check: it.check.clone(),
        url: it.url.clone(),
        until: it.deadline,
    };
    let mut waits = Vec::from_iter(record.checks.open().map(open));
    if waits.is_empty() && is_waiting_to_ask(cx, record) && !cx.input.observe_only {
        waits.push(match (&record.checks.failure, healthy_enough_at(cx, record)) {
            (Some(why), _) => Wait::CheckFailed { why: why.clone() },
            (None, Some(until)) => Wait::Watching { until },
            (None, None) => Wait::Unchecked,
        });
    }
    waits
}

fn answered(
    cx: EnvInput,
    record: &EnvRecord,
    request: &CheckRequest,
    answer: &CheckAnswer,
) -> Notice {
    let verb = if answer.result == CheckResult::Pass { "passed" } else { "failed" };
    let message = format!("The check {} has {verb}", request.check);
    let mut notice = about(cx, record, request, Notice::new(Kind::CheckAnswered, message));
    notice.sign(&answer.author);
    Notice { result: Some(answer.result), ..notice }
}

fn no_answer(request: &CheckRequest) -> Alert {
    let message = format!(
        "What was written for the check {} is no answer. Write {{\"result\": \"pass\"}} or \
         {{\"result\": \"fail\"}} there by {:.0}",
        request.check, request.deadline
    );
    Alert::new(Notice::new(Kind::FileRejected, message).key(&request.key), ())
}

fn about(cx: EnvInput, record: &EnvRecord, request: &CheckRequest, notice: Notice) -> Notice {
    let (check, check_id) = (Some(request.check.clone()), Some(request.id.clone()));
    Notice { check, check_id, ..of_release(cx, record, notice) }
}

/// Names in a notice the release that an environment runs.
fn of_release(cx: EnvInput, record: &EnvRecord, notice: Notice) -> Notice {
    let notice = Notice { label: record.versions.running.clone(), ..notice };
    if !record.versions.is_unwatched || record.rollout.watch().is_some() {
        return notice.origin(record.origin.as_ref());
    }
    let newest = entry_record(cx, record).and_then(|entry| entry.releases.newest());
    let newest = newest.filter(|release| release.parts.version == notice.label);
    Notice { release: newest.map(|release| release.number), ..notice }
}
