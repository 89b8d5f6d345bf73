//! What is said of a move before anything is sent.

use super::*;

const LAUNCH: &str = "aws:autoscaling:launchconfiguration";
const PYTHON: &str = "aws:elasticbeanstalk:container:python";

#[tokio::test(start_paused = true)]
async fn plan_names_every_obstacle_with_its_remedy_and_nothing_is_sent() {
    let make = |new: NewEnvironment| {
        new.solution_stack(ANCIENT_STACK)
            .option(PYTHON, "StaticFiles", "/a/=a/")
            .option(LAUNCH, "ImageId", "ami-0ur0wn")
            .option("aws:rds:dbinstance", "HasCoupledDatabase", "true")
    };
    for stop in [None, Some("freeze shop-api"), Some("deploy shop-api v0")] {
        let world = pair_with(Switches::default(), make, "follow: '*'").await;
        if let Some(stop) = stop {
            order(&world, stop).await;
        }
        ask_to_move(&world, &format!("settings: {{'{PYTHON}:staticfiles': {{/img/: img/}}}}"));
        world.upload("v1");
        world.minutes(20).await;
        let plan = world.cli("plan shop").await;
        let expected = [
            "no aws:elasticbeanstalk:container:python:staticfiles:/img/: remove it from settings",
            "no aws:elasticbeanstalk:container:python:StaticFiles: shop-green has it, so remove it there",
            "shop-green has a custom image of the old branch in ImageId: remove it there",
            "once it is idle, it cannot follow, since shop-blue has a custom image",
            "the coupled database of shop-blue, shop-green would not come along",
        ];
        assert!(
            plan.code == 1 && expected.iter().all(|it| plan.words().contains(it)),
            "{}",
            plan.out
        );
        assert!(!plan.out.contains("/static/") && !plan.out.contains("/a/="), "{}", plan.out);
        assert_eq!([steps(&world, BLUE), steps(&world, GREEN)].concat(), NOTHING);
    }
}

#[tokio::test(start_paused = true)]
async fn the_remedies_for_an_image_and_an_option_work_in_the_same_edit() {
    let make = |new: NewEnvironment| {
        new.solution_stack(ANCIENT_STACK).option(PYTHON, "StaticFiles", "/a/=a/").option(
            LAUNCH,
            "ImageId",
            "ami-0ur0wn",
        )
    };
    let own = format!(
        "settings: {{'{LAUNCH}': {{ImageId: ami-0ur0wn}}, '{PYTHON}': {{StaticFiles: /a/=a/}}}}"
    );
    let world = pair_with(Switches::default(), make, &own).await;
    ask_to_move(&world, &own);
    world.minutes(5).await;
    assert_said(&world, "Change Refused", "remove ImageId from `settings`");
    ask_to_move(&world, "");
    world.minutes(30).await;
    assert_users(&world, "v0", NEW);
    world.upload("v1");
    world.minutes(30).await;
    assert_users(&world, "v1", NEW);
}

#[tokio::test(start_paused = true)]
async fn a_new_custom_image_comes_with_a_launch() {
    let image = |id: &str| format!("create: true, settings: {{'{LAUNCH}': {{ImageId: {id}}}}}");
    let make = |new: NewEnvironment| new.option(LAUNCH, "ImageId", "ami-0ld");
    let world = pair_with(Switches::default(), make, &image("ami-0ld")).await;
    ask_to_move(&world, &image("ami-0ld"));
    world.minutes(5).await;
    terminate(&world, GREEN);
    world.minutes(20).await;
    assert!(world.writes().is_empty(), "the image is still the old branch's");
    ask_to_move(&world, &image("ami-0new"));
    world.minutes(30).await;
    assert_users(&world, "v0", NEW);
    assert_eq!(world.env(GREEN).option(LAUNCH, "ImageId"), Some("ami-0new"));
}

#[tokio::test(start_paused = true)]
async fn a_misspelt_branch_gets_a_suggestion_and_keeps_the_bundle_back() {
    for typed in ["Pyhton 3.14 running on 64bit Amazon Linux 2023", "python 3.14", NEW_STACK] {
        let world = pair("follow: '*'").await;
        ask(&world, &format!("follow: '*', branch: {typed}"));
        world.minutes(1).await;
        world.release("v1").await;
        let suggestion = format!("did you mean `{NEW}`?");
        assert_said(&world, "Change Refused", &suggestion);
        let plan = world.cli("plan shop").await;
        assert!(plan.code == 1 && plan.words().contains(&suggestion), "{plan:?}");
        assert!(status(&world).await.contains("v1 waits to go with the move"));
        assert_eq!(steps(&world, GREEN), NOTHING);
        ask_to_move(&world, "");
        world.minutes(20).await;
        assert_users(&world, "v1", NEW);
    }
}

