//! Freezes, suspensions and `resume`. Each stop lasts until someone ends that very stop.

use jiff::Timestamp;

use super::{OperatorCommand, Outcome, Setting};
use crate::model::{App, AppRecord, EntryRecord, EnvName, Freeze, Signature, StopKind};

fn standing_freeze(freeze: Option<Freeze>, now: Timestamp) -> Option<Freeze> {
    freeze.filter(|freeze| now < freeze.end())
}

fn end_of(freeze: Freeze) -> String {
    freeze.until.map_or("`beanpole resume`".into(), |until| format!("{until:.0}"))
}

/// Freezes `what`, and returns a sentence. A freeze that lasts longer is not cut short.
fn extend(slot: &mut Option<Freeze>, freeze: Freeze, what: &str) -> String {
    match slot.filter(|longer| longer.end() > freeze.end()) {
        Some(longer) => format!(
            "An operator asked for a shorter freeze, and {what} stays frozen until {}. To shorten \
             that, resume and freeze again",
            end_of(longer)
        ),
        None => {
            *slot = Some(freeze);
            format!("An operator froze {what} until {}", end_of(freeze))
        }
    }
}

fn still_frozen(freeze: Freeze) -> String {
    let until = freeze.until.map(|until| format!(" until {until:.0}")).unwrap_or_default();
    format!("It stays frozen{until}: another `beanpole resume` ends that")
}

pub fn freeze(at: &Setting, entry: &mut EntryRecord, freeze: Freeze) -> Outcome {
    let caveat = entry.is_held().then(|| "Its hold wins, so what is held is still sent".into());
    let message = extend(&mut entry.freeze, freeze, "it");
    if entry.freeze == Some(freeze) {
        entry.signatures.sign(StopKind::Freeze, at.signature());
    }
    Outcome { caveat, ..Outcome::of(message) }
}

pub fn suspend(at: &Setting, entry: &mut EntryRecord) -> Outcome {
    entry.suspended = true;
    entry.suspended_at = Some(at.now);
    entry.signatures.sign(StopKind::Suspension, at.signature());
    let caveat = entry.is_held().then(|| "Its hold wins, so what is held is still sent".into());
    Outcome { caveat, ..Outcome::of("An operator suspended it") }
}

/// Ends one stop: the later of a hold and a suspension, or else the freeze.
pub fn resume(at: &Setting, entry: &mut EntryRecord) -> Outcome {
    let held_at = entry.hold.as_ref().map(|hold| hold.at).max(entry.settings_hold);
    let ended = if entry.suspended && (held_at.is_none() || entry.suspended_at >= held_at) {
        entry.end_suspension();
        "suspension"
    } else if entry.is_held() {
        entry.end_holds();
        "hold"
    } else {
        entry.freeze = None;
        return Outcome::of("An operator resumed it");
    };
    entry.freeze = standing_freeze(entry.freeze, at.now);
    let left = if entry.is_held() {
        "It stays held: another `beanpole resume` ends that".into()
    } else if entry.suspended {
        "It stays suspended: another `beanpole resume` ends that".into()
    } else if let Some(freeze) = entry.freeze {
        still_frozen(freeze)
    } else {
        return Outcome::of("An operator resumed it");
    };
    Outcome::of(format!("An operator ended its {ended}. {left}"))
}

/// A stop that will keep back what a command asks for, if one stands.
pub fn standing(at: &Setting, entry: &EntryRecord) -> Option<String> {
    let Setting { app, name, .. } = at;
    Some(if let Some(hold) = &entry.hold {
        format!("It is held on {} until `beanpole resume {name}`", hold.label)
    } else if entry.is_held() {
        format!("Its settings are held until `beanpole resume {name}`")
    } else if at.is_broken {
        "Nothing new starts until the manifest is fixed".into()
    } else if at.manifest.is_some_and(|it| it.suspend) || at.entry.is_some_and(|it| it.suspend) {
        "It stays suspended while the manifest says `suspend: true`".into()
    } else if at.whole.suspended {
        format!("It stays suspended until `beanpole resume --app {app}`")
    } else if entry.suspended {
        format!("It stays suspended until `beanpole resume {name}`")
    } else {
        standing_freeze(at.whole.freeze, at.now)?;
        format!("All of {app} is frozen: `beanpole resume --app {app}` ends that")
    })
}

/// Applies a suspension, a freeze or a resumption to a whole application, and returns a sentence.
pub fn apply_to_all(
    command: &OperatorCommand,
    app: &App,
    record: &mut AppRecord,
    signature: Signature,
) -> String {
    match (command, standing_freeze(record.freeze, signature.at)) {
        (OperatorCommand::Suspend, _) => {
            record.suspended = true;
            record.signatures.sign(StopKind::Suspension, signature);
            format!("An operator suspended {app}")
        }
        (OperatorCommand::Freeze(freeze), _) => {
            let message = extend(&mut record.freeze, *freeze, app);
            if record.freeze == Some(*freeze) {
                record.signatures.sign(StopKind::Freeze, signature);
            }
            message
        }
        (_, Some(freeze)) if record.suspended => {
            record.suspended = false;
            format!("An operator ended the suspension of {app}. {}", still_frozen(freeze))
        }
        _ => {
            record.suspended = false;
            record.freeze = None;
            format!("An operator resumed {app}")
        }
    }
}

/// The stop of an entry's own that outlasts a `resume` of its whole application, if it has one.
pub fn left_standing(name: &EnvName, entry: &EntryRecord, now: Timestamp) -> Option<String> {
    if entry.is_held_by_hand() || entry.suspended {
        return Some(format!("{name} stays held or suspended until `beanpole resume {name}`"));
    }
    standing_freeze(entry.freeze, now)?;
    Some(format!("{name} stays frozen: `beanpole resume {name}` ends that"))
}
