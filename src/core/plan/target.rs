//! Which entries a reconcile covers, and in what order.

use std::collections::{BTreeMap, BTreeSet};
use std::iter;

use jiff::Timestamp;

use super::{health::HealthAssessment, input::Records};
use crate::model::{Entry, EntryRecord, EnvName, Environment, Manifest, Stored, sha256};

/// What is planned as one: an entry of the manifest, or an environment that it does not name.
#[derive(Clone, Debug)]
pub struct Target<'a> {
    pub name: EnvName,
    pub entry: Option<&'a Entry>,
    pub members: Vec<EnvName>,
}

impl<'a> Target<'a> {
    fn of(name: &EnvName, entry: &'a Entry) -> Self {
        let members = entry.pair.clone().map_or_else(|| vec![name.clone()], Vec::from);
        Self { name: name.clone(), entry: Some(entry), members }
    }

    /// The target that an entry's or an environment's name belongs to.
    pub fn named(manifest: &'a Manifest, name: &EnvName) -> Option<Self> {
        let is_side = |entry: &Entry| entry.pair.as_ref().is_some_and(|pair| pair.contains(name));
        let found = manifest.entries.get_key_value(name);
        let (name, entry) = found.or_else(|| manifest.entries.iter().find(|(_, e)| is_side(e)))?;
        Some(Self::of(name, entry))
    }

    /// The names that its records and history are kept under.
    pub fn names(&self) -> Vec<EnvName> {
        let sides = self.members.iter().filter(|member| **member != self.name);
        sides.chain([&self.name]).cloned().collect()
    }

    /// Whether its last reconcile ended in an error.
    pub fn is_failing(&self, records: &Records) -> bool {
        records.envs.get(&self.members[0]).is_some_and(|it| it.value.failing_since.is_some())
    }

    /// The targets whose records its plan reads.
    pub fn earlier(&self, manifest: &'a Manifest) -> Vec<Self> {
        let Some(entry) = self.entry else { return Vec::new() };
        let names =
            chain(manifest, entry).map(|(name, _)| name).chain(entry.source.promoted_from());
        names.filter_map(|name| Some(Self::of(name, manifest.entries.get(name)?))).collect()
    }
}

/// The targets that `names` belong to and those that wait for them, earlier ones first.
pub fn targets<'a>(manifest: Option<&'a Manifest>, names: &BTreeSet<EnvName>) -> Vec<Target<'a>> {
    let entries = || manifest.iter().flat_map(|manifest| &manifest.entries);
    let mut later: BTreeMap<_, Vec<_>> = BTreeMap::new();
    let (mut queue, mut managed) = (Vec::new(), BTreeSet::new());
    for (name, entry) in entries() {
        for earlier in entry.after.iter().chain(entry.source.promoted_from()) {
            later.entry(earlier).or_default().push((name, entry, 0));
        }
        let members = entry.pair.as_ref().map_or(std::slice::from_ref(name), |pair| pair);
        managed.extend(members);
        if names.contains(name) || members.iter().any(|member| names.contains(member)) {
            queue.push((name, entry, 0));
        }
    }
    let mut depths: BTreeMap<_, (_, usize)> = BTreeMap::new();
    while let Some((name, entry, depth)) = queue.pop() {
        if depths.get(name).is_none_or(|(_, known)| depth > *known) {
            depths.insert(name, (entry, depth));
            let next = later.get(name).into_iter().flatten();
            queue.extend(next.map(|(name, entry, _)| (*name, *entry, depth + 1)));
        }
    }
    let mut ordered: Vec<_> = depths.into_iter().collect();
    ordered.sort_by_key(|(_, (_, depth))| *depth);
    let unmanaged = names.iter().filter(|name| !managed.contains(name));
    (ordered.into_iter().map(|(name, (entry, _))| Target::of(name, entry)))
        .chain(unmanaged.map(|n| Target { name: n.clone(), entry: None, members: vec![n.clone()] }))
        .collect()
}

/// When a target's update was sent, if it is one of a wide wave and only the tick need judge it: its
/// failure would come as an event, which an alarm would not.
pub fn sent_in_a_crowd(target: &Target, records: &Records) -> Option<Timestamp> {
    let record = &records.envs.get(&target.name)?.value;
    let is_quiet = record.rollout.is_taking() && record.health.policy.alarms.is_empty();
    record.rollout.operation().filter(|_| is_quiet && records.counters.is_crowded()).map(|op| op.at)
}

