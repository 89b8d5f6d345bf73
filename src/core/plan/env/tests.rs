//! A table for each of the four steps.

use super::{apply::apply, classify::*, decide::*, sync::sync, verdict::judge};
use crate::{
    model::{EventKind::*, *},
    plan::{fixture::*, input::*, output::Output, settings::*},
};

#[test]
fn an_operation_is_judged_by_its_events_and_then_by_its_label() {
    fn lost(s: &mut Situation, kinds: &[EventKind]) {
        s.intend(deploy("v2", Purpose::Release), kinds);
    }
    fn arrive(s: &mut Situation) {
        s.env().label = Some(label("v2"));
    }
    #[rustfmt::skip]
    let cases: &[(_, Given, _)] = &[
        ("still updating", |s| { s.deploying(&[Deploying]); s.env().status = Status::Updating }, "Open"),
        ("completed, on the label", |s| { s.deploying(&[Deploying, Completed]); arrive(s) }, "Completed"),
        ("an error among its events", |s| { s.deploying(&[Failed, Completed]); arrive(s) }, "Failed"),
        ("Ready, and its events may lag", |s| { s.deploying(&[Deploying]); s.now = minute(-8) }, "Open"),
        ("no final event, on the label", |s| { s.deploying(&[Deploying]); arrive(s) }, "Completed"),
        ("completed, on the old label", |s| s.deploying(&[Deploying, Completed]), "Failed"),
        ("terminated meanwhile", |s| { s.deploying(&[]); s.env().status = Status::Terminated }, "Failed"),
        ("unlisted for a moment", |s| { s.deploying(&[]); s.envs.clear() }, "Open"),
        ("unlisted for an hour", |s| { s.deploying(&[]); s.envs.clear(); s.now = minute(51) }, "Failed"),
        ("a lost reply, and the call may yet arrive", |s| { lost(s, &[]); s.now = minute(-6) }, "Open"),
        ("a lost reply, and no event", |s| lost(s, &[]), "NotTaken"),
        ("a lost reply, and its events", |s| { lost(s, &[Deploying, Completed]); arrive(s) }, "Completed"),
        ("a lost reply, and someone else's settings", |s| lost(s, &[Configuring, Completed]), "NotTaken"),
    ];
    check(cases, |s| {
        s.with(|cx, record| {
            variant(&judge(cx, record, record.rollout.operation().unwrap()).unwrap().verdict)
        })
    });
}

#[test]
fn sync_records_what_has_happened() {
    fn red(s: &mut Situation) {
        s.env().health = Health::Red;
    }
    #[rustfmt::skip]
    let cases: &[(_, Given, _)] = &[
        ("nothing", |_| {}, "[] good: v1"),
        ("an outside deploy", |s| s.env().label = Some(label("v3")), "[OutsideChange] good: v3, v1"),
        ("an outside deploy that is Red", |s| { s.env().label = Some(label("v3")); red(s) }, "[OutsideChange] good: v1"),
        ("an outside deploy that failed", |s| s.record().versions.moving_to = Some(label("v3")), "[] good: v1 mixed: v3"),
        ("a new environment under the name", |s| { s.env().id = "e-new".into(); s.env().label = Some(label("v3")) }, "[] good: v3 retired: v1"),
        ("a deploy that failed", |s| s.deploying(&[Failed]), "[RolloutFailed] good: v1 bad: v2 mixed: v1, v2 back to: v1"),
        ("the same, with no rollback", |s| { s.entry("rollback: false"); s.deploying(&[Failed]) }, "[RolloutFailed] good: v1 bad: v2 mixed: v1, v2"),
        ("a rollback that failed", |s| s.intend(deploy("v3", Purpose::Rollback), &[Deploying, Failed]), "[RollbackStarted, RollbackFailed] good: v1 mixed: v1, v3"),
        ("a deploy that never ends", |s| { s.deploying(&[]); s.env().status = Status::Updating; s.now = minute(51) }, "[RolloutFailed] good: v1"),
        ("a watch that goes on", |s| s.watching(1), "[] good: v1"),
        ("a watch that has passed", |s| s.watching(0), "[RolloutSucceeded] good: v2, v1"),
        ("someone else's update took up the watch", |s| { s.watching(0); s.record().health.busy_since = Some(minute(-2)) }, "[] good: v1"),
        ("Red for a while in a watch", |s| { s.watching(0); s.red_for("shop-prod", 4) }, "[] good: v1"),
        ("Red for the grace", |s| { s.watching(1); s.red_for("shop-prod", 5) }, "[RolloutFailed] good: v1 bad: v2 back to: v1"),
        ("Grey long after a watch", |s| { s.watching(-15); s.env().health = Health::Grey }, "[RolloutUnproven] good: v1"),
        ("an outside deploy during a watch", |s| { s.watching(1); s.env().label = Some(label("v3")) }, "[OutsideChange, RolloutSuperseded] good: v3, v1"),
        ("an outside deploy before the rollback", |s| { s.failed(); s.env().label = Some(label("v3")) }, "[OutsideChange] good: v3, v1 bad: v2"),
    ];
    check(cases, |s| {
        s.with(|cx, record| {
            let events =
                variants(sync(cx, record).unwrap().notices.iter().map(|notice| notice.event));
            let EnvRecord { identity, versions, rollout, .. } = record;
            let parts = [
                ("good", list(&versions.good)),
                ("bad", list(&versions.bad)),
                ("mixed", list(&versions.mixed)),
                ("retired", list(identity.retired.values().flat_map(|old| &old.labels))),
                ("back to", list(rollout.pending_rollback().map(|rollback| &rollback.to))),
            ];
            let parts = parts.iter().filter(|(_, labels)| !labels.is_empty());
            parts.fold(format!("[{events}]"), |all, (name, labels)| {
                format!("{all} {name}: {labels}")
            })
        })
    });
}

