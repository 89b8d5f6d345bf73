//! Least privilege. Every `World` also holds its calls against the policies when it is dropped.

use std::{collections::BTreeSet, time::Duration};

use beanpole::sandbox::{ACCOUNT, BUCKET, Service, Setup};

use crate::{
    iam::{CALLERS, Rights},
    world::{World, template},
};

const FUNCTIONS: [&str; 3] = ["register", "reconcile", "cleanup"];

#[tokio::test(start_paused = true)]
async fn each_function_uses_every_right_to_change_beanstalk_that_it_has() {
    let world = World::new(&["shop-prod"]).await;
    world.put_object_in(
        &world.eb().bucket(),
        "resources/templates/shop/web",
        template(&[("A", "1")]),
    );
    world.manifest(
        "environments: {shop-prod: {template: 'saved:web', follow: '*'}}\n\
         retention: {keep_last: 0, keep_days: 0, keep_per_environment: 0, trash_days: 0, delete_uploads: true}",
    );
    world.put_object("blog/templates/web.cfg.yml", template(&[]));
    world.put_object(
        "blog/beanpole.yml",
        "environments: {blog: {pair: [blog-blue, blog-green], cname_prefix: blog, template: web, follow: '*', create: true}}",
    );
    world.upload("unused");
    for label in ["v1", "v2"] {
        world.put_object(&format!("blog/{label}.WAR"), crate::world::bundle(label));
        world.upload(label);
        world.minutes(12).await;
    }
    let delete = serde_json::json!({ "ApplicationName": "shop", "VersionLabel": "v2" });
    world.eb().call("DeleteApplicationVersion", delete).unwrap();
    world.minutes(1).await;
    world.skip(Duration::from_secs(34 * 60));
    world.minutes(3).await;
    assert_eq!(world.cli("restart shop-prod").await.code, 0);

    for function in FUNCTIONS {
        let calls = world.writes().into_iter().filter(|call| call.caller == function);
        let used: BTreeSet<_> = calls.map(|call| call.operation).collect();
        let rights = Rights::of(&world.stack(), function);
        let granted = rights
            .actions()
            .into_iter()
            .filter_map(|action| action.strip_prefix("elasticbeanstalk:"));
        let is_call = |name: &&str| {
            !["Describe", "List", "Validate", "AddTags"].iter().any(|verb| name.starts_with(verb))
        };
        assert_eq!(used, granted.filter(is_call).map(String::from).collect(), "{function}");
    }
    assert!(
        world
            .calls()
            .iter()
            .any(|call| call.service == Service::S3 && call.operation == "DeleteObject")
    );
}

#[tokio::test(start_paused = true)]
async fn only_reconcile_updates_and_only_cleanup_deletes_a_version() {
    let stack = World::new(&[]).await.stack();
    let who = |action: &str| {
        let callers = CALLERS.iter().map(|(caller, _)| *caller);
        callers.filter(|caller| Rights::of(&stack, caller).mention(action)).collect::<Vec<_>>()
    };
    assert_eq!(who("elasticbeanstalk:UpdateEnvironment"), ["reconcile"]);
    assert_eq!(who("elasticbeanstalk:SwapEnvironmentCNAMEs"), ["reconcile"]);
    assert_eq!(who("elasticbeanstalk:DeleteApplicationVersion"), ["cleanup", "operator"]);
    assert_eq!(who("elasticbeanstalk:RestartAppServer"), ["reconcile"]);
    assert_eq!([who("secretsmanager:GetSecretValue"), who("ssm:GetParameter")], [[""; 0]; 2]);
    for never in ["TerminateEnvironment", "RebuildEnvironment", "DeleteApplication"] {
        assert_eq!(who(&format!("elasticbeanstalk:{never}")), [""; 0]);
    }
    assert_eq!(who("iam:PassRole"), [""; 0], "no role is passed unless it is named");
}

