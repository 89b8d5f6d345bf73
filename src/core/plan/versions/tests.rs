//! Tables for registering, keeping, restoring and deleting a version.

use super::{deletion::*, housekeeping::*, registration::*, restoration::*, retention::Survey};
use crate::{
    model::{VersionState::*, *},
    plan::fixture::*,
};

fn ours(state: VersionState) -> VersionRecord {
    registered("v1", -30).with_state(state)
}

/// Beanstalk's `v1`, created at this minute from a bundle with this key.
fn listed(key: &str, created: i64) -> Option<Version> {
    let (app, label, status) = (App::known("shop"), label("v1"), VersionStatus::Usable);
    let bundle = Some(Location { bucket: "ours".into(), key: key.into() });
    Some(Version { app, label, status, bundle, description: None, created: minute(created) })
}

fn trashed(forced: bool) -> VersionRecord {
    ours(Deleted { at: minute(-5), forced })
}

fn condemned() -> VersionRecord {
    ours(Condemned { until: minute(1), forced: false })
}

#[test]
fn an_upload_claims_its_label() {
    let (key, none) = (&BundleKey::parse("shop/v1.zip").unwrap(), VersionRecord::default);
    for (situation, before, listed, uploaded, expected) in [
        ("a free label", none(), None, 0, "claimed"),
        ("someone else's version", none(), listed("theirs", -9), 0, "Taken"),
        (
            "someone else's, in the trash",
            VersionRecord { own: None, ..trashed(false) },
            None,
            0,
            "Taken",
        ),
        ("the same bytes again", ours(Ready), None, 0, "claimed"),
        ("the same bytes, while they are being deleted", condemned(), None, 0, "Waits"),
        ("the same bytes, after they were deleted", trashed(false), None, 0, "claimed"),
        ("an old upload of bytes that were deleted", trashed(false), None, -40, "Done"),
        ("bytes that failed processing", ours(Failed), None, 0, "Done"),
    ] {
        let time = minute(uploaded);
        let upload =
            &ObjectVersion { key: key.key(), id: "1".into(), time, size: 1, deleted: false };
        let (stamp, copy) =
            (&Stamp::created(time), Location { bucket: "ours".into(), key: key.copy("1") });
        let bundle = Bundle {
            app: &key.app,
            name: key.name(),
            size: 1,
            origin: super::registration::BundleOrigin::Upload(upload),
            stamp,
            author: None,
            copy,
            sha256: "aa".into(),
            description: None,
            warnings: vec![],
        };
        let claim = bundle.claim(&label("v1"), &before, listed, minute(0));
        assert_eq!(
            claim.map_or_else(|end| variant(&end), |_| "claimed".into()),
            expected,
            "{situation}"
        );
    }
}

#[test]
fn only_a_listing_that_is_proof_settles_an_unclear_answer() {
    let (usable, restoring) = (Some(Presence::As(VersionStatus::Usable)), Some(minute(0)));
    for (situation, restored, answer, listed, expected) in [
        ("a lost reply, and nothing listed", None, None, None, None),
        ("a lost reply, and a new version", None, None, listed("v1", 0), usable),
        ("a lost reply, and a deleted one still listed", None, None, listed("v1", -9), None),
        ("it exists, and is ours", None, Some(Creation::Exists), listed("v1", -9), usable),
        (
            "it exists, and is theirs",
            None,
            Some(Creation::Exists),
            listed("theirs", -9),
            Some(Presence::Taken),
        ),
        (
            "no room, after an earlier attempt made it",
            None,
            Some(Creation::QuotaFull),
            listed("v1", -9),
            usable,
        ),
        (
            "no room to restore one still listed",
            restoring,
            Some(Creation::QuotaFull),
            listed("v1", -9),
            Some(Presence::QuotaFull),
        ),
    ] {
        let record = VersionRecord { restored, ..ours(Pending) };
        assert_eq!(
            presence(&record, answer.as_ref(), listed, minute(0), minute(0)),
            expected,
            "{situation}"
        );
    }
}

