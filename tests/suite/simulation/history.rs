//! A random history: the scene that it begins with, and the order of its steps.

use std::{array, sync::LazyLock, time::Duration};

use beanpole::{
    controller::Controller,
    sandbox::{NewEnvironment, Sandbox},
};
use fastrand::Rng;

use super::{
    checker::Shared,
    requests::{
        APP, Entry, File, KEPT, PREFIX, Quality, Requests, Retention, Source, Template, VARIABLES,
    },
    run, upkeep,
};

/// An environment of the application that no manifest names.
pub const BYSTANDER: &str = "shop-legacy";

const POLICIES: [&str; 6] = [
    "AllAtOnce",
    "AllAtOnce",
    "TrafficSplitting",
    "Rolling",
    "RollingWithAdditionalBatch",
    "Immutable",
];

/// The fewest entries in a wide wave.
pub const WIDE: usize = 25;

static NUMBERED: LazyLock<[String; 30]> =
    LazyLock::new(|| array::from_fn(|at| format!("shop-{at:02}")));

/// What a history is mostly about.
#[derive(Clone, Copy, PartialEq)]
pub enum Theme {
    Any,
    /// Platforms and restarts.
    Upkeep,
    /// A template that many entries share.
    WideWave,
    /// A template that has harmed every entry from the start, and whose fix fails.
    FailedFix,
}

impl Theme {
    pub fn of(seed: u64) -> Self {
        match (seed % 6, seed % 60) {
            (5, _) => Self::Upkeep,
            (_, 7) => Self::WideWave,
            (_, 31) => Self::FailedFix,
            _ => Self::Any,
        }
    }
}

pub struct History {
    pub sandbox: Sandbox,
    pub rng: Rng,
    pub checker: Shared,
    pub operator: Controller,
    pub requests: Requests,
    /// The last number given to a bundle or a value.
    pub serial: u32,
    /// Whether it is one of the histories of a team that uses gates.
    has_gates: bool,
}

#[derive(Clone, Copy)]
enum Step {
    Upload,
    UploadBad,
    UploadRubbish,
    Overwrite,
    UploadAgain,
    EditTemplate,
    EditTemplateBadly,
    EditTemplateBadlyTwice,
    EditSource,
    EditEntry,
    BreakOrMend,
    Order,
    OutsideDeploy,
    OutsideSettings,
    OutsideSwap,
    Illness,
    Jam,
    Approve,
    ApproveChange,
    Freeze,
    UploadExcluded,
    OutsideVersion,
    Terminate,
    Cleanup,
    CleanupRace,
    Resync,
    Days,
    ReleasePlatform,
    ManagedUpdate,
    Rotate,
    Restart,
    FreezeAfterRestart,
    EditAfterHold,
    OutsideAlarm,
}

/// Each history leaves out about a third of these, so that the rest meet each other more often.
const STEPS: &[(Step, usize)] = &[
    (Step::Upload, 5),
    (Step::UploadBad, 4),
    (Step::UploadRubbish, 1),
    (Step::Overwrite, 2),
    (Step::UploadAgain, 2),
    (Step::EditTemplate, 4),
    (Step::EditTemplateBadly, 2),
    (Step::EditSource, 3),
    (Step::EditEntry, 2),
    (Step::BreakOrMend, 3),
    (Step::Order, 2),
    (Step::OutsideDeploy, 2),
    (Step::OutsideSettings, 1),
    (Step::Illness, 1),
    (Step::Jam, 1),
    (Step::OutsideVersion, 2),
    (Step::Terminate, 1),
    (Step::Cleanup, 2),
    (Step::CleanupRace, 5),
    (Step::Resync, 1),
    (Step::Days, 1),
];

const ALWAYS: &[(Step, usize)] = &[(Step::Upload, 1), (Step::CleanupRace, 3)];

/// The steps of a history that is about platforms and restarts.
const UPKEEP: &[(Step, usize)] = &[
    (Step::ReleasePlatform, 12),
    (Step::ManagedUpdate, 3),
    (Step::Rotate, 10),
    (Step::Restart, 3),
    (Step::Upload, 3),
    (Step::EditTemplate, 3),
    (Step::Order, 1),
];

