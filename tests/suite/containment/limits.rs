//! Input that is large, or past a limit.

use beanpole::model::sha256;

use super::*;
use crate::world::template_with;

const FILES: &str = "aws:elasticbeanstalk:environment:proxy:staticfiles";

/// A template of this many options, whose names are as long as the limit allows and share nothing.
fn large(count: usize, seed: &str) -> String {
    let name = |at| format!("/{}", &sha256(format!("{seed}{at}"))[..13]);
    let options: serde_json::Map<_, _> = (0..count).map(|at| (name(at), json!(at))).collect();
    template_with(json!({ FILES: options }))
}

#[tokio::test(start_paused = true)]
async fn fifty_missing_templates_hold_up_only_their_environments() {
    let world = World::new(&[PROD]).await;
    let entries = (0..50).map(|at| format!("shop-{at}: {{template: missing-{at}}}, "));
    let prod = "shop-prod: {follow: '*', health: {watch: 0s}}";
    world.manifest(&format!("environments: {{{}{prod}}}", String::from_iter(entries)));
    assert_prod_works(&world, "").await;
    let told = messages(&world, "File Rejected").concat();
    assert!(
        (0..50).all(|at| told.matches(&format!("/missing-{at}.cfg.yml")).count() == 1),
        "{told}"
    );
}

#[tokio::test(start_paused = true)]
async fn the_most_options_that_are_allowed_can_all_be_replaced_and_put_back() {
    let world = World::new(&[PROD]).await;
    world.put_object("shop/templates/web.cfg.yml", large(1000, "first"));
    world.manifest("environments: {shop-prod: {template: web, health: {grace: 0s}}}");
    world.minutes(4).await;
    let before = world.env(PROD).options;
    world.eb().on_next(PROD, Ending::Turns(Health::Red, Duration::ZERO));
    world.put_object("shop/templates/web.cfg.yml", large(1000, "second"));
    world.minutes(8).await;
    assert_eq!((world.said("Rollback Succeeded").len(), before.len() >= 1000), (1, true));
    assert!(world.env(PROD).options == before);
}

#[tokio::test(start_paused = true)]
async fn more_are_refused_in_one_file_and_in_layers_and_by_check_too() {
    for (counts, others, kind, cause) in [
        ([1001, 0], 0, "File Rejected", "over 1000 options"),
        ([600, 600], 0, "Change Refused", "over 1000 options"),
        ([600, 300], 124, "Change Refused", "over 800 options, the most for each of 125 entries"),
        ([900, 0], 48, "File Rejected", "over 800 options or 153 KiB, the most for each of 50"),
    ] {
        let keys =
            |at| if others == 48 { format!("template: 'saved:{at}'") } else { String::new() };
        let others =
            String::from_iter((0..others).map(|at| format!("shop-{at}: {{{}}}, ", keys(at))));
        let (world, folder) = (World::new(&[PROD]).await, tempfile::tempdir().unwrap());
        std::fs::create_dir(folder.path().join("templates")).unwrap();
        for (path, text) in [
            ("templates/a.cfg.yml", large(counts[0], "a")),
            ("templates/b.cfg.yml", large(counts[1], "b")),
            ("beanpole.yml", format!("environments: {{{others}shop-prod: {{layers: [a, b]}}}}")),
        ] {
            std::fs::write(folder.path().join(path), &text).unwrap();
            world.put_object(&format!("shop/{path}"), text);
        }
        world.minutes(16).await;
        assert!(messages(&world, kind).concat().contains(cause), "{cause}");
        assert_eq!(alerts(&world, "options").len(), 1);
        assert!(world.writes().is_empty());
        let check = world.cli(&format!("check {}", folder.path().display())).await;
        assert!(check.code == 1 && check.out.contains(cause), "{check:?}");
    }
}