#[test]
fn a_restore_begins_only_where_it_can_end_well() {
    let paused = VersionRecord { restored: Some(minute(-1)), ..trashed(false) };
    for (situation, before, listed, asked, expected) in [
        ("in the trash", trashed(false), None, false, "marked"),
        ("deleted from outside, and not yet in the trash", ours(Ready), None, false, "unmarked"),
        ("still a version", ours(Ready), listed("v1", -9), true, "Ended(Present)"),
        ("being deleted", condemned(), None, true, "Ended(Busy)"),
        ("being registered", ours(Pending), None, true, "Ended(Busy)"),
        ("deleted by force", trashed(true), None, false, "Ended(Gone)"),
        ("the same, and an operator asks", trashed(true), None, true, "marked"),
        ("out of the trash", ours(Purged), None, true, "Ended(Gone)"),
        ("someone else has the label now", trashed(false), listed("theirs", -1), false, "Yield"),
        ("the quota was full a minute ago", paused, None, false, "Ended(QuotaFull)"),
    ] {
        let found = match begin(&before, listed.as_ref(), asked, minute(0)) {
            Beginning::Create { mark } => if mark.is_some() { "marked" } else { "unmarked" }.into(),
            other => format!("{other:?}"),
        };
        assert_eq!(found, expected, "{situation}");
    }
}

#[test]
fn the_last_look_spares_whatever_may_be_in_use() {
    fn updating(s: &mut Situation, to: &str) {
        (s.env().status, s.env().label) = (Status::Updating, Some(label(to)));
    }
    fn moved(s: &mut Situation) {
        s.env().updated = minute(0);
    }
    #[rustfmt::skip]
    let cases: &[(_, Given, _)] = &[
        ("nothing has moved", |_| {}, ""),
        ("an environment now runs it", |s| s.env().label = Some(label("v3")), "Spared"),
        ("someone else is updating one", |s| updating(s, "v1"), "Postponed"),
        ("we are, between other versions", |s| { s.deploying(&[EventKind::Deploying]); updating(s, "v2") }, ""),
        ("we are, and there is no event to show it", |s| { s.deploying(&[]); updating(s, "v2") }, "Postponed"),
        ("we are, away from it", |s| { s.deploying(&[EventKind::Deploying]); updating(s, "v2"); s.record().versions.running = Some(label("v3")) }, "Spared"),
        ("we are, just after a failure", |s| { s.deploying(&[EventKind::Failed, EventKind::Deploying]); updating(s, "v2") }, "Postponed"),
        ("an update of something else has ended", moved, ""),
        ("a deploy of it has failed", |s| { moved(s); s.record().versions.mixed.insert(label("v3")); }, "Spared"),
    ];
    check(cases, |s| {
        let (victim, envs) = (&label("v3"), [s.env().clone()]);
        let (record, events) =
            (s.record().clone(), s.reads.events.values().next().cloned().unwrap_or_default());
        variants(match doubts(victim, &[environment("shop-prod")], &envs) {
            Ok(moved) => moved.iter().find_map(|env| reprieve(victim, env, &record, &events, &[])),
            Err(spared) => Some(spared),
        })
    });
}

