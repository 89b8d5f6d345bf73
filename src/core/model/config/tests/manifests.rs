use super::*;
use crate::model::manifest::{Approval, DriftPolicy, Entry, Health, Retention, Source};

/// An entry on line 3, after one named `base`.
fn entry(keys: &str) -> Result<Entry, FileError> {
    let manifest = manifest(&format!("environments:\n  base:\n  shop: {{{keys}}}"))?;
    Ok(manifest.entries["shop"].clone())
}

fn layers(entry: &Entry) -> Vec<String> {
    entry.templates.iter().map(ToString::to_string).collect()
}

#[test]
fn every_key_is_read() {
    let manifest = manifest(MANIFEST).unwrap();
    assert_eq!((manifest.max_parallel, manifest.process, manifest.suspend), (2, true, true));

    let staging = &manifest.entries["shop-staging"];
    assert!(
        matches!(&staging.source, Source::Follow(it) if it.matches("main-1") && !it.matches("1"))
    );
    assert_eq!(layers(staging), ["web"]);

    let prod = &manifest.entries["shop-prod"];
    assert!(matches!(&prod.source, Source::Promote(names) if &*names[0] == "shop-staging"));
    assert_eq!(layers(prod), ["base", "saved:web"]);
    assert_eq!(prod.after.as_deref(), Some("shop-staging"));
    assert_eq!((prod.soak.as_mins(), prod.health.watch.as_mins()), (90, 5));
    assert_eq!((prod.approval, prod.drift), (Approval::Manual, DriftPolicy::Repair));
    assert_eq!(prod.health.accept, [Health::Green, Health::Grey]);
    assert_eq!((prod.takeover, prod.create, prod.suspend), (true, true, true));
    assert_eq!(prod.rollback, crate::model::RollbackPolicy::Off);
    assert_eq!(prod.description.as_deref(), Some("Café storefront"));
    assert_eq!(prod.cname_prefix.as_deref(), Some("shop"));
    let settings = ["aws:autoscaling:asg:Cooldown", "aws:autoscaling:asg:MinSize=2"];
    assert_eq!(listed(&prod.settings), settings);
    assert!(prod.ignore[0].matches("aws:autoscaling:asg:MaxSize"));

    let api = &manifest.entries["shop-api"];
    assert!(matches!(&api.source, Source::Pin(label) if &**label == "1.10"));
    assert_eq!(
        api.pair.clone().unwrap().map(|it| it.to_string()),
        ["shop-api-blue", "shop-api-green"]
    );

    let kept = manifest.retention.unwrap();
    assert_eq!((kept.keep_last, kept.keep_per_environment), (5, 4));
    assert_eq!((kept.keep_days, kept.keep_terminated_days, kept.trash_days), (30, 10, 1));
    assert!(kept.adopt && kept.delete_uploads && kept.keep[0].matches("release-1"));
}

#[test]
fn retention_is_on_only_where_its_key_is_written() {
    assert!(manifest("environments:").unwrap().retention.is_none());
    for text in ["retention:", "retention: {}"] {
        let retention = manifest(text).unwrap().retention;
        assert_eq!(format!("{retention:?}"), format!("{:?}", Some(Retention::default())));
    }
}

#[test]
fn retention_that_reads_as_off_is_never_on() {
    for off in ["false", "off", "null", "~", "none", "[]"] {
        assert_refused(manifest(&format!("retention: {off}")), 1, "remove the key");
    }
}

#[test]
fn layers_have_several_spellings() {
    for keys in
        ["template: [a, saved:b]", "layers: [a, saved:b]", "template: {layers: [a, saved:b]}"]
    {
        assert_eq!(layers(&entry(keys).unwrap()), ["a", "saved:b"]);
    }
}

#[test]
fn a_mention_takes_the_spelling_of_its_entry() {
    let shop = entry("promote: BASE, soak: 0s").unwrap();
    assert!(matches!(&shop.source, Source::Promote(names) if &*names[0] == "base"));
    assert_eq!(shop.after.as_deref(), Some("base"));
}

#[test]
fn after_overrides_promote_and_a_diamond_is_no_cycle() {
    let text =
        "environments: {last: {promote: base, after: next, soak: 1m}, next: {after: base}, base: }";
    assert_eq!(manifest(text).unwrap().entries["last"].after.as_deref(), Some("next"));
}

#[test]
fn null_cancels_a_merged_key() {
    let shop = entry("<<: {follow: '*'}, follow: null, version: v1").unwrap();
    assert!(matches!(shop.source, Source::Pin(_)));
}

