//! Tables for settings, progress and digests. Each other part of the planner has its own.

use super::{fixture::*, progress::*, settings::Digests, *};
use crate::model::*;

#[test]
fn settings_are_compared_with_what_was_last_applied() {
    fn bound(s: &mut Situation, keys: &str) {
        s.entry(keys);
        s.settle();
        s.env().updated = minute(0);
    }
    fn holds(s: &mut Situation, value: &str) {
        s.reads.settings.insert(prod(), [(mode(), Value::new(value))].into());
    }
    const DROP: &str = "settings: {'aws:elasticbeanstalk:application:environment': {MODE: null}}";
    #[rustfmt::skip]
    let cases: &[(_, Given, _)] = &[
        ("it holds the desired value", |s| bound(s, ""), "Held"),
        ("a template edit", |s| { bound(s, ""); s.template("b") }, "Held, sends Template"),
        ("a value of its own at binding", |s| { s.manifest("environments: {shop-prod: {template: web}}"); holds(s, "x") }, "Override"),
        ("the same, with `takeover`", |s| holds(s, "x"), "sends Template"),
        ("a change from outside", |s| { bound(s, ""); holds(s, "x") }, "Drifted"),
        ("the same, with `drift: repair`", |s| { bound(s, "drift: repair"); holds(s, "x") }, "Drifted, sends Repair"),
        ("the same, and a reload", |s| { bound(s, ""); holds(s, "x"); s.record().settings.reload = true }, "Held, sends Manifest"),
        ("ours, and no longer desired", |s| { bound(s, ""); s.entry(DROP) }, "Held, removes Manifest"),
        ("never ours, and not desired", |s| s.entry(DROP), ""),
        ("ours, and now ignored", |s| { bound(s, ""); s.entry("ignore: ['*:MODE']"); s.template("b") }, ""),
    ];
    check(cases, |s| {
        let env = s.plan(&prod()).members.remove(0);
        let status = env.record.settings.applied.values().map(|option| variant(&option.status));
        let verb = |edit: &output::Edit| if edit.value.is_some() { "sends" } else { "removes" };
        list(status.chain(env.out.edits.values().map(|e| format!("{} {:?}", verb(e), e.source))))
    });
}

#[test]
fn an_upload_is_followed_to_its_verdict() {
    fn following(s: &mut Situation, glob: &str) {
        s.entry(&format!("follow: '{glob}'"));
        s.settle();
    }
    #[rustfmt::skip]
    let cases: &[(_, Given, _)] = &[
        ("the controller has yet to see it", |s| following(s, "v1"), "Open"),
        ("it is being deployed", |s| following(s, "v2"), "Open"),
        ("it is being watched", |s| { s.watching(1); following(s, "v2") }, "Open"),
        ("it runs", |s| { s.watching(0); following(s, "v2") }, "Fine"),
        ("it failed", |s| { s.failed(); following(s, "v2") }, "Failed"),
        ("a newer upload went first", |s| following(s, "v*"), "Superseded"),
        ("the entry is suspended", |s| { s.app.suspended = true; following(s, "v2") }, "Failed"),
        ("the entry is held on another", |s| { s.hold("v1"); following(s, "v2") }, "Failed"),
    ];
    check(cases, |s| {
        let (entry, members) = (s.entry_record().clone(), vec![(prod(), s.record().clone())]);
        let upload = Followed::Upload(label("v2"), registered("v2", -20).own.unwrap().stamp);
        match (Trace { entry, members, history: vec![] })
            .of_version(&upload, &VersionRecord::default())
        {
            Stage::Ended(ending, _) => variant(&ending),
            stage => variant(&stage),
        }
    });
}

/// The texts are those that format 1 hashed. A difference would send or read settings again.
#[test]
fn stored_digests_are_made_of_fixed_text() {
    let (salt, mut s) =
        (Salt::new([7; 16]), Situation::new(|s| s.entry("ignore: ['a:*'], drift: repair")));
    let (digests, content) = (Digests(&salt), salt.digest(["content"]));
    let launch = Launch {
        env: prod(),
        platform: Platform::Arn("arn".into()),
        tier: Tier::Worker,
        options: Options::new(),
        tags: [("a".into(), "\"b\"".into()), ("c".into(), "é".into())].into(),
        label: Some(label("v1")),
        cname_prefix: None,
    };
    let text = r#"(Arn("arn"), Worker, Some(Label("v1")), None, {"a": "\"b\"", "c": "é"})"#;
    assert_eq!(digests.of_launch(&launch), salt.digest([salt.digest([""; 0]).as_ref(), text]));

    let layers =
        [("web".into(), LayerMark { digest: content.clone(), revision: "".into(), place: None })]
            .into();
    let origins =
        [(OptionKey::new(SCHEDULED_ACTION, Some("up"), "MinSize"), "settings".into())].into();
    let (record, deferred) = (s.record().settings.clone(), [output::EditSource::Repair]);
    let entry = (&s.manifest.entries[&prod()], minute(0), &deferred[..]);
    let text = format!(
        r#"(2027-01-15T08:00:00Z, Repair, (false, false, false), [Repair], [("web", Digest("{}"))], ["a:*"]){{{}}}"#,
        content.as_ref(),
        r#"OptionKey { namespace: "aws:autoscaling:scheduledaction", resource: Some("up"), name: "MinSize" }: "settings""#,
    );
    let digest = digests.of_comparison(
        entry,
        (&content, &layers),
        &record,
        &output::Output { origins, ..Default::default() },
    );
    assert_eq!(digest, salt.digest([content.as_ref(), &text]));
}
