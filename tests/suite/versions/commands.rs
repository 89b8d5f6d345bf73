//! `versions`, `cleanup`, `delete` and `restore`.

use super::*;

#[tokio::test(start_paused = true)]
async fn versions_lists_who_needs_each_and_the_trash_and_the_headroom() {
    let world = shop(&["shop-prod", "shop-test"]).await;
    register(&world, &["v1", "v2"]).await;
    world.cli("delete shop v1").await;
    let out = world.cli("versions shop").await.out;
    let row = |label| out.lines().find(|line| line.starts_with(label)).unwrap_or_default();
    assert!(row("v0").contains("shop-prod runs it") && row("v0").contains("shop-test"), "{out}");
    assert!(row("v1").contains("beanpole restore") && row("v2").contains("no `retention`"));
    assert!(out.contains("holds 2 of 1000"));
}

#[tokio::test(start_paused = true)]
async fn a_dry_run_writes_nothing_and_shows_what_the_run_then_does() {
    let world = shop(&["shop-prod"]).await;
    register(&world, &["v1", "v2"]).await;
    world.cli("delete shop v1").await;
    manifest(&world, STRICT).await;
    world.skip(Duration::from_secs(8 * 24 * 3600));
    world.clear_calls();
    let plan = world.cli("cleanup --dry-run --json").await.json();
    assert!(world.calls().iter().all(|call| call.is_read()));
    assert_eq!(plan["applications"][0]["purged"], json!(["v1"]));
    assert_eq!(plan["applications"], world.cli("cleanup --json").await.json()["applications"]);
    assert_eq!((world.labels().len(), copies(&world)), (1, 1));
}

#[tokio::test(start_paused = true)]
async fn delete_refuses_a_needed_version_and_names_the_environments() {
    let world = shop(&["shop-prod", "shop-test"]).await;
    let run = world.cli("delete shop v0").await;
    assert_eq!(run.code, 1);
    assert!(["shop-prod", "shop-test", "--force"].iter().all(|w| run.err.contains(w)), "{run:?}");
    assert_eq!(world.cli("delete shop v0 --force").await.code, 0);
    assert!(world.labels().is_empty());
}

#[tokio::test(start_paused = true)]
async fn mistakes_are_named_and_change_nothing() {
    let world = shop(&[]).await;
    register(&world, &["v1"]).await;
    manifest(&world, "environments: [").await;
    for (args, code, words) in [
        ("delete shop v1", 1, "pins are unknown"),
        ("delete shop v9", 1, "no version v9"),
        ("restore shop v9", 1, "no bundle is kept"),
        ("restore shop v1", 0, "is a version already"),
        ("cleanup shop", 1, "Stopped"),
        ("versions shop", 0, "the manifest is broken"),
    ] {
        let run = world.cli(args).await;
        assert!(run.code == code && format!("{run:?}").contains(words), "{args}: {run:?}");
    }
    assert_eq!(world.labels(), ["v1"]);
}

#[tokio::test(start_paused = true)]
async fn delete_does_not_take_over_a_deletion_that_is_under_way() {
    let world = shop(&[]).await;
    register(&world, &["v1"]).await;
    manifest(&world, STRICT).await;
    let mut pause = world.pause(|call| call.operation == "DeleteApplicationVersion");
    let operator = async {
        pause.reached().await;
        let runs = [world.cli("delete shop v1").await, world.cli("restore shop v1").await];
        pause.release();
        runs
    };
    let ((), runs) = tokio::join!(clean(&world), operator);
    assert!(runs.iter().all(|run| run.err.contains("being deleted")), "{runs:?}");
    assert_said(&world, "Version Deleted", "nothing needs it");
}

#[tokio::test(start_paused = true)]
async fn a_version_that_an_interrupted_cleanup_left_can_be_deployed_once_its_mark_expires() {
    let world = shop(&["shop-prod"]).await;
    register(&world, &["v1"]).await;
    manifest(&world, &format!("{STRICT}\nenvironments: {{shop-prod: {{}}}}")).await;
    let crash = beanpole::sandbox::Fault::CrashBefore;
    world.fault_once(crash, |call| call.operation == "DeleteApplicationVersion");
    assert_eq!(world.cli("cleanup").await.code, 1);
    assert_eq!(world.cli("deploy shop-prod v1 --no-wait").await.code, 1);
    world.skip(Duration::from_secs(16 * 60));
    assert_eq!(world.cli("deploy shop-prod v1 --no-wait").await.code, 0);
    world.settle().await;
    assert_eq!(world.updates("shop-prod"), ["v1"]);
}
