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
    let import = format!("import shop {}", path(&folder));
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
