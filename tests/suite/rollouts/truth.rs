//! An alert, a plan and a command say what will happen, and why not when it will not.

use beanpole::sandbox::BUCKET;

use super::*;
use crate::world::bundle;

#[tokio::test(start_paused = true)]
async fn an_alert_says_rolling_back_only_when_it_will() {
    for (keys, meanwhile, words) in [
        ("", "", "Rolling back to v0"),
        ("rollback: false", "", "since `rollback` is off. `beanpole rollback shop-prod`"),
        ("", "suspend", "has to wait (suspended). `beanpole rollback shop-prod`"),
        ("", "fix", "v2 follows in its place"),
    ] {
        let world = single(&format!("follow: '*', {keys}")).await;
        world.eb().on_label("v1", Ending::Fails);
        world.upload("v1");
        seconds(&world, 20).await;
        match meanwhile {
            "suspend" => order(&world, "suspend shop-prod").await,
            "fix" => world.upload("v2"),
            _ => {}
        }
        world.minutes(4).await;
        assert_said(&world, "Rollout Failed", words);
        let promised = only_message(&world, "Rollout Failed").contains("Rolling back");
        assert_eq!(promised, world.updates(PROD) == ["v1", "v0"], "{words}");
    }
}

#[tokio::test(start_paused = true)]
async fn suspended_settings_name_the_command_that_takes_them_back() {
    let world = single("template: web").await;
    set_harmful_mode(&world, "b");
    seconds(&world, 20).await;
    order(&world, "suspend shop-prod").await;
    world.minutes(TAKEN_BACK).await;
    assert_said(&world, "Rollout Failed", "(suspended). `beanpole rollback shop-prod --settings`");
    order(&world, "rollback shop-prod --settings").await;
    assert_eq!((mode(&world, PROD).as_str(), taken(&world, is_update)), ("a", 2));
}

#[tokio::test(start_paused = true)]
async fn an_environment_that_runs_the_promoted_version_is_not_soaking() {
    let world = World::new(&[STAGING, PROD]).await;
    let entries = format!("{STAGING}: {{follow: '*'}}, {PROD}: {{promote: {STAGING}, soak: 2h}}");
    start(&world, &format!("environments: {{{entries}}}")).await;
    order(&world, "plan shop --check").await;
    order(&world, "wait shop-prod").await;
    world.release("v1").await;
    assert!(reasons(&world).await.contains("soaking"));
    world.eb().deploy(PROD, "v1").unwrap();
    world.minutes(3).await;
    order(&world, "plan shop --check").await;
}

#[tokio::test(start_paused = true)]
async fn a_command_that_changes_less_than_it_seems_to_says_so() {
    let world = single("follow: '*'").await;
    world.release("v1").await;
    assert!(world.cli("approve shop-prod v1").await.out.contains("It needs no approval"));
    assert!(!world.cli("suspend shop-prod").await.out.contains("hold"));
    order(&world, "rollback shop-prod").await;
    assert!(world.cli("suspend shop-prod").await.out.contains("Its hold wins"));
}

#[tokio::test(start_paused = true)]
async fn commands_that_act_although_the_stack_only_observes_warn_of_it() {
    for observes in [true, false] {
        let parameters = [("ObserveOnly".to_owned(), observes.to_string())].into();
        let world = World::with(Setup { parameters, ..Setup::default() }, &[PROD]).await;
        world.eb().add_version("shop", "old");
        world.minutes(RESYNC).await;
        for command in ["cleanup shop", "delete shop old", "restore shop old"] {
            let run = world.cli(command).await;
            assert_eq!(run.err.contains("the stack only observes"), observes, "{run:?}");
        }
        assert!(!world.cli("cleanup shop --dry-run").await.err.contains("observes"));
    }
}

/// A copy dates every file anew, in the order of their keys, so `v9` seems newer than `v10`.
#[tokio::test(start_paused = true)]
async fn a_new_stack_on_a_copy_of_the_bucket_does_not_move_production_back() {
    for manifest_first in [true, false] {
        let world = World::new(&[PROD]).await;
        let key = &format!(".beanpole/bundles/shop/{}.zip", "0".repeat(32));
        let theirs = world.eb().bucket();
        world.put_object_in(&theirs, key, bundle("v10"));
        let source = json!({ "S3Bucket": theirs, "S3Key": key });
        let version =
            json!({ "ApplicationName": "shop", "VersionLabel": "v10", "SourceBundle": source });
        world.eb().call("CreateApplicationVersion", version).unwrap();
        world.eb().edit(PROD, |env| env.label = Some("v10".into()));
        world.put_object_in(BUCKET, key, bundle("v10"));

        let manifest = || world.manifest("environments: {shop-prod: {follow: '*'}}");
        if manifest_first {
            manifest();
        }
        for label in ["v10", "v8", "v9"] {
            world.upload(label);
            seconds(&world, 90).await;
        }
        manifest();
        world.minutes(RESYNC).await;
        assert_eq!(world.updates(PROD), NOTHING);
        assert!(reasons(&world).await.contains("inherited"));
        world.release("v11").await;
        assert_eq!(world.updates(PROD), ["v11"]);
    }
}

#[tokio::test(start_paused = true)]
async fn an_alert_about_the_idle_side_names_no_command_that_would_change_the_live_one() {
    let world = pair("template: web, follow: '*', rollback: false").await;
    world.eb().on_label("v1", SICKENS);
    set_harmful_mode(&world, "b");
    world.upload("v1");
    world.minutes(TAKEN_BACK).await;
    let said = crate::world::messages(&world, "Rollout Failed");
    let is_true = |it: &String| it.contains("idle side") && !it.contains("beanpole rollback");
    assert!(said.len() == 2 && said.iter().all(is_true), "{said:#?}");
}
