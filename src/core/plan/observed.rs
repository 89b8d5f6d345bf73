//! What uploads would lead to on a stack that only observes. Such a stack registers no version, so
//! the planner has none to choose. All of this is only shown, and nothing is recorded for an entry.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::{
    report::{AppReport, EnvReport, WaitReport},
    wait::Wait,
};
use crate::model::{
    Approval, BundleKey, Entry, EnvName, FileError, Kind, Label, Manifest, Notice, Opening, Source,
    Status, Subject, list, opening, printable,
};

/// An upload that would have been registered.
pub struct Upload {
    pub key: BundleKey,
    pub time: Timestamp,
    /// Whether register has checked it. One that it has not may yet be rejected.
    pub is_checked: bool,
}

/// What register knows of an upload that has passed its check.
pub struct Prospect<'a> {
    pub key: &'a BundleKey,
    pub manifest: Result<Option<&'a Manifest>, &'a FileError>,
    /// All of the application's uploads that are not registered, this one included.
    pub uploads: &'a [Upload],
    /// Whether Beanstalk already has a version with the upload's name.
    pub is_label_taken: bool,
    pub now: Timestamp,
}

/// The notice of what would come of an upload, going by the manifest.
pub fn announce(prospect: &Prospect) -> Notice {
    let key = prospect.key.key();
    let label = prospect.key.name();
    let mut message = format!("Would register {} as {label}", printable(&key));
    if prospect.is_label_taken {
        message += &format!(" (with a suffix, if the {label} that exists is another bundle)");
    }
    message += &match prospect.manifest {
        Ok(Some(manifest)) => consequences(prospect, manifest),
        Ok(None) => ". The application has no manifest, so nothing would deploy it".into(),
        Err(_) => ". The manifest is broken, so nothing would deploy it".into(),
    };
    Notice::new(Kind::ChangePlanned, message).change(Subject::Version).label(&label).key(key)
}

/// The rest of the message: where the version would go, and where it would not.
fn consequences(prospect: &Prospect, manifest: &Manifest) -> String {
    let label = prospect.key.name();
    let is_suspended = |entry: &Entry| manifest.suspend || entry.suspend;
    let mut reached = BTreeSet::new();
    let mut deployed = Vec::new();
    let mut exceptions = Vec::new();
    for (name, entry) in manifest.entries.iter().filter(|(_, entry)| entry.source.takes(&label)) {
        let newest = newest_for(entry, prospect.uploads.iter());
        if prospect.is_label_taken && matches!(entry.source, Source::Pin(_)) {
            exceptions.push(format!("{name} is pinned to the {label} that exists"));
        } else if let Some(newer) = newest.filter(|newest| newest.key != *prospect.key) {
            let newer = printable(&newer.key.key());
            exceptions.push(format!("{name} would take {newer}, which is newer"));
        } else if is_suspended(entry) {
            exceptions.push(format!("{name} would take it, but is suspended"));
        } else {
            reached.insert(name);
            deployed.push(with_gates(name, entry, prospect.now));
        }
    }
    let mut promoted = Vec::new();
    while let Some((name, entry)) = manifest.entries.iter().find(|(name, entry)| {
        !reached.contains(name) && !is_suspended(entry) && is_promoted(entry, &reached)
    }) {
        reached.insert(name);
        promoted.push(with_gates(name, entry, prospect.now));
    }
    for (name, entry) in &manifest.entries {
        if is_suspended(entry) && is_promoted(entry, &reached) {
            exceptions.push(format!("{name} would take it, but is suspended"));
        }
    }

    let mut text = String::new();
    if !deployed.is_empty() {
        text += &format!(", and deploy it to {}", list(deployed));
    } else if exceptions.is_empty() {
        text += ". No entry follows it or is pinned to it, so nothing would deploy it";
    }
    if !promoted.is_empty() {
        text += &format!(". {} would follow by promotion", list(promoted));
    }
    exceptions.iter().fold(text, |text, exception| format!("{text}. {exception}"))
}

/// An entry's name, with the gates of the manifest's that a new version would wait at.
fn with_gates(name: &EnvName, entry: &Entry, now: Timestamp) -> String {
    let is_promotion = matches!(entry.source, Source::Promote(_));
    let mut gates = Vec::new();
    if entry.approval == Approval::Always || (is_promotion && entry.approval == Approval::Manual) {
        gates.push("once approved");
    }
    // A promotion comes later, when a window that is open now may have closed.
    if (is_promotion && !entry.windows.is_empty()) || opening(&entry.windows, now) != Opening::Now {
        gates.push("when its window is open");
    }
    if gates.is_empty() { name.to_string() } else { format!("{name} ({})", gates.join(" and ")) }
}

