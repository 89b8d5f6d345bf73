//! The classic load balancer's default listener, which has two names.

use beanpole::model::option::{OptionKey, Value};

use super::{planner::Planner, *};

const BARE: &str = "aws:elb:listener";
const PORT_80: &str = "aws:elb:listener:80";

fn port<'a>(namespace: &'a str, value: &'a str) -> Row<'a> {
    (namespace, "InstancePort", value)
}

#[tokio::test(start_paused = true)]
async fn the_default_listener_is_compared_repaired_and_removed_under_either_name() {
    let world = bound(&[port(PORT_80, "81")], &[port(BARE, "81")], "drift: repair").await;
    assert!(world.writes().is_empty());
    change_template(&world, &[port(BARE, "82")]).await;
    change_outside(&world, port(PORT_80, "83")).await;
    assert_eq!(world.env(PROD).option(PORT_80, "InstancePort"), Some("82"));
    change_template(&world, &[port(PORT_80, "82")]).await;
    change_template(&world, &[port(BARE, "82")]).await;
    change_template(&world, &[]).await;
    assert_eq!(sent(&world), ["InstancePort", "InstancePort", "-InstancePort"]);
    assert!(world.said("Settings Differ").is_empty());
    world.assert_at_rest().await;
}

#[tokio::test(start_paused = true)]
async fn the_later_layer_wins_whichever_name_it_uses() {
    for (earlier, later) in [(BARE, PORT_80), (PORT_80, BARE)] {
        let keys = format!("drift: repair, settings: {}", block(&[port(later, "82")]));
        let world = bound(&[], &[port(earlier, "81")], &keys).await;
        assert_eq!(sent(&world), ["InstancePort"]);
        assert_eq!(world.env(PROD).option(PORT_80, "InstancePort"), Some("82"));
        world.assert_at_rest().await;
    }
}

/// Release 0.1.0 never found the listener's value, and recorded that Beanstalk had not kept it.
#[test]
fn finding_a_listener_that_was_reported_as_not_kept_sends_and_announces_nothing() {
    let key = |namespace| OptionKey::new(namespace, None, "InstancePort");
    let mut planner = Planner::new(Default::default());
    planner.template.insert(key(BARE), Some(Value::new("81")));
    assert_eq!((0..3).filter_map(|_| planner.pass()).count(), 1);
    planner.notices.clear();
    planner.describe(&key(PORT_80), Some("81"));
    assert_eq!((planner.pass(), planner.notices.len()), (None, 0));
    planner.describe(&key(PORT_80), Some("82"));
    assert!(planner.pass().is_some(), "drift is now seen");
}
