//! What beanpole asks of AWS, counted on the sandbox's clock. The counts do not depend on the
//! machine, so small ones are tests. The benchmarks print the figures of docs/dev/performance.md.

mod backlog;

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use beanpole::sandbox::{
    Call, Fault, Function, Invocation, NewEnvironment, Outcome, RateLimit, Service, Setup,
};
use serde_json::{Value, json};

use crate::world::{World, bundle, template};

const HOURS_A_MONTH: f64 = 730.0;

fn beanstalk(calls: &[Call]) -> impl Iterator<Item = &Call> {
    calls.iter().filter(|call| call.service == Service::Beanstalk)
}

fn reads_every_record(call: &Call) -> bool {
    call.params["ExpressionAttributeValues"][":pk"]["S"] == "ENV#app0"
}

fn seconds(invocation: &Invocation) -> f64 {
    invocation.ended.as_ref().unwrap().0.duration_since(invocation.started).unwrap().as_secs_f64()
}

/// Applications of environments that follow uploads and share a saved configuration, all at rest.
async fn fleet(apps: usize, envs: usize, versions: usize) -> World {
    let mut setup = Setup::default();
    setup.switches.version_quota = 2 * apps * versions + 1000;
    let world = World::with(setup, &[]).await;
    for app in (0..apps).map(|app| format!("app{app}")) {
        world.eb().add_application(&app);
        for version in 0..versions {
            world.put_object(&format!("{app}/v{version:05}.zip"), bundle(&version.to_string()));
        }
        world.settle().await;
        let (newest, mut entries) = (format!("v{:05}", versions - 1), serde_json::Map::new());
        for name in (0..envs).map(|env| format!("{app}-{env:04}")) {
            world.eb().add_environment(NewEnvironment::new(&app, &name).label(&newest));
            entries.insert(name, json!({ "template": "saved:web", "follow": "*" }));
        }
        save(&world, &app, "first");
        let manifest = json!({ "max_parallel": envs, "environments": entries, "retention": { "keep_last": versions } });
        world.put_object(&format!("{app}/beanpole.yml"), manifest.to_string());
    }
    until_succeeded(&world, apps * envs).await;
    world.minutes(2).await;
    world.clear_calls();
    world
}

/// Twenty variables, of which one changes.
fn save(world: &World, app: &str, mode: &str) {
    let names: Vec<_> = (1..20).map(|number| format!("SETTING_{number}")).collect();
    let variables: Vec<_> =
        names.iter().map(|name| (name.as_str(), "value")).chain([("MODE", mode)]).collect();
    world.put_object_in(
        &world.eb().bucket(),
        &format!("resources/templates/{app}/web"),
        template(&variables),
    );
}

/// The bytes that a wave reads for each environment when they take it one at a time, besides those
/// of resyncs and cleanups.
async fn one_at_a_time(envs: usize) -> usize {
    let wave = wave(&single_file(envs).await, envs).await;
    (wave.bytes_read - wave.scheduled_bytes) / envs
}

fn edit_manifest(world: &World, edit: impl FnOnce(&mut Value)) {
    let manifest = world.object(beanpole::sandbox::BUCKET, "app0/beanpole.yml").unwrap().body;
    let mut manifest = serde_json::from_slice(&manifest).unwrap();
    edit(&mut manifest);
    world.put_object("app0/beanpole.yml", manifest.to_string());
}

/// A fleet with the default `max_parallel`.
async fn single_file(envs: usize) -> World {
    let world = fleet(1, envs, 1).await;
    edit_manifest(&world, |manifest| manifest["max_parallel"] = 1.into());
    world.settle().await;
    world
}

async fn until_succeeded(world: &World, count: usize) {
    for _ in 0..count * 3 + 30 {
        world.elapse(Duration::from_secs(60)).await;
        if world.said("Rollout Succeeded").len() >= count {
            return world.settle().await;
        }
    }
    panic!("only {} of {count} rollouts succeeded", world.said("Rollout Succeeded").len());
}

