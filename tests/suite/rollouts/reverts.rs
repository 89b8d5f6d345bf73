//! A change of settings that does harm is put back.

use beanpole::sandbox::{BUCKET, Fault, Service};

use super::*;
use crate::world::template_with;

const DATABASE: &str = "aws:rds:dbinstance";

const PUT_BACK: [&str; 4] = [
    "Rollout Started settings",
    "Rollout Failed settings",
    "Rollback Started settings",
    "Rollback Succeeded settings",
];

fn variables<const N: usize>(world: &World, names: [&str; N]) -> [String; N] {
    names.map(|name| world.env(PROD).variable(name).unwrap_or("-").into())
}

fn is_saving(call: &Call) -> bool {
    call.service == Service::S3 && call.operation == "PutObject"
}

#[tokio::test(start_paused = true)]
async fn what_was_changed_removed_and_added_goes_back_once() {
    for setup in readings() {
        let world = single_in(setup, "template: web").await;
        world.eb().configure(PROD, VARIABLES, "THEIRS", "hush-theirs").unwrap();
        world.template("web", &[("MODE", "a"), ("OLD", "hush-old"), ("SAME", "hush-same")]);
        world.minutes(RESYNC).await;
        let before = (story(&world, PROD).len(), world.updates(PROD).len());
        world.eb().on_value(VARIABLES, "MODE", "b", SICKENS);
        world.template("web", &[("MODE", "b"), ("NEW", "hush-new"), ("SAME", "hush-same")]);
        world.minutes(TAKEN_BACK + 2).await;
        assert_eq!(story(&world, PROD)[before.0..], PUT_BACK);
        assert_said(&world, "Rollout Failed", "Rolling back the settings");
        let held = variables(&world, ["MODE", "OLD", "NEW", "THEIRS"]);
        assert_eq!(held, ["a", "hush-old", "-", "hush-theirs"]);
        world.assert_at_rest().await;
        assert_eq!(world.updates(PROD).len(), before.1 + 2);

        let files = world
            .objects(BUCKET)
            .into_iter()
            .filter(|it| it.key.starts_with(".beanpole/settings/"));
        let saved: String =
            files.map(|it| String::from_utf8_lossy(&it.body).into_owned()).collect();
        assert!(saved.contains("hush-old"), "{saved}");
        assert!(!saved.contains("hush-same") && !saved.contains("hush-theirs"), "{saved}");
        let mut ours = world.published();
        ours.retain(|event| event["source"] == "beanpole");
        assert!(!json!([ours, world.items()]).to_string().contains("hush-"));
    }
}

#[tokio::test(start_paused = true)]
async fn the_bad_change_goes_again_only_when_it_changes_or_someone_asks() {
    let world = single("template: web").await;
    set_harmful_mode(&world, "b");
    world.minutes(TAKEN_BACK).await;
    set_mode(&world, "b");
    world.assert_at_rest().await;
    assert!(reasons(&world).await.contains("settings-failed"));
    order(&world, "retry shop-prod").await;
    world.minutes(TAKEN_BACK).await;
    assert_eq!(story(&world, PROD), [PUT_BACK, PUT_BACK].concat());
    set_mode(&world, "c");
    world.minutes(5).await;
    assert_eq!((mode(&world, PROD).as_str(), reasons(&world).await.as_str()), ("c", "[]"));
}

#[tokio::test(start_paused = true)]
async fn what_someone_else_has_changed_since_stays() {
    let world = single("template: web").await;
    world.eb().on_value(VARIABLES, "MODE", "b", SICKENS);
    world.template("web", &[("MODE", "b"), ("POOL", "5")]);
    world.minutes(2).await;
    world.eb().configure(PROD, VARIABLES, "POOL", "50").unwrap();
    world.minutes(TAKEN_BACK).await;
    assert_eq!(variables(&world, ["MODE", "POOL"]), ["a", "50"]);
    assert_said(&world, "Rollout Failed", "Someone else has changed these since, so they stay");
}

