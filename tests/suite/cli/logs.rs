//! `logs`: which log is shown, how, and that it goes nowhere else.

use std::time::Duration;

use beanpole::sandbox::{Ending, Fault, Health, NewEnvironment};
use serde_json::json;

use crate::world::{Run, World};

const PROD: &str = "shop-prod";
const SICKENS: Ending = Ending::Turns(Health::Red, Duration::from_secs(30));

/// `shop-prod` on two instances, following every upload.
async fn shop() -> World {
    let world = World::new(&[]).await;
    let prod = NewEnvironment::new("shop", PROD).label("v0");
    world.eb().add_environment(prod.option("aws:autoscaling:asg", "MinSize", "2"));
    world.manifest("environments: {shop-prod: {follow: '*'}}");
    world.minutes(1).await;
    world
}

/// The pair `shop-api`, where `shop-blue` is live.
async fn pair() -> World {
    let world = World::new(&["shop-green"]).await;
    let blue = NewEnvironment::new("shop", "shop-blue").label("v0");
    world.eb().add_environment(blue.cname_prefix("shop-api"));
    world.manifest(
        "environments: {shop-api: {pair: [shop-blue, shop-green], cname_prefix: shop-api, follow: '*'}}",
    );
    world.minutes(1).await;
    world
}

/// Releases a version whose deploy fails on `name` and leaves this log, if any.
async fn fail(world: &World, name: &str, label: &str, log: Option<&[u8]>) {
    world.eb().on_label(label, Ending::Fails);
    world.release(label).await;
    let call = world.writes().into_iter().rfind(|call| {
        call.operation == "UpdateEnvironment" && call.param("VersionLabel") == Some(label)
    });
    let file = format!("{}/eb-deployment-{}.log", world.env(name).id, call.unwrap().request_id);
    if let Some(log) = log {
        let key = format!("resources/environments/logs/deployments/{file}");
        world.put_object_in(&world.eb().bucket(), &key, log.to_vec());
    }
}

fn instance(world: &World, at: usize) -> String {
    world.env(PROD).instances[at].id.clone()
}

fn requests(world: &World) -> usize {
    world.writes().iter().filter(|call| call.operation == "RequestEnvironmentInfo").count()
}

#[track_caller]
fn assert_fails(run: &Run, words: &str) {
    assert!(run.code == 1 && run.out.is_empty() && run.err.contains(words), "{run:?}");
}

#[tokio::test(start_paused = true)]
async fn the_last_failed_deployments_log_is_shown_after_its_rollback() {
    let world = shop().await;
    fail(&world, PROD, "v1", Some(b"first")).await;
    fail(&world, PROD, "v2", Some(b"[ERROR] pip failed\n")).await;
    assert_eq!(world.updates(PROD), ["v1", "v0", "v2", "v0"]);
    let run = world.cli("logs shop-prod").await;
    let lines: Vec<_> = run.out.lines().collect();
    assert!(
        lines[0].starts_with("shop-prod: log of the deployment that failed at 2026-"),
        "{run:?}"
    );
    assert_eq!((run.code, &lines[1..], requests(&world)), (0, &["[ERROR] pip failed"][..], 0));

    let json = world.cli("logs shop-prod --json").await.json();
    assert_eq!([&json["environment"], &json["source"]], [PROD, "deployment"]);
    assert_eq!(json["logs"][0]["text"], "[ERROR] pip failed\n");
    assert_eq!(world.cli("logs shop-prod --tail --json").await.json()["source"], "tail");
}

#[tokio::test(start_paused = true)]
async fn an_earlier_log_is_not_passed_off_as_that_of_a_later_failure() {
    let world = shop().await;
    fail(&world, PROD, "v1", Some(b"first")).await;
    fail(&world, PROD, "v2", None).await;
    let run = world.cli("logs shop-prod --json").await;
    assert!(run.json()["source"] == "tail" && run.err.contains("left no log"), "{run:?}");

    fail(&world, PROD, "v3", Some(b"third")).await;
    world.eb().on_label("v4", SICKENS);
    world.upload("v4");
    world.minutes(15).await;
    assert_eq!(world.said("Rollout Failed").len(), 4);
    assert_eq!(world.cli("logs shop-prod --json").await.json()["source"], "tail");
}

#[tokio::test(start_paused = true)]
async fn tail_logs_are_fresh_and_go_only_to_the_terminal() {
    let world = shop().await;
    world.set_tail(&instance(&world, 0), "stale");
    assert!(world.cli("logs shop-prod").await.out.contains("stale"));
    world.set_tail(&instance(&world, 0), "TOKEN=hunter2");
    let (run, json) = (world.cli("logs shop-prod").await, world.cli("logs shop-prod --json").await);
    assert!(run.code == 0 && run.out.contains("hunter2") && !run.out.contains("stale"), "{run:?}");
    assert!(run.out.contains(&format!("{} is running", instance(&world, 1))), "{run:?}");
    assert_eq!(json.json()["logs"].as_array().unwrap().len(), 2);
    for printed in [&run.out, &run.err, &json.out, &json.err] {
        assert!(!printed.contains("http") && !printed.contains("X-Amz"), "{printed}");
    }
    world.assert_at_rest().await;
    let elsewhere = json!([world.items(), world.published(), run.err, json.err]).to_string();
    assert!(!elsewhere.contains("hunter2") && !elsewhere.contains("X-Amz"));
}

