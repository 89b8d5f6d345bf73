//! A fault that lasts holds up only what depends on it, is told once, and shows in `status`.

mod calls;
mod items;
mod limits;
mod uploads;

use std::time::Duration;

use beanpole::{
    model::option::VARIABLES,
    sandbox::{Call, Ending, Fault, Health, NewEnvironment},
};
use serde_json::{Value, json};

use crate::world::{World, assert_said, bundle, messages, template};

const PROD: &str = "shop-prod";
const ENTRY: &str = "{follow: '*', template: web, health: {watch: 0s}}";

const HANG: Fault = Fault::DelayBefore(Duration::from_secs(3600));
const DISABLED_KEY: Fault = Fault::Error(400, "KMS.DisabledException", "The key is disabled.");

/// Adds an application whose environments, `APP-SUFFIX`, follow uploads and share a template.
fn add_application(world: &World, app: &str, suffixes: &[&str]) {
    let mut entries = Vec::new();
    for name in suffixes.iter().map(|suffix| format!("{app}-{suffix}")) {
        let new = NewEnvironment::new(app, &name).label("v0").option(VARIABLES, "MODE", "a");
        world.eb().add_environment(new);
        entries.push(format!("{name}: {ENTRY}"));
    }
    set_mode(world, app, "a");
    let manifest = format!("{{max_parallel: 20, environments: {{{}}}}}", entries.join(", "));
    world.put_object(&format!("{app}/beanpole.yml"), manifest);
}

fn set_mode(world: &World, app: &str, mode: &str) {
    world.put_object(&format!("{app}/templates/web.cfg.yml"), template(&[("MODE", mode)]));
}

/// `shop-prod` takes a release, has a bad one rolled back, and takes a command.
async fn assert_prod_works(world: &World, case: &str) {
    world.eb().on_label("bad", Ending::Fails);
    for label in ["good", "bad"] {
        world.upload(label);
        world.elapse(Duration::from_secs(8 * 60)).await;
    }
    assert_eq!(world.updates(PROD), ["good", "bad", "good"], "{case}");
    world.cli("rollback shop-prod").await;
    let run = world.cli("rollback shop-prod").await;
    assert_eq!((run.code, world.label(PROD).as_str()), (0, "v0"), "{case}: {run:?}");
}

/// The messages that ask for attention, and are about something with this text in its name.
fn alerts(world: &World, name: &str) -> Vec<String> {
    let details = world.published().into_iter().map(|mut event| event["detail"].take());
    let about = |detail: &Value| {
        let names = ["application", "environment", "key", "message"];
        names.iter().any(|key| detail[key].as_str().is_some_and(|text| text.contains(name)))
    };
    let told = details.filter(|detail| detail["attention"] == true && about(detail));
    told.map(|detail| detail["message"].as_str().unwrap().into()).collect()
}
