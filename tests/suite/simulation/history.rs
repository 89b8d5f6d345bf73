//! A random history: which steps it takes, and in what order.

use std::time::Duration;

use beanpole::{controller::Controller, sandbox::Sandbox};
use fastrand::Rng;

use super::{
    checker::{Bundle, Shared},
    features::{self, Feature},
    path::Path,
    requests::{Entry, File, Quality, Requests},
    run,
    scene::{self, Theme},
    tester::Tester,
    upstream::Upstream,
};

pub struct History {
    pub sandbox: Sandbox,
    pub rng: Rng,
    pub checker: Shared,
    pub operator: Controller,
    pub requests: Requests,
    /// The last number given to a bundle or a value.
    pub serial: u32,
    pub tester: Tester,
    pub upstream: Option<Upstream>,
    theme: Theme,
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
    FaultUnderTraffic,
    FaultAfterWatch,
    EditTemplateWithErrors,
    Apply,
    KilledApply,
    EditLayers,
    Unbind,
    DeleteAndRestore,
    Rename,
    Suspend,
    StackStops,
    RollBackAndResume,
    WithdrawProof,
    Hotfix,
    SendSettings,
    BringBack,
    Reject,
    UploadAfterSwap,
    SeeThrough,
    FailCheck,
    LeaveCheckOpen,
    GroupOrder,
    ShutOneMember,
    UpsetGroup,
    CarryOver,
    WithdrawUpstream,
    LoseSource,
    Tamper,
    CleanUpstream,
    MoveBranch,
    CallMoveOff,
    OutsideMove,
}

/// Steps, each with its weight.
type Deck = &'static [(Step, usize)];

const COMMON: Deck = &[
    (Step::Upload, 5),
    (Step::UploadBad, 4),
    (Step::EditTemplate, 4),
    (Step::EditTemplateBadly, 3),
    (Step::EditSource, 2),
    (Step::EditEntry, 2),
    (Step::BreakOrMend, 2),
    (Step::Order, 4),
    (Step::OutsideDeploy, 2),
    (Step::OutsideSettings, 2),
    (Step::Illness, 1),
    (Step::Jam, 1),
    (Step::Terminate, 1),
    (Step::CleanupRace, 2),
    (Step::Resync, 1),
    (Step::Days, 1),
];

const VERSIONS: Deck = &[
    (Step::Upload, 4),
    (Step::UploadRubbish, 2),
    (Step::UploadExcluded, 2),
    (Step::Overwrite, 4),
    (Step::UploadAgain, 4),
    (Step::EditSource, 3),
    (Step::OutsideVersion, 4),
    (Step::Cleanup, 4),
    (Step::Days, 1),
];

const MIXED: Deck = &[
    (Step::UploadExcluded, 1),
    (Step::UploadAgain, 1),
    (Step::OutsideVersion, 1),
    (Step::FaultUnderTraffic, 4),
    (Step::FaultAfterWatch, 4),
    (Step::EditTemplateWithErrors, 1),
    (Step::Apply, 5),
    (Step::KilledApply, 6),
    (Step::EditLayers, 4),
    (Step::Unbind, 2),
    (Step::DeleteAndRestore, 2),
    (Step::Freeze, 2),
    (Step::Suspend, 3),
    (Step::StackStops, 2),
    (Step::RollBackAndResume, 2),
    (Step::SendSettings, 2),
    (Step::BringBack, 3),
    (Step::Reject, 4),
];

const UPKEEP: Deck = &[
    (Step::ReleasePlatform, 10),
    (Step::ManagedUpdate, 2),
    (Step::Rotate, 10),
    (Step::Restart, 3),
];

const PAIRS: Deck = &[
    (Step::OutsideSwap, 3),
    (Step::Illness, 2),
    (Step::Rename, 2),
    (Step::Hotfix, 2),
    (Step::UploadAfterSwap, 3),
];

const WAVES: Deck = &[(Step::EditTemplateBadlyTwice, 2), (Step::EditAfterHold, 2)];

const CHECKS: Deck = &[(Step::SeeThrough, 14), (Step::FailCheck, 14), (Step::LeaveCheckOpen, 12)];

const GROUPS: Deck = &[(Step::GroupOrder, 14), (Step::ShutOneMember, 10), (Step::UpsetGroup, 20)];