fn any_goal(cx: EnvInput) -> Goal {
    Goal { entry: cx.entry.unwrap(), version: None, reach: Reach::All, shut: &[], upkeep: None }
}

/// The states, for a goal of the pinned version.
fn states(cx: EnvInput, record: &mut EnvRecord) -> Vec<EnvState> {
    let entry = cx.entry.unwrap();
    let pinned = if let Source::Pin(label) = &entry.source { Some(pin(label)) } else { None };
    let reach = if cx.living().is_some() { Reach::All } else { Reach::Launch(None) };
    let goal = Goal { entry, version: pinned.as_ref(), reach, shut: &[], upkeep: None };
    let settings = match free(cx, record) {
        Ok(env) => sync_settings(cx, env, goal, record, &mut Output::default()).unwrap(),
        Err(_) => SettingsState::Resting(SettingsSync::Met),
    };
    classify(cx, record, goal, settings).unwrap()
}

fn drifted(s: &mut Situation, policy: &str) {
    s.entry(&format!("version: v2, drift: {policy}"));
    s.record().versions.met = Some(pin("v2"));
}

fn missing(s: &mut Situation) {
    s.entry("version: v2, create: true");
    s.envs.clear();
}

/// A change of `MODE` from `a` to `b` has failed its watch.
fn harmed(s: &mut Situation) {
    s.entry("");
    s.settle();
    s.template("b");
    s.settle();
    let Change::Settings(update) = s.record().rollout.operation().unwrap().change.clone() else {
        panic!("no settings were sent")
    };
    s.reads.settings.insert(prod(), [(mode(), Value::new("b"))].into());
    *s.record() = s.with(|cx, record| {
        remember(cx, record, &update, false).unwrap();
        record.rollout.complete(minute(0));
        record.clone()
    });
    s.red_for("shop-prod", 5);
    *s.record() = s.with(|cx, record| sync(cx, record).map(|_| record.clone()).unwrap());
}

fn purge(s: &mut Situation, name: &str) {
    s.version(name).state = VersionState::Purged;
}

