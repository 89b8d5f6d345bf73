//! What `check` and `plan` say of a pull request.

use super::*;

const MANIFEST: &str = "environments: {shop-prod: {template: web}}";
const WEB: [(&str, &[(&str, &str)]); 1] = [("web", &[("MODE", "b")])];

/// `check`, and `plan` with only the viewer's rights.
async fn both(world: &World, folder: &TempDir) -> [Run; 2] {
    let plan = world.cli_as("viewer", &format!("plan shop -f {}", path(folder))).await;
    [world.cli(&format!("check {}", path(folder))).await, plan]
}

fn says(run: &Run, words: &str) -> bool {
    run.out.contains(words) || run.err.contains(words)
}

#[tokio::test(start_paused = true)]
async fn each_mistake_exits_with_1_and_its_cause_whatever_holds_the_environment_back() {
    let options =
        |namespace: &str, value| template_with(json!({ namespace: { "Timeout": value } }));
    let misspelt = "environments: {shop-prdo: {template: web}}".to_owned();
    for hindrance in ["status shop", "suspend shop", "freeze shop-prod", "deploy shop-prod v0"] {
        let world = single("").await;
        order(&world, hindrance).await;
        for (file, content, cause, is_offline) in [
            ("beanpole.yml", Some(misspelt.clone()), "did you mean shop-prod?", false),
            ("templates/web.cfg.yml", None, "names the template web", true),
            ("beanpole.yml", None, "holds no beanpole.yml", true),
            (
                "templates/web.cfg.yml",
                Some(options("aws:elasticbeanstalk:comand", "9")),
                "did you mean aws:elasticbeanstalk:command?",
                true,
            ),
            (
                "templates/web.cfg.yml",
                Some(options("aws:elasticbeanstalk:command", "soon")),
                "OptionName: 'Timeout'",
                false,
            ),
        ] {
            let folder = folder(MANIFEST, &WEB);
            match content {
                Some(content) => write(&folder, file, content),
                None => fs::remove_file(folder.path().join(file)).unwrap(),
            }
            let [check, plan] = both(&world, &folder).await;
            assert!(plan.code == 1 && says(&plan, cause), "{hindrance}: {plan:?}");
            assert_eq!(
                (check.code == 1, says(&check, cause)),
                (is_offline, is_offline),
                "{check:?}"
            );
        }
        let [_, plan] = both(&world, &folder(MANIFEST, &WEB)).await;
        assert!(plan.code == 0 && says(&plan, "~ MODE"), "{hindrance}: {plan:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_value_is_validated_for_an_environment_that_comes_later_in_the_wave() {
    let world = World::new(&[STAGING, PROD]).await;
    let manifest = "environments: {shop-staging: {template: web, ignore: '*Timeout'}, shop-prod: {template: web, after: shop-staging}}";
    let folder = folder(manifest, &[]);
    let options =
        json!({ "aws:elasticbeanstalk:command": { "Timeout": "soon" }, VARIABLES: { "A": "1" } });
    write(&folder, "templates/web.cfg.yml", template_with(options));
    write(&folder, "beanpole.yml", manifest.replace("after:", "takeover: true, after:"));
    let [_, plan] = both(&world, &folder).await;
    assert!(plan.code == 1 && says(&plan, "error: shop-prod:"), "{plan:?}");
}

#[tokio::test(start_paused = true)]
async fn doubtful_files_get_a_warning_that_repeats_no_value() {
    let world = single("").await;
    let variables = [
        ("DB_PASSWORD", "hunter2"),
        ("DB", "pg://me:hunter2@db/x"),
        ("TOKEN_URL", "https://a.example"),
        ("MODE", "hunter2"),
    ];
    let folder = folder(MANIFEST, &[]);
    write(&folder, "templates/web.cfg.yml", template(&variables).replace("v4.7.0", "v4.7.1"));
    write(&folder, "templates/jobs.yml", "{}");
    for run in both(&world, &folder).await {
        for warning in [
            "templates/jobs.yml is ignored",
            "in clear: DB, DB_PASSWORD.",
            "will not be applied to shop-prod",
        ] {
            assert!(
                run.code == 0 && says(&run, warning) && !says(&run, "hunter2"),
                "{warning}: {run:?}"
            );
        }
    }
    world.put_object("shop/templates/jobs.yml", "{}");
    let plan = order(&world, "plan shop --json").await.json();
    assert_eq!(
        plan["warnings"].as_array().unwrap().len(),
        1,
        "its platform is the environment's: {plan}"
    );
}

#[tokio::test(start_paused = true)]
async fn a_change_of_retention_is_previewed_with_the_totals_that_cleanup_then_deletes() {
    let world = single("").await;
    for label in ["v1", "v2", "v3"] {
        world.upload(label);
        world.minutes(1).await;
    }
    let folder = folder(&format!("{MANIFEST}\nretention: {{keep_last: 1, keep_days: 0}}"), &WEB);
    let plan =
        world.cli_as("viewer", &format!("plan shop --json -f {}", path(&folder))).await.json();
    let bytes = bundle("v1").len() + bundle("v2").len();
    assert_eq!(
        plan["retention"],
        json!({ "versions": 4, "deleted_before": 0, "deleted": ["v2", "v1"], "bytes": bytes })
    );
    assert!(
        order(&world, &format!("apply shop {} --wait", path(&folder)))
            .await
            .out
            .contains("deletes 2 of 4 versions")
    );
    order(&world, "cleanup shop").await;
    assert_eq!(world.labels(), ["v0", "v3"]);
}

#[tokio::test(start_paused = true)]
async fn a_plan_warns_that_cleanup_ends_with_retention() {
    let world = single("").await;
    world.manifest(&format!("{MANIFEST}\nretention: {{keep_last: 1}}"));
    let folder = folder(MANIFEST, &WEB);
    let plan = world.cli(&format!("plan shop --json -f {}", path(&folder))).await.json();
    assert_eq!(
        plan["warnings"],
        json!(["this drops `retention`, so cleanup deletes no more versions"])
    );
}

#[tokio::test(start_paused = true)]
async fn a_viewer_may_look_at_everything_and_change_nothing() {
    let world = single("").await;
    for command in ["status", "history", "versions shop", "plan shop"] {
        assert_eq!(world.cli_as("viewer", command).await.code, 0, "{command}");
    }
    let rights = crate::iam::Rights::of(&world.stack(), "viewer");
    for action in rights.actions() {
        let verb = action.split(':').nth(1).unwrap();
        assert!(
            ["Describe", "Get", "List", "Query", "Validate"].iter().any(|it| verb.starts_with(it)),
            "{action}"
        );
    }
}
