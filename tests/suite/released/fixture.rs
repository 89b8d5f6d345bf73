//! A recorded moment, and how a sandbox is brought back to it without running beanpole.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use aws_sdk_dynamodb::types::AttributeValue;
use base64::{Engine, prelude::BASE64_STANDARD};
use beanpole::sandbox::{BUCKET, Delivery, Durations, Sandbox, TABLE};
use flate2::read::GzDecoder;
use serde_json::{Value, from_value, json};

use super::{lines, listing, stage::Stage};

pub struct Fixture {
    pub path: PathBuf,
    /// What was done to Beanstalk and the bucket, by the release or by others, and in which
    /// millisecond of the scene. The `copy` and `object` steps are the release's own objects.
    pub journal: Vec<(u64, String)>,
    /// The ids that AWS gave out, by what they identify.
    pub ids: BTreeMap<String, String>,
    /// The ledger. Gzipped `data` is in base64, and keeps the ids that it was recorded with.
    pub items: Vec<Value>,
    /// Further steps, and their outcome when the release itself carried on.
    pub sequels: Vec<(Vec<String>, Vec<String>)>,
}

impl Fixture {
    pub fn all(release: &Path) -> Vec<Self> {
        let is_one = |path: &PathBuf| path.extension().is_some_and(|end| end == "jsonl");
        listing(release).into_iter().filter(is_one).map(Self::read).collect()
    }

    pub fn read(path: PathBuf) -> Self {
        let lines: Vec<Value> = lines(&path).iter().map(|line| line.parse().unwrap()).collect();
        let all = |kind| lines.iter().filter_map(|line| line.get(kind).cloned()).collect::<Value>();
        Self {
            journal: from_value(all("step")).unwrap(),
            ids: from_value(all("ids")[0].take()).unwrap(),
            items: from_value(all("item")).unwrap(),
            sequels: from_value(all("sequel")).unwrap(),
            path,
        }
    }

    pub fn write(&self) {
        let line = |kind: &str, value: Value| format!("{{\"{kind}\":{value}}}\n");
        let steps = self.journal.iter().map(|step| line("step", json!(step)));
        let ids = line("ids", json!(self.ids));
        let items = self.items.iter().map(|item| line("item", item.clone()));
        let sequels = self.sequels.iter().map(|sequel| line("sequel", json!(sequel)));
        let text: String = steps.chain([ids]).chain(items).chain(sequels).collect();
        fs::write(&self.path, text).unwrap();
    }

    /// A sandbox at the recorded moment, where the current code has yet to run. The events that led
    /// there count as delivered.
    pub async fn restore(&self) -> Stage {
        let mut stage = Stage::new(&self.journal[0].1).await;
        let start = stage.world.now();
        stage.world.pace(|durations| durations.latency = Duration::ZERO);
        for (millis, step) in &self.journal {
            let time = start + Duration::from_millis(*millis);
            stage.world.skip(time.duration_since(stage.world.now()).unwrap());
            stage.take(&self.with_ids_of(&stage.world, step)).await;
        }
        let world = &stage.world;
        let items = self.with_ids_of(world, &Value::from(&*self.items).to_string());
        put_items(world, &serde_json::from_str::<Vec<_>>(&items).unwrap()).await;
        world.deliveries(|_, _| Delivery::Drop);
        assert_eq!((world.backlog(), world.invocations().len()), (0, 0));
        world.deliveries(|_, _| Delivery::Normal);
        world.pace(|durations| durations.latency = Durations::default().latency);
        stage
    }

    /// Each sandbox draws its own ids, so the recorded ones give way to their counterparts.
    fn with_ids_of(&self, sandbox: &Sandbox, text: &str) -> String {
        let drawn = ids(sandbox);
        let pairs = self.ids.iter().filter_map(|(what, old)| Some((old, drawn.get(what)?)));
        // In two goes, since a new id may be another thing's old one.
        let mark = |old: &str| format!("<{old}>");
        let text =
            pairs.clone().fold(text.to_owned(), |text, (old, _)| text.replace(old, &mark(old)));
        pairs.fold(text, |text, (old, new)| text.replace(&mark(old), new))
    }
}

/// The ids of environments, requests and object versions, by what they identify.
pub fn ids(sandbox: &Sandbox) -> BTreeMap<String, String> {
    let (eb, objects) = (sandbox.eb(), sandbox.object_versions(BUCKET));
    let envs = eb.environments().into_iter().map(|env| (env.name, env.id));
    let requests = eb
        .events()
        .into_iter()
        .filter_map(|event| Some((format!("request to {}", event.environment), event.request_id?)));
    let objects = objects.into_iter().map(|object| (object.key, object.version_id));
    let (mut ids, mut counts) = (BTreeMap::new(), BTreeMap::<_, u32>::new());
    for (what, id) in envs.chain(requests).chain(objects) {
        if !ids.values().any(|known| *known == id) {
            let count = counts.entry(what.clone()).or_default();
            *count += 1;
            ids.insert(format!("{what} {count}"), id);
        }
    }
    ids
}

pub async fn put_items(sandbox: &Sandbox, items: &[Value]) {
    let db = aws_sdk_dynamodb::Client::new(&sandbox.config("stage"));
    for item in items {
        let mut put = db.put_item().set_item(Some(serde_dynamo::to_item(item).unwrap()));
        if let Some(bytes) = gzipped_data(item) {
            put = put.item("data", AttributeValue::B(bytes.into()));
        }
        put.table_name(TABLE).send().await.unwrap();
    }
}

/// The bytes of an item's `data`, if that is gzipped. Every gzip begins with `H4sI` in base64.
pub fn gzipped_data(item: &Value) -> Option<Vec<u8>> {
    let text = item["data"].as_str().filter(|text| text.starts_with("H4sI"))?;
    Some(BASE64_STANDARD.decode(text).unwrap())
}

/// The item, with its `data` as plain JSON.
pub fn unpacked(item: &Value) -> Value {
    let mut item = item.clone();
    if let Some(bytes) = gzipped_data(&item) {
        item["data"] = serde_json::from_reader(GzDecoder::new(&*bytes)).unwrap();
    }
    item
}
