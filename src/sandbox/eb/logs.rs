//! Tail logs: `RequestEnvironmentInfo`, `RetrieveEnvironmentInfo`, and the files between them.

use std::time::Duration;

use serde_json::{Value, json};

use super::events::log;
use super::params::required;
use crate::tails::Sample;
use crate::{ApiError, Call, Object, Reply, World, clock, s3};

/// The first instance answers after this long, and each of the others a second after the last.
const UPLOAD: Duration = Duration::from_secs(5);
const KEPT: Duration = Duration::from_secs(15 * 60);

pub fn request(world: &mut World, call: &Call) -> Reply {
    let at = world.eb.ready(addressed(world, call)?)?;
    let (env, id) = (world.eb.environments[at].clone(), Some(call.request_id.as_str()));
    log(world, at, "INFO", "requestEnvironmentInfo is starting.", id);
    if env.instances.is_empty() {
        log(world, at, "ERROR", "Failed to pull logs for environment instances.", id);
    }
    for (place, instance) in (0..).zip(env.instances) {
        let Some(text) = world.tails.text(&instance.id) else { continue };
        let time = world.now + UPLOAD + Duration::from_secs(place);
        let file = format!("{}/{}/TailLogs-{}.txt", env.id, instance.id, clock::millis(time));
        let key = format!("resources/environments/logs/tail/{file}");
        s3::write(world, &world.storage(), Object::new(&key, text), "PutObject");
        world.tails.samples.push(Sample { environment: at, instance: instance.id, time, key });
    }
    Ok(json!({}))
}

/// Lists the samples of earlier requests too.
pub fn retrieve(world: &World, call: &Call) -> Reply {
    let at = addressed(world, call)?;
    let listed = world.tails.samples.iter().filter(|sample| {
        sample.environment == at && (sample.time..sample.time + KEPT).contains(&world.now)
    });
    let rows = listed.map(|Sample { instance, time, key, .. }| {
        // This is the address of in-process clients, which is never dialled.
        let url = format!("http://127.0.0.1:1/{}/{key}", world.storage());
        json!({
            "InfoType": "tail",
            "Ec2InstanceId": instance,
            "SampleTimestamp": clock::iso_millis(*time),
            "Message": format!("{url}?X-Amz-Expires=86400&X-Amz-Signature=sandbox"),
        })
    });
    Ok(json!({ "EnvironmentInfo": Value::from_iter(rows) }))
}

fn addressed(world: &World, call: &Call) -> Reply<usize> {
    match required(call, "InfoType")? {
        "tail" => world.eb.addressed(call, ""),
        other => Err(ApiError::not_modelled(&format!("the InfoType {other}"))),
    }
}
