//! An application of a few entries, of which `shop-prod` may be a pair, for tests of features that meet.

use std::{fs, time::Duration};

use beanpole::{
    model::option::VARIABLES,
    sandbox::{BUCKET, Call, Ending, Health, NewEnvironment, Outcome},
};
use serde_json::Value;

use crate::world::{Run, World, template};

pub const PROD: &str = "shop-prod";
pub const STAGING: &str = "shop-staging";
pub const BLUE: &str = "shop-prod-blue";
pub const GREEN: &str = "shop-prod-green";
pub const NOTHING: [&str; 0] = [];
pub const SECRETS: &str = "aws:elasticbeanstalk:application:environmentsecrets";
pub const SECRET: &str = "arn:aws:secretsmanager:us-east-1:123456789012:secret:shop/db-a1B2c3";

pub const SICKENS: Ending = Ending::Turns(Health::Red, Duration::from_secs(30));
pub const FAILS_UNDER_TRAFFIC: Ending = Ending::TurnsUnderTraffic(Duration::from_secs(60));

/// Whether `shop-prod` is one environment or a pair.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Shape {
    Lone,
    Pair,
}

pub const SHAPES: [Shape; 2] = [Shape::Lone, Shape::Pair];

/// An application whose environments all run `v0` with `MODE` at `a`, as the template `web` says.
pub struct Shop {
    pub world: World,
    pub pairs: Vec<&'static str>,
}

impl std::ops::Deref for Shop {
    type Target = World;

    fn deref(&self) -> &World {
        &self.world
    }
}

impl Shop {
    /// Has these entries, each with its keys. `shop-prod` has the given shape.
    pub async fn new(shape: Shape, entries: &[(&'static str, &str)]) -> Self {
        let pairs = if shape == Shape::Pair { vec![PROD] } else { Vec::new() };
        Self::with_pairs(pairs, entries).await
    }

    pub async fn with_pairs(pairs: Vec<&'static str>, entries: &[(&'static str, &str)]) -> Self {
        let shop = Self { world: World::new(&[]).await, pairs };
        for (name, _) in entries {
            let new = |name: &str| {
                let new = NewEnvironment::new("shop", name).label("v0").rolling();
                new.option(VARIABLES, "MODE", "a").option(SECRETS, "DB", SECRET)
            };
            if shop.pairs.contains(name) {
                shop.eb().add_environment(new(&format!("{name}-blue")).cname_prefix(name));
                shop.eb().add_environment(new(&format!("{name}-green")));
            } else {
                shop.eb().add_environment(new(name));
            }
            shop.eb().visit(name);
        }
        shop.set_mode("a");
        shop.entries(entries);
        shop.minutes(16).await;
        shop
    }

    pub fn manifest_text(&self, entries: &[(&str, &str)]) -> String {
        let line = |(name, keys): &(&str, &str)| {
            let sides = format!("pair: [{name}-blue, {name}-green], cname_prefix: {name}, ");
            let sides = if self.pairs.contains(name) { &sides } else { "" };
            format!("  {name}: {{{sides}{keys}}}\n")
        };
        format!("environments:\n{}", String::from_iter(entries.iter().map(line)))
    }

    pub fn entries(&self, entries: &[(&str, &str)]) {
        self.manifest(&self.manifest_text(entries));
    }

    pub fn set_mode(&self, value: &str) {
        self.template("web", &[("MODE", value)]);
    }

    pub fn set_bad_mode(&self, ending: Ending) {
        self.eb().on_value(VARIABLES, "MODE", "bad", ending);
        self.set_mode("bad");
    }

    /// Runs `apply` with these entries, and with these variables in the template `web`.
    pub async fn apply(&self, entries: &[(&str, &str)], web: &[(&str, &str)], flags: &str) -> Run {
        self.apply_manifest(&self.manifest_text(entries), web, flags).await
    }

