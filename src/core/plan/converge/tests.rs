//! Tables for the next call to one environment, and for what is recorded and told with it.

use crate::{model::*, plan::fixture::*};

fn missing(s: &mut Situation) {
    s.entry("version: v2, create: true");
    s.envs.clear();
}

/// A change of settings has been Red for its grace.
fn harmed(s: &mut Situation) {
    s.reconfigured();
    s.red_for("shop-prod", 5);
}

fn purge(s: &mut Situation, name: &str) {
    s.version(name).state = VersionState::Purged;
}

fn trash(s: &mut Situation) {
    s.version("v2").state = VersionState::Deleted { at: minute(-1), forced: false };
}

#[test]
fn settings_go_first_and_a_way_back_before_all() {
    fn refused(s: &mut Situation) {
        s.template("b");
        let problem = Problem { option: None, message: Message::new("No") };
        s.reads.validation.insert(prod(), vec![problem]);
    }
    /// An operator has asked for `v3` with the desired settings.
    fn both(s: &mut Situation) {
        s.template("b");
        let hold = Hold { settings: HeldSettings::Desired, ..Hold::new(label("v3"), minute(0)) };
        s.entry_record().hold = Some(hold);
    }
    #[rustfmt::skip]
    let cases: &[(_, Given, _)] = &[
        ("nothing differs", |s| s.entry("version: v1"), ""),
        ("the version does", |_| {}, "deploy v2 to shop-prod"),
        ("both the settings and the version do", |s| s.template("b"), "configure shop-prod"),
        ("the settings are refused", refused, "SettingsFailed, BehindSettings"),
        ("a version that came after they were", |s| { refused(s); s.settle(); s.entry("version: v3") }, "deploy v3 to shop-prod, SettingsFailed"),
        ("an operator asks for both", both, "configure shop-prod with v3, Held"),
        ("Beanstalk has refused them in one call", |s| { both(s); s.record().rollout.needs_two_calls = true }, "configure shop-prod, Held"),
        ("the same, and the version that runs does harm", |s| { both(s); s.record().rollout.needs_two_calls = true; s.red_for("shop-prod", 5) }, "deploy v3 to shop-prod, Held"),
        ("our operation is under way", |s| { s.deploying(&[]); s.env().status = Status::Updating }, ""),
        ("someone else's is", |s| s.env().status = Status::Updating, "Busy"),
        ("that has lasted over an hour", |s| { s.env().status = Status::Updating; s.record().health.busy_since = Some(minute(-61)) }, "Overdue"),
        ("a version has failed", |s| s.failed(), "deploy v1 to shop-prod, VersionFailed"),
        ("a fix overtakes its rollback", |s| { s.failed(); s.entry("version: v3") }, "deploy v3 to shop-prod"),
        ("unless it has settings to wait for", |s| { s.failed(); s.entry("version: v3"); s.template("b") }, "deploy v1 to shop-prod"),
        ("or is frozen", |s| { s.failed(); s.entry("version: v3"); s.app.freeze = Some(Freeze { until: None }) }, "deploy v1 to shop-prod"),
        ("the last good version is gone", |s| { s.failed(); purge(s, "v1") }, "VersionFailed"),
        ("its bundle is", |s| { s.failed(); s.reads.bundles.values_mut().for_each(|there| *there = false) }, "VersionFailed"),
        ("settings have failed", harmed, "Revert"),
        ("nothing overtakes their rollback", |s| { harmed(s); s.entry("version: v3") }, "Revert"),
        ("someone has changed the value since", |s| { harmed(s); s.reads.settings.insert(prod(), [(mode(), Value::new("x"))].into()); }, "SettingsFailed"),
        ("missing, without `create`", |s| s.envs.clear(), "Terminated"),
        ("missing, with `create`", missing, "Launch"),
        ("missing, and launched once before", |s| { missing(s); s.record().identity.launched = true }, "Terminated"),
        ("missing with its application", |s| { missing(s); s.reads.application = Some(false) }, "CreateApplication"),
        ("missing before the first upload", |s| { missing(s); s.entry("follow: 'x*', create: true") }, "NoUpload"),
    ];
    check(cases, outline);
}

#[test]
fn a_call_goes_with_its_intent_and_a_condition_is_told_once() {
    #[rustfmt::skip]
    let cases: &[(_, Given, _)] = &[
        ("a deploy", |_| {}, "intends v2 from Healthy as release 2"),
        ("a deploy onto bad health", |s| s.env().health = Health::Red, "intends v2 from Unhealthy as release 2"),
        ("a rollback from harm that we did", |s| { s.entry("version: v1"); s.settle(); s.entry("version: v2"); s.failed(); s.env().health = Health::Red }, "intends v1 from Harmed as release 1"),
        ("only observing", |s| s.observe_only = true, "says ChangePlanned"),
        ("the same again", |s| { s.observe_only = true; s.settle() }, ""),
        ("a version that is gone", |s| purge(s, "v2"), "says ChangeRefused"),
        ("the same again", |s| { purge(s, "v2"); s.settle() }, ""),
        ("a version in the trash", trash, "restores v2"),
        ("a rollback that is given up", |s| { s.failed(); purge(s, "v1") }, "says RollbackFailed"),
        ("no such environment", |s| { s.envs.clear(); s.record().identity.id = None }, "says ChangeRefused"),
    ];
    check(cases, |s| {
        let plan = s.plan(&prod());
        let (op, mut facts) = (plan.members[0].record.rollout.operation(), Vec::new());
        facts.extend(op.map(|Operation { change, before, .. }| {
            let release = change.origin().unwrap().release.unwrap();
            format!("intends {} from {before:?} as release {release}", change.label().unwrap())
        }));
        for action in &plan.actions {
            match action {
                crate::plan::Action::Restore(label) => facts.push(format!("restores {label}")),
                _ => assert!(op.is_some(), "a call and its intent go together"),
            }
        }
        facts.extend(plan.notices.iter().map(|notice| format!("says {:?}", notice.event)));
        facts.join(" ")
    });
}
