//! `Still Waiting`: a daily reminder of what a hold, a suspension or an approval keeps back.

use jiff::SignedDuration;

use super::{choose::is_approval_asked, entry::EntryPlanner, queued::Queued, summary::stops};
use crate::model::{Kind, Notice, StopKind};

const DAY: SignedDuration = SignedDuration::from_hours(24);
const TOPIC: &str = "still waiting";

/// Reminds a person, if another whole day has passed under such a stop. `queued` is known only to a survey.
pub fn remind(entry: &mut EntryPlanner, queued: &Queued) {
    let EntryPlanner { input, name, record, out, .. } = entry;
    let manifest = input.manifest.ok().flatten();
    let stops = stops(name, record, input.app, manifest, input.now);
    let stop = stops.iter().find(|stop| stop.kind != StopKind::Freeze);
    if stop.is_none() && !is_approval_asked(record) {
        record.reminded = None;
        return record.reported.forget(|topic| topic == TOPIC);
    }
    // A stop that takes another's place has a whole day of its own.
    let began = stop.and_then(|stop| stop.since).unwrap_or_default();
    let since = record.reminded.unwrap_or(input.now).max(began);
    let days = input.now.duration_since(since).as_secs() / DAY.as_secs();
    record.reminded = Some(since);
    if days < 1 || !input.reads.is_survey || input.observe_only {
        return;
    }
    record.reminded = Some(since + DAY * days as i32);
    let message = match stop {
        Some(_) if queued.is_empty() => return record.reported.forget(|topic| topic == TOPIC),
        Some(stop) => {
            let remedy = stop.remedy(input.application, name);
            format!("It is {stop}, which keeps back {queued}. {remedy}")
        }
        // A freeze is in the way too, so approving would change nothing yet.
        None if !stops.is_empty() => return,
        None => {
            let what = if queued.is_empty() { "A change".into() } else { queued.to_string() };
            format!("Still not approved: {what}. `beanpole approve {name}` shows and approves it")
        }
    };
    let notice =
        Notice { label: queued.version.clone(), ..Notice::new(Kind::StillWaiting, message) };
    record.reported.raise(TOPIC, &notice);
    out.notices.push(notice.options(&queued.options));
}
