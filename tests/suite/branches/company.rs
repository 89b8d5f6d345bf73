//! A move among earlier entries, gates, checks and groups.

use super::*;

const STAGING: &str =
    "shop-staging: {pair: [shop-s-blue, shop-s-green], cname_prefix: shop-staging";

/// The pair, behind another that is its staging.
async fn staged(keys: &str) -> World {
    let world = pair("").await;
    let new = |name| NewEnvironment::new("shop", name).label("v0");
    world.eb().add_environment(new("shop-s-blue").cname_prefix("shop-staging"));
    world.eb().add_environment(new("shop-s-green"));
    ask_both(&world, "follow: '*'", keys);
    world.minutes(16).await;
    world
}

fn ask_both(world: &World, staging: &str, keys: &str) {
    world.manifest(&format!("environments: {{{STAGING}, {staging}}}, {}}}", entry(keys)));
}

fn move_both(world: &World, keys: &str) {
    ask_both(world, &format!("follow: '*', branch: {NEW}"), &format!("{keys}, branch: {NEW}"));
}

#[tokio::test(start_paused = true)]
async fn the_move_soaks_on_the_earlier_entry_and_a_version_waits_with_it() {
    let keys = "follow: '*', after: shop-staging, soak: 1h";
    let world = staged(keys).await;
    move_both(&world, keys);
    world.minutes(1).await;
    world.upload("v1");
    world.minutes(50).await;
    assert_eq!((behind(&world, "shop-staging").1, steps(&world, GREEN).len()), (NEW.into(), 0));
    let shown = status(&world).await;
    assert!(
        shown.contains("soaking on shop-staging") && shown.contains("v1 waits to go with the move"),
        "{shown}"
    );
    world.minutes(60).await;
    assert_users(&world, "v1", NEW);
    assert_eq!((swaps(&world), pages(&world).len()), (2, 0));
}

#[tokio::test(start_paused = true)]
async fn a_move_that_failed_on_the_earlier_entry_goes_no_further() {
    for keys in ["after: shop-staging", "drift: report"] {
        let world = staged(keys).await;
        world.eb().on_branch(NEW, None, SICKENS);
        let before = world.writes().len();
        move_both(&world, keys);
        world.minutes(60).await;
        assert_eq!(world.writes().len(), before + 1, "{keys}: {:#?}", story(&world));
    }
}

#[tokio::test(start_paused = true)]
async fn a_promotion_that_needs_approval_takes_the_move_along() {
    let keys = "promote: shop-staging, soak: 10m, approval: manual";
    let world = staged(keys).await;
    order(&world, "freeze shop-staging").await;
    world.upload("v1");
    move_both(&world, keys);
    world.minutes(2).await;
    order(&world, "resume shop-staging").await;
    world.minutes(60).await;
    assert_eq!(steps(&world, GREEN), NOTHING, "v0 has never run on the new branch");
    assert_said(&world, "Approval Needed", "v1");
    order(&world, "approve shop-api v1").await;
    world.minutes(25).await;
    assert_users(&world, "v1", NEW);
}

#[tokio::test(start_paused = true)]
async fn an_earlier_entry_that_stays_behind_is_named_and_a_lone_one_on_the_branch_counts() {
    for (stack, does_wait) in [(crate::world::STACK, false), (NEW_STACK, true)] {
        let world = pair("").await;
        world.eb().add_environment(
            NewEnvironment::new("shop", "shop-test").label("v0").solution_stack(stack),
        );
        let api = entry(&format!("after: shop-test, soak: 1h, branch: {NEW}"));
        world.manifest(&format!("environments: {{shop-test: {{}}, {api}}}"));
        world.minutes(1).await;
        assert_eq!(
            world.cli("plan shop").await.words().contains("does not wait for shop-test"),
            !does_wait
        );
        world.minutes(30).await;
        assert_users(&world, "v0", if does_wait { OLD } else { NEW });
        world.minutes(60).await;
        assert_users(&world, "v0", NEW);
    }
}

#[tokio::test(start_paused = true)]
async fn one_approval_covers_the_whole_move_and_one_the_next_change() {
    let world = pair("follow: '*', approval: always").await;
    ask_to_move(&world, "approval: always");
    for label in ["v1", "v2"] {
        world.upload(label);
        world.minutes(20).await;
        assert_eq!(steps(&world, BLUE), NOTHING);
        let shown = order(&world, "approve shop-api").await.words();
        assert!(shown.contains(NEW), "{shown}");
        world.minutes(25).await;
        assert_users(&world, label, NEW);
    }
}