const IMPORTS: Deck = &[
    (Step::CarryOver, 12),
    (Step::WithdrawUpstream, 24),
    (Step::LoseSource, 10),
    (Step::Tamper, 4),
    (Step::CleanUpstream, 4),
];

const MOVES: Deck = &[
    (Step::MoveBranch, 36),
    (Step::CallMoveOff, 6),
    (Step::OutsideMove, 6),
    (Step::SeeThrough, 12),
    (Step::RollBackAndResume, 4),
];

impl History {
    pub async fn begin(
        sandbox: Sandbox,
        mut rng: Rng,
        checker: Shared,
        tester: Tester,
        upstream: Option<Upstream>,
        seed: u64,
    ) -> Self {
        let theme = Theme::of(seed);
        // The grace outlasts any passing Red, whose end may go unseen for a tick.
        let grace = match checker.lock().switches.passing_red.end.as_secs() {
            0 => [0, 0, 90][rng.usize(..3)],
            1..30 => 90,
            _ => 300,
        };
        let mut requests = scene::first_requests(&mut rng, grace, theme);
        Path::of(seed).lay(&mut rng, &mut requests);
        requests.source_region = upstream.as_ref().map(|it| it.sandbox.region());
        scene::build(&sandbox, &mut rng, &requests);
        checker.lock().note_foreign_versions(&sandbox);

        let operator = run::controller(&sandbox, "operator");
        let mut history =
            Self { sandbox, rng, checker, operator, requests, serial: 0, tester, upstream, theme };
        features::of_scene(&history.requests).for_each(|feature| history.note(feature));
        history.publish(|requests| requests.manifest = File::Missing);
        for _ in 0..history.rng.u8(1..3) {
            let serial = history.next_serial();
            history.put_here(Bundle::new(format!("v{serial}"), serial, Quality::Good)).await;
        }
        history.sandbox.settle().await;
        if theme == Theme::FailedFix {
            history.harm_all().await;
        } else {
            history.edit_template(Quality::Good);
            if history.rng.u8(..4) > 0 {
                scene::adopt(&history.sandbox, &history.requests);
            }
        }
        history
    }

    /// Sends a harmful template to as many entries as have a turn, and then a fix that fails.
    async fn harm_all(&mut self) {
        self.edit_template(Quality::Sickens);
        self.publish(|requests| requests.manifest = File::Valid);
        self.pass(240 + u64::from(self.requests.grace)).await;
        self.edit_template(Quality::Fails);
    }

    pub async fn unfold(&mut self) {
        self.publish(|requests| requests.manifest = File::Valid);
        if self.requests.upkeep {
            // A secret counts from when its environment has first been looked at.
            self.pass(300).await;
        }
        if self.requests.entries.iter().any(|entry| entry.always) {
            self.approve_change().await;
        }
        let deck = self.deck();
        let steps = match self.theme {
            Theme::Mixed | Theme::Versions => 6..=12,
            _ => 3..=7,
        };
        for _ in 0..self.rng.u8(steps) {
            self.wait().await;
            if self.checker.lock().violation.is_some() {
                return;
            }
            let step = deck[self.rng.usize(..deck.len())];
            Box::pin(self.take(step)).await;
        }
        if self.rng.u8(..4) > 0 {
            self.mend();
        }
        if self.upstream.is_some() {
            self.leave_source().await;
        }
        if self.rng.bool() {
            self.resume_all().await;
            if self.requests.template.quality != Quality::Good {
                self.edit_template(Quality::Good);
            }
        }
        self.wait().await;
        if self.rng.bool() {
            self.approve().await;
        }
    }

