//! A move that goes well, whatever Beanstalk turns out to do.

use beanpole::model::VARIABLES;

use super::*;
use crate::world::template_with;

const SIZES: &str = "aws:autoscaling:asg";

#[tokio::test(start_paused = true)]
async fn the_idle_side_moves_and_swaps_and_the_old_side_follows_with_the_next_change() {
    let world = pair("follow: '*'").await;
    ask_to_move(&world, "");
    world.minutes(20).await;
    assert_users(&world, "v0", NEW);
    world.assert_at_rest().await;
    assert_eq!(
        (steps(&world, GREEN), runs(&world, BLUE)),
        (vec!["4.9.0".into()], ("v0".into(), OLD.into()))
    );
    let listed = world.cli("releases shop-api --json").await.json();
    let branches = [0, 1].map(|at| listed["releases"][at]["platform_branch"].clone());
    assert_eq!(branches, [NEW, OLD]);
    assert!(world.cli("releases shop-api").await.words().contains(&format!("{NEW} 4.9.0")));

    world.upload("v1");
    world.minutes(20).await;
    assert_users(&world, "v1", NEW);
    assert_eq!(steps(&world, BLUE), ["4.9.0", "v1"]);
    assert_eq!(pages(&world), NOTHING);
    world.assert_at_rest().await;
}

