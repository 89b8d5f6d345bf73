//! What a test has decided: how Beanstalk's operations end, and what it shows.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use super::environment::{Work, version_of};
use super::{Ending, Environment, Health, OptionKey, Options, stacks};

/// Listings leave out what is hidden, as they silently do for a caller who may not see it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Hidden {
    Application(String),
    Environment(String),
    Version(String),
}

type Rewrite = Box<dyn Fn(&OptionKey, &str) -> Option<String> + Send>;

#[derive(Default)]
pub struct Script {
    pub next: BTreeMap<String, VecDeque<Ending>>,
    pub labels: BTreeMap<String, Ending>,
    pub values: BTreeMap<(OptionKey, String), Ending>,
    pub platforms: BTreeMap<String, Ending>,
    /// What happens on a branch: to one version, or with none to all.
    pub branches: BTreeMap<(String, Option<String>), Ending>,
    pub restarts: Option<Ending>,
    pub processing: BTreeMap<String, Ending>,
    pub hidden: BTreeSet<Hidden>,
    /// The environments that refuse every operation, whatever their status.
    pub jammed: BTreeSet<String>,
    pub rewrite: Option<Rewrite>,
    /// The CNAME prefixes at which users arrive.
    pub visited: BTreeSet<String>,
    /// The versions that cannot start, so that each change of settings fails while they run.
    pub unstartable: BTreeSet<String>,
    /// The variable that a version is Red without.
    pub needs: BTreeMap<String, String>,
}

impl Script {
    pub fn ending(&mut self, env: &Environment, work: &Work) -> Ending {
        let scripted = match work {
            Work::Launch => self
                .for_parts(env.label.as_ref(), &env.options, None)
                .chain(self.for_branch(env.solution_stack.as_deref(), env.label.as_ref()))
                .next(),
            Work::Update(change) => {
                let options = change.options.as_ref().unwrap_or(&env.options);
                let platform = self.for_platform(change.solution_stack.as_deref());
                let label = change.label.as_ref().or(env.label.as_ref());
                let cannot_start = change.options.is_some()
                    && label.is_some_and(|label| self.unstartable.contains(label));
                let starts_anew = change.label.is_some() || change.solution_stack.is_some();
                let stack = change.solution_stack.as_deref().or(env.solution_stack.as_deref());
                (cannot_start.then_some(Ending::Fails).into_iter())
                    .chain(self.for_parts(change.label.as_ref(), options, Some(&env.options)))
                    .chain(platform)
                    .chain(self.for_branch(stack.filter(|_| starts_anew), label))
                    .next()
            }
            Work::Restart => self.restarts,
            _ => return Ending::Succeeds,
        };
        let next = self.next.get_mut(&env.name).and_then(VecDeque::pop_front);
        next.or(scripted).unwrap_or(Ending::Succeeds)
    }

    /// Returns the effect on health of what an environment now runs: of several, the soonest.
    pub fn lasting(&self, env: &Environment) -> Option<Ending> {
        let red = |after| Ending::Turns(Health::Red, after);
        let needed = env.label.as_ref().and_then(|label| self.needs.get(label));
        if needed.is_some_and(|name| env.variable(name).is_none()) {
            return Some(red(Duration::ZERO));
        }
        let has_users = env.cname_prefix().is_some_and(|prefix| self.visited.contains(prefix));
        let effects = self.for_running(env).filter_map(|ending| match ending {
            Ending::Turns(..) | Ending::Flaps(_) => Some(ending),
            Ending::TurnsUnderTraffic(after) if has_users => Some(red(after)),
            Ending::AppliedWithErrors => Some(red(Duration::ZERO)),
            _ => None,
        });
        effects.min_by_key(|ending| ending.delay())
    }

    /// Says whether an environment's health depends on whether it has users.
    pub fn minds_traffic(&self, env: &Environment) -> bool {
        self.for_running(env).any(|ending| matches!(ending, Ending::TurnsUnderTraffic(_)))
    }

    fn for_running(&self, env: &Environment) -> impl Iterator<Item = Ending> {
        self.for_parts(env.label.as_ref(), &env.options, None)
            .chain(self.for_platform(env.solution_stack.as_deref()))
            .chain(self.for_branch(env.solution_stack.as_deref(), env.label.as_ref()))
    }

    fn for_branch(&self, stack: Option<&str>, label: Option<&String>) -> Option<Ending> {
        let (branch, _) = stacks::split(stack?)?;
        let ending = |label| self.branches.get(&(branch.clone(), label)).copied();
        ending(label.cloned()).or(ending(None)).filter(|ending| *ending != Ending::Succeeds)
    }

    fn for_platform(&self, stack: Option<&str>) -> Option<Ending> {
        self.platforms.get(version_of(stack?)?).copied()
    }

    fn for_parts(
        &self,
        label: Option<&String>,
        options: &Options,
        unless_in: Option<&Options>,
    ) -> impl Iterator<Item = Ending> {
        let values = self.values.iter().filter(move |((key, value), _)| {
            options.get(key) == Some(value) && unless_in.and_then(|old| old.get(key)) != Some(value)
        });
        let label = label.and_then(|label| self.labels.get(label));
        let endings = label.into_iter().chain(values.map(|(_, ending)| ending));
        endings.copied().filter(|ending| *ending != Ending::Succeeds)
    }

    /// Says whether an application is hidden, or else the named environment or version of it.
    pub fn hides(&self, application: &str, kind: fn(String) -> Hidden, name: &str) -> bool {
        let has = |hidden| self.hidden.contains(&hidden);
        has(Hidden::Application(application.into())) || has(kind(name.into()))
    }
}
