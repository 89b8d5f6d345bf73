//! Each guide, followed from the state that `beanpole sandbox` starts in.
//!
//! tests/interop/test_docs.py runs the blocks that are skipped here, and docs/getting-started.md.

use beanpole::{
    local,
    model::option::VARIABLES,
    sandbox::{Environment, NewEnvironment, RefusedMoves, Setup, Status, Tier},
};

use super::{page::files_in, reader::Reader};
use crate::{
    shop::{PROD, SECRET, STAGING},
    world::{World, messages},
};

const ROLLING: &str = "aws:autoscaling:updatepolicy:rollingupdate";
const NEXT: &str = "Python 3.14 running on 64bit Amazon Linux 2023";

async fn shop() -> World {
    let world = World::new(&[]).await;
    local::add_shop(&world);
    world
}

fn labels(world: &World) -> [String; 2] {
    [STAGING, PROD].map(|name| world.label(name))
}

/// The side of `shop-api` that users reach.
fn live(world: &World) -> Environment {
    let mut all = world.eb().environments().into_iter();
    all.find(|env| env.cname_prefix() == Some("shop-api")).unwrap()
}

#[test]
fn every_guide_has_a_test() {
    for guide in files_in("docs/guides") {
        let name = format!("\"docs/guides/{}\"", guide.file_name().unwrap().display());
        assert!(include_str!("guides.rs").contains(&name), "nothing follows {name}");
    }
}

#[tokio::test(start_paused = true)]
async fn templates() {
    let world = shop().await;
    world.eb().configure(PROD, VARIABLES, "GREETING", "Howdy").unwrap();
    world.minutes(5).await;
    let variable = |env: &str, name: &str| world.env(env).variable(name).map(String::from);
    let mut reader = Reader::new("docs/guides/templates.md", &world);

    reader.follow("Templates").await;
    assert_eq!(variable(STAGING, "GREETING").unwrap(), "Hello");
    assert_eq!([STAGING, PROD].map(|env| variable(env, "DEBUG")), [Some("1".into()), None]);
    assert_eq!(world.env(PROD).option("aws:autoscaling:asg", "MinSize"), Some("2"));
    assert_eq!(variable(PROD, "GREETING").unwrap(), "Howdy");

    reader.follow("Overrides").await;
    world.minutes(5).await;
    assert_eq!(variable(PROD, "GREETING").unwrap(), "Hello");
    assert_eq!(variable(PROD, "API_KEY").unwrap(), "set-by-hand");

    reader.follow("Launching an environment").await;
    assert_eq!(world.label("shop-demo"), "v1");
}

#[tokio::test(start_paused = true)]
async fn releases() {
    let world = shop().await;
    let mut reader = Reader::new("docs/guides/releases.md", &world);
    reader.follow("Releases and promotion").await;
    assert_eq!(labels(&world), ["v2", "v2"]);
    reader.follow("Seeing what ran").await;
    for (heading, expected) in [
        ("Rolling back by hand", ["v2", "v1"]),
        ("Deploying by hand", ["v2", "v2"]),
        ("Withdrawing a version everywhere", ["v1", "v1"]),
    ] {
        reader.follow(heading).await;
        world.minutes(20).await;
        assert_eq!(labels(&world), expected, "{heading}");
    }
}

#[tokio::test(start_paused = true)]
async fn blue_green() {
    let world = shop().await;
    let mut reader = Reader::new("docs/guides/blue-green.md", &world);
    reader.follow("Blue/green").await;
    let before = live(&world);
    assert_eq!(before.label.unwrap(), "v2");

    reader.follow("Rolling back").await;
    assert_eq!(live(&world).label.unwrap(), "v1");
    assert_eq!(world.label(&before.name), "v2");

    reader.follow("Making a pair of a lone environment").await;
    let set_by_hand = format!("API_KEY: set-by-hand\n  {ROLLING}: {{RollingUpdateEnabled: true}}");
    reader.edit("config/templates/web.cfg.yml", "GREETING: Hello", &set_by_hand);
    reader.run("beanpole apply shop config --wait").await;
    assert_eq!(world.env("shop-prod-2").cname_prefix(), Some("shop"));
}

