//! The rows of the option table.

use super::{kind::Kind, scope::Scope};

pub(super) struct Namespace {
    /// The namespace. A final `*` stands for a name that the user chooses. The first match wins.
    pub pattern: &'static str,
    pub scope: Scope,
    pub rules: &'static [Rule],
}

pub(super) const fn namespace(
    pattern: &'static str,
    scope: Scope,
    rules: &'static [Rule],
) -> Namespace {
    Namespace { pattern, scope, rules }
}

#[derive(Clone, Copy)]
pub(super) struct Rule {
    pub names: &'static [&'static str],
    pub kind: Kind,
    /// Narrows the namespace's scope.
    pub scope: Scope,
    pub change: Change,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Change {
    AnyTime,
    AtLaunch,
    /// Only in the update that creates the database.
    WithDatabase,
    /// Once there is a database, only to a greater number.
    Upwards,
    WithPlatform,
    WithinVpc,
}

pub(super) const fn rule(kind: Kind, names: &'static [&'static str]) -> Rule {
    Rule { names, kind, scope: Scope::All, change: Change::AnyTime }
}

impl Rule {
    pub const fn only(self, scope: Scope) -> Self {
        Self { scope, ..self }
    }

    pub const fn changes(self, change: Change) -> Self {
        Self { change, ..self }
    }
}
