//! Users meet only releases that somebody asked for.

use std::time::SystemTime;

use beanpole::sandbox::{Call, Environment};

use super::{Checker, Invariant, Looks, harm::changes};
use crate::simulation::{
    coverage::Seen,
    requests::{MANAGED, OUTSIDE, number},
};

/// An `apply` that changed the template and one entry's own value together.
pub struct Applied {
    pub time: SystemTime,
    pub entry: &'static str,
    pub revision: u32,
    pub before: Option<u32>,
    pub after: Option<u32>,
}

/// The values of the variables in [`MANAGED`].
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Values([Option<String>; 4]);

impl Values {
    pub fn of(env: &Environment) -> Self {
        Self(MANAGED.map(|name| env.variable(name).map(String::from)))
    }

    /// What an environment holds if this update succeeds.
    pub fn after(env: &Environment, call: &Call) -> Self {
        let mut values = Self::of(env);
        for (name, value) in changes(call) {
            if let Some(at) = MANAGED.iter().position(|it| *it == name) {
                values.0[at] = value;
            }
        }
        values
    }

    pub fn revision(&self) -> Option<u32> {
        number(self.0[0].as_deref())
    }

    pub fn own(&self) -> Option<u32> {
        number(self.0[1].as_deref())
    }

    pub fn is_layered(&self) -> bool {
        self.0[3].is_some()
    }
}

impl Checker {
    /// Judges the settings that a swap brings users, unless it is a way back.
    pub(super) fn judge_swapped_settings(
        &mut self,
        from: &Environment,
        to: &Environment,
        looks: Looks,
    ) {
        let seen = looks.began - self.switches.stale_ready;
        if [from, to].iter().any(|env| self.pasts[&env.id].reconfigured >= Some(seen)) {
            return;
        }
        if let Some(why) = self.unasked_value(from, to, looks) {
            let [old, new] = [from, to].map(Values::of);
            let why = format!("{} went live with {why}: {new:?} in place of {old:?}", to.name);
            self.fail(Invariant::OnlyWhatWasAskedFor, why);
        }
        self.judge_together(&to.name, &Values::of(from), &Values::of(to));
    }

    fn unasked_value(
        &self,
        from: &Environment,
        to: &Environment,
        looks: Looks,
    ) -> Option<&'static str> {
        let [old, new] = [from, to].map(Values::of);
        let [leaving, arriving] = [from, to].map(|env| &self.pasts[&env.id]);
        let is_held = self.is_held_throughout(&to.name, looks);
        // A value that the files no longer name, and that was left in place, is nobody's to manage.
        let is_ours = |name: &str| {
            let sent = arriving.variables_sent.get(name).min(leaving.variables_sent.get(name));
            !self.was_unbound_since(&to.name, sent.copied().unwrap_or(self.first_managed()))
        };
        let is_bound = !self.was_unbound_since(&to.name, looks.began);
        // Until a pair has had a revision, the variable is whoever's sets it.
        let has_had_one = !(leaving.had.is_empty() && arriving.had.is_empty());
        if is_bound && has_had_one && from.variable("REVISION") != to.variable("REVISION") {
            let is_newer = new.revision() > leaving.served_revisions.last().copied();
            if to.variable("REVISION") == Some(OUTSIDE) {
                return Some("the idle side's drift");
            } else if is_held {
                return Some("another revision under a hold");
            } else if new.revision() < old.revision() {
                return Some("an older revision");
            } else if from.variable("REVISION") == Some(OUTSIDE)
                && !(is_newer || self.entry_of(&to.name).repair)
                && is_ours("REVISION")
                && leaving.reconfigured >= leaving.first_read
            {
                return Some("the live side's drift lost");
            }
            let mut templates = self.requests.iter().map(|(_, requests)| requests.template);
            let wants_extra = templates.find(|it| Some(it.revision) == new.revision())?.extra;
            let has_extra = to.variable("EXTRA").is_some();
            let is_removable = arriving.variables_sent.contains_key("EXTRA") && is_ours("EXTRA");
            if has_extra != wants_extra && (wants_extra || is_removable) {
                return Some("a mix of two revisions");
            }
        }
        if old.own() != new.own() && is_ours("OWN") {
            // The value must have been asked for since the one that is live was.
            let owns = || self.requests.iter().map(|(_, it)| it.entry_of(&to.name).unwrap().own);
            if is_held {
                return Some("another value of its own under a hold");
            } else if !owns().skip_while(|own| *own != old.own()).any(|own| own == new.own()) {
                return Some("an older value of its own");
            }
        }
        None
    }

    /// What one `apply` changed reaches users together.
    pub(super) fn judge_together(&mut self, env: &str, old: &Values, new: &Values) {
        let entry = self.entry_of(env);
        let (name, has_overrides) = (entry.name, entry.overrides);
        // Someone else's value for `REVISION` hides which revision it has.
        let (Some(had), Some(has)) = (old.revision(), new.revision()) else { return };
        for at in 0..self.applies.len() {
            let Applied { time, entry, revision, before, after } = self.applies[at];
            if entry != name || had >= revision || self.was_unbound_since(env, time) {
                continue;
            }
            let later = self.requests.iter().filter(|(at, _)| *at >= time);
            let is_last = later.into_iter().all(|(_, it)| it.entry_of(env).unwrap().own == after);
            let own_arrives = old.own() != after && new.own() == after;
            // A removal is known for this apply's only if it removes the value that the apply did.
            let is_its = after.is_some() || (is_last && old.own() == before);
            let is_left = after.is_none() && self.was_let_go_since(env, self.first_managed());
            let half = if has < revision {
                (own_arrives && is_its && !has_overrides).then_some("its own value")
            } else {
                self.coverage.add(Seen::ApplyArrivedWhole);
                (is_last && new.own() != after && !is_left).then_some("the template")
            };
            if let Some(half) = half {
                let why = format!("{env} took only {half} from the apply of revision {revision}");
                self.fail(Invariant::OnlyWhatWasAskedFor, why);
            }
        }
    }
}