#[tokio::test(start_paused = true)]
async fn a_password_and_a_databases_size_stay_and_the_alert_says_so() {
    let world = single("template: web").await;
    let put = |mode, password, size| {
        let database = json!({ "HasCoupledDatabase": true, "DBPassword": password, "DBAllocatedStorage": size });
        let options = json!({ VARIABLES: { "MODE": mode }, DATABASE: database });
        world.put_object("shop/templates/web.cfg.yml", template_with(options));
    };
    put("a", "first-secret", "20");
    world.minutes(6).await;
    world.eb().on_value(VARIABLES, "MODE", "b", SICKENS);
    put("b", "second-secret", "100");
    world.minutes(TAKEN_BACK).await;
    let last = world.writes().into_iter().rfind(is_update).unwrap().params;
    let mode = json!([{ "Namespace": VARIABLES, "OptionName": "MODE", "Value": "a" }]);
    assert_eq!((&last["OptionSettings"], &last["OptionsToRemove"]), (&mode, &Value::Null));
    let message = only_message(&world, "Rollout Failed");
    let (_, stay) = message.split_once("cannot reverse them, so they stay").unwrap();
    assert!(stay.contains("DBPassword") && stay.contains("DBAllocatedStorage"), "{message}");
    world.assert_at_rest().await;
}

#[tokio::test(start_paused = true)]
async fn rollback_version_leaves_settings_and_takes_back_a_version() {
    let world = single("template: web, follow: '*', rollback: version").await;
    world.eb().on_label("v1", Ending::Fails);
    world.release("v1").await;
    set_harmful_mode(&world, "b");
    world.minutes(TAKEN_BACK).await;
    assert_eq!(world.updates(PROD), ["v1", "v0", "settings"]);
    let message = world.said("Rollout Failed")[1]["message"].to_string();
    assert!(message.contains("`beanpole rollback shop-prod --settings`"), "{message}");
    assert!(!message.contains("Rolling back"), "{message}");
    order(&world, "rollback shop-prod --settings").await;
    assert_eq!(mode(&world, PROD), "a");
}

#[tokio::test(start_paused = true)]
async fn a_rollback_that_fails_or_does_not_help_is_the_last_thing_tried() {
    for ending in [Ending::Fails, Ending::Turns(Health::Red, Duration::ZERO)] {
        let world = single("template: web").await;
        world.eb().on_next(PROD, SICKENS);
        world.eb().on_next(PROD, ending);
        set_mode(&world, "b");
        world.minutes(TAKEN_BACK + GRACE).await;
        assert_said(&world, "Rollback Failed", "Nothing more is");
        world.assert_at_rest().await;
        assert_eq!(world.updates(PROD).len(), 2);
    }
}

#[tokio::test(start_paused = true)]
async fn two_changes_that_share_a_watch_go_back_together() {
    let world = single("template: web, follow: '*'").await;
    world.eb().on_value(VARIABLES, "MODE", "b", SICKENS);
    world.template("web", &[("MODE", "b")]);
    seconds(&world, 100).await;
    world.template("web", &[("MODE", "b"), ("POOL", "5")]);
    world.upload("v1");
    world.minutes(TAKEN_BACK + 6).await;
    assert_eq!(variables(&world, ["MODE", "POOL"]), ["a", "-"]);
    assert_eq!((world.label(PROD).as_str(), world.env(PROD).health), ("v0", Health::Green));
    world.assert_at_rest().await;
}

#[tokio::test(start_paused = true)]
async fn an_alarm_takes_back_a_setting_of_the_manifest() {
    let keys = "health: {alarms: [shop-5xx]}";
    let world = World::new(&[PROD]).await;
    world.set_alarm("shop-5xx", false);
    start(&world, &format!("environments: {{{PROD}: {{{keys}}}}}")).await;
    let settings = format!("settings: {{'{VARIABLES}': {{MODE: b}}}}, description: New");
    world.manifest(&format!("environments: {{{PROD}: {{{keys}, {settings}}}}}"));
    world.minutes(2).await;
    world.set_alarm("shop-5xx", true);
    world.minutes(6).await;
    assert_eq!(story(&world, PROD), PUT_BACK);
    assert_eq!((mode(&world, PROD).as_str(), world.env(PROD).description.as_deref()), ("a", None));
}