#[test]
fn retention_deletes_only_what_nothing_needs() {
    fn rules(s: &mut Situation, entry: &str, more: &str) {
        let rules = format!("retention: {{keep_days: 0, keep_per_environment: 1, {more}}}");
        s.manifest(&format!("environments: {{shop-prod: {{{entry}}}}}\n{rules}"));
    }
    fn strict(s: &mut Situation) {
        rules(s, "", "keep_last: 0");
    }
    fn follow_past_a_rejection(s: &mut Situation) {
        rules(s, "follow: '*'", "keep_last: 0");
        s.app.rejected.insert(label("v3"), Signature { at: minute(0), author: Author::default() });
    }
    #[rustfmt::skip]
    let cases: &[(_, Given, _)] = &[
        ("no rules", |s| s.entry(""), ""),
        ("all but what runs", strict, "v3, v2"),
        ("the newest stays", |s| rules(s, "", "keep_last: 1"), "v2"),
        ("a pattern in `keep`", |s| rules(s, "", "keep_last: 0, keep: [v2]"), "v3"),
        ("a pin", |s| rules(s, "version: v2", "keep_last: 0"), "v3"),
        ("what `follow` would choose", |s| rules(s, "follow: '*'", "keep_last: 0"), "v2"),
        ("and its stand-in, while it is rejected", follow_past_a_rejection, ""),
        ("a deploy under way", |s| { strict(s); s.deploying(&[]) }, "v3"),
        ("the last good version", |s| { strict(s); s.record().versions.good.push(label("v3")) }, "v2"),
        ("left on instances", |s| { strict(s); s.record().versions.mixed.insert(label("v2")); }, "v3"),
        ("its environment is missing from the listing", |s| { strict(s); s.envs.clear() }, "v3, v2"),
        ("someone else's, without `adopt`", |s| { strict(s); s.version("v2").own = None }, "v3"),
    ];
    check(cases, |s| {
        let survey = survey(s);
        list(survey.decide().iter().filter(|one| one.delete).map(|one| &one.label))
    });
}

/// A survey in which Beanstalk lists each version that is not deleted.
fn survey(s: &Situation) -> Survey {
    let all = || s.reads.records.clone().into_iter();
    let version = |label: Label| {
        (label.clone(), Version { label: label.clone(), ..listed(&label, -60).unwrap() })
    };
    Survey {
        rejected: s.app.rejected.clone(),
        now: s.now,
        manifest: Some(s.manifest.clone().into()),
        records: all()
            .map(|(label, value)| (label, Stored { value, ..Stored::default() }))
            .collect(),
        ledger: s.records.clone(),
        versions: all()
            .filter(|(_, it)| !it.is_deleted())
            .map(|(label, _)| version(label))
            .collect(),
        envs: s.envs.values().cloned().collect(),
        instances: Vec::new(),
    }
}

#[test]
fn housekeeping_purges_only_what_has_had_its_time() {
    /// `v3` went into the trash this many hours ago, where a day is allowed.
    fn trash(s: &mut Situation, hours: i64) {
        s.manifest("environments: {shop-prod: {}}\nretention: {trash_days: 1}");
        s.version("v3").state = Deleted { at: minute(-60 * hours), forced: false };
    }
    #[rustfmt::skip]
    let cases: &[(_, Given, _)] = &[
        ("all is in order", |_| {}, ""),
        ("in the trash for an hour", |s| trash(s, 1), ""),
        ("in the trash for its day", |s| trash(s, 24), "Purge"),
        ("the same, without `retention`", |s| { trash(s, 24); s.entry("") }, ""),
        ("the same, and instances may run it", |s| { trash(s, 24); s.record().versions.mixed.insert(label("v3")); }, ""),
        ("the same, during an update", |s| { trash(s, 24); s.env().status = Status::Updating }, ""),
        ("the same, and only an event shows the update", |s| { trash(s, 24); s.deploying(&[EventKind::Deploying]) }, ""),
        ("the same, and that update has ended", |s| { trash(s, 24); s.deploying(&[EventKind::Completed]) }, "Purge"),
        ("an adopted version has had its day", |s| { trash(s, 24); s.version("v3").own = None }, "ForgetVersion"),
        ("a deletion is under way", |s| s.version("v3").state = Condemned { until: minute(1), forced: false }, ""),
        ("a crash left its mark", |s| s.version("v3").state = Condemned { until: minute(-1), forced: false }, "Settle"),
        ("a crash left a claim", |s| s.version("v3").state = Pending, "Settle"),
        ("an environment that is long gone", |s| s.record_of("shop-old").identity.gone = Some(minute(-70_000)), "ForgetEnvironment"),
        ("one that can still be rebuilt", |s| s.record_of("shop-old").identity.gone = Some(minute(-60)), ""),
    ];
    check(cases, |s| {
        let (app, (objects, uploads, named)) = (&App::known("shop"), &Default::default());
        let events = &Vec::from_iter(s.reads.events.values().cloned());
        variants(tasks(&survey(s), &Inventory { app, at: s.now, objects, uploads, named, events }))
    });
}
