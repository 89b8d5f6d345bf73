//! Applications whose names read differently once URL-decoded, or hold other odd characters.

use super::*;
use crate::world::{bundle, template};

fn recorded(world: &World) -> Vec<Value> {
    let items = world.items().into_iter().filter(|item| item["pk"] == "APP#");
    items.map(|item| item["sk"].clone()).collect()
}

#[tokio::test(start_paused = true)]
async fn an_application_is_one_under_any_name() {
    for app in ["api+jobs", "api jobs", "api%20jobs", "100%", "a#b?c&d=<e>", "é 日本", "a:b*"] {
        let world = shop(&[]).await;
        world.eb().add_application(app);
        world.eb().add_environment(beanpole::sandbox::NewEnvironment::new(app, "prod").label("v0"));
        world.put_object(&format!("{app}/templates/web.cfg.yml"), template(&[("A", "1")]));
        let text = "environments: {prod: {follow: '*', template: web}}";
        world.put_object(&format!("{app}/beanpole.yml"), text);
        world.put_object(&format!("{app}/v1.zip"), bundle("v1"));
        roll_out(&world).await;
        roll_out(&world).await;
        assert_eq!(world.updates("prod"), ["settings", "v1"], "{app}");
        assert_eq!(recorded(&world), [app]);
        assert_eq!(world.cli("cleanup").await.code, 0, "{app}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_phantom_that_an_earlier_release_recorded_is_ignored() {
    let world = shop(&[]).await;
    world.eb().add_application("api+jobs");
    world.put_object("api+jobs/beanpole.yml", "{}");
    let record = json!({ "pk": "APP#", "sk": "api jobs", "v": 1, "rev": 1, "data": {} });
    crate::released::put_items(&world, &[record]).await;
    assert!(recorded(&world).contains(&json!("api jobs")));
    assert_eq!(world.cli("cleanup").await.code, 0);
}