/// Beanstalk calls for a five-minute deploy: the ticks' shared listings, and all the others.
async fn deploy() -> (usize, usize) {
    let world = fleet(1, 1, 1).await;
    world.pace(|durations| durations.deploy = Duration::from_secs(300));
    world.put_object("app0/next.zip", bundle("next"));
    until_succeeded(&world, 2).await;
    let is_tick = |invocation: &&Invocation| invocation.payload["task"].is_string();
    let ticks: BTreeSet<_> =
        world.invocations().iter().filter(is_tick).map(|tick| tick.number).collect();
    let calls = world.calls();
    let (shared, own): (Vec<_>, Vec<_>) = beanstalk(&calls).partition(|call| {
        call.operation == "DescribeEnvironments"
            && call.invocation.is_some_and(|number| ticks.contains(&number))
    });
    (shared.len(), own.len())
}

async fn task(world: &World, name: &str) -> Vec<Call> {
    world.clear_calls();
    world.invoke(Function::Reconcile, json!({ "task": name })).await.unwrap();
    world.calls()
}

/// The most Beanstalk calls that any of a day's resyncs makes.
async fn busiest_resync(world: &World, resyncs: usize) -> usize {
    let mut most = 0;
    for _ in 0..resyncs {
        world.skip(Duration::from_secs(900));
        most = most.max(beanstalk(&task(world, "resync").await).count());
    }
    most
}

#[derive(Debug)]
struct Wave {
    accepted: usize,
    by_operation: BTreeMap<String, usize>,
    throttled: usize,
    /// To DynamoDB, S3 and EventBridge.
    other_calls: usize,
    /// In the answers of all services.
    bytes_read: usize,
    /// The share of those that was read in resyncs and cleanups, which run with or without a wave.
    scheduled_bytes: usize,
    /// From the edit until the last environment has passed its watch.
    seconds: f64,
    largest_item: usize,
}

/// One template edit to every environment at once, at Beanstalk's reported rate limit.
async fn wave(world: &World, envs: usize) -> Wave {
    world.clear_calls();
    world.switch(|switches| switches.rate_limit = Some(RateLimit::REPORTED));
    let began = jiff::Timestamp::try_from(world.now()).unwrap();
    save(world, "app0", "second");
    until_succeeded(world, 2 * envs).await;
    assert!(world.eb().environments().iter().all(|env| env.variable("MODE") == Some("second")));
    assert!(world.dead_letters().is_empty());
    let invocations = world.invocations();
    let failed = invocations.iter().find_map(|run| run.ended.clone().unwrap().1.err());
    assert_eq!(failed, None);
    let calls = world.calls();
    let (accepted, throttled): (Vec<_>, Vec<_>) =
        beanstalk(&calls).partition(|call| call.outcome == Outcome::Ok);
    let mut by_operation = BTreeMap::new();
    accepted.iter().for_each(|call| *by_operation.entry(call.operation.clone()).or_default() += 1);
    assert_eq!(by_operation["UpdateEnvironment"], envs);
    let ended: jiff::Timestamp =
        serde_json::from_value(world.said("Rollout Succeeded").pop().unwrap()["time"].take())
            .unwrap();
    let is_scheduled = |call: &&Call| {
        let invocation = call.invocation.map(|number| &invocations[number as usize]);
        invocation
            .is_some_and(|it| it.payload["task"] == "resync" || it.function == Function::Cleanup)
    };
    Wave {
        scheduled_bytes: calls.iter().filter(is_scheduled).map(|call| call.reply_size).sum(),
        other_calls: calls.len() - accepted.len() - throttled.len(),
        bytes_read: calls.iter().map(|call| call.reply_size).sum(),
        accepted: accepted.len(),
        by_operation,
        throttled: throttled.len(),
        seconds: ended.duration_since(began).as_secs_f64().round(),
        largest_item: world.items().iter().map(|item| item.to_string().len()).max().unwrap(),
    }
}

