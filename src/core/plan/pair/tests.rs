//! A row or more for each state of a pair.

use crate::{model::*, plan::fixture::*};

#[test]
fn a_pair_changes_by_way_of_its_idle_side() {
    const PAIR: &str = "environments: {shop-prod: {pair: [shop-blue, shop-green], cname_prefix: shop-blue, version: v2}}";
    /// Blue is live, both run `v1`, and the pair is pinned to `v2`.
    fn pair(s: &mut Situation) {
        s.add("shop-blue");
        s.add("shop-green");
        s.manifest(PAIR);
    }
    fn green(s: &mut Situation) -> &mut Environment {
        s.envs.get_mut("shop-green").unwrap()
    }
    fn prepared(s: &mut Situation) {
        pair(s);
        (green(s).label, s.record_of("shop-green").versions.running) =
            (Some(label("v2")), Some(label("v2")));
    }
    fn swapped(s: &mut Situation) {
        prepared(s);
        s.settle();
        green(s).cname = s.envs.get_mut("shop-blue").unwrap().cname.take();
    }
    #[rustfmt::skip]
    let cases: &[(_, Given, _)] = &[
        ("a new version", pair, "deploy v2 to shop-green, IdleNotReady"),
        ("the idle side has proven it", prepared, "swap to shop-green"),
        ("it has only just arrived there", |s| { prepared(s); s.record_of("shop-green").versions.since = minute(-1) }, "Watching"),
        ("the idle side has just turned Red", |s| { prepared(s); s.red_for("shop-green", 0) }, "Watching"),
        ("the idle side stays Red", |s| { prepared(s); s.red_for("shop-green", 5) }, "IdleUnhealthy"),
        ("the swap is under way", |s| { prepared(s); s.settle() }, ""),
        ("the swap has landed", swapped, "Watching, Idle"),
        ("the new live side turns Red", |s| { swapped(s); s.red_for("shop-green", 0) }, "Watching, Idle"),
        ("it stays Red", |s| { swapped(s); s.settle(); s.red_for("shop-green", 5) }, "swap to shop-blue"),
        ("both sides are Red", |s| { swapped(s); s.settle(); s.red_for("shop-green", 5); s.red_for("shop-blue", 5) }, "VersionFailed, Idle"),
        ("a new version, while the old side drains", |s| { swapped(s); s.settle(); s.entry_record().pair.rollout = Rollout::default(); s.manifest(&PAIR.replace("v2", "v3")) }, "IdleNotReady, Draining"),
        ("a hold goes by way of the idle side too", |s| { pair(s); s.hold("v3") }, "deploy v3 to shop-green, Held, IdleNotReady"),
        ("a freeze keeps a swap back", |s| { prepared(s); s.app.freeze = Some(Freeze { until: None }) }, "Frozen"),
        ("and not a swap back", |s| { swapped(s); s.settle(); s.app.freeze = Some(Freeze { until: None }); s.red_for("shop-green", 5) }, "swap to shop-blue"),
        ("a suspension keeps both back", |s| { prepared(s); s.app.suspended = true }, "Suspended"),
        ("neither holds the prefix", |s| { pair(s); s.envs.values_mut().for_each(|env| env.cname = None) }, "NoLiveSide"),
    ];
    check(cases, outline);
}