#[tokio::test(start_paused = true)]
async fn a_freeze_between_two_steps_is_no_failure() {
    let world = pair("follow: '*'").await;
    world.eb().on_branch(NEW, Some("v0"), SICKENS);
    order(&world, "freeze shop-api").await;
    world.upload("v1");
    ask_to_move(&world, "");
    world.minutes(2).await;
    order(&world, "resume shop-api").await;
    while steps(&world, GREEN).is_empty() {
        world.advance(Duration::from_secs(1)).await;
    }
    order(&world, "freeze shop-api").await;
    world.minutes(40).await;
    assert_eq!((steps(&world, GREEN), pages(&world)), (vec!["4.9.0".into()], vec![]));
    order(&world, "resume shop-api").await;
    world.minutes(20).await;
    assert_users(&world, "v1", NEW);
}

#[tokio::test(start_paused = true)]
async fn the_check_is_asked_once_of_the_whole_move_and_a_fail_keeps_users_where_they_are() {
    let world = pair("follow: '*', checks: [smoke]").await;
    move_with(&world, "v1", "checks: [smoke]").await;
    assert_eq!(
        (messages(&world, "Check Requested").len(), runs(&world, GREEN)),
        (1, ("v1".into(), NEW.into()))
    );
    order(&world, "answer shop-api smoke fail").await;
    world.minutes(20).await;
    assert_users(&world, "v0", OLD);
    assert_eq!(steps(&world, GREEN), ["4.9.0", "v1"]);
    world.release("v2").await;
    order(&world, "answer shop-api smoke pass").await;
    world.minutes(10).await;
    assert_users(&world, "v2", NEW);
}

/// The pair and a worker, as a group in this order.
async fn grouped(members: &str, keys: &str) -> World {
    let world = pair("follow: '*'").await;
    world.eb().add_environment(NewEnvironment::new("shop", "shop-work").label("v0"));
    order(&world, "freeze shop-api").await;
    let api = entry(&format!("follow: '*', {keys}"));
    world.manifest(&format!(
        "groups: {{all-of-it: [{members}]}}\nenvironments: {{shop-work: {{follow: '*'}}, {api}}}"
    ));
    world.minutes(5).await;
    world.release("v1").await;
    world
}

