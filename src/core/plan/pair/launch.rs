//! Launching a pair's missing sides.

use super::mirror;
use crate::{
    model::{DesiredVersion, options, printable},
    plan::{entry::EntryPlanner, env::EnvPlanner, input::Result, wait::Wait},
};

/// Launches the side that takes the prefix. The other follows once that one is live.
pub fn of_live<'a>(
    pair: &mut EntryPlanner,
    [blue, green]: [&mut EnvPlanner<'a>; 2],
) -> Result<Option<Wait>> {
    let prefix = pair.entry.cname_prefix.as_deref().unwrap_or_default();
    if blue.record.rollout.is_in_flight() || green.record.rollout.is_in_flight() {
        return Ok(None);
    }
    let wait = |no_launch| Ok(Some(Wait::NoLiveSide { prefix: prefix.into(), no_launch }));
    let may_launch = |side: &EnvPlanner| {
        side.is_missing() && pair.entry.create && !side.record.identity.launched
    };
    let (side, other) = match (blue.is_missing(), green.is_missing()) {
        (true, true) => (blue, green),
        _ if may_launch(blue) => (blue, green),
        _ if may_launch(green) => (green, blue),
        _ => return wait(None),
    };
    // The launch would make the other side the idle one, which takes every change untried.
    let was_live = pair.record.pair.live.as_ref() == Some(side.cx.name);
    if let Some(held) = other.cx.living().and_then(|env| env.prefix()).filter(|_| !was_live) {
        let (name, held) = (other.cx.name, printable(&held));
        return wait(Some(format!("{name} may have users: write `cname_prefix: {held}`")));
    }
    if options::is_generated(prefix) && may_launch(side) {
        return wait(Some("Beanstalk generated that name: choose another".into()));
    }
    pair.launch(side, pair.record.version_to_run().as_ref(), Some(prefix))?;
    Ok(None)
}

/// Launches an idle side that is missing, on the new version or else on the live one.
pub fn of_idle(
    pair: &mut EntryPlanner,
    live: &EnvPlanner,
    idle: &mut EnvPlanner,
    version: Option<DesiredVersion>,
) -> Result<()> {
    if !idle.is_missing() {
        return Ok(());
    }
    let sound = if live.record.is_on_bad() { None } else { mirror(live) };
    pair.launch(idle, version.or(sound).as_ref(), None)
}
