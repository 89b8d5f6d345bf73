//! A template's change spreads only once some environment has run it well.

use super::*;

const FLEET: [&str; 3] = ["shop-a", "shop-b", "shop-c"];

/// Three environments on one template, where an edit has turned the second Red and stays there.
async fn harmed() -> World {
    let world = World::new(&FLEET).await;
    let entries = FLEET.map(|name| format!("{name}: {{template: web, rollback: version}}"));
    start(&world, &format!("environments: {{{}}}", entries.join(", "))).await;
    world.eb().on_next("shop-b", SICKENS);
    set_mode(&world, "b");
    world.minutes(TAKEN_BACK).await;
    assert_eq!(modes(&world), "bba");
    world.clear_calls();
    world
}

fn modes(world: &World) -> String {
    FLEET.map(|name| mode(world, name)).concat()
}

fn sequence(world: &World) -> Vec<String> {
    world.writes().iter().map(|call| call.param("EnvironmentName").unwrap().into()).collect()
}

#[tokio::test(start_paused = true)]
async fn edits_that_do_not_help_go_only_to_the_environment_that_was_harmed() {
    for health in [Health::Red, Health::Grey] {
        let world = harmed().await;
        for value in ["c", "d"] {
            world.eb().on_value(VARIABLES, "MODE", value, Ending::Turns(health, Duration::ZERO));
            set_mode(&world, value);
            world.minutes(25).await;
            assert_eq!(modes(&world), format!("b{value}a"), "{health:?}");
        }
        assert!(reasons(&world).await.contains("no-proof"));
        world.assert_at_rest().await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_fix_or_a_revert_goes_first_to_the_harm_and_then_everywhere() {
    for (value, expected) in
        [("c", &["shop-b", "shop-a", "shop-c"][..]), ("a", &["shop-b", "shop-a"])]
    {
        let world = harmed().await;
        set_mode(&world, value);
        world.minutes(15).await;
        assert_eq!(sequence(&world), expected);
        assert_eq!((modes(&world), reasons(&world).await), (value.repeat(3), "[]".repeat(3)));
        world.assert_at_rest().await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_change_that_stays_grey_goes_no_further() {
    let world = World::new(&FLEET).await;
    let entries = FLEET.map(|name| format!("{name}: {{template: web}}")).join(", ");
    start(&world, &format!("environments: {{{entries}}}")).await;
    world.eb().on_value(VARIABLES, "MODE", "b", Ending::Turns(Health::Grey, Duration::ZERO));
    set_mode(&world, "b");
    world.minutes(40).await;
    assert_eq!(modes(&world), "baa");
    world.eb().set_health("shop-a", Health::Green);
    world.minutes(RESYNC + 5).await;
    assert_eq!(&modes(&world)[..2], "bb", "health that comes late is proof too");
}

#[tokio::test(start_paused = true)]
async fn a_fix_does_not_wait_for_the_earlier_entry_while_the_later_is_harmed() {
    let world = World::new(&[STAGING, PROD]).await;
    let prod = format!("{PROD}: {{template: web, after: {STAGING}, soak: 5m, rollback: version}}");
    start(&world, &format!("environments: {{{STAGING}: {{template: web}}, {prod}}}")).await;
    world.eb().on_next(PROD, SICKENS);
    set_mode(&world, "b");
    world.minutes(TAKEN_BACK + 5).await;
    world.clear_calls();
    set_mode(&world, "c");
    world.minutes(10).await;
    assert_eq!(sequence(&world), [PROD, STAGING]);
}

#[tokio::test(start_paused = true)]
async fn an_entry_that_is_well_again_takes_the_next_edit_in_its_usual_order() {
    let world = World::new(&[STAGING, PROD]).await;
    let prod = format!("{PROD}: {{template: web, after: {STAGING}}}");
    start(&world, &format!("environments: {{{STAGING}: {{template: web}}, {prod}}}")).await;
    world.eb().on_next(PROD, SICKENS);
    set_mode(&world, "b");
    world.minutes(TAKEN_BACK + 5).await;
    assert_eq!(mode(&world, PROD), "a");
    world.clear_calls();
    set_mode(&world, "c");
    world.minutes(10).await;
    assert_eq!(sequence(&world), [STAGING, PROD]);
}

#[tokio::test(start_paused = true)]
async fn a_harmed_environment_that_is_suspended_gone_or_let_go_can_be_passed() {
    for how in ["retry", "terminate", "let go"] {
        let world = harmed().await;
        order(&world, "suspend shop-b").await;
        set_mode(&world, "c");
        world.minutes(6).await;
        assert_eq!(modes(&world), "bba");
        let status = world.cli("status shop-a").await.words();
        assert!(status.contains("`beanpole retry shop-b` lets it go on"), "{status}");
        match how {
            "retry" => order(&world, "retry shop-b").await,
            "terminate" => {
                let name = json!({ "EnvironmentName": "shop-b" });
                world.eb().call("TerminateEnvironment", name).unwrap();
            }
            _ => world.manifest("environments: {shop-a: {template: web}, shop-c: {template: web}}"),
        }
        world.minutes(12).await;
        assert_eq!(modes(&world), "cbc", "{how}");
    }
}

#[tokio::test(start_paused = true)]
async fn what_an_operator_takes_back_during_its_watch_goes_no_further() {
    let world = World::new(&FLEET).await;
    let entries = FLEET.map(|name| format!("{name}: {{template: web}}")).join(", ");
    start(&world, &format!("environments: {{{entries}}}")).await;
    set_harmful_mode(&world, "b");
    world.minutes(3).await;
    order(&world, "rollback shop-a --settings").await;
    world.minutes(5).await;
    assert_eq!(sequence(&world), ["shop-a"; 2]);
}

#[tokio::test(start_paused = true)]
async fn two_chains_that_were_both_harmed_do_not_wait_for_each_other() {
    let names = ["shop-a", "shop-b", "shop-a-prod", "shop-b-prod"];
    let world = World::new(&names).await;
    let entries = names.map(|name| match name.strip_suffix("-prod") {
        Some(first) => format!("{name}: {{template: web, after: {first}}}"),
        None => format!("{name}: {{template: web}}"),
    });
    start(&world, &format!("max_parallel: 2\nenvironments: {{{}}}", entries.join(", "))).await;
    names[2..].iter().for_each(|name| world.eb().on_next(name, SICKENS));
    set_mode(&world, "b");
    world.minutes(TAKEN_BACK + 5).await;
    assert_eq!(world.said("Rollback Succeeded").len(), 2);
    set_mode(&world, "c");
    world.minutes(12).await;
    assert_eq!(names.map(|name| mode(&world, name)).concat(), "cccc");
}

#[tokio::test(start_paused = true)]
async fn a_failure_stops_every_template_that_shared_its_watch() {
    let world = World::new(&FLEET[..2]).await;
    world.template("own", &[]);
    let first = "shop-a: {layers: [web, own], rollback: version}";
    start(&world, &format!("environments: {{{first}, shop-b: {{template: web}}}}")).await;
    set_harmful_mode(&world, "b");
    seconds(&world, 100).await;
    world.template("own", &[("POOL", "5")]);
    world.minutes(TAKEN_BACK).await;
    assert_eq!(sequence(&world), ["shop-a"; 2]);
}

#[tokio::test(start_paused = true)]
async fn a_launch_waits_for_a_template_that_did_harm_to_be_mended() {
    let world = harmed().await;
    let entries = "shop-b: {template: web}, shop-new: {template: web, create: true}";
    world.manifest(&format!("environments: {{{entries}}}"));
    world.minutes(3).await;
    assert_said(&world, "Change Refused", "the template change failed on shop-b");
    set_mode(&world, "c");
    world.minutes(12).await;
    assert_eq!(sequence(&world), ["shop-b", "shop-new"]);
}

#[tokio::test(start_paused = true)]
async fn two_that_failed_on_two_layers_both_take_a_fix_to_one_of_them() {
    let world = World::new(&FLEET[..2]).await;
    world.template("base", &[("POOL", "5")]);
    set_harmful_mode(&world, "b");
    world.manifest("environments: {shop-a: {layers: [base, web]}, shop-b: {layers: [base, web]}}");
    world.minutes(TAKEN_BACK).await;
    set_mode(&world, "c");
    world.minutes(9).await;
    assert_eq!([mode(&world, "shop-a"), mode(&world, "shop-b")], ["c", "c"]);
}
