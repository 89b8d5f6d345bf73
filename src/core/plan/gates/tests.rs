//! A row or more for each gate, and for whoever passes it.

use crate::{model::*, plan::fixture::*};

#[test]
fn gates_keep_a_change_back() {
    fn edit(s: &mut Situation, keys: &str) {
        s.two(keys);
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
    const DROP: &str = "settings: {'aws:elasticbeanstalk:application:environment': {MODE: null}}";
    const IMMUTABLE: &str = "platform: recommended, settings: {'aws:autoscaling:updatepolicy:rollingupdate': {RollingUpdateType: Immutable}}";
    fn unspared(s: &mut Situation) {
        s.entry(IMMUTABLE);
        let problem = Problem { option: None, message: Message::new("No") };
        s.reads.validation.insert(prod(), vec![problem]);
    }
    /// An earlier content of the template did harm on `shop-early`.
    fn suspect(s: &mut Situation) {
        edit(s, "");
        s.records.counters.stops.insert(EnvName::known("shop-early"), vec![Digest::suspect("web")]);
    }
    /// `shop-late` comes after `shop-prod` and is well, and `shop-early` is Red. Both have the doubt.
    fn unread(s: &mut Situation) {
        suspect(s);
        s.add("shop-late");
        s.manifest("environments: {shop-early: {template: web}, shop-prod: {template: web}, shop-late: {template: web, after: shop-prod}}");
        let (early, late) = (EnvName::known("shop-early"), EnvName::known("shop-late"));
        s.records.counters.stops.insert(late, vec![Digest::suspect("web")]);
        s.red_for("shop-early", 5);
        let (env, record) = (s.envs.remove(&early), s.records.envs.remove(&early).unwrap());
        s.reads.others.insert(early, (env, record.value));
    }
    fn proven(s: &mut Situation) {
        taken(s, -20);
        let proof = s.record_of("shop-early").settings.layers["web"].digest.proof();
        let marks = vec![Digest::suspect("web"), proof];
        s.records.counters.stops.insert(EnvName::known("shop-early"), marks);
    }
    fn red(s: &mut Situation, minutes: i64) {
        edit(s, "after: shop-early");
        s.record().evidence.note(Part::Template("web".into()), Finding::InDoubt);
        s.red_for("shop-prod", minutes);
    }
    /// `shop-prod` and `shop-early` are a group in this order, and both are pinned to `v2`.
    fn grouped(s: &mut Situation, order: &str) {
        s.add("shop-early");
        let entries = "{shop-early: {version: v2}, shop-prod: {version: v2}}";
        s.manifest(&format!("{{environments: {entries}, groups: {{production: [{order}]}}}}"));
    }
    const FIRST: &str = "shop-prod, shop-early";
    const SECOND: &str = "shop-early, shop-prod";
    fn rejected(s: &mut Situation, order: &str) {
        grouped(s, order);
        s.runs("shop-prod", "v2", -50);
        s.runs("shop-early", "v2", -50);
        s.app.rejected.insert(label("v2"), Signature { at: minute(0), author: Author::default() });
    }
    #[rustfmt::skip]
    let cases: &[(_, Given, _)] = &[
        ("none is shut", |_| {}, "deploy v2 to shop-prod"),
        ("suspended in the manifest", |s| s.entry("version: v2, suspend: true"), "Suspended"),
        ("suspended by an operator", |s| s.entry_record().suspended = true, "Suspended"),
        ("the application is suspended", |s| s.app.suspended = true, "Suspended"),
        ("a hold passes a suspension", |s| { s.app.suspended = true; s.hold("v3") }, "deploy v3 to shop-prod, Held"),
        ("only observing", |s| s.observe_only = true, "ObserveOnly"),
        ("frozen", |s| s.entry_record().freeze = Some(Freeze { until: None }), "Frozen"),
        ("the application is frozen", |s| s.app.freeze = Some(Freeze { until: Some(minute(1)) }), "Frozen"),
        ("a freeze that has ended", |s| s.app.freeze = Some(Freeze { until: Some(minute(0)) }), "deploy v2 to shop-prod"),
        ("outside its window", |s| s.entry(CLOSED), "Window"),
        ("every change needs approval", |s| s.entry("version: v2, approval: always"), "Unapproved"),
        ("an approval of another change", |s| { s.entry("version: v2, approval: always"); s.entry_record().approved_change = Some("other".into()) }, "Unapproved"),
        ("settings wait at all three", |s| { edit(s, "approval: always, windows: [{deny: '* * * * *', for: 1h}]"); s.app.freeze = Some(Freeze { until: None }) }, "Unapproved, Frozen, Window"),
        ("a rollback passes them", |s| { s.entry(&format!("{CLOSED}, approval: always")); s.app.freeze = Some(Freeze { until: None }); s.failed() }, "deploy v1 to shop-prod, VersionFailed"),
        ("and so does a hold", |s| { s.entry(CLOSED); s.hold("v3") }, "deploy v3 to shop-prod, Held"),
        ("an edit with a free turn", |s| edit(s, ""), "configure shop-prod"),
        ("every turn is taken", |s| { edit(s, ""); s.records.counters.taking = s.manifest.max_parallel as u64 }, "Turn"),
        ("a first binding takes a turn too", |s| { s.entry(""); s.template("b"); s.records.counters.taking = 99 }, "Turn"),
        ("a removal, while files are being written", |s| { s.two(""); s.reads.last_write = Some(minute(0)); s.entry(DROP) }, "FilesChanging"),
        ("a removal, once they are still", |s| { s.two(""); s.entry(DROP) }, "configure shop-prod"),
        ("the earlier entry has yet to take it", |s| edit(s, "after: shop-early"), "After"),
        ("it is soaking there", |s| taken(s, -5), "Soaking"),
        ("it has soaked there", |s| taken(s, -20), "configure shop-prod"),
        ("the earlier entry has turned Red", |s| { taken(s, -20); s.envs.get_mut("shop-early").unwrap().health = Health::Red }, "After"),
        ("it failed there", stop, "WaveStopped"),
        ("the template's last change did harm elsewhere", suspect, "NoProof"),
        ("a second environment with that doubt is harmed, and was not read", unread, "NoProof"),
        ("this content has run well since", proven, "configure shop-prod"),
        ("the harm is here, so a fix passes the earlier entry", |s| red(s, 5), "configure shop-prod"),
        ("it may be only passing", |s| red(s, 0), "After"),
        ("the settings that would spare an instance are refused", unspared, "SettingsFailed, PlatformRefused"),
        ("the first member of a group", |s| grouped(s, FIRST), "deploy v2 to shop-prod"),
        ("a later member is suspended", |s| { grouped(s, FIRST); s.records.entries.entry(EnvName::known("shop-early")).or_default().value.suspended = true }, "GroupWaits"),
        ("the member before it lacks the version", |s| grouped(s, SECOND), "GroupTurn"),
        ("the member before it runs it well", |s| { grouped(s, SECOND); s.runs("shop-early", "v2", -50) }, "deploy v2 to shop-prod"),
        ("a later member has failed it", |s| { grouped(s, FIRST); s.find("shop-early", "v2", Finding::Failed) }, "GroupStopped"),
        ("a hold on one member passes its group", |s| { grouped(s, SECOND); s.hold("v3") }, "deploy v3 to shop-prod, Held"),
        ("the last member goes back first", |s| rejected(s, SECOND), "deploy v1 to shop-prod, LeavingRejected"),
        ("and an earlier one waits for that", |s| rejected(s, FIRST), "LeavingRejected, GroupGoingBack"),
        ("an operator holds the settings", |s| s.entry_record().settings_hold = Some(minute(0)), "SettingsHeld"),
        ("a reload passes all of those", |s| { stop(s); s.record().settings.reload = true }, "configure shop-prod"),
    ];
    check(cases, outline);
}
