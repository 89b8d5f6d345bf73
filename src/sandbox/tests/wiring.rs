use super::*;

#[tokio::test(start_paused = true)]
async fn the_stack_is_described_from_the_template() {
    let parameters = [("ObserveOnly".into(), "true".into())].into();
    let sandbox = Sandbox::start(TEMPLATE, Setup { parameters, ..Setup::default() }).await;
    let cloudformation = aws_sdk_cloudformation::Client::new(&config(&sandbox));
    let describe = cloudformation.describe_stacks().stack_name(STACK);
    let stacks = describe.clone().send().await.unwrap();
    let output = |name| {
        let mut outputs = stacks.stacks()[0].outputs().iter();
        outputs.find(|output| output.output_key() == Some(name))?.output_value()
    };
    assert_eq!((output("Bucket"), output("ObserveOnly")), (Some(BUCKET), Some("true")));

    let resources = cloudformation.describe_stack_resources().stack_name(STACK);
    let resources = resources.logical_resource_id("TickRule").send().await.unwrap();
    let rule = resources.stack_resources()[0].physical_resource_id().unwrap();
    let events = aws_sdk_eventbridge::Client::new(&config(&sandbox));
    let targets = events.list_targets_by_rule().rule(rule).send().await.unwrap();
    assert!(targets.targets()[0].arn().ends_with(":function:beanpole-reconcile"));
    events.disable_rule().name(rule).send().await.unwrap();
    let state = events.describe_rule().name(rule).send().await.unwrap().state;
    assert_eq!(state.unwrap().as_str(), "DISABLED");
    sandbox.advance(seconds(120)).await;
    assert_eq!(sandbox.backlog(), 0);

    sandbox.edit_stack(|stack| stack.status = None);
    assert!(refusal(describe.send().await).ends_with("does not exist"));
}

#[tokio::test(start_paused = true)]
async fn the_trail_backups_and_bucket_report_their_state() {
    let sandbox = shop().await;
    let trails = aws_sdk_cloudtrail::Client::new(&config(&sandbox));
    let backups = aws_sdk_dynamodb::Client::new(&config(&sandbox)).describe_continuous_backups();
    for on in [true, false] {
        let arn = trails.describe_trails().send().await.unwrap().trail_list()[0].trail_arn.clone();
        assert_eq!(
            trails.get_trail_status().set_name(arn).send().await.unwrap().is_logging,
            Some(on)
        );
        let found = backups.clone().table_name(TABLE).send().await.unwrap();
        let recovery =
            found.continuous_backups_description.unwrap().point_in_time_recovery_description;
        assert_eq!(
            recovery.unwrap().point_in_time_recovery_status.unwrap().as_str() == "ENABLED",
            on
        );
        sandbox.switch(|switches| switches.trail = false);
        sandbox.edit_stack(|stack| stack.point_in_time_recovery = false);
    }
    let s3 = s3(&sandbox);
    for (bucket, ours) in [(BUCKET.to_owned(), true), (sandbox.eb().bucket(), false)] {
        let events =
            s3.get_bucket_notification_configuration().bucket(&bucket).send().await.unwrap();
        assert_eq!(events.event_bridge_configuration.is_some(), ours);
        let versioning = s3.get_bucket_versioning().bucket(&bucket).send().await.unwrap();
        assert_eq!(versioning.status.is_some(), ours);
        assert_eq!(s3.get_bucket_policy().bucket(&bucket).send().await.is_ok(), ours);
    }
}

#[tokio::test]
async fn it_serves_on_loopback_in_real_time() {
    let sandbox = Sandbox::start(TEMPLATE, Setup::real_time()).await;
    sandbox.eb().add_environment(NewEnvironment::new("shop", "shop-prod").label("v1"));
    let address = sandbox.serve(0).await.unwrap();
    let mut config = sandbox.config("unused").into_builder();
    config.set_endpoint_url(Some(format!("http://{address}")));
    let config = config.http_client(aws_smithy_http_client::Builder::new().build_http()).build();

    let put = aws_sdk_s3::Client::new(&config).put_object().bucket(BUCKET).key("k");
    put.body(b"abc".to_vec().into()).send().await.unwrap();
    let head = aws_sdk_s3::Client::new(&config).head_object().bucket(BUCKET).key("k");
    assert_eq!(head.send().await.unwrap().content_length, Some(3));
    let update = aws_sdk_elasticbeanstalk::Client::new(&config).update_environment();
    update.environment_name("shop-prod").version_label("v1").send().await.unwrap();
    assert_eq!(prod(&sandbox).status, Status::Updating);
    sandbox.advance(seconds(86_400)).await;
    assert_eq!(prod(&sandbox).status, Status::Ready);
    assert!(sandbox.calls().iter().all(|call| call.caller == "sandbox"));
}