/// Dollars a month for an idle hour's requests, at us-east-1's list prices without the free tier.
async fn bill(world: &World) -> BTreeMap<&'static str, f64> {
    let earlier = world.invocations().len();
    world.clear_calls();
    world.minutes(60).await;
    let (items, mut hour) = (world.items(), BTreeMap::new());
    // An item's JSON is a little larger than DynamoDB counts it.
    let size = |pk: &Value, sk: &Value| -> usize {
        let read = items
            .iter()
            .filter(|item| item["pk"] == pk["S"] && (sk.is_null() || item["sk"] == sk["S"]));
        read.map(|item| item.to_string().len()).sum()
    };
    let read = |bytes: usize| bytes.div_ceil(4096).max(1) as f64 * 0.125e-6;
    for Call { service, operation, params, .. } in &world.calls() {
        let (name, dollars) = match (service, operation.as_str()) {
            (Service::Beanstalk, _) => continue,
            (Service::S3, "GetObject") => ("S3", 0.4e-6),
            (Service::S3, _) => ("S3", 5e-6),
            (Service::DynamoDb, "GetItem") => {
                ("DynamoDB", read(size(&params["Key"]["pk"], &params["Key"]["sk"])))
            }
            (Service::DynamoDb, "Query") => {
                ("DynamoDB", read(size(&params["ExpressionAttributeValues"][":pk"], &Value::Null)))
            }
            (Service::DynamoDb, _) => {
                ("DynamoDB", params.to_string().len().div_ceil(1024) as f64 * 2.0 * 0.625e-6)
            }
            _ => panic!("{operation} has no price here"),
        };
        *hour.entry(name).or_default() += dollars;
    }
    for invocation in &world.invocations()[earlier..] {
        *hour.entry("Lambda").or_default() += 0.2e-6 + seconds(invocation) * 0.5 * 13.3334e-6;
    }
    // Lambda polls each of the two queues five times over, for 20 seconds at a time.
    hour.insert("SQS", 2.0 * 5.0 * 180.0 * 0.4e-6);
    hour.into_iter()
        .map(|(name, dollars)| (name, (dollars * HOURS_A_MONTH * 100.0).ceil() / 100.0))
        .collect()
}

#[tokio::test(start_paused = true)]
async fn a_five_minute_deploy_takes_seven_calls_and_one_a_minute() {
    let (shared, own) = deploy().await;
    assert!(own <= 7 && shared <= 8, "{own} and {shared}");
}

#[tokio::test(start_paused = true)]
async fn a_watch_in_the_middle_of_a_chain_is_looked_at_once_a_tick() {
    let world = World::new(&["shop-dev", "shop-staging", "shop-prod"]).await;
    world.set_alarm("errors", false);
    world.manifest(
        "environments: {shop-dev: {}, shop-prod: {after: shop-staging},
           shop-staging: {after: shop-dev, follow: '*', health: {watch: 10m, alarms: errors}}}",
    );
    world.upload("v1");
    world.elapse(Duration::from_secs(20)).await;
    assert_eq!(world.updates("shop-staging"), ["v1"]);
    assert!(beanstalk(&task(&world, "tick").await).count() <= 2);
}

