//! Moving a pair to another platform branch.

mod ahead;
mod company;
mod ending;
mod moving;
mod staying;
mod trouble;
mod way_back;

use std::time::Duration;

use beanpole::sandbox::{Ending, Fault, Health, NewEnvironment, RefusedMoves, Setup, Switches};
use serde_json::json;

use crate::world::{Run, World, assert_said, messages, only_message};

const OLD: &str = "Python 3.13 running on 64bit Amazon Linux 2023";
const NEW: &str = "Python 3.14 running on 64bit Amazon Linux 2023";
const NEW_STACK: &str = "64bit Amazon Linux 2023 v4.9.0 running Python 3.14";
/// A retired platform with options that later ones lack.
const ANCIENT_STACK: &str = "64bit Amazon Linux 2018.03 v2.10.0 running Python 3.6";

const BLUE: &str = "shop-blue";
const GREEN: &str = "shop-green";
const NOTHING: [&str; 0] = [];
const SICKENS: Ending = Ending::Turns(Health::Red, Duration::ZERO);
const SICKENS_LIVE: Ending = Ending::TurnsUnderTraffic(Duration::ZERO);

/// The pair `shop-api`, at rest on `v0` with blue live, under these keys.
async fn pair(keys: &str) -> World {
    pair_with(Switches::default(), |new| new, keys).await
}

async fn pair_with(
    switches: Switches,
    make: impl Fn(NewEnvironment) -> NewEnvironment,
    keys: &str,
) -> World {
    let world = World::with(Setup { switches, ..Setup::default() }, &[]).await;
    world.eb().add_environment(make(
        NewEnvironment::new("shop", BLUE).label("v0").cname_prefix("shop-api"),
    ));
    world.eb().add_environment(make(NewEnvironment::new("shop", GREEN).label("v0")));
    world.eb().visit("shop-api");
    world.template("web", &[]);
    ask(&world, keys);
    world.minutes(16).await;
    world
}

fn entry(keys: &str) -> String {
    format!("shop-api: {{pair: [{BLUE}, {GREEN}], cname_prefix: shop-api, template: web, {keys}}}")
}

fn ask(world: &World, keys: &str) {
    world.manifest(&format!("environments: {{{}}}", entry(keys)));
}

/// Asks for the new branch and the newest upload, with these keys too.
fn ask_to_move(world: &World, keys: &str) {
    ask(world, &format!("follow: '*', branch: {NEW}, {keys}"));
}

/// Asks for the new branch and a new bundle at once, and lets that take its course.
async fn move_with(world: &World, label: &str, keys: &str) {
    begin_with(world, label, keys).await;
    world.minutes(25).await;
}

/// As `move_with`, and lets no time pass.
async fn begin_with(world: &World, label: &str, keys: &str) {
    order(world, "freeze shop-api").await;
    world.upload(label);
    ask_to_move(world, keys);
    world.minutes(2).await;
    order(world, "resume shop-api").await;
}

async fn until_sent(world: &World, name: &str) {
    while steps(world, name).is_empty() {
        world.advance(Duration::from_secs(1)).await;
    }
}

fn refusing(refused_moves: RefusedMoves) -> Switches {
    Switches { refused_moves, ..Switches::default() }
}

/// A pair whose users have gone from `v0` on the old branch to `v1` on the new one.
async fn moved() -> World {
    let world = pair("follow: '*'").await;
    world.eb().on_branch(NEW, Some("v0"), SICKENS);
    move_with(&world, "v1", "").await;
    assert_users(&world, "v1", NEW);
    world
}

async fn order(world: &World, args: &str) -> Run {
    let run = world.cli(args).await;
    assert_eq!(run.code, 0, "{args}: {run:?}");
    run
}

/// The version and the branch of one environment.
fn runs(world: &World, name: &str) -> (String, String) {
    (world.label(name), world.env(name).platform_branch().unwrap())
}

/// The version and the branch behind a CNAME prefix.
fn behind(world: &World, prefix: &str) -> (String, String) {
    let all = world.eb().environments();
    runs(world, &all.iter().rfind(|env| env.cname_prefix() == Some(prefix)).unwrap().name)
}

#[track_caller]
fn assert_users(world: &World, label: &str, branch: &str) {
    assert_eq!(behind(world, "shop-api"), (label.into(), branch.into()), "{:#?}", story(world));
}

/// All that beanpole has published.
fn story(world: &World) -> Vec<String> {
    let own = world.published().into_iter().filter(|event| event["source"] == "beanpole");
    own.map(|it| {
        format!(
            "{} {}: {}",
            it["detail-type"], it["detail"]["environment"], it["detail"]["message"]
        )
    })
    .collect()
}

/// The messages that have asked a person to act.
fn pages(world: &World) -> Vec<String> {
    let details = world.published().into_iter().map(|event| event["detail"].clone());
    details
        .filter(|it| it["urgency"] == "act")
        .map(|it| it["message"].as_str().unwrap().to_owned())
        .collect()
}

/// What each update of an environment that Beanstalk took has carried.
fn steps(world: &World, name: &str) -> Vec<String> {
    let taken = world.eb().events().into_iter().filter_map(|event| event.request_id);
    let taken = Vec::from_iter(taken);
    let calls = world.writes().into_iter().filter(|call| {
        call.operation == "UpdateEnvironment"
            && call.param("EnvironmentName") == Some(name)
            && taken.contains(&call.request_id)
    });
    let describe = |call: beanpole::sandbox::Call| {
        let platform = call.param("PlatformArn").and_then(|arn| arn.rsplit('/').next());
        let parts = Vec::from_iter(platform.into_iter().chain(call.param("VersionLabel")));
        if parts.is_empty() { "settings".into() } else { parts.join(" ") }
    };
    calls.map(describe).collect()
}

fn swaps(world: &World) -> usize {
    world.writes().iter().filter(|call| call.operation == "SwapEnvironmentCNAMEs").count()
}

fn terminate(world: &World, name: &str) {
    world.eb().call("TerminateEnvironment", json!({ "EnvironmentName": name })).unwrap();
}

/// Moves an environment to the new branch, as a person would.
async fn move_by_hand(world: &World, name: &str) {
    let params = json!({ "EnvironmentName": name, "SolutionStackName": NEW_STACK });
    world.eb().call("UpdateEnvironment", params).unwrap();
    world.minutes(20).await;
}

async fn status(world: &World) -> String {
    world.cli("status shop-api").await.words()
}
