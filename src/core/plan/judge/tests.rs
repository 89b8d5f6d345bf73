//! Tables for the verdict on an operation and on a watch, and for what each leaves on record.

use jiff::SignedDuration;

use super::{HealthAssessment, judge, verdict::judge_operation};
use crate::{
    model::{EventKind::*, *},
    plan::fixture::*,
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
            variant(
                &judge_operation(cx, record, record.rollout.operation().unwrap()).unwrap().verdict,
            )
        })
    });
}

#[test]
fn the_record_follows_what_has_happened() {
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
        ("settings that fail their watch", |s| { s.reconfigured(); s.red_for("shop-prod", 5) }, "[RolloutFailed] good: v1 bad: Content, Template back to: Settings"),
        ("the same, where only versions go back", |s| { s.reconfigured(); s.entry("rollback: version"); s.red_for("shop-prod", 5) }, "[RolloutFailed] good: v1 bad: Content, Template"),
        ("a failure, and then the entry is deleted", |s| { s.failed(); s.manifest("environments: {}") }, "[] good: v1 bad: v2 back to: v1"),
        ("an outside deploy before the rollback", |s| { s.failed(); s.env().label = Some(label("v3")) }, "[OutsideChange] good: v3, v1 bad: v2"),
    ];
    check(cases, |s| {
        s.with(|cx, record| {
            let events =
                variants(judge(cx, record).unwrap().notices.iter().map(|notice| notice.event));
            let EnvRecord { identity, versions, rollout, evidence, .. } = record;
            let bad = evidence.iter().filter(|evidence| evidence.finding != Finding::RanWell);
            let bad = bad.map(|evidence| match &evidence.part {
                Part::Version(label) => label.to_string(),
                part => variant(part),
            });
            let steps = rollout.steps_back().iter().map(|step| match step {
                StepBack::Version { to, .. } => to.to_string(),
                step => variant(step),
            });
            let parts = [
                ("good", list(&versions.good)),
                ("bad", list(bad)),
                ("mixed", list(&versions.mixed)),
                ("retired", list(identity.retired.values().flat_map(|old| &old.labels))),
                ("back to", list(steps)),
            ];
            let parts = parts.iter().filter(|(_, labels)| !labels.is_empty());
            parts.fold(format!("[{events}]"), |all, (name, labels)| {
                format!("{all} {name}: {labels}")
            })
        })
    });
}

#[test]
fn health_gives_a_watch_its_verdict() {
    use {
        Baseline::*,
        Health::*,
        Status::{Ready, Terminating, Updating},
    };
    for (situation, status, colour, before, bad_minutes, minutes_past_its_end, expected) in [
        ("healthy so far", Ready, Green, Healthy, None, -1, "Open"),
        ("healthy to the end", Ready, Yellow, Healthy, None, 0, "Passed"),
        ("newly Red", Ready, Red, Healthy, Some(0), 0, "Open"),
        ("Red for the grace", Ready, Red, Healthy, Some(5), -1, "Failed"),
        ("just over a short spell", Ready, Green, Healthy, Some(4), 0, "Open"),
        ("just over spells that add up", Ready, Green, Healthy, Some(5), 0, "Failed"),
        ("Red during someone else's update", Updating, Red, Healthy, Some(5), 0, "Open"),
        ("Red from our last change, with time to mend", Ready, Red, Harmed, Some(5), -1, "Open"),
        ("Red from our last change, within the grace", Ready, Red, Harmed, Some(4), 0, "Open"),
        ("Red from our last change, to the end", Ready, Red, Harmed, Some(5), 0, "Failed"),
        ("Red before we touched it", Ready, Red, Unhealthy, Some(5), 0, "Unproven"),
        ("Grey for a while", Ready, Grey, Healthy, None, 14, "Open"),
        ("Grey for too long", Ready, Grey, Healthy, None, 15, "Unproven"),
        ("never Ready again", Updating, Green, Healthy, None, 61, "Unproven"),
        ("terminated", Terminating, Red, Healthy, Some(5), -1, "Unproven"),
    ] {
        let (now, mut record) = (minute(minutes_past_its_end), EnvRecord::default());
        if let Some(minutes) = bad_minutes {
            record.health.count(now - SignedDuration::from_mins(minutes), true);
            record.health.count(now, true);
            record.health.count(now, colour == Red);
        }
        let env = Environment { status, health: colour, ..environment("shop-prod") };
        let look = HealthAssessment::of(Some(&env), &record);
        let verdict = look.verdict((&record.health, &Default::default()), now, minute(0), before);
        assert_eq!(variant(&verdict), expected, "{situation}");
    }
}

#[test]
fn a_spell_fails_a_watch_that_has_no_grace() {
    let (now, mut record) = (minute(0), EnvRecord::default());
    record.health.policy.grace = SignedDuration::ZERO;
    record.health.count(now, true);
    record.health.count(now, false);
    let look = HealthAssessment::of(Some(&environment("shop-prod")), &record);
    let verdict = look.verdict((&record.health, &Default::default()), now, now, Baseline::Healthy);
    assert_eq!(format!("{verdict:?}"), r#"Failed("its health was bad for a moment")"#);
}

#[test]
fn a_spell_that_ended_unseen_counts_for_half_a_tick() {
    let mut health = HealthRecord::default();
    health.count(minute(0), true);
    health.count(minute(30), false);
    assert_eq!(health.spells.total, Some(TICK / 2));
}

#[test]
fn an_updates_limit_follows_the_settings() {
    const POLICY: &str = "elasticbeanstalk:command DeploymentPolicy";
    const ROLLING: &str = "autoscaling:updatepolicy:rollingupdate";
    let canary = "elasticbeanstalk:trafficsplitting EvaluationTime 600";
    let by_ones = "autoscaling:asg MaxSize 20,elasticbeanstalk:command BatchSize 5";
    for (situation, options, minutes) in [
        ("the defaults", format!("{POLICY} AllAtOnce"), 60),
        ("the longest canary", format!("{POLICY} TrafficSplitting,{canary}"), 650),
        ("a canary's time under another policy", format!("{POLICY} Immutable,{canary}"), 60),
        ("twenty batches", format!("{POLICY} Rolling,{by_ones}"), 230),
        (
            "slow replacement",
            format!("{ROLLING} RollingUpdateEnabled true,{ROLLING} PauseTime PT1H"),
            270,
        ),
        ("nonsense", format!("{POLICY} Rolling,elasticbeanstalk:command BatchSize 0"), 70),
    ] {
        let option = |text: &str| {
            let [namespace, name, value] = Vec::from_iter(text.split(' '))[..] else { panic!() };
            (OptionKey::new(format!("aws:{namespace}").as_str(), None, name), Value::new(value))
        };
        let limit = super::limit::update_limit(&options.split(',').map(option).collect());
        assert_eq!(limit.as_mins(), minutes, "{situation}");
    }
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
            record.evidence.has_failed_version().then(|| "bad".into()),
        ];
        assert_eq!(Vec::from_iter(facts.into_iter().flatten()).join(" "), expected, "{situation}");
    }
}
