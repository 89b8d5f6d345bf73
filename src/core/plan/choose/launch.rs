//! Whether a missing environment is to be launched. `create` is honoured once.

use super::{branch, goal::note_supply};
use crate::{
    model::{Alert, Change, DesiredVersion, Digest, HeldSettings, Source, Status, topic},
    plan::{
        converge::{Gated, Launching, compose_launch},
        entry::EntryPlanner,
        env::EnvPlanner,
        gates::{self, Brings, Step},
        input::Result,
        messages::refusal,
        settings::{DesiredSettings, changes, desired_settings},
        wait::Wait,
    },
};

/// The launch of a missing environment, with the gates that keep it back, if there is to be one.
pub fn admit_launch(
    entry: &EntryPlanner,
    side: &mut EnvPlanner,
    version: Option<&DesiredVersion>,
    prefix: Option<&str>,
) -> Result<Option<Gated<Launching>>> {
    let identity = &side.record.identity;
    if identity.launched || !entry.entry.create {
        let is_known = identity.launched || identity.id.is_some();
        return Ok(stop(side, if is_known { Wait::Terminated } else { Wait::NoEnvironment }, None));
    }
    if side.cx.env.is_some_and(|env| env.status != Status::Terminated) {
        return Ok(stop(side, Wait::Busy, None));
    }
    let desired = match desired_settings(entry.input, entry.entry)? {
        Ok(desired) => desired,
        Err(error) => return Ok(stop(side, Wait::BrokenFile { error: error.to_string() }, None)),
    };
    let Some(desired) = held(entry, desired)? else {
        return Ok(stop(side, Wait::HeldSettingsDue, None));
    };
    let contents = changes(side.cx, entry.entry, &Default::default(), &desired.layers);
    let brings = Brings { contents: &contents, ..Brings::default() };
    if let Some(wait) =
        gates::shut(entry, side, Step::Launch, brings, &[])?.pop_if(|it| it.is_stop())
    {
        return Ok(stop(side, wait, None));
    }
    let platform = match &entry.upkeep.platform {
        Some(platform) if entry.manages_branch() => Some(platform.arn.clone()),
        _ if let Some(last) = branch::of_last_release(entry) => Some(last),
        _ => match branch::of_launch(side.cx)? {
            Ok(platform) => platform,
            Err(wait) => return Ok(stop(side, wait, None)),
        },
    };
    let (call, update) = match compose_launch(side.cx, &desired, version, prefix, platform) {
        Ok(launch) => launch,
        Err(wait) => {
            let files = desired.layers.values().map(|layer| layer.revision.as_str());
            let files = entry.input.app.salt.digest(files.chain([desired.digest.as_ref()]));
            return Ok(stop(side, wait, Some(files)));
        }
    };
    if let Some(failure) = side.record.settings.failure_of(&update.before) {
        return Ok(stop(side, Wait::of_failure(failure), None));
    }
    side.record.settings.forget_failures(|failure| failure.is_refusal);
    side.record.reported.forget(|topic| topic == topic::LAUNCH);
    // Its first version cannot be registered until the application is there.
    if !entry.input.application_exists()? {
        let shut = gates::shut(entry, side, Step::Launch, Brings::default(), &[])?;
        return Ok(Some(Gated { what: Launching::Application, shut }));
    }
    match version {
        Some(version) => _ = note_supply(side, &version.label)?,
        None if matches!(entry.entry.source, Source::Unmanaged) => {}
        None => return Ok(None),
    }
    let shut = gates::shut(entry, side, Step::Launch, Brings { version, ..brings }, &[])?;
    side.out.values = Some(desired.values());
    let change = Change::Launch { version: version.cloned(), update };
    Ok(Some(Gated { what: Launching::Environment(call.into(), change.into()), shut }))
}

/// The settings of the `files`, or in their place any others that a hold names, if those are at hand.
/// The platform, the tier and the tags always come from the files.
fn held<'a>(
    entry: &EntryPlanner<'a>,
    files: DesiredSettings<'a>,
) -> Result<Option<DesiredSettings<'a>>> {
    let id = match entry.record.hold.as_ref().map(|hold| &hold.settings) {
        Some(HeldSettings::Saved(id)) if *id != files.digest => id,
        _ => return Ok(Some(files)),
    };
    let Ok(values) = entry.input.values(id)? else { return Ok(None) };
    let saved = DesiredSettings::of_values(values, entry.entry);
    Ok(Some(DesiredSettings { templates: files.templates, ignored: files.ignored, ..saved }))
}

/// Notes why there is no launch. `files` is a digest of the files, if they are at fault.
fn stop<T>(side: &mut EnvPlanner, wait: Wait, files: Option<Digest>) -> Option<T> {
    // A broken file and a refused launch have notices of their own.
    let is_told = matches!(wait, Wait::BrokenFile { .. }) || side.record.settings.failure.is_some();
    let alert = if is_told { None } else { refusal(Some(&wait)) };
    let alert = alert.map(|alert| Alert::new(alert.notice, files));
    side.out.notices.extend(side.record.reported.news(topic::LAUNCH, alert));
    side.out.waits.push(wait);
    None
}