#[tokio::test(start_paused = true)]
async fn a_retired_branch_is_told_with_the_line_to_add_and_no_longer_once_it_is_there() {
    let make = |new: NewEnvironment| {
        new.solution_stack("64bit Amazon Linux 2023 v4.7.0 running Python 3.9")
    };
    let world = pair_with(Switches::default(), make, "follow: '*'").await;
    let line = format!("`branch: {NEW}`");
    let told = pages(&world);
    assert!(!told.is_empty() && told.iter().all(|it| it.contains(&line)), "{told:?}");
    assert!(world.cli("doctor").await.words().contains(&line));
    ask_to_move(&world, "");
    world.minutes(40).await;
    assert_users(&world, "v0", NEW);
    assert_eq!(pages(&world), told);
    assert!(!world.cli("doctor").await.words().contains(&line));
    assert_eq!(world.cli("status").await.code, 0);
}

#[tokio::test(start_paused = true)]
async fn a_pair_that_is_on_its_branch_makes_no_call_for_it() {
    let mut counts = Vec::new();
    for keys in [String::new(), format!("branch: {OLD}")] {
        let world = pair(&format!("follow: '*', {keys}")).await;
        world.upload("v1");
        world.minutes(30).await;
        assert_users(&world, "v1", OLD);
        let calls = world
            .calls()
            .into_iter()
            .filter(|call| call.service == beanpole::sandbox::Service::Beanstalk);
        counts.push(calls.count());
    }
    assert_eq!(counts[0], counts[1]);
}

#[tokio::test(start_paused = true)]
async fn an_observer_only_tells_of_the_move() {
    let mut setup = Setup::default();
    setup.parameters.insert("ObserveOnly".into(), "true".into());
    let world = World::with(setup, &[GREEN]).await;
    world
        .eb()
        .add_environment(NewEnvironment::new("shop", BLUE).label("v0").cname_prefix("shop-api"));
    world.template("web", &[]);
    ask_to_move(&world, "");
    world.minutes(20).await;
    assert_said(&world, "Change Planned", &format!("the move to {NEW}"));
    assert!(world.writes().is_empty());
    world.assert_at_rest().await;
}

#[tokio::test(start_paused = true)]
async fn a_passing_error_of_a_read_tells_nobody_to_end_an_environment() {
    let world = moved().await;
    world.faults(|call| (call.operation == "DescribePlatformVersion").then_some(Fault::Throttle));
    world.upload("v2");
    world.minutes(2).await;
    world.faults(|_| None);
    world.minutes(30).await;
    assert_users(&world, "v2", NEW);
    assert_eq!(pages(&world), NOTHING);
}

#[tokio::test(start_paused = true)]
async fn a_denied_read_of_the_branch_that_stops_every_release_is_told() {
    let world = pair("follow: '*'").await;
    world.faults(|call| (call.operation == "ListPlatformVersions").then_some(Fault::Denied));
    ask_to_move(&world, "");
    world.minutes(1).await;
    world.upload("v1");
    world.minutes(26 * 60).await;
    assert_users(&world, "v0", OLD);
    assert!(!pages(&world).is_empty(), "{}", world.cli("status").await.out);
}

#[tokio::test(start_paused = true)]
async fn plan_names_a_move_that_a_hold_keeps_back() {
    let world = pair("follow: '*'").await;
    order(&world, "deploy shop-api v0").await;
    ask_to_move(&world, "");
    world.minutes(1).await;
    let plan = world.cli("plan shop").await;
    assert!(plan.words().contains(NEW), "{}", plan.out);
}

#[tokio::test(start_paused = true)]
async fn a_push_behind_a_refused_move_fails_at_once() {
    let world = pair("follow: '*', branch: Nothing").await;
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("v1.zip");
    std::fs::write(&file, crate::world::bundle("v1")).unwrap();
    let run = world.cli(&format!("push shop {} --wait", file.display())).await;
    let text = format!("{}{}", run.out, run.err);
    assert!(
        run.code == 1 && text.contains("no such branch") && !text.contains("timed out"),
        "{run:?}"
    );
}
