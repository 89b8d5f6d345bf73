//! `apply` is one change, whatever happens to it, and `export` is its reverse.

use std::sync::atomic::{AtomicUsize, Ordering};

use super::*;

const SECRET: (&str, &str) = ("DB_PASSWORD", "hunter2");

/// The password is in `a`, and `gone` is a template too.
fn old() -> TempDir {
    let manifest = "environments: {shop-prod: {layers: [a, b, gone], health: {watch: 0s}}}";
    folder(manifest, &[("a", &[SECRET, ("A", "old")]), ("b", &[("B", "old")]), ("gone", &[])])
}

/// The password has moved to a template of this name, which every other value has too.
fn new(name: &str) -> TempDir {
    let manifest =
        format!("environments: {{shop-prod: {{layers: [a, b, {name}], health: {{watch: 0s}}}}}}");
    folder(&manifest, &[("a", &[("A", name)]), ("b", &[("B", name)]), (name, &[SECRET])])
}

async fn apply(world: &World, folder: &TempDir, flags: &str) -> Run {
    world.cli(&format!("apply shop {}{flags}", path(folder))).await
}

async fn applies(world: &World, folder: &TempDir, flags: &str) -> Run {
    order(world, &format!("apply shop {}{flags}", path(folder))).await
}

async fn applied() -> World {
    let world = World::new(&[PROD]).await;
    applies(&world, &old(), " --wait").await;
    assert_eq!(state(&world), "old");
    world.clear_calls();
    world
}