#[tokio::test(start_paused = true)]
async fn a_new_bundle_arrives_with_the_branch_though_neither_runs_without_the_other() {
    let cases = [
        (false, false, Ending::Fails, Ending::Fails, &["4.9.0 v1"][..]),
        (true, false, SICKENS, Ending::Fails, &["4.9.0", "v1"]),
        (true, true, Ending::Fails, Ending::Fails, &["4.9.0", "v1"]),
        (true, false, Ending::Fails, SICKENS, &["4.9.0", "v1", "4.9.0"]),
    ];
    for (label_with_move_refused, failed_move_stays, old_on_new, new_on_old, sent) in cases {
        for move_logs_configuration in [false, true] {
            let switches = Switches {
                label_with_move_refused,
                failed_move_stays,
                move_logs_configuration,
                ..Switches::default()
            };
            let world = pair_with(switches, |new| new, "follow: '*', health: {grace: 0s}").await;
            world.eb().on_branch(NEW, Some("v0"), old_on_new);
            world.eb().on_branch(OLD, Some("v1"), new_on_old);
            move_with(&world, "v1", "health: {grace: 0s}").await;
            assert_users(&world, "v1", NEW);
            assert_eq!(
                (steps(&world, GREEN), swaps(&world)),
                (Vec::from_iter(sent.iter().map(|it| it.to_string())), 1)
            );
            let listed = world.cli("releases shop-api --json").await.json();
            assert_eq!(listed["releases"].as_array().unwrap().len(), 2, "one release: {listed}");

            world.upload("v2");
            world.minutes(25).await;
            assert_users(&world, "v2", NEW);
            assert_eq!(pages(&world), NOTHING);
            world.assert_at_rest().await;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_pinned_version_that_is_yet_to_be_uploaded_keeps_the_move_back() {
    let world = pair("version: v0").await;
    ask(&world, &format!("version: v1, branch: {NEW}"));
    world.minutes(20).await;
    assert!(world.writes().is_empty());
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("v1.zip");
    std::fs::write(&file, crate::world::bundle("v1")).unwrap();
    order(&world, &format!("push shop {} --wait", file.display())).await;
    assert_users(&world, "v1", NEW);
}

#[tokio::test(start_paused = true)]
async fn options_of_the_old_branch_go_before_the_move_and_those_of_the_new_one_after() {
    const OLD_FILES: &str = "aws:elasticbeanstalk:container:python:staticfiles";
    const FILES: &str = "aws:elasticbeanstalk:environment:proxy:staticfiles";
    let make =
        |new: NewEnvironment| new.solution_stack(ANCIENT_STACK).option(OLD_FILES, "/img/", "img/");
    let world = pair_with(Switches::default(), make, "").await;
    let put = |options| {
        world.put_object("shop/templates/web.cfg.yml", crate::world::template_with(options))
    };
    put(json!({ OLD_FILES: { "/img/": "img/" } }));
    world.minutes(20).await;
    ask_to_move(&world, "");
    world.minutes(1).await;
    let python = "aws:elasticbeanstalk:container:python";
    put(json!({ FILES: { "/img": "img" }, python: { "WSGIPath": "shop:app" } }));
    world.minutes(30).await;
    assert_users(&world, "v0", NEW);
    assert_eq!(steps(&world, GREEN), ["settings", "4.9.0", "settings"]);
    let green = world.env(GREEN);
    assert_eq!(
        [green.option(FILES, "/img"), green.option(python, "WSGIPath")],
        [Some("img"), Some("shop:app")]
    );

    world.upload("v1");
    world.minutes(30).await;
    assert_users(&world, "v1", NEW);
    assert_eq!(steps(&world, BLUE), ["settings", "4.9.0", "settings", "v1"]);
    world.assert_at_rest().await;
}

#[tokio::test(start_paused = true)]
async fn a_default_that_changes_with_the_branch_is_no_drift() {
    for move_takes_new_defaults in [false, true] {
        let make = |new: NewEnvironment| {
            new.solution_stack("64bit Amazon Linux 2 v3.7.0 running Python 3.8")
        };
        let world =
            pair_with(Switches { move_takes_new_defaults, ..Switches::default() }, make, "").await;
        ask_to_move(&world, "");
        world.minutes(20).await;
        assert_users(&world, "v0", NEW);
        assert_eq!(world.env(GREEN).has_old_defaults, !move_takes_new_defaults);
        assert_eq!(messages(&world, "Drift Detected"), NOTHING);
        world.assert_at_rest().await;
    }
}

#[tokio::test(start_paused = true)]
async fn platform_names_a_version_of_the_new_branch() {
    let world = pair("platform: 4.7.0").await;
    ask_to_move(&world, "platform: 4.7.0");
    world.minutes(5).await;
    assert_said(&world, "Change Refused", "choose from 4.9.0");
    for rule in ["4.9.0", "recommended"] {
        ask_to_move(&world, &format!("platform: {rule}"));
        world.minutes(20).await;
        assert_users(&world, "v0", NEW);
    }
    assert_eq!(steps(&world, BLUE), NOTHING);
    world.upload("v1");
    world.minutes(20).await;
    assert_users(&world, "v1", NEW);
}

#[tokio::test(start_paused = true)]
async fn a_side_that_someone_has_moved_needs_only_the_swap() {
    let world = pair("follow: '*'").await;
    move_by_hand(&world, GREEN).await;
    ask_to_move(&world, "");
    world.minutes(10).await;
    assert_users(&world, "v0", NEW);
    assert_eq!(world.writes().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_new_pair_is_launched_on_its_branch_whatever_the_template_says() {
    let world = World::new(&[]).await;
    world.template("web", &[]);
    world.upload("v1");
    ask_to_move(&world, "create: true");
    world.minutes(30).await;
    assert_eq!([runs(&world, BLUE).1, runs(&world, GREEN).1], [NEW, NEW]);
    world.assert_at_rest().await;
}

#[tokio::test(start_paused = true)]
async fn a_lone_environment_moves_once_it_is_a_pair_as_the_refusal_says() {
    let world = World::new(&[]).await;
    world
        .eb()
        .add_environment(NewEnvironment::new("shop", BLUE).label("v0").cname_prefix("shop-api"));
    world.template("web", &[]);
    world.manifest(&format!("environments: {{{BLUE}: {{template: web, branch: {NEW}}}}}"));
    world.minutes(5).await;
    assert_said(&world, "File Rejected", "`pair: [ITS_NAME, ANOTHER]`, `cname_prefix`");
    assert!(world.writes().is_empty());
    ask_to_move(&world, "create: true");
    world.minutes(30).await;
    assert_users(&world, "v0", NEW);
    assert_eq!((runs(&world, BLUE).1, steps(&world, GREEN).len()), (OLD.into(), 0));
}

/// A lone environment with a CNAME that Beanstalk made up, and all of that name before the region.
async fn with_generated_name() -> (World, String) {
    let world = World::new(&[]).await;
    world.eb().add_environment(NewEnvironment::new("shop", BLUE).label("v0"));
    world.template("web", &[]);
    let cname = world.env(BLUE).cname.unwrap();
    let prefix = cname.strip_suffix(".us-east-1.elasticbeanstalk.com").unwrap().to_owned();
    assert!(prefix.contains(".eba-"), "{prefix}");
    (world, prefix)
}

fn pair_at(world: &World, prefix: &str) {
    let keys = format!("follow: '*', branch: {NEW}, create: true");
    let entry = entry(&keys).replace("cname_prefix: shop-api", &format!("cname_prefix: {prefix}"));
    world.manifest(&format!("environments: {{{entry}}}"));
}

#[tokio::test(start_paused = true)]
async fn a_lone_environment_with_a_generated_cname_moves_too() {
    let (world, prefix) = with_generated_name().await;
    let cname = world.env(BLUE).cname;
    pair_at(&world, &prefix);
    world.minutes(30).await;
    assert_eq!((world.env(GREEN).cname, runs(&world, GREEN).1), (cname, NEW.into()));
    assert_eq!((swaps(&world), steps(&world, BLUE).len(), pages(&world).len()), (1, 0, 0));
}

#[tokio::test(start_paused = true)]
async fn a_wrong_prefix_does_not_make_the_side_with_users_idle() {
    let (world, prefix) = with_generated_name().await;
    pair_at(&world, BLUE);
    world.upload("v1");
    world.minutes(60).await;
    let changes = world.writes().into_iter().filter(|it| it.operation.ends_with("Environment"));
    assert_eq!(changes.count(), 0, "{:#?}", story(&world));
    let remedy = format!("`cname_prefix: {prefix}`");
    assert_said(&world, "Change Refused", &remedy);
    let plan = world.cli("plan shop").await;
    assert!(plan.code == 1 && plan.words().contains(&remedy), "{plan:?}");
}

#[tokio::test(start_paused = true)]
async fn a_generated_cname_that_has_gone_is_not_asked_for_in_a_launch() {
    let (world, prefix) = with_generated_name().await;
    terminate(&world, BLUE);
    world.minutes(10).await;
    pair_at(&world, &prefix);
    world.upload("v1");
    world.minutes(30).await;
    assert!(world.writes().iter().all(|it| it.operation != "CreateEnvironment"));
    assert_said(&world, "Change Refused", "Beanstalk generated");
}

#[tokio::test(start_paused = true)]
async fn users_do_not_go_to_a_launched_side_that_lacks_what_no_file_has() {
    for remedy in ["by hand", "files", "null"] {
        let world = World::new(&[]).await;
        let lone = NewEnvironment::new("shop", BLUE).label("v0").cname_prefix("shop-api");
        let lone = lone.option(VARIABLES, "API_KEY", "secret").option(SIZES, "MinSize", "3");
        world.eb().add_environment(lone);
        world.template("web", &[]);
        ask_to_move(&world, "create: true");
        world.minutes(60).await;
        assert_users(&world, "v0", OLD);
        assert_said(&world, "Change Refused", "shop-green was launched without");
        let told = only_message(&world, "Change Refused");
        assert!(told.contains("API_KEY") && told.contains("MinSize"), "{told}");

        fn set(namespace: &str, name: &str, value: &str) -> serde_json::Value {
            json!({ "Namespace": namespace, "OptionName": name, "Value": value })
        }
        match remedy {
            "by hand" => {
                let options = [set(VARIABLES, "API_KEY", "secret"), set(SIZES, "MinSize", "3")];
                let params = json!({ "EnvironmentName": GREEN, "OptionSettings": options });
                world.eb().call("UpdateEnvironment", params).unwrap();
            }
            "files" => {
                let options =
                    json!({ VARIABLES: { "API_KEY": "secret" }, SIZES: { "MinSize": 3 } });
                world.put_object("shop/templates/web.cfg.yml", template_with(options));
            }
            _ => {
                let nulls = json!({ VARIABLES: { "API_KEY": null }, SIZES: { "MinSize": null } });
                ask_to_move(&world, &format!("create: true, settings: {nulls}"));
            }
        }
        world.minutes(30).await;
        assert_eq!(behind(&world, "shop-api").1, NEW, "{remedy}: {}", status(&world).await);
        let key = world.env(GREEN).variable("API_KEY").map(str::to_owned);
        assert_eq!(key, (remedy != "null").then(|| "secret".into()), "{remedy}");
    }
}

#[tokio::test(start_paused = true)]
async fn nor_does_a_rollback_take_them_there() {
    let world = World::new(&[]).await;
    let lone = NewEnvironment::new("shop", BLUE).label("v0").cname_prefix("shop-api");
    world.eb().add_environment(lone.option(VARIABLES, "API_KEY", "secret"));
    world.template("web", &[]);
    world.manifest(&format!("environments: {{{BLUE}: {{template: web, follow: '*'}}}}"));
    world.minutes(16).await;
    world.release("v1").await;
    ask(&world, "follow: '*', create: true");
    world.minutes(20).await;
    let run = world.cli("rollback shop-api").await;
    assert!(run.code == 1 && run.err.contains("the live side's values of API_KEY"), "{run:?}");
    assert_eq!(swaps(&world), 0);

    world.eb().configure(GREEN, VARIABLES, "API_KEY", "its own").unwrap();
    world.minutes(20).await;
    assert_users(&world, "v0", OLD);
    assert_eq!(swaps(&world), 1);
}