#[test]
fn classify_names_the_state() {
    fn refused(s: &mut Situation) {
        s.template("b");
        s.reads
            .validation
            .insert(prod(), vec![Problem { option: None, message: Message::new("No") }]);
    }
    #[rustfmt::skip]
    let cases: &[(_, Given, _)] = &[
        ("it runs the desired version", |s| s.entry("version: v1"), "UpToDate"),
        ("no version is desired", |s| s.entry(""), "UpToDate"),
        ("another version is desired", |_| {}, "VersionOutdated"),
        ("someone asked for the running version again", |s| { s.entry("version: v1"); s.record().versions.redo = true }, "VersionOutdated"),
        ("the desired version failed here", |s| s.record().versions.refuse(&label("v2")), "VersionFailed"),
        ("it was met, and replaced from outside", |s| drifted(s, "report"), "VersionDrifted"),
        ("the same, and drift is ignored", |s| drifted(s, "ignore"), "VersionLeftAlone"),
        ("both the settings and the version differ", |s| s.template("b"), "SettingsOutdated"),
        ("the settings are refused", refused, "VersionBehindSettings"),
        ("a version that came after they were", |s| { refused(s); s.settle(); s.entry("version: v3") }, "VersionOutdated"),
        ("our operation is under way", |s| s.deploying(&[]), "OutOfReach"),
        ("someone else's is", |s| s.env().status = Status::Updating, "Unavailable"),
        ("a rollback is pending", |s| s.failed(), "VersionFailed, RollbackPending"),
        ("so is a fix", |s| { s.failed(); s.entry("version: v3") }, "VersionOutdated, RollbackPending"),
        ("so are settings, which never overtake it", |s| { s.failed(); s.entry("version: v3"); s.template("b") }, "VersionBehindSettings, RollbackPending"),
        ("a rollback of settings goes before all", harmed, "RevertPending, UpToDate"),
        ("missing, without `create`", |s| s.envs.clear(), "Unlaunchable"),
        ("missing, with `create`", missing, "Launchable"),
        ("missing, and launched once before", |s| { missing(s); s.record().identity.launched = true }, "Unlaunchable"),
    ];
    check(cases, |s| s.with(|cx, record| variants(states(cx, record))));
}

#[test]
fn decide_gives_a_call_or_a_reason_to_wait() {
    #[rustfmt::skip]
    let cases: &[(_, Given, _)] = &[
        ("up to date", |s| s.entry("version: v1"), "Settle"),
        ("a version to deploy", |_| {}, "Start Deploy"),
        ("the same, when only observing", |s| s.observe_only = true, "Gated ObserveOnly"),
        ("a version in the trash", |s| s.version("v2").state = VersionState::Deleted { at: minute(-1), forced: false }, "AwaitVersion Restorable"),
        ("a version being deleted", |s| s.version("v2").state = VersionState::Condemned { until: minute(1), forced: false }, "AwaitVersion Soon"),
        ("a version that is gone", |s| purge(s, "v2"), "AwaitVersion Missing"),
        ("settings to send", |s| s.template("b"), "Start Configure"),
        ("drift to report", |s| drifted(s, "report"), "Wait VersionDrift"),
        ("drift to repair", |s| drifted(s, "repair"), "Start Deploy"),
        ("drift that keeps coming back", |s| { drifted(s, "repair"); s.record().versions.repairs.count = 3 }, "Wait RepairStopped"),
        ("a rollback", |s| s.failed(), "Start Deploy"),
        ("a rollback to a version that is gone", |s| { s.failed(); purge(s, "v1") }, "AbandonRollback"),
        ("a rollback to a version without its bundle", |s| { s.failed(); s.reads.bundles.values_mut().for_each(|there| *there = false) }, "AbandonRollback"),
        ("a rollback of settings", harmed, "Start Revert"),
        ("the same, of a value that someone has changed since", |s| { harmed(s); s.reads.settings.insert(prod(), [(mode(), Value::new("x"))].into()); }, "AbandonRevert"),
        ("a launch", missing, "Start Launch"),
        ("a launch without its application", |s| { missing(s); s.reads.application = Some(false) }, "CreateApplication"),
        ("a launch before the first upload", |s| { missing(s); s.entry("follow: '*', create: true") }, "Nothing"),
        ("busy", |s| s.env().status = Status::Updating, "Wait Busy"),
        ("busy for over an hour", |s| s.record().health.busy_since = Some(minute(-61)), "Wait Overdue"),
    ];
    check(cases, |s| {
        s.with(|cx, record| {
            let mut states = states(cx, record);
            let revert = states.iter().position(|it| matches!(it, EnvState::RevertPending(_)));
            let state = states.remove(revert.unwrap_or(states.len() - 1));
            match decide(cx, record, any_goal(cx), &state).unwrap() {
                Step::Start(_, action) => format!("Start {}", variant(&action)),
                Step::Gated(_, waits) => format!("Gated {}", variants(waits)),
                Step::AwaitVersion(_, supply) => format!("AwaitVersion {supply:?}"),
                Step::Wait(wait) => format!("Wait {}", variant(&wait)),
                step => variant(&step),
            }
        })
    });
}