impl History {
    pub async fn begin(
        sandbox: Sandbox,
        mut rng: Rng,
        checker: Shared,
        operator: Controller,
        theme: Theme,
    ) -> Self {
        let upkeep = theme == Theme::Upkeep;
        // The grace outlasts any passing Red, whose end may go unseen for a tick.
        let grace = match checker.lock().switches.passing_red.end.as_secs() {
            0 => [0, 0, 90][rng.usize(..3)],
            1..30 => 90,
            _ => 300,
        };
        let mut requests = Requests { upkeep, ..first_requests(&mut rng, grace, theme) };
        requests.entries.iter_mut().for_each(|entry| entry.create &= !upkeep);
        let has_gates = add_gates(&mut requests, &mut Rng::with_seed(!rng.get_seed()));
        let policy = POLICIES[rng.usize(..POLICIES.len())];
        let add = |new: NewEnvironment| {
            let new = new.option("aws:elasticbeanstalk:command", "DeploymentPolicy", policy);
            let new = if upkeep { upkeep::with_secret(new) } else { new };
            sandbox.eb().add_environment(new.option(VARIABLES, "THEIRS", "hush-theirs"))
        };
        // The oldest environments are listed last, and so are on the second page.
        add(NewEnvironment::new(APP, BYSTANDER).label("old"));
        for entry in requests.entries.iter().filter(|entry| !entry.create) {
            for (at, side) in entry.sides.iter().enumerate() {
                let new = NewEnvironment::new(APP, side).label("v0");
                let new = if entry.overrides { new.option(VARIABLES, "EXTRA", KEPT) } else { new };
                add(if entry.sides.len() == 2 && at == 0 { new.cname_prefix(PREFIX) } else { new });
            }
        }
        add(NewEnvironment::new("blog", "blog-prod").label("v1"));
        sandbox.eb().add_version("blog", "v2");
        sandbox.eb().add_version(APP, "spare");
        checker.lock().note_foreign_versions(&sandbox);
        requests.entries.iter().for_each(|entry| sandbox.set_alarm(entry.name, false));
        sandbox.put_object(
            "shop/templates/base.cfg.yml",
            Template { revision: 0, ..requests.template }.text(),
        );

        let mut history = Self { sandbox, rng, checker, operator, requests, serial: 0, has_gates };
        history.publish(|requests| requests.manifest = File::Missing);
        for _ in 0..history.rng.u8(1..3) {
            history.upload(Quality::Good).await;
        }
        history.sandbox.settle().await;
        if theme == Theme::FailedFix {
            history.harm_all().await;
        } else {
            history.edit_template(Quality::Good);
        }
        history
    }

    /// Binds every entry to a harmful template, so that none waits for another's proof of the next edit.
    async fn harm_all(&mut self) {
        self.edit_template(Quality::Sickens);
        self.publish(|requests| requests.manifest = File::Valid);
        self.sandbox.elapse(Duration::from_secs(240 + u64::from(self.requests.grace))).await;
        self.edit_template(Quality::Fails);
    }

    pub async fn unfold(&mut self) {
        self.publish(|requests| requests.manifest = File::Valid);
        let mut deck = if self.requests.upkeep {
            // A secret counts from when its environment has first been looked at.
            self.sandbox.elapse(Duration::from_secs(300)).await;
            deal(UPKEEP)
        } else {
            self.any_deck()
        };
        if self.requests.entries.iter().any(|entry| entry.manual) {
            deck.extend([Step::Approve; 8]);
        }
        if self.has_gates {
            deck.extend([Step::Freeze, Step::UploadExcluded, Step::UploadBad].repeat(5));
        }
        if self.requests.upkeep && self.requests.entries[0].sides.len() == 2 {
            deck.extend([Step::FreezeAfterRestart; 16]);
        }
        if self.requests.entries.iter().any(|entry| entry.always) {
            self.approve_change().await;
            deck.extend([Step::ApproveChange; 16]);
        }
        for _ in 0..self.rng.u8(3..8) {
            self.wait().await;
            if self.checker.lock().violation.is_some() {
                return;
            }
            let step = deck[self.rng.usize(..deck.len())];
            self.take(step).await;
        }
        if self.rng.u8(..4) > 0 {
            self.mend();
        }
        self.wait().await;
        if self.rng.bool() {
            self.approve().await;
        }
    }

