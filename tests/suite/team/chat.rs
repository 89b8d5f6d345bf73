//! What reaches the chat topic.

use super::*;

/// The titles of each thread that has several messages.
fn threads(world: &World) -> Vec<Vec<String>> {
    let mut threads: Vec<(Value, Vec<String>)> = Vec::new();
    for message in world.sent_to("ChatTopic") {
        let title = message["content"]["title"]
            .as_str()
            .unwrap()
            .rsplit(": ")
            .nth(1)
            .unwrap_or_default()
            .into();
        match threads.iter_mut().find(|(id, _)| *id == message["metadata"]["threadId"]) {
            Some((_, titles)) => titles.push(title),
            None => threads.push((message["metadata"]["threadId"].clone(), vec![title])),
        }
    }
    threads.into_iter().map(|(_, titles)| titles).filter(|titles| titles.len() > 1).collect()
}

#[tokio::test(start_paused = true)]
async fn a_rollout_and_its_rollback_are_one_thread_and_the_next_is_another() {
    let world = World::new(&[PROD]).await;
    world.manifest("environments: {shop-prod: {follow: '*', health: {grace: 0s}}}");
    world.eb().on_label("v1", SICKENS);
    world.minutes(1).await;
    for label in ["v1", "v2"] {
        world.release(label).await;
        world.minutes(3).await;
    }
    let failed = ["Rollout Started", "Rollout Failed", "Rollback Started", "Rollback Succeeded"];
    assert_eq!(threads(&world), [&failed[..], &["Rollout Started", "Rollout Succeeded"]]);
}

#[tokio::test(start_paused = true)]
async fn a_pairs_deploy_and_its_swap_are_one_thread() {
    let world = World::new(&["shop-green"]).await;
    world.eb().add_environment(
        NewEnvironment::new("shop", "shop-blue").label("v0").cname_prefix("shop-api"),
    );
    world.manifest("environments: {shop-api: {pair: [shop-blue, shop-green], cname_prefix: shop-api, follow: '*'}}");
    world.release("v1").await;
    world.minutes(5).await;
    assert_eq!(threads(&world), [["Rollout Started", "Rollout Succeeded"].repeat(2)]);
}

#[tokio::test(start_paused = true)]
async fn a_users_text_breaks_no_message_and_mentions_nobody() {
    const RUDE: &str = "\"}\\<!channel>@here<at>x```\n&lt;";
    let world = single("follow: '*'").await;
    world.upload(&RUDE.replace('\n', ""));
    order(&world, &format!("freeze shop --reason {RUDE}")).await;
    world.minutes(5).await;
    let sent = world.sent_to("ChatTopic");
    assert_eq!(
        sent.iter().filter(|it| it.to_string().contains("‹!channel›＠here")).count(),
        2,
        "{sent:#?}"
    );
    for message in sent {
        assert_eq!([&message["version"], &message["source"]], ["1.0", "custom"]);
        let text = message["content"]["description"].as_str().unwrap();
        assert_eq!(text.matches('`').count(), 6, "{text}");
        assert!(!message.to_string().contains(['<', '>', '@', '&']), "{message}");
    }
}