    /// The steps that suit the scene. A quarter are left out, so that the rest meet more often.
    fn deck(&mut self) -> Vec<Step> {
        let Requests { entries, upkeep, alarms, .. } = &self.requests;
        let any = |test: fn(&Entry) -> bool| entries.iter().any(test);
        let is_mixed = self.theme == Theme::Mixed;
        let is_upkeep = self.theme == Theme::Upkeep;
        let decks: [(bool, Deck); 18] = [
            (!is_upkeep, COMMON),
            (is_upkeep, &[(Step::Upload, 2), (Step::EditTemplate, 2), (Step::Order, 1)]),
            (self.theme == Theme::Versions, VERSIONS),
            (is_mixed, MIXED),
            (*upkeep, UPKEEP),
            (!is_upkeep && any(Entry::is_pair), PAIRS),
            (*upkeep && any(Entry::is_pair), &[(Step::FreezeAfterRestart, 3)]),
            (!is_upkeep && entries.len() > 1, WAVES),
            (entries.len() > 3, &[(Step::EditTemplate, 12)]),
            (is_mixed && any(|entry| entry.after), &[(Step::WithdrawProof, 5)]),
            (*alarms, &[(Step::OutsideAlarm, 2)]),
            (any(|entry| entry.manual), &[(Step::Approve, 10)]),
            (any(|entry| entry.always), &[(Step::ApproveChange, 20)]),
            (any(|entry| !entry.checks.is_empty()), CHECKS),
            (!self.requests.group.is_empty(), GROUPS),
            (any(|entry| entry.imports), IMPORTS),
            (self.requests.moves, MOVES),
            (
                any(|entry| entry.shares),
                &[(Step::SeeThrough, 6), (Step::Cleanup, 4), (Step::RollBackAndResume, 4)],
            ),
        ];
        let mut deck = vec![Step::Upload];
        if self.theme == Theme::Versions {
            deck.extend([Step::Upload, Step::CleanupRace, Step::CleanupRace].repeat(12));
        }
        for (step, weight) in decks.iter().filter(|(suits, _)| *suits).flat_map(|(_, it)| *it) {
            if self.rng.u8(..4) > 0 {
                deck.extend(vec![*step; *weight]);
            }
        }
        deck
    }

    pub async fn pass(&self, seconds: u64) {
        self.sandbox.elapse(Duration::from_secs(seconds)).await;
    }

    pub fn note(&self, feature: Feature) {
        self.checker.lock().coverage.add_feature(feature);
    }

    pub fn note_quality(&self, quality: Quality) {
        match quality {
            Quality::SickensUnderTraffic => self.note(Feature::FaultUnderTraffic),
            Quality::SickensLater => self.note(Feature::FaultAfterWatch),
            _ => {}
        }
    }

    /// Uploads a bundle or edits the template.
    async fn change(&mut self, quality: Quality) {
        if self.rng.bool() { self.upload(quality).await } else { self.edit_template(quality) }
    }

    /// Within another step's calls, within its update, or after its watch.
    pub async fn wait(&mut self) {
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
            Step::Restart => {
                let at = self.any_entry();
                self.restart(at).await;
            }
            Step::FaultUnderTraffic => self.change(Quality::SickensUnderTraffic).await,
            Step::FaultAfterWatch => self.change(Quality::SickensLater).await,
            Step::EditTemplateWithErrors => self.edit_template(Quality::ErrsAndStays),
            Step::Apply => {
                let quality = if self.rng.u8(..4) == 0 { bad } else { Quality::Good };
                self.apply(quality, false).await;
            }
            Step::KilledApply => self.apply(Quality::Good, true).await,
            Step::EditLayers => self.edit_layers(),
            Step::Unbind => self.unbind().await,
            Step::DeleteAndRestore => self.delete_and_restore().await,
            Step::Rename => self.rename(),
            Step::Suspend => {
                let at = self.any_entry();
                self.suspend(at).await;
            }
            Step::StackStops => self.stack_stops().await,
            Step::RollBackAndResume => self.roll_back_and_resume().await,
            Step::WithdrawProof => self.withdraw_proof().await,
            Step::SendSettings => self.send_settings().await,
            Step::BringBack => self.bring_back().await,
            Step::Reject => self.reject().await,
            Step::Hotfix => self.hotfix().await,
            Step::UploadAfterSwap => self.upload_after_swap().await,
            Step::FreezeAfterRestart => self.freeze_after_restart().await,
            Step::SeeThrough => self.see_through().await,
            Step::FailCheck => self.fail_check().await,
            Step::LeaveCheckOpen => self.leave_check_open().await,
            Step::GroupOrder => self.any_group_order().await,
            Step::ShutOneMember => self.shut_one_member().await,
            Step::UpsetGroup => self.upset_group().await,
            Step::CarryOver => self.carry_over().await,
            Step::WithdrawUpstream => self.withdraw_upstream().await,
            Step::LoseSource => self.lose_source().await,
            Step::Tamper => self.tamper().await,
            Step::CleanUpstream => self.clean_upstream().await,
            Step::MoveBranch => self.move_branch(bad).await,
            Step::CallMoveOff => self.call_move_off(),
            Step::OutsideMove => self.outside_move().await,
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