#[tokio::test(start_paused = true)]
async fn gates() {
    let world = shop().await;
    let mut reader = Reader::new("docs/guides/gates.md", &world);
    // The sandbox begins on a Monday at midnight, UTC.
    assert!(reader.follow("Gates").await.contains("2026-01-05T08:00:00Z"));
    world.minutes(7 * 60).await;
    assert_eq!(labels(&world), ["v1", "legacy"]);
    world.minutes(60).await;
    assert_eq!(labels(&world), ["v1", "v1"]);

    let printed = reader.follow("Freezes, holds and suspensions").await;
    assert!(printed.contains("Sale") && printed.contains("Debugging"), "{printed}");
    assert!(reader.run("beanpole status shop-prod").await.contains("up to date"));
}

#[tokio::test(start_paused = true)]
async fn checks() {
    let world = shop().await;
    let mut reader = Reader::new("docs/guides/checks.md", &world);
    assert!(reader.follow("Checks").await.contains(&world.env(STAGING).cname.unwrap()));
    assert_eq!(messages(&world, "Rollout Succeeded").len(), 1);
    reader.skip("Answering from a script");
}

#[tokio::test(start_paused = true)]
async fn groups() {
    let world = shop().await;
    Reader::new("docs/guides/groups.md", &world).follow("Groups").await;
    world.minutes(20).await;
    let sent = world.writes().into_iter().filter_map(|call| {
        Some(format!("{} {}", call.param("EnvironmentName")?, call.param("VersionLabel")?))
    });
    let forth_and_back = [
        "shop-work v1",
        "shop-prod v1",
        "shop-work v2",
        "shop-prod v2",
        "shop-prod v1",
        "shop-work v1",
    ];
    assert_eq!(Vec::from_iter(sent.filter(|it| !it.starts_with(STAGING))), forth_and_back);
}

#[tokio::test(start_paused = true)]
async fn accounts() {
    let setups = [
        Setup {
            account: "111122223333".into(),
            region: "eu-west-1".into(),
            bucket: "beanpole-staging".into(),
            ..Setup::default()
        },
        Setup { seed: 1, account: "444455556666".into(), ..Setup::default() },
    ];
    let [staging, prod] = World::linked_with(setups, [&[STAGING], &[PROD]]).await;
    staging.minutes(1).await;
    let stacks = vec![("staging", &staging), ("production", &prod)];
    Reader::with_profiles("docs/guides/accounts.md", stacks).follow("Accounts and regions").await;
    prod.minutes(25).await;
    assert_eq!(prod.label(PROD), "v0");
    prod.minutes(20).await;
    assert_eq!(prod.label(PROD), "v1");
}

#[tokio::test(start_paused = true)]
async fn platforms() {
    let world = shop().await;
    world.eb().release_platform("4.7.1");
    let mut reader = Reader::new("docs/guides/platforms.md", &world);
    assert!(reader.follow("Platforms and secrets").await.contains("platform 4.7.1"));
    assert_eq!(world.updates(PROD), ["settings", "4.7.1"]);

    let restarted = || {
        let restarts = world.writes().into_iter().filter(|it| it.operation == "RestartAppServer");
        Vec::from_iter(restarts.map(|call| call.param("EnvironmentName").unwrap().to_owned()))
    };
    world.rotate(SECRET);
    world.minutes(20).await;
    reader.follow("Restarting by hand").await;
    assert_eq!(restarted(), [STAGING, PROD, STAGING]);
}

