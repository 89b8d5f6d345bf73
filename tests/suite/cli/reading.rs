//! `import`, `plan`, `status`, `history` and `reload`, and how commands report errors.

use std::fs;

use beanpole::{
    model::option::VARIABLES,
    sandbox::{Ending, Fault, NewEnvironment, Tier},
};
use serde_json::json;

use crate::world::{World, template};

#[tokio::test(start_paused = true)]
async fn an_imported_manifest_changes_nothing_and_holds_no_secret() {
    let world = World::new(&["true"]).await;
    let odd = NewEnvironment::new("shop", "shop-prod")
        .label("1.10 \"a\" #b: *é")
        .option(VARIABLES, "KEY", "hunter2");
    world.eb().add_environment(odd);
    world.eb().add_environment(NewEnvironment::new("shop", "shop-bare"));
    world.eb().add_environment(NewEnvironment::new("shop", "shop-eks").tier(Tier::Cluster));
    let import = world.cli("import shop").await;
    assert!(
        import.code == 0 && !import.out.contains("hunter2") && import.err.contains("shop-eks"),
        "{import:?}"
    );
    world.manifest(&import.out);
    assert_eq!(world.cli("plan shop --check").await.code, 0);
    world.minutes(16).await;
    assert!(world.writes().is_empty() && world.notifications().is_empty());
    assert_eq!(world.cli("status shop").await.out.matches("up to date").count(), 3);
}

#[tokio::test(start_paused = true)]
async fn a_plan_from_local_files_hides_variables_and_changes_nothing() {
    let world = World::new(&["shop-prod"]).await;
    world.template("web", &[("KEY", "old-secret"), ("GONE", "x")]);
    world.manifest("environments: {shop-prod: {template: web}}");
    world.minutes(5).await;
    let (folder, items) = (tempfile::tempdir().unwrap(), world.items());
    fs::create_dir(folder.path().join("templates")).unwrap();
    fs::write(folder.path().join("templates/web.cfg.yml"), template(&[("KEY", "new-secret")]))
        .unwrap();
    let manifest = "environments: {shop-prod: {template: web, version: v9, settings: {'aws:autoscaling:asg': {MaxSize: 9}}}}";
    fs::write(folder.path().join("beanpole.yml"), manifest).unwrap();
    let command = format!("plan shop --file {}", folder.path().display());

    let plan = world.cli(&format!("{command} --check")).await;
    let expected = String::from(
        "shop-prod: change settings\n  \
         ~ MaxSize: \"4\" -> \"9\" (settings)\n  \
         - GONE (no longer desired)\n  \
         ~ KEY: (hidden) -> (hidden) (template web)\n  \
         version: v0 -> v9\n",
    );
    assert_eq!((plan.code, plan.out), (3, expected));
    assert!(!world.cli(&format!("{command} --json")).await.out.contains("-secret"));
    assert!(
        world
            .cli(&format!("{command} --show-values"))
            .await
            .out
            .contains("\"old-secret\" -> \"new-secret\"")
    );
    assert!(world.cli("plan shop --explain").await.out.contains("KEY comes from template web"));
    assert_eq!(world.cli("plan shop --check").await.code, 0);
    assert_eq!((world.items(), world.updates("shop-prod").len()), (items, 1));
}

#[tokio::test(start_paused = true)]
async fn status_says_what_is_wrong() {
    let world = World::new(&["shop-prod", "shop-test", "shop-other"]).await;
    world.template("web", &[("MODE", "live")]);
    world.manifest(
        "environments: {shop-prod: {follow: '*'}, shop-test: {template: web}, shop-typo: {}}",
    );
    world.eb().on_label("v1", Ending::Fails);
    world.release("v1").await;
    world.eb().configure("shop-test", VARIABLES, "MODE", "by-hand").unwrap();
    world.put_object("shop/\u{1b}[2Jv2.zip", "no archive");
    world.minutes(3).await;
    let status = world.cli("status").await;
    for expected in [
        "v1 failed here",
        "no such environment",
        "not managed",
        "changed from outside",
        "v2.zip was refused",
    ] {
        assert!(status.words().contains(expected), "{expected} in {}", status.out);
    }
    assert!(!status.out.contains('\u{1b}') && !status.out.contains("by-hand"));
    let status = world.cli("status shop --json").await.json();
    let envs = &status["applications"][0]["environments"];
    assert_eq!(
        (&envs[0]["wanted"], &envs[0]["waiting"][0]["reason"]),
        (&json!("v1"), &json!("version-failed"))
    );
    assert_eq!(envs[1]["drift"], json!([format!("{VARIABLES}:MODE")]));
}

