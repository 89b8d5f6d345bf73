//! Least privilege. Every `World` also holds its calls against the policies when it is dropped.

use std::{collections::BTreeSet, time::Duration};

use aws_config::Region;
use beanpole::{
    local,
    sandbox::{ACCOUNT, BUCKET, Service, Setup, Stack},
};

use crate::{
    iam::{CALLERS, Rights},
    world::{World, template},
};

const FUNCTIONS: [&str; 3] = ["register", "reconcile", "cleanup"];
const OFFER: &str = ".beanpole/shared/shop/shop-staging.v1.json";
const BUNDLE: &str = ".beanpole/bundles/shop/0123.zip";
const ANSWER: &str = ".beanpole/answers/shop/shop-prod/smoke/0123.json";
const PRIVATE: [&str; 6] = [
    "shop/v1.zip",
    "shop/beanpole.yml",
    "shop/templates/web.cfg.yml",
    ".beanpole/settings/shop/shop-prod/0123.json",
    ".beanpole/releases/shop/0123.json",
    ANSWER,
];

fn object(bucket: &str, key: &str) -> String {
    format!("arn:aws:s3:::{bucket}/{key}")
}

/// The callers whose policies in this stack allow it.
fn who_may(stack: &Stack, action: &str, resource: &str) -> Vec<&'static str> {
    let callers = CALLERS.iter().map(|(caller, _)| *caller);
    callers.filter(|caller| Rights::of(stack, caller).allow(action, resource)).collect()
}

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
        assert_eq!(who_may(&stack, action, &file), allowed, "{action}");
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
        assert_eq!(who_may(&stack, action, &file), allowed, "{action}");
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
        assert_eq!(who_may(&stack, action, &file), allowed, "{action} {key}");
    }
}

