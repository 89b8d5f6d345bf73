//! One seed: a history under faults, then calm, then the final judgement.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    io,
    panic::{self, AssertUnwindSafe},
    sync::{
        OnceLock,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use aws_config::Region;
use beanpole::{
    cli::{self, Cli, Out},
    controller::Controller,
    local,
    sandbox::{Delivery, Durations, Function, Sandbox, Service, Status},
};
use clap::Parser;
use fastrand::Rng;

use super::{
    blight::Blight,
    checker::{Invariant, Shared},
    coverage::{Coverage, Seen},
    faults,
    history::History,
    path::Path,
    requests::{APP, Entry, Quality},
    scene::WIDE,
    tester::{Mood, Tester},
    upstream::{self, Upstream},
};

const MINUTE: Duration = Duration::from_secs(60);

pub struct Report {
    pub violation: Option<String>,
    pub coverage: Coverage,
    /// The history's steps and the calls that changed something, for a person.
    pub story: Vec<String>,
    /// Of every call's time, caller, fault and outcome, and of what Beanstalk was sent.
    pub fingerprint: u64,
}

pub fn run(seed: u64) -> Report {
    // While only one subscriber exists, another test's thread can switch a log line off for all.
    static SECOND: OnceLock<tracing::Dispatch> = OnceLock::new();
    SECOND.get_or_init(|| tracing::Dispatch::new(tracing::subscriber::NoSubscriber::new()));
    let checker = Shared::default();
    let log = checker.clone();
    let logs = tracing_subscriber::fmt().without_time().with_writer(move || log.clone()).finish();
    let _logging = tracing::subscriber::set_default(logs);
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
    let whole = || runtime.unwrap().block_on(Box::pin(simulate(seed, &checker)));
    let fingerprint = panic::catch_unwind(AssertUnwindSafe(whole)).unwrap_or_else(|_| {
        checker.lock().fail(Invariant::NoPanic, "see the panic's message".into());
        0
    });
    let checker = std::mem::take(&mut *checker.lock());
    let (violation, coverage, story) = (checker.violation, checker.coverage, checker.story);
    Report { violation, coverage, story, fingerprint }
}

async fn simulate(seed: u64, checker: &Shared) -> u64 {
    let mut rng = Rng::with_seed(seed);
    let setup = faults::setup(seed, &mut rng);
    checker.lock().begin(&setup);
    let (sandbox, upstream) = if Path::of(seed).imports {
        let setups = upstream::setups(setup);
        let [sandbox, source] = local::start_linked(setups).await;
        (sandbox, Some(Upstream::begin(source, checker)))
    } else {
        (local::start(setup).await, None)
    };
    local::attach_each(&sandbox, |name| controller(&sandbox, name));
    let tester = Tester::new(seed);
    let (observer, listener) = (checker.clone(), tester.clone());
    sandbox.observe(move |sandbox, call| {
        observer.lock().on_call(sandbox, call);
        listener.on_call(sandbox, &observer, call);
    });

    let mut history =
        History::begin(sandbox.clone(), rng.fork(), checker.clone(), tester, upstream, seed).await;
    let blight = Blight::begin(&sandbox, &mut rng).await;
    blight.inspect(|_| checker.lock().coverage.add(Seen::BlightedNeighbour));
    faults::start(&sandbox, &mut rng, checker, blight);
    sandbox.linked().iter().for_each(|source| faults::start(source, &mut rng, checker, None));
    history.unfold().await;
    // Long enough for a watch to use up its grace, so that verdicts are reached under faults too.
    if rng.bool() {
        sandbox.elapse(3 * MINUTE + Duration::from_secs(history.requests.grace.into())).await;
    }

    sandbox.stop_faults();
    sandbox.linked().iter().for_each(Sandbox::stop_faults);
    history.tester.set_mood(Mood::Passing);
    sandbox.faults(move |call| blight?.fault(call));
    sandbox.switch(|switches| switches.version_quota = faults::QUOTA);
    checker.lock().tell(sandbox.now(), "faults stop".into());
    sandbox.settle().await;
    history.retry_after_denials().await;
    if checker.lock().violation.is_none() {
        converge(&mut history).await;
    }
    let calls = sandbox.calls();
    checker.lock().review(&sandbox, &calls);
    if checker.lock().violation.is_some() {
        tell_plan(&sandbox, checker).await;
    }
    let region = sandbox.region();
    let mut hasher = DefaultHasher::new();
    for call in calls {
        let how = format!("{:?} {:?}", call.fault, call.outcome);
        // What goes to the ledger differs by its random salt.
        let params = (call.service == Service::Beanstalk)
            .then(|| call.params.to_string().replace(&region, ""));
        (call.time, call.caller, call.operation, params, how).hash(&mut hasher);
    }
    hasher.finish()
}

/// Adds the plan to the story, since it says why a change waits.
async fn tell_plan(sandbox: &Sandbox, checker: &Shared) {
    let out = Out::keeping(false);
    let cli = Cli::parse_from(["beanpole", "plan", APP]);
    tokio::select! {
        biased;
        _ = Box::pin(cli::run(cli, &out, Some(sandbox.config("operator")))) => {}
        () = sandbox.run() => {}
    }
    checker.lock().story.push(format!("$ beanpole plan {APP}\n{}", out.kept().concat()));
}

/// One resync and one cleanup must bring everything about, and the next must find nothing to do.
async fn converge(history: &mut History) {
    let (sandbox, checker) = (&history.sandbox.clone(), &history.checker.clone());
    // The clock may jump only while no invocation runs. Whatever a crash left standing expires.
    sandbox.settle().await;
    history.skip_an_hour().await;
    // The source vouches for a soak only after further looks.
    if history.upstream.is_some() {
        sandbox.advance(20 * MINUTE).await;
    }
    resync(sandbox);
    until_idle(sandbox, checker).await;
    cleanup(sandbox);
    until_idle(sandbox, checker).await;
    // A version that was left unrecorded takes one cleanup to be recorded, and goes with the next.
    if checker.lock().has_unrecorded_version {
        cleanup(sandbox);
        until_idle(sandbox, checker).await;
    }
    checker.lock().judge_outcome(sandbox);
    if history.requests.entries.len() >= WIDE {
        edit_with_no_resync(history).await;
    }

    let before = checker.lock().writes;
    history.skip_an_hour().await;
    resync(sandbox);
    cleanup(sandbox);
    sandbox.settle().await;
    if checker.lock().writes != before {
        checker.lock().fail(Invariant::StaysAtRest, "more was sent an hour later".into());
    }
}

/// One more edit, under calls so slow that no one reconcile can reach every environment.
async fn edit_with_no_resync(history: &mut History) {
    let (sandbox, checker) = (&history.sandbox.clone(), &history.checker.clone());
    sandbox.deliveries(
        |_, payload| if payload["task"] == "resync" { Delivery::Drop } else { Delivery::Normal },
    );
    sandbox.pace(|durations| durations.latency = Duration::from_millis(400));
    history.edit_template(Quality::Good);
    until_idle(sandbox, checker).await;
    checker.lock().judge_wave(sandbox);
    sandbox.pace(|durations| durations.latency = Durations::default().latency);
    sandbox.deliveries(|_, _| Delivery::Normal);
}

/// Aborts each deploy that would never end.
pub fn abort_hanging(sandbox: &Sandbox, checker: &Shared) {
    for env in sandbox.eb().environments() {
        if env.moving_to().is_some_and(|label| checker.lock().hangs(label)) {
            let name = serde_json::json!({ "EnvironmentName": env.name });
            sandbox.eb().call("AbortEnvironmentUpdate", name).unwrap();
            checker.lock().tell(sandbox.now(), format!("someone aborts {}", env.name));
            checker.lock().coverage.add(Seen::Abort);
        }
    }
}

/// Until Beanstalk is not even asked anything, for longer than any soak, drain or closed window.
async fn until_idle(sandbox: &Sandbox, checker: &Shared) {
    let mut calm = 0;
    let rounds = 30.max(3 * checker.lock().current().entries.len());
    for _ in 0..rounds {
        sandbox.settle().await;
        let calls = checker.lock().beanstalk_calls;
        let writes = checker.lock().writes;
        let is_paired = checker.lock().current().entries.iter().any(Entry::is_pair);
        let has_windows = checker.lock().current().windows;
        sandbox.advance(if is_paired || has_windows { 6 } else { 2 } * MINUTE).await;
        abort_hanging(sandbox, checker);
        let steady = |status| matches!(status, Status::Ready | Status::Terminated);
        let is_steady = sandbox.eb().environments().iter().all(|env| steady(env.status));
        let checker = checker.lock();
        let is_steady = is_steady && !checker.has_open_check();
        calm = if is_steady && checker.writes == writes { calm + 1 } else { 0 };
        if is_steady && checker.beanstalk_calls == calls {
            return;
        }
        // The looks at an alarmed source never end, so only the lack of writes can tell.
        if calm >= 10 && checker.has_alarmed_source() {
            return;
        }
    }
    checker.lock().fail(Invariant::StaysAtRest, "the tick never runs out of work".into());
}

pub fn resync(sandbox: &Sandbox) {
    sandbox.send_message(Function::Reconcile, r#"{"task":"resync"}"#);
}

pub fn cleanup(sandbox: &Sandbox) {
    let event = r#"{"source":"aws.events","detail-type":"Scheduled Event"}"#;
    sandbox.send_message(Function::Cleanup, event);
}

/// The SDK keeps one budget of retries for each region in the whole process, so one run's faults
/// would change another's retries.
pub fn fresh_region() -> String {
    static REGIONS: AtomicU64 = AtomicU64::new(0);
    // A manifest takes only a region of the usual shape, so the count is spelled in letters.
    let digits = format!("{:09}", REGIONS.fetch_add(1, Ordering::Relaxed));
    let letters = String::from_iter(digits.bytes().map(|digit| char::from(digit - b'0' + b'a')));
    format!("us-{letters}-1")
}

/// A lone sandbox does not mind which region a client signs for. A linked one is in a fresh region.
pub fn controller(sandbox: &Sandbox, caller: &str) -> Controller {
    let region = if sandbox.linked().is_empty() { fresh_region() } else { sandbox.region() };
    let config = sandbox.config(caller).into_builder().region(Region::new(region)).build();
    Controller::new(&config, &sandbox.bucket(), &sandbox.bucket(), false)
}

impl io::Write for Shared {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        self.lock().on_log(&String::from_utf8_lossy(line));
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
