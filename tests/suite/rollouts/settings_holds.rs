//! `beanpole rollback --settings`.

use super::*;

async fn edited(keys: &str, values: &[&str]) -> World {
    let world = single(keys).await;
    for value in values {
        set_mode(&world, value);
        world.minutes(5).await;
    }
    world
}

#[tokio::test(start_paused = true)]
async fn each_goes_one_change_back_and_holds_there_until_resume() {
    let world = edited("template: web, follow: '*', drift: repair", &["b", "c"]).await;
    for value in ["b", "a"] {
        order(&world, "rollback shop-prod --settings").await;
        assert_eq!(mode(&world, PROD), value);
    }
    let run = world.cli("rollback shop-prod --settings").await;
    assert!(run.code == 1 && run.err.contains("no earlier settings"), "{run:?}");
    let status = world.cli("status shop-prod").await.words();
    assert!(status.contains("held on its earlier settings by user/operator"), "{status}");
    assert!(world.cli("reload shop-prod --yes").await.err.contains("beanpole resume"));

    set_mode(&world, "d");
    world.release("v1").await;
    world.assert_at_rest().await;
    assert_eq!((mode(&world, PROD), world.label(PROD)), ("a".into(), "v0".into()));
    order(&world, "resume shop-prod").await;
    world.minutes(8).await;
    assert_eq!((mode(&world, PROD), world.label(PROD)), ("d".into(), "v1".into()));
    world.assert_at_rest().await;
}

#[tokio::test(start_paused = true)]
async fn only_retry_brings_the_change_again() {
    let world = edited("template: web", &["b"]).await;
    order(&world, "rollback shop-prod --settings").await;
    order(&world, "resume shop-prod").await;
    world.assert_at_rest().await;
    assert!(reasons(&world).await.contains("settings-withdrawn"));
    order(&world, "retry shop-prod").await;
    world.minutes(5).await;
    assert_eq!((mode(&world, PROD).as_str(), reasons(&world).await.as_str()), ("b", "[]"));
}

#[tokio::test(start_paused = true)]
async fn it_passes_a_suspension_and_takes_back_a_change_that_is_under_way() {
    let world = edited("template: web", &["b"]).await;
    set_mode(&world, "c");
    seconds(&world, 20).await;
    order(&world, "suspend shop-prod").await;
    order(&world, "rollback shop-prod --settings").await;
    assert_eq!((mode(&world, PROD).as_str(), taken(&world, is_update)), ("b", 3));
    world.assert_at_rest().await;
}

#[tokio::test(start_paused = true)]
async fn it_fails_if_the_environment_does_not_recover() {
    let world = edited("template: web", &["b"]).await;
    world.eb().on_next(PROD, SICKENS);
    let run = world.cli("rollback shop-prod --settings").await;
    assert!(run.code == 1 && format!("{run:?}").contains("its health turned Red"), "{run:?}");
}

#[tokio::test(start_paused = true)]
async fn a_plain_rollback_warns_when_the_last_change_was_to_settings() {
    for settings_last in [true, false] {
        let world = edited("template: web, follow: '*'", &["b"]).await;
        world.release("v1").await;
        if settings_last {
            set_mode(&world, "c");
            world.minutes(5).await;
        }
        let run = world.cli("rollback shop-prod").await;
        assert_eq!((run.code, run.err.contains("`--settings`")), (0, settings_last), "{run:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn the_settings_can_follow_a_version_back() {
    let world = single("template: web, follow: '*'").await;
    world.release("v1").await;
    set_mode(&world, "b");
    world.minutes(5).await;
    order(&world, "rollback shop-prod").await;
    order(&world, "rollback shop-prod --settings").await;
    assert_eq!((mode(&world, PROD), world.label(PROD)), ("a".into(), "v0".into()));
    world.assert_at_rest().await;
}

#[tokio::test(start_paused = true)]
async fn a_pair_swaps_back_if_only_settings_differ_and_else_changes_its_live_side() {
    for (release, expected) in [(false, "blue v0"), (true, "blue v1")] {
        let world = pair("template: web, follow: '*'").await;
        set_mode(&world, "b");
        world.minutes(9 + DRAIN).await;
        if release {
            world.upload("v1");
            world.minutes(12).await;
        }
        order(&world, "rollback shop-api --settings").await;
        assert_eq!((live(&world), mode(&world, BLUE)), (expected.into(), "a".into()));
        world.assert_at_rest().await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_change_that_never_arrived_takes_no_earlier_one_with_it() {
    let world = edited("template: web", &["b"]).await;
    world.fault_once(beanpole::sandbox::Fault::CrashBefore, is_update);
    set_mode(&world, "c");
    seconds(&world, 20).await;
    order(&world, "rollback shop-prod --settings").await;
    world.minutes(10).await;
    assert_eq!((mode(&world, PROD).as_str(), taken(&world, is_update)), ("b", 1));
}

#[tokio::test(start_paused = true)]
async fn a_second_request_passes_a_change_that_cannot_be_put_back() {
    let world = edited("template: web", &["b"]).await;
    world.template("web", &[("MODE", "b"), ("POOL", "5")]);
    world.minutes(5).await;
    world.eb().configure(PROD, VARIABLES, "POOL", "50").unwrap();
    world.minutes(3).await;
    let run = world.cli("rollback shop-prod --settings").await;
    assert!(run.code == 1 && format!("{run:?}").contains("No setting was put back"), "{run:?}");
    order(&world, "rollback shop-prod --settings").await;
    assert_eq!(mode(&world, PROD), "a");
}

#[tokio::test(start_paused = true)]
async fn it_ends_at_once_if_the_rollback_cannot_be_sent() {
    let world = edited("template: web", &["b"]).await;
    beanpole::local::attach(&world, true);
    let run = world.cli("rollback shop-prod --settings").await;
    let said = format!("{run:?}");
    assert!(
        run.code == 1 && said.contains("only observes") && !said.contains("goes on"),
        "{run:?}"
    );
}
