//! What `plan` warns of when environments move from one entry to another.

use std::fs;

use beanpole::sandbox::NewEnvironment;

use crate::world::World;

#[tokio::test(start_paused = true)]
async fn a_plan_warns_only_of_what_the_environments_lose() {
    const SIDES: &str = "pair: [shop-blue, shop-green], cname_prefix: shop-www";
    const GATES: &str = "approval: always, windows: [{allow: '0 9 * * *', for: 1h}]";
    let world = World::new(&["shop-green", "shop-prod"]).await;
    let blue = NewEnvironment::new("shop", "shop-blue").label("v0");
    world.eb().add_environment(blue.cname_prefix("shop-www"));
    for (old, new, expected) in [
        (format!("shop-blue: {{{GATES}}}"), format!("shop-www: {{{SIDES}, {GATES}}}"), &[][..]),
        (format!("shop-old: {{{SIDES}}}"), format!("shop-www: {{{SIDES}}}"), &[]),
        (
            format!("shop-blue: {{{GATES}}}, shop-green: {{{GATES}}}"),
            format!("shop-www: {{{SIDES}}}"),
            &[
                "this loosens the `approval` of shop-www, which needs no approval itself",
                "this changes the `windows` of shop-www, at once",
            ],
        ),
        (
            format!("shop-www: {{{SIDES}}}"),
            "shop-blue: {}".into(),
            &["shop-green is no longer managed, and keeps what it runs"],
        ),
        (
            "shop-prod: {}".into(),
            format!("shop-prod: {{{SIDES}}}"),
            &["the environment shop-prod is no longer managed, and keeps what it runs"],
        ),
    ] {
        world.manifest(&format!("environments: {{{old}}}"));
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("beanpole.yml");
        fs::write(&file, format!("environments: {{{new}}}")).unwrap();
        let plan = world.cli(&format!("plan shop --json --file {}", file.display())).await.json();
        assert_eq!(plan["warnings"], serde_json::json!(expected), "{old} -> {new}");
    }
}
