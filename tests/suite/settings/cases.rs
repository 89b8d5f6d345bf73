//! The model-labelled cases of what was sent and what came back, through the planner.

use std::collections::BTreeMap;

use beanpole::model::{
    notice::Kind,
    option::{OptionKey, Value},
    template::Tier,
};
use serde::Deserialize;

use super::planner::Planner;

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
    same: bool,
}

struct Outcome {
    id: String,
    same: bool,
    updates: usize,
    reported: bool,
}

/// Beanstalk describes `returned` before and after any update, under `drift: repair`.
fn run(case: Case) -> Outcome {
    let key = OptionKey::new(&case.namespace, case.resource.as_deref(), &case.option);
    let others = case.context.iter().filter(|(name, _)| !name.starts_with("fact:"));
    let option = |(name, value): (&String, &String)| {
        let (namespace, name) = name.rsplit_once(':').unwrap();
        (OptionKey::new(namespace, None, name), Value::new(value))
    };
    let mut planner = Planner::new(others.map(option).collect());
    planner.env.tier = if case.tier == "Worker" { Tier::Worker } else { Tier::Web };
    planner.env.cname = case.context.get("fact:CNAME").cloned();
    planner.describe(&key, case.returned.as_deref());
    for (fact, value) in &case.context {
        if let Some(sibling) = fact.strip_prefix("fact:Sibling/") {
            planner
                .describe(&OptionKey::new(&key.namespace, Some(sibling), &key.name), Some(value));
        }
    }
    let mut updates_for = |value: &str| {
        planner.template.insert(key.clone(), Some(Value::new(value)));
        let is_request = |changes: &_| assert!(*changes == only(&key, value), "{}", case.id);
        (0..6).filter_map(|_| planner.pass()).inspect(is_request).count()
    };
    if let Some(earlier) = case.context.get("fact:LastApplied") {
        updates_for(earlier);
    }
    let updates = updates_for(&case.submitted);
    let is_report = |kind| matches!(kind, Kind::SettingsDiffer | Kind::ChangeRefused);
    let reported = planner.notices.iter().any(|notice| is_report(notice.event));
    Outcome { id: case.id, same: case.same, updates, reported }
}

fn only(key: &OptionKey, value: &str) -> BTreeMap<OptionKey, Option<Value>> {
    BTreeMap::from([(key.clone(), Some(Value::new(value)))])
}

fn cases_where(check: fn(&Outcome) -> bool) -> Vec<String> {
    let cases: Vec<Case> =
        serde_json::from_str(include_str!("../../fixtures/setting-cases.json")).unwrap();
    cases.into_iter().map(run).filter(check).map(|outcome| outcome.id).collect()
}

#[test]
fn no_case_loops() {
    assert_eq!(cases_where(|case| case.updates > 1), [""; 0]);
}

#[test]
fn every_real_change_is_sent_unless_it_cannot_be() {
    assert_eq!(
        cases_where(|case| !case.same && case.updates == 0),
        ["near-db-version", "stuck-lb-type"]
    );
}

#[test]
fn what_can_never_be_met_is_reported() {
    assert_eq!(cases_where(|case| case.id.starts_with("stuck-") && !case.reported), [""; 0]);
}

#[test]
fn one_false_difference_in_40_costs_an_update() {
    assert_eq!(cases_where(|case| case.same).len(), 40);
    assert_eq!(cases_where(|case| case.same && case.updates > 0), ["same-sg-name-vs-id"]);
}
