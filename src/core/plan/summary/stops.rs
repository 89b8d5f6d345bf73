//! The holds, suspensions and freezes that stand on an entry, each with who set it, when and why.

use std::{cmp::Reverse, fmt};

use jiff::Timestamp;
use serde::Serialize;

use crate::model::{
    App, AppRecord, EntryRecord, EnvName, Freeze, Manifest, Signature, StopKind, short_actor,
};

#[derive(Clone, Debug, Serialize)]
pub struct Stop {
    pub kind: StopKind,
    pub scope: Scope,
    /// What a hold keeps it on.
    pub on: Option<String>,
    /// When a freeze ends by itself.
    pub until: Option<Timestamp>,
    pub since: Option<Timestamp>,
    pub actor: Option<String>,
    pub reason: Option<String>,
    /// Whether the same command would first end another stop.
    #[serde(skip)]
    pub is_behind: bool,
}

/// Where a stop was set.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Scope {
    Environment,
    Application,
    Manifest,
}

impl Stop {
    fn new(kind: StopKind, scope: Scope, signature: Option<&Signature>) -> Self {
        Self {
            kind,
            scope,
            on: None,
            until: None,
            is_behind: false,
            since: signature.map(|it| it.at),
            actor: signature.map(|it| it.author.actor.clone()),
            reason: signature.and_then(|it| it.author.reason.clone()),
        }
    }

    /// The word for an entry that has it.
    pub fn word(&self) -> &'static str {
        match self.kind {
            StopKind::Hold => "held",
            StopKind::Suspension => "suspended",
            StopKind::Freeze => "frozen",
        }
    }

    /// The command that ends it, unless only an edit of the manifest does.
    pub fn command(&self, app: &App, name: &str) -> Option<String> {
        match self.scope {
            Scope::Environment => Some(format!("beanpole resume {name}")),
            Scope::Application => Some(format!("beanpole resume --app {}", super::quoted(app))),
            Scope::Manifest => None,
        }
    }

    /// A sentence that says how it ends.
    pub fn remedy(&self, app: &App, name: &EnvName) -> String {
        let edit = "Removing `suspend: true` ends that".into();
        let again = if self.is_behind { "Another " } else { "" };
        self.command(app, name).map_or(edit, |command| format!("{again}`{command}` ends that"))
    }
}

/// Such as "held on v1 by alice since 2027-01-04T09:00:00Z (reason: checkout fails)".
impl fmt::Display for Stop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.word())?;
        f.write_str(match self.scope {
            Scope::Environment => "",
            Scope::Application => " with its application",
            Scope::Manifest => " in the manifest",
        })?;
        self.on.iter().try_for_each(|on| write!(f, " on {on}"))?;
        self.actor.iter().try_for_each(|actor| write!(f, " by {}", short_actor(actor)))?;
        self.since.iter().try_for_each(|since| write!(f, " since {since:.0}"))?;
        self.until.iter().try_for_each(|until| write!(f, " until {until:.0}"))?;
        self.reason.iter().try_for_each(|reason| write!(f, " (reason: {reason})"))
    }
}

/// An entry's stops: holds and suspensions, the latest first, and then freezes. `resume` ends them in that order.
pub fn stops(
    name: &EnvName,
    entry: &EntryRecord,
    app: &AppRecord,
    manifest: Option<&Manifest>,
    now: Timestamp,
) -> Vec<Stop> {
    let own = |kind| Stop::new(kind, Scope::Environment, entry.signatures.of(kind));
    let shared = |kind| Stop::new(kind, Scope::Application, app.signatures.of(kind));
    let frozen = |freeze: Option<Freeze>, stop: Stop| {
        freeze.filter(|it| now < it.end()).map(|it| Stop { until: it.until, ..stop })
    };
    let is_in_manifest = manifest
        .is_some_and(|it| it.suspend || it.entries.get(name).is_some_and(|entry| entry.suspend));
    let all = [
        hold(entry),
        entry.suspended.then(|| own(StopKind::Suspension)),
        app.suspended.then(|| shared(StopKind::Suspension)),
        is_in_manifest.then(|| Stop::new(StopKind::Suspension, Scope::Manifest, None)),
        frozen(entry.freeze, own(StopKind::Freeze)),
        frozen(app.freeze, shared(StopKind::Freeze)),
    ];
    let mut all = Vec::from_iter(all.into_iter().flatten());
    all.sort_by_key(|stop| (stop.kind == StopKind::Freeze, Reverse(stop.since)));
    for at in 0..all.len() {
        all[at].is_behind = all[..at].iter().any(|earlier| earlier.scope == all[at].scope);
    }
    all
}

fn hold(entry: &EntryRecord) -> Option<Stop> {
    let hold = entry.hold_by_hand();
    let at = hold.map(|hold| hold.at).max(entry.settings_hold)?;
    // Formats 1 and 2 have no signatures.
    let asker = entry.asker.clone().map(|author| Signature { at, author });
    let signature = entry.signatures.of(StopKind::Hold).or(asker.as_ref());
    let stop = Stop::new(StopKind::Hold, Scope::Environment, signature);
    let on = hold.map_or("its earlier settings".into(), |hold| hold.label.to_string());
    Some(Stop { on: Some(on), since: stop.since.or(Some(at)), ..stop })
}
