//! The names that scripts, manifests, event rules and stacks rely on. Names may be added, and none
//! may go.

use std::collections::BTreeSet;

use beanpole::cli::Cli;
use clap::{Command, CommandFactory};
use serde_json::Value;

use super::{
    lines, listing,
    outcome::{each, word},
    releases, root,
    stage::{Scene, Stage},
};
use crate::world::World;

/// The keys whose values come from a fixed set, which scripts may test.
const CHOICES: [&str; 9] =
    ["action", "attention", "change", "event", "health", "level", "outcome", "reason", "status"];

/// Run in every scene, at the moment of its upgrade.
const LOOKS: [&str; 3] = ["status", "plan shop", "versions shop"];

#[derive(Default)]
struct Surface(BTreeSet<String>);

impl Surface {
    fn add_command(&mut self, path: &str, command: &Command) {
        let mut names = vec![String::new()];
        for arg in command.get_arguments() {
            let short = arg.get_short().map(|short| format!("-{short}"));
            let long = arg.get_long().map(|long| format!("--{long}"));
            let place = arg.get_index().map(|index| format!("argument {index}"));
            for name in [short, long, place].into_iter().flatten() {
                let values = arg.get_possible_values();
                names.extend(values.iter().map(|value| format!("{name} = {}", value.get_name())));
                names.push(name);
            }
        }
        self.0.extend(names.iter().map(|name| format!("command {path} {name}").trim().into()));
        for sub in command.get_subcommands().filter(|sub| sub.get_name() != "help") {
            self.add_command(&format!("{path} {}", sub.get_name()), sub);
        }
    }

    fn add_json(&mut self, path: &str, value: &Value) {
        for object in each(value).filter_map(Value::as_object) {
            // Each reason to wait has keys of its own.
            let reason = object.get("reason").filter(|_| !object.contains_key("actor"));
            let reason = reason.map(|reason| format!("({})", word(reason)));
            let reason = reason.unwrap_or_default();
            for (key, value) in object {
                let path = format!("{path}{reason}.{key}");
                let is_free_text = path.ends_with("(in-flight).change")
                    || path.ends_with("(unapproved).change")
                    || (key == "reason" && object.contains_key("actor"));
                if CHOICES.contains(&key.as_str()) && !value.is_null() && !is_free_text {
                    self.0.insert(format!("{path} = {}", word(value)));
                }
                if key != "origins" {
                    self.add_json(&path, value);
                }
                self.0.insert(path);
            }
        }
    }

    async fn add_output(&mut self, world: &World, args: &str) {
        let run = world.cli(&format!("{args} --json")).await;
        let command = args.split(' ').next().unwrap();
        if !run.out.is_empty() {
            self.add_json(&format!("json {command} "), &run.json());
        }
    }

    fn add_events(&mut self, world: &World) {
        for event in world.published().iter().filter(|event| event["source"] == "beanpole") {
            self.add_json(&format!("event {} ", word(&event["detail-type"])), &event["detail"]);
        }
    }

    /// Every property that a JSON Schema names, however its definitions are arranged.
    fn add_schema(&mut self, file: &str, schema: &Value) {
        for object in each(schema).filter_map(Value::as_object) {
            let keys = object.get("properties").and_then(Value::as_object).into_iter().flatten();
            self.0.extend(keys.map(|(key, _)| format!("{file} {key}")));
            object.values().for_each(|value| self.add_schema(file, value));
        }
    }

    /// The commands of `commands.txt`, among the steps that give them something to say.
    async fn add_other_outputs(&mut self) {
        let mut stage = Stage::new("").await;
        for step in lines(&root().join("commands.txt")) {
            match step.strip_prefix("cli ") {
                Some(args) => self.add_output(&stage.world, &stage.expand(args)).await,
                None => stage.take(&step).await,
            }
        }
        self.add_events(&stage.world);
    }
}

/// Every name that the current code shows.
pub async fn current() -> BTreeSet<String> {
    let (mut surface, mut command) = (Surface::default(), Cli::command());
    command.build();
    surface.add_command("beanpole", &command);

    let world = World::new(&[]).await;
    let stack = world.stack();
    surface.0.extend(stack.parameters.keys().map(|name| format!("parameter {name}")));
    surface.0.extend(stack.outputs.keys().map(|name| format!("output {name}")));
    for file in ["manifest", "template"] {
        surface.add_schema(file, &world.cli(&format!("schema {file}")).await.json());
    }

    for scene in Scene::all() {
        let world = scene.play().await.world;
        for args in LOOKS {
            surface.add_output(&world, args).await;
        }
        surface.add_events(&world);
    }
    surface.add_other_outputs().await;
    surface.0
}

#[tokio::test(start_paused = true)]
async fn every_released_name_still_exists() {
    let current = current().await;
    for release in releases() {
        let mut gone = lines(&release.join("surface.txt"));
        gone.retain(|name| !current.contains(name));
        assert!(gone.is_empty(), "{} had {gone:#?}", release.display());
    }
}

/// An unknown key is an error, so this shows that the reader agrees with the schema.
#[tokio::test(start_paused = true)]
async fn files_with_every_released_key_are_still_read() {
    let world = World::new(&[]).await;
    for file in listing(&root().join("files")) {
        let run = world.cli(&format!("check {}", file.display())).await;
        assert_eq!(run.code, 0, "{run:?}");
    }
}