/// The entries in the order of a whole reconcile, from the one that `name` belongs to.
pub fn entries_from(manifest: Option<&Manifest>, name: &EnvName) -> Vec<EnvName> {
    let all = manifest.iter().flat_map(|manifest| manifest.entries.keys()).cloned().collect();
    let rest = targets(manifest, &all).into_iter().skip_while(|it| !it.names().contains(name));
    rest.map(|target| target.name).collect()
}

/// Parts targets into those that may be due a rollback or a command, which go first, and the others.
/// In each part, those that keep failing go last, in an order that changes with the time.
pub fn by_urgency<'a>(
    mut targets: Vec<Target<'a>>,
    records: &Records,
    envs: &BTreeMap<EnvName, Environment>,
    now: Timestamp,
) -> (Vec<Target<'a>>, Vec<Target<'a>>) {
    let lot = |it: &Target| it.is_failing(records).then(|| sha256(format!("{now}{}", it.name)));
    // A deploy that has ended may have failed, which only its events tell.
    let has_ended = |name: &EnvName| {
        records.envs.get(name).is_some_and(|it| it.value.rollout.deploying().is_some())
            && envs.get(name).is_some_and(Environment::is_ready)
    };
    let is_at_risk = |name: &EnvName| {
        let Some(Stored { value: record, .. }) = records.envs.get(name) else { return false };
        let (rollout, env) = (&record.rollout, envs.get(name));
        let is_alarmed = !record.health.policy.alarms.is_empty() && !rollout.is_taking();
        let is_ill = HealthAssessment::of(env, record).is_harmed() || record.health.is_in_grace();
        rollout.owes()
            || (has_ended(name) && rollout.deploying() != env.and_then(|env| env.label.as_ref()))
            || (!rollout.is_at_rest() && (is_ill || is_alarmed))
    };
    let is_asked = |entry: &Stored<EntryRecord>| {
        entry.value.pair.swap.is_some() || (entry.value.is_held() && entry.value.due.is_some())
    };
    let is_pressing = |it: &Target| {
        it.members.iter().any(is_at_risk) || records.entries.get(&it.name).is_some_and(is_asked)
    };
    targets.sort_by_cached_key(|it| (lot(it), !is_pressing(it)));
    targets.into_iter().partition(|it| is_pressing(it) || it.members.iter().any(has_ended))
}

/// Every name whose records the plans of these targets read.
pub fn involved(manifest: Option<&Manifest>, names: &BTreeSet<EnvName>) -> BTreeSet<EnvName> {
    let (mut queue, mut all) = (targets(manifest, names), BTreeSet::new());
    let mut seen = BTreeSet::new();
    while let Some(target) = queue.pop() {
        all.extend(target.names());
        // A pair's name is also a target with no entry, in case an environment has that name.
        if target.entry.is_some() && seen.insert(target.name.clone()) {
            let earlier =
                target.entry.iter().flat_map(|it| it.after.iter().chain(it.source.promoted_from()));
            queue.extend(earlier.filter_map(|name| Target::named(manifest?, name)));
        }
    }
    all
}

/// The entries that `after` leads through, nearest first. The reader has refused any cycle.
pub fn chain<'a>(
    manifest: &'a Manifest,
    entry: &Entry,
) -> impl Iterator<Item = (&'a EnvName, &'a Entry)> {
    let next = |entry: &Entry| manifest.entries.get_key_value(entry.after.as_ref()?);
    iter::successors(next(entry), move |(_, entry)| next(entry))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::config;

    #[test]
    fn a_pair_involves_its_sides_and_its_source_by_any_of_its_names() {
        let text = "environments: {first: {}, other: {},
            both: {pair: [blue, green], cname_prefix: shop, after: first}}";
        let manifest = config::manifest("beanpole.yml", text.as_bytes()).unwrap();
        for name in ["both", "blue", "first"] {
            let all = involved(Some(&manifest), &[EnvName::known(name)].into());
            let all = Vec::from_iter(all.iter().map(|name| &**name));
            assert_eq!(all, ["blue", "both", "first", "green"], "{name}");
        }
    }
}
