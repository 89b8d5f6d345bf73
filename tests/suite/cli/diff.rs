//! `diff`, always run with a viewer's rights.

use std::time::Duration;

use beanpole::{
    model::option::VARIABLES,
    sandbox::{BUCKET, Ending, NewEnvironment, Tier},
};
use serde_json::json;

use crate::world::{Run, World, template_with};

const GROUP: &str = "aws:autoscaling:asg";
const LAUNCH: &str = "aws:autoscaling:launchconfiguration";

async fn run(world: &World, args: &str) -> Run {
    world.cli_as("viewer", &format!("diff {args}")).await
}

/// The lines of a diff that must succeed.
async fn diff(world: &World, args: &str) -> Vec<String> {
    let run = run(world, args).await;
    assert_eq!(run.code, 0, "{run:?}");
    run.out.lines().map(|line| line.trim().to_owned()).collect()
}

fn env(name: &str) -> NewEnvironment {
    NewEnvironment::new("shop", name).label("v0")
}

async fn edit(world: &World, token: &str, max: &str) {
    let options = json!({ VARIABLES: { "TOKEN": token }, GROUP: { "MaxSize": max } });
    world.put_object("shop/templates/web.cfg.yml", template_with(options));
    world.minutes(17).await;
}

/// `shop-prod` on release 1, whose settings it had already.
async fn managed() -> World {
    let world = World::new(&[]).await;
    let new = env("shop-prod").option(VARIABLES, "TOKEN", "first-secret");
    world.eb().add_environment(new.option(GROUP, "MaxSize", "4").option(VARIABLES, "THEIRS", "x"));
    edit(&world, "first-secret", "4").await;
    world.manifest("environments: {shop-prod: {template: web, follow: '*'}}");
    world.minutes(16).await;
    world
}

fn outlines(world: &World) -> Vec<String> {
    let keys = world.objects(BUCKET).into_iter().map(|object| object.key);
    keys.filter(|key| key.ends_with(".outline")).collect()
}