#[tokio::test(start_paused = true)]
async fn no_crash_or_lost_reply_loses_the_way_back_or_doubles_it() {
    use Fault::*;
    let is_intent = |call: &Call| {
        call.operation == "TransactWriteItems" && call.params.to_string().contains("Intended")
    };
    let is_loading = |call: &Call| {
        call.is_read()
            && call.param("Key").is_some_and(|key| key.starts_with(".beanpole/settings/"))
    };
    type Moment = fn(&Call) -> bool;
    let moments: [(Moment, bool); 6] = [
        (is_saving, false),
        (is_intent, false),
        (is_update, false),
        (is_intent, true),
        (is_loading, true),
        (is_update, true),
    ];
    for (at, (moment, on_the_way_back)) in moments.into_iter().enumerate() {
        for fault in [CrashBefore, CrashAfter, LostReply] {
            let world = single("template: web, health: {watch: 1m, grace: 0s}").await;
            if !on_the_way_back {
                world.fault_once(fault, moment);
            }
            set_harmful_mode(&world, "b");
            if on_the_way_back {
                seconds(&world, 20).await;
                world.fault_once(fault, moment);
            }
            world.minutes(RESYNC).await;
            assert!(world.calls().iter().any(|call| call.fault.is_some()), "{at} {fault:?}");
            let end = (mode(&world, PROD), taken(&world, is_update));
            assert_eq!(end, ("a".into(), 2), "{at} {fault:?}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn no_change_is_sent_until_its_earlier_values_are_saved() {
    let world = single("template: web").await;
    world.faults(|call| is_saving(call).then_some(Fault::Denied));
    set_mode(&world, "b");
    world.minutes(5).await;
    assert_eq!(world.updates(PROD), NOTHING);
    assert_said(&world, "Change Refused", "s3:PutObject");
    world.stop_faults();
    world.minutes(3).await;
    assert_eq!(mode(&world, PROD), "b");
}

#[tokio::test(start_paused = true)]
async fn earlier_values_that_are_gone_are_told_of_once() {
    let world = single("template: web").await;
    set_harmful_mode(&world, "b");
    world.minutes(2).await;
    let file =
        world.objects(BUCKET).into_iter().find(|it| it.key.starts_with(".beanpole/settings/"));
    world.delete_object(&file.unwrap().key);
    world.minutes(TAKEN_BACK).await;
    assert_said(&world, "Rollback Failed", "the earlier values cannot be read");
    world.assert_at_rest().await;
}

#[tokio::test(start_paused = true)]
async fn a_rollback_that_waits_is_dropped_when_the_manifest_turns_it_off() {
    let world = single("template: web").await;
    set_harmful_mode(&world, "b");
    seconds(&world, 20).await;
    order(&world, "suspend shop-prod").await;
    world.minutes(TAKEN_BACK).await;
    world.manifest("environments: {shop-prod: {template: web, rollback: version}}");
    order(&world, "resume shop-prod").await;
    world.minutes(3).await;
    assert_eq!(world.updates(PROD), ["settings"]);
}

#[tokio::test(start_paused = true)]
async fn an_option_that_fell_back_to_its_default_is_not_taken_for_someone_elses() {
    let world = single("template: web").await;
    let put = |options| world.put_object("shop/templates/web.cfg.yml", template_with(options));
    put(json!({ VARIABLES: { "MODE": "a" }, "aws:autoscaling:asg": { "MinSize": 2 } }));
    world.minutes(5).await;
    world.eb().on_value(VARIABLES, "MODE", "b", SICKENS);
    put(json!({ VARIABLES: { "MODE": "b" } }));
    seconds(&world, 20).await;
    world.faults(|call| {
        (call.operation == "DescribeConfigurationSettings").then_some(Fault::Denied)
    });
    world.minutes(2).await;
    world.stop_faults();
    world.minutes(TAKEN_BACK).await;
    assert_eq!(world.env(PROD).options[&OptionKey::new("aws:autoscaling:asg", "MinSize")], "2");
}
