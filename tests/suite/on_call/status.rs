//! `status`: one table, problems first, and one entry's story.

use beanpole::sandbox::{NewEnvironment, Setup};

use super::*;

/// The words of the output, with its lines joined.
async fn words(world: &World, args: &str) -> String {
    world.cli(args).await.words()
}

#[tokio::test(start_paused = true)]
async fn fifteen_applications_are_one_table_with_the_red_one_first() {
    let world = World::new(&[]).await;
    for app in (1..=15).map(|number| format!("app{number:02}")) {
        for name in ["staging", "production"] {
            let label = "0123456789abcdef0123456789abcdef01234567";
            world
                .eb()
                .add_environment(NewEnvironment::new(&app, &format!("{app}-{name}")).label(label));
        }
        let manifest = format!("environments: {{{app}-staging: {{}}, {app}-production: {{}}}}");
        world.put_object(&format!("{app}/beanpole.yml"), manifest);
    }
    world.minutes(16).await;
    world.eb().set_health("app09-staging", Health::Red);
    world.eb().set_health("app12-production", Health::Grey);
    world.cli(&format!("suspend app02-staging --reason {}", "long-".repeat(90))).await;
    let run = world.cli("status").await;
    let lines = Vec::from_iter(run.out.lines());
    let row = |at: usize| Vec::from_iter(lines[at].split_whitespace().take(4)).join(" ");
    assert_eq!(row(1), "app09-staging 0123456..1234567 Red unhealthy", "{}", run.out);
    assert_eq!(row(2), "app12-production 0123456..1234567 Grey unproven");
    assert_eq!(row(3), "app02-staging 0123456..1234567 Green suspended");
    assert!(lines.len() <= 35 && lines.iter().all(|line| line.len() <= 100), "{}", run.out);
    assert_eq!(run.out.matches("up to date").count(), 27);
}

#[tokio::test(start_paused = true)]
async fn a_row_says_who_stopped_it_and_what_is_queued() {
    for shape in SHAPES {
        for (stop, word) in [
            ("freeze shop", "frozen"),
            ("suspend shop-prod", "suspended"),
            ("deploy shop-prod v1", "held"),
        ] {
            let shop = following(shape).await;
            shop.order(&format!("{stop} --reason audit")).await;
            shop.upload("v2");
            shop.edit(&[("MODE", "a"), ("KILL_SWITCH", "on")]).await;
            let table = words(&shop, "status").await;
            let row = format!(
                "shop-prod v1 Green {word} {word} by operator 17m ago (audit); queued: v2, KILL_SWITCH"
            );
            assert!(table.contains(&row), "{shape:?}: {table}");
            let summary = summary(&shop, PROD).await;
            assert_eq!(
                summary["queued"]["options"][0],
                "aws:elasticbeanstalk:application:environment:KILL_SWITCH"
            );
            assert_eq!(summary["stops"][0]["reason"], "audit");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_later_command_does_not_take_the_credit_for_a_hold() {
    let shop = following(Shape::Lone).await;
    shop.order("rollback shop-prod --reason checkout").await;
    shop.order("restart shop-prod --reason memory").await;
    assert_eq!(summary(&shop, PROD).await["stops"][0]["reason"], "checkout");
}

#[tokio::test(start_paused = true)]
async fn the_story_has_the_last_failure_under_any_of_the_entrys_names() {
    let shop = following(Shape::Pair).await;
    shop.eb().on_label("v2", FAILS_UNDER_TRAFFIC);
    shop.ship("v2").await;
    shop.minutes(10).await;
    for name in [PROD, BLUE, "shop/shop-prod-green"] {
        let story = words(&shop, &format!("status {name}")).await;
        for part in [
            "shop/shop-prod: needs attention",
            "Runs v1 on shop-prod-",
            "Idle side v2",
            "Release 2 with v1, good",
            "went live, and its health turned Red",
            "Cause: the upload of shop/v2.zip",
            "Next beanpole logs shop-prod",
        ] {
            assert!(story.contains(part), "{part}: {story}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_firing_alarm_is_not_up_to_date() {
    let shop = Shop::new(Shape::Lone, &[(PROD, "health: {alarms: [errors]}")]).await;
    shop.set_alarm("errors", true);
    assert!(words(&shop, "status").await.contains("Green unhealthy the alarm errors is firing"));
}

#[tokio::test(start_paused = true)]
async fn an_application_wins_over_an_environment_of_its_name() {
    let shop = Shop::new(Shape::Lone, &[("shop", ""), (PROD, "")]).await;
    assert!(words(&shop, "status shop").await.contains("shop-prod v0"));
    assert!(words(&shop, "status shop/shop").await.starts_with("shop/shop: up to date"));
    let unknown = shop.cli("status shop-prid").await;
    assert!(
        unknown.code == 1 && unknown.err.contains("there is no environment shop-prid"),
        "{unknown:?}"
    );
}

#[tokio::test(start_paused = true)]
async fn the_way_past_a_freeze_is_not_offered_for_a_version_that_failed_elsewhere() {
    let shop = Shop::new(Shape::Lone, &[(STAGING, FOLLOWS), (PROD, FOLLOWS)]).await;
    shop.order("freeze shop-prod").await;
    shop.eb().on_label("v1", Ending::Fails);
    shop.ship("v1").await;
    assert_eq!(summary(&shop, PROD).await["advice"]["command"], "beanpole status shop-staging");
}

#[tokio::test(start_paused = true)]
async fn a_stack_that_only_observes_rolls_nothing_out() {
    let parameters = [("ObserveOnly".to_owned(), "true".to_owned())].into();
    let world = World::with(Setup { parameters, ..Setup::default() }, &[PROD]).await;
    world.manifest("environments: {shop-prod: {follow: '*'}}");
    world.upload("v1");
    world.minutes(16).await;
    let table = words(&world, "status").await;
    assert!(
        table.contains("Green waiting would deploy v1") && table.contains("No problems"),
        "{table}"
    );
    assert_eq!(summary(&world, PROD).await["release"], Value::Null);
}