    pub async fn apply_manifest(&self, manifest: &str, web: &[(&str, &str)], flags: &str) -> Run {
        let folder = tempfile::tempdir().unwrap();
        fs::create_dir(folder.path().join("templates")).unwrap();
        fs::write(folder.path().join("beanpole.yml"), manifest).unwrap();
        fs::write(folder.path().join("templates/web.cfg.yml"), template(web)).unwrap();
        self.cli(format!("apply shop {} {flags}", folder.path().display()).trim()).await
    }

    /// Uploads a version, and waits until a pair would have its verdict too.
    pub async fn ship(&self, label: &str) {
        self.upload(label);
        self.minutes(15).await;
    }

    /// Runs a command that must succeed, and returns all that it printed.
    pub async fn order(&self, args: &str) -> String {
        let run = self.cli(args).await;
        assert_eq!(run.code, 0, "{args}: {run:?}");
        run.out + &run.err
    }

    /// The name of the environment that an entry's users reach.
    pub fn serving(&self, entry: &str) -> String {
        let mut all = self.eb().environments().into_iter();
        all.find(|env| env.cname_prefix() == Some(entry)).unwrap().name
    }

    /// The version and the `MODE` that an entry's users meet.
    pub fn runs(&self, entry: &str) -> String {
        format!("{} {}", self.label(&self.serving(entry)), self.variable(entry, "MODE"))
    }

    pub fn variable(&self, entry: &str, name: &str) -> String {
        self.env(&self.serving(entry)).variable(name).unwrap_or("-").into()
    }

    pub fn health(&self, entry: &str) -> Health {
        self.env(&self.serving(entry)).health
    }

    pub fn taken(&self, operation: &str) -> Vec<Call> {
        let is_it = |call: &Call| call.operation == operation && call.outcome == Outcome::Ok;
        self.writes().into_iter().filter(is_it).collect()
    }

    pub fn swaps(&self) -> usize {
        self.taken("SwapEnvironmentCNAMEs").len()
    }

    /// The environments that were sent an update with this text in it, in order.
    pub fn sent(&self, text: &str) -> Vec<String> {
        let updates = self.taken("UpdateEnvironment").into_iter();
        let with_it = updates.filter(|call| call.params.to_string().contains(text));
        with_it.map(|call| call.param("EnvironmentName").unwrap().into()).collect()
    }

    pub async fn releases(&self) -> Vec<Value> {
        let mut listed = self.cli("releases shop-prod --json").await.json();
        serde_json::from_value(listed["releases"].take()).unwrap()
    }

    /// Each release's number, version and verdict, oldest first. A star marks the current one.
    pub async fn summary(&self) -> Vec<String> {
        let line = |it: &Value| {
            let [version, verdict] = ["version", "verdict"].map(|key| it[key].as_str().unwrap());
            format!(
                "{} {version} {verdict}{}",
                it["number"],
                if it["current"] == true { "*" } else { "" }
            )
        };
        self.releases().await.iter().rev().map(line).collect()
    }

    pub async fn edit(&self, variables: &[(&str, &str)]) {
        self.template("web", variables);
        self.minutes(17).await;
    }

    pub fn values_files(&self) -> Vec<String> {
        let keys = self.objects(BUCKET).into_iter().map(|object| object.key);
        keys.filter(|key| key.starts_with(".beanpole/releases/") && key.ends_with(".json"))
            .collect()
    }

    /// The verdicts of `shop-prod`'s releases, oldest first.
    pub async fn verdicts(&self) -> Vec<String> {
        let releases = self.releases().await.into_iter().rev();
        releases.map(|release| release["verdict"].as_str().unwrap().into()).collect()
    }

    /// Edits `MODE`, and waits until a pair would have its verdict too.
    pub async fn roll_out_mode(&self, value: &str) {
        self.edit(&[("MODE", value)]).await;
    }

    /// Lets time pass until the condition holds, for an hour at most.
    pub async fn until(&self, condition: impl Fn() -> bool) {
        for _ in 0..720 {
            if condition() {
                return;
            }
            self.advance(Duration::from_secs(5)).await;
        }
        panic!("it never happened");
    }
}

/// An entry's `settings` with these variables, such as `A: one, B: two`.
pub fn own(variables: &str) -> String {
    format!("settings: {{'{VARIABLES}': {{{variables}}}}}")
}
