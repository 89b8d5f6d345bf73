//! `stacks`, `groups` and `checks`.

use super::*;

const STAGING: &str = "stacks: {staging: {bucket: b-1, account: 012345678901, region: eu-west-1}}";

#[test]
fn a_source_in_another_stack_is_no_entry_of_this_one() {
    let entries = "{shop-test: {}, shop-prod: {promote: [staging/shop-prod, SHOP-test], soak: 1h}}";
    let read = manifest(&format!("{STAGING}\nenvironments: {entries}")).unwrap();
    let prod = &read.entries["shop-prod"];
    assert_eq!(prod.source.rule(), "promote staging/shop-prod, shop-test");
    assert_eq!(prod.after.as_deref(), Some("shop-test"));
    let remotes = Vec::from_iter(read.remotes().into_values());
    assert_eq!(
        (&*remotes[0].entry, &*remotes[0].stack.account, remotes.len()),
        ("shop-prod", "012345678901", 1)
    );
}

#[test]
fn mistakes_in_stacks_and_checks_name_their_fix() {
    let entry = |keys: &str| format!("{STAGING}\nenvironments: {{shop: {{{keys}}}}}");
    for (text, line, cause) in [
        (entry("promote: stagin/shop, soak: 0s"), 2, "did you mean `staging`?"),
        (entry("promote: staging/a/b, soak: 0s"), 2, "must be STACK/ENTRY"),
        (entry("promote: [staging/shop, staging/shop], soak: 0s"), 2, "names an entry twice"),
        (entry("after: staging/shop"), 2, "an environment's name"),
        (STAGING.replace("b-1", "'arn:aws:s3:::b-1'"), 1, "and no ARN"),
        (STAGING.replace("012345678901", "0123-4567-8901"), 1, "12 digits"),
        (STAGING.replace("eu-west-1", "example.com"), 1, "such as eu-west-1"),
        (STAGING.replace(", region: eu-west-1", ""), 1, "needs `region`"),
        (entry("checks: [smoke, {name: smoke}]"), 2, "names a check twice"),
        (entry("checks: [smoke test]"), 2, "such as smoke"),
        (entry("checks: {timeout: 1h}"), 2, "needs a `name`"),
        (entry("checks: [{name: smoke, timeout: 0s}]"), 2, "1m or longer"),
        (entry("checks: [a, b, c, d, e, f]"), 2, "at most 5"),
    ] {
        assert_refused(manifest(&text), line, cause);
    }
}

#[test]
fn members_that_could_part_or_never_start_are_refused() {
    let group = |members: &str, work: &str, web: &str, rest: &str| {
        manifest(&format!(
            "groups: {{production: [{members}]}}
environments:
  work: {{{work}}}
  site: {{{web}}}
  test: {{{rest}}}
  demo: {{}}"
        ))
    };
    let soak = |time: &str| format!("promote: test, soak: {time}");
    let both = |work: &str, web: &str, rest: &str| group("work, site", work, web, rest);
    for (read, line, cause) in [
        (both("follow: 'v*'", "follow: '*'", ""), 4, "the same `follow`, `version` or `promote`"),
        (both("version: v1", "", ""), 4, "could want different versions"),
        (both(&soak("1h"), &soak("2h"), ""), 4, "the same `soak`"),
        (both(&soak("1h"), &soak("1h, approval: manual"), ""), 4, "the same `approval`"),
        (both("rollback: false", "", ""), 4, "the same `rollback`"),
        (both("", "after: work", ""), 1, "wait for each other"),
        (both("after: test", "", "promote: site, soak: 0s"), 1, "wait for each other"),
        (group("work", "", "", ""), 1, "from 2 to 10 entries"),
        (group("work, work", "", "", ""), 1, "already in the group"),
        (group("work, sitee", "", "", ""), 1, "did you mean `site`?"),
        (
            manifest("groups: {work: [work, site]}\nenvironments: {work: {}, site: {}}"),
            1,
            "another name",
        ),
    ] {
        assert_refused(read, line, cause);
    }
    let sources =
        ["promote: [test, demo], soak: 1h", "promote: [demo, test], soak: 60m, approval: always"];
    let read = both(sources[0], sources[1], "").unwrap();
    assert_eq!(read.groups["production"].after(&read.groups["production"].members[0]).len(), 1);
}
