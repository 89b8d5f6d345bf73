//! No platform update ends all instances at once unasked, and a plan says when settings will.

use std::fs;

use tempfile::TempDir;

use super::*;
use crate::world::{Run, assert_said};

const POLICY: &str = "aws:autoscaling:updatepolicy:rollingupdate";
const CURRENT: &str = "shop-prod: {platform: recommended}";
const ROLLING: &str = "'aws:autoscaling:updatepolicy:rollingupdate': {RollingUpdateEnabled: true}";
const LARGER: &str = "'aws:ec2:instances': {InstanceTypes: m7i.large}";

type Make = fn(NewEnvironment) -> NewEnvironment;

/// An environment as Beanstalk's API makes it.
fn stock(mut new: NewEnvironment) -> NewEnvironment {
    new.options.clear();
    new
}

fn single(new: NewEnvironment) -> NewEnvironment {
    new.option("aws:elasticbeanstalk:environment", "EnvironmentType", "SingleInstance")
}

async fn with_files(world: &World, command: &str, entries: &str) -> Run {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("beanpole.yml"), format!("environments: {{{entries}}}")).unwrap();
    world.cli(&format!("{command} {}", folder.path().display())).await
}

#[tokio::test(start_paused = true)]
async fn an_update_that_would_end_every_instance_is_refused_with_its_remedy() {
    let cases: [(Make, &str); 4] = [
        (stock, "RollingUpdateEnabled to true"),
        (single, "RollingUpdateType to Immutable"),
        (|new| new.option(POLICY, "MinInstancesInService", "0"), "MinInstancesInService"),
        (|new| new.option("aws:autoscaling:asg", "MaxSize", "1"), "MaxSize"),
    ];
    for (make, remedy) in cases {
        let world = with(&[PROD], make, CURRENT).await;
        let before = world.cli("plan shop").await;
        assert!(before.code == 0 && before.out.contains(remedy), "{before:?}");
        release(&world, "4.7.1").await;
        assert_eq!(world.eb().outages(), NOTHING, "{remedy}");
        assert_said(&world, "Change Refused", remedy);
        assert_said(&world, "Change Refused", "allow_downtime: true");
        assert_eq!(world.cli("plan shop").await.code, 1);
        world.assert_at_rest().await;
    }
}

#[tokio::test(start_paused = true)]
async fn an_update_that_keeps_an_instance_serving_goes() {
    let cases: [Make; 3] = [
        |new| new,
        |new| single(stock(new)).option(POLICY, "RollingUpdateType", "Immutable"),
        |new| {
            new.option(POLICY, "MinInstancesInService", "0").option(
                "aws:autoscaling:asg",
                "MinSize",
                "2",
            )
        },
    ];
    for make in cases {
        let world = with(&[PROD], make, CURRENT).await;
        release(&world, "4.7.1").await;
        assert_eq!(world.updates(PROD), ["4.7.1"]);
        assert_eq!(world.eb().outages(), NOTHING);
    }
}

#[tokio::test(start_paused = true)]
async fn downtime_that_is_allowed_or_reaches_no_user_is_no_obstacle() {
    let allowed = "shop-prod: {platform: recommended, allow_downtime: true}";
    let world = with(&[PROD], stock, allowed).await;
    release(&world, "4.7.1").await;
    assert_eq!(world.updates(PROD), ["4.7.1"]);
    assert_eq!(world.eb().outages().len(), 1);

    let world = pair(stock, "platform: recommended").await;
    release(&world, "4.7.1").await;
    assert_eq!(world.env(live(&world)).platform_version(), Some("4.7.1"));
}

#[tokio::test(start_paused = true)]
async fn the_remedy_can_come_in_the_same_apply_and_goes_first() {
    let world = with(&[PROD], stock, CURRENT).await;
    release(&world, "4.7.1").await;
    let cured = format!("shop-prod: {{platform: recommended, settings: {{{ROLLING}}}}}");
    let run = with_files(&world, "apply shop", &cured).await;
    assert_eq!(run.code, 0, "{run:?}");
    world.minutes(15).await;
    assert_eq!(world.updates(PROD), ["settings", "4.7.1"]);
    assert_eq!(world.eb().outages(), NOTHING);
}

#[tokio::test(start_paused = true)]
async fn a_remedy_that_never_arrives_lets_no_update_go() {
    let refused = format!("{ROLLING}, 'aws:autoscaling:asg': {{MinSize: many}}");
    for settings in [ROLLING, &refused] {
        let world = with(&[PROD], stock, CURRENT).await;
        release(&world, "4.7.1").await;
        world.eb().on_value(POLICY, "RollingUpdateEnabled", "true", Ending::Fails);
        world.manifest(&format!(
            "environments: {{shop-prod: {{platform: recommended, settings: {{{settings}}}}}}}"
        ));
        world.minutes(30).await;
        assert_eq!(world.eb().outages(), NOTHING);
        assert!(world.cli("status shop-prod").await.out.contains("allow_downtime"));
    }
}

#[tokio::test(start_paused = true)]
async fn rolling_updates_that_someone_turns_off_stop_an_update_that_waits_at_a_gate() {
    let world = with(&[PROD], |new| new, CURRENT).await;
    world.cli("freeze shop-prod").await;
    release(&world, "4.7.1").await;
    world.eb().configure(PROD, POLICY, "RollingUpdateEnabled", "false").unwrap();
    world.cli("resume shop-prod").await;
    world.minutes(20).await;
    assert_eq!(world.updates(PROD), NOTHING);
}