#[test]
fn mistakes_in_an_entry() {
    for (keys, cause) in [
        ("folow: a", "unknown key `folow` in `shop`: did you mean `follow`?"),
        ("cnamePrefix: shop", "did you mean `cname_prefix`?"),
        ("x-note: a", "unknown key"),
        ("follow: a, version: b", "`version` cannot be used with `follow`"),
        ("version: b, promote: base", "`promote` cannot be used with `version`"),
        ("follow: '[a'", "not a valid glob"),
        ("follow: main/*", "write `-`"),
        ("version: a/b", "no slash"),
        ("promote: base", "needs `soak`"),
        ("promote: base, soak: 30", "a duration"),
        ("promote: bsae, soak: 0s", "did you mean `base`?"),
        ("after: elsewhere", "add it under `environments`"),
        ("after: shop", "waits for itself (shop -> shop)"),
        ("approval: manual", "add `promote`"),
        ("template: a, layers: [b]", "keep one"),
        ("template: 'saved:'", "saved:NAME"),
        ("template: {saved: web}", "no space after the colon"),
        ("template: web.cfg.yml", "no folder or .cfg.yml"),
        ("create: true", "needs a `template`"),
        ("rollback: 1", "true or false"),
        ("drift: fix", "report, repair, ignore"),
        ("health: {accept: []}", "needs a colour"),
        ("health: {accept: [Ok]}", "Green, Yellow"),
        ("health: {wacth: 1m}", "did you mean `watch`?"),
        ("cname_prefix: abc", "4 to 63"),
        ("cname_prefix: EBA-shop", "eba-"),
        ("cname_prefix: shop-", "inner hyphens"),
        ("cname_prefix: shop.example", "letters"),
        ("cname_prefix: shop.eu-west-1.elasticbeanstalk.com", "before its region"),
        ("cname_prefix: shop.eba-k3x9m2pq", "only a `pair`"),
        ("pair: [blue, green]", "needs `cname_prefix`"),
        ("branch: Python 3.14", "needs `pair`"),
        ("branch: 'arn:aws:elasticbeanstalk:eu-west-1::platform/Python/4.9.0'", "not an ARN"),
        ("branch: [Python 3.14]", "a branch's name"),
        ("pair: [blue]", "two different"),
        ("pair: [blue, BLUE]", "two different"),
        ("pair: [blue, a]", "4 to 40"),
        ("pair: [blue, Base], cname_prefix: shop", "already the entry on line 2"),
        ("pair: [blue, shop], cname_prefix: shop", "already the entry on line 3"),
        ("pair: [blue, green], cname_prefix: shop, after: blue", "name its pair, `shop`"),
    ] {
        assert_refused(entry(keys), 3, cause);
    }
}

#[test]
fn mistakes_elsewhere() {
    let pair = "{pair: [blue, green], cname_prefix: shop}";
    for (text, line, cause) in [
        ("max_parallel: 0", 1, "from 1 to"),
        ("retention: {keep_last: -1}", 1, "whole number"),
        ("retention: {keep_days: 36501}", 1, "0 to 36500"),
        ("retention: {keep_per_environment: 101}", 1, "0 to 100"),
        ("environments:\n- shop", 2, "no dash"),
        ("environments:\n  shop_prod:", 2, "`shop_prod` must be an environment's name"),
        ("environments:\n  shop:\n  template: web", 3, "indent it more"),
        ("environments:\n  shop:\n  SHOP:", 3, "already the entry on line 2"),
        (
            &format!("environments:\n  shop: {pair}\n  cart: {pair}"),
            3,
            "already in the pair `shop`",
        ),
        (&format!("environments:\n  shop: {pair}\n  blue:"), 3, "already in the pair `shop`"),
        (
            "environments:\n  lead: {after: aaaa}\n  aaaa: {promote: bbbb, after: free, soak: 0s}\n  \
             bbbb: {after: aaaa}\n  free:",
            3,
            "(aaaa -> bbbb -> aaaa)",
        ),
    ] {
        assert_refused(manifest(text), line, cause);
    }
}

#[test]
fn a_description_is_counted_in_characters() {
    assert!(entry(&format!("description: {}", "é".repeat(200))).is_ok());
    assert_refused(entry(&format!("description: {}", "é".repeat(201))), 3, "shorten it to 200");
}

#[test]
fn the_most_deeply_nested_globs_compile() {
    for (open, times) in [("{", 99), ("{a", 66), ("{a,", 49), ("{a,b", 39), ("{a,*", 39)] {
        let glob = format!("{}x{}", open.repeat(times), "}".repeat(times));
        assert!(entry(&format!("follow: '{glob}'")).is_ok());
    }
    let glob = format!("{}{}", "{a,".repeat(500), "}".repeat(500));
    assert_refused(entry(&format!("follow: '{glob}'")), 3, "1 to 200 characters");
}

#[test]
fn there_is_a_limit_on_globs() {
    let keep = |globs: String| manifest(&format!("retention: {{keep: [{globs}]}}"));
    assert_refused(keep("a,".repeat(25_001)), 1, "past 25000 globs");
    assert_refused(keep((0..=5_000).map(|n| format!("{n},")).collect()), 1, "5000 different");
}

#[test]
fn two_thousand_entries_may_form_a_chain_but_not_a_ring() {
    // As many settings as a manifest may have.
    let settings: String = (0..16).map(|n| format!("OPTION_{n}: value, ")).collect();
    let link = |n| format!("  env-{n}: {{<<: *all, after: env-{}}}\n", n + 1);
    let chain = format!(
        "x-all: &all {{follow: '*', settings: {{'a:b': {{{settings}}}}}}}\nenvironments:\n{}",
        (1..2_000).map(link).collect::<String>()
    );
    assert_eq!(manifest(&format!("{chain}  env-2000:")).unwrap().entries.len(), 2_000);
    let ring = manifest(&format!("{chain}  env-2000: {{after: env-1}}"));
    assert_refused(ring, 3, "env-8 -> ... -> env-1)");
}