#[test]
fn apply_records_the_step_and_tells_of_a_condition_once() {
    #[rustfmt::skip]
    let cases: &[(_, Given, _)] = &[
        ("a deploy", |_| {}, "intends v2 from Healthy"),
        ("a deploy onto bad health", |s| s.env().health = Health::Red, "intends v2 from Unhealthy"),
        ("a rollback from harm that we did", |s| { s.failed(); s.env().health = Health::Red }, "intends v1 from Harmed"),
        ("up to date", |s| s.entry("version: v1"), "met v1"),
        ("only observing", |s| s.observe_only = true, "says ChangePlanned"),
        ("the same again", |s| { s.observe_only = true; s.settle() }, ""),
        ("a version that is gone", |s| purge(s, "v2"), "says ChangeRefused"),
        ("the same again", |s| { purge(s, "v2"); s.settle() }, ""),
        ("a version in the trash", |s| s.version("v2").state = VersionState::Deleted { at: minute(-1), forced: false }, "restores v2"),
        ("drift", |s| drifted(s, "report"), "met v2 says DriftDetected"),
        ("an abandoned rollback", |s| { s.failed(); purge(s, "v1") }, "says RollbackFailed"),
        ("no such environment", |s| { s.envs.clear(); s.record().identity.id = None }, "says ChangeRefused"),
    ];
    check(cases, |s| {
        s.with(|cx, record| {
            let (state, mut out) = (states(cx, record).pop().unwrap(), Output::default());
            let step = decide(cx, record, any_goal(cx), &state).unwrap();
            apply(cx, &state, step, record, &mut out);
            let op = record.rollout.operation();
            assert_eq!(op.is_some(), out.action.is_some(), "a call and its intent go together");
            let intent =
                op.map(|op| format!("intends {} from {:?}", op.change.label().unwrap(), op.before));
            let met = record.versions.met.iter().map(|met| format!("met {}", met.label));
            let restores = out.restores.iter().map(|label| format!("restores {label}"));
            let said = out.notices.iter().map(|notice| format!("says {:?}", notice.event));
            Vec::from_iter(intent.into_iter().chain(met).chain(restores).chain(said)).join(" ")
        })
    });
}

#[test]
fn an_answer_is_recorded_only_for_its_own_intent() {
    let accepted = || Answer::Accepted { request: None };
    for (situation, intended, answer, expected) in [
        ("accepted", -10, accepted(), "[RolloutStarted] Accepted"),
        ("the answer to an earlier intent", -20, accepted(), "[] Intended"),
        ("no reply", -10, Answer::Unknown, "[] Intended"),
        ("throttled", -10, Answer::NotNow, "[]"),
        ("not Ready", -10, Answer::NotReady, "[] rebuffed"),
        ("refused", -10, Answer::Refused(Message::new("No")), "[ChangeRefused] bad"),
    ] {
        let mut record =
            Situation::new(|s| s.intend(deploy("v2", Purpose::Release), &[])).record().clone();
        let notices = super::record_answer(
            &mut record,
            minute(intended),
            &answer,
            &Default::default(),
            minute(-9),
        );
        let facts = [
            Some(format!("[{}]", variants(notices.iter().map(|notice| notice.event)))),
            record.rollout.operation().map(|op| variant(&op.call)),
            record.rollout.rebuffs().map(|_| "rebuffed".into()),
            record.versions.bad.first().map(|_| "bad".into()),
        ];
        assert_eq!(Vec::from_iter(facts.into_iter().flatten()).join(" "), expected, "{situation}");
    }
}
