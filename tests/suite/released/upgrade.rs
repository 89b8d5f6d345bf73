//! The current code takes over from a release, in the middle of each scene.

use beanpole::sandbox::Function;
use serde_json::Value;

use super::{
    FIRST, fields,
    fixture::{Fixture, unpacked},
    outcome, releases,
    stage::Scene,
};

macro_rules! scenes {
    ($($name:ident)*) => {
        $(mod $name {
            #[tokio::test(start_paused = true)]
            async fn goes_on_as_the_release_would_have() {
                super::goes_on(stringify!($name)).await;
            }

            #[tokio::test(start_paused = true)]
            async fn reads_no_settings_that_the_release_had_compared() {
                super::reads_no_settings(stringify!($name)).await;
            }
        })*

        #[test]
        fn every_scene_is_tested() {
            let scenes: Vec<_> = Scene::all().into_iter().map(|scene| scene.name).collect();
            assert_eq!(scenes, [$(stringify!($name)),*]);
        }
    };
}

scenes! {
    alarms applying broken cursor deletions deploys draining drift faults files gates holds large
    launches lease observing overdue owed pairs platforms promotions quota refusals restarts reverts
    rollbacks settings sources splits stopped swaps turns uploads waves
}

/// Each release's recording of a scene.
fn fixtures(scene: &str) -> Vec<Fixture> {
    let paths = releases().into_iter().map(|folder| folder.join(format!("{scene}.jsonl")));
    let fixtures: Vec<_> = paths.filter(|path| path.exists()).map(Fixture::read).collect();
    assert!(!fixtures.is_empty(), "no release has recorded {scene}");
    fixtures
}

/// A line of a release's, with what it got wrong: a suspension matters under a broken
/// manifest, the functions are denied an environment's settings, and observing has nothing in flight.
fn corrected(scene: &str, line: &str, is_first: bool) -> String {
    match (scene, line) {
        ("broken", _) if is_first && line.ends_with("broken-file") => format!("{line} suspended"),
        ("files", "left shop-denied v0 Green") if is_first => format!("{line} failing"),
        ("observing", "left shop-blue v0 Green true in-flight") => line.replace(" in-flight", ""),
        _ => line.into(),
    }
}

/// The standing alerts whose words have changed since the first release. It stored only their
/// wording, so each may be published once more.
fn reworded(scene: &str) -> &[&str] {
    match scene {
        "broken" => &["File Rejected shop/beanpole.yml"],
        "drift" => &[
            "Drift Detected shop-drifted settings aws:elasticbeanstalk:application:environment:A",
            "Drift Detected shop-fought settings aws:elasticbeanstalk:application:environment:A",
            "Drift Detected shop-moved version v0",
            "Drift Detected shop-torn version v0",
            "Change Refused shop-odd settings aws:elasticbeanstalk:environment:LoadBalancerType",
            "Settings Differ shop-odd settings aws:autoscaling:launchconfiguration:SecurityGroups aws:elasticbeanstalk:application:environment:OWN",
            "Settings Differ shop-odd settings aws:elasticbeanstalk:application:environment:LOUD",
            "Settings Differ shop-odd settings aws:elasticbeanstalk:sqsd:HttpPath",
        ],
        "files" => &["Change Refused shop-denied", "Template Mismatch", "Template Mismatch"],
        "holds" => &[
            "Settings Differ shop-reloaded settings aws:elasticbeanstalk:application:environment:A",
        ],
        "observing" => &[
            "Change Planned shop-settings settings aws:elasticbeanstalk:application:environment:A",
        ],
        "promotions" => &["Approval Needed shop-manual v1"],
        "overdue" => &["Change Refused shop-theirs"],
        _ => &[],
    }
}

/// It sends and publishes exactly what the release did when nobody replaced it. So nothing is
/// repeated, what was under way ends, and an alert whose facts change is published.
async fn goes_on(scene: &str) {
    for fixture in fixtures(scene) {
        for (steps, expected) in &fixture.sequels {
            let mut stage = fixture.restore().await;
            let mut extra = outcome::of(&mut stage, steps).await;
            let is_first = fixture.path.parent().unwrap().ends_with(FIRST);
            let mut missing =
                Vec::from_iter(expected.iter().map(|it| corrected(scene, it, is_first)));
            // `apply` writes each of its files a second time, once they are in force.
            let writes = expected.iter().filter(|line| *line == "sent PutObject");
            let is_applying = steps.iter().any(|step| step.starts_with("cli apply"));
            let mut allowed = Vec::from_iter(writes.filter(|_| is_applying).cloned());
            if is_first {
                allowed.extend(reworded(scene).iter().map(|alert| format!("published {alert}")));
            }
            missing.retain(|line| !take(&mut extra, line));
            extra.retain(|line| !take(&mut allowed, line));
            // No release told of the end of an alert.
            extra.retain(|line| !line.starts_with("published Alert Cleared"));
            assert!(
                missing.is_empty() && extra.is_empty(),
                "{}, then {steps:?}\nmissing: {missing:#?}\nunexpected: {extra:#?}",
                fixture.path.display(),
            );
            fields::assert_formats_are_kept(&stage.world);
        }
    }
}

/// Removes one such line, and says whether there was one.
fn take(lines: &mut Vec<String>, line: &str) -> bool {
    lines.iter().position(|it| it == line).map(|at| lines.remove(at)).is_some()
}

/// The stored digest of the last comparison is recognised, so an event costs no such read, unless
/// settings are being sent or put back. An inspection is made again, since it lacks a field.
async fn reads_no_settings(scene: &str) {
    let is_compared = |item: &&Value| {
        let record = &unpacked(item)["data"];
        !record["settings"]["seen"].is_null()
            && record["op"].is_null()
            && record["revert"].is_null()
            && record["upkeep"]["inspection"].is_null()
    };
    for fixture in fixtures(scene) {
        let world = fixture.restore().await.world;
        let names: Vec<_> = fixture.items.iter().filter(is_compared).map(|it| &it["sk"]).collect();
        for name in &names {
            let event = include_str!("../../../events/reconcile/environment-health.json");
            let event = event.replace("shop-staging", name.as_str().unwrap());
            world.invoke(Function::Reconcile, event.parse().unwrap()).await.unwrap();
        }
        // An event for one environment also covers those that wait for it.
        let calls = world.calls();
        let made = |operation| calls.iter().filter(move |call| call.operation == operation);
        assert!(made("DescribeEnvironments").count() >= names.len());
        for call in made("DescribeConfigurationSettings") {
            let name = &call.params["EnvironmentName"];
            assert!(!names.contains(&name), "{}: {name} was read", fixture.path.display());
        }
    }
}
