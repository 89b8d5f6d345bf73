//! Which entries a reconcile covers, and in what order.

use std::collections::{BTreeMap, BTreeSet};
use std::iter;

use crate::model::{Entry, EnvName, Manifest};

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

/// The entries that `after` leads through, nearest first. The reader has refused any cycle.
pub fn chain<'a>(
    manifest: &'a Manifest,
    entry: &Entry,
) -> impl Iterator<Item = (&'a EnvName, &'a Entry)> {
    let next = |entry: &Entry| manifest.entries.get_key_value(entry.after.as_ref()?);
    iter::successors(next(entry), move |(_, entry)| next(entry))
}
