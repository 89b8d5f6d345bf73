//! `import` with settings, and `push` from S3.

use beanpole::sandbox::{OptionKey, Tier};

use super::*;

#[tokio::test(start_paused = true)]
async fn what_import_writes_changes_nothing_and_then_reaches_every_environment() {
    const ODD: &str = "a: \"b\" #c\n\u{7f}é `x` null";
    let world = World::new(&[]).await;
    let env = |name, size| {
        let env = NewEnvironment::new("shop", name).label("v0").option(VARIABLES, "MODE", "a");
        env.option(VARIABLES, "null", ODD).option("aws:autoscaling:asg", "MaxSize", size)
    };
    world.eb().add_environment(env(PROD, "8").option(VARIABLES, "DB_PASSWORD", "hunter2"));
    world.eb().add_environment(env(STAGING, "2").option(
        "aws:elasticbeanstalk:environment",
        "EnvironmentType",
        "SingleInstance",
    ));
    world.eb().add_environment(env("shop-jobs", "2").tier(Tier::Worker));
    let nightly = OptionKey::of(Some("nightly"), "aws:autoscaling:scheduledaction", "Recurrence");
    world.eb().edit(PROD, |env| _ = env.options.insert(nightly, "0 22 * * *".into()));

    let folder = tempfile::tempdir().unwrap();
    let import = format!("import shop {} --with-variables", path(&folder));
    let run = world.cli_as("viewer", &import).await;
    assert!(
        run.code == 0
            && run.err.contains("shop-prod: these look like secrets in clear: DB_PASSWORD"),
        "{run:?}"
    );
    assert_eq!(world.cli(&import).await.code, 1, "it overwrites nothing");
    let read = |path| fs::read_to_string(folder.path().join(path)).unwrap();
    let (manifest, shared) = (read("beanpole.yml"), read("templates/shared.cfg.yml"));
    assert!(shared.contains("MODE") && !manifest.contains("MODE"), "{shared}");
    assert!(
        manifest.contains("MaxSize")
            && manifest.contains("nightly.")
            && !shared.contains("MaxSize"),
        "{manifest}"
    );

    order(&world, &format!("plan shop --check -f {}", path(&folder))).await;
    order(&world, &format!("apply shop {} --wait", path(&folder))).await;
    world.minutes(16).await;
    assert!(world.writes().is_empty());
    let said = world.published().into_iter().filter(|event| event["source"] == "beanpole");
    assert_eq!(
        Vec::from_iter(said.map(|event| event["detail-type"].clone())),
        ["Change Requested"]
    );

    write(&folder, "templates/shared.cfg.yml", shared.replace(r#"MODE: "a""#, r#"MODE: "b""#));
    order(&world, &format!("apply shop {} --wait", path(&folder))).await;
    assert_eq!([PROD, STAGING, "shop-jobs"].map(|name| mode(&world, name)), ["b"; 3]);
    assert!(
        world
            .writes()
            .iter()
            .all(|call| call.params["OptionSettings"].as_array().unwrap().len() == 1)
    );
}

/// Imports into a new folder, and returns it with the manifest's text and the template's.
async fn import(world: &World) -> (TempDir, String, String) {
    let folder = tempfile::tempdir().unwrap();
    let run = world.cli_as("viewer", &format!("import shop {}", path(&folder))).await;
    assert!(run.code == 0 && !format!("{run:?}").contains("hunter2"), "{run:?}");
    let read = |path| fs::read_to_string(folder.path().join(path)).unwrap();
    let manifest = read("beanpole.yml");
    let shared = read("templates/shared.cfg.yml");
    (folder, manifest, shared)
}

async fn assert_changes_nothing(world: &World, folder: &TempDir) {
    world.clear_calls();
    let plan = order(world, &format!("plan shop --check -f {}", path(folder))).await;
    assert!(!plan.out.contains("takeover"), "{plan:?}");
    order(world, &format!("apply shop {} --wait", path(folder))).await;
    world.minutes(16).await;
    assert!(world.writes().is_empty(), "{:?}", world.writes());
}

#[tokio::test(start_paused = true)]
async fn import_names_what_may_be_secret_and_writes_none_of_its_values() {
    let rows = [
        (VARIABLES, "DB_PASS"),
        (VARIABLES, "RAILS_MASTER_KEY"),
        ("aws:elasticbeanstalk:container:tomcat:jvmoptions", "JVM Options"),
        ("aws:elasticbeanstalk:container:nodejs", "NodeCommand"),
        ("aws:elasticbeanstalk:sns:topics", "Notification Endpoint"),
    ];
    let world = World::new(&[]).await;
    for name in [PROD, STAGING] {
        let new = NewEnvironment::new("shop", name).label("v0").option(VARIABLES, "A\nb: c", "1");
        let new = rows.iter().fold(new, |new, row| new.option(row.0, row.1, "hunter2"));
        world.eb().add_environment(
            new.solution_stack("64bit Amazon Linux 2023 v5.7.0 running Tomcat 10 Corretto 21"),
        );
    }
    let (folder, manifest, shared) = import(&world).await;
    assert!(!manifest.contains("hunter2") && !shared.contains("hunter2"), "{manifest}{shared}");
    for (_, name) in rows {
        let is_named = |line: &str| line.trim_start().starts_with('#') && line.contains(name);
        assert!(manifest.lines().any(is_named), "{name} in {manifest}");
    }
    assert!(shared.contains("MaxSize"), "{shared}");
    assert_changes_nothing(&world, &folder).await;
}

#[tokio::test(start_paused = true)]
async fn importing_a_managed_application_leaves_in_place_what_it_does_not_write() {
    let own = format!("settings: {}", json!({ VARIABLES: { "KEY[1]": "hunter2" } }));
    let world = single(&own).await;
    world.minutes(6).await;
    let (folder, manifest, _) = import(&world).await;
    assert!(!manifest.contains("hunter2"), "{manifest}");
    assert_changes_nothing(&world, &folder).await;

    let world = single(&own).await;
    world.minutes(6).await;
    world.manifest(&order(&world, "import shop").await.out);
    world.minutes(16).await;
    assert_eq!(world.env(PROD).variable("KEY[1]"), Some("hunter2"));
}

#[tokio::test(start_paused = true)]
async fn import_shares_nothing_that_is_one_environments_own() {
    let kind = "aws:elasticbeanstalk:environment";
    let in_vpc = [("aws:ec2:vpc", "VPCId", "vpc-1")];
    let sharing = [
        (kind, "LoadBalancerType", "application"),
        (kind, "LoadBalancerIsShared", "true"),
        ("aws:elbv2:listenerrule:web", "HostHeaders", "www.example.com"),
        ("aws:rds:dbinstance", "HasCoupledDatabase", "true"),
    ];
    for rows in [&in_vpc[..], &sharing] {
        let world = World::new(&[]).await;
        let new = NewEnvironment::new("shop", PROD).label("v0");
        let new = rows.iter().fold(new, |new, row| new.option(row.0, row.1, row.2));
        world.eb().add_environment(new);
        let (folder, manifest, shared) = import(&world).await;
        for generated in ["sg-", "elasticbeanstalk.com"] {
            assert!(!format!("{manifest}{shared}").contains(generated), "{manifest}{shared}");
        }
        for own in ["www.example.com", "HasCoupledDatabase"] {
            assert!(!shared.contains(own), "{shared}");
            assert_eq!(manifest.contains(own), rows == sharing, "{manifest}");
        }
        assert_changes_nothing(&world, &folder).await;
    }
}

#[tokio::test(start_paused = true)]
async fn import_notices_a_pair_by_its_colours_or_its_crossed_cnames() {
    for (sides, expected) in [
        (
            [("shop-blue", "shop-blue"), ("shop-green", "shop")],
            Some("pair: [shop-green, shop-blue], cname_prefix: shop}"),
        ),
        (
            [("shop-one", "shop-clone"), ("shop-clone", "shop-one")],
            Some("pair: [shop-clone, shop-one], cname_prefix: shop-one}"),
        ),
        ([(PROD, PROD), (STAGING, STAGING)], None),
    ] {
        let world = World::new(&[]).await;
        for (name, prefix) in sides {
            world.eb().add_environment(
                NewEnvironment::new("shop", name).label("v0").cname_prefix(prefix),
            );
        }
        let run = order(&world, "import shop").await;
        assert_eq!(run.err.contains("blue/green pair"), expected.is_some(), "{run:?}");
        assert!(run.out.contains(expected.unwrap_or("")), "{}", run.out);
    }
}

#[tokio::test(start_paused = true)]
async fn push_copies_a_build_that_is_in_s3() {
    let world = single("follow: '*'").await;
    world.put_object_in("builds", "ci/a+bé/app.zip", bundle("built"));
    world.put_object_in("builds", "rubbish.zip", "no archive");
    let run = world
        .cli_as("ci", "push shop s3://builds/ci/a+bé/app.zip --label v1 --description built --wait")
        .await;
    assert_eq!((run.code, world.label(PROD).as_str()), (0, "v1"), "{run:?}");
    assert_eq!(world.said("Rollout Succeeded").pop().unwrap()["actor"], user("ci"));
    assert_said(&world, "Version Registered", "shop/v1.zip");
    for (source, cause) in [
        ("builds/none.zip", "NoSuchKey"),
        ("builds/rubbish.zip", "was refused"),
        ("app.zip", "s3://BUCKET/KEY"),
    ] {
        let run = world.cli_as("ci", &format!("push shop s3://{source}")).await;
        assert!(run.code != 0 && run.err.contains(cause), "{run:?}");
    }
}
