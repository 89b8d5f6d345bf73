//! The model-labelled cases of what was sent to Beanstalk and what came back.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::*;

#[derive(Deserialize)]
struct Case {
    id: String,
    namespace: String,
    option: String,
    resource: Option<String>,
    submitted: String,
    returned: Option<String>,
    tier: String,
    context: BTreeMap<String, String>,
}

struct Verdict {
    id: String,
    same: bool,
    left_out: bool,
    hidden: bool,
}

fn judge(case: Case) -> Verdict {
    let option = OptionKey::new(&case.namespace, case.resource.as_deref(), &case.option);
    let others = case.context.iter().filter(|(name, _)| !name.starts_with("fact:"));
    let context = Context {
        tier: if case.tier == "Worker" { Tier::Worker } else { Tier::Web },
        cname: case.context.get("fact:CNAME").map(String::as_str),
        options: &others.map(|(name, value)| (key(name), Value::new(value))).collect(),
    };
    let last = case.context.get("fact:LastApplied");
    let asked = last.map(|last| groups(&option, &Value::new(last))).unwrap_or_default();
    let asked_before = |group: &str| asked.iter().any(|asked| asked == group);
    let held = case.returned.map(Value::new);
    Verdict {
        id: case.id,
        same: same(&option, &Value::new(case.submitted), held.as_ref(), &context, &asked_before),
        left_out: left_out(&option, &context).is_some(),
        hidden: hidden(&option, held.as_ref()),
    }
}

/// The ids of the cases in a family that fail a check.
fn failing(family: &str, check: fn(&Verdict) -> bool) -> Vec<String> {
    let json = include_str!("../../../../../tests/fixtures/setting-cases.json");
    let mut cases: Vec<Case> = serde_json::from_str(json).unwrap();
    cases.retain(|case| case.id.starts_with(family));
    assert!(!cases.is_empty());
    cases.into_iter().map(judge).filter(|case| !check(case)).map(|case| case.id).collect()
}

const NONE: [&str; 0] = [];

#[test]
fn no_real_change_is_missed() {
    assert_eq!(failing("near-", |case| !case.same && !case.left_out), NONE);
    assert_eq!(failing("stuck-", |case| !case.same), NONE);
}

#[test]
fn options_that_do_not_apply_are_left_out() {
    assert_eq!(failing("ignored-", |case| case.left_out), NONE);
}

#[test]
fn masked_values_are_hidden() {
    assert_eq!(failing("blind-", |case| case.hidden && !case.same && !case.left_out), NONE);
}

#[test]
fn other_spellings_need_no_update_unless_only_ec2_could_tell() {
    assert_eq!(failing("same-", |case| case.same || case.left_out), ["same-sg-name-vs-id"]);
}
