//! A hold, a suspension or a failure lasts until someone ends that very stop. `gates.rs` has freezes.

use std::time::SystemTime;

use beanpole::sandbox::{Call, Environment, Sandbox, Status};

use super::{Checker, Invariant, Looks, events::Told, releases::Values};
use crate::simulation::{
    coverage::Seen,
    requests::{Entry, Quality, Requests},
};

/// Something that must stay out of an entry, since it failed there or was rolled back by hand.
pub(super) struct Bar {
    pub entry: &'static str,
    pub part: Part,
    pub since: SystemTime,
    pub is_by_hand: bool,
}

#[derive(Debug, PartialEq)]
pub(super) enum Part {
    Version(String),
    Settings(Values),
    /// A revision of the template, which then goes to no other entry either.
    Revision(u32),
}

impl Bar {
    fn revision(&self) -> Option<u32> {
        match &self.part {
            Part::Version(_) => None,
            Part::Settings(values) => values.revision(),
            Part::Revision(revision) => Some(*revision),
        }
    }
}

impl Checker {
    /// Ends the bar on a revision, once it is said to have run well on the entry where it failed.
    pub(super) fn on_success(&mut self, sandbox: &Sandbox, told: &Told) {
        let mut entries = self.current().entries.iter();
        let serving = entries.find(|it| it.name == told.name).and_then(|it| it.serving(sandbox));
        if let Some(revision) = serving.and_then(|env| Values::of(&env).revision()) {
            self.bars.retain(|bar| bar.entry != told.name || bar.part != Part::Revision(revision));
        }
    }

    /// Bars the bad version or settings of a change that beanpole has said to have failed.
    pub(super) fn on_failure(&mut self, sandbox: &Sandbox, told: &Told) {
        let mut entries = self.current().entries.iter();
        let Some(entry) = entries.find(|it| it.name == told.name || it.has(&told.name)) else {
            return;
        };
        let (label, settings) = match told.change.as_deref() {
            Some("version") => (told.label.clone(), None),
            Some("settings") => {
                let env = sandbox.eb().environment(&told.name);
                (None, env.and_then(|env| self.pasts[&env.id].last_settings.clone()))
            }
            Some("swap") => {
                // A swap that was refused, or undone by hand, has harmed nobody.
                let live = entry.serving(sandbox).filter(|env| sandbox.eb().is_ill(env));
                let Some(live) = live.filter(|env| self.pasts[&env.id].left.is_none()) else {
                    return;
                };
                let Some(old) = self.partner(sandbox, &live) else { return };
                let Some(swap) = &self.pasts[&old.id].swap else { return };
                let label = live.label.clone().filter(|it| swap.label.as_ref() != Some(it));
                (label, Some([swap.values.clone(), Values::of(&live)]))
            }
            _ => return,
        };
        let entry = entry.name;
        // An update that hangs is reported failed at its limit, and still judged afterwards.
        let label = label.filter(|it| {
            !matches!(self.quality(it), Quality::Good | Quality::Hangs)
                || self.has_failed_check(entry, it)
        });
        let mut parts = Vec::from_iter(label.map(Part::Version));
        if let Some([old, new]) = settings
            && let Some(revision) = new.revision().filter(|it| Some(*it) != old.revision())
            && self.revision_quality(revision) != Quality::Good
        {
            parts.extend([Part::Revision(revision), Part::Settings(new)]);
        }
        // One update can be told to have failed twice. A `retry` in between still stands.
        let sent =
            sandbox.eb().environment(&told.name).and_then(|it| self.pasts[&it.id].last_sent());
        let is_told = |bar: &Bar| bar.entry == entry && sent.is_some_and(|at| at < bar.since);
        parts.retain(|part| !self.bars.iter().any(|bar| bar.part == *part && is_told(bar)));
        let since = sandbox.now();
        self.bars.extend(parts.into_iter().map(|part| Bar {
            entry,
            part,
            since,
            is_by_hand: false,
        }));
    }

    /// Bars the version of ours that an operator's rollback leaves. `entry` has the new hold.
    pub fn on_rollback_by_hand(&mut self, sandbox: &Sandbox, entry: &Entry) {
        let Some(env) = entry.serving(sandbox).filter(|env| env.status == Status::Ready) else {
            return;
        };
        let Some(past) = self.pasts.get_mut(&env.id) else { return };
        if env.label == entry.hold {
            past.rolled_back_in_place = Some(sandbox.now());
            return;
        }
        let past = &self.pasts[&env.id];
        // Until a deploy or a swap has its verdict, the controller may not know that it has ended.
        let change = if entry.is_pair() { "swap" } else { "version" };
        let succeeded = self.last_told(entry.name, &["Rollout Succeeded"], Some(change));
        let is_known = succeeded >= past.serves_since.max(past.disturbed).max(past.last_sent());
        if is_known {
            let part = Part::Version(env.label.unwrap());
            self.bar_by_hand(entry.name, part, sandbox.now());
        }
    }

