//! Whatever Beanstalk does to a value, one request causes at most one update, under `drift: repair`.

use beanpole::model::option::{OptionKey, Value};
use proptest::{collection::vec, option, prelude::*, sample::select};

use super::{planner::Planner, *};

/// One option of most kinds, and one that no rule knows.
const OPTIONS: [(&str, &str); 9] = [
    (VARIABLES, "A"),
    (ASG, "Cooldown"),
    (LAUNCH, "SecurityGroups"),
    (LAUNCH, "SSHSourceRestriction"),
    (ENVIRONMENT, "ServiceRole"),
    (VPC, "Subnets"),
    (DATABASE, "DBPassword"),
    ("aws:elasticbeanstalk:healthreporting:system", "ConfigDocument"),
    ("aws:unknown", "Option"),
];

fn key(at: usize) -> OptionKey {
    OptionKey::new(OPTIONS[at].0, None, OPTIONS[at].1)
}

/// Some values for each option, or none.
fn values() -> impl Strategy<Value = Vec<Option<String>>> {
    let known =
        select(&["", "1", "01", "sg-1", "sg-1,sg-2", "sg-2, sg-1", "****", "{}", "null"][..]);
    vec(option::of(prop_oneof![3 => known.prop_map(String::from), 1 => ".{0,6}"]), OPTIONS.len())
}

fn describe_all(planner: &mut Planner, values: &[Option<String>]) {
    values.iter().enumerate().for_each(|(at, value)| planner.describe(&key(at), value.as_deref()));
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 128, failure_persistence: None, ..Default::default() })]

    /// After each update Beanstalk describes anything at all, for the options not sent too.
    #[test]
    fn any_echo_of_any_request(held in values(), steps in vec((values(), values()), 1..4)) {
        let mut planner = Planner::new(Default::default());
        describe_all(&mut planner, &held);
        for (request, echo) in steps {
            let request = request.iter().enumerate().filter_map(|(at, value)| Some((at, value.as_ref()?)));
            let request = request.map(|(at, value)| (key(at), Some(Value::new(value)))).collect();
            let before = std::mem::replace(&mut planner.template, request);
            let first = planner.pass();
            let variable = planner.template.get(&key(0)).filter(|new| before.get(&key(0)) != Some(new));
            if variable.is_some_and(|new| new.as_ref() != planner.held.get(&key(0))) {
                prop_assert_eq!(first.as_ref().and_then(|changes| changes.get(&key(0))), variable);
            }
            if first.is_some() {
                describe_all(&mut planner, &echo);
            }
            prop_assert_eq!((0..4).find_map(|_| planner.pass()), None);
        }
    }

    /// Beanstalk describes the value differently each time that it is asked.
    #[test]
    fn an_echo_that_never_settles(echoes in vec("echo.{0,4}", 8)) {
        let (mut planner, unknown) = (Planner::new(Default::default()), key(8));
        planner.template.insert(unknown.clone(), Some(Value::new("request")));
        prop_assert!(planner.pass().is_some());
        for echo in echoes {
            planner.describe(&unknown, Some(&echo));
            prop_assert_eq!(planner.pass(), None);
        }
    }
}
