//! Running beanpole from a repository: `apply`, reviews, actors, gates, chat and `import`.

mod actors;
mod adopting;
mod apply;
mod approvals;
mod chat;
mod gates;
mod review;

use std::{fs, time::Duration};

use beanpole::{
    model::option::VARIABLES,
    sandbox::{ACCOUNT, BUCKET, Call, Ending, Fault, Health, NewEnvironment, Service},
};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::world::{Run, World, assert_said, bundle, messages, template, template_with};

const PROD: &str = "shop-prod";
const STAGING: &str = "shop-staging";
const NOTHING: [&str; 0] = [];
const SICKENS: Ending = Ending::Turns(Health::Red, Duration::ZERO);

/// A folder with a manifest, and templates that set these variables.
fn folder(manifest: &str, templates: &[(&str, &[(&str, &str)])]) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir(folder.path().join("templates")).unwrap();
    fs::write(folder.path().join("beanpole.yml"), manifest).unwrap();
    for (name, variables) in templates {
        write(&folder, &format!("templates/{name}.cfg.yml"), template(variables));
    }
    folder
}

fn write(folder: &TempDir, path: &str, content: impl AsRef<[u8]>) {
    fs::write(folder.path().join(path), content).unwrap();
}

fn path(folder: &TempDir) -> &str {
    folder.path().to_str().unwrap()
}

/// Runs a command that must succeed.
async fn order(world: &World, args: &str) -> Run {
    let run = world.cli(args).await;
    assert_eq!(run.code, 0, "{args}: {run:?}");
    run
}

/// `shop-prod` with these keys, bound to a template `web` that sets `MODE` to `a`.
async fn single(keys: &str) -> World {
    let world = World::new(&[PROD]).await;
    world.template("web", &[("MODE", "a")]);
    world.manifest("environments: {shop-prod: {template: web}}");
    world.minutes(5).await;
    world.manifest(&format!("environments: {{shop-prod: {{template: web, {keys}}}}}"));
    world.minutes(1).await;
    world.clear_calls();
    world
}

fn user(name: &str) -> String {
    format!("arn:aws:iam::{ACCOUNT}:user/{name}")
}

fn mode(world: &World, name: &str) -> String {
    world.env(name).variable("MODE").unwrap_or_default().into()
}

fn asked_for(world: &World) -> Vec<String> {
    let id = |text: &String| text.split("--change ").nth(1).unwrap()[..16].to_owned();
    messages(world, "Approval Needed").iter().map(id).collect()
}
