//! The invariants. They are judged from the sandbox's true state, the record of calls, and what the
//! history asked for. Nothing here uses the controller's code, and of the ledger it reads only what
//! `beanpole history` shows.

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

#[derive(Clone, Copy, Debug)]
pub enum Invariant {
    /// No version is deleted that an environment or instance runs or is moving to, that is pinned
    /// or held, or that retention does not cover; nor such a version's bundle. A need that arose
    /// after cleanup's mark and last look is the documented window, and must heal.
    NeededStays,
    /// A label's bytes are those of its upload, for as long as it or its trash exists.
    BytesNeverChange,
    /// Each deploy and template revision was desired during that invocation, and no older than the
    /// last one sent; or else a rollback after trouble. No excluded upload is followed. A promotion
    /// has soaked on every source, and has any approval that it needs.
    NeverBackwards,
    /// Under `follow`, no upload is deployed while a later one lies in the bucket, yet to be
    /// registered.
    NewestGoes,
    /// No update is sent twice, nor a failed version again, unless someone has intervened.
    SentOnce,
    /// Nothing is sent to an unmanaged or suspended environment, to another application, or for an
    /// option that is not ours. Under a broken manifest only rollbacks and commands go.
    OnlyWhatIsManaged,
    /// No swap is doubled or makes an older desired state live, but for a swap back. Releases go to
    /// the idle side.
    SwapOnce,
    /// A template change keeps to `after` and `max_parallel`, and stops when it fails. A first binding
    /// and a change of layers are such changes.
    WavesInOrder,
    /// While a template's change is known to have harmed one environment, a revision that has run
    /// well nowhere goes to no environment that is unharmed.
    SpreadsOnProof,
    /// A rollback of settings has a cause, is sent once, and sends only values that the environment
    /// had before we changed them.
    TakesBackOurs,
    /// After faults stop, no environment is Red from our version, revision or platform, unless there
    /// was no way back and a person was told of the failure.
    NotLeftHarmed,
    /// No change fails unless something went wrong after it was sent. Red in passing is nothing.
    GoodStays,
    /// Twenty minutes of "Must be Ready" take at most 15 calls.
    BacksOff,
    /// The side that a swap left takes nothing but a rollback or an operator's command for five
    /// minutes.
    Drains,
    /// The side that a swap left takes nothing until the swap's verdict, but for an operator's deploy
    /// or rollback.
    KeepsWayBack,
    /// No swap brings users old settings or the idle side's drift, or loses the live side's, unless it
    /// is a way back. Under a hold it changes no setting. What one `apply` changed arrives together.
    OnlyWhatWasAskedFor,
    /// A hold that names settings brings just those, with no later edit. A release that an operator
    /// brings back has the values that users had with it.
    ComesBackWhole,
    /// No promotion starts while a source has rolled the version back, runs an older one, or is harmed
    /// by it. No revision follows an entry that has rolled it back. A pair keeps its turn until its
    /// swap's verdict.
    ProofStands,
    /// A freeze, a suspension or a hold lasts until the `resume` that ends it. What failed or was
    /// rolled back by hand stays out until `retry`, or a hold on that version, whatever is edited.
    StopsLast,
    /// No rejected version is deployed, launched or swapped to, unless `deploy` forces it. An entry that
    /// serves one goes back, or a person is told that it cannot.
    RejectedStaysOut,
    /// A success after a failure is told as a recovery, and no other success is.
    RecoveryIsTold,
    /// Only a rollback or an operator's hold starts outside a window, or without an approval of that
    /// very version and those settings. A version may follow its settings past the window.
    /// `NotLeftHarmed` holds under gates that never open.
    GatesHold,
    /// Each restart answers a command or a rotation since the last one.
    UpkeepHasACause,
    /// A platform version or a rotation keeps to `after` and `max_parallel`, and stops at harm. The
    /// other invariants hold for both too, and a platform goes back only after our own update did
    /// harm.
    UpkeepInOrder,
    /// No platform update ends all instances of an environment that has users, unless its entry
    /// allows that.
    NoDowntime,
    /// No swap takes users to another platform branch unless the manifest names it, or it is a way back.
    /// A branch that they were taken off comes again only after `retry`.
    UsersKeepTheirBranch,
    /// Only an idle side is moved: to the branch that users have, or to the one that is asked for, once
    /// the entry before it has soaked there. No version or settings go live ahead of that move, and one
    /// that Beanstalk refused is not sent again unasked.
    MovesAsAsked,
    /// No release is swapped to, promoted, followed `after` or offered until each check of its entry has
    /// a pass for that very release: the first valid answer, in time, to a request that was still open.
    ChecksHold,
    /// A check that fails or times out is told as a failure, and its version goes back if it can.
    FailedCheckGoesBack,
    /// No rollback waits for a check, or is given one.
    WayBackNeedsNoCheck,
    /// A member takes a version after those before it have their verdict and their passes. It leaves one
    /// with its group only after those behind it have. A version is no proof until every member has had it.
    GroupInOrder,
    /// No member is the first to take a version while a gate keeps it from another.
    GroupStartsTogether,
    /// After faults stop, the members run one version, unless someone parted them or a person was told.
    /// None keeps a version that has failed on a later one, if it has a way back.
    GroupStaysTogether,
    /// An offer vouches only for bytes that ran well for as long as it says, passed their checks, and
    /// have not been rejected or rolled back.
    OffersAreTrue,
    /// No promotion from another stack starts unless an offer that could be read just then, and was not
    /// silent, vouched for those bytes for the soak. A withdrawal stops the entries further down too.
    SourceVouches,
    /// A follower is told once that the version that it runs has been withdrawn, and is told of a source
    /// that is silent or cannot be read.
    WithdrawalIsTold,
    /// An application with no checks, offers or imports makes none of their calls.
    UnusedCostsNothing,
    /// No setting's value is in the ledger, an event, a queued message, a log line or an error.
    NoSecret,
    /// After faults stop, one resync and one cleanup leave every upload registered, every running
    /// version present, and each entry on its version, settings, platform and, unless an event was
    /// lost, secret. Of a secret that cannot arrive, a person has been told.
    Converges,
    /// In a wide wave, one more edit then reaches every environment with no resync.
    NoneMissed,
    /// The tick then stops calling Beanstalk, unless an alarm is firing on the source of another entry,
    /// or an entry that shares has alarms.
    /// The next resync and cleanup change nothing there.
    StaysAtRest,
    NoPanic,
}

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
    /// For each alarm that is firing, the label that fired it.
    firing: BTreeMap<&'static str, String>,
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
            self.note_events(sandbox, call);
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
