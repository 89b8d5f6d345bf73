//! Launching a pair's missing sides, and what a launch leaves out.

use super::mirror;
use crate::{
    model::{
        DesiredVersion, OptionKey, Options, VARIABLES,
        options::{self, Context},
        printable,
    },
    plan::{entry::EntryPlanner, env::EnvPlanner, input::Result, settings::adoptable, wait::Wait},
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
    let refuse = |why| Ok(Some(Wait::NoLaunchWithPrefix { prefix: prefix.into(), why }));
    let may_launch = |side: &EnvPlanner| {
        side.is_missing() && pair.entry.create && !side.record.identity.launched
    };
    let (side, other) = match (blue.is_missing(), green.is_missing()) {
        (true, true) => (blue, green),
        _ if may_launch(blue) => (blue, green),
        _ if may_launch(green) => (green, blue),
        _ => return Ok(Some(Wait::NoLiveSide { prefix: prefix.into() })),
    };
    // The launch would make the other side the idle one, which takes every change untried.
    let was_live = pair.record.pair.live.as_ref() == Some(side.cx.name);
    if let Some(held) = other.cx.living().and_then(|env| env.prefix()).filter(|_| !was_live) {
        let (name, held) = (other.cx.name, printable(&held));
        return refuse(format!("{name} may have users: write `cname_prefix: {held}`"));
    }
    if options::is_generated(prefix) && may_launch(side) {
        return refuse("Beanstalk generated that name: choose another".into());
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

/// Keeps users from a side that was launched without values that they have. A launch has only the
/// options in the files, and `import` leaves secrets out of those. A rollback waits too, since it would
/// not bring back what users had.
pub fn left_out(live: &EnvPlanner, idle: &EnvPlanner) -> Result<Option<Wait>> {
    let (Some(from), Some(to), true) = (live.cx.env, idle.cx.env, idle.record.identity.is_new_side)
    else {
        return Ok(None);
    };
    let side = idle.cx.name.clone();
    let Some((theirs, held)) = live.cx.held_if_known()?.zip(idle.cx.held_if_known()?) else {
        return Ok(Some(Wait::IdleNotReady { side }));
    };
    let context = Context::of(to, &held);
    // A variable has no default, so any value of one is somebody's choice.
    let has = |options: &Options, key: &OptionKey| match &*key.namespace {
        VARIABLES => options.contains_key(key),
        _ => options::same(key, &theirs[key], options.get(key), &context, &|_| true),
    };
    let is_managed = |key: &OptionKey| {
        [live, idle].iter().any(|it| it.record.settings.applied.contains_key(key))
            || idle.cx.entry.is_some_and(|entry| entry.settings.contains_key(key))
    };
    let mut lacking =
        Vec::from_iter(adoptable(from, &theirs, true, live.cx.now).values.into_keys());
    lacking.retain(|key| {
        let is_its_own = options::is_particular(key) || *key == OptionKey::description();
        !is_managed(key) && !is_its_own && !has(&held, key)
    });
    if lacking.iter().any(|key| key.namespace != VARIABLES) {
        let defaults = live.cx.input.defaults(live.cx.name)?;
        lacking.retain(|key| key.namespace == VARIABLES || !has(defaults, key));
    }
    let options = Vec::from_iter(lacking.iter().map(ToString::to_string));
    Ok((!options.is_empty()).then_some(Wait::NewSideLacks { side, options }))
}
