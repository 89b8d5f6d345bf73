//! A function's life on Lambda: its configuration, JSON logs, and metrics.

use std::collections::BTreeMap;
use std::{env, time::Duration};

use jiff::Timestamp;
use lambda_runtime::{Error, LambdaEvent, service_fn};
use serde_json::{Value, json};
use tracing::{Instrument, Level};
use tracing_subscriber::{filter::Targets, fmt, prelude::*};

use crate::{
    aws,
    controller::{Controller, Reply},
    model::RELEASE_MARK,
};

/// Serves invocations until Lambda ends the process. No call is made before the first.
#[tokio::main(flavor = "current_thread")]
pub async fn serve(handle: impl AsyncFn(&Controller, &Value) -> Reply) -> Result<(), Error> {
    // Only our own lines: the runtime's and the SDK's can quote a payload or a setting.
    let ours = Targets::new().with_target("beanpole", Level::INFO);
    let lines = fmt::layer().json().flatten_event(true).with_span_list(false).with_target(false);
    tracing_subscriber::registry().with(lines).with(ours).init();

    let (bucket, table) = (variable("BEANPOLE_BUCKET")?, variable("BEANPOLE_TABLE")?);
    let observe_only = env::var("BEANPOLE_OBSERVE_ONLY").unwrap_or_default().to_lowercase();
    let observe_only = match observe_only.as_str() {
        "true" | "1" => true,
        "false" | "0" | "" => false,
        _ => return Err("BEANPOLE_OBSERVE_ONLY must be true or false".into()),
    };
    let cx = &Controller::new(&aws::loader().load().await, &bucket, &table, observe_only);
    let handle = &handle;
    let invoke = |LambdaEvent { payload, context }: LambdaEvent<Value>| async move {
        let span =
            tracing::info_span!("invocation", request = context.request_id, release = RELEASE_MARK);
        // Lambda allows 15 minutes at most. An emulator's deadline may be anything.
        let now = cx.now();
        let deadline =
            Timestamp::try_from(context.deadline()).ok().filter(|deadline| *deadline > now);
        let deadline = deadline.unwrap_or(Timestamp::MAX).min(now + Duration::from_secs(900));
        let result = handle(&cx.until(deadline), &payload).instrument(span).await;
        if let Some(line) = embedded(&cx.take_metrics(), &cx.bucket.name, now) {
            println!("{line}");
        }
        result.map_err(Error::from)
    };
    lambda_runtime::run(service_fn(invoke)).await
}

fn variable(name: &str) -> Result<String, Error> {
    let unset = || format!("{name} is not set: infra/template.yaml sets it for each function");
    Ok(env::var(name).ok().filter(|value| !value.is_empty()).ok_or_else(unset)?)
}

/// A log line in CloudWatch's embedded metric format.
fn embedded(counts: &BTreeMap<&str, u64>, bucket: &str, now: Timestamp) -> Option<Value> {
    let metrics: Vec<_> =
        counts.keys().map(|name| json!({ "Name": name, "Unit": "Count" })).collect();
    let directive =
        json!({ "Namespace": "beanpole", "Dimensions": [["Bucket"]], "Metrics": metrics });
    let header = json!({ "Timestamp": now.as_millisecond(), "CloudWatchMetrics": [directive] });
    let mut line = json!({ "_aws": header, "Bucket": bucket });
    counts.iter().for_each(|(name, count)| line[name] = json!(count));
    (!counts.is_empty()).then_some(line)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_metric_is_declared_and_given_at_the_root() {
        let line = embedded(&[("Rollbacks", 2)].into(), "b", Timestamp::UNIX_EPOCH).unwrap();
        let declared = &line["_aws"]["CloudWatchMetrics"][0]["Metrics"];
        assert_eq!(declared, &json!([{ "Name": "Rollbacks", "Unit": "Count" }]));
        assert_eq!((&line["Rollbacks"], &line["Bucket"]), (&json!(2), &json!("b")));
        assert_eq!(embedded(&BTreeMap::new(), "b", Timestamp::UNIX_EPOCH), None);
    }
}