/// The value that both variables have. No update may ever have taken the password away.
#[track_caller]
fn state(world: &World) -> String {
    let env = world.env(PROD);
    assert_eq!((env.variable("A"), env.variable(SECRET.0)), (env.variable("B"), Some(SECRET.1)));
    for call in world.writes() {
        let sent = call.params["OptionSettings"].to_string();
        assert!(call.params["OptionsToRemove"].as_array().is_none_or(Vec::is_empty), "{call:?}");
        assert_eq!(sent.contains(r#""A""#), sent.contains(r#""B""#), "{sent}");
    }
    env.variable("A").unwrap().into()
}

fn files(world: &World) -> Vec<String> {
    world
        .objects(BUCKET)
        .into_iter()
        .filter_map(|it| Some(it.key.strip_prefix("shop/")?.into()))
        .collect()
}

fn is_write(call: &Call) -> bool {
    call.caller == "operator" && !call.is_read()
}

#[tokio::test(start_paused = true)]
async fn the_controller_sees_no_file_of_a_slow_apply_until_it_has_them_all() {
    let world = applied().await;
    world.faults(|call| is_write(call).then_some(Fault::DelayBefore(Duration::from_secs(5))));
    let run = applies(&world, &new("next"), " --wait --json").await.json();
    assert_eq!((state(&world).as_str(), world.updates(PROD).len()), ("next", 1));
    assert_eq!(run["files"]["removed"], json!(["templates/gone.cfg.yml"]));
    assert_eq!(run["environments"][0]["outcome"], "fine");
    let expected =
        ["beanpole.yml", "templates/a.cfg.yml", "templates/b.cfg.yml", "templates/next.cfg.yml"];
    assert_eq!(files(&world), expected);
    assert_eq!(messages(&world, "File Rejected"), NOTHING);
    world.assert_at_rest().await;
}

#[tokio::test(start_paused = true)]
async fn one_that_is_killed_at_any_call_is_whole_or_nothing_and_can_be_run_again() {
    let mut states = Vec::new();
    for survived in 0..10 {
        let (world, new, count) = (applied().await, new("next"), AtomicUsize::new(0));
        world.faults(move |call| {
            let made = count.fetch_add(usize::from(is_write(call)), Ordering::Relaxed);
            (call.caller == "operator" && made >= survived)
                .then_some(Fault::Denied)
                .filter(|_| made > 0 || is_write(call))
        });
        world.cli(&format!("apply shop {}", path(&new))).await;
        world.stop_faults();
        world.minutes(16).await;
        states.push(state(&world));
        let is_open = world.cli("status shop").await.words().contains("has not finished");
        assert_eq!(is_open, survived > 0 && state(&world) == "old", "{survived}");
        order(&world, &format!("apply shop {} --wait", path(&new))).await;
        assert_eq!((state(&world).as_str(), files(&world).len()), ("next", 4), "{survived}");
        assert_eq!(messages(&world, "File Rejected"), NOTHING);
    }
    states.dedup();
    assert_eq!(states, ["old", "next"]);
}

#[tokio::test(start_paused = true)]
async fn of_two_at_once_one_wins_whole_however_they_interleave() {
    let mut winners = Vec::new();
    for stalled in 0..9 {
        let (world, first, second) = (applied().await, new("first"), old());
        write(&second, "templates/a.cfg.yml", template(&[SECRET, ("A", "second")]));
        write(&second, "templates/b.cfg.yml", template(&[("B", "second")]));
        let count = AtomicUsize::new(0);
        world.faults(move |call| {
            let is_it = call.caller == "slow"
                && !call.is_read()
                && count.fetch_add(1, Ordering::Relaxed) == stalled;
            is_it.then_some(Fault::DelayBefore(Duration::from_secs(9)))
        });
        let (slow, quick) =
            (format!("apply shop {}", path(&first)), format!("apply shop {}", path(&second)));
        let (slow, quick) = tokio::join!(world.cli_as("slow", &slow), async {
            tokio::time::sleep(Duration::from_secs(3)).await;
            world.cli(&quick).await
        });
        world.minutes(20).await;
        assert_eq!((quick.code, state(&world).as_str()), (0, "second"), "{stalled}: {quick:?}");
        assert!(slow.code == 0 || slow.err.contains("another apply began"), "{slow:?}");
        assert_eq!(messages(&world, "File Rejected"), NOTHING, "{stalled}");
        let shown = world.objects(BUCKET).into_iter().filter(|it| it.key.starts_with("shop/"));
        let losers = shown.filter(|it| String::from_utf8_lossy(&it.body).contains("first"));
        assert_eq!(losers.count(), 0, "{stalled}: S3 shows what is in force");
        winners.push(slow.code);
    }
    winners.dedup();
    assert_eq!(winners, [1, 0], "the slow one loses until it has finished first");
}

#[tokio::test(start_paused = true)]
async fn a_whole_apply_between_two_reads_of_a_reconcile_is_not_seen_in_part() {
    let world = applied().await;
    let pause = world.pause(|call| {
        call.caller == "reconcile" && call.param("Key") == Some("shop/templates/b.cfg.yml")
    });
    world.send_message(beanpole::sandbox::Function::Reconcile, r#"{"task":"resync"}"#);
    world.elapse(Duration::from_secs(1)).await;
    assert!(pause.held().is_some());
    world.deliveries(|_, _| beanpole::sandbox::Delivery::Drop);
    applies(&world, &new("next"), "").await;
    pause.release();
    world.minutes(4).await;
    assert_eq!((state(&world).as_str(), messages(&world, "File Rejected").len()), ("next", 0));
}

#[tokio::test(start_paused = true)]
async fn an_edit_in_s3_counts_after_an_apply_and_after_one_that_was_killed() {
    for is_killed in [false, true] {
        let world = applied().await;
        if is_killed {
            world.faults(|call| {
                call.param("Key").is_some_and(|key| key.contains("next")).then_some(Fault::Denied)
            });
            let run = apply(&world, &new("next"), "").await;
            assert!(run.code == 1 && run.err.contains("Nothing was changed"), "{run:?}");
        }
        world.template("b", &[("B", "edited")]);
        world.minutes(3).await;
        let env = world.env(PROD);
        assert_eq!([env.variable("A"), env.variable("B")], [Some("old"), Some("edited")]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_lost_answer_to_the_last_write_is_no_failure() {
    let world = applied().await;
    world.faults(|call| {
        (is_write(call) && call.params.to_string().contains("An apply")).then_some(Fault::LostReply)
    });
    applies(&world, &new("next"), "").await;
}

#[tokio::test(start_paused = true)]
async fn files_that_would_be_refused_are_not_applied_and_the_same_files_write_nothing() {
    let (world, bad) = (applied().await, old());
    write(
        &bad,
        "templates/b.cfg.yml",
        template_with(json!({ "aws:elasticbeanstalk:command": { "Timeout": "soon" } })),
    );
    let run = world.cli(&format!("apply shop {}", path(&bad))).await;
    assert!(run.code == 1 && run.out.contains("Timeout"), "{run:?}");
    assert!(applies(&world, &old(), " --wait").await.out.contains("already"));
    assert!(!world.calls().iter().any(is_write));
}

#[tokio::test(start_paused = true)]
async fn wait_ends_with_the_verdict_on_every_environment() {
    let world = World::new(&[STAGING, PROD]).await;
    let manifest = "environments: {shop-staging: {template: web}, shop-prod: {template: web, after: shop-staging}}";
    applies(&world, &folder(manifest, &[("web", &[("MODE", "a")])]), " --wait").await;
    assert_eq!(mode(&world, PROD), "a");
    world.eb().on_value(VARIABLES, "MODE", "b", Ending::Fails);
    let run = apply(&world, &folder(manifest, &[("web", &[("MODE", "b")])]), " --wait").await;
    assert!(
        run.code == 1 && run.err.contains("shop-prod: failed") && !run.err.contains("timed out"),
        "{run:?}"
    );
}

#[tokio::test(start_paused = true)]
async fn export_gives_the_same_bytes_and_overwrites_only_when_told_to() {
    let (world, other) = (applied().await, new("next"));
    let export = format!("export shop {}", path(&other));
    let refused = world.cli_as("viewer", &export).await;
    assert!(refused.code == 1 && refused.err.contains("--force"), "{refused:?}");
    assert_eq!(world.cli_as("viewer", &format!("{export} --force")).await.code, 0);
    let read = |folder: &TempDir, path| fs::read(folder.path().join(path)).ok();
    for path in
        ["beanpole.yml", "templates/a.cfg.yml", "templates/gone.cfg.yml", "templates/next.cfg.yml"]
    {
        assert_eq!(read(&other, path), read(&old(), path), "{path}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_manifest_may_change_its_extension_and_a_damaged_record_stops_no_rollback() {
    let (world, renamed) = (applied().await, old());
    fs::rename(renamed.path().join("beanpole.yml"), renamed.path().join("beanpole.yaml")).unwrap();
    order(&world, &format!("apply shop {} --wait", path(&renamed))).await;
    world.minutes(1).await;
    assert_eq!(
        (files(&world)[0].as_str(), messages(&world, "File Rejected").len()),
        ("beanpole.yaml", 0)
    );

    world.faults(|call| (call.params["Key"]["pk"]["S"] == "APPLY#shop").then_some(Fault::Denied));
    world.eb().add_version("shop", "v1");
    order(&world, "deploy shop-prod v1").await;
    assert!(world.cli("status shop").await.out.contains("is held up"));
}

#[tokio::test(start_paused = true)]
async fn a_plan_names_the_promotion_that_a_pin_leads_to_and_wait_follows_it() {
    let world = World::new(&[STAGING, PROD]).await;
    world.release("v1").await;
    let manifest =
        "environments: {shop-staging: {version: v1}, shop-prod: {promote: shop-staging, soak: 1m}}";
    world.eb().on_next(PROD, Ending::Fails);
    let run = apply(&world, &folder(manifest, &[]), " --wait").await;
    assert!(run.out.contains("v1 follows, once shop-staging has proven it"), "{run:?}");
    assert!(run.code == 1 && run.err.contains("shop-prod: failed"), "{run:?}");
}

#[tokio::test(start_paused = true)]
async fn a_change_that_waited_keeps_its_author_through_later_applies() {
    let world = World::new(&[PROD]).await;
    world.release("v1").await;
    order(&world, "freeze shop").await;
    let manifest = "environments: {shop-prod: {version: v1, description: new}}";
    applies(&world, &folder(manifest, &[]), " --reason release").await;
    world.minutes(1).await;
    applies(&world, &folder(&format!("{manifest} # typo"), &[]), " --reason comment").await;
    order(&world, "resume shop").await;
    world.minutes(10).await;
    let reasons = world.said("Rollout Started").into_iter().map(|it| it["reason"].clone());
    assert_eq!(Vec::from_iter(reasons), ["release", "release"]);
}
