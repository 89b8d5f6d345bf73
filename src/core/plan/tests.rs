//! Tables for health, the gates, an entry's version, a pair, settings, commands, progress and digests.

use jiff::SignedDuration;

use super::{
    command::OperatorCommand, fixture::*, health::HealthAssessment, progress::*, settings::Digests,
    *,
};
use crate::model::*;

/// The calls and the waits of `shop-prod`'s plan.
fn outline(s: &mut Situation) -> String {
    let plan = s.plan(&prod());
    let calls = plan.actions.iter().map(|action| match action {
        Action::Deploy { env, label, .. } => format!("deploy {label} to {env}"),
        Action::Configure { env, .. } => format!("configure {env}"),
        Action::Upkeep { task, .. } => messages::describe_task(task),
        Action::Swap { to, .. } => format!("swap to {to}"),
        other => variant(other),
    });
    let waits = plan.waits.iter().chain(plan.members.iter().flat_map(|env| &env.out.waits));
    list(calls.chain(waits.filter(|wait| !matches!(wait, Wait::InFlight { .. })).map(variant)))
}

#[test]
fn health_gives_a_watch_its_verdict() {
    use {Baseline::*, Health::*, Status::*};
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

/// `shop-prod` and `shop-early` share the template, and both have taken it.
fn two(s: &mut Situation, keys: &str) {
    s.add("shop-early");
    s.manifest(&format!(
        "environments: {{shop-early: {{template: web}}, shop-prod: {{template: web, {keys}}}}}"
    ));
    s.now = minute(-50);
    s.settle();
    s.now = minute(0);
}

#[test]
fn gates_keep_a_change_back() {
    fn edit(s: &mut Situation, keys: &str) {
        two(s, keys);
        s.template("b");
    }
    /// `shop-early` holds the edit already, and is found to at this minute.
    fn taken(s: &mut Situation, at: i64) {
        edit(s, "after: shop-early, soak: 10m");
        let early = EnvName::known("shop-early");
        s.reads.settings.insert(early.clone(), [(mode(), Value::new("b"))].into());
        s.now = minute(at);
        *s.record_of("shop-early") = s.plan(&early).members.remove(0).record;
        s.now = minute(0);
    }
    fn stop(s: &mut Situation) {
        taken(s, -20);
        let content = s.record_of("shop-early").settings.layers["web"].digest.clone();
        s.records.counters.stops.insert(EnvName::known("shop-early"), vec![content]);
    }
    const CLOSED: &str = "version: v2, windows: [{allow: '0 0 1 6 *', for: 1h}]";
    /// An earlier content of the template did harm on `shop-early`.
    fn suspect(s: &mut Situation) {
        edit(s, "");
        s.records.counters.stops.insert(EnvName::known("shop-early"), vec![Digest::suspect("web")]);
    }
    fn proven(s: &mut Situation) {
        taken(s, -20);
        let proof = s.record_of("shop-early").settings.layers["web"].digest.proof();
        let marks = vec![Digest::suspect("web"), proof];
        s.records.counters.stops.insert(EnvName::known("shop-early"), marks);
    }
    fn harmed(s: &mut Situation) {
        edit(s, "after: shop-early");
        s.record().settings.suspects.insert("web".into());
        s.env().health = Health::Red;
    }
    fn hold(s: &mut Situation) {
        s.entry_record().hold =
            Some(Hold { label: label("v3"), at: minute(0), side: None, left: vec![] });
    }
    #[rustfmt::skip]
    let cases: &[(_, Given, _)] = &[
        ("none is shut", |_| {}, "deploy v2 to shop-prod"),
        ("suspended in the manifest", |s| s.entry("version: v2, suspend: true"), "Suspended"),
        ("suspended by an operator", |s| s.entry_record().suspended = true, "Suspended"),
        ("the application is suspended", |s| s.app.suspended = true, "Suspended"),
        ("a hold passes a suspension", |s| { s.app.suspended = true; hold(s) }, "deploy v3 to shop-prod, Held"),
        ("only observing", |s| s.observe_only = true, "ObserveOnly"),
        ("frozen", |s| s.entry_record().freeze = Some(Freeze { until: None }), "Frozen"),
        ("the application is frozen", |s| s.app.freeze = Some(Freeze { until: Some(minute(1)) }), "Frozen"),
        ("a freeze that has ended", |s| s.app.freeze = Some(Freeze { until: Some(minute(0)) }), "deploy v2 to shop-prod"),
        ("outside its window", |s| s.entry(CLOSED), "Window"),
        ("every change needs approval", |s| s.entry("version: v2, approval: always"), "Unapproved"),
        ("an approval of another change", |s| { s.entry("version: v2, approval: always"); s.entry_record().approved_change = Some("other".into()) }, "Unapproved"),
        ("settings wait at all three", |s| { edit(s, "approval: always, windows: [{deny: '* * * * *', for: 1h}]"); s.app.freeze = Some(Freeze { until: None }) }, "Unapproved, Frozen, Window"),
        ("a rollback passes them", |s| { s.entry(&format!("{CLOSED}, approval: always")); s.app.freeze = Some(Freeze { until: None }); s.failed() }, "deploy v1 to shop-prod, VersionFailed"),
        ("and so does a hold", |s| { s.entry(CLOSED); hold(s) }, "deploy v3 to shop-prod, Held"),
        ("an edit with a free turn", |s| edit(s, ""), "configure shop-prod"),
        ("every turn is taken", |s| { edit(s, ""); s.records.counters.taking = s.manifest.max_parallel as u64 }, "Turn"),
        ("a first binding takes no turn", |s| { s.template("b"); s.records.counters.taking = 99 }, "configure shop-prod"),
        ("the earlier entry has yet to take it", |s| edit(s, "after: shop-early"), "After"),
        ("it is soaking there", |s| taken(s, -5), "Soaking"),
        ("it has soaked there", |s| taken(s, -20), "configure shop-prod"),
        ("the earlier entry has turned Red", |s| { taken(s, -20); s.envs.get_mut("shop-early").unwrap().health = Health::Red }, "After"),
        ("it failed there", stop, "WaveStopped"),
        ("the template's last change did harm elsewhere", suspect, "NoProof"),
        ("this content has run well since", proven, "configure shop-prod"),
        ("the harm is here, so a fix passes the earlier entry", harmed, "configure shop-prod"),
        ("an operator holds the settings", |s| s.entry_record().settings_hold = Some(minute(0)), "SettingsHeld"),
        ("a reload passes all of those", |s| { stop(s); s.record().settings.reload = true }, "configure shop-prod"),
    ];
    check(cases, outline);
}

#[test]
fn an_entry_chooses_its_version() {
    /// `shop-early` has run `v2` since this minute.
    fn source(s: &mut Situation, keys: &str, since: i64) {
        two(s, "");
        s.manifest(&format!("environments: {{shop-early: {{}}, shop-prod: {{promote: shop-early, soak: 10m, {keys}}}}}"));
        s.envs.get_mut("shop-early").unwrap().label = Some(label("v2"));
        let versions = &mut s.record_of("shop-early").versions;
        (versions.running, versions.since) = (Some(label("v2")), minute(since));
    }
    #[rustfmt::skip]
    let cases: &[(_, Given, _)] = &[
        ("the newest upload", |s| s.entry("follow: '*'"), "deploy v3 to shop-prod"),
        ("the newest that matches", |s| s.entry("follow: 'v[12]'"), "deploy v2 to shop-prod"),
        ("a restored version is no new upload", |s| { s.entry("follow: '*'"); s.version("v3").restored = Some(minute(0)) }, "deploy v2 to shop-prod"),
        ("nothing matches", |s| s.entry("follow: 'x*'"), "NoUpload"),
        ("a promotion that is soaking", |s| source(s, "", -5), "Soaking"),
        ("one that has soaked", |s| source(s, "", -10), "deploy v2 to shop-prod"),
        ("its source is Red", |s| { source(s, "", -10); s.envs.get_mut("shop-early").unwrap().health = Health::Red }, "Unproven"),
        ("it needs approval", |s| source(s, "approval: manual", -10), "Approval"),
        ("it has that", |s| { source(s, "approval: manual", -10); s.entry_record().approved = vec![label("v2")] }, "deploy v2 to shop-prod"),
        ("something newer runs here", |s| { source(s, "", -10); s.env().label = Some(label("v3")) }, "Backwards"),
    ];
    check(cases, outline);
}

#[test]
fn upkeep_goes_alone_when_all_else_is_at_rest() {
    const UPDATE: &str = "the platform update from 4.7.0 to 4.7.1";
    fn keeping(s: &mut Situation, keys: &str) {
        s.entry(&format!("version: v1, {keys}"));
    }
    fn current(s: &mut Situation) {
        keeping(s, "platform: recommended");
    }
    fn rotated(s: &mut Situation, at: i64) {
        keeping(s, "restart_on_rotation: true");
        s.entry_record().rotations.get_or_insert_default().add(&Digest::default(), minute(at));
    }
    #[rustfmt::skip]
    let cases: &[(_, Given, _)] = &[
        ("without the key", |s| keeping(s, ""), ""),
        ("a newer version is recommended", current, UPDATE),
        ("a version goes first", |s| s.entry("version: v2, platform: recommended"), "deploy v2 to shop-prod"),
        ("and its watch", |s| { s.entry("version: v2, platform: recommended"); s.watching(1) }, "Watching"),
        ("a managed update went further", |s| { current(s); s.env().platform = vec![Platform::Arn(platform("4.10.0").as_str().into())] }, ""),
        ("an older version is pinned", |s| keeping(s, "platform: 4.6.0"), "the platform update from 4.7.0 to 4.6.0"),
        ("a version of another branch is", |s| keeping(s, "platform: 6.1.0"), "PlatformRefused"),
        ("it is unhealthy", |s| { current(s); s.env().health = Health::Red }, "Unwell"),
        ("every turn is taken", |s| { current(s); s.records.counters.taking = 1 }, "Turn"),
        ("it is frozen", |s| { current(s); s.app.freeze = Some(Freeze { until: None }) }, "Frozen"),
        ("it failed here", |s| { current(s); s.record().upkeep.failed = vec![platform("4.7.1")] }, "PlatformFailed"),
        ("it failed elsewhere", |s| { current(s); s.records.counters.stops.insert(EnvName::known("other"), vec![Digest::upkeep_stop(platform("4.7.1").as_str())]); }, "UpkeepStopped"),
        ("a secret has just been rotated", |s| rotated(s, -1), "Rotating"),
        ("the burst is over", |s| rotated(s, -2), "the restart"),
        ("a deploy has fetched it since", |s| { rotated(s, -5); s.record().upkeep.refreshed = minute(-4) }, ""),
        ("an operator's restart passes a freeze and needs no turn", |s| { keeping(s, ""); s.entry_record().restart = Some(minute(0)); s.app.freeze = Some(Freeze { until: None }); s.records.counters.taking = 1 }, "the restart"),
    ];
    check(cases, outline);
}

#[test]
fn a_pair_changes_by_way_of_its_idle_side() {
    const PAIR: &str = "environments: {shop-prod: {pair: [shop-blue, shop-green], cname_prefix: shop-blue, version: v2}}";
    /// Blue is live, both run `v1`, and the pair is pinned to `v2`.
    fn pair(s: &mut Situation) {
        s.add("shop-blue");
        s.add("shop-green");
        s.manifest(PAIR);
    }
    fn green(s: &mut Situation) -> &mut Environment {
        s.envs.get_mut("shop-green").unwrap()
    }
    fn prepared(s: &mut Situation) {
        pair(s);
        (green(s).label, s.record_of("shop-green").versions.running) =
            (Some(label("v2")), Some(label("v2")));
    }
    fn swapped(s: &mut Situation) {
        prepared(s);
        s.settle();
        green(s).cname = s.envs.get_mut("shop-blue").unwrap().cname.take();
    }
    #[rustfmt::skip]
    let cases: &[(_, Given, _)] = &[
        ("a new version", pair, "deploy v2 to shop-green, IdleNotReady"),
        ("the idle side has proven it", prepared, "swap to shop-green"),
        ("it has only just arrived there", |s| { prepared(s); s.record_of("shop-green").versions.since = minute(-1) }, "Watching"),
        ("the idle side has just turned Red", |s| { prepared(s); s.red_for("shop-green", 0) }, "Watching"),
        ("the idle side stays Red", |s| { prepared(s); s.red_for("shop-green", 5) }, "IdleUnhealthy"),
        ("the swap is under way", |s| { prepared(s); s.settle() }, ""),
        ("the swap has landed", swapped, "Watching, Idle"),
        ("the new live side turns Red", |s| { swapped(s); s.red_for("shop-green", 0) }, "Watching, Idle"),
        ("it stays Red", |s| { swapped(s); s.settle(); s.red_for("shop-green", 5) }, "swap to shop-blue"),
        ("both sides are Red", |s| { swapped(s); s.settle(); s.red_for("shop-green", 5); s.red_for("shop-blue", 5) }, "VersionFailed, Idle, VersionFailed"),
        ("a new version, while the old side drains", |s| { swapped(s); s.settle(); s.entry_record().pair.swap = None; s.manifest(&PAIR.replace("v2", "v3")) }, "IdleNotReady, Draining"),
        ("neither holds the prefix", |s| { pair(s); s.envs.values_mut().for_each(|env| env.cname = None) }, "NoLiveSide"),
    ];
    check(cases, outline);
}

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
fn a_rollback_command_finds_the_version_to_go_back_to() {
    fn ran(s: &mut Situation, labels: &[&str]) {
        s.record().versions.good = labels.iter().map(|text| label(text)).collect();
        s.record().versions.running = Some(label(labels[0]));
    }
    fn roll_back(s: &mut Situation) -> String {
        let (mut members, now) = ([(prod(), s.record().clone())], s.now);
        let outcome =
            command::apply(&OperatorCommand::Rollback, s.entry_record(), &mut members, now);
        outcome.map_or_else(
            |no| variant(&no),
            |_| list(OperatorCommand::Rollback.label(s.entry_record())),
        )
    }
    #[rustfmt::skip]
    let cases: &[(_, Given, _)] = &[
        ("only one version has run", |_| {}, "NothingEarlier"),
        ("the one before", |s| ran(s, &["v3", "v2", "v1"]), "v2"),
        ("past one that has failed since", |s| { ran(s, &["v3", "v2", "v1"]); s.record().versions.refuse(&label("v2")) }, "v1"),
        ("a second rollback goes further", |s| { ran(s, &["v3", "v2", "v1"]); roll_back(s); ran(s, &["v2", "v3", "v1"]) }, "v1"),
        ("during a deploy", |s| s.deploying(&[]), "v1"),
        ("instances are mixed", |s| _ = s.record().versions.mixed.insert(label("v2")), "v1"),
    ];
    check(cases, roll_back);
}

#[test]
fn an_upload_is_followed_to_its_verdict() {
    fn following(s: &mut Situation, glob: &str) {
        s.entry(&format!("follow: '{glob}'"));
        s.settle();
    }
    fn hold(s: &mut Situation) {
        s.entry_record().hold =
            Some(Hold { label: label("v1"), at: minute(0), side: None, left: vec![] });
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
        ("the entry is held on another", |s| { hold(s); following(s, "v2") }, "Failed"),
    ];
    check(cases, |s| {
        let (entry, members) = (s.entry_record().clone(), vec![(prod(), s.record().clone())]);
        let upload = Followed::Upload(label("v2"), registered("v2", -20).own.unwrap().stamp);
        match (Evidence { entry, members, history: vec![] })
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
        [("web".into(), LayerMark { digest: content.clone(), revision: "".into() })].into();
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
