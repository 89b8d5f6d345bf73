//! Records of formats 1 and 2, rewritten as format 3 when they are read. docs/dev/ledger.md lists the moves.

use serde_json::{Value, json};

/// Takes a field out of an object. One that is not there is null.
fn take(object: &mut Value, field: &str) -> Value {
    object.as_object_mut().and_then(|fields| fields.remove(field)).unwrap_or_default()
}

/// As `take`, from the object in the field `owner`.
fn take_from(record: &mut Value, owner: &str, field: &str) -> Value {
    record.get_mut(owner).map(|owner| take(owner, field)).unwrap_or_default()
}

pub fn environment(record: &mut Value) {
    if record.is_object() {
        gather_evidence(record);
        gather_way_back(record);
        if record["done"].is_null() {
            take(record, "done");
        }
    }
}

fn gather_evidence(record: &mut Value) {
    // A deploy that was asked for again matters only if it is of the version that runs.
    let is_asked_again = take(record, "redo") == true && record["running"].is_string();
    let asked_again = if is_asked_again { json!([record["running"]]) } else { Value::Null };
    let lists = [
        (take(record, "bad"), "Version", "Failed"),
        (asked_again, "Version", "Retried"),
        (take_from(record, "settings", "stops"), "Content", "Failed"),
        (take_from(record, "settings", "suspects"), "Template", "InDoubt"),
        (take_from(record, "settings", "proofs"), "Content", "RanWell"),
        (take_from(record, "upkeep", "failed"), "Platform", "Failed"),
    ];
    let mut evidence: Vec<Value> = Vec::new();
    for (list, kind, finding) in &lists {
        for name in list.as_array().into_iter().flatten() {
            let part = json!({ *kind: name });
            if evidence.iter().all(|known| known["part"] != part) {
                evidence.push(json!({ "part": part, "finding": finding }));
            }
        }
    }
    record["evidence"] = json!(evidence);
}

fn gather_way_back(record: &mut Value) {
    let settings = take(record, "revert");
    let version = take(record, "owed");
    let platform = take(record, "platform_rollback");
    let mut steps = Vec::new();
    let mut before = Value::Null;
    if platform.is_object() {
        steps.push(json!({ "Platform": { "to": platform["to"], "failed": platform["failed"] } }));
        before = platform["before"].clone();
    }
    if version.is_object() {
        steps.push(json!({ "Version": { "to": version["to"], "failed": version["failed"] } }));
    }
    if settings.is_object() {
        let step = json!({ "cause": settings["cause"], "is_asked": settings["asked"] });
        steps.push(json!({ "Settings": step }));
        before = settings["before"].clone();
    }
    if version.is_object() {
        before = version["was_healthy"].clone();
    }
    steps.reverse();
    if !steps.is_empty() {
        record["way_back"] = json!({ "before": before, "steps": steps });
    }
}

pub fn entry(record: &mut Value) {
    let Some(pair) = record.get_mut("pair").filter(|pair| pair.is_object()) else { return };
    let served = take(pair, "served");
    let swap = take(pair, "swap");
    let mut rollout =
        json!({ "last_request": take(pair, "last_request"), "rebuffs": take(pair, "rebuffs") });
    if swap.is_object() {
        move_swap(&swap, pair, &mut rollout);
    }
    pair["rollout"] = rollout;
    if served.is_object() {
        record["served"] = served;
    }
}

/// Puts a swap where its stage belongs in a rollout.
fn move_swap(swap: &Value, pair: &mut Value, rollout: &mut Value) {
    let is_back = swap["back"] == true;
    let before = if is_back { Value::Null } else { json!(true) };
    let change = json!({
        "to": swap["to"],
        "label": swap["label"],
        "purpose": if is_back { "Rollback" } else { "Release" },
        "cause": swap["cause"],
        "origin": swap["origin"],
    });
    let way_back = |failed: &Value| {
        let step = json!({ "failed": failed, "since": swap["at"], "origin": swap["origin"] });
        json!({ "before": true, "steps": [{ "Swap": step }] })
    };
    let stage = &swap["stage"];
    if stage == "Unhealthy" {
        rollout["way_back"] = way_back(&swap["to"]);
    } else if let Some(watching) = stage.get("Watching") {
        rollout["watch"] =
            json!({ "until": watching["until"], "was_healthy": before, "swap": change });
    } else {
        let accepted = json!({ "Accepted": { "request": rollout["last_request"] } });
        let call = if stage == "Accepted" { &accepted } else { stage };
        rollout["op"] = json!({
            "change": { "Swap": change },
            "at": swap["at"],
            "call": call,
            "was_healthy": before,
            "overdue": false,
        });
        if !is_back {
            pair["aim"] = swap["serves"].clone();
        } else if stage != "Accepted" && pair["live"].is_string() {
            rollout["way_back"] = way_back(&pair["live"]);
        }
    }
}
