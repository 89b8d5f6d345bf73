//! Events reach the environment that they name, and only from this account.

use beanpole::sandbox::{ACCOUNT, Function};
use serde_json::json;

use crate::world::World;

#[tokio::test(start_paused = true)]
async fn every_rule_takes_only_this_accounts_events() {
    let stack = World::new(&[]).await.stack();
    let rules = stack.resources().iter().filter(|it| it.properties.get("EventPattern").is_some());
    let accounts = Vec::from_iter(rules.map(|it| &it.properties["EventPattern"]["account"]));
    assert!(!accounts.is_empty() && accounts.iter().all(|it| **it == json!([ACCOUNT])));
}

#[tokio::test(start_paused = true)]
async fn a_name_that_looks_like_an_id_is_still_a_name() {
    for name in ["e-store-prod", "e-storefront"] {
        for field in ["environmentName", "environmentId"] {
            let world = World::new(&[name]).await;
            world.manifest(&format!("environments: {{{name}: {{version: v0}}}}"));
            world.eb().add_version("shop", "v1");
            world.minutes(1).await;
            world.eb().edit(name, |env| env.label = Some("v1".into()));
            let given = if field == "environmentId" { world.env(name).id } else { name.into() };
            let event = json!({
                "source": "aws.elasticbeanstalk",
                "detail-type": "AWS API Call via CloudTrail",
                "detail": { "eventName": "UpdateEnvironment", "requestParameters": { field: given } },
            });
            world.invoke(Function::Reconcile, event).await.unwrap();
            assert_eq!(world.said("Drift Detected").len(), 1, "{name} by {field}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn linked_stacks_run_side_by_side_and_take_only_their_own_uploads() {
    let worlds = World::linked([&["shop-web"], &["shop-web"], &["shop-web"]]).await;
    for (world, label) in worlds.iter().zip(["v1", "v2", "v3"]) {
        world.manifest("environments: {shop-web: {follow: '*'}}");
        world.upload(label);
    }
    let run = worlds[1].cli("wait shop-web").await;
    assert_eq!(run.code, 0, "{run:?}");
    assert_eq!(worlds.each_ref().map(World::labels), [["v0", "v1"], ["v0", "v2"], ["v0", "v3"]]);
    assert_eq!(worlds.each_ref().map(|world| world.label("shop-web")), ["v1", "v2", "v3"]);
    let address = r#"{bucket: beanpole-sandbox-2, account: "222222222222", region: eu-west-1}"#;
    assert_eq!(worlds[1].address(), address);
}
