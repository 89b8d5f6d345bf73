//! Finds in checks.

use crate::world::World;

fn pass_last_request(world: &World) {
    let request = world.said("Check Requested").pop().unwrap();
    world.put_object(request["key"].as_str().unwrap(), r#"{"result":"pass"}"#);
}

#[tokio::test(start_paused = true)]
async fn settings_still_owe_their_check_after_a_rollback_of_the_version() {
    let world = World::new(&["shop-stage", "shop-prod"]).await;
    world.template("web", &[("GREETING", "hello")]);
    world.upload("v1");
    world.manifest(
        "environments: {shop-stage: {follow: '*', template: web, checks: [smoke]},
           shop-prod: {template: web, after: shop-stage, soak: 0s}}",
    );
    world.minutes(12).await;
    pass_last_request(&world);
    world.minutes(8).await;
    assert_eq!(world.env("shop-prod").variable("GREETING"), Some("hello"));

    world.template("web", &[("GREETING", "howdy")]);
    world.minutes(8).await;
    assert_eq!(world.cli("rollback shop-stage").await.code, 0);
    world.minutes(15).await;
    assert_eq!(world.label("shop-stage"), "v0");
    assert_eq!(world.env("shop-prod").variable("GREETING"), Some("hello"));

    pass_last_request(&world);
    world.minutes(8).await;
    assert_eq!(world.env("shop-prod").variable("GREETING"), Some("howdy"));
}