#[tokio::test(start_paused = true)]
async fn an_idle_tick_asks_beanstalk_nothing_and_a_resync_writes_only_its_heartbeat() {
    let world = fleet(3, 4, 2).await;
    let tick: Vec<_> = task(&world, "tick").await.into_iter().map(|call| call.operation).collect();
    assert_eq!(tick, ["Query", "ListObjectsV2"]);
    assert!(busiest_resync(&world, 4).await <= 8);
    assert_eq!(world.calls().iter().filter(|call| !call.is_read()).count(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_throttled_wave_takes_seven_calls_an_environment() {
    let wave = wave(&fleet(1, 60, 1).await, 60).await;
    assert!(wave.throttled > 0 && wave.accepted <= 7 * 60, "{wave:?}");
    assert!(wave.throttled * 20 < wave.accepted, "{wave:?}");
    let reads = wave.by_operation["DescribeConfigurationSettings"];
    assert!(reads < 3 * 60, "two reconciles went down the list together: {wave:?}");
}

#[tokio::test(start_paused = true)]
async fn a_throttled_wave_leaves_room_for_a_rollback_and_for_other_people() {
    let world = fleet(1, 80, 1).await;
    world.put_object("app0/next.zip", bundle("next"));
    until_succeeded(&world, 160).await;
    world.switch(|switches| switches.rate_limit = Some(RateLimit::REPORTED));
    save(&world, "app0", "second");
    world.elapse(Duration::from_secs(100)).await;
    world.clear_calls();
    assert_eq!(world.cli("rollback app0-0079 --no-wait").await.code, 0);
    let console = beanpole::controller::Controller::new(&world.config("console"), "", "", false);
    for _ in 0..6 {
        world.elapse(Duration::from_secs(10)).await;
        console.beanstalk.applications(None).await.unwrap();
    }
    assert_eq!(world.updates("app0-0079"), ["v00000"]);
    assert!(world.writes().len() > 10, "the wave is under way");
    assert!(
        world.calls().iter().all(|call| call.caller != "console" || call.outcome == Outcome::Ok)
    );
}

#[tokio::test(start_paused = true)]
async fn those_that_wait_for_a_turn_cost_nothing_until_it_comes() {
    let (few, many) = (one_at_a_time(3).await, one_at_a_time(12).await);
    assert!(many * 4 < few * 5, "{few} and {many}");
}

#[tokio::test(start_paused = true)]
async fn the_tick_gives_away_a_turn_that_was_left_free_and_then_rests() {
    let world = single_file(2).await;
    save(&world, "app0", "second");
    world.minutes(2).await;
    let asks = |call: &Call| call.params["ExpressionAttributeValues"][":pk"]["S"] == "QUEUE#app0";
    world.fault_once(Fault::CrashBefore, asks);
    world.minutes(4).await;
    assert!(world.calls().iter().any(|call| call.fault.is_some()));
    assert_eq!(world.writes().len(), 2);
    world.minutes(5).await;
    assert_eq!(task(&world, "tick").await.len(), 2);
}

#[tokio::test(start_paused = true)]
async fn lasting_throttling_fails_the_resync_and_not_the_tick() {
    let world = fleet(1, 1, 1).await;
    world.faults(|call| (call.service == Service::Beanstalk).then_some(Fault::Throttle));
    save(&world, "app0", "second");
    assert!(beanstalk(&task(&world, "tick").await).count() > 1);
    assert!(world.invoke(Function::Reconcile, json!({ "task": "resync" })).await.is_err());
    world.stop_faults();
    world.minutes(4).await;
    assert_eq!(world.env("app0-0000").variable("MODE"), Some("second"));
}

#[tokio::test(start_paused = true)]
#[ignore = "a benchmark: see docs/dev/performance.md"]
async fn benchmark_idle() {
    let (shared, own) = deploy().await;
    println!("five-minute deploy: {own} Beanstalk calls, and {shared} shared ones");
    let world = fleet(20, 10, 50).await;
    println!("idle tick: {} Beanstalk calls", beanstalk(&task(&world, "tick").await).count());
    println!("idle month, in dollars: {:?}", bill(&world).await);
    println!(
        "idle resync, the busiest of a day: {} Beanstalk calls",
        busiest_resync(&world, 96).await
    );
}

#[tokio::test(start_paused = true)]
#[ignore = "a benchmark: see docs/dev/performance.md"]
async fn benchmark_wave() {
    let envs = 200;
    let world = fleet(1, envs, 5 * envs).await;
    let resync = busiest_resync(&world, 4).await;
    let wave = wave(&world, envs).await;
    let (each, least) = (wave.accepted as f64 / envs as f64, (wave.accepted - 15) as f64 / 2.0);
    println!(
        "{envs} environments: {each:.2} calls each, and {:.1} to other services; \
         {:.2} times the least time; {resync} calls in an idle resync; {wave:?}",
        wave.other_calls as f64 / envs as f64,
        wave.seconds / least
    );
    println!("a rollback was sent after {} s", backlog::rollback_in_a_wave(envs).await);
    assert!(wave.largest_item < 40_000);
}
