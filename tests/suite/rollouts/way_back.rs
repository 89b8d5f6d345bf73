//! A rollback depends on as little as possible.

use beanpole::sandbox::{BUCKET, Fault};

use super::*;

type Obstacle = fn(&World);

/// Things that must not keep a rollback back.
const OBSTACLES: [(&str, Obstacle); 7] = [
    ("a broken manifest", |world| world.manifest("environments: [")),
    ("a broken template", |world| _ = world.put_object("shop/templates/web.cfg.yml", "[")),
    ("no template", |world| world.delete_object("shop/templates/web.cfg.yml")),
    ("a denied template", |world| fail(world, Fault::Denied, "web.cfg")),
    ("a template that S3 fails on", |world| fail(world, Fault::ServerError, "web.cfg")),
    ("denied settings", |world| fail(world, Fault::Denied, "DescribeConfigurationSettings")),
    ("settings that fail", |world| {
        fail(world, Fault::ServerError, "DescribeConfigurationSettings")
    }),
];

/// Fails the functions' calls that are of this operation, or for a key with this text.
fn fail(world: &World, fault: Fault, text: &'static str) {
    world.faults(move |call| {
        let is_it = call.operation == text || call.param("Key").is_some_and(|it| it.contains(text));
        (is_it && call.caller != "operator").then_some(fault)
    });
}

