//! Faults that the checker has to excuse. Each test asserts the right result, and expects to fail.
//! Whoever mends one removes its `should_panic`, and the checker's excuse.

use std::time::Duration;

use beanpole::sandbox::{Ending, Health};

use super::requests::VARIABLES;
use crate::world::World;

/// A first binding takes no turn, which the checker allows. Letting go of an environment erases its
/// failure, so the same template then goes to all at once.
#[tokio::test(start_paused = true)]
#[should_panic(expected = "the failed template has spread")]
async fn a_failed_template_stays_stopped_when_the_manifest_is_put_back() {
    let world = World::new(&["shop-a", "shop-b", "shop-c"]).await;
    let entry = "{template: web, takeover: true}";
    let manifest = format!("environments: {{shop-a: {entry}, shop-b: {entry}, shop-c: {entry}}}");
    world.template("web", &[("MODE", "good")]);
    world.manifest(&manifest);
    world.minutes(6).await;
    world.eb().on_value(VARIABLES, "MODE", "bad", Ending::Fails);
    world.template("web", &[("MODE", "bad")]);
    world.minutes(6).await;
    assert_eq!(world.updates("shop-b").len(), 1);
    world.delete_object("shop/beanpole.yml");
    world.minutes(1).await;
    world.manifest(&manifest);
    world.minutes(6).await;
    assert_eq!(world.updates("shop-b").len(), 1, "the failed template has spread");
}

/// One look at someone else's passing Red counts as "unhealthy before", which the checker allows with
/// `Past::is_unwell`. A bad version that is sent just then is unproven, and stays.
#[tokio::test(start_paused = true)]
#[should_panic(expected = "the bad version stays")]
async fn a_bad_version_that_is_sent_in_the_passing_red_of_an_outside_deploy_is_rolled_back() {
    let world = World::new(&["shop-prod"]).await;
    world.manifest("environments: {shop-prod: {follow: '*'}}");
    world.minutes(2).await;
    world.switch(|switches| switches.passing_red = Duration::ZERO..Duration::from_secs(100));
    world.eb().deploy("shop-prod", "v0").unwrap();
    world.eb().on_label("bad", Ending::Turns(Health::Red, Duration::ZERO));
    world.upload("bad");
    world.minutes(20).await;
    assert_eq!(world.updates("shop-prod")[0], "bad");
    assert_eq!(world.label("shop-prod"), "v0", "the bad version stays");
}
