//! Tables for when a part is proven, and for how long that stands.

use super::{Claim, proven, standing};
use crate::{model::*, plan::fixture::*};
use jiff::SignedDuration;

#[test]
fn a_part_is_proven_by_running_well_for_its_soak() {
    #[rustfmt::skip]
    let cases: &[(_, Given, _)] = &[
        ("it has run for the soak", |s| s.runs("shop-prod", "v2", -10), "proven"),
        ("not for that long", |s| s.runs("shop-prod", "v2", -9), "Soaking"),
        ("it runs another", |_| {}, "Unproven"),
        ("it has been healthy for less", |s| { s.runs("shop-prod", "v2", -10); s.record().health.healthy_since = Some(minute(-1)) }, "Soaking"),
        ("it is Red", |s| { s.runs("shop-prod", "v2", -10); s.red_for("shop-prod", 0) }, "Unproven"),
        ("it is being watched", |s| s.watching(1), "Unproven"),
        ("its instances are mixed", |s| { s.runs("shop-prod", "v2", -10); s.record().versions.mixed.insert(label("v1")); }, "Unproven"),
        ("it has been rolled back by hand", |s| { s.runs("shop-prod", "v2", -10); s.find("shop-prod", "v2", Finding::Withdrawn) }, "Unproven"),
        ("the environment is gone", |s| { s.runs("shop-prod", "v2", -10); s.envs.clear() }, "Unproven"),
    ];
    check(cases, |s| {
        let soak = SignedDuration::from_mins(10);
        let wait = proven(&s.input(), &prod(), Claim::Version(&label("v2")), soak).unwrap();
        wait.map_or("proven".into(), |wait| variant(&wait))
    });
}

#[test]
fn a_proof_stands_until_its_source_turns_against_it() {
    #[rustfmt::skip]
    let cases: &[(_, Given, _)] = &[
        ("the source still runs it", |s| s.runs("shop-prod", "v2", -10), "Stands"),
        ("it has moved on", |s| s.runs("shop-prod", "v3", -1), "Stands"),
        ("it has moved on, and is Red", |s| { s.runs("shop-prod", "v3", -9); s.red_for("shop-prod", 5) }, "Stands"),
        ("it has just turned Red", |s| { s.runs("shop-prod", "v2", -10); s.red_for("shop-prod", 0) }, "Suspended"),
        ("it has stayed Red", |s| { s.runs("shop-prod", "v2", -10); s.red_for("shop-prod", 5); s.record().health.count(minute(0), true) }, "Withdrawn"),
        ("it has gone back to an older one", |_| {}, "Withdrawn"),
        ("it failed there, and a newer one runs", |s| { s.runs("shop-prod", "v3", -1); s.find("shop-prod", "v2", Finding::Failed) }, "Withdrawn"),
        ("it was rolled back by hand, and a newer one runs", |s| { s.runs("shop-prod", "v3", -1); s.find("shop-prod", "v2", Finding::Withdrawn) }, "Withdrawn"),
    ];
    check(cases, |s| variant(&standing(&s.input(), &prod(), &Part::Version(label("v2"))).unwrap()));
}