#[tokio::test(start_paused = true)]
async fn a_release_that_would_end_every_instance_on_its_way_back_is_refused_whole() {
    let world = with(&[PROD], stock, "shop-prod: {platform: recommended, description: a}").await;
    world.manifest(&format!(
        "environments: {{shop-prod: {{platform: recommended, settings: {{{ROLLING}}}}}}}"
    ));
    release(&world, "4.7.1").await;
    let releases = world.cli("releases shop-prod --json").await.json();
    let before_rolling = &releases["releases"][2]["number"];
    world.clear_calls();
    let run = world.cli(&format!("rollback shop-prod --to {before_rolling}")).await;
    let said = format!("{run:?}");
    assert!(
        run.code == 1 && said.contains("allow_downtime") && !said.contains("RollingUpdate"),
        "{said}"
    );
    assert_eq!(world.updates(PROD), NOTHING);

    world.manifest("environments: {shop-prod: {platform: recommended, allow_downtime: true}}");
    world.cli("retry shop-prod").await;
    world.minutes(15).await;
    assert_eq!(world.updates(PROD), ["settings", "4.7.0"]);
}

#[tokio::test(start_paused = true)]
async fn apply_refuses_whatever_plan_does() {
    let world = with(&[PROD], stock, "shop-prod: {}").await;
    release(&world, "4.7.1").await;
    world.eb().on_value("aws:autoscaling:asg", "MaxSize", "9", Ending::Fails);
    let failing = "settings: {'aws:autoscaling:asg': {MaxSize: 9}}";
    world.manifest(&format!("environments: {{shop-prod: {{{failing}}}}}"));
    world.minutes(10).await;
    for keys in ["platform: 9.9.9", "platform: recommended", failing] {
        let entries = format!("shop-prod: {{{keys}}}");
        assert_eq!(with_files(&world, "plan shop --file", &entries).await.code, 1, "{keys}");
        let run = with_files(&world, "apply shop", &entries).await;
        assert!(run.code == 1 && run.err.contains("nothing was changed"), "{keys}: {run:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_plan_says_when_settings_will_replace_all_instances_at_once() {
    const SAID: &str = "replaces all its instances at once";
    let larger = format!("shop-prod: {{takeover: true, settings: {{{LARGER}}}}}");
    let world = with(&[PROD], stock, "shop-prod: {}").await;
    assert!(
        !with_files(&world, "plan shop --file", "shop-prod: {description: a}")
            .await
            .out
            .contains(SAID)
    );
    world.cli("freeze shop-prod").await;
    assert!(with_files(&world, "plan shop --file", &larger).await.out.contains(SAID));
    world.cli("resume shop-prod").await;
    let run = with_files(&world, "apply shop", &larger).await;
    assert!(run.out.find(SAID).is_some_and(|at| Some(at) < run.out.find("Applied")), "{run:?}");
    world.minutes(10).await;
    assert_eq!(world.eb().outages().len(), 1);

    let world = with(&[PROD], |new| new, "shop-prod: {}").await;
    assert!(!with_files(&world, "plan shop --file", &larger).await.out.contains(SAID));
    let world = pair(stock, "").await;
    let entry = format!(
        "shop-api: {{pair: [shop-blue, shop-green], cname_prefix: shop-api, takeover: true, settings: {{{LARGER}}}}}"
    );
    let run = with_files(&world, "plan shop --file", &entry).await;
    assert!(run.out.contains("m7i.large") && !run.out.contains(SAID), "{run:?}");
}

#[tokio::test(start_paused = true)]
async fn rolling_updates_that_stay_as_an_override_are_no_obstacle() {
    let world = with(&[PROD], |new| new, "shop-prod: {}").await;
    release(&world, "4.7.1").await;
    let off = serde_json::json!({ POLICY: { "RollingUpdateEnabled": "false" } });
    world.put_object("shop/templates/web.cfg.yml", crate::world::template_with(off));
    let folder = TempDir::new().unwrap();
    let file = folder.path().join("beanpole.yml");
    fs::write(&file, "environments: {shop-prod: {template: web, platform: recommended}}").unwrap();
    let run = world.cli(&format!("plan shop --file {}", file.display())).await;
    assert_eq!(run.code, 0, "{run:?}");
}

#[tokio::test(start_paused = true)]
async fn a_plan_refuses_a_platform_that_waits_for_another_entry_or_a_hold() {
    let world = with(&[STAGING, PROD], stock, "shop-staging: {}, shop-prod: {}").await;
    release(&world, "4.7.1").await;
    let staging = "shop-staging: {platform: recommended, allow_downtime: true}";
    for is_held in [false, true] {
        if is_held {
            assert_eq!(world.cli("deploy shop-prod v0").await.code, 0);
        }
        for (rule, why) in [("9.9.9", "cannot use"), ("recommended", "allow_downtime")] {
            let entries =
                format!("{staging}, shop-prod: {{platform: {rule}, after: shop-staging}}");
            let run = with_files(&world, "plan shop --file", &entries).await;
            assert!(run.code == 1 && run.out.contains(why), "{run:?}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_change_of_type_is_warned_of_whatever_the_policy() {
    let immutable = |new: NewEnvironment| new.option(POLICY, "RollingUpdateType", "Immutable");
    let world = with(&[PROD], immutable, "shop-prod: {}").await;
    let entry = "shop-prod: {settings: {'aws:elasticbeanstalk:environment': {EnvironmentType: SingleInstance}}}";
    let run = with_files(&world, "plan shop --file", entry).await;
    assert!(run.out.contains("expect downtime"), "{run:?}");
}