#[tokio::test(start_paused = true)]
async fn a_broken_manifest_fails_a_plan_and_heads_the_status() {
    let world = World::new(&["shop-prod"]).await;
    world.manifest("environments: {shop-prod: {folow: '*'}}");
    let plan = world.cli("plan shop").await;
    assert!(plan.code == 1 && plan.err.contains("shop/beanpole.yml:1"), "{plan:?}");
    let status = world.cli("status shop").await.words();
    assert!(
        status.contains("DETAILS shop/ - - needs attention")
            && status.contains("shop/beanpole.yml:1"),
        "{status}"
    );
    assert!(world.cli("deploy shop-prod v0").await.err.contains("until the manifest is fixed"));
}

#[tokio::test(start_paused = true)]
async fn history_gives_causes_and_outcomes() {
    let world = World::new(&["shop-prod"]).await;
    world.manifest("environments: {shop-prod: {follow: '*'}}");
    world.eb().on_label("v1", Ending::Fails);
    world.release("v1").await;
    let history = world.cli("history shop-prod --json").await.json();
    let events: Vec<_> =
        history["history"].as_array().unwrap().iter().map(|notice| &notice["event"]).collect();
    assert_eq!(
        events,
        ["Rollout Started", "Rollout Failed", "Rollback Started", "Rollback Succeeded"]
    );
    assert!(world.cli("history shop-prod").await.out.contains("Cause: the upload of shop/v1.zip"));
    assert_eq!(world.cli("history shop-prod --limit 1").await.out.lines().count(), 2);
    assert!(world.cli("history shop").await.out.contains("Version Registered"));
}

#[tokio::test(start_paused = true)]
async fn reload_asks_first_and_then_goes_past_overrides_and_after() {
    let world = World::new(&[]).await;
    world.eb().add_environment(
        NewEnvironment::new("shop", "shop-prod").option(VARIABLES, "MODE", "theirs"),
    );
    world.template("web", &[("MODE", "ours"), ("NEW", "1")]);
    world.manifest(
        "environments: {shop-gone: {template: web}, shop-prod: {template: web, after: shop-gone}}",
    );
    world.minutes(2).await;
    let unasked = world.cli("reload shop-prod").await;
    assert!(
        unasked.code == 2 && unasked.out.contains("~ MODE") && unasked.err.contains("--yes"),
        "{unasked:?}"
    );
    world.minutes(2).await;
    assert!(world.writes().is_empty());
    assert_eq!(world.cli("reload shop-prod --yes").await.code, 0);
    assert_eq!(world.cli("wait shop-prod").await.code, 0);
    assert_eq!(
        ["MODE", "NEW"].map(|name| world.env("shop-prod").variable(name).map(String::from)),
        [Some("ours".into()), Some("1".into())]
    );
    world.assert_at_rest().await;
}

#[tokio::test(start_paused = true)]
async fn what_is_missing_gets_one_clear_line() {
    let world = World::new(&["shop-prod", "shop-other"]).await;
    world.manifest("environments: {shop-prod: {}}");
    world.settle().await;
    for (command, expected) in [
        ("status shoq", "no application shoq in us-east-1: choose from shop"),
        ("versions shoq", "no application shoq"),
        ("plan shoq", "no application shoq"),
        ("status --stack other", "no stack other in us-east-1"),
        ("retry shop-prd", "no environment shop-prd"),
        ("deploy shop-prod v9", "no usable version v9"),
        ("deploy shop-other v0", "does not name shop-other"),
        ("rollback shop-prod", "no earlier good version"),
    ] {
        let run = world.cli(command).await;
        assert!(
            run.code == 1 && run.err.lines().count() == 1 && run.err.contains(expected),
            "{command}: {run:?}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_cleanup_that_fails_says_why_with_json_too() {
    let world = World::new(&[]).await;
    world.switch(|switches| switches.schedules = false);
    world.upload("v1");
    world.minutes(1).await;
    world.manifest("retention: {keep_last: 0, keep_days: 0, delete_uploads: true}");
    world.settle().await;
    world.faults(|call| (call.param("Key") == Some("shop/v1.zip")).then_some(Fault::Denied));
    let run = world.cli("cleanup shop --json").await;
    assert!(run.code == 1 && run.err.starts_with("shop: s3:"), "{run:?}");
    assert_eq!(run.json()["applications"][0]["application"], "shop");
}