#[tokio::test(start_paused = true)]
async fn reconcile_passes_the_named_roles_and_no_other() {
    let roles =
        ["ec2", "service", "admin"].map(|name| format!("arn:aws:iam::{ACCOUNT}:role/{name}"));
    let parameters = [("PassRoles".to_owned(), roles[..2].join(","))].into();
    let stack = World::with(Setup { parameters, ..Setup::default() }, &[]).await.stack();
    let rights = Rights::of(&stack, "reconcile");
    assert_eq!(roles.map(|role| rights.allow("iam:PassRole", &role)), [true, true, false]);
}

#[tokio::test(start_paused = true)]
async fn an_uploader_writes_bundles_and_nothing_else() {
    let rights = Rights::of(&World::new(&[]).await.stack(), "uploader");
    let may_put = |key| rights.allow("s3:PutObject", &format!("arn:aws:s3:::{BUCKET}/{key}"));
    assert!(may_put("shop/v1.zip") && may_put("shop/release/v1.JAR"));
    assert!(may_put("shop/Dockerrun.aws.json") && may_put("shop/v1/Dockerfile"));
    for key in ["shop/beanpole.yml", "shop/templates/web.cfg.yaml", ".beanpole/bundles/shop/a.zip"]
    {
        assert!(!may_put(key), "{key}");
    }
    assert!(!rights.mention("dynamodb:PutItem") && !rights.mention("events:PutEvents"));
}

