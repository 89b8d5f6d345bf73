//! How far a rollout has got, for the commands that follow one.

mod checks;

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};
use serde::Serialize;

pub use self::checks::{OpenCheck, beside_checks, with_checks};
use super::{
    report::EnvReport,
    wait::{Wait, distinct},
};
use crate::model::{
    DesiredVersion, Entry, EntryRecord, EnvName, EnvRecord, Hold, Kind, Label, Notice, Reason,
    Stamp, Subject, Unhandled, UploadWait, VersionRecord, list, topic,
};

/// How a rollout ended, from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Ending {
    Fine,
    /// It has yet to start, and waits at a gate.
    Waiting,
    Superseded,
    Failed,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Stage {
    Ended(Ending, String),
    /// It goes on, and this is what it waits for, if that is worth showing.
    Open(String),
    /// It cannot start before this time, for these reasons.
    Gated(Timestamp, String),
    /// The wait for an entry before it has run out.
    TimedOut(String),
    /// It waits for someone to answer these.
    AtCheck(Vec<OpenCheck>),
}

/// How one entry's rollout ended.
#[derive(Serialize)]
pub struct Verdict {
    pub environment: EnvName,
    pub outcome: Ending,
    pub message: String,
    /// Whether the wait ran out. Scripts see a failure, but people must not read of one.
    #[serde(skip)]
    pub timed_out: bool,
    #[serde(skip)]
    pub checks: Vec<OpenCheck>,
}

impl Stage {
    /// The end of an entry that waits for one of those that have `ended`, and not well.
    pub fn behind(ended: &[Verdict], sources: &[EnvName]) -> Option<Self> {
        let is_stopped =
            |it: &&Verdict| it.outcome != Ending::Fine && sources.contains(&it.environment);
        let stopped = ended.iter().find(is_stopped)?;
        let message = format!("it did not get past {}", stopped.environment);
        Some(if stopped.timed_out {
            Self::TimedOut(message)
        } else {
            Self::Ended(stopped.outcome, message)
        })
    }
}

impl Verdict {
    /// The verdict, if the rollout has ended or cannot before the `deadline` of a wait of this length.
    pub fn of(
        environment: &EnvName,
        stage: &Stage,
        now: Timestamp,
        deadline: Timestamp,
        timeout: SignedDuration,
    ) -> Option<Self> {
        let (outcome, message, timed_out) = match stage {
            Stage::Ended(outcome, message) => (*outcome, message.clone(), false),
            Stage::Gated(opens, waiting) if *opens > deadline => {
                (Ending::Waiting, waiting.clone(), false)
            }
            Stage::TimedOut(message) => (Ending::Failed, message.clone(), true),
            Stage::AtCheck(checks) => {
                let message = Vec::from_iter(checks.iter().map(OpenCheck::sentence)).join("; ");
                (Ending::Waiting, message, false)
            }
            _ if now > deadline => {
                (Ending::Failed, format!("no verdict after {timeout:#}; the rollout goes on"), true)
            }
            Stage::Open(_) | Stage::Gated(..) => return None,
        };
        let checks = if let Stage::AtCheck(checks) = stage { checks.clone() } else { Vec::new() };
        Some(Self { environment: environment.clone(), outcome, message, timed_out, checks })
    }
}

/// The request whose rollout is followed.
#[derive(Clone)]
pub enum Followed {
    Upload(Label, Stamp),
    Hold(Hold),
    /// A rollback of settings, asked for at this time.
    Revert(Timestamp),
    /// A hold on a whole release, asked for at this time.
    Release(Timestamp),
}

impl Followed {
    /// The version that it is about, if it is about one alone.
    pub fn label(&self) -> Option<&Label> {
        match self {
            Self::Upload(label, _) | Self::Hold(Hold { label, .. }) => Some(label),
            Self::Revert(_) | Self::Release(_) => None,
        }
    }

    /// Whether it leads back, and so takes a group's members in reverse order.
    pub fn goes_back(&self) -> bool {
        matches!(self, Self::Hold(Hold { is_rollback: true, .. }) | Self::Revert(_))
    }

    /// When an operator asked for it.
    pub fn asked_at(&self) -> Option<Timestamp> {
        match self {
            Self::Upload(..) => None,
            Self::Hold(Hold { at, .. }) | Self::Revert(at) | Self::Release(at) => Some(*at),
        }
    }
}

