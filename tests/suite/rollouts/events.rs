//! What people hear.

use std::collections::BTreeSet;

use beanpole::{
    model::notice::{Kind, Notice},
    sandbox::{Fault, Service},
};

use super::*;

/// A good release, a bad one with its rollback, a template edit, and drift.
async fn eventful(world: &World) {
    world.release("v1").await;
    world.eb().on_label("v2", Ending::Fails);
    world.release("v2").await;
    world.release("v3").await;
    set_mode(world, "b");
    world.minutes(6).await;
    world.eb().deploy(PROD, "v0").unwrap();
    world.minutes(4).await;
}

fn details(events: Vec<Value>) -> Vec<Value> {
    let details = events.into_iter().map(|event| event["detail"].clone());
    details.filter(|detail| detail["environment"] == PROD && detail["id"].is_string()).collect()
}

#[test]
fn the_manual_lists_every_kind_with_its_attention_and_metric() {
    let manual = include_str!("../../../docs/reference/events.md");
    for kind in Kind::ALL {
        let attention = match kind {
            Kind::RolloutSucceeded | Kind::RollbackSucceeded => "after a failure",
            Kind::VersionRegistered => "if a copy got a suffix",
            Kind::VersionWithdrawn => "if it is another stack's",
            Kind::PlatformOutdated => "unless beanpole will update it",
            _ if Notice::new(*kind, "").needs_attention() => "yes",
            _ => "no",
        };
        let metric = kind.metric().map_or("none".into(), |name| format!("`{name}`"));
        let row = format!("| `{}` | {attention} | {metric} |", kind.name());
        assert!(manual.contains(&row), "docs/reference/events.md lacks {row}");
    }
}

#[tokio::test(start_paused = true)]
async fn each_event_is_published_once_with_its_cause_and_kept_as_history() {
    let world = single("follow: '*', template: web").await;
    eventful(&world).await;
    let events = details(world.published());
    let ids: Vec<_> = events.iter().map(|detail| detail["id"].as_str().unwrap()).collect();
    assert_eq!((ids.len(), BTreeSet::from_iter(&ids).len()), (12, 12));
    let history = world.cli("history shop-prod --json").await.json();
    let kept: Vec<_> = history["history"].as_array().unwrap().iter().map(|n| &n["id"]).collect();
    assert_eq!(kept, ids);
    let manual = include_str!("../../../docs/reference/events.md");
    for detail in &events {
        let cause = detail["cause"].as_str().unwrap_or_default();
        let expected = match (detail["event"].as_str().unwrap(), detail["label"].as_str()) {
            ("Outside Change", _) => String::new(),
            ("Rollback Started" | "Rollback Succeeded", _) => "the failure of v2".into(),
            (_, Some(label)) => format!("shop/{label}.zip"),
            (_, None) => "shop/templates/web.cfg.yml".into(),
        };
        assert!(cause.contains(&expected), "{detail}");
        for field in detail.as_object().unwrap().keys() {
            assert!(manual.contains(&format!("| `{field}` |")), "{field} is undocumented");
        }
    }
    world.assert_at_rest().await;
}

#[tokio::test(start_paused = true)]
async fn only_what_needs_a_person_reaches_the_topic() {
    let world = single("follow: '*', template: web").await;
    eventful(&world).await;
    let heard: Vec<_> = details(world.notifications()).iter().map(|d| d["event"].clone()).collect();
    assert_eq!(heard, ["Rollout Failed", "Rollback Succeeded", "Drift Detected"]);
    assert_eq!(world.notifications().len(), 3);
}

#[tokio::test(start_paused = true)]
async fn an_event_outlives_a_failed_publication_and_a_repeat_has_the_same_id() {
    for (fault, copies) in [(Fault::Denied, 1), (Fault::CrashBefore, 1), (Fault::CrashAfter, 2)] {
        let world = single("follow: '*'").await;
        world.eb().on_label("v1", Ending::Fails);
        world.fault_once(fault, |call| {
            call.service == Service::EventBridge
                && call.params.to_string().contains("Rollout Failed")
        });
        world.upload("v1");
        world.minutes(14).await;
        let failures = world.said("Rollout Failed");
        assert_eq!(failures.len(), copies, "{fault:?}");
        assert_eq!(failures[0], failures[copies - 1]);
        assert_eq!(world.updates(PROD), ["v1", "v0"]);
    }
}
