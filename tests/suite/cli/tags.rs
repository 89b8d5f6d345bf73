//! `install --tag` and `--no-tag`.

use aws_sdk_cloudformation::Client;
use beanpole::{cli::Cli, sandbox::Setup};
use clap::Parser;
use serde_json::{Value, json};

use super::installing::install;
use crate::world::World;

async fn new_account() -> World {
    World::with(Setup { installed: false, ..Setup::default() }, &[]).await
}

async fn assert_both_stacks_have(world: &World, wanted: Value) {
    let described = Client::new(&world.config("admin")).describe_stacks().send().await.unwrap();
    assert_eq!(described.stacks().len(), 2);
    for stack in described.stacks() {
        let tags = stack.tags().iter().map(|tag| (tag.key().unwrap(), tag.value().unwrap()));
        assert_eq!(Value::from_iter(tags), wanted, "{:?}", stack.stack_name());
    }
}

#[tokio::test(start_paused = true)]
async fn tags_reach_both_stacks_and_stay_until_they_are_changed_or_removed() {
    let world = new_account().await;
    let first = json!({ "team": "shop", "query": "a=b" });
    let run = install(&world, "--tag team=shop --tag query=a=b --json").await;
    assert_eq!(run.json()["tags"], first);
    assert_both_stacks_have(&world, first.clone()).await;

    install(&world, "--observe-only").await;
    assert_both_stacks_have(&world, first).await;

    let run = install(&world, "--tag team=blog --no-tag query").await;
    for line in ["  set the tag team to \"blog\"\n", "  remove the tag query\n"] {
        assert_eq!(run.out.matches(line).count(), 2, "{run:?}");
    }
    assert_both_stacks_have(&world, json!({ "team": "blog" })).await;

    let run = install(&world, "--no-tag team --no-tag taem").await;
    assert!(run.code == 0 && run.err.contains("the stack has no tag taem"), "{run:?}");
    assert_both_stacks_have(&world, json!({})).await;
}

#[tokio::test(start_paused = true)]
async fn tags_that_do_not_go_together_are_refused_before_anything_changes() {
    let world = new_account().await;
    install(&world, "--tag team=shop").await;
    let many = |count| Vec::from_iter((0..count).map(|at| format!("--tag k{at}=v"))).join(" ");
    for (options, why) in [
        ("--tag a=1 --tag a=2", "gives a two values"),
        ("--tag a=1 --no-tag a", "both --tag and --no-tag"),
        ("--tag Team=shop", "Team and team for the same one"),
        (&many(49), "would have 50 tags"),
    ] {
        let run = install(&world, options).await;
        assert!(run.code == 2 && run.err.contains(why), "{run:?}");
        assert_both_stacks_have(&world, json!({ "team": "shop" })).await;
    }
    assert_eq!(install(&world, &many(48)).await.code, 0);
}

#[test]
fn a_tag_that_aws_would_refuse_is_a_usage_error() {
    let parse = |tag: &str| Cli::try_parse_from(["beanpole", "install", "--tag", tag]);
    for (tag, why) in [
        ("team", "KEY=VALUE, such as"),
        ("=shop", "both a key and a value"),
        ("team=", "--no-tag KEY"),
        ("AWS:team=shop", "AWS's own"),
        (&format!("{}=v", "k".repeat(129)), "key is over 128"),
        (&format!("k={}", "v".repeat(257)), "value is over 256"),
        ("a=1,b=2", "cannot hold ','"),
    ] {
        let error = parse(tag).err().expect(tag).to_string();
        assert!(error.contains(why), "{error}");
    }
    assert!(parse(&format!("{}={}", "é".repeat(128), "é".repeat(256))).is_ok());
    assert!(parse("cost centre=a_b.c:d/e+f-g@h").is_ok());
}
