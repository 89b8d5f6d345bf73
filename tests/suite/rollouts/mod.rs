//! Verdicts, rollback, promotion, waves, blue/green, holds and events.

mod alarms;
mod drift;
mod events;
mod faults;
mod grace;
mod holds;
mod pair_holds;
mod pairs;
mod promotion;
mod proof;
mod reasons;
mod reverts;
mod rollback;
mod settings_holds;
mod swaps;
mod truth;
mod updates;
mod verdicts;
mod waves;
mod way_back;

use std::time::Duration;

use beanpole::{
    model::option::VARIABLES,
    sandbox::{
        Call, Ending, Environment, Health, NewEnvironment, OptionKey, Outcome, Setup, Shown,
    },
};
use serde_json::{Value, json};

use crate::world::{World, assert_said, only_message};

const PROD: &str = "shop-prod";
const STAGING: &str = "shop-staging";
const PAIR: &str = "shop-api";
const BLUE: &str = "shop-blue";
const GREEN: &str = "shop-green";
const SIDES: &str = "pair: [shop-blue, shop-green], cname_prefix: shop-api";
const NOTHING: [&str; 0] = [];

/// Minutes enough for a resync, which finds what no event tells of: a recovery, or a swap's end.
const RESYNC: u64 = 16;

/// The minutes of bad health that fail a change by default, and for which a pair's old side drains.
const GRACE: u64 = 5;
const DRAIN: u64 = 5;

/// Minutes enough for a change to sicken an environment, be taken back, and that to be judged.
const TAKEN_BACK: u64 = 9 + GRACE;

/// Beanstalk reports success, and half a minute later the environment is Red.
const SICKENS: Ending = Ending::Turns(Health::Red, Duration::from_secs(30));

/// The default reading of Beanstalk, and the other way for each switch that bears on a rollout.
fn readings() -> [Setup; 2] {
    let mut other = Setup::default();
    other.switches.stale_ready = Duration::from_secs(45);
    other.switches.label_while_updating = Shown::New;
    other.switches.label_with_options_refused = false;
    other.switches.failed_deploy_emits_event = false;
    other.switches.swap_shows_updating = true;
    other.switches.trail = false;
    [Setup::default(), other]
}

/// `shop-prod` on `v0`, with these keys in its entry.
async fn single(keys: &str) -> World {
    single_in(Setup::default(), keys).await
}

async fn single_in(setup: Setup, keys: &str) -> World {
    let world = World::with(setup, &[PROD]).await;
    start(&world, &format!("environments: {{{PROD}: {{{keys}}}}}")).await;
    world
}

/// A pair on `v0` with blue live, and these keys in its entry.
async fn pair(keys: &str) -> World {
    pair_in(Setup::default(), keys).await
}

async fn pair_in(setup: Setup, keys: &str) -> World {
    let world = World::with(setup, &[]).await;
    add_sides(&world);
    start(&world, &format!("environments: {{{PAIR}: {{{SIDES}, {keys}}}}}")).await;
    world
}

fn add_sides(world: &World) {
    world.eb().add_environment(NewEnvironment::new("shop", BLUE).label("v0").cname_prefix(PAIR));
    world.eb().add_environment(NewEnvironment::new("shop", GREEN).label("v0"));
}

/// Binds every environment to a template `web` that it already matches, with `MODE` at `a`.
async fn start(world: &World, manifest: &str) {
    let key = OptionKey::new(VARIABLES, "MODE");
    for env in world.eb().environments() {
        world.eb().edit(&env.name, |env| _ = env.options.insert(key.clone(), "a".into()));
    }
    set_mode(world, "a");
    world.manifest(manifest);
    world.minutes(1).await;
}

fn set_mode(world: &World, value: &str) -> String {
    world.template("web", &[("MODE", value)])
}

/// Sets `MODE` to a value that turns every environment Red for as long as it has it.
fn set_harmful_mode(world: &World, value: &str) {
    world.eb().on_value(VARIABLES, "MODE", value, SICKENS);
    set_mode(world, value);
}

fn mode(world: &World, name: &str) -> String {
    world.env(name).variable("MODE").unwrap_or_default().into()
}

async fn seconds(world: &World, seconds: u64) {
    world.advance(Duration::from_secs(seconds)).await;
}

/// Runs a command that must succeed.
async fn order(world: &World, args: &str) {
    let run = world.cli(args).await;
    assert_eq!(run.code, 0, "{run:?}");
}

/// Why `status` says that things are left alone.
async fn reasons(world: &World) -> String {
    let status = world.cli("status shop --json").await.json();
    let envs = status["applications"][0]["environments"].as_array().unwrap();
    envs.iter().map(|env| env["waiting"].to_string()).collect()
}

/// What was published about one name, in order: `Rollout Started v1`, `Rollout Failed swap v1`.
fn story(world: &World, name: &str) -> Vec<String> {
    let line = |event: &Value| {
        let detail = &event["detail"];
        let change = detail["change"].as_str().filter(|change| *change != "version");
        let words = [event["detail-type"].as_str(), change, detail["label"].as_str()];
        words.into_iter().flatten().collect::<Vec<_>>().join(" ")
    };
    let is_it = |event: &&Value| {
        event["source"] == "beanpole"
            && event["detail"]["environment"] == name
            && event["detail-type"] != "Change Requested"
    };
    world.published().iter().filter(is_it).map(line).collect()
}

/// The side that holds the prefix, and its label.
fn live(world: &World) -> String {
    let holds = |env: &Environment| env.cname_prefix() == Some(PAIR);
    let env = world.eb().environments().into_iter().find(holds).expect("a side is live");
    format!("{} {}", env.name.trim_start_matches("shop-"), env.label.unwrap_or_default())
}

fn is_update(call: &Call) -> bool {
    call.operation == "UpdateEnvironment"
}

fn is_swap(call: &Call) -> bool {
    call.operation == "SwapEnvironmentCNAMEs"
}

/// How many such calls Beanstalk took.
fn taken(world: &World, which: fn(&Call) -> bool) -> usize {
    world.writes().iter().filter(|call| which(call) && call.outcome == Outcome::Ok).count()
}

fn swap_by_hand(world: &World) {
    let sides = json!({ "SourceEnvironmentName": BLUE, "DestinationEnvironmentName": GREEN });
    world.eb().call("SwapEnvironmentCNAMEs", sides).unwrap();
}

fn abort(world: &World, name: &str) {
    world.eb().call("AbortEnvironmentUpdate", json!({ "EnvironmentName": name })).unwrap();
}

/// Lets time pass until the condition holds, for a quarter of an hour at most.
async fn until(world: &World, condition: impl Fn() -> bool) {
    for _ in 0..180 {
        if condition() {
            return;
        }
        seconds(world, 5).await;
    }
    panic!("it never happened");
}
