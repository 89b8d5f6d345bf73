//! `history`: what belongs to an environment, and the time that it covers.

use beanpole::{
    controller::Controller,
    model::{Kind, Notice},
    sandbox::{BUCKET, NewEnvironment, TABLE},
};
use serde_json::Value;

use crate::world::World;

const PAIR: &str = "{pair: [shop-blue, shop-green], cname_prefix: shop-www, follow: '*'}";

async fn history(world: &World, args: &str) -> Vec<Value> {
    let run = world.cli_as("viewer", &format!("history {args} --json")).await;
    serde_json::from_value(run.json()["history"].take()).unwrap()
}

async fn field(world: &World, args: &str, name: &str) -> Vec<String> {
    let notices = history(world, args).await;
    notices.iter().map(|notice| notice[name].as_str().unwrap_or_default().to_owned()).collect()
}

#[tokio::test(start_paused = true)]
async fn an_environments_history_has_what_was_done_to_its_whole_application() {
    let world = World::new(&["shop-prod", "shop-test"]).await;
    world.manifest("environments: {shop-prod: {}, shop-test: {}}");
    world.release("v1").await;
    for command in ["freeze shop", "suspend shop-test", "resume shop"] {
        assert_eq!(world.cli(command).await.code, 0);
        world.minutes(1).await;
    }
    world.manifest("environments: [");
    world.minutes(1).await;
    assert_eq!(
        field(&world, "shop-prod", "event").await,
        ["Change Requested", "Change Requested", "File Rejected"]
    );

    let ledger = Controller::new(&world.config("operator"), BUCKET, TABLE, false).ledger;
    let mut transaction = ledger.transaction("shop");
    transaction.say([
        Notice::new(Kind::VersionWithdrawn, "withdrawn"),
        Notice::new(Kind::AlertCleared, "of the manifest").key("shop/beanpole.yml"),
        Notice::new(Kind::AlertCleared, "of a template").key("shop/templates/web.cfg.yml"),
        Notice::new(Kind::AlertCleared, "of an upload").key("shop/v1.zip"),
        Notice::new(Kind::AlertCleared, "of no file"),
    ]);
    tokio::select! {
        recorded = ledger.commit(transaction) => drop(recorded.unwrap()),
        () = world.run() => unreachable!("the sandbox runs for ever"),
    }
    assert_eq!(
        field(&world, "shop-prod --limit 3", "message").await,
        ["withdrawn", "of the manifest", "of a template"]
    );
}

#[tokio::test(start_paused = true)]
async fn a_pair_keeps_its_history_when_it_is_renamed_or_leaves_the_manifest() {
    let world = World::new(&["shop-green", "shop-test"]).await;
    let blue = NewEnvironment::new("shop", "shop-blue").label("v0");
    world.eb().add_environment(blue.cname_prefix("shop-www"));
    world.manifest(&format!("environments: {{shop-prod: {PAIR}, shop-test: {{follow: '*'}}}}"));
    world.minutes(2).await;
    world.upload("v1");
    world.minutes(15).await;
    let whole = history(&world, "shop-prod").await;
    assert!(whole.iter().any(|notice| notice["change"] == "swap"));
    assert!(whole.iter().any(|notice| notice["environment"] == "shop-green"));

    for (entries, names) in [
        (String::new(), &["shop-prod", "shop-blue", "shop-green"][..]),
        (format!("shop-main: {PAIR}"), &["shop-main", "shop-prod", "shop-blue"]),
        (String::new(), &["shop-main", "shop-prod", "shop-green"]),
    ] {
        world.manifest(&format!("environments: {{{entries}}}"));
        world.minutes(16).await;
        for name in names {
            let shown = history(&world, name).await;
            assert!(shown.starts_with(&whole), "{name} with {{{entries}}}: {shown:#?}");
            assert!(shown.iter().all(|notice| notice["environment"] != "shop-test"));
        }
    }
}

#[tokio::test(start_paused = true)]
async fn until_shows_the_latest_before_then() {
    let world = World::new(&["shop-prod"]).await;
    world.manifest("environments: {shop-prod: {follow: '*'}}");
    for label in ["v1", "v2", "v3"] {
        world.upload(label);
        world.minutes(20).await;
    }
    let second = &field(&world, "shop-prod", "time").await[2];
    for (flags, labels) in [
        ("--until 25m".into(), &["v1", "v1", "v2", "v2"][..]),
        ("--until 25m --limit 1".into(), &["v2"]),
        ("--since 45m --until 25m".into(), &["v2", "v2"]),
        ("--since 25m --until 25m".into(), &[]),
        (format!("--until {second}"), &["v1", "v1"]),
        ("--until 1960-01-01".into(), &[]),
        ("--until 2400-01-01 --limit 1".into(), &["v3"]),
    ] {
        assert_eq!(field(&world, &format!("shop-prod {flags}"), "label").await, labels, "{flags}");
    }
    let run = world.cli("history --since 1h --until 2h").await;
    assert!(run.code == 2 && run.err.contains("is earlier than --since"), "{run:?}");
}