/// What is known of the other entries that are being followed, and of uploads.
pub struct Company<'a> {
    pub observe_only: bool,
    /// The uploads that are not versions yet.
    pub uploads: &'a Unhandled,
    pub ended: &'a [Verdict],
    pub unended: &'a BTreeSet<EnvName>,
    /// Whether a change of the files is followed, which a hold or a suspension keeps back.
    pub is_of_files: bool,
}

/// What the ledger holds of one entry.
pub struct Trace {
    pub entry: EntryRecord,
    pub members: Vec<(EnvName, EnvRecord)>,
    /// What was published of it since the command began.
    pub history: Vec<Notice>,
}

impl Trace {
    fn records(&self) -> impl Iterator<Item = &EnvRecord> {
        self.members.iter().map(|(_, record)| record)
    }

    pub fn is_in_flight(&self) -> bool {
        self.records().any(|record| record.rollout.is_in_flight())
    }

    pub fn is_at_rest(&self) -> bool {
        self.entry.pair.is_at_rest() && self.records().all(|record| record.rollout.is_at_rest())
    }

    /// The version that is being deployed or watched.
    pub fn rolling_out(&self) -> Option<Label> {
        self.records().find_map(|EnvRecord { rollout, .. }| {
            let watched = || Some(&rollout.watch()?.deploy.as_ref()?.version.label);
            rollout.deploying().or_else(watched).cloned()
        })
    }

    /// How far one version has got. `theirs` is the record of the version that the entry is to run.
    pub fn of_version(&self, followed: &Followed, theirs: &VersionRecord) -> Stage {
        let label = match followed {
            Followed::Upload(label, _) | Followed::Hold(Hold { label, .. }) => label,
            Followed::Revert(at) => return self.of_revert(*at),
            Followed::Release(at) => return self.of_release(*at),
        };
        let entry = &self.entry;
        let desired = self.entry.version_to_run();
        // A swap back may end the watch of the same label on the other side, which is not its verdict.
        let is_swap_back = matches!(followed, Followed::Hold(Hold { side: Some(_), .. }));
        let earlier = |notice: &&Notice| {
            is_swap_back && !matches!(notice.event, Kind::RolloutStarted | Kind::RollbackStarted)
        };
        let own = &self.history[self.history.iter().take_while(earlier).count()..];
        if let Some(ended) = self.ending(own, Some(label)) {
            return ended;
        }
        let is_under_way = |EnvRecord { rollout, versions, .. }: &EnvRecord| {
            rollout.deploying() == Some(label)
                || (rollout.watch().is_some() && versions.runs(label))
        };
        let is_swapping = entry.pair.swap().iter().any(|swap| swap.label.as_ref() == Some(label));
        if is_swapping || self.records().any(is_under_way) {
            return Stage::Open(String::new());
        }
        let waiting = || entry.waiting.iter().chain(self.records().flat_map(|env| &env.waiting));
        let reasons = Vec::from_iter(waiting().map(|waiting| waiting.text.as_str())).join("; ");
        let is_ours = desired.as_ref().is_some_and(|desired| desired.label == *label);
        let reason = desired.as_ref().map(|desired| &desired.reason);
        let (is_desired, overtaken) = match (followed, reason) {
            (Followed::Hold(hold), _) => {
                let stands = entry.hold.as_ref().is_some_and(|it| it.at == hold.at);
                (stands, !stands)
            }
            (Followed::Revert(_) | Followed::Release(_), _) | (_, None) => (false, false),
            (_, Some(Reason::Hold(_))) if !is_ours => return Stage::Ended(Ending::Failed, reasons),
            (Followed::Upload(_, ours), Some(Reason::Upload(at))) => {
                (is_ours && at >= ours, !is_ours && at > ours)
            }
            (Followed::Upload(_, ours), _) => {
                (is_ours, !is_ours && theirs.own.iter().any(|own| own.stamp > *ours))
            }
        };
        // A pin's failure from before the upload is only that the version was missing.
        let unheard = matches!((followed, reason), (Followed::Upload(..), Some(Reason::Pin)))
            && self.records().any(|record| record.reported.has(topic::VERSION));
        let has_failed = self.records().any(|record| record.evidence.bars_version(label));
        let blocked = waiting().any(|waiting| waiting.blocked)
            && self.records().all(|record| record.rollout.is_at_rest());
        if overtaken {
            Stage::Ended(Ending::Superseded, "a newer request took its place".into())
        } else if is_desired && desired.is_some_and(|desired| self.serves(&desired)) {
            Stage::Ended(Ending::Fine, format!("it runs {label}"))
        } else if is_desired && !unheard && (blocked || has_failed) {
            Stage::Ended(Ending::Failed, reasons)
        } else if is_desired && let Some(opens) = waiting().filter_map(|it| it.gated).max() {
            Stage::Gated(opens, reasons)
        } else {
            let concerned = is_desired || entry.due.is_some() || !entry.proven.is_empty();
            Stage::Open(if concerned { reasons } else { String::new() })
        }
    }

