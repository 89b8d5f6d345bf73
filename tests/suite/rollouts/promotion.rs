//! `promote`, `soak` and `approval`.

use super::*;

async fn chain(keys: &str) -> World {
    let world = World::new(&[STAGING, PROD]).await;
    let prod = format!("{PROD}: {{promote: {STAGING}, soak: 10m, {keys}}}");
    start(&world, &format!("environments: {{{STAGING}: {{follow: '*'}}, {prod}}}")).await;
    world
}

async fn prove(world: &World, label: &str) {
    world.upload(label);
    world.minutes(16).await;
}

#[tokio::test(start_paused = true)]
async fn a_version_is_promoted_after_its_soak() {
    let world = chain("").await;
    world.upload("v1");
    world.minutes(11).await;
    assert_eq!(world.updates(PROD), NOTHING);
    world.minutes(6).await;
    assert_eq!(story(&world, PROD), ["Rollout Started v1", "Rollout Succeeded v1"]);
    assert_eq!(world.said("Rollout Started")[1]["cause"], "promotion from shop-staging");
    world.assert_at_rest().await;
}

#[tokio::test(start_paused = true)]
async fn a_bad_or_grey_version_stops_at_the_first_environment() {
    for ending in [Ending::Fails, SICKENS, Ending::Turns(Health::Grey, Duration::ZERO)] {
        let world = chain("").await;
        world.eb().on_label("v1", ending);
        world.upload("v1");
        world.minutes(35).await;
        assert_eq!(world.updates(PROD), NOTHING, "{ending:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn bad_health_restarts_the_soak() {
    let world = chain("").await;
    world.release("v1").await;
    world.eb().set_health(STAGING, Health::Red);
    world.minutes(1 + GRACE).await;
    world.eb().set_health(STAGING, Health::Green);
    world.minutes(9).await;
    assert_eq!(world.updates(PROD), NOTHING);
    world.minutes(RESYNC + 1).await;
    assert_eq!(world.updates(PROD), ["v1"]);
}

#[tokio::test(start_paused = true)]
async fn approval_is_asked_for_once_and_a_proof_stands_when_the_source_moves_on() {
    let world = chain("approval: manual").await;
    prove(&world, "v1").await;
    world.assert_at_rest().await;
    prove(&world, "v2").await;
    assert_eq!(story(&world, PROD), ["Approval Needed v1", "Approval Needed v2"]);
    order(&world, "approve shop-prod v1").await;
    world.minutes(5).await;
    assert_eq!(world.updates(PROD), ["v1"]);
    world.assert_at_rest().await;
}

#[tokio::test(start_paused = true)]
async fn approval_does_not_skip_the_soak() {
    let world = chain("approval: manual").await;
    world.release("v1").await;
    order(&world, "approve shop-prod v1").await;
    world.minutes(3).await;
    assert_eq!(world.updates(PROD), NOTHING);
    world.minutes(5).await;
    assert_eq!(world.updates(PROD), ["v1"]);
    assert!(world.said("Approval Needed").is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_source_that_goes_back_does_not_take_production_with_it() {
    let world = chain("").await;
    prove(&world, "v1").await;
    prove(&world, "v2").await;
    order(&world, "rollback shop-staging --no-wait").await;
    world.minutes(16).await;
    assert_eq!((world.label(STAGING), world.label(PROD)), ("v1".into(), "v2".into()));
    assert!(reasons(&world).await.contains("backwards"));
    world.assert_at_rest().await;
}

#[tokio::test(start_paused = true)]
async fn resuming_after_a_hotfix_does_not_promote_an_older_version_over_it() {
    let world = chain("").await;
    prove(&world, "v1").await;
    world.eb().add_version("shop", "hotfix");
    order(&world, "deploy shop-prod hotfix").await;
    order(&world, "resume shop-prod").await;
    world.assert_at_rest().await;
    prove(&world, "v2").await;
    assert_eq!(world.updates(PROD), ["v1", "hotfix", "v2"]);
}

#[tokio::test(start_paused = true)]
async fn a_promotion_that_fails_is_rolled_back_and_the_next_one_goes() {
    let world = chain("").await;
    world.eb().on_next(PROD, Ending::Fails);
    prove(&world, "v1").await;
    world.minutes(5).await;
    world.assert_at_rest().await;
    prove(&world, "v2").await;
    assert_eq!(world.updates(PROD), ["v1", "v0", "v2"]);
}

#[tokio::test(start_paused = true)]
async fn a_pair_proves_only_what_has_soaked_while_live() {
    let world = World::new(&[PROD]).await;
    add_sides(&world);
    let prod = format!("{PROD}: {{promote: {PAIR}, soak: 10m}}");
    start(&world, &format!("environments: {{{PAIR}: {{{SIDES}, follow: '*'}}, {prod}}}")).await;
    world.upload("v1");
    until(&world, || live(&world) == "green v1").await;
    world.minutes(9).await;
    assert_eq!(world.updates(PROD), NOTHING);
    world.minutes(7).await;
    assert_eq!(world.updates(PROD), ["v1"]);
    world.assert_at_rest().await;
}

#[tokio::test(start_paused = true)]
async fn a_promotion_to_a_pair_goes_through_its_idle_side() {
    let world = World::new(&[STAGING]).await;
    add_sides(&world);
    let api = format!("{PAIR}: {{{SIDES}, promote: {STAGING}, soak: 5m, approval: manual}}");
    start(&world, &format!("environments: {{{STAGING}: {{follow: '*'}}, {api}}}")).await;
    prove(&world, "v1").await;
    assert_eq!(story(&world, PAIR), ["Approval Needed v1"]);
    order(&world, "approve shop-api v1").await;
    world.minutes(9).await;
    assert_eq!((live(&world), world.updates(BLUE).len()), ("green v1".into(), 0));
    swap_by_hand(&world);
    world.minutes(RESYNC).await;
    world.assert_at_rest().await;
    assert_eq!(live(&world), "blue v0");
}

#[tokio::test(start_paused = true)]
async fn a_cycle_or_an_unknown_name_rejects_the_manifest() {
    for entries in [
        "shop-staging: {after: shop-prod, follow: '*'}, shop-prod: {promote: shop-staging, soak: 1m}",
        "shop-staging: {follow: '*'}, shop-prod: {after: shop-stagin}",
    ] {
        let world = World::new(&[STAGING, PROD]).await;
        world.manifest(&format!("environments: {{{entries}}}"));
        world.release("v1").await;
        assert_eq!((world.said("File Rejected").len(), taken(&world, is_update)), (1, 0));
    }
}