    fn any_deck(&mut self) -> Vec<Step> {
        let mut deck = deal(STEPS.iter().filter(|_| self.rng.u8(..3) > 0).chain(ALWAYS));
        if self.requests.entries[0].sides.len() == 2 {
            deck.extend([Step::OutsideSwap, Step::Illness, Step::Illness].repeat(3));
        }
        if self.requests.entries.len() > 1 {
            deck.extend([Step::EditTemplateBadlyTwice, Step::EditAfterHold].repeat(3));
        }
        if self.requests.alarms {
            deck.extend([Step::OutsideAlarm; 2]);
        }
        if self.requests.entries.len() > 3 {
            deck.extend([Step::EditTemplate; 12]);
        }
        deck
    }

    /// Within another step's calls, within its update, or after its watch.
    async fn wait(&mut self) {
        let longest = [300, 10_000, 60_000, 150_000][self.rng.usize(..4)];
        self.sandbox.elapse(Duration::from_millis(self.rng.u64(longest / 5..longest))).await;
        if self.rng.bool() {
            run::abort_hanging(&self.sandbox, &self.checker);
        }
    }

    async fn take(&mut self, step: Step) {
        let bad = if self.rng.bool() { Quality::Fails } else { Quality::Sickens };
        match step {
            Step::Upload => self.upload(Quality::Good).await,
            Step::UploadBad => {
                // A launch cannot be aborted.
                let launches = self.requests.entries.iter().any(|entry| entry.create);
                let quality = match self.rng.u8(..8) {
                    0 | 1 if !launches => Quality::Hangs,
                    2..5 if self.requests.alarms => Quality::Alarms,
                    _ => bad,
                };
                self.upload(quality).await;
            }
            Step::UploadRubbish => self.upload_rubbish(),
            Step::Jam => self.jam().await,
            Step::Approve => self.approve().await,
            Step::ApproveChange => self.approve_then_edit().await,
            Step::Freeze => self.freeze().await,
            Step::UploadExcluded => self.upload_excluded().await,
            Step::Overwrite => self.overwrite().await,
            Step::UploadAgain => self.upload_again().await,
            Step::EditTemplate => self.edit_template(Quality::Good),
            Step::EditTemplateBadly if bad == Quality::Sickens && self.serial.is_multiple_of(2) => {
                self.edit_template(bad);
                self.relapse().await;
            }
            Step::EditTemplateBadly => self.edit_template(bad),
            Step::EditTemplateBadlyTwice => {
                for _ in 0..2 {
                    self.edit_template(Quality::Sickens);
                    let verdict = 180 + u64::from(self.requests.grace);
                    self.sandbox.elapse(Duration::from_secs(verdict)).await;
                }
            }
            Step::EditSource => self.edit_source(),
            Step::EditEntry => self.edit_entry(),
            Step::BreakOrMend => self.break_or_mend().await,
            Step::Order => self.any_order().await,
            Step::OutsideDeploy => {
                let label = self.any_label();
                self.outside_deploy(&label);
            }
            Step::EditAfterHold => self.edit_after_hold().await,
            Step::OutsideAlarm => self.outside_alarm().await,
            Step::OutsideSettings => self.outside_settings(),
            Step::OutsideSwap => self.outside_swap().await,
            Step::Illness => self.illness().await,
            Step::OutsideVersion => self.outside_version(),
            Step::Terminate => self.terminate(),
            Step::Cleanup => run::cleanup(&self.sandbox),
            Step::CleanupRace => self.race_cleanup().await,
            Step::Resync => run::resync(&self.sandbox),
            Step::ReleasePlatform => self.release_platform(bad).await,
            Step::ManagedUpdate => self.managed_update(),
            Step::Rotate => self.rotate().await,
            Step::Restart => self.restart().await,
            Step::FreezeAfterRestart => self.freeze_after_restart().await,
            Step::Days => {
                // An invocation's timeout would not notice the jump.
                self.sandbox.settle().await;
                self.tell("two days pass".into());
                self.checker.lock().skip(&self.sandbox, Duration::from_secs(48 * 3600));
                run::cleanup(&self.sandbox);
            }
        }
    }

