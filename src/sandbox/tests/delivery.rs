use aws_sdk_eventbridge::types::PutEventsRequestEntry;

use super::*;

/// Attaches to every function a handler that takes this long and then answers as told.
fn attach(sandbox: &Sandbox, takes: Duration, answer: fn(&Value) -> Result<Value, String>) {
    for function in Function::ALL {
        sandbox.attach(function, move |payload, _| {
            Box::pin(async move {
                tokio::time::sleep(takes).await;
                answer(&payload)
            })
        });
    }
}

/// What a function has received, out of its SQS wrapping.
fn received(sandbox: &Sandbox, function: Function) -> Vec<Value> {
    let unwrap = |invocation: Invocation| match invocation.payload["Records"].as_array() {
        Some(records) => records.iter().map(|r| yaml::text(&r["body"]).parse().unwrap()).collect(),
        None => vec![invocation.payload],
    };
    let invocations = sandbox.invocations().into_iter();
    invocations.filter(|invocation| invocation.function == function).flat_map(unwrap).collect()
}

fn keys(sandbox: &Sandbox, function: Function) -> Vec<String> {
    let key = |event: &Value| event["detail"]["object"]["key"].as_str().map(str::to_owned);
    received(sandbox, function).iter().filter_map(key).collect()
}

#[tokio::test(start_paused = true)]
async fn events_go_where_the_templates_rules_say() {
    let sandbox = shop().await;
    attach(&sandbox, seconds(1), |_| Ok(Value::Null));
    for key in ["shop/v3.ZIP", "shop/notes.txt", "shop/beanpole.yml"] {
        sandbox.put_object(key, "x");
    }
    let copy = s3(&sandbox).copy_object().copy_source(format!("{BUCKET}/shop/v3.ZIP"));
    copy.bucket(BUCKET).key(".beanpole/v3.zip").send().await.unwrap();
    sandbox.settle().await;
    assert_eq!(
        keys(&sandbox, Function::Register),
        ["shop/v3.ZIP", "shop/notes.txt", "shop/beanpole.yml"]
    );
    assert_eq!(keys(&sandbox, Function::Reconcile), ["shop/beanpole.yml"]);
    assert_eq!(sandbox.backlog(), 0);

    let detail = json!({ "bucket": BUCKET, "attention": true }).to_string();
    let entry = PutEventsRequestEntry::builder().source("beanpole").detail_type("Quota Reached");
    let put = aws_sdk_eventbridge::Client::new(&config(&sandbox)).put_events();
    put.entries(entry.detail(detail).build()).send().await.unwrap();
    sandbox.settle().await;
    assert_eq!(received(&sandbox, Function::Cleanup), sandbox.notifications());
    assert_eq!(sandbox.notifications().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_trail_record_has_values_and_what_is_queued_has_none() {
    for trail in [true, false] {
        let sandbox = shop().await;
        attach(&sandbox, seconds(1), |_| Ok(Value::Null));
        sandbox.switch(|switches| switches.trail = trail);
        sandbox
            .eb()
            .configure("shop-prod", "aws:elasticbeanstalk:customoption", "A", "hush")
            .unwrap();
        sandbox.settle().await;
        let queued = json!(received(&sandbox, Function::Reconcile));
        assert_eq!(json!(sandbox.published()).to_string().contains("\"value\":\"hush\""), trail);
        assert_eq!(
            queued[0]["detail"]["requestParameters"]["environmentName"] == "shop-prod",
            trail
        );
        assert!(!queued.to_string().contains("hush"));
    }
}

#[tokio::test(start_paused = true)]
async fn schedules_fire_as_time_passes_but_not_when_it_is_skipped() {
    let sandbox = shop().await;
    attach(&sandbox, seconds(1), |_| Ok(Value::Null));
    sandbox.skip(seconds(86_400));
    sandbox.advance(seconds(3600)).await;
    let tasks = received(&sandbox, Function::Reconcile);
    let count = |name| tasks.iter().filter(|payload| **payload == json!({ "task": name })).count();
    assert_eq!((count("tick"), count("resync")), (60, 4));
    assert_eq!(received(&sandbox, Function::Cleanup)[0]["detail-type"], "Scheduled Event");

    sandbox.switch(|switches| switches.schedules = false);
    sandbox.advance(seconds(3600)).await;
    assert_eq!(received(&sandbox, Function::Reconcile), tasks);
}

#[tokio::test(start_paused = true)]
async fn a_failing_message_is_retried_alone_and_then_dead() {
    let sandbox = shop().await;
    attach(&sandbox, seconds(1), |payload| {
        let records = yaml::items(&payload["Records"]).iter();
        let bad = records.filter(|record| yaml::text(&record["body"]).contains("bad.zip"));
        let failures = bad.map(|record| json!({ "itemIdentifier": record["messageId"] }));
        Ok(json!({ "batchItemFailures": Value::from_iter(failures) }))
    });
    sandbox.put_object("good.zip", "x");
    sandbox.put_object("bad.zip", "x");
    sandbox.advance(seconds(7200)).await;
    let limit =
        &sandbox.stack().properties("RegisterQueue")["RedrivePolicy"]["maxReceiveCount"].clone();
    assert_eq!(json!(keys(&sandbox, Function::Register).len() - 1), *limit);
    let dead = sandbox.dead_letters();
    assert_eq!((dead.len(), dead[0].body.contains("bad.zip")), (1, true));

    let sqs = aws_sdk_sqs::Client::new(&config(&sandbox));
    let url = sandbox.stack().outputs[&dead[0].queue].clone();
    let attributes = sqs.get_queue_attributes().queue_url(url).send().await.unwrap().attributes;
    assert_eq!(attributes.unwrap()[&"ApproximateNumberOfMessages".into()], "1");
}

#[tokio::test(start_paused = true)]
async fn invocations_overlap_up_to_the_mappings_limit() {
    let sandbox = shop().await;
    attach(&sandbox, seconds(10), |_| Ok(Value::Null));
    let start = sandbox.now();
    for n in 0..100 {
        sandbox.put_object(&format!("{n}.zip"), "x");
    }
    sandbox.settle().await;
    let at_once = sandbox.invocations().iter().filter(|i| i.started == start).count();
    let mapping = sandbox.stack().properties("RegisterMapping").clone();
    assert_eq!(json!(at_once), mapping["ScalingConfig"]["MaximumConcurrency"]);
    assert_eq!(keys(&sandbox, Function::Register).len(), 100);
}

#[tokio::test(start_paused = true)]
async fn an_invocation_is_killed_at_its_deadline() {
    let sandbox = shop().await;
    attach(&sandbox, seconds(86_400), |_| Ok(Value::Null));
    let deadline = sandbox.now() + sandbox.stack().timeout(Function::Cleanup);
    let error = sandbox.invoke(Function::Cleanup, json!({})).await.unwrap_err();
    assert!(error.starts_with("Task timed out"));
    assert_eq!(sandbox.now(), deadline);
}

#[tokio::test(start_paused = true)]
async fn deliveries_can_be_dropped_repeated_and_delayed() {
    let sandbox = shop().await;
    attach(&sandbox, seconds(1), |_| Ok(Value::Null));
    sandbox.deliveries(|_, event| match event["detail"]["object"]["key"].as_str() {
        Some("late.zip") => Delivery::Delay(seconds(30)),
        Some("lost.zip") => Delivery::Drop,
        _ => Delivery::Repeat(seconds(10)),
    });
    for key in ["late.zip", "lost.zip", "twice.zip"] {
        sandbox.put_object(key, "x");
    }
    sandbox.advance(seconds(30)).await;
    assert_eq!(keys(&sandbox, Function::Register), ["twice.zip", "twice.zip", "late.zip"]);
}

#[test]
fn patterns_match_as_eventbridge_documents() {
    let event = json!({ "a": "Key.ZIP", "list": ["x", "y"], "inner": { "n": 1 } });
    for (pattern, expected) in [
        (json!({ "a": [{ "suffix": ".zip" }] }), false),
        (json!({ "a": [{ "suffix": { "equals-ignore-case": ".zip" } }] }), true),
        (json!({ "a": [{ "wildcard": "K*y.*" }] }), true),
        (json!({ "a": [{ "anything-but": { "prefix": "Key" } }] }), false),
        (json!({ "absent": [{ "anything-but": "x" }] }), false),
        (json!({ "absent": { "deeper": [{ "exists": false }] } }), true),
        (json!({ "inner": [{ "exists": true }] }), false),
        (json!({ "list": ["y"], "inner": { "n": ["1"] } }), false),
        (json!({ "$or": [{ "a": ["no"] }, { "list": ["y"] }] }), true),
    ] {
        assert_eq!(bus::pattern::matches(&pattern, &event), expected, "{pattern}");
    }
}
