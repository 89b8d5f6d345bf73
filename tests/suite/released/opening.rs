//! What a release stored, every later release opens whole.

use beanpole::sandbox::{BUCKET, TABLE};
use serde_json::{Value, json};

use super::{
    fixture::{Fixture, put_items, unpacked},
    lines,
    outcome::each,
    releases, root,
};
use crate::world::World;

/// What the current code reads at a key, or in its partition, as a list in the stored shape.
async fn read(world: &World, pk: &str, sk: &str) -> Value {
    use beanpole::{
        aws::Pace,
        controller::Controller,
        ledger::Pacer,
        model::{name::*, record::*},
    };
    let ledger = Controller::new(&world.config("operator"), BUCKET, TABLE, false).ledger;
    let (kind, scope) = pk.split_once('#').unwrap_or((pk, ""));
    let (app, env) = scope.split_once('/').unwrap_or((scope, ""));
    match kind {
        "APP" => json!([ledger.get::<AppRecord>(app, sk).await.unwrap().value]),
        "RUN" => json!([ledger.get::<RunRecord>(app, sk).await.unwrap().value]),
        "COURSE" => json!([ledger.get::<EntryRecord>(app, sk).await.unwrap().value]),
        "ENV" => json!([ledger.get::<EnvRecord>(app, sk).await.unwrap().value]),
        "UPLOAD" => json!([ledger.get::<UploadRecord>(app, sk).await.unwrap().value]),
        "VERSION" => json!([ledger.get::<VersionRecord>(app, sk).await.unwrap().value]),
        "FAULT" => json!([ledger.get::<FaultRecord>(app, sk).await.unwrap().value]),
        "APPLY" => json!([ledger.get::<ApplyRecord>(app, sk).await.unwrap().value]),
        "WITNESS" => json!([ledger.get::<WitnessRecord>(app, sk).await.unwrap().value]),
        "BRANCH" => json!([ledger.get::<BranchRecord>(app, sk).await.unwrap().value]),
        // The record is private, and shows in how long a call is made to wait.
        "PACE" => {
            let wait = Pacer::new(ledger.clone()).book(false).await;
            json!([{ "next": ledger.clock.now() + wait }])
        }
        // Only the keys of a queue are ever read.
        "QUEUE" => {
            let app = App::known(app);
            let names = ledger.next_in_turn(&app, None, 100).await.unwrap();
            let due = |name| json!(Due::Environment { app: app.clone(), name, at: IN_TURN });
            names.into_iter().map(due).collect()
        }
        "DUE" => json!(Vec::from_iter(ledger.due().await.unwrap().records.into_values())),
        "HISTORY" => {
            json!(ledger.history(&App::known(app), &[EnvName::known(env)], "").await.unwrap())
        }
        "TALLY" => {
            let counters = ledger.counters(&App::known(app)).await.unwrap();
            let mut item = json!({
                "uploads": counters.uploads, "taking": counters.taking, "stopped": counters.stopped,
            });
            counters
                .stops
                .iter()
                .for_each(|(env, stops)| item[format!("stop:{env}")] = json!(stops));
            json!([item])
        }
        _ => panic!("no such kind of item: {pk}"),
    }
}

/// What an item stores: its `data`, or the attributes of a tally.
fn content(item: &Value) -> Value {
    let mut item = unpacked(item);
    // The retired fields are dropped on reading. The scenes `cursor` and `large` go on without them.
    if item["pk"] == "APP#" {
        item["data"]
            .as_object_mut()
            .unwrap()
            .retain(|name, _| name != "resume" && name != "is_large");
    }
    if item["sk"] != "tally" {
        return item["data"].take();
    }
    item.as_object_mut().unwrap().retain(|name, _| !["pk", "sk", "v"].contains(&name.as_str()));
    item
}

