//! A company's release path: checks before traffic, groups, and promotion between stacks.

mod checks;
mod group_commands;
mod group_trouble;
mod groups;
mod offers;
mod stacks;

use serde_json::Value;

use crate::{
    shop::*,
    world::{World, bundle},
};

const FOLLOWS: &str = "template: web, follow: 'v*'";
const WORK: &str = "shop-work";
const JOBS: &str = "shop-jobs";

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// The events that reach the pager and ask a person to act, oldest first.
fn pages(world: &World) -> Vec<String> {
    let details = world.published().into_iter().map(|event| event["detail"].clone());
    let pages = details.filter(|detail| detail["urgency"] == "act");
    pages.map(|it| format!("{}: {}", text(&it["event"]), text(&it["message"]))).collect()
}

#[track_caller]
fn assert_paged(world: &World, words: &str) {
    let pages = pages(world);
    assert!(pages.len() == 1 && pages[0].contains(words), "{pages:#?}");
}

/// The latest request for a check.
fn request(world: &World) -> Value {
    world.said("Check Requested").pop().expect("no check was requested")
}

/// Answers a request as a Lambda would.
fn write_answer(world: &World, request: &Value, body: &'static str) {
    world.put_object(text(&request["key"]), body);
}

const PASS: &str = r#"{"result": "pass"}"#;
const FAIL: &str = r#"{"result": "fail", "reason": "the cart is empty"}"#;

/// Runs `push` as CI does, with these flags.
async fn push(world: &World, label: &str, flags: &str) -> crate::world::Run {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join(format!("{label}.zip"));
    std::fs::write(&file, bundle(label)).unwrap();
    world.cli_as("uploader", &format!("push shop {} {flags}", file.display())).await
}

/// The group `production`, of these entries in this order.
fn group_manifest(shop: &Shop, entries: &[(&str, &str)]) -> String {
    let members = entries.iter().map(|(name, _)| *name).filter(|name| *name != STAGING);
    let members = Vec::from_iter(members).join(", ");
    format!("{}groups: {{production: [{members}]}}\n", shop.manifest_text(entries))
}

/// All entries but `shop-staging` are one group, and have `v1`.
async fn grouped(shape: Shape, entries: &[(&'static str, &str)]) -> Shop {
    let plain = Vec::from_iter(entries.iter().map(|(name, _)| (*name, FOLLOWS)));
    let shop = Shop::new(shape, &plain).await;
    shop.ship("v1").await;
    shop.manifest(&group_manifest(&shop, entries));
    shop.minutes(16).await;
    shop
}

/// `shop-work` and then `shop-prod`, which follow uploads.
async fn production(shape: Shape) -> Shop {
    grouped(shape, &[(WORK, FOLLOWS), (PROD, FOLLOWS)]).await
}

fn versions(shop: &Shop, entries: &[&str]) -> Vec<String> {
    entries.iter().map(|entry| shop.label(&shop.serving(entry))).collect()
}

/// The starts and verdicts of what reached each entry's users, from the event with this number on.
fn steps(world: &World, from: usize) -> Vec<String> {
    let details = world.published().split_off(from).into_iter().map(|it| it["detail"].clone());
    let line = |it: Value| {
        let (event, env) = (text(&it["event"]), text(&it["environment"]));
        let is_side = [BLUE, GREEN].contains(&env);
        (event.starts_with("Roll") && !is_side)
            .then(|| format!("{env} {event} {}", text(&it["label"])))
    };
    details.filter_map(line).collect()
}