#[tokio::test(start_paused = true)]
async fn branches() {
    for is_refused in [false, true] {
        let world = shop().await;
        let mut reader = Reader::new("docs/guides/blue-green.md", &world);
        reader.follow("Blue/green").await;
        reader.turn_to("docs/guides/branches.md");
        if is_refused {
            world.switch(|it| it.refused_moves = RefusedMoves::All);
            reader.skip("Platform branches");
            reader.edit(
                "config/beanpole.yml",
                "    follow:",
                &format!("    branch: {NEXT}\n    follow:"),
            );
            reader.run("beanpole apply shop config --wait  # exits with 1").await;
            reader.follow("Launching the idle side afresh").await;
            world.minutes(30).await;
        } else {
            reader.follow("Platform branches").await;
            reader.skip("Launching the idle side afresh");
        }
        let live = live(&world);
        assert!(live.solution_stack.as_ref().unwrap().ends_with("Python 3.14"), "{live:?}");
        assert_eq!((live.label.unwrap(), live.status), ("v2".into(), Status::Ready));
    }
}

#[tokio::test(start_paused = true)]
async fn cleanup() {
    let world = shop().await;
    for label in ["v1", "v2", "v3"] {
        world.release(label).await;
    }
    let mut reader = Reader::new("docs/guides/cleanup.md", &world);
    assert!(reader.follow("Cleanup").await.contains("shop-prod"));
    world.minutes(10).await;
    reader.follow("Getting a version back").await;
    assert_eq!(messages(&world, "Version Deleted").len(), 1);
    assert_eq!(world.labels(), ["legacy", "v1", "v2", "v3"]);
}

#[tokio::test(start_paused = true)]
async fn git_and_ci() {
    let world = shop().await;
    let mut reader = Reader::new("docs/guides/git-and-ci.md", &world);
    reader.run("beanpole import shop config").await;
    reader.run("beanpole apply shop config --wait").await;
    let greets = format!("OptionSettings:\n  {VARIABLES}: {{GREETING: Hello}}\n");
    reader.edit("config/templates/shared.cfg.yml", "OptionSettings:\n", &greets);
    assert!(reader.follow("Git and CI").await.contains("Reason: Greet visitors"));
    assert_eq!(world.env(PROD).variable("GREETING"), Some("Hello"));
    reader.skip("1. Make the roles");
}

#[tokio::test(start_paused = true)]
async fn terraform() {
    let world = World::with(Setup { installed: false, ..Setup::default() }, &[PROD]).await;
    let mut reader = Reader::new("docs/guides/terraform.md", &world);
    assert!(reader.follow("Installing with the module").await.contains("protected_roles"));
    assert!(world.calls().iter().all(|call| call.is_read()));
    reader.skip("Try it");
}

#[tokio::test(start_paused = true)]
async fn installing() {
    let setup = Setup { installed: false, account: "111122223333".into(), ..Setup::default() };
    let world = World::with(setup, &[]).await;
    for name in [STAGING, PROD] {
        let launch = "aws:autoscaling:launchconfiguration";
        let new = NewEnvironment::new("shop", name).label("v0");
        let profile = "aws-elasticbeanstalk-ec2-role";
        world.eb().add_environment(new.option(launch, "IamInstanceProfile", profile));
    }
    let mut reader = Reader::new("docs/operate/install.md", &world);
    reader.follow("Installing").await;
    reader.follow("Observing first").await;
    assert_eq!(world.stack().parameters["ObserveOnly"], "false");

    world.eb().add_environment(NewEnvironment::new("shop", "shop-work").tier(Tier::Worker));
    reader.run("beanpole import shop config").await;
    reader.run("beanpole apply shop config").await;
    reader.follow("Granting rights").await;
    assert_eq!(world.stack().parameters["Workers"], "true");

    reader.follow("Uninstalling").await;
    assert!(!world.inventory().iter().any(|it| it.starts_with("stack ")));
    // The sandbox has no subscriptions, and tests/interop/test_install.py builds from source.
    reader.skip("Hearing of trouble");
    reader.skip("From source");
}
