//! Adds a release's folder, by running the current code through every scene:
//!
//! ```sh
//! RELEASE=0.3.0 cargo test --test suite released::record -- --ignored
//! ```

use std::{
    collections::BTreeSet,
    env, fs,
    path::Path,
    sync::{Arc, Mutex},
    time::SystemTime,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use beanpole::sandbox::{BUCKET, Call, Outcome, Sandbox};
use serde_json::{Value, json};

use super::{
    fixture::{self, Fixture},
    outcome, root,
    stage::{Scene, Stage},
    surface,
};

#[tokio::test(start_paused = true)]
#[ignore = "writes fixtures, once for each release"]
async fn record_this_release() {
    let folder = root().join(env::var("RELEASE").expect("RELEASE names the new folder"));
    fs::create_dir(&folder).expect("a release is recorded once, and never overwritten");
    let mut shapes = BTreeSet::new();
    for scene in Scene::all() {
        let mut fixture = record(&scene, &folder).await;
        fixture.items.retain(|item| history_shape(item).is_none_or(|shape| shapes.insert(shape)));
        fixture.write();
    }
    let names: String = surface::current().await.into_iter().map(|name| name + "\n").collect();
    fs::write(folder.join("surface.txt"), names).unwrap();
}

async fn record(scene: &Scene, folder: &Path) -> Fixture {
    let mut stage = Stage::new(&scene.steps[0]).await;
    let start = stage.world.now();
    let millis = move |time: SystemTime| time.duration_since(start).unwrap().as_millis() as u64;
    let journal = Arc::new(Mutex::new(Vec::new()));
    let shared = journal.clone();
    stage.world.observe(move |sandbox, call| {
        shared.lock().unwrap().extend(as_step(sandbox, call).map(|step| (millis(call.time), step)));
    });
    for step in &scene.steps {
        if !Stage::runs_beanpole(step) {
            journal.lock().unwrap().push((millis(stage.world.now()), step.clone()));
        }
        stage.take(step).await;
    }
    let mut journal = journal.lock().unwrap().clone();
    journal.push((millis(stage.world.now()), "skip 0".into()));

    let (items, mut ids) = (stage.world.items(), fixture::ids(&stage.world));
    let text = json!([journal, items]).to_string();
    ids.retain(|_, id| text.contains(&*id));
    let mut sequels = Vec::new();
    for steps in &scene.sequels {
        sequels.push((steps.clone(), outcome::of(&mut scene.play().await, steps).await));
    }
    Fixture { path: folder.join(format!("{}.jsonl", scene.name)), journal, ids, items, sequels }
}

/// The step that has the effect of one of beanpole's calls.
fn as_step(sandbox: &Sandbox, call: &Call) -> Option<String> {
    if !outcome::is_write(call) || call.outcome != Outcome::Ok {
        return None;
    }
    Some(match &*call.operation {
        "CopyObject" => format!("copy {} {}", call.param("Key")?, call.param("CopySource")?),
        "PutObject" => object_step(sandbox, call.param("Key")?),
        "DeleteObject" if call.param("VersionId").is_none() => {
            format!("remove {}", call.param("Key")?)
        }
        "DeleteObject" => format!("erase {}", call.param("Key")?),
        operation => format!("call {operation} {}", call.params),
    })
}

/// The step that writes an object again, with the same bytes and metadata.
fn object_step(sandbox: &Sandbox, key: &str) -> String {
    let object = sandbox.object(BUCKET, key).unwrap();
    let mut content = json!({ "metadata": object.metadata });
    match str::from_utf8(&object.body) {
        Ok(text) => content["text"] = text.into(),
        Err(_) => content["base64"] = BASE64_STANDARD.encode(&object.body).into(),
    }
    format!("object {key} {content}")
}

/// What sets an item of history apart. One of each shape is enough.
fn history_shape(item: &Value) -> Option<String> {
    let notice = item["data"].as_object().filter(|_| item.get("ttl").is_some())?;
    let keys = Vec::from_iter(notice.keys().filter(|key| !notice[*key].is_null()));
    Some(json!([notice["event"], notice.get("change"), keys]).to_string())
}
