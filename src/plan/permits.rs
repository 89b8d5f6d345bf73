//! The gates that a team sets on an entry: its approval, a freeze, and its windows. They hold back
//! every change but a rollback, and an operator's hold passes them.

use super::{
    input::{PlanInput, Result, UpkeepGoal},
    settings::desired_settings,
    wait::Wait,
};
use crate::model::{Approval, Entry, EntryRecord, Freeze, Opening, opening};

/// The gates that are shut. An approval that no longer covers the desired state is dropped.
pub fn shut(
    input: &PlanInput,
    entry: &Entry,
    record: &mut EntryRecord,
    upkeep: &UpkeepGoal,
) -> Result<Vec<Wait>> {
    if record.is_held() || input.broken.is_some() {
        return Ok(Vec::new());
    }
    let gates =
        [approval(input, entry, record, upkeep)?, freeze(input, record), window(input, entry)];
    Ok(gates.into_iter().flatten().collect())
}

fn approval(
    input: &PlanInput,
    entry: &Entry,
    record: &mut EntryRecord,
    upkeep: &UpkeepGoal,
) -> Result<Option<Wait>> {
    if entry.approval != Approval::Always {
        record.approved_change = None;
        return Ok(None);
    }
    let Ok(settings) = desired_settings(input, entry)? else {
        return Ok(Some(Wait::Unapproved { change: None }));
    };
    let label = record.desired.as_ref().map_or("", |desired| &desired.label);
    let ignored = Vec::from_iter(settings.ignored.keys().map(ToString::to_string)).join("\n");
    let platform = upkeep.platform.as_ref().map_or("", |platform| platform.arn.as_str());
    let rotated = record.rotations.as_ref().map(|it| it.last.to_string()).unwrap_or_default();
    let change = input
        .app
        .salt
        .digest([label, settings.digest.as_ref(), &ignored, platform, &rotated])
        .as_ref()
        .to_owned();
    record.approved_change.take_if(|approved| *approved != change);
    Ok(record.approved_change.is_none().then_some(Wait::Unapproved { change: Some(change) }))
}

fn freeze(input: &PlanInput, record: &EntryRecord) -> Option<Wait> {
    let freeze = Freeze::longest([input.app.freeze, record.freeze])?;
    (input.now < freeze.end()).then_some(Wait::Frozen { until: freeze.until })
}

fn window(input: &PlanInput, entry: &Entry) -> Option<Wait> {
    match opening(&entry.windows, input.now) {
        Opening::Now => None,
        Opening::At(time) => Some(Wait::Window { until: Some(time) }),
        Opening::OutOfSight => Some(Wait::Window { until: None }),
    }
}