    /// How far the hold on a whole release has got that was asked for `at`.
    fn of_release(&self, at: Timestamp) -> Stage {
        let Some(hold) = self.entry.hold.as_ref().filter(|hold| hold.at == at) else {
            return Stage::Ended(Ending::Superseded, "a newer request took its place".into());
        };
        let is_its_failure = |notice: &&Notice| {
            use Kind::*;
            hold.number.is_some()
                && notice.release == hold.number
                && matches!(
                    notice.event,
                    RolloutFailed | RollbackFailed | RolloutUnproven | ChangeRefused
                )
        };
        if let Some(failure) = self.history.iter().find(is_its_failure) {
            return Stage::Ended(Ending::Failed, failure.message.clone());
        }
        if let Some(done) = checks::rollback_before_a_check(self) {
            return done;
        }
        if !self.is_at_rest() {
            return Stage::Open(String::new());
        }
        let is_served = self.entry.version_to_run().is_some_and(|it| self.entry.has_served(&it));
        if let Some(release) = self.entry.releases.serving().filter(|it| hold.is_met_by(&it.parts))
            && is_served
        {
            return Stage::Ended(Ending::Fine, format!("it runs release {}", release.number));
        }
        let waiting =
            || self.entry.waiting.iter().chain(self.records().flat_map(|env| &env.waiting));
        let reasons = Vec::from_iter(waiting().map(|waiting| waiting.text.as_str())).join("; ");
        let is_due = self.entry.due.is_some() || self.records().any(|record| record.due.is_some());
        if hold.refusal.is_some() || (!is_due && waiting().any(|waiting| waiting.blocked)) {
            Stage::Ended(Ending::Failed, reasons)
        } else {
            Stage::Open(reasons)
        }
    }

    /// How far the rollback of settings has got that was asked for `at`.
    fn of_revert(&self, at: Timestamp) -> Stage {
        let of_settings =
            self.history.iter().filter(|notice| notice.change == Some(Subject::Settings));
        let verdict = of_settings.rev().find_map(|notice| match notice.event {
            Kind::RollbackSucceeded => Some((Ending::Fine, notice)),
            Kind::RollbackFailed | Kind::RolloutUnproven | Kind::RolloutFailed => {
                Some((Ending::Failed, notice))
            }
            _ => None,
        });
        let reasons =
            list(self.records().flat_map(|env| &env.waiting).map(|waiting| &waiting.text));
        let is_blocked = |env: &EnvRecord| {
            env.rollout.owes() && env.waiting.as_ref().is_some_and(|waiting| waiting.blocked)
        };
        match verdict {
            _ if let Some(done) = checks::rollback_before_a_check(self) => done,
            Some((ending, notice)) if self.is_at_rest() => {
                Stage::Ended(ending, notice.message.clone())
            }
            _ if self.entry.settings_hold != Some(at) => {
                Stage::Ended(Ending::Superseded, "a newer request took its place".into())
            }
            None if self.is_at_rest() => {
                Stage::Ended(Ending::Fine, "the last change of settings is not in place".into())
            }
            _ if self.records().any(is_blocked) => Stage::Ended(Ending::Failed, reasons),
            _ => Stage::Open(reasons),
        }
    }

    /// How far an entry with these `keys` has got, given the others that are followed with it. `label`
    /// is the first version that was seen rolling out.
    pub fn of_entry(
        &self,
        keys: Option<&Entry>,
        envs: &[&EnvReport],
        label: Option<&Label>,
        company: &Company,
    ) -> Stage {
        let is_after = envs.iter().any(|env| env.waits_for(|it| matches!(it, Wait::After { .. })));
        let earlier = keys.and_then(|keys| keys.after.clone());
        if is_after
            && self.is_at_rest()
            && let Some(stage) = Stage::behind(company.ended, earlier.as_slice())
        {
            return stage;
        }
        let turns =
            envs.iter().flat_map(|env| &env.waiting).filter_map(|reason| match &reason.wait {
                Wait::GroupTurn { member, .. } => Some(member.clone()),
                _ => None,
            });
        if self.is_at_rest()
            && let Some(stage) = Stage::behind(company.ended, &Vec::from_iter(turns))
        {
            return stage;
        }
        let mut sources = keys.iter().flat_map(|keys| keys.source.promoted_from());
        match self.of_plan(envs, label, company) {
            // A promotion may yet follow.
            Stage::Ended(Ending::Fine, _) if sources.any(|it| company.unended.contains(it)) => {
                Stage::Open(String::new())
            }
            stage => stage,
        }
    }

