//! Tables for where a rollback leads, and for which stop `resume` ends.

use super::{OperatorCommand::*, *};
use crate::{model::list, plan::fixture::*};

/// Gives a command a minute later, and stores what it changes. Returns any refusal.
fn give(s: &mut Situation, command: OperatorCommand) -> Option<String> {
    s.now += jiff::SignedDuration::from_mins(1);
    let mut to =
        Subject { entry: s.entry_record().clone(), members: vec![(prod(), s.record().clone())] };
    let versions = s.reads.records.iter();
    let is_there = |record: &VersionRecord| record.state == VersionState::Ready;
    let at = Setting {
        now: s.now,
        author: &Default::default(),
        app: &App::known("shop"),
        whole: &s.app,
        manifest: Some(&s.manifest),
        is_of_group: false,
        is_broken: false,
        name: &prod(),
        entry: s.manifest.entries.get(&prod()),
        formers: &Default::default(),
        deployable: &versions.map(|(label, record)| (label.clone(), is_there(record))).collect(),
    };
    if let Err(refusal) = apply(&command, &at, &mut to) {
        return Some(variant(&refusal));
    }
    (*s.entry_record(), *s.record()) = (to.entry, to.members.remove(0).1);
    None
}

/// What a command leaves held and withdrawn, or its refusal.
fn held_after(s: &mut Situation, command: OperatorCommand) -> String {
    give(s, command).unwrap_or_else(|| {
        let held = s.entry_record().hold.as_ref().unwrap().label.to_string();
        let evidence = s.record().evidence.iter().filter(|it| it.finding == Finding::Withdrawn);
        let withdrawn = evidence.map(|evidence| match &evidence.part {
            Part::Version(label) => format!("not {label}"),
            part => variant(part),
        });
        list([held].into_iter().chain(withdrawn))
    })
}

fn purge(s: &mut Situation, name: &str) {
    s.version(name).state = VersionState::Purged;
}

#[test]
fn a_rollback_finds_the_version_to_go_back_to() {
    fn ran(s: &mut Situation, labels: &[&str]) {
        s.record().versions.good = labels.iter().map(|text| label(text)).collect();
        s.record().versions.running = Some(label(labels[0]));
    }
    fn gone_back(s: &mut Situation) {
        ran(s, &["v2", "v1"]);
        s.find("shop-prod", "v3", Finding::Failed);
        s.entry_record().desired = Some(pin("v3"));
    }
    #[rustfmt::skip]
    let cases: &[(_, Given, _)] = &[
        ("only one version has run", |_| {}, "NothingEarlier"),
        ("the one before", |s| ran(s, &["v3", "v2", "v1"]), "v2, not v3"),
        ("past one that has failed since", |s| { ran(s, &["v3", "v2", "v1"]); s.find("shop-prod", "v2", Finding::Failed) }, "v1, not v3"),
        ("past one that is gone", |s| { ran(s, &["v3", "v2", "v1"]); purge(s, "v2") }, "v1, not v3"),
        ("every earlier one is gone", |s| { ran(s, &["v2", "v1"]); purge(s, "v1") }, "NoVersion"),
        ("a second rollback goes further", |s| { ran(s, &["v3", "v2", "v1"]); give(s, Rollback); ran(s, &["v2", "v3", "v1"]) }, "v1, not v3, not v2"),
        ("during a deploy", |s| s.deploying(&[]), "v1, not v2"),
        ("instances are mixed", |s| _ = s.record().versions.mixed.insert(label("v2")), "v1"),
        ("it has gone back by itself", gone_back, "v2"),
        ("and a second goes further", |s| { gone_back(s); give(s, Rollback); }, "v1, not v2"),
    ];
    check(cases, |s| held_after(s, Rollback));
}

#[test]
fn a_release_comes_back_whole_or_not_at_all() {
    /// Release 1 is `v1`, and release 2 is `v2`, which runs.
    fn released(s: &mut Situation) {
        s.entry("version: v1");
        s.settle();
        s.entry("version: v2");
        s.runs("shop-prod", "v2", -1);
        s.settle();
    }
    #[rustfmt::skip]
    let cases: &[(_, Given, _)] = &[
        ("it is on record", released, "v1, not v2"),
        ("it is not", |_| {}, "NoRelease"),
        ("its version is gone", |s| { released(s); purge(s, "v1") }, "NotWhole"),
        ("its settings were never known", |s| { s.app.suspended = true; released(s) }, "NotWhole"),
    ];
    check(cases, |s| held_after(s, RollbackTo(1)));
}

#[test]
fn resume_ends_one_stop() {
    let (hold, freeze) = (Deploy(label("v1")), Freeze(crate::model::Freeze { until: None }));
    for (commands, left) in [
        (vec![&hold], ""),
        (vec![&freeze], ""),
        (vec![&freeze, &hold], "frozen"),
        (vec![&hold, &freeze], "frozen"),
        (vec![&freeze, &Suspend], "frozen"),
        (vec![&Suspend, &hold], "suspended"),
        (vec![&hold, &Suspend], "held"),
        (vec![&freeze, &Suspend, &hold, &Resume], "frozen"),
    ] {
        let mut s = Situation::new(|_| {});
        for command in commands.iter().copied().chain([&Resume]) {
            assert_eq!(give(&mut s, command.clone()), None);
        }
        let entry = s.entry_record();
        let stops = [
            entry.is_held().then_some("held"),
            entry.suspended.then_some("suspended"),
            entry.freeze.map(|_| "frozen"),
        ];
        assert_eq!(list(stops.into_iter().flatten()), left, "{commands:?}");
    }
}
