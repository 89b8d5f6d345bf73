//! A coupled database, and the changes of options that can lose its data.
//!
//! Beanstalk decouples a database when `HasCoupledDatabase` turns false, which is also its default.
//! The `DBDeletionPolicy` that the environment held before that update says what becomes of it.

use super::table::DATABASE;
use crate::model::{Layer, OptionKey, Options, Value};

/// What becomes of a database that is decoupled, from the least safe to the safest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Policy {
    Delete,
    Snapshot,
    Retain,
}

impl Policy {
    /// The policy that a value names. AWS's reference gives `Delete` as the default.
    fn of(value: Option<&Value>) -> Self {
        if says(value, "Retain") {
            Self::Retain
        } else if says(value, "Snapshot") {
            Self::Snapshot
        } else {
            Self::Delete
        }
    }
}

fn coupled() -> OptionKey {
    OptionKey::new(DATABASE, None, "HasCoupledDatabase")
}

fn policy() -> OptionKey {
    OptionKey::new(DATABASE, None, "DBDeletionPolicy")
}

fn says(value: Option<&Value>, word: &str) -> bool {
    value.is_some_and(|value| value.expose().trim().eq_ignore_ascii_case(word))
}

/// Whether a database is coupled. One from before `HasCoupledDatabase` shows by its other options.
pub fn has_database(held: &Options) -> bool {
    match held.get(&coupled()) {
        None => held.keys().any(|key| key.namespace == DATABASE),
        value => says(value, "true"),
    }
}

/// Whether the option describes a coupled database.
pub fn is_of_database(key: &OptionKey) -> bool {
    key.namespace == DATABASE || key.name == "DBSubnets"
}

/// Whether giving the option this value, or none, would decouple the database or weaken its policy.
pub fn endangers_database(key: &OptionKey, to: Option<&Value>, held: &Options) -> bool {
    let decouples = *key == coupled() && !says(to, "true");
    let weakens = *key == policy() && Policy::of(to) < Policy::of(held.get(key));
    (decouples || weakens) && has_database(held)
}

/// Whether this is the option that decouples a database, under a policy that keeps nothing of it.
pub fn deletes_database(key: &OptionKey, held: &Options) -> bool {
    *key == coupled() && Policy::of(held.get(&policy())) == Policy::Delete
}

/// Whether giving the option this value would make a database, which starts empty.
pub fn adds_database(key: &OptionKey, to: Option<&Value>, held: &Options) -> bool {
    *key == coupled() && says(to, "true") && !has_database(held)
}

/// Whether putting this part of some changes back could lose a database.
pub(super) fn must_stay(key: &OptionKey, changes: &Layer, held: &Options) -> bool {
    let to = changes.get(key).and_then(Option::as_ref);
    let strengthens = *key == policy() && Policy::of(to) > Policy::of(held.get(key));
    strengthens || (is_of_database(key) && changes.contains_key(&coupled()))
}

fn decouples(changes: &Layer, held: &Options) -> bool {
    changes.get(&coupled()).is_some_and(|to| endangers_database(&coupled(), to.as_ref(), held))
}

/// A reason not to send `changes`: they could lose the database, and `desired` does not say so.
pub fn unasked_loss(changes: &Layer, held: &Options, desired: &Options) -> Option<String> {
    dangerous_reset(changes, held).or_else(|| unasked_policy(changes, held, desired))
}

fn dangerous_reset(changes: &Layer, held: &Options) -> Option<String> {
    let (key, _) = changes.iter().find(|(key, to)| {
        let is_reset = to.as_ref().is_none_or(|to| to.expose().trim().is_empty());
        is_reset && endangers_database(key, None, held)
    })?;
    Some(format!(
        "the files no longer give {} a value, and its default could delete the data of the \
         coupled database; write the value that you want, or add it to `ignore` to leave it as it is",
        key.name
    ))
}

fn unasked_policy(changes: &Layer, held: &Options, desired: &Options) -> Option<String> {
    if !decouples(changes, held) {
        return None;
    }
    let key = policy();
    let name = &key.name;
    let in_force = Policy::of(held.get(&key));
    match desired.get(&key) {
        Some(wanted) if Policy::of(Some(wanted)) != in_force => Some(format!(
            "this update would decouple the database while the environment holds another {name} \
             than the desired one, which could delete the data; apply the policy first"
        )),
        None if in_force == Policy::Delete => Some(format!(
            "this update would delete the database, under a {name} that the files do not name; to \
             keep the data, apply Retain first, and to delete it, write Delete there"
        )),
        _ => None,
    }
}

/// A reason not to decouple the database along with other changes to it.
pub(super) fn crowded_decoupling(changes: &Layer, held: &Options) -> Option<String> {
    let coupled = coupled();
    let others: Vec<_> = changes
        .keys()
        .filter(|key| key.namespace.starts_with("aws:rds:") && **key != coupled)
        .map(|key| format!("{:?}", key.name))
        .collect();
    (decouples(changes, held) && !others.is_empty()).then(|| {
        format!(
            "this update would decouple the database and also change {}; Beanstalk ignores such \
             changes while it decouples, so an old DBDeletionPolicy could delete the data; apply \
             them first, then turn off {coupled} on its own",
            others.join(", ")
        )
    })
}