/// Whether an entry promotes a version that these entries have.
fn is_promoted(entry: &Entry, from: &BTreeSet<&EnvName>) -> bool {
    matches!(&entry.source, Source::Promote(sources) if sources.iter().all(|it| from.contains(it)))
}

fn newest_for<'a>(entry: &Entry, uploads: impl Iterator<Item = &'a Upload>) -> Option<&'a Upload> {
    let taken = uploads.filter(|upload| entry.source.takes(&upload.key.name()));
    taken.max_by_key(|upload| (upload.time, &upload.key))
}

/// Shows on each entry the deploy of the newest upload that it would take.
pub fn show_deploys(report: &mut AppReport, manifest: &Manifest, uploads: &[Upload]) {
    for (name, entry) in &manifest.entries {
        let checked = uploads.iter().filter(|upload| upload.is_checked);
        let Some(upload) = newest_for(entry, checked) else { continue };
        let envs = report.environments.iter_mut().filter(|env| env.managed && env.belongs_to(name));
        show_deploy(&mut Vec::from_iter(envs), entry, &upload.key.name());
    }
}

/// Shows one deploy on the environments of one entry.
fn show_deploy(envs: &mut [&mut EnvReport], entry: &Entry, label: &Label) {
    let waits_for = |kind: fn(&Wait) -> bool| envs.iter().any(|env| env.waits_for(kind));
    let is_held = waits_for(|wait| matches!(wait, Wait::Held { .. } | Wait::SettingsHeld));
    let is_stopped = waits_for(stops_a_deploy);
    let runs_it = |env: &EnvReport| env.live != Some(false) && env.version.as_ref() == Some(label);
    // A pin that has its version takes no other bundle of that name.
    let lacks_version = waits_for(|wait| matches!(wait, Wait::NoVersion { .. }));
    if matches!(entry.source, Source::Pin(_)) && !lacks_version {
        return;
    }
    for env in envs {
        env.waiting.retain(|reason| !is_for_want_of_an_upload(&reason.wait));
        if is_held {
            if env.live != Some(false) {
                env.queued.version = Some(label.clone());
                env.notes.push(format!("{label} waits for `beanpole resume`"));
            }
            continue;
        }
        if runs_it(env) {
            env.notes.push(format!(
                "the upload would get a suffix, if the {label} that runs here is another bundle"
            ));
        }
        env.wanted = Some(label.clone());
        if env.live != Some(false) {
            env.queued.version = Some(label.clone());
        }
        env.pending = true;
        wait_at_gates(env, entry);
        if is_stopped || !env.gates.is_empty() || env.live == Some(true) {
            continue;
        }
        env.waiting.retain(|reason| reason.wait != Wait::Idle);
        env.waiting.push(Wait::ObserveOnly.into());
        // Settings go first, and the version after.
        if env.status == Some(Status::Ready) && env.changes.iter().all(|change| change.deferred) {
            env.next = Some(format!("deploy {label}"));
        } else if env.status.is_none() && entry.create && entry.pair.is_none() {
            env.next = Some("launch".into());
        }
    }
}

/// Has the deploy wait at each gate that is shut. It is a new change, which no approval covers.
fn wait_at_gates(env: &mut EnvReport, entry: &Entry) {
    if entry.approval == Approval::Always {
        let is_other = |reason: &WaitReport| !matches!(reason.wait, Wait::Unapproved { .. });
        env.waiting.retain(is_other);
        env.gates.retain(is_other);
        env.gates.insert(0, Wait::Unapproved { change: None }.into());
    }
    for gate in Vec::from_iter(env.gates.iter().map(|gate| gate.wait.clone())) {
        if !env.waits_for(|wait| *wait == gate) {
            env.waiting.push(gate.into());
        }
    }
}

/// Whether the wait would end once the upload was a version.
fn is_for_want_of_an_upload(wait: &Wait) -> bool {
    matches!(wait, Wait::NoUpload { .. } | Wait::NewerUpload { .. } | Wait::NoVersion { .. })
}

/// Whether the wait keeps even a new version from being sent now.
fn stops_a_deploy(wait: &Wait) -> bool {
    use Wait::*;
    matches!(wait, Suspended | Inherited | BrokenFile { .. } | Failing { .. })
        || matches!(wait, Unsupported | NoEnvironment | Terminated | NoLiveSide { .. })
        || matches!(wait, NoLaunchWithPrefix { .. })
        || matches!(wait, Busy | InFlight { .. } | Overdue | Draining { .. })
        || wait.is_rebuff()
}