    /// Bars the settings that an operator's rollback leaves.
    pub(super) fn on_revert_by_hand(&mut self, env: &str, [old, new]: [Values; 2], at: SystemTime) {
        let entry = self.entry_of(env).name;
        if let Some(revision) = old.revision().filter(|it| Some(*it) > new.revision()) {
            self.bar_by_hand(entry, Part::Revision(revision), at);
            self.bar_by_hand(entry, Part::Settings(old), at);
        }
    }

    fn bar_by_hand(&mut self, entry: &'static str, part: Part, since: SystemTime) {
        self.coverage.add(Seen::LeftByHand);
        self.bars.push(Bar { entry, part, since, is_by_hand: true });
    }

    /// The bars on a part that the invocation knew of, and that no `retry` or hold has lifted.
    pub(super) fn standing(&self, part: &Part, looks: Looks) -> impl Iterator<Item = &Bar> {
        self.bars.iter().filter(move |bar| {
            let is_asked_for = |entry: &Entry| {
                entry.name == bar.entry
                    && match part {
                        Part::Version(label) => entry.hold.as_ref() == Some(label),
                        Part::Settings(_) | Part::Revision(_) => entry.whole.is_some(),
                    }
            };
            let mut later = self.requests.iter().filter(|(at, _)| *at >= bar.since);
            bar.part == *part
                && bar.since < looks.began
                && self.retries.get(bar.entry).is_none_or(|at| *at < bar.since)
                && !later.any(|(_, requests)| requests.entries.iter().any(is_asked_for))
        })
    }

    /// Judges a version or settings that are on their way to an entry's users.
    pub(super) fn judge_bars(&mut self, env: &str, part: &Part, looks: Looks) {
        let entry = self.entry_of(env);
        let is_held_on_it = matches!(part, Part::Version(it) if entry.hold.as_ref() == Some(it));
        // Other layers, or another value of its own, may be the fix for settings that failed.
        let is_edited = |bar: &Bar| {
            let around = |it: &Requests| (it.layered, it.entry_of(env).unwrap().own);
            let then = self.requests.iter().take_while(|(at, _)| *at <= bar.since);
            let then = then.filter(|(_, it)| it.template.revision >= bar.revision().unwrap_or(0));
            let mut now = self.requests_since(looks.began).map(|(_, it)| around(it));
            bar.revision().is_some() && now.any(|now| then.clone().any(|(_, it)| around(it) != now))
        };
        let mut bars = self.standing(part, looks).filter(|bar| bar.entry == entry.name);
        let bar = bars.find(|bar| !is_held_on_it && !is_edited(bar));
        drop(bars);
        if let Some(is_by_hand) = bar.map(|bar| bar.is_by_hand) {
            let how = if is_by_hand { "was rolled back by hand" } else { "failed" };
            self.fail(Invariant::StopsLast, format!("{env} took again what {how}: {part:?}"));
        }
    }

    /// Whether a hold stood at every moment at which the invocation could have looked.
    pub(super) fn is_held_throughout(&self, env: &str, looks: Looks) -> bool {
        self.requests_since(looks.began).all(|(_, it)| it.entry_of(env).unwrap().is_held())
    }

    /// Judges a change that no hold lets through.
    pub(super) fn judge_hold(&mut self, env: &Environment, call: &Call, looks: Looks) {
        if self.is_held_throughout(&env.name, looks) {
            let why = format!("{} was changed under a hold: {}", env.name, call.params);
            self.fail(Invariant::StopsLast, why);
        }
    }

    /// Fails a call for an environment that nothing steers.
    pub(super) fn fail_unsteered(&mut self, env: &str, call: &Call) {
        if self.current().entry_of(env).is_some_and(|entry| entry.suspended) {
            self.fail(Invariant::StopsLast, format!("{env} is suspended: {}", call.params));
        } else {
            let why = format!("{env} had {} {}", call.operation, call.params);
            self.fail(Invariant::OnlyWhatIsManaged, why);
        }
    }
}
