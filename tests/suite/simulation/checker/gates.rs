//! No change starts past an approval, a freeze or a window, and none of them delays a rollback.

use std::time::{Duration, SystemTime};

use beanpole::sandbox::{Call, Environment, Sandbox};

use super::{Checker, Invariant, Looks};
use crate::simulation::{
    coverage::Seen,
    requests::{CYCLE, Entry, Requests, Source},
};

const FREEZE: &str = "a freeze";

/// What was desired when an operator approved.
pub struct Approved {
    pub label: Option<String>,
    pub revision: u32,
    pub own: Option<u32>,
}

/// Whether a window was open at some moment from `from` to `to`.
fn was_open(from: SystemTime, to: SystemTime) -> bool {
    let into = |time: SystemTime| {
        time.duration_since(SystemTime::UNIX_EPOCH).unwrap().as_millis() % CYCLE.as_millis()
    };
    let is_open = |time| into(time) < CYCLE.as_millis() / 2;
    is_open(from) || is_open(to) || to.duration_since(from).unwrap_or(Duration::ZERO) >= CYCLE / 2
}

impl Checker {
    /// Judges an update of `env`, or a swap to it.
    pub(super) fn judge_gates(
        &mut self,
        env: &Environment,
        call: &Call,
        looks: Looks,
        goes_back: bool,
    ) {
        let label =
            call.param("VersionLabel").filter(|_| self.entry_of(&env.name).sides.len() == 1);
        // Once users have met the settings of a release, its version follows past the window.
        let begun = self.pasts[&env.id].begun;
        let finishes = label
            .zip(begun)
            .is_some_and(|(label, begun)| self.first_uploaded(label).is_none_or(|at| at <= begun));
        // So does a version that another member of its group has taken, with any settings pinned with it.
        let brought = match &self.entry_of(&env.name).source {
            Source::Pin(pinned) => Some(pinned.as_str()),
            _ => call.param("VersionLabel").or(env.label.as_deref()),
        };
        let finishes = finishes
            || brought.is_some_and(|it| match call.operation.as_str() {
                // An environment has its version from the moment that it is launched.
                "CreateEnvironment" => self.is_under_way_in_group(&env.name, it, looks),
                _ => self.is_due_in_group(&env.name, it, looks),
            });
        let shut = |requests: &Requests, entry: &Entry| {
            let covers = |it: &Approved| {
                (it.revision == requests.template.revision || !entry.bound)
                    && it.own == entry.own
                    && (label.is_none() || label == it.label.as_deref())
            };
            [
                (entry.thaws.is_some_and(|at| call.time < at), FREEZE),
                (entry.always && !self.approved_changes.iter().any(covers), "no approval"),
                (
                    requests.windows && !finishes && !was_open(looks.began, call.time),
                    "a closed window",
                ),
            ]
            .into_iter()
            .find_map(|(is_shut, why)| (is_shut && !entry.is_held()).then_some(why))
        };
        let verdicts = self
            .requests_since(looks.began)
            .filter_map(|(_, it)| Some(shut(it, it.steering(&env.name)?)));
        let (entry, why) = (self.entry_of(&env.name), verdicts.min().flatten());
        let passed = [
            (entry.always, Seen::ApprovedChange),
            (entry.thaws.is_some(), Seen::AfterFreeze),
            (self.current().windows, Seen::InWindow),
        ];
        match (why, goes_back) {
            (Some(_), true) => self.coverage.add(Seen::WayBackPastGate),
            (Some(why), false) => {
                self.fail(
                    if why == FREEZE { Invariant::StopsLast } else { Invariant::GatesHold },
                    format!("{} was changed past {why}: {}", env.name, call.params),
                );
            }
            (None, _) => {
                passed.into_iter().filter(|it| it.0).for_each(|it| self.coverage.add(it.1))
            }
        }
    }

    /// Whether nothing that an operator or the manifest has put in place keeps changes from an entry.
    pub(super) fn is_free(&self, sandbox: &Sandbox, entry: &Entry) -> bool {
        self.current().steering(entry.sides[0]).is_some()
            && !entry.is_held()
            && !self.waits_for_good(sandbox, entry)
    }

    /// Whether a gate may keep changes from an entry for good.
    pub(super) fn waits_for_good(&self, sandbox: &Sandbox, entry: &Entry) -> bool {
        entry.hold.is_none() && (entry.always || entry.thaws.is_some_and(|at| sandbox.now() < at))
    }
}
