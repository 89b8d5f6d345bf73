//! Every change of settings is of our own options, answers a request, and is sent once.

use std::time::SystemTime;

use beanpole::sandbox::{Call, Environment, Sandbox};
use serde_json::Value;

use super::{Checker, Invariant, Looks, harm::changes, releases::Values, stops::Part};
use crate::simulation::{
    coverage::Seen,
    requests::{File, KEPT, MANAGED, OUTSIDE, VARIABLES, is_live},
};

impl Checker {
    pub(super) fn on_settings(
        &mut self,
        sandbox: &Sandbox,
        env: &Environment,
        call: &Call,
        looks: Looks,
    ) {
        self.coverage.add(Seen::SettingsUpdate);
        self.check_options(env, call);
        let is_launch = call.operation == "CreateEnvironment";
        let (old, new) = (Values::of(env), Values::after(env, call));
        let live = self.partner(sandbox, env).filter(is_live);
        let is_copy = live.as_ref().is_some_and(|live| {
            changes(call).all(|(name, value)| live.variable(&name) == value.as_deref())
        });
        // Settings that serve users, and went back on the idle side, go there again for another version.
        let past = &self.pasts[&env.id];
        let configured = past.configured.as_ref().map(|it| it.1);
        let last_version = past.deployed.as_ref().map(|it| it.1).max(self.last_news_of_versions());
        if !(is_copy && past.harm.reverted.is_some() && last_version > configured) {
            self.check_sent_once(env, call);
        }
        if !is_launch {
            self.note_earlier_values(env, call);
        }
        let names_revision = changes(call).any(|(name, _)| name == "REVISION");
        let revision = new.revision().filter(|_| names_revision);
        let mut takes_turn = false;
        if is_copy {
            self.coverage.add(Seen::CopyToIdleSide);
        } else if let Some(whole) = self.whole_hold(&env.name, looks) {
            self.judge_held_update(env, whole, call, looks);
        } else if self.returns_with_group(env, call) {
            self.coverage.add(Seen::Revert);
        } else if is_launch {
            self.check_requested(env, revision, looks);
        } else {
            takes_turn = self.judge_update(sandbox, env, live.as_ref(), call, looks);
        }
        let past = self.pasts.get_mut(&env.id).unwrap();
        past.configured = Some((call.params.clone(), looks.began));
        past.last_settings = (!is_copy).then_some([old, new]);
        past.taking = takes_turn.then_some(call.time);
        past.moved_on = Some(call.time);
        past.begun = Some(call.time);
        past.revisions.extend(revision);
        past.revised.extend(revision.map(|revision| (revision, looks.began)));
        self.note_variables(env, live.filter(|_| is_copy), call, looks);
    }

    /// When a version was last uploaded or rejected, here or in the source.
    fn last_news_of_versions(&self) -> Option<SystemTime> {
        let uploads = self.uploads.iter().chain(&self.upstream.uploads).map(|(at, _)| *at);
        uploads.chain(self.rejections.values().copied()).chain(self.upstream.rejections()).max()
    }

    /// Notes since when each value has been ours. A copy is whoever's its original is.
    fn note_variables(
        &mut self,
        env: &Environment,
        original: Option<Environment>,
        call: &Call,
        looks: Looks,
    ) {
        let original = original.map(|live| self.pasts[&live.id].clone());
        let past = self.pasts.get_mut(&env.id).unwrap();
        for (name, value) in changes(call) {
            let since = match &original {
                Some(original) if value.as_deref() == Some(OUTSIDE) => {
                    past.outside_settings = past.outside_settings.max(original.outside_settings);
                    None
                }
                Some(original) => original.variables_sent.get(&name).copied(),
                None => Some(looks.began),
            };
            if let Some(since) = since.filter(|_| value.is_some()) {
                past.variables_sent.insert(name, since);
            }
        }
    }

