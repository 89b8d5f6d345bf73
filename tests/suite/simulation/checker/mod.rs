//! The checker. It judges the invariants from the sandbox's true state, the record of calls, and what
//! the history asked for. Nothing here uses the controller's code, and of the ledger it reads only
//! what `beanpole history` shows.

mod branches;
mod checks;
mod environments;
mod events;
mod flow;
mod gates;
mod groups;
mod harm;
mod health;
mod holds;
mod imports;
mod invariant;
mod offers;
mod outcome;
mod partings;
mod past;
mod proofs;
mod recoveries;
mod rejections;
mod releases;
mod restarts;
mod retreats;
mod settings;
mod source;
mod stops;
mod swaps;
mod thrift;
mod upkeep;
mod versions;
mod waves;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, SystemTime},
};

use beanpole::sandbox::{Call, Fault, Function, Outcome, Sandbox, Service, Setup, Switches};
pub use checks::Answer;
pub use gates::Approved;
pub use invariant::Invariant;
use past::Past;
pub use past::{Order, Outside};
pub use releases::Applied;
use serde_json::Value;
pub use versions::Bundle;
use versions::Known;

use super::{
    coverage::{Coverage, Seen},
    requests::{APP, Entry, Requests, SECRET},
};

/// The longest that a change can go unseen when its event is lost: until the next resync has run.
pub const RESYNC: Duration = Duration::from_secs(16 * 60);

#[derive(Clone, Default)]
pub struct Shared(Arc<Mutex<Checker>>);

