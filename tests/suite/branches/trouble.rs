//! A move that fails.

use super::*;

#[tokio::test(start_paused = true)]
async fn a_move_that_fails_on_the_idle_side_stays_there_and_the_next_bundle_tries_again() {
    for (ending, failed_move_stays) in
        [(SICKENS, false), (Ending::Fails, false), (Ending::Fails, true)]
    {
        let world = pair_with(
            Switches { failed_move_stays, ..Switches::default() },
            |new| new,
            "follow: '*'",
        )
        .await;
        world.eb().on_branch(NEW, Some("v0"), ending);
        ask_to_move(&world, "");
        world.minutes(20).await;
        world.assert_at_rest().await;
        assert_eq!((steps(&world, GREEN), swaps(&world)), (vec!["4.9.0".into()], 0));
        let told = pages(&world);
        assert!(
            told.len() == 1 && told[0].contains(&format!("`branch: {OLD}` calls the move off")),
            "{told:?}"
        );
        assert!(status(&world).await.contains("beanpole logs shop-green"));

        world.upload("v1");
        world.minutes(25).await;
        assert_users(&world, "v1", NEW);
        assert_eq!((pages(&world).len(), world.cli("status").await.code), (1, 0));
    }
}

#[tokio::test(start_paused = true)]
async fn a_bundle_that_fails_with_the_move_is_not_replaced_by_the_old_one() {
    for label_with_move_refused in [false, true] {
        for ending in [SICKENS, Ending::Fails] {
            let switches = Switches { label_with_move_refused, ..Switches::default() };
            let world = pair_with(switches, |new| new, "follow: '*'").await;
            world.eb().on_branch(NEW, Some("v1"), ending);
            move_with(&world, "v1", "").await;
            ask_to_move(&world, "description: edited");
            world.minutes(20).await;
            assert_users(&world, "v0", OLD);
            assert!(steps(&world, GREEN).last().unwrap().ends_with("v1"), "{:#?}", story(&world));

            world.eb().on_branch(NEW, Some("v1"), Ending::Succeeds);
            order(&world, "retry shop-api").await;
            world.minutes(25).await;
            assert_users(&world, "v1", NEW);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_bundle_that_failed_on_the_old_branch_goes_with_the_move_on_request() {
    let world = pair("follow: '*'").await;
    world.eb().on_branch(OLD, Some("v1"), Ending::Fails);
    world.release("v1").await;
    ask_to_move(&world, "");
    world.minutes(20).await;
    assert_said(&world, "Change Refused", "v1 has failed here");
    assert_eq!(runs(&world, GREEN).1, OLD);
    order(&world, "retry shop-api").await;
    world.minutes(25).await;
    assert_users(&world, "v1", NEW);
}

#[tokio::test(start_paused = true)]
async fn a_move_that_fails_before_users_swaps_back_and_waits_for_a_person() {
    let world = pair("follow: '*'").await;
    world.eb().on_branch(NEW, None, SICKENS_LIVE);
    move_with(&world, "v1", "").await;
    assert_users(&world, "v0", OLD);
    world.eb().on_branch(NEW, None, Ending::Succeeds);
    world.release("v2").await;
    world.assert_at_rest().await;
    assert_eq!((swaps(&world), steps(&world, BLUE).len()), (2, 0));
    assert_said(&world, "Change Refused", "no release goes out until `beanpole retry`");
    order(&world, "retry shop-api").await;
    world.minutes(25).await;
    assert_users(&world, "v2", NEW);
}

#[tokio::test(start_paused = true)]
async fn a_failed_move_is_called_off_by_the_old_name_or_by_dropping_the_key() {
    for keys in [format!("branch: {OLD}"), String::new()] {
        let world = pair("follow: '*'").await;
        world.eb().on_branch(NEW, None, SICKENS);
        ask_to_move(&world, "");
        world.minutes(20).await;
        ask(&world, &format!("follow: '*', {keys}"));
        world.minutes(5).await;
        assert_eq!(world.cli("status").await.code, 0, "{}", status(&world).await);
        world.upload("v1");
        world.minutes(25).await;
        assert_users(&world, "v1", OLD);
        world.assert_at_rest().await;
    }
}

#[tokio::test(start_paused = true)]
async fn an_old_side_that_fails_to_follow_takes_the_next_version() {
    let world = moved().await;
    world.eb().on_label("v2", SICKENS);
    world.upload("v2");
    world.minutes(25).await;
    assert_users(&world, "v1", NEW);
    assert_eq!(steps(&world, BLUE), ["4.9.0", "v2"]);
    world.upload("v3");
    world.minutes(25).await;
    assert_users(&world, "v3", NEW);
    assert_eq!(world.cli("status").await.code, 0);
}

#[tokio::test(start_paused = true)]
async fn settings_that_fail_on_the_way_keep_the_move_back_until_they_are_mended() {
    let world = pair("follow: '*'").await;
    world.eb().on_value(beanpole::model::option::VARIABLES, "A", "bad", Ending::Fails);
    order(&world, "freeze shop-api").await;
    world.template("web", &[("A", "bad")]);
    ask_to_move(&world, "");
    order(&world, "resume shop-api").await;
    world.minutes(20).await;
    assert_eq!(steps(&world, GREEN), ["settings"]);
    world.template("web", &[("A", "good")]);
    world.minutes(25).await;
    assert_users(&world, "v0", NEW);
    assert_eq!(world.env(GREEN).variable("A"), Some("good"));
}

#[tokio::test(start_paused = true)]
async fn a_lost_reply_does_not_send_the_move_twice() {
    for move_logs_configuration in [false, true] {
        let switches = Switches {
            label_with_move_refused: false,
            move_logs_configuration,
            ..Switches::default()
        };
        let world = pair_with(switches, |new| new, "follow: '*'").await;
        world.faults(|call| {
            (call.operation == "UpdateEnvironment").then_some(beanpole::sandbox::Fault::LostReply)
        });
        move_with(&world, "v1", "").await;
        assert_users(&world, "v1", NEW);
        assert_eq!(world.updates(GREEN).len(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn a_move_that_someone_aborts_has_failed_and_is_not_sent_again() {
    let world = pair("follow: '*'").await;
    begin_with(&world, "v1", "").await;
    until_sent(&world, GREEN).await;
    world.advance(Duration::from_secs(20)).await;
    world.eb().call("AbortEnvironmentUpdate", json!({ "EnvironmentName": GREEN })).unwrap();
    world.minutes(30).await;
    assert_eq!((steps(&world, GREEN), swaps(&world)), (vec!["4.9.0".into()], 0));
}

#[tokio::test(start_paused = true)]
async fn the_next_version_tries_a_failed_move_again_though_a_restart_came_between() {
    let world = pair("follow: '*'").await;
    world.eb().on_branch(NEW, Some("v0"), SICKENS);
    ask_to_move(&world, "");
    world.minutes(20).await;
    assert_said(&world, "Rollout Failed", "a new version tries again");
    order(&world, "restart shop-api").await;
    world.upload("v1");
    world.minutes(40).await;
    assert_eq!(behind(&world, "shop-api"), ("v1".into(), NEW.into()), "{:#?}", pages(&world));
}

#[tokio::test(start_paused = true)]
async fn a_page_says_that_a_new_version_tries_again_only_if_it_does() {
    let world = pair("follow: '*'").await;
    order(&world, "freeze shop-api").await;
    let options = json!({ "aws:elasticbeanstalk:container:python": { "WSGIPath": "shop:app" } });
    world.put_object("shop/templates/web.cfg.yml", crate::world::template_with(options));
    ask_to_move(&world, "");
    world.minutes(2).await;
    order(&world, "resume shop-api").await;
    until_sent(&world, GREEN).await;
    world.eb().on_next(GREEN, Ending::Fails);
    world.minutes(20).await;
    let is_promised = only_message(&world, "Rollout Failed").contains("a new version tries again");
    world.upload("v1");
    world.minutes(40).await;
    assert!(!is_promised || behind(&world, "shop-api").0 == "v1", "{:#?}", pages(&world));
}

#[tokio::test(start_paused = true)]
async fn a_branch_that_has_since_run_well_no_longer_counts_as_failed() {
    let world = pair("follow: '*', rollback: false").await;
    world.eb().on_branch(NEW, Some("v1"), SICKENS_LIVE);
    move_with(&world, "v1", "rollback: false").await;
    for label in ["v2", "v3"] {
        world.upload(label);
        world.minutes(40).await;
        assert_users(&world, label, NEW);
    }
    let shown = status(&world).await;
    assert!(shown.contains("up to date"), "{shown}");
}

#[tokio::test(start_paused = true)]
async fn one_failure_of_a_move_with_its_bundle_pages_once() {
    let world = pair("follow: '*'").await;
    world.eb().on_branch(NEW, Some("v1"), SICKENS);
    move_with(&world, "v1", "").await;
    assert_eq!(pages(&world).len(), 1, "{:#?}", pages(&world));
}

#[tokio::test(start_paused = true)]
async fn a_move_that_loses_its_manifest_half_way_gets_no_advice_about_platform() {
    let world = pair("follow: '*'").await;
    world.eb().on_branch(NEW, Some("v0"), SICKENS);
    begin_with(&world, "v1", "").await;
    until_sent(&world, GREEN).await;
    world.delete_object("shop/beanpole.yml");
    world.minutes(30).await;
    let told = pages(&world);
    assert!(told.iter().all(|it| !it.contains("earlier version in `platform`")), "{told:?}");
}