    pub fn tell(&self, what: String) {
        self.checker.lock().tell(self.sandbox.now(), what);
    }
}

fn deal<'a>(steps: impl IntoIterator<Item = &'a (Step, usize)>) -> Vec<Step> {
    steps.into_iter().flat_map(|(step, weight)| vec![*step; *weight]).collect()
}

fn first_requests(rng: &mut Rng, grace: u32, theme: Theme) -> Requests {
    let shape = if theme == Theme::FailedFix { 9 } else { rng.u8(..22) / 2 };
    let width = rng.usize(WIDE..=NUMBERED.len());
    let mut entry = |name, sides: &[&'static str], source| Entry {
        name,
        sides: if sides.is_empty() { vec![name] } else { sides.to_vec() },
        listed: true,
        after: source == Source::Promote,
        create: source != Source::None && rng.u8(..10) == 0,
        manual: source == Source::Promote && rng.u8(..3) == 0,
        overrides: source == Source::None && rng.u8(..4) == 0,
        source,
        rule: 0,
        own: None,
        watch: [0, 30, 30][rng.usize(..3)],
        repair: rng.u8(..3) == 0,
        suspend: false,
        hold: None,
        frozen: false,
        always: false,
        joint: false,
        thaws: None,
    };
    let entries: Vec<_> = match shape {
        _ if theme == Theme::WideWave => {
            NUMBERED[..width].iter().map(|name| entry(name, &[], Source::None)).collect()
        }
        0..4 => vec![entry("shop-prod", &[], Source::Follow)],
        4..6 => vec![entry("shop-api", &["shop-blue", "shop-green"], Source::Follow)],
        6..8 => {
            vec![entry("shop-stage", &[], Source::Follow), entry("shop-prod", &[], Source::Promote)]
        }
        8 => vec![entry("shop-east", &[], Source::Follow), entry("shop-west", &[], Source::None)],
        9 => ["shop-east", "shop-west", "shop-north"].map(|n| entry(n, &[], Source::None)).into(),
        _ => ["shop-a", "shop-b", "shop-c", "shop-d", "shop-e", "shop-f"]
            .map(|n| entry(n, &[], Source::None))
            .into(),
    };
    let retention = Retention {
        keep_last: rng.u32(..2),
        keep_days: u64::from(rng.u8(..6) == 0),
        keep_per_environment: rng.u32(..2),
        trash_days: rng.u64(..2),
        adopt: rng.bool(),
        delete_uploads: rng.u8(..4) == 0,
    };
    Requests {
        manifest: File::Missing,
        max_parallel: match theme {
            // Either most wait for a turn, or most take the change at once.
            Theme::WideWave => [4, width - 3, width][rng.usize(..3)],
            _ => rng.usize(1..entries.len().max(2)),
        },
        entries,
        process: rng.u8(..8) == 0,
        grace,
        reverts: rng.u8(..3) > 0 && theme != Theme::FailedFix,
        alarms: rng.u8(..3) == 0,
        layered: rng.u8(..5) == 0,
        windows: false,
        upkeep: false,
        retention: (rng.u8(..8) > 0).then_some(retention),
        template: Template {
            file: File::Missing,
            saved: rng.u8(..6) == 0,
            revision: 0,
            quality: Quality::Good,
            extra: false,
        },
    }
}

/// Gives about one history in four some of a team's gates, and returns whether this is one.
fn add_gates(requests: &mut Requests, rng: &mut Rng) -> bool {
    let promotes = requests.entries.iter().any(|entry| entry.source == Source::Promote);
    if rng.u8(..4) > u8::from(promotes) {
        return false;
    }
    requests.windows = rng.bool();
    if let [first, last] = &mut requests.entries[..]
        && last.source == Source::Promote
    {
        let worker = Entry { name: "shop-jobs", sides: vec!["shop-jobs"], ..first.clone() };
        last.joint = true;
        requests.entries.insert(1, worker);
    }
    let last = requests.entries.last_mut().unwrap();
    last.always = !last.manual && rng.u8(..3) == 0;
    true
}
