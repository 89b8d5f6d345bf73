//! Which entries a reconcile covers, and in what order.

use std::collections::{BTreeMap, BTreeSet};
use std::iter;

use jiff::Timestamp;

use super::{input::Records, judge::HealthAssessment};
use crate::model::{
    EVERY_TICK, Entry, EntryRecord, EnvName, Environment, Manifest, Stored, sha256,
};

/// What is planned as one: an entry of the manifest, or an environment that it does not name.
#[derive(Clone, Debug)]
pub struct Target<'a> {
    pub name: EnvName,
    pub entry: Option<&'a Entry>,
    pub members: Vec<EnvName>,
    /// How many of the targets that it is listed with lie before it, in its longest chain.
    depth: usize,
}

impl<'a> Target<'a> {
    fn of(name: &EnvName, entry: &'a Entry) -> Self {
        let members = entry.members(name).to_vec();
        Self { name: name.clone(), entry: Some(entry), members, depth: 0 }
    }

    /// The target of an environment that the manifest does not name.
    pub fn unmanaged(name: &EnvName) -> Self {
        Self { name: name.clone(), entry: None, members: vec![name.clone()], depth: 0 }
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

    /// Whether its last reconcile ended in an error, or got no answer about its alarms. The next tick
    /// tries it again.
    pub fn is_failing(&self, records: &Records) -> bool {
        let mut members = self.members.iter().filter_map(|name| records.envs.get(name));
        members.any(|Stored { value: record, .. }| {
            let is_blind = record.health.blind_since.is_some() && record.due == Some(EVERY_TICK);
            record.failing_since.is_some() || is_blind
        })
    }

    /// Whether the tick would plan it now.
    pub fn is_due(&self, records: &Records, now: Timestamp) -> bool {
        self.due(records).is_some_and(|at| at <= now)
    }

    fn due(&self, records: &Records) -> Option<Timestamp> {
        self.members.iter().filter_map(|name| records.envs.get(name)?.value.due).min()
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
    let mut queue = Vec::new();
    let mut managed = BTreeSet::new();
    for (name, entry) in entries() {
        for earlier in entry.after.iter().chain(entry.source.promoted_from()) {
            later.entry(earlier).or_default().push((name, entry, 0));
        }
        if let Some(earlier) = entry.group.as_ref().and_then(|group| group.before(name).last()) {
            later.entry(earlier).or_default().push((name, entry, 0));
        }
        let members = entry.members(name);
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
            // A group is planned whole, since each member waits for the others.
            let first =
                entry.group.as_ref().and_then(|it| manifest?.entries.get_key_value(&it.members[0]));
            queue.extend(first.map(|(name, entry)| (name, entry, 0)));
        }
    }
    let mut ordered: Vec<_> = depths.into_iter().collect();
    ordered.sort_by_key(|(_, (_, depth))| *depth);
    let unmanaged = names.iter().filter(|name| !managed.contains(name));
    (ordered.into_iter().map(|(name, (entry, depth))| Target { depth, ..Target::of(name, entry) }))
        .chain(unmanaged.map(Target::unmanaged))
        .collect()
}

/// The end from which a reconcile takes the backlog: the targets that are marked due.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Backlog {
    OldestFirst,
    NewestFirst,
}

/// Puts the backlog after the other targets. Each target still comes after those that it waits for.
pub fn by_age<'a>(
    targets: Vec<Target<'a>>,
    records: &Records,
    order: Backlog,
    now: Timestamp,
) -> Vec<Target<'a>> {
    let marked = |target: &Target| target.due(records).filter(|at| EVERY_TICK < *at && *at <= now);
    let (mut backlog, mut ordered): (Vec<_>, Vec<_>) =
        targets.into_iter().partition(|target| marked(target).is_some());
    backlog.sort_by_key(marked);
    if order == Backlog::NewestFirst {
        backlog.reverse();
    }
    ordered.extend(backlog);
    ordered.sort_by_key(|target| target.depth);
    ordered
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
        let rollout = &record.rollout;
        let env = envs.get(name);
        // An update of a wave is judged by its alarms only once it has ended.
        let is_alarmed = !record.health.policy.alarms.is_empty()
            && (!rollout.is_taking() || rollout.watch().is_some());
        let is_ill = HealthAssessment::of(env, record).is_harmed() || record.health.is_in_grace();
        rollout.owes()
            || (has_ended(name) && rollout.deploying() != env.and_then(|env| env.label.as_ref()))
            || (!rollout.is_at_rest() && (is_ill || is_alarmed))
    };
    let is_asked = |entry: &Stored<EntryRecord>| {
        !entry.value.pair.is_at_rest() || (entry.value.is_held() && entry.value.due.is_some())
    };
    let is_pressing = |it: &Target| {
        it.members.iter().any(is_at_risk) || records.entries.get(&it.name).is_some_and(is_asked)
    };
    targets.sort_by_cached_key(|it| (lot(it), !is_pressing(it)));
    targets.into_iter().partition(|it| is_pressing(it) || it.members.iter().any(has_ended))
}

/// Every name whose records the plans of these targets read.
pub fn involved(manifest: Option<&Manifest>, names: &BTreeSet<EnvName>) -> BTreeSet<EnvName> {
    let mut queue = targets(manifest, names);
    let mut all = BTreeSet::new();
    let mut seen = BTreeSet::new();
    while let Some(target) = queue.pop() {
        all.extend(target.names());
        // A pair's name is also a target with no entry, in case an environment has that name.
        if target.entry.is_some() && seen.insert(target.name.clone()) {
            let earlier =
                target.entry.iter().flat_map(|it| it.after.iter().chain(it.source.promoted_from()));
            let mates = target.entry.iter().flat_map(|it| &it.group).flat_map(|it| &it.members);
            queue.extend(earlier.chain(mates).filter_map(|name| Target::named(manifest?, name)));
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