    /// Judges an update that is no mere copy of the live side, and returns whether it takes a turn.
    fn judge_update(
        &mut self,
        sandbox: &Sandbox,
        env: &Environment,
        live: Option<&Environment>,
        call: &Call,
        looks: Looks,
    ) -> bool {
        let (old, new) = (Values::of(env), Values::after(env, call));
        let serving = live.unwrap_or(env);
        let served = Values::of(serving);
        // A repair, and an idle side that catches up, bring no revision that is new to users.
        let is_drifted = serving.variable("REVISION") == Some(OUTSIDE);
        let latest = self.pasts[&serving.id].had.last().copied();
        let is_known = new.revision() == served.revision()
            || (is_drifted
                && new.revision().is_some_and(|it| self.pasts[&serving.id].had.contains(&it)))
            || (live.is_some() && new.revision() == latest && new.revision() == old.revision());
        let revision = new.revision().filter(|_| !is_known && new.revision() != old.revision());
        let changes_layers =
            new.is_layered() != served.is_layered() && new.is_layered() != old.is_layered();
        self.check_requested(env, revision, looks);
        if revision.is_some() || changes_layers || new.own() != old.own() {
            self.judge_hold(env, call, looks);
            self.judge_bars(&env.name, &Part::Settings(new.clone()), looks);
        }
        if live.is_none() {
            self.judge_together(&env.name, &old, &new);
        }
        // After someone else's swap, a pair may return to a revision that has had its turn.
        let returns = live.is_some()
            && revision.is_some_and(|it| self.pasts[&env.id].served_revisions.contains(&it));
        let takes_turn = (revision.is_some() && !returns) || changes_layers;
        if takes_turn {
            self.check_wave(sandbox, env, revision, looks);
        }
        if let Some(revision) = revision {
            self.check_proof(sandbox, env, revision, looks);
        }
        takes_turn
    }

    /// Only our own variables are named, and an override stays.
    fn check_options(&mut self, env: &Environment, call: &Call) {
        let listed = |name| call.params[name].as_array().into_iter().flatten();
        let ours = |option: &Value| {
            option["Namespace"] == VARIABLES
                && MANAGED.iter().any(|name| option["OptionName"] == *name)
        };
        if !listed("OptionSettings").chain(listed("OptionsToRemove")).all(ours)
            || call.param("TemplateName").is_some()
        {
            let why = format!("{} was sent {}", env.name, call.params);
            self.fail(Invariant::OnlyWhatIsManaged, why);
        }
        if env.variable("EXTRA") == Some(KEPT) {
            self.coverage.add(Seen::Override);
            if changes(call).any(|(name, _)| name == "EXTRA") && !self.gained_extra() {
                self.fail(Invariant::OnlyWhatIsManaged, format!("{} lost its override", env.name));
            }
        }
        if self.current().layered {
            self.coverage.add(Seen::Layers);
        }
    }

    fn check_sent_once(&mut self, env: &Environment, call: &Call) {
        let past = &self.pasts[&env.id];
        // A new version tries a failed move again, with any settings of it that have gone back since.
        let retries_a_move = |began: SystemTime| {
            let mut news = self.uploads.iter().map(|(at, _)| at).chain(self.approved.values());
            past.travel.is_on_its_way()
                && past.harm.reverted > Some(began)
                && news.any(|at| *at > began)
        };
        if let Some((last, began)) = &past.configured
            && *last == call.params
            && !retries_a_move(*began)
            && self.requests_since(*began).count() == 1
            && past.order.max(past.outside_settings).is_none_or(|at| at < *began)
        {
            self.fail(Invariant::SentOnce, format!("{} was sent {last} again", env.name));
        }
    }

    /// A new revision was the template's during the invocation, and is no older than the last one sent.
    fn check_requested(&mut self, env: &Environment, revision: Option<u32>, looks: Looks) {
        let Some(revision) = revision else { return };
        let requested = self.requests_since(looks.began).any(|(_, requests)| {
            requests.template.revision == revision && requests.template.file == File::Valid
        });
        if !requested || self.pasts[&env.id].revisions.last().is_some_and(|last| *last > revision) {
            let why = format!("{} was sent revision {revision} of the template", env.name);
            self.fail(Invariant::NeverBackwards, why);
        }
    }
}