#[tokio::test(start_paused = true)]
async fn terminal_controls_are_shown_as_text() {
    let world = shop().await;
    fail(&world, PROD, "v1", Some(b"\x1b[2Ja\r\n\tb\rc\xc2\x9b\xe2\x80\xae\xff")).await;
    let safe = "\\u{1b}[2Ja\n\tb\\rc\\u{9b}\\u{202e}\u{fffd}\n";
    assert_eq!(world.cli("logs shop-prod").await.out.split_once('\n').unwrap().1, safe);
    assert_eq!(world.cli("logs shop-prod --json").await.json()["logs"][0]["text"], safe);
}

#[tokio::test(start_paused = true)]
async fn a_long_log_keeps_its_end_and_an_empty_one_is_no_error() {
    let world = shop().await;
    fail(&world, PROD, "v1", Some(("line\n".repeat(200_000) + "the end").as_bytes())).await;
    let run = world.cli("logs shop-prod").await;
    assert!(run.out.len() < 257 * 1024 && run.out.ends_with("the end\n"));
    assert!(run.out.contains("(only the last 256 KiB of s3://elasticbeanstalk-"));
    fail(&world, PROD, "v2", Some(b"")).await;
    let log = &world.cli("logs shop-prod --json").await.json()["logs"][0];
    assert_eq!((&log["text"], &log["truncated"]), (&json!(""), &json!(false)));
}

#[tokio::test(start_paused = true)]
async fn twenty_instances_are_shown_at_most() {
    let world = World::new(&[]).await;
    let big = NewEnvironment::new("shop", PROD).label("v0").option(
        "aws:autoscaling:asg",
        "MaxSize",
        "30",
    );
    world.eb().add_environment(big.option("aws:autoscaling:asg", "MinSize", "25"));
    let run = world.cli("logs shop-prod").await;
    assert_eq!(run.out.matches("is running").count(), 20, "{run:?}");
    assert!(run.err.contains("20 of 25 instances"), "{run:?}");
}

#[tokio::test(start_paused = true)]
async fn a_pair_shows_the_side_that_failed_or_else_the_live_one() {
    let world = pair().await;
    let run = world.cli("logs shop-api").await;
    assert!(run.err.contains("the live side, shop-blue") && run.out.starts_with("shop-blue: tail"));
    fail(&world, "shop-green", "v1", Some(b"green broke")).await;
    let run = world.cli("logs shop-api").await;
    assert!(run.err.contains("the idle side, shop-green, which failed at"), "{run:?}");
    assert!(run.out.contains("green broke"), "{run:?}");
    let json = world.cli("logs shop-blue --json").await.json();
    assert_eq!((&json["environment"], &json["live"]), (&json!("shop-blue"), &json!(true)));
}

#[tokio::test(start_paused = true)]
async fn a_pair_shows_the_side_that_it_swapped_back_from() {
    let world = pair().await;
    world.upload("v1");
    while world.env("shop-green").cname_prefix() != Some("shop-api") {
        world.advance(Duration::from_secs(20)).await;
    }
    world.eb().set_health("shop-green", Health::Red);
    world.minutes(15).await;
    assert_eq!(world.env("shop-blue").cname_prefix(), Some("shop-api"));
    let run = world.cli("logs shop-api").await;
    assert!(run.err.contains("the idle side, shop-green, which failed at"), "{run:?}");
}

#[tokio::test(start_paused = true)]
async fn a_busy_environment_is_waited_for() {
    let world = shop().await;
    world.upload("v1");
    world.advance(Duration::from_secs(30)).await;
    assert_fails(&world.cli("logs shop-prod --timeout 10s").await, "only when it is Ready");
    let run = world.cli("logs shop-prod").await;
    assert!(run.code == 0 && run.err.contains("waiting until it is Ready"), "{run:?}");
    world.minutes(5).await;
    assert_eq!(world.said("Rollout Succeeded").len(), 1);
}

#[tokio::test(start_paused = true)]
async fn instances_that_do_not_answer_are_told_of() {
    let world = shop().await;
    world.silence_instance(&instance(&world, 0));
    let run = world.cli("logs shop-prod").await;
    assert!(run.code == 0 && run.err.contains("1 of 2 instances"), "{run:?}");
    world.silence_instance(&instance(&world, 1));
    assert_fails(
        &world.cli("logs shop-prod").await,
        "no instance of shop-prod sent logs within 2m",
    );
}

#[tokio::test(start_paused = true)]
async fn a_failed_request_gives_its_reason_and_hides_no_deployments_log() {
    let world = shop().await;
    fail(&world, PROD, "v1", Some(b"the reason")).await;
    world.eb().edit(PROD, |env| env.instances.clear());
    assert_fails(&world.cli("logs shop-prod --tail").await, "Failed to pull logs");
    assert!(world.cli("logs shop-prod").await.out.contains("the reason"));
}

#[tokio::test(start_paused = true)]
async fn errors_name_the_fix() {
    let world = shop().await;
    assert_fails(&world.cli("logs shop-nope").await, "see `beanpole status`");
    for operation in ["RequestEnvironmentInfo", "RetrieveEnvironmentInfo", "GetObject"] {
        world.fault_once(Fault::Denied, move |call| {
            call.operation == operation
                && call.param("Key").is_none_or(|key| key.contains("/logs/"))
        });
        assert_fails(&world.cli("logs shop-prod").await, "OperatorPolicy");
    }
    world.eb().call("TerminateEnvironment", json!({ "EnvironmentName": PROD })).unwrap();
    world.minutes(5).await;
    assert_fails(&world.cli("logs shop-prod").await, "shop-prod is terminated");
    world.manifest("environments: {shop-next: {follow: '*'}}");
    world.minutes(1).await;
    assert_fails(&world.cli("logs shop-next").await, "Beanstalk has no environment shop-next");
}
