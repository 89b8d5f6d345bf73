//! How scheduled work stands back during a wave. A wave lasts longer the more environments it has, so
//! work that read every record all the while would make it cost the square of its size.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};

use super::job::is_its_turn;
use crate::{
    aws::{Objects, Result},
    controller::{context::Controller, faults::standing},
    model::{
        App, AppRecord, CROWD, EnvName, Key, Label, Manifest, ROOT, Reported, RunRecord, Version,
        VersionRecord,
    },
};

/// How long before the end of the last resync a change may have escaped it: an invocation's five
/// minutes, and the lag of Beanstalk's events.
const OVERLAP: SignedDuration = SignedDuration::from_mins(10);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Wave {
    /// A reconcile of the whole application is still sending it, and ends with every environment.
    Wide,
    /// Many environments wait for a turn.
    Long,
}

/// The wave that scheduled work stands back for. If that cannot be told, there is none.
pub async fn under_way(cx: &Controller, app: &App) -> Option<Wave> {
    let counters = cx.ledger.counters(app).await.ok().filter(|counters| counters.taking > 0)?;
    if counters.is_crowded()
        && cx.ledger.get::<AppRecord>(ROOT, app).await.ok()?.value.pending.is_some()
    {
        return Some(Wave::Wide);
    }
    let waiting = cx.ledger.next_in_turn(app, None, CROWD + 1).await.ok()?;
    (waiting.len() > CROWD).then_some(Wave::Long)
}

/// The names that a resync must cover in a long wave, or `None` if it must cover them all.
pub async fn to_resync(
    cx: &Controller,
    app: &App,
    now: Timestamp,
    (objects, versions): (&Objects, &[Version]),
) -> Result<Option<BTreeSet<EnvName>>> {
    let last = cx.ledger.get::<RunRecord>(ROOT, "resync").await?.value;
    let record = cx.ledger.get::<AppRecord>(ROOT, app).await?.value;
    let (since, is_due) = (last.at - OVERLAP, |name: &str| is_its_turn(app, name, now));
    // What failed may be mended with no trace, as a right is.
    if last.error.is_some()
        || record.reported != Reported::default()
        || !standing(cx, app).await?.is_empty()
        || record.saved.etags.keys().any(|name| is_due(name))
        || has_new_files(app, objects, since)
        || has_other_versions(cx, app, versions, since).await?
    {
        return Ok(None);
    }
    let loaded = cx.files.manifest_in_force(app).await?;
    let Some(Manifest { entries, .. }) = loaded.valid() else { return Ok(None) };
    let mut names = cx.beanstalk.with_events(app, since).await?;
    names.extend(entries.keys().filter(|name| is_due(name)).cloned());
    // An alarm starts a soak again, and Beanstalk has no event for it.
    let sources = entries.values().flat_map(|it| it.after.iter().chain(it.source.promoted_from()));
    let has_alarms =
        |name: &&EnvName| entries.get(*name).is_some_and(|it| !it.health.alarms.is_empty());
    names.extend(sources.filter(has_alarms).cloned());
    Ok(Some(names))
}

fn has_new_files(app: &App, objects: &Objects, since: Timestamp) -> bool {
    let new = objects.values().flatten().filter(|object| object.time >= since);
    new.filter_map(|object| Key::parse(&object.key))
        .any(|key| matches!(key, Key::Manifest(of) | Key::Template(of) if of == *app))
}

/// Whether anyone has created a version, or one of ours has changed or gone.
async fn has_other_versions(
    cx: &Controller,
    app: &App,
    versions: &[Version],
    since: Timestamp,
) -> Result<bool> {
    let listed = BTreeSet::from_iter(versions.iter().map(|version| &version.label));
    let records = cx.ledger.all::<_, VersionRecord>(app, Label::known).await?;
    Ok(versions.iter().any(|version| version.created >= since)
        || records.iter().any(|(label, record)| {
            record.written >= since || (record.value.is_registered() && !listed.contains(label))
        }))
}
