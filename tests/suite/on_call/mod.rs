//! What whoever is on call hears, sees and does.

mod alerts;
mod night;
mod reject;
mod reminders;
mod status;

use std::time::Duration;

use beanpole::sandbox::{Ending, Health};
use serde_json::Value;

use crate::{
    shop::*,
    world::{World, messages},
};

const FOLLOWS: &str = "template: web, follow: 'v*'";
const PROMOTES: &str = "template: web, promote: shop-staging, after: shop-staging, soak: 5m";

/// `shop-prod` alone, following uploads, with `v1` proven.
async fn following(shape: Shape) -> Shop {
    let shop = Shop::new(shape, &[(PROD, FOLLOWS)]).await;
    shop.ship("v1").await;
    shop
}

/// The events that reach the pager, oldest first.
fn pages(world: &World) -> Vec<Value> {
    let details = world.published().into_iter().map(|event| event["detail"].clone());
    details.filter(|detail| detail["attention"] == true).collect()
}

/// Each page's event and urgency.
fn paged(world: &World) -> Vec<String> {
    let line = |page: &Value| format!("{} {}", text(&page["event"]), text(&page["urgency"]));
    pages(world).iter().map(line).collect()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// What `status ENV --json` says of the entry.
async fn summary(world: &World, name: &str) -> Value {
    world.cli(&format!("status {name} --json")).await.json()["applications"][0]["entries"][0].take()
}

/// Jumps over most of some days, and lets the schedules run.
async fn days(world: &World, days: u64) {
    for _ in 0..days {
        world.skip(Duration::from_secs(23 * 3600 + 1800));
        world.minutes(30).await;
    }
}