#[tokio::test(start_paused = true)]
async fn register_cannot_forge_a_hold_an_approval_or_a_verdict() {
    let stack = World::new(&[]).await.stack();
    let (rights, table) = (Rights::of(&stack, "register"), &stack.resource("Table").unwrap().arn);
    for action in ["PutItem", "UpdateItem", "DeleteItem"].map(|it| format!("dynamodb:{it}")) {
        let may = |key| rights.allow(&action, &format!("{table} {key}"));
        assert!(may("VERSION#shop") && may("IMPORT#shop") && may("HISTORY#shop/"));
        for key in
            ["COURSE#shop", "OFFER#shop", "ENV#shop", "APP#", "RUN#", "HISTORY#shop/shop-prod"]
        {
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

#[tokio::test(start_paused = true)]
async fn a_stack_shares_nothing_and_reads_no_other_unless_it_is_told_to() {
    let stack = World::new(&[]).await.stack();
    assert!(Rights::shared(&stack, "222222222222").actions().is_empty());
    for key in [OFFER, BUNDLE] {
        assert_eq!(who_may(&stack, "s3:GetObject", &object("staging", key)), [""; 0]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_source_shares_only_offers_and_bundles_and_only_with_its_followers() {
    let [staging, prod, further] = World::linked([&[], &[], &[]]).await;
    let shared = Rights::shared(&staging.stack(), &prod.account());
    assert_eq!(shared.actions(), ["s3:GetObject"].into());
    let may_read = |key| shared.allow("s3:GetObject", &object(BUCKET, key));
    assert!(may_read(OFFER) && may_read(BUNDLE));
    assert_eq!(PRIVATE.map(may_read), [false; 6]);
    assert!(Rights::shared(&staging.stack(), &further.account()).actions().is_empty());
    assert!(Rights::shared(&prod.stack(), &staging.account()).actions().is_empty());
}

#[tokio::test(start_paused = true)]
async fn at_each_source_reconcile_reads_only_offers_and_register_only_bundles() {
    let parameters = [("PromoteFrom".into(), "arn:aws:s3:::one,arn:aws:s3:::two".into())].into();
    let stack = World::with(Setup { parameters, ..Setup::default() }, &[]).await.stack();
    for bucket in ["one", "two"] {
        let who = |action, key| who_may(&stack, action, &object(bucket, key));
        assert_eq!(who("s3:GetObject", OFFER), ["reconcile"]);
        assert_eq!(who("s3:GetObject", BUNDLE), ["register"]);
        assert_eq!([who("s3:PutObject", OFFER), who("s3:PutObject", BUNDLE)], [[""; 0]; 2]);
        assert_eq!(PRIVATE.map(|key| who("s3:GetObject", key)), [[""; 0]; 6]);
        assert_eq!(who_may(&stack, "s3:ListBucket", &format!("arn:aws:s3:::{bucket}")), [""; 0]);
    }
    assert_eq!(who_may(&stack, "s3:GetObject", &object("three", OFFER)), [""; 0]);
}

#[tokio::test(start_paused = true)]
#[should_panic = "register may not s3:GetObject on arn:aws:s3:::beanpole-sandbox/.beanpole/shared"]
async fn a_call_to_a_source_is_held_against_the_callers_policies() {
    let [_, prod] = World::linked([&[], &[]]).await;
    let config = prod.config("register").into_builder().region(Region::new("us-east-1")).build();
    let read = aws_sdk_s3::Client::new(&config).get_object().bucket(BUCKET).key(OFFER);
    read.send().await.unwrap_err();
}

#[tokio::test(start_paused = true)]
#[should_panic = "the bucket's policy does not let reconcile s3:ListBucket"]
async fn a_call_to_a_source_is_held_against_its_buckets_policy() {
    let mut setups = local::chain(&Setup::default());
    setups[1].parameters.remove("PromoteFrom");
    let [_, prod] = World::linked_with(setups, [&[], &[]]).await;
    let config = prod.config("reconcile").into_builder().region(Region::new("us-east-1")).build();
    aws_sdk_s3::Client::new(&config).list_objects_v2().bucket(BUCKET).send().await.unwrap_err();
}

#[tokio::test(start_paused = true)]
async fn only_reconcile_writes_an_offer_and_nobody_brings_an_earlier_one_back() {
    let stack = World::new(&[]).await.stack();
    let who = |action| who_may(&stack, action, &object(BUCKET, OFFER));
    assert_eq!(who("s3:PutObject"), ["reconcile"]);
    assert_eq!([who("s3:DeleteObject"), who("s3:DeleteObjectVersion")], [[""; 0]; 2]);
    for reader in ["reconcile", "viewer", "operator"] {
        assert!(who("s3:GetObject").contains(&reader), "{reader}");
    }
}

#[tokio::test(start_paused = true)]
async fn answerers_and_operators_answer_and_reconcile_reads_every_version() {
    let stack = World::new(&[]).await.stack();
    let who = |action| who_may(&stack, action, &object(BUCKET, ANSWER));
    assert_eq!(who("s3:PutObject"), ["answerer", "operator"]);
    assert!(who("s3:GetObjectVersion").contains(&"reconcile"));
    assert_eq!(who("s3:DeleteObjectVersion"), ["operator"]);

    let answerer = Rights::of(&stack, "answerer");
    assert_eq!(answerer.actions(), ["s3:PutObject"].into());
    for key in PRIVATE.into_iter().chain([OFFER, BUNDLE]) {
        assert_eq!(answerer.allow("s3:PutObject", &object(BUCKET, key)), key == ANSWER, "{key}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_pipeline_with_both_policies_uploads_and_answers_and_writes_nothing_else_of_ours() {
    let stack = World::new(&[]).await.stack();
    let may_put =
        |caller, key: &str| Rights::of(&stack, caller).allow("s3:PutObject", &object(BUCKET, key));
    assert!(may_put("uploader+answerer", "shop/v1.zip") && may_put("uploader+answerer", ANSWER));
    for folder in ["", "answers/", "bundles/", "releases/", "settings/", "shared/", "later/"] {
        for name in ["a.zip", "a.ZIP", "a.war", "a.JAR", "Dockerfile", "Dockerrun.aws.json"] {
            let key = format!(".beanpole/{folder}{name}");
            assert!(!may_put("uploader", &key) && !may_put("uploader+answerer", &key), "{key}");
            assert!(!may_put("operator", &key) || ["", "answers/", "later/"].contains(&folder));
        }
    }
}