#[tokio::test(start_paused = true)]
async fn a_bad_version_and_bad_settings_go_back_past_any_obstacle() {
    for (name, obstacle) in OBSTACLES {
        for is_version in [true, false] {
            let world = single("follow: '*', template: web").await;
            world.eb().on_label("v1", SICKENS);
            if is_version {
                world.upload("v1")
            } else {
                set_harmful_mode(&world, "b")
            }
            seconds(&world, 20).await;
            obstacle(&world);
            world.minutes(TAKEN_BACK + 4).await;
            let end = (world.label(PROD), mode(&world, PROD), world.updates(PROD).len());
            assert_eq!(end, ("v0".into(), "a".into(), 2), "{name}, {is_version}");
            assert_eq!(world.said("Rollback Succeeded").len(), 1, "{name}, {is_version}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn an_operators_rollbacks_go_past_any_obstacle() {
    for (name, obstacle) in OBSTACLES {
        let world = single("follow: '*', template: web").await;
        set_mode(&world, "b");
        world.release("v1").await;
        obstacle(&world);
        for command in ["rollback shop-prod --settings", "rollback shop-prod"] {
            let run = world.cli(command).await;
            assert_eq!(run.code, 0, "{name}: {run:?}");
        }
        assert_eq!((world.label(PROD), mode(&world, PROD)), ("v0".into(), "a".into()), "{name}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_pair_swaps_back_past_any_obstacle() {
    for (name, obstacle) in OBSTACLES {
        for is_asked in [true, false] {
            let world = pair("follow: '*', template: web").await;
            world.upload("v1");
            until(&world, || live(&world) == "green v1").await;
            obstacle(&world);
            match is_asked {
                true => order(&world, "rollback shop-api").await,
                false => world.eb().set_health(GREEN, Health::Red),
            }
            world.minutes(GRACE + 5).await;
            assert_eq!(live(&world), "blue v0", "{name}, {is_asked}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn an_edit_whose_earlier_values_cannot_be_saved_does_not_keep_a_rollback_back() {
    let world = single("follow: '*', template: web").await;
    fail(&world, Fault::Denied, ".beanpole/settings/");
    world.eb().on_label("v1", SICKENS);
    world.upload("v1");
    seconds(&world, 20).await;
    set_mode(&world, "b");
    world.minutes(TAKEN_BACK).await;
    assert_eq!(world.updates(PROD), ["v1", "v0"]);
}

#[tokio::test(start_paused = true)]
async fn a_lost_reply_is_judged_without_the_settings_if_they_cannot_be_read() {
    let world = single("template: web").await;
    world.fault_once(Fault::LostReply, is_update);
    set_harmful_mode(&world, "b");
    seconds(&world, 20).await;
    fail(&world, Fault::Denied, "DescribeConfigurationSettings");
    world.minutes(TAKEN_BACK).await;
    assert_eq!((mode(&world, PROD).as_str(), taken(&world, is_update)), ("a", 2));
}

#[tokio::test(start_paused = true)]
async fn a_pair_goes_back_by_hand_past_a_wave_that_has_stopped() {
    let world = World::new(&[PROD]).await;
    add_sides(&world);
    let prod = format!("{PROD}: {{template: web, after: {PAIR}}}");
    start(&world, &format!("environments: {{{PAIR}: {{{SIDES}, template: web}}, {prod}}}")).await;
    world.eb().on_next(PROD, Ending::Fails);
    set_mode(&world, "b");
    world.minutes(13).await;
    assert_said(&world, "Rollout Failed", "MODE");
    world.eb().add_version("shop", "older");
    order(&world, "deploy shop-api older").await;
    assert_eq!((live(&world), mode(&world, BLUE)), ("blue older".into(), "b".into()));
}

#[tokio::test(start_paused = true)]
async fn a_hold_that_has_ended_does_not_come_back_with_an_earlier_name() {
    let world = pair("follow: '*'").await;
    world.eb().add_version("shop", "older");
    order(&world, "deploy shop-api older").await;
    for name in ["shop-front", PAIR] {
        world.manifest(&format!("environments: {{{name}: {{{SIDES}, follow: '*'}}}}"));
        world.minutes(1).await;
        assert_eq!(reasons(&world).await.contains("\"held\""), name != PAIR);
        order(&world, &format!("resume {name}")).await;
    }
}

#[tokio::test(start_paused = true)]
async fn under_a_broken_manifest_nothing_new_starts_and_status_says_so_first() {
    let world = single("follow: '*', template: web").await;
    world.manifest("environments: [");
    world.manifest("environments: {shop-prod: {folow: '*'}}");
    set_mode(&world, "b");
    world.release("v1").await;
    assert_eq!(world.updates(PROD), NOTHING);
    let status = world.cli("status").await.out;
    let first = status.lines().nth(1).unwrap();
    assert!(first.contains("The manifest is broken, so nothing new starts"), "{status}");
    order(&world, "deploy shop-prod v1").await;
    order(&world, "resume shop-prod").await;
    world.assert_at_rest().await;
    assert_eq!(world.updates(PROD), ["v1"]);
}

#[tokio::test(start_paused = true)]
async fn a_rollback_does_not_wait_for_a_turn_in_a_wave() {
    let world = World::new(&[PROD, STAGING]).await;
    let entries = format!("{PROD}: {{template: web, follow: '*'}}, {STAGING}: {{template: web}}");
    start(&world, &format!("environments: {{{entries}}}")).await;
    world.release("v1").await;
    world.eb().on_next(STAGING, Ending::NeverEnds);
    set_mode(&world, "b");
    until(&world, || world.updates(STAGING).len() == 1).await;
    order(&world, "rollback shop-prod --settings").await;
    order(&world, "rollback shop-prod").await;
    assert_eq!(world.updates(PROD), ["v1", "settings", "settings", "v0"]);
}

#[tokio::test(start_paused = true)]
async fn renaming_a_pairs_entry_keeps_its_hold_and_its_bad_versions() {
    for is_held in [true, false] {
        let world = pair("follow: '*'").await;
        world.upload("v1");
        until(&world, || live(&world) == "green v1").await;
        match is_held {
            true => order(&world, "rollback shop-api").await,
            false => world.eb().set_health(GREEN, Health::Red),
        }
        world.minutes(TAKEN_BACK).await;
        world.eb().set_health(GREEN, Health::Green);
        world.manifest(&format!("environments: {{shop-front: {{{SIDES}, follow: '*'}}}}"));
        world.minutes(RESYNC).await;
        assert_eq!((live(&world), taken(&world, is_swap)), ("blue v0".into(), 2), "{is_held}");
        assert_eq!(reasons(&world).await.contains("\"held\""), is_held);
        world.upload("v2");
        seconds(&world, 10).await;
        order(&world, "resume shop-front").await;
        world.minutes(9).await;
        assert!(live(&world).ends_with("v2"));
    }
}

#[tokio::test(start_paused = true)]
async fn moving_an_environment_into_a_pair_keeps_its_hold_and_its_bad_versions() {
    for is_held in [true, false] {
        let world = World::new(&[]).await;
        add_sides(&world);
        start(&world, &format!("environments: {{{BLUE}: {{follow: '*'}}}}")).await;
        if !is_held {
            world.eb().on_next(BLUE, Ending::Fails);
        }
        world.release("v1").await;
        if is_held {
            order(&world, "rollback shop-blue").await;
        }
        world.manifest(&format!("environments: {{{PAIR}: {{{SIDES}, follow: '*'}}}}"));
        world.minutes(RESYNC).await;
        assert_eq!((live(&world), world.updates(GREEN).len()), ("blue v0".into(), 0), "{is_held}");
    }
}

fn lose_bundle(world: &World, label: &str) {
    let version = world.eb().versions("shop").into_iter().find(|it| it.label == label);
    let (bucket, key) = version.unwrap().bundle.unwrap();
    assert_eq!(bucket, BUCKET);
    world.delete_object(&key);
}

#[tokio::test(start_paused = true)]
async fn a_rollback_passes_over_a_version_whose_bundle_is_gone() {
    for is_asked in [true, false] {
        let world = single("follow: '*'").await;
        world.release("v1").await;
        world.release("v2").await;
        lose_bundle(&world, "v2");
        if !is_asked {
            world.eb().on_label("v3", Ending::Fails);
        }
        world.release("v3").await;
        if is_asked {
            order(&world, "rollback shop-prod").await;
        }
        assert_eq!(world.updates(PROD), ["v1", "v2", "v3", "v1"]);
        world.assert_at_rest().await;
    }
}

#[tokio::test(start_paused = true)]
async fn with_no_bundle_left_to_go_back_to_it_says_so_once() {
    let world = single("follow: '*'").await;
    world.release("v1").await;
    lose_bundle(&world, "v1");
    let oldest = json!({ "ApplicationName": "shop", "VersionLabel": "v0" });
    world.eb().call("DeleteApplicationVersion", oldest).unwrap();
    world.eb().on_label("v2", Ending::Fails);
    world.release("v2").await;
    assert_said(&world, "Rollback Failed", "`beanpole deploy shop-prod`");
    assert!(!only_message(&world, "Rollout Failed").contains("Rolling back"));
    world.assert_at_rest().await;
    assert_eq!(world.updates(PROD), ["v1", "v2"]);
}
