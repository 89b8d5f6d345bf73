//! The command line beside the Terraform module. `tests/interop/test_module.py` runs the module.

use aws_sdk_cloudformation::{
    Client,
    types::{Capability, Parameter},
};
use beanpole::{STACK_TEMPLATE, sandbox::Fault};
use serde_json::json;

use super::{
    grants::{account, role},
    installing::install,
};
use crate::world::{World, template};

/// Creates the stack as the module does, with these further parameters.
async fn apply(world: &World, parameters: &[(&str, &str)]) {
    let bucket = world.eb().bucket();
    world.put_object_in(&bucket, "template.yaml", STACK_TEMPLATE);
    let mut request = (Client::new(&world.config("admin")).create_stack().stack_name("beanpole"))
        .template_url(format!("https://s3.amazonaws.com/{bucket}/template.yaml"))
        .capabilities(Capability::CapabilityIam);
    for (key, value) in [("TerraformDigest", "0123")].iter().chain(parameters) {
        let parameter = Parameter::builder().parameter_key(*key).parameter_value(*value);
        request = request.parameters(parameter.build());
    }
    request.send().await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn it_prints_what_install_would_find_and_changes_nothing() {
    let world = account().await;
    let before = world.inventory();
    let command = "install --print-terraform --app shop --tag team=shop --share-with 444455556666";
    let run = world.cli_as("admin", command).await;
    let service = role("service-role/aws-elasticbeanstalk-service-role");
    let instance = role("shop-prod-role");
    let wanted = format!(
        r#"architecture          = "arm64"
bundle_buckets        = []
coupled_databases     = false
ecs_platforms         = false
extra_deploy_policy   = ""
name                  = "beanpole"
notification_topics   = []
notifications         = false
observe_only          = false
pass_roles            = ["{service}", "{instance}"]
permissions_boundary  = ""
promote_from          = []
protect_saved         = true
protected_roles       = ["shop-prod-role"]
share_with            = ["444455556666"]
shared_load_balancers = []
tags                  = {{ "team" = "shop" }}
workers               = false
"#
    );
    assert_eq!((run.code, run.out), (0, wanted));
    assert_eq!(world.inventory(), before);
    assert_eq!(world.bucket_policy(&world.eb().bucket()), None);
}

#[tokio::test(start_paused = true)]
async fn a_viewer_gets_what_the_stack_has_with_what_it_lacks_or_else_an_error() {
    let world = account().await;
    let blog = role("blog-prod-role");
    apply(&world, &[("PassRoles", &blog), ("ProtectSaved", "false")]).await;
    world.manifest("environments: {shop-prod: {}}");
    world.minutes(1).await;
    let command = "install --print-terraform --json";
    let variables = &world.cli_as("viewer", command).await.json()["variables"];
    assert_eq!(variables["pass_roles"][0], blog);
    assert_eq!(variables["pass_roles"][2], role("shop-prod-role"));
    assert_eq!(variables["protected_roles"], json!(["shop-prod-role"]));
    assert_eq!(variables["protect_saved"], true);

    for operation in ["ListRoles", "DescribeConfigurationSettings"] {
        world.faults(move |call| (call.operation == operation).then_some(Fault::Denied));
        let run = world.cli_as("viewer", command).await;
        assert!(run.code == 1 && run.out.is_empty(), "{run:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn install_and_uninstall_leave_its_stack_alone() {
    let world = account().await;
    apply(&world, &[]).await;
    let before = (world.inventory(), world.stack().parameters);
    for (run, fix) in [
        (install(&world, "--app shop").await, "add --print-terraform"),
        (world.cli_as("admin", "uninstall --yes").await, "remove the module"),
    ] {
        assert!(run.code == 1 && run.err.contains("Terraform manages the stack"), "{run:?}");
        assert!(run.err.contains(fix), "{run:?}");
    }
    assert_eq!((world.inventory(), world.stack().parameters), before);
}

#[tokio::test(start_paused = true)]
async fn a_stack_that_is_handed_back_keeps_the_deny_on_its_roles() {
    let world = account().await;
    apply(&world, &[("TerraformDigest", ""), ("ProtectedRoles", "shop-prod-role")]).await;
    let run = install(&world, "--observe-only").await;
    assert_eq!(run.code, 0, "{run:?}");
    assert!(world.stack().resource("SavedConfigurationsDeny").is_some());
}

#[tokio::test(start_paused = true)]
async fn saved_templates_are_warned_of_unless_the_stack_denies_their_instance_roles() {
    for (roles, warnings) in [("", 1), ("blog-prod-role", 1), ("blog-prod-role,Shop-Prod-Role", 0)]
    {
        let world = account().await;
        apply(&world, &[("ProtectedRoles", roles)]).await;
        world.put_object_in(&world.eb().bucket(), "resources/templates/shop/web", template(&[]));
        world.manifest("environments: {shop-prod: {template: 'saved:web'}}");
        world.minutes(1).await;
        for command in ["plan shop", "doctor"] {
            let run = world.cli(command).await;
            assert_eq!(run.out.matches("could overwrite saved:web").count(), warnings, "{run:?}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn the_stack_denies_what_install_denies() {
    let world = account().await;
    install(&world, "--app shop").await;
    let policy = world.bucket_policy(&world.eb().bucket()).unwrap();
    let policy: serde_json::Value = policy.parse().unwrap();

    let other = account().await;
    apply(&other, &[("ProtectedRoles", "shop-prod-role")]).await;
    let stack = other.stack();
    let deny = &stack.resource("SavedConfigurationsDeny").unwrap().properties;
    assert_eq!(deny["Roles"], json!(["shop-prod-role"]));
    for field in ["Effect", "Action", "Resource"] {
        assert_eq!(deny["PolicyDocument"]["Statement"][0][field], policy["Statement"][0][field]);
    }
}