#[tokio::test(start_paused = true)]
async fn a_member_moves_with_its_group_s_version_in_its_turn() {
    for members in ["shop-work, shop-api", "shop-api, shop-work"] {
        let world = grouped(members, &format!("branch: {NEW}")).await;
        order(&world, "resume shop-api").await;
        world.minutes(40).await;
        assert_users(&world, "v1", NEW);
        assert_eq!(
            (world.label("shop-work"), swaps(&world), pages(&world).len()),
            ("v1".into(), 1, 0),
            "{members}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_move_that_pauses_for_its_group_does_not_repeat_the_calls_that_failed() {
    let switches = Switches { label_with_move_refused: true, ..Switches::default() };
    let world = pair_with(switches, |new| new, "").await;
    let new = |name| NewEnvironment::new("shop", name).label("v0");
    world.eb().add_environment(new("shop-s-blue").cname_prefix("shop-staging"));
    world.eb().add_environment(new("shop-s-green"));
    world.eb().on_branch(NEW, Some("v0"), Ending::Fails);
    order(&world, "freeze shop-api").await;
    world.release("v1").await;
    world.template("web", &[("A", "1")]);
    let keys = format!("follow: '*', branch: {NEW}");
    world.manifest(&format!(
        "groups: {{both: [shop-api, shop-staging]}}\n\
         environments: {{{STAGING}, template: web, {keys}}}, {}}}",
        entry(&keys)
    ));
    world.minutes(5).await;
    order(&world, "resume shop-api").await;
    world.minutes(60).await;
    assert_eq!(steps(&world, GREEN), ["settings", "4.9.0", "v1", "4.9.0"]);
    assert_users(&world, "v1", NEW);
    assert_eq!(behind(&world, "shop-staging"), ("v1".into(), NEW.into()));
}

#[tokio::test(start_paused = true)]
async fn a_group_goes_back_together_across_branches() {
    let world = grouped("shop-api, shop-work", &format!("branch: {NEW}")).await;
    world.eb().on_next("shop-work", Ending::Fails);
    order(&world, "resume shop-api").await;
    world.minutes(60).await;
    assert_users(&world, "v0", OLD);
    assert_eq!((swaps(&world), steps(&world, BLUE).len()), (2, 0));

    let world = grouped("shop-work, shop-api", &format!("branch: {NEW}")).await;
    world.eb().on_branch(NEW, None, Ending::Fails);
    order(&world, "resume shop-api").await;
    world.minutes(60).await;
    assert_eq!(world.updates("shop-work"), ["v1", "v0"], "{:#?}", story(&world));
}

#[tokio::test(start_paused = true)]
async fn a_group_does_not_start_a_version_that_waits_for_a_move() {
    let world = grouped("shop-work, shop-api", "branch: Nothing").await;
    order(&world, "resume shop-api").await;
    world.minutes(30).await;
    assert_eq!(world.updates("shop-work"), NOTHING);
}

#[tokio::test(start_paused = true)]
async fn the_remedy_for_a_refusal_in_a_group_does_not_take_the_old_bundle_to_the_new_branch() {
    let world =
        pair_with(refusing(RefusedMoves::All), |new| new, "follow: '*', create: true").await;
    world.eb().add_environment(NewEnvironment::new("shop", "shop-work").label("v0"));
    order(&world, "freeze shop-api").await;
    let api = entry(&format!("follow: '*', create: true, branch: {NEW}"));
    world.manifest(&format!(
        "groups: {{all-of-it: [shop-work, shop-api]}}\n\
         environments: {{shop-work: {{follow: '*'}}, {api}}}"
    ));
    world.minutes(3).await;
    world.release("v1").await;
    order(&world, "resume shop-api").await;
    world.minutes(40).await;
    assert_said(&world, "Change Refused", "end the idle side");
    terminate(&world, GREEN);
    world.minutes(40).await;
    assert_users(&world, "v0", OLD);
    order(&world, "retry all-of-it").await;
    world.minutes(40).await;
    assert_users(&world, "v1", NEW);
}

#[tokio::test(start_paused = true)]
async fn a_pair_whose_releases_stop_for_another_entry_s_old_failure_is_told() {
    let world = staged("follow: 'v*'").await;
    world.eb().on_next("shop-s-green", SICKENS);
    ask_both(&world, &format!("follow: 's*', branch: {NEW}"), "follow: 'v*'");
    world.minutes(20).await;
    ask_both(&world, "follow: 's*'", "follow: 'v*'");
    world.minutes(60).await;
    let before = pages(&world).len();
    ask_both(&world, "follow: 's*'", &format!("follow: 'v*', branch: {NEW}"));
    world.minutes(1).await;
    world.upload("v1");
    world.minutes(26 * 60).await;
    assert_users(&world, "v0", OLD);
    assert!(pages(&world).len() > before, "{}", status(&world).await);
}

#[tokio::test(start_paused = true)]
async fn plan_warns_that_a_promoted_version_is_proven_only_on_another_branch() {
    let keys = "promote: shop-staging, soak: 10m";
    let world = staged(keys).await;
    ask_both(&world, &format!("version: v1, branch: {NEW}"), keys);
    world.upload("v1");
    world.minutes(1).await;
    let plan = world.cli("plan shop").await;
    let warning = format!("warning: shop-staging proves versions on {NEW}");
    assert!(plan.words().contains(&warning), "{}", plan.out);
}

#[tokio::test(start_paused = true)]
async fn a_pause_between_two_steps_is_not_told_as_a_newer_change() {
    let world = pair("follow: '*'").await;
    begin_with(&world, "v1", "").await;
    until_sent(&world, GREEN).await;
    order(&world, "freeze shop-api").await;
    world.minutes(10).await;
    let told = messages(&world, "Rollout Superseded");
    assert!(told.len() == 1 && told[0].contains("a move that has paused"), "{told:?}");
}

#[tokio::test(start_paused = true)]
async fn a_move_waits_for_every_source_in_a_list() {
    let world = staged("follow: '*'").await;
    let new = |name| NewEnvironment::new("shop", name).label("v0");
    world.eb().add_environment(new("shop-q-blue").cname_prefix("shop-qa"));
    world.eb().add_environment(new("shop-q-green"));
    let keys = format!("follow: '*', branch: {NEW}");
    let qa = format!("shop-qa: {{pair: [shop-q-blue, shop-q-green], cname_prefix: shop-qa, {keys}");
    let api = entry(&format!("promote: [shop-staging, shop-qa], soak: 10m, branch: {NEW}"));
    let ask = |qa_keys| {
        world.manifest(&format!("environments: {{{STAGING}, {keys}}}, {qa}, {qa_keys}}}, {api}}}"))
    };
    ask("suspend: true");
    world.upload("v1");
    world.minutes(60).await;
    assert_eq!((behind(&world, "shop-staging").1, steps(&world, GREEN).len()), (NEW.into(), 0));
    ask("suspend: false");
    world.minutes(60).await;
    assert_users(&world, "v1", NEW);
    assert_eq!((swaps(&world), pages(&world).len()), (3, 0));
}
