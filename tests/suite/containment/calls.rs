//! Calls that fail for good, for one application or one environment.

use super::*;

/// Each kind of call that names an application: its operation, and some text of its parameters.
const OF_AN_APPLICATION: [(&str, &str); 9] = [
    ("GetObject", "beanpole.yml"),
    ("GetObject", "web.cfg.yml"),
    ("GetObject", ".zip"),
    ("CopyObject", ""),
    ("CreateApplicationVersion", ""),
    ("GetItem", "TALLY#"),
    ("Query", "ENV#"),
    ("Query", "VERSION#"),
    ("TransactWriteItems", "COURSE#"),
];

const OF_AN_ENVIRONMENT: [&str; 6] = [
    "DescribeConfigurationSettings",
    "ValidateConfigurationSettings",
    "PutObject",
    "UpdateEnvironment",
    "DescribeEvents",
    "TransactWriteItems",
];

/// Makes the functions' calls fail whose parameters hold a name, if they are of the kind beside it.
fn strike(world: &World, fault: Fault, victims: Vec<(String, &'static str, &'static str)>) {
    world.faults(move |call| {
        let strikes = |(name, operation, text): &(String, &str, &str)| {
            let has = |text: &str| call.params.to_string().contains(text);
            call.operation == *operation && has(name) && has(text) && !has("FAULT#")
        };
        (call.caller != "operator" && victims.iter().any(strikes)).then_some(fault)
    });
}

#[tokio::test(start_paused = true)]
async fn other_applications_go_on_whichever_call_fails() {
    for fault in [Fault::Denied, DISABLED_KEY, HANG] {
        for kinds in OF_AN_APPLICATION.chunks(if fault == HANG { 3 } else { 9 }) {
            let world = World::new(&[]).await;
            let victims = kinds.iter().enumerate().map(|(at, it)| (format!("ill{at}"), it.0, it.1));
            let victims = Vec::from_iter(victims);
            add_application(&world, "shop", &["prod"]);
            victims.iter().for_each(|(app, ..)| add_application(&world, app, &["prod"]));
            world.settle().await;
            strike(&world, fault, victims.clone());
            for (app, ..) in &victims {
                set_mode(&world, app, "b");
                world.put_object(&format!("{app}/v1.zip"), bundle("v1"));
            }
            assert_prod_works(&world, &format!("{fault:?} {kinds:?}")).await;
            for victim @ (app, ..) in &victims {
                let (told, case) = (alerts(&world, app), format!("{fault:?} {victim:?}"));
                assert!((1..=2).contains(&told.len()), "{case}: {told:#?}");
                let status = world.cli(&format!("status {app}")).await.out;
                let words = ["held up", "waits:", "needs attention"];
                assert!(words.iter().any(|it| status.contains(it)), "{case}: {status}");
            }
        }
    }
}

#[tokio::test(start_paused = true)]
async fn other_environments_go_on_whichever_call_fails() {
    for fault in [Fault::Denied, DISABLED_KEY, HANG] {
        let world = World::new(&[]).await;
        add_application(&world, "shop", &["ill0", "ill1", "ill2", "ill3", "ill4", "ill5", "prod"]);
        world.settle().await;
        let victims = OF_AN_ENVIRONMENT.iter().enumerate();
        strike(&world, fault, victims.map(|(at, it)| (format!("shop-ill{at}"), *it, "")).collect());
        set_mode(&world, "shop", "b");
        world.elapse(Duration::from_secs(10 * 60)).await;
        assert_eq!(world.env(PROD).variable("MODE"), Some("b"), "{fault:?}");
        world.clear_calls();
        assert_prod_works(&world, &format!("{fault:?}")).await;
        for (at, operation) in OF_AN_ENVIRONMENT.iter().enumerate() {
            let told = alerts(&world, &format!("shop-ill{at}"));
            assert!(!told.is_empty(), "{fault:?} {operation}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_fault_is_told_once_and_leaves_status_when_it_is_mended() {
    let world = World::new(&[]).await;
    add_application(&world, "shop", &["prod"]);
    world.settle().await;
    strike(&world, Fault::Denied, vec![("shop".into(), "Query", "ENV#")]);
    set_mode(&world, "shop", "b");
    world.minutes(35).await;
    assert_said(&world, "Change Refused", "dynamodb:Query was denied");
    assert!(world.cli("status").await.words().contains("every environment is held up"));
    assert!(world.dead_letters().is_empty());
    world.stop_faults();
    world.minutes(4).await;
    assert!(!world.cli("status").await.words().contains("held up"));
    assert_eq!(world.env(PROD).variable("MODE"), Some("b"));
}

#[tokio::test(start_paused = true)]
async fn no_call_outlasts_the_deadline() {
    let world = World::new(&[]).await;
    add_application(&world, "shop", &["prod"]);
    world.faults(|call| (call.operation == "CopyObject").then_some(HANG));
    world.upload("v1");
    world.elapse(Duration::from_secs(310)).await;
    for run in
        world.invocations().into_iter().filter(|run| run.payload.to_string().contains("v1.zip"))
    {
        let (ended, answer) = run.ended.unwrap();
        assert!(answer.is_ok() && ended < run.started + Duration::from_secs(299), "{answer:?}");
    }
    assert!(world.calls().iter().any(|call| call.fault == Some(HANG)));
}

#[tokio::test(start_paused = true)]
async fn a_rollback_goes_before_the_updates_of_a_wave() {
    let world = World::new(&[]).await;
    add_application(&world, "shop", &["a", "b", "c", "d", "prod"]);
    world.settle().await;
    world.eb().on_next(PROD, Ending::Turns(Health::Red, Duration::ZERO));
    world.deliveries(|to, _| match to {
        beanpole::sandbox::Function::Register => beanpole::sandbox::Delivery::Normal,
        _ => beanpole::sandbox::Delivery::Drop,
    });
    world.switch(|switches| switches.schedules = false);
    let resync =
        || world.invoke(beanpole::sandbox::Function::Reconcile, json!({ "task": "resync" }));
    world.upload("v1");
    world.settle().await;
    resync().await.unwrap();
    world.minutes(3).await;
    world.clear_calls();
    set_mode(&world, "shop", "b");
    resync().await.unwrap();
    let first = |call: &Call| ["EnvironmentName", "VersionLabel"].map(|it| call.params[it].clone());
    assert_eq!((first(&world.writes()[0]), world.writes().len()), ([json!(PROD), json!("v0")], 5));
}