impl Shared {
    pub fn lock(&self) -> MutexGuard<'_, Checker> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[derive(Default)]
pub struct Checker {
    /// The first one.
    pub violation: Option<String>,
    pub coverage: Coverage,
    pub story: Vec<String>,
    pub switches: Switches,
    pub beanstalk_calls: u64,
    /// The calls that could have changed something in Beanstalk, refused ones included.
    pub writes: u64,
    /// The updates and restarts of ours that have arrived.
    pub updates: u64,
    /// Whether Beanstalk has denied a call.
    pub was_denied: bool,
    /// Whether an invocation died just after it had restored a version, or heard late that it had made one.
    /// An import is left unrecorded too, if the source withdraws it halfway.
    pub has_unrecorded_version: bool,
    /// Oldest first, like `requests`.
    pub uploads: Vec<(SystemTime, Bundle)>,
    pub labels: BTreeMap<String, Known>,
    requests: Vec<(SystemTime, Requests)>,
    /// By environment id.
    pasts: BTreeMap<String, Past>,
    /// The template revisions that an environment had while it was unhealthy.
    blamed: BTreeSet<u32>,
    /// Those that an environment had while it was not.
    ran_well: BTreeSet<u32>,
    /// When an operator last approved each version for each entry.
    approved: BTreeMap<(&'static str, String), SystemTime>,
    /// For each entry, the versions that its users have had, each with the time that it was first seen.
    service: BTreeMap<&'static str, Vec<(SystemTime, String)>>,
    checks: Vec<checks::Request>,
    /// What the history's own entries have offered, each with its time and its key.
    offers: Vec<(SystemTime, String, offers::Offer)>,
    pub upstream: source::Upstream,
    /// When each rejected version was last rejected.
    rejections: BTreeMap<String, SystemTime>,
    pub approved_changes: Vec<Approved>,
    pub upkeep: upkeep::Causes,
    pub branches: branches::Branches,
    /// For each alarm that is firing, the label that fired it, and when.
    firing: BTreeMap<&'static str, (String, SystemTime)>,
    pub applies: Vec<Applied>,
    events: Vec<events::Told>,
    /// The history and the id of each of those.
    event_ids: BTreeSet<(String, String)>,
    bars: Vec<stops::Bar>,
    /// What users had when each release of an entry was said to have succeeded, if that is certain.
    releases: BTreeMap<(&'static str, u32), Option<releases::Values>>,
    /// The revision that was first sent for each hold on settings, by its entry and its time.
    held_revisions: BTreeMap<(&'static str, SystemTime), u32>,
    /// When an operator last gave `retry` for each entry.
    retries: BTreeMap<&'static str, SystemTime>,
    /// Each time that S3 denied a read.
    denied_reads: Vec<SystemTime>,
    skipped: Option<SystemTime>,
    invocations: BTreeMap<u64, Looks>,
}

/// When an invocation did these last. It cannot know of anything that happened later.
#[derive(Clone, Copy)]
struct Looks {
    began: SystemTime,
    wrote_ledger: SystemTime,
    read_manifest: SystemTime,
    listed_environments: SystemTime,
    /// Whether it has read earlier values since it last wrote the ledger.
    reverts: bool,
}

impl Checker {
    pub fn begin(&mut self, setup: &Setup) {
        self.switches = setup.switches.clone();
        self.story.push(format!("{:?}\n{:?}", setup.switches, setup.durations));
    }

    pub fn tell(&mut self, now: SystemTime, what: String) {
        let time = jiff::Timestamp::try_from(now).unwrap().strftime("%d %T%.3f");
        self.story.push(format!("{time} {what}"));
    }

    pub fn fail(&mut self, invariant: Invariant, why: String) {
        let violation = format!("{invariant:?}: {why}");
        self.story.push(format!("BROKEN {violation}"));
        self.violation.get_or_insert(violation);
    }

    pub fn on_requests(&mut self, now: SystemTime, requests: Requests) {
        if self.requests.last().is_none_or(|(_, last)| *last != requests) {
            let (manifest, template) = (requests.manifest_text(), requests.template);
            self.tell(now, format!("requests: {:?} {manifest} {template:?}", requests.manifest));
            self.requests.push((now, requests));
        }
    }

    /// The requests that were in force at any moment from `time` on, each with its place.
    fn requests_since(&self, time: SystemTime) -> impl Iterator<Item = (usize, &Requests)> + Clone {
        let first = self.requests.iter().rposition(|(at, _)| *at < time).unwrap_or(0);
        self.requests.iter().map(|(_, requests)| requests).enumerate().skip(first)
    }

    pub fn current(&self) -> &Requests {
        &self.requests.last().expect("a history begins with its requests").1
    }

    pub fn on_approval(&mut self, now: SystemTime, entry: &'static str, label: String) {
        self.tell(now, format!("an operator approves {label}"));
        self.coverage.add(Seen::Approval);
        self.approved.insert((entry, label), now);
    }

    /// Whether an entry needs no approval of a version, or has one.
    fn is_approved(&self, entry: &Entry, label: &str) -> bool {
        !entry.manual || self.approved.contains_key(&(entry.name, label.into()))
    }

    /// The same, unless the entry has left the manifest since, which may have ended the approval.
    fn is_still_approved(&self, entry: &Entry, label: &str) -> bool {
        let approved = self.approved.get(&(entry.name, label.into()));
        !entry.manual || approved.is_some_and(|at| !self.was_let_go_since(entry.sides[0], *at))
    }

    pub fn on_log(&mut self, line: &str) {
        self.coverage.add(Seen::LogLine);
        self.story.push(format!("{:18}{}", "", line.trim()));
        if line.contains(SECRET) {
            self.fail(Invariant::NoSecret, format!("it was logged: {}", line.trim()));
        }
    }

    pub fn on_call(&mut self, sandbox: &Sandbox, call: &Call) {
        let (looks, done) = (self.note_looks(call), call.outcome == Outcome::Ok);
        if call.service != Service::Beanstalk && tells_secret(&call.params) {
            self.fail(Invariant::NoSecret, format!("it is in a {} call", call.operation));
        }
        self.judge_thrift(call);
        self.look_at_checks(call.time);
        let is_change = call.service == Service::Beanstalk && !call.is_read();
        if call.fault == Some(Fault::Denied)
            && (is_change || is_earlier_values(call) || is_release(call))
        {
            self.note_denial(sandbox, call);
        }
        if call.fault == Some(Fault::Denied) && call.service == Service::S3 && call.is_read() {
            self.denied_reads.push(call.time);
        }
        if call.service == Service::Beanstalk {
            self.beanstalk_calls += 1;
            self.was_denied |= call.fault == Some(Fault::Denied);
            let is_cut = call.caller != "register" && call.fault == Some(Fault::CrashAfter);
            self.has_unrecorded_version |= call.operation == "CreateApplicationVersion"
                && (is_cut || matches!(call.fault, Some(Fault::DelayAfter(_))));
            self.look_at_environments(sandbox);
        }
        if done && call.operation == "DescribeConfigurationSettings" {
            self.note_settings_read(sandbox, call);
        }
        if done && call.operation == "TransactWriteItems" {
            self.note_events(sandbox, call, looks);
        }
        let is_saving =
            call.operation == "PutObject" && (is_earlier_values(call) || is_release(call));
        let is_applying = call.service == Service::S3 && call.caller == "operator";
        if is_saving
            || is_applying
            || call.is_read()
            || !matches!(call.service, Service::Beanstalk | Service::S3)
        {
            return;
        }
        if call.param("Key").is_some_and(|key| key.starts_with(offers::SHARED)) {
            if done {
                self.on_offer(sandbox, call, looks);
            }
            return;
        }
        let Call { caller, operation, fault, outcome, params, invocation, .. } = call;
        let number = invocation.unwrap_or_default();
        self.tell(
            call.time,
            format!("{caller}#{number} {operation} {params} {fault:?} {outcome:?}"),
        );
        if call.service == Service::S3 {
            return self.on_bucket_write(sandbox, call, looks);
        }
        self.writes += 1;
        if call.param("ApplicationName").is_some_and(|name| name != APP) {
            return self.fail(Invariant::OnlyWhatIsManaged, format!("{operation} {params}"));
        }
        match operation.as_str() {
            "UpdateEnvironment" | "CreateEnvironment" if !done => {
                self.on_refused_update(call);
                self.on_refused_move(sandbox, call, looks);
            }
            _ if !done => {}
            "UpdateEnvironment" if branches::is_a_move(sandbox, call) => {
                self.judge_with_rejections(sandbox, call, looks, Self::on_move)
            }
            "UpdateEnvironment" if call.param("PlatformArn").is_some() => {
                self.judge_with_rejections(sandbox, call, looks, Self::on_platform)
            }
            "RestartAppServer" => {
                self.judge_with_rejections(sandbox, call, looks, Self::on_restart)
            }
            "UpdateEnvironment" | "CreateEnvironment" => {
                self.judge_with_rejections(sandbox, call, looks, Self::on_update)
            }
            "SwapEnvironmentCNAMEs" => {
                self.judge_with_rejections(sandbox, call, looks, Self::on_swap)
            }
            "CreateApplicationVersion" => self.on_version(sandbox, call),
            "DeleteApplicationVersion" => self.on_deletion(sandbox, call, looks),
            _ => self.fail(Invariant::OnlyWhatIsManaged, format!("{operation} was called")),
        }
    }

    fn note_looks(&mut self, call: &Call) -> Looks {
        let now = call.time;
        let fresh = Looks {
            began: now,
            wrote_ledger: now,
            read_manifest: now,
            listed_environments: now,
            reverts: false,
        };
        let Some(number) = call.invocation else { return fresh };
        let looks = self.invocations.entry(number).or_insert(fresh);
        match call.operation.as_str() {
            "TransactWriteItems" if events::items(call).any(is_pace) => {}
            "TransactWriteItems" => (looks.wrote_ledger, looks.reverts) = (now, false),
            "GetObject" if is_earlier_values(call) => looks.reverts = true,
            "GetObject" if call.param("Key") == Some("shop/beanpole.yml") => {
                looks.read_manifest = now;
            }
            "DescribeEnvironments" if call.param("NextToken").is_none() => {
                looks.listed_environments = now;
            }
            _ => {}
        }
        *looks
    }

    /// Goes through the whole record, which also holds the calls that never arrived.
    pub fn review(&mut self, sandbox: &Sandbox, calls: &[Call]) {
        for call in calls {
            let lost = matches!(call.fault, Some(Fault::LostReply | Fault::ServerErrorAfter));
            let cancelled = Outcome::Error("TransactionCanceledException".into());
            let seen = [
                (true, Seen::Call),
                (
                    lost && call.service == Service::Beanstalk && !call.is_read(),
                    Seen::LostBeanstalkReply,
                ),
                (call.fault.is_none() && call.outcome == cancelled, Seen::LedgerRace),
                (
                    call.outcome == Outcome::Error("TooManyApplicationVersionsException".into()),
                    Seen::FullQuota,
                ),
                (call.param("NextToken").is_some(), Seen::NextPage),
                (
                    is_earlier_values(call) && call.fault == Some(Fault::CrashAfter),
                    Seen::CrashAfterSaving,
                ),
            ];
            let seen = seen.into_iter().filter_map(|(happened, seen)| happened.then_some(seen));
            seen.chain(call.fault.map(Seen::from)).for_each(|seen| self.coverage.add(seen));
        }
        self.judge_verdicts(sandbox);
        let mut busy_until = SystemTime::UNIX_EPOCH;
        for invocation in sandbox.invocations() {
            let Some((ended, answer)) = invocation.ended else { continue };
            if tells_secret(&invocation.payload) || format!("{answer:?}").contains(SECRET) {
                self.fail(Invariant::NoSecret, "it is in a queued message or an answer".into());
            }
            if invocation.function == Function::Reconcile {
                if invocation.started < busy_until {
                    self.coverage.add(Seen::Overlap);
                }
                busy_until = busy_until.max(ended);
            }
        }
    }
}

/// Reads the time of one of beanpole's events.
fn parse_time(text: &str) -> SystemTime {
    let time: jiff::Timestamp = text.parse().unwrap();
    SystemTime::UNIX_EPOCH + time.as_duration().unsigned_abs()
}

fn is_earlier_values(call: &Call) -> bool {
    call.param("Key").is_some_and(|key| key.starts_with(".beanpole/settings/shop/"))
}

/// Whether a call is for the values of a release.
fn is_release(call: &Call) -> bool {
    call.param("Key").is_some_and(|key| key.starts_with(".beanpole/releases/shop/"))
}

fn is_pace(item: &Value) -> bool {
    item["pk"]["S"].as_str().is_some_and(|key| key.starts_with("PACE#"))
}

fn tells_secret(value: &Value) -> bool {
    mentions(value, SECRET)
}

fn mentions(value: &Value, word: &str) -> bool {
    match value {
        Value::String(text) => text.contains(word),
        Value::Array(items) => items.iter().any(|it| mentions(it, word)),
        Value::Object(fields) => fields.iter().any(|(k, v)| k.contains(word) || mentions(v, word)),
        _ => false,
    }
}