#[tokio::test(start_paused = true)]
async fn two_environments_differ_in_version_platform_and_options() {
    let world = World::new(&[]).await;
    let staging =
        env("shop-staging").option(VARIABLES, "TOKEN", "one").option(VARIABLES, "OLD", "");
    world.eb().add_environment(staging.option(GROUP, "MaxSize", "2"));
    world.eb().release_platform("4.7.1");
    let prod = env("shop-prod").label("v1").option(VARIABLES, "TOKEN", "two");
    world.eb().add_environment(prod.option(GROUP, "MaxSize", "8"));
    world.eb().update_platform("shop-prod", "4.7.1").unwrap();
    world.minutes(30).await;

    assert_eq!(
        diff(&world, "shop-staging shop/shop-prod").await,
        [
            "shop-staging -> shop-prod",
            "version: v0 -> v1",
            "platform: 4.7.0 -> 4.7.1",
            r#"~ MaxSize: "2" -> "8""#,
            "- OLD = (hidden)",
            "~ TOKEN: (hidden) -> (hidden)",
            "note: aws:elb:loadbalancer:SecurityGroups differs by one id, which is taken for the \
             group that Beanstalk made",
        ]
    );
    let shown = diff(&world, "shop-staging shop-prod --show-values").await;
    assert_eq!(shown[5], r#"~ TOKEN: "one" -> "two""#);
    let json = run(&world, "shop-staging shop-prod --json").await.json();
    assert_eq!((&json["differs"], &json["to"]["version"]), (&json!(true), &json!("v1")));
    let option = format!("{VARIABLES}:TOKEN");
    assert_eq!(
        json["options"][2],
        json!({ "option": option, "action": "change", "hidden": true, "from": null, "to": null })
    );
    assert!(!world.calls().iter().any(|call| call.operation == "GetCallerIdentity"));
}

#[tokio::test(start_paused = true)]
async fn what_beanstalk_made_for_each_environment_is_no_difference() {
    let world = World::new(&["shop-one", "shop-two"]).await;
    for name in ["jobs-one", "jobs-two"] {
        world.eb().add_environment(env(name).tier(Tier::Worker));
    }
    for (name, groups) in [("ids-one", "sg-a"), ("ids-two", "sg-a"), ("ids-other", "sg-b")] {
        world.eb().add_environment(env(name).option(LAUNCH, "SecurityGroups", groups));
    }
    for stem in ["shop", "jobs", "ids"] {
        let mut lines = diff(&world, &format!("{stem}-one {stem}-two")).await;
        lines.retain(|line| !line.contains("taken for the group that Beanstalk made"));
        assert_eq!(lines, [format!("{stem}-one -> {stem}-two: no difference")]);
    }
    let lines = diff(&world, "ids-one ids-other").await;
    assert!(lines[1].starts_with(&format!("~ {LAUNCH}:SecurityGroups")), "{lines:?}");
}

#[tokio::test(start_paused = true)]
async fn a_pairs_name_means_its_live_side() {
    let world = World::new(&["shop-green"]).await;
    world.eb().add_environment(env("shop-blue").cname_prefix("shop-prod"));
    world.manifest(
        "environments: {shop-prod: {pair: [shop-blue, shop-green], cname_prefix: shop-prod, follow: '*'}}",
    );
    world.minutes(2).await;
    world.upload("v1");
    world.minutes(15).await;
    let lines = diff(&world, "shop-blue shop-prod").await;
    assert_eq!(lines[..2], ["shop-blue -> shop-green", "version: v0 -> v1"]);
    let lines = diff(&world, "shop-blue@1 shop-prod@2").await;
    assert_eq!(lines[..2], ["shop-prod@1 -> shop-prod@2", "version: v0 -> v1"]);
}

#[tokio::test(start_paused = true)]
async fn a_failed_release_can_be_compared_after_cleanup_has_erased_its_values() {
    let world = managed().await;
    world.eb().on_value(VARIABLES, "TOKEN", "second-secret", Ending::Fails);
    edit(&world, "second-secret", "6").await;
    world.skip(Duration::from_secs(2 * 3600));
    world.clean_up().await;
    for object in world.objects(BUCKET).iter().filter(|it| it.key.starts_with(".beanpole/releases"))
    {
        let body = String::from_utf8_lossy(&object.body);
        assert!(!body.contains("second-secret"), "{}", object.key);
        assert_eq!(body.contains("first-secret"), object.key.ends_with(".json"));
    }
    let expected = [
        "shop-prod@1 -> shop-prod@2",
        r#"~ MaxSize: "4" -> "6""#,
        "~ TOKEN: (hidden) -> (hidden)",
        "note: a release's values that may be secrets are never shown",
    ];
    assert_eq!(diff(&world, "shop-prod@1 shop-prod@2 --show-values").await, expected);
    let as_operator = world.cli("diff shop-prod@1 shop-prod@2").await.out;
    assert!(as_operator.contains(expected[1]), "{as_operator}");
}

#[tokio::test(start_paused = true)]
async fn an_outline_goes_when_its_release_is_no_longer_listed() {
    let world = managed().await;
    let first = outlines(&world).remove(0);
    for number in 2..=11 {
        edit(&world, &format!("secret-{number}"), "4").await;
    }
    world.minutes(17).await;
    edit(&world, "secret-12", "4").await;
    world.clean_up().await;
    let kept = outlines(&world);
    assert!(!kept.contains(&first) && kept.len() <= 11, "{kept:?}");
    assert_eq!(diff(&world, "shop-prod@3 shop-prod@12").await[1], "~ TOKEN: (hidden) -> (hidden)");
}

#[tokio::test(start_paused = true)]
async fn an_environment_and_a_release_are_compared_in_what_beanpole_manages() {
    let world = managed().await;
    let same = diff(&world, "shop-prod shop-prod@1").await;
    assert_eq!(same, ["shop-prod -> shop-prod@1: no difference"]);

    world.template("web", &[("TOKEN", "second-secret"), ("NEW", "1")]);
    world.minutes(17).await;
    world.release("v1").await;
    world.eb().configure("shop-prod", GROUP, "MaxSize", "9").unwrap();
    world.minutes(5).await;
    assert_eq!(
        diff(&world, "shop-prod@1 shop-prod --show-values").await[1..5],
        [
            "version: v0 -> v1",
            r#"~ MaxSize: "4" -> "9""#,
            r#"+ NEW = "1""#,
            r#"~ TOKEN: (hidden) -> "second-secret""#
        ]
    );
    let lines = diff(&world, "shop-prod shop-prod@1").await;
    assert_eq!(lines[3..], ["- NEW = (hidden)", "~ TOKEN: (hidden) -> (hidden)"]);
}

#[tokio::test(start_paused = true)]
async fn a_release_whose_settings_are_unknown_still_has_its_version_compared() {
    let world = managed().await;
    world.release("v1").await;
    outlines(&world).iter().for_each(|key| world.delete_object(key));
    assert_eq!(
        diff(&world, "shop-prod@1 shop-prod").await[1..],
        [
            "version: v0 -> v1",
            "note: the outline of the settings of shop-prod@1 is missing, so options are not compared"
        ]
    );
    assert!(run(&world, "shop-prod@1 shop-prod --json").await.json()["options"].is_null());

    let world = World::new(&["shop-prod"]).await;
    world.manifest("environments: {shop-prod: {template: absent}}");
    world.minutes(2).await;
    assert_eq!(
        diff(&world, "shop-prod@1 shop-prod").await,
        [
            "shop-prod@1 -> shop-prod: no difference in what could be compared",
            "note: shop-prod@1 has no settings on record, so options are not compared"
        ]
    );
}

#[tokio::test(start_paused = true)]
async fn what_cannot_be_compared_is_refused_with_the_fix() {
    let world = managed().await;
    world.eb().add_application("blog");
    world.eb().add_environment(NewEnvironment::new("blog", "blog-prod").label("v0"));
    world.put_object("blog/beanpole.yml", "environments: {blog-prod: {}}");
    world.minutes(2).await;
    for (args, code, words) in [
        ("shop-prod shop-prod@7", 1, "no release 7: see `beanpole releases shop-prod`"),
        ("shop-prod shop-prod@last", 2, "give a number from `beanpole releases shop-prod`"),
        ("shop-prod shop-none", 1, "there is no environment shop-none"),
        ("shop-prod@1 blog-prod@1", 2, "only within its application"),
        ("shop-prod blog-prod", 0, ""),
    ] {
        let run = run(&world, args).await;
        assert!(run.code == code && run.err.contains(words), "{args}: {run:?}");
    }
}