    /// Whether the planner has anything left to do, whatever the change was.
    fn of_plan(&self, envs: &[&EnvReport], label: Option<&Label>, company: &Company) -> Stage {
        let Company { observe_only, uploads, .. } = *company;
        let is_bad = |ended: &Stage| !matches!(ended, Stage::Ended(Ending::Fine, _));
        let ending = |label| self.ending(&self.history, label);
        if let Some(ended) = ending(None).or(ending(label).filter(is_bad)) {
            return ended;
        }
        // An operator's restart is over with its verdict, whatever else waits.
        let mut restarts = self.history.iter().filter(|it| it.change == Some(Subject::Restart));
        if self.entry.restart.is_none()
            && self.is_at_rest()
            && let Some(last) = restarts.rfind(|it| it.event == Kind::RolloutSucceeded)
            && envs.iter().all(|env| env.next.is_none())
        {
            return Stage::Ended(Ending::Fine, last.message.clone());
        }
        let envs = || envs.iter().copied();
        let reasons =
            envs().flat_map(|env| &env.waiting).filter(|reason| reason.wait != Wait::Idle);
        let waits = distinct(reasons.map(|reason| reason.wait.clone()).collect());
        let text = Vec::from_iter(waits.iter().map(Wait::to_string)).join("; ");
        let is_moving = |env: &EnvReport| {
            (env.next.is_some() && !observe_only) || env.waits_for(Wait::is_pending)
        };
        let registering =
            uploads.iter().any(|upload| matches!(upload.1, None | Some(UploadWait::Beanstalk)));
        if !self.is_at_rest() {
            Stage::Open(String::new())
        } else if !envs().any(|env| env.is_troubled() || env.next.is_some())
            && let Some(opens) =
                envs().flat_map(|env| &env.waiting).filter_map(|it| it.wait.opens()).max()
        {
            Stage::Gated(opens, text)
        } else if company.is_of_files && envs().any(|env| env.waits_for(Wait::is_an_operators_stop))
        {
            Stage::Gated(Timestamp::MAX, text)
        } else if registering || envs().any(is_moving) {
            Stage::Open(text)
        } else if envs().any(|env| env.is_troubled() || env.pending) {
            Stage::Ended(Ending::Failed, text)
        } else {
            let colon = if text.is_empty() { "" } else { ": " };
            Stage::Ended(Ending::Fine, format!("nothing is pending{colon}{text}"))
        }
    }

    fn serves(&self, desired @ DesiredVersion { label, .. }: &DesiredVersion) -> bool {
        let single = if let [(_, record)] = self.members.as_slice() { Some(record) } else { None };
        let mut serving =
            self.members.iter().filter(|(name, _)| !self.entry.is_idle(self.members.len(), name));
        self.entry.has_served(desired)
            && serving.any(|(_, record)| record.versions.runs(label))
            && single.is_none_or(|env| env.evidence.of_version(label).is_none())
    }

    /// The published verdict on `label`, or any failure. For a pair only the swap is success.
    fn ending(&self, history: &[Notice], label: Option<&Label>) -> Option<Stage> {
        let about_it = |notice: &&Notice| label.is_none() || notice.label.as_ref() == label;
        let is_by_hand = self.entry.hold.as_ref().is_some_and(|hold| hold.is_rollback);
        history.iter().filter(about_it).find_map(|notice| {
            let is_last_step = self.members.len() == 1 || notice.change == Some(Subject::Swap);
            let ending = match notice.event {
                Kind::RolloutSucceeded if is_last_step && label.is_some() => Ending::Fine,
                Kind::RollbackSucceeded if is_last_step && label.is_some() && is_by_hand => {
                    Ending::Fine
                }
                Kind::RolloutSuperseded if label.is_some() => Ending::Superseded,
                Kind::RolloutFailed | Kind::RolloutUnproven | Kind::RollbackFailed => {
                    Ending::Failed
                }
                _ => return None,
            };
            Some(Stage::Ended(ending, notice.message.clone()))
        })
    }
}
