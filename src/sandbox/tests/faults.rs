use super::*;

/// Makes reconcile write the objects `a` and `b` at once, and then `c`, with SDK retries on.
fn attach_writer(sandbox: &Sandbox) {
    let s3 = aws_sdk_s3::Client::new(&sandbox.config("reconcile"));
    sandbox.attach(Function::Reconcile, move |_, _| {
        let put = |key| s3.put_object().bucket(BUCKET).key(key).send();
        let (a, b, c) = (put("a"), put("b"), put("c"));
        Box::pin(async move {
            let _ = futures_util::future::join(a, b).await;
            c.await.map(|_| Value::Null).map_err(|error| error.to_string())
        })
    });
}

fn written(sandbox: &Sandbox) -> String {
    sandbox.object_versions(BUCKET).into_iter().map(|object| object.key).collect()
}

#[tokio::test(start_paused = true)]
async fn each_fault_leaves_the_state_that_it_would_on_aws() {
    for (fault, objects, survives) in [
        (Fault::Throttle, "abc", true),
        (Fault::ServerError, "abc", true),
        (Fault::Denied, "bc", true),
        (Fault::LostReply, "aabc", true),
        (Fault::ServerErrorAfter, "aabc", true),
        (Fault::CrashBefore, "", false),
        (Fault::CrashAfter, "a", false),
        (Fault::DelayBefore(seconds(3600)), "b", false),
        (Fault::DelayAfter(seconds(3600)), "ab", false),
    ] {
        let sandbox = shop().await;
        attach_writer(&sandbox);
        sandbox.fault_once(fault, |call| call.param("Key") == Some("a"));
        let answer = sandbox.invoke(Function::Reconcile, json!({})).await;
        assert_eq!((&*written(&sandbox), answer.is_ok()), (objects, survives), "{fault:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_can_be_held_while_other_things_happen() {
    let sandbox = shop().await;
    attach_writer(&sandbox);
    let pause = sandbox.pause(|call| call.param("Key") == Some("c"));
    sandbox.send_message(Function::Reconcile, "{}");
    sandbox.settle().await;
    assert_eq!((pause.held().unwrap().invocation, &*written(&sandbox)), (Some(0), "ab"));
    sandbox.invoke(Function::Reconcile, json!({})).await.unwrap();
    assert_eq!(written(&sandbox), "aabbc");
    pause.release();
    sandbox.settle().await;
    assert_eq!(written(&sandbox), "aabbcc");
}

#[tokio::test(start_paused = true)]
async fn a_gate_can_run_a_whole_invocation_before_a_call() {
    let sandbox = shop().await;
    attach_writer(&sandbox);
    let handle = sandbox.handle();
    sandbox.gate(move |call| {
        let sandbox = handle.upgrade().filter(|_| call.number == 2)?;
        Some(Box::pin(async move {
            sandbox.send_message(Function::Reconcile, "{}");
            sandbox.settle().await;
            assert_eq!(written(&sandbox), "aabbc");
        }))
    });
    sandbox.invoke(Function::Reconcile, json!({})).await.unwrap();
    assert_eq!(written(&sandbox), "aabbcc");
}

#[tokio::test(start_paused = true)]
#[should_panic(expected = "saw abc")]
async fn an_observers_panic_fails_the_test() {
    let sandbox = shop().await;
    attach_writer(&sandbox);
    sandbox.observe(|sandbox, _| assert!(written(sandbox).len() < 3, "saw {}", written(sandbox)));
    sandbox.send_message(Function::Reconcile, "{}");
    sandbox.settle().await;
}

#[tokio::test(start_paused = true)]
async fn the_rate_limit_allows_a_burst_and_then_a_trickle() {
    let sandbox = shop().await;
    sandbox.switch(|switches| switches.rate_limit = Some(RateLimit::REPORTED));
    let accepted = async || {
        let calls = (0..20).map(|_| beanstalk(&sandbox).describe_applications().send());
        futures_util::future::join_all(calls).await.iter().filter(|reply| reply.is_ok()).count()
    };
    assert_eq!(accepted().await, 15);
    sandbox.skip(seconds(2));
    assert_eq!(accepted().await, 4);
    assert_eq!(sandbox.calls()[39].outcome, Outcome::Error("Throttling".into()));
}

#[test]
fn a_seed_decides_the_whole_history() {
    let history = |seed| {
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        runtime.enable_time().start_paused(true).build().unwrap().block_on(async {
            let sandbox = Sandbox::start(TEMPLATE, Setup { seed, ..Setup::default() }).await;
            sandbox.pace(|pace| pace.jitter = seconds(2));
            attach_writer(&sandbox);
            sandbox.faults(|call| (call.number % 7 == 3).then_some(Fault::LostReply));
            sandbox.advance(seconds(300)).await;
            format!("{:?} {:?}", sandbox.calls(), sandbox.published())
        })
    };
    assert_eq!(history(1), history(1));
    assert_ne!(history(1), history(2));
}

#[tokio::test(start_paused = true)]
async fn a_dropped_sandbox_is_freed_though_its_handlers_hold_clients() {
    let sandbox = shop().await;
    attach_writer(&sandbox);
    sandbox.invoke(Function::Reconcile, json!({})).await.unwrap();
    let handle = sandbox.handle();
    drop(sandbox);
    assert!(handle.upgrade().is_none());
}