#[tokio::test(start_paused = true)]
async fn rights_over_uploads_stop_at_manifests_and_templates() {
    let stack = World::new(&[]).await.stack();
    let may = |caller, action, key: &str| {
        Rights::of(&stack, caller).allow(action, &format!("arn:aws:s3:::{BUCKET}/{key}"))
    };
    for (caller, action) in [
        ("register", "s3:GetObjectVersion"),
        ("cleanup", "s3:DeleteObjectVersion"),
        ("operator", "s3:DeleteObjectVersion"),
    ] {
        assert!(may(caller, action, "shop/v1"), "{caller}");
        for ending in ["yml", "yaml"] {
            assert!(!may(caller, action, &format!("shop/templates/web.cfg.{ending}")), "{caller}");
            let manifest = format!("shop/beanpole.{ending}");
            assert_eq!(may(caller, action, &manifest), caller == "register");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn only_reconcile_reads_or_writes_the_earlier_values_of_settings() {
    let stack = World::new(&[]).await.stack();
    let file = format!("arn:aws:s3:::{BUCKET}/.beanpole/settings/shop/shop-prod/0123.json");
    for (action, allowed) in [
        ("s3:GetObject", &["reconcile"][..]),
        ("s3:PutObject", &["reconcile"]),
        ("s3:GetObjectVersion", &[]),
        ("s3:DeleteObjectVersion", &[]),
    ] {
        let callers = CALLERS.iter().map(|(caller, _)| *caller);
        let may = callers.filter(|caller| Rights::of(&stack, caller).allow(action, &file));
        assert_eq!(Vec::from_iter(may), allowed, "{action}");
    }
}

#[tokio::test(start_paused = true)]
async fn only_reconcile_reads_or_writes_the_values_of_releases() {
    let stack = World::new(&[]).await.stack();
    let file = format!("arn:aws:s3:::{BUCKET}/.beanpole/releases/shop/0123.json");
    for (action, allowed) in [
        ("s3:GetObject", &["reconcile"][..]),
        ("s3:PutObject", &["reconcile"]),
        ("s3:GetObjectVersion", &[]),
        ("s3:DeleteObjectVersion", &["cleanup", "operator"]),
    ] {
        let callers = CALLERS.iter().map(|(caller, _)| *caller);
        let may = callers.filter(|caller| Rights::of(&stack, caller).allow(action, &file));
        assert_eq!(Vec::from_iter(may), allowed, "{action}");
    }
}

#[tokio::test(start_paused = true)]
async fn viewers_read_the_outlines_of_releases_and_only_reconcile_writes_them() {
    let stack = World::new(&[]).await.stack();
    for (action, key, allowed) in [
        ("s3:GetObject", "shop/0123.outline", &["reconcile", "viewer", "operator"][..]),
        ("s3:PutObject", "shop/0123.outline", &["reconcile"]),
        ("s3:GetObject", "shop.outline/0123.json", &["reconcile"]),
    ] {
        let file = format!("arn:aws:s3:::{BUCKET}/.beanpole/releases/{key}");
        let callers = CALLERS.iter().map(|(caller, _)| *caller);
        let may = callers.filter(|caller| Rights::of(&stack, caller).allow(action, &file));
        assert_eq!(Vec::from_iter(may), allowed, "{action} {key}");
    }
}

#[tokio::test(start_paused = true)]
async fn register_cannot_forge_a_hold_an_approval_or_a_verdict() {
    let stack = World::new(&[]).await.stack();
    let (rights, table) = (Rights::of(&stack, "register"), &stack.resource("Table").unwrap().arn);
    for action in ["PutItem", "UpdateItem", "DeleteItem"].map(|it| format!("dynamodb:{it}")) {
        let may = |key| rights.allow(&action, &format!("{table} {key}"));
        assert!(may("VERSION#shop") && may("HISTORY#shop/"));
        for key in ["COURSE#shop", "ENV#shop", "APP#", "RUN#", "HISTORY#shop/shop-prod"] {
            assert!(!may(key), "{action} {key}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn whoever_names_a_bundle_to_beanstalk_may_locate_its_bucket() {
    let stack = World::new(&[]).await.stack();
    for caller in ["register", "reconcile", "operator"] {
        for action in ["s3:GetBucketLocation", "s3:GetBucketPolicy"] {
            assert!(Rights::of(&stack, caller).allow(action, &format!("arn:aws:s3:::{BUCKET}")));
        }
    }
}

#[tokio::test(start_paused = true)]
async fn observe_only_plans_and_reports_and_changes_nothing() {
    let parameters = [("ObserveOnly".to_owned(), "true".to_owned())].into();
    let world =
        World::with(Setup { parameters, ..Setup::default() }, &["shop-prod", "shop-test"]).await;
    world.eb().add_version("shop", "old");
    world.eb().add_version("shop", "pinned");
    world.template("web", &[("A", "1")]);
    world.manifest(
        "environments: {shop-prod: {template: web}, shop-test: {version: pinned}, shop-next: {template: web, create: true}}\n\
         retention: {keep_last: 0, keep_days: 0, adopt: true}",
    );
    world.upload("v1");
    world.minutes(62).await;
    assert_eq!(world.said("Change Planned").len(), 4, "{:#?}", world.said("Change Planned"));
    assert!(world.writes().is_empty());
    assert!(world.objects(BUCKET).iter().all(|object| !object.key.starts_with(".beanpole/")));
    assert!(world.cli("status").await.out.contains("only observes (observe-only)"));
    world.assert_at_rest().await;
    for function in FUNCTIONS {
        let rights = Rights::of(&world.stack(), function);
        for action in rights.actions() {
            let Some(name) = action.strip_prefix("elasticbeanstalk:") else { continue };
            let reads = ["Describe", "List", "Validate"].iter().any(|verb| name.starts_with(verb));
            assert!(reads, "{function} may {action}");
        }
        assert!(!rights.mention("s3:DeleteObjectVersion"), "{function} may delete a bundle");
    }
}

#[tokio::test(start_paused = true)]
async fn the_policies_hold_in_govcloud_and_china() {
    for region in ["us-gov-west-1", "cn-north-1"] {
        let world =
            World::with(Setup { region: region.into(), ..Setup::default() }, &["shop-prod"]).await;
        world.put_object_in(
            &world.eb().bucket(),
            "resources/templates/shop/web",
            template(&[("A", "1")]),
        );
        world.manifest("environments: {shop-prod: {template: 'saved:web', follow: '*'}}");
        world.release("v1").await;
        assert_eq!(
            (world.label("shop-prod").as_str(), world.env("shop-prod").variable("A")),
            ("v1", Some("1"))
        );
    }
}