/// Takes out of a stored record the fields that format 3 has moved, and says whether their values
/// are in what was read. The scenes show that they still have their effect there.
fn moves_survive(stored: &mut Value, read: &Value) -> bool {
    let mut take = |path: &str| stored.pointer_mut(path).map(Value::take).unwrap_or_default();
    let findings = [
        ("/bad", "Version", "Failed"),
        ("/settings/stops", "Content", "Failed"),
        ("/settings/suspects", "Template", "InDoubt"),
        ("/settings/proofs", "Content", "RanWell"),
        ("/upkeep/failed", "Platform", "Failed"),
    ];
    let mut moved = Vec::new();
    for (path, kind, finding) in findings {
        let evidence = |name: &Value| json!({ "part": { kind: name }, "finding": finding });
        moved.extend(each(&take(path)).map(|name| (evidence(name), "/evidence")));
    }
    if take("/redo") == true {
        moved.push((json!({ "finding": "Retried" }), "/evidence"));
    }
    for (path, kind) in [("/owed", "Version"), ("/platform_rollback", "Platform")] {
        if let old @ Value::Object(_) = take(path) {
            let step = json!({ kind: { "to": old["to"], "failed": old["failed"] } });
            moved.push((step, "/way_back/steps"));
        }
    }
    if let old @ Value::Object(_) = take("/revert") {
        let step = json!({ "Settings": { "cause": old["cause"], "is_asked": old["asked"] } });
        moved.push((step, "/way_back/steps"));
    }
    let is_listed = |(one, list): &(Value, &str)| {
        read.pointer(list).is_some_and(|list| each(list).any(|it| survives(one, it)))
    };
    let (swap, rollout) = (take("/pair/swap"), &read["pair"]["rollout"]);
    let has_swap = swap.is_null()
        || [&rollout["op"]["change"]["Swap"]["to"], &rollout["watch"]["swap"]["to"]]
            .into_iter()
            .chain([&rollout["way_back"]["steps"][0]["Swap"]["failed"]])
            .any(|side| *side == swap["to"]);
    moved.iter().all(is_listed)
        && has_swap
        && survives(&take("/pair/served"), &read["served"])
        && survives(&take("/pair/last_request"), &rollout["last_request"])
        && survives(&take("/pair/rebuffs"), &rollout["rebuffs"])
}

/// Whether all that was stored is in what was read, which may have gained fields.
fn survives(stored: &Value, read: &Value) -> bool {
    match (stored, read) {
        (Value::Object(stored), _) => {
            stored.iter().all(|(name, value)| survives(value, &read[name]))
        }
        (Value::Array(stored), Value::Array(read)) => {
            stored.len() == read.len() && stored.iter().zip(read).all(|(a, b)| survives(a, b))
        }
        _ => stored == read || stored.is_null(),
    }
}

#[tokio::test(start_paused = true)]
async fn every_item_opens_whole() {
    let first = lines(&root().join("../ledger-1.jsonl"));
    let first: Vec<Value> = first.iter().map(|line| line.parse().unwrap()).collect();
    let fixtures = releases().into_iter().flat_map(|release| Fixture::all(&release));
    for items in fixtures.map(|fixture| fixture.items).chain([first]) {
        let world = World::new(&[]).await;
        put_items(&world, &items).await;
        for item in &items {
            let (pk, sk) = (item["pk"].as_str().unwrap(), item["sk"].as_str().unwrap());
            let candidates = read(&world, pk, sk).await;
            let stored = content(item);
            let opens = |read| {
                let mut rest = stored.clone();
                moves_survive(&mut rest, read) && survives(&rest, read)
            };
            assert!(
                candidates.as_array().unwrap().iter().any(opens),
                "{item}\nwas read as\n{candidates}"
            );
        }
    }
}

#[tokio::test(start_paused = true)]
async fn an_item_of_a_later_format_stops_the_work() {
    let world = World::new(&["shop-prod"]).await;
    let item = json!({ "pk": "ENV#shop", "sk": "shop-prod", "v": 999, "rev": 1, "data": {} });
    put_items(&world, std::slice::from_ref(&item)).await;
    world.manifest("environments: {shop-prod: {description: Shop}}");
    world.minutes(2).await;
    assert!(world.writes().is_empty() && world.items().contains(&item));
    let status = world.cli("status").await;
    assert!(status.code == 1 && status.err.contains("999"), "{status:?}");
}

#[tokio::test(start_paused = true)]
async fn a_field_that_a_later_release_wrote_is_never_erased() {
    for (kind, data) in [
        ("COURSE", json!({ "novelty": true })),
        ("COURSE", json!({ "pair": { "novelty": true } })),
        ("ENV", json!({ "novelty": true })),
        ("ENV", json!({ "policy": { "watch": "PT2M", "accept": [], "novelty": true } })),
    ] {
        let world = World::new(&["shop-prod", "shop-worker"]).await;
        let pk = format!("{kind}#shop");
        let item = json!({ "pk": pk, "sk": "shop-prod", "v": 1, "rev": 1, "data": data });
        put_items(&world, std::slice::from_ref(&item)).await;
        world
            .manifest("environments: {shop-prod: {description: A}, shop-worker: {description: B}}");
        world.minutes(2).await;
        assert_eq!(world.updates("shop-worker"), ["settings"], "it holds up no other: {item}");
        let retry = world.cli("retry shop-prod").await;
        assert!(
            retry.code == 1 && retry.err.contains("newer beanpole wrote `novelty`"),
            "{retry:?}"
        );
        assert!(world.updates("shop-prod").is_empty() && world.items().contains(&item), "{item}");
        assert_eq!(world.cli("status shop").await.code, 0, "reading it does no harm");
    }
}
