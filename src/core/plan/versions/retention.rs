//! Who needs each version, and which versions may go.

use std::collections::BTreeMap;
use std::{cmp::Reverse, fmt, sync::Arc};

use Fate::{Delete, Keep};
use jiff::{SignedDuration, Timestamp};
use serde::Serialize;

use super::supply::newest;
use crate::{
    model::{
        EnvName, EnvRecord, Environment, Label, Manifest, Retention, Signature, Source, Stamp,
        Status, Stored, Version, VersionRecord, VersionState, VersionStatus, list,
    },
    plan::input::Records,
};

/// How long Beanstalk can rebuild a terminated environment.
pub const REBUILD_DAYS: u32 = 42;

pub fn days(count: u32) -> SignedDuration {
    SignedDuration::from_hours(24 * i64::from(count))
}

/// Everything that is known of one application's versions.
pub struct Survey {
    pub now: Timestamp,
    pub manifest: Option<Arc<Manifest>>,
    pub records: BTreeMap<Label, Stored<VersionRecord>>,
    pub ledger: Records,
    pub versions: BTreeMap<Label, Version>,
    /// Its environments, terminated ones too.
    pub envs: Vec<Environment>,
    /// What instances report, where Beanstalk tells.
    pub instances: Vec<(EnvName, Label)>,
    /// The versions that are no way back, since they were rejected.
    pub rejected: BTreeMap<Label, Signature>,
}

/// Why a version must stay, whatever its age.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Claim {
    pub reason: ClaimReason,
    pub environment: EnvName,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum ClaimReason {
    Running,
    MovingTo,
    OnInstances,
    Pinned,
    Held,
    Wanted,
    Rejected,
    Promotion,
    Offered,
    Good,
    Rebuild,
}

impl fmt::Display for Claim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let env = &self.environment;
        match self.reason {
            ClaimReason::Running => write!(f, "{env} runs it"),
            ClaimReason::MovingTo => write!(f, "{env} is moving to it"),
            ClaimReason::OnInstances => write!(f, "instances of {env} may still run it"),
            ClaimReason::Pinned => write!(f, "the manifest pins {env} to it"),
            ClaimReason::Held => write!(f, "{env} is held on it"),
            ClaimReason::Wanted => write!(f, "{env} wants it"),
            ClaimReason::Rejected => write!(f, "{env} would follow it, were it not rejected"),
            ClaimReason::Promotion => write!(f, "it may be promoted to {env}"),
            ClaimReason::Offered => write!(f, "{env} offers it to other stacks"),
            ClaimReason::Good => write!(f, "{env} ran it well before"),
            ClaimReason::Rebuild => write!(f, "a rebuild of {env} needs it"),
        }
    }
}

/// Whether a version stays or goes, with the reason to show.
enum Fate {
    Keep(String),
    Delete(String),
}

#[derive(Clone, Debug, Serialize)]
pub struct Decision {
    pub label: Label,
    pub uploaded: Timestamp,
    pub delete: bool,
    pub why: String,
    pub needed_by: Vec<Claim>,
    pub description: Option<String>,
}

impl Survey {
    pub fn retention(&self) -> Option<&Retention> {
        self.manifest.as_ref()?.retention.as_ref()
    }

    /// How long the references of an environment that is gone are kept. One that is merely missing
    /// may be hidden from us, so it gets no less than a rebuild could need.
    pub fn grace(&self, id: Option<&String>) -> SignedDuration {
        let policy = self.retention().map_or(REBUILD_DAYS, |rules| rules.keep_terminated_days);
        let terminated =
            self.envs.iter().any(|env| Some(&env.id) == id && env.status == Status::Terminated);
        days(if terminated { policy } else { policy.max(REBUILD_DAYS) })
    }

    pub fn claims(&self) -> BTreeMap<Label, Vec<Claim>> {
        use ClaimReason::*;
        let mut claims: BTreeMap<Label, Vec<Claim>> = BTreeMap::new();
        let mut claim = |labels: &mut dyn Iterator<Item = &Label>, reason, env: &EnvName| {
            for label in labels {
                let claim = Claim { reason, environment: env.clone() };
                claims.entry(label.clone()).or_default().push(claim);
            }
        };
        let by_id: BTreeMap<_, _> = self.envs.iter().map(|env| (env.id.as_str(), env)).collect();
        for env in &self.envs {
            match env.status {
                Status::Terminated if self.now >= env.updated + self.grace(Some(&env.id)) => {}
                Status::Terminated => claim(&mut env.label.iter(), Rebuild, &env.name),
                _ => claim(&mut env.label.iter(), Running, &env.name),
            }
        }
        for (env, label) in &self.instances {
            claim(&mut [label].into_iter(), OnInstances, env);
        }
        let keep = self.retention().cloned().unwrap_or_default().keep_per_environment;
        for (name, Stored { value: record, .. }) in &self.ledger.envs {
            let EnvRecord { identity, versions, rollout, .. } = record;
            for (id, retired) in &identity.retired {
                if self.now < retired.at + self.grace(Some(id)) {
                    claim(&mut retired.labels.iter(), Rebuild, name);
                }
            }
            claim(&mut rollout.deploying().into_iter(), MovingTo, name);
            let Some(id) = &identity.id else { continue };
            let listed = by_id.get(id.as_str());
            let running = listed.and_then(|env| env.label.as_ref()).or(versions.running.as_ref());
            let is_a_way_back =
                |good: &&Label| Some(*good) != running && !self.rejected.contains_key(*good);
            let mut good = versions.good.iter().filter(is_a_way_back).take(keep);
            if listed.is_some_and(|env| env.status != Status::Terminated) {
                claim(&mut versions.running.iter(), Running, name);
                claim(&mut versions.moving_to.iter(), MovingTo, name);
                claim(&mut rollout.version_back().into_iter(), MovingTo, name);
                claim(&mut versions.mixed.iter(), OnInstances, name);
                claim(&mut good, Good, name);
                // The target of a rollback, should the deploy under watch fail.
                let watched = rollout.watch().into_iter().filter_map(|watch| watch.deploy.as_ref());
                let from = watched.flat_map(|deploy| &deploy.from);
                let fallback = record.good_versions().find(is_a_way_back);
                let fallback = fallback.filter(|_| !rollout.is_at_rest());
                claim(&mut from.chain(fallback), Good, name);
            } else {
                let gone = listed.map(|env| env.updated).or(identity.gone).unwrap_or(self.now);
                if self.now < gone + self.grace(Some(id)) {
                    let mut labels = record.in_use().chain(good.filter(|_| listed.is_none()));
                    claim(&mut labels, Rebuild, name);
                }
            }
        }
        let mut followed = BTreeMap::new();
        for (name, entry) in self.manifest.iter().flat_map(|manifest| &manifest.entries) {
            let record = self.ledger.entry(name).value;
            claim(&mut record.hold.iter().map(|hold| &hold.label), Held, name);
            let promotable = record.proven.iter().chain(&record.approved);
            claim(&mut promotable.filter(|it| !self.rejected.contains_key(*it)), Promotion, name);
            claim(&mut record.desired.iter().map(|desired| &desired.label), Wanted, name);
            claim(&mut record.pair.previous.iter(), Good, name);
            claim(&mut record.shared.iter().flat_map(|shared| shared.offered()), Offered, name);
            claim(&mut record.recall.iter().flat_map(|recall| &recall.to), MovingTo, name);
            for (member, from) in record.group_rollout.iter().flat_map(|rollout| &rollout.from) {
                claim(&mut from.iter(), Good, member);
            }
            match &entry.source {
                Source::Pin(label) => claim(&mut [label].into_iter(), Pinned, name),
                Source::Follow(glob) => {
                    let [wanted, latest] = *followed.entry(glob.to_string()).or_insert_with(|| {
                        let all = self.records.iter().map(|(label, stored)| (label, &stored.value));
                        let allowed = all.clone().filter(|it| !self.rejected.contains_key(it.0));
                        [newest(allowed, glob), newest(all, glob)].map(|it| Some(it?.0))
                    });
                    claim(&mut wanted.into_iter(), Wanted, name);
                    claim(&mut latest.filter(|_| latest != wanted).into_iter(), Rejected, name);
                }
                Source::Unmanaged | Source::Promote(_) => {}
            }
        }
        // The strongest reason is enough for each environment.
        for claims in claims.values_mut() {
            claims.sort_by(|a, b| (&a.environment, a.reason).cmp(&(&b.environment, b.reason)));
            claims.dedup_by(|later, first| later.environment == first.environment);
            claims.sort();
        }
        claims
    }

    /// A decision for every version that Beanstalk lists, newest first.
    pub fn decide(&self) -> Vec<Decision> {
        let mut claims = self.claims();
        let foreign = VersionRecord::default();
        let mut versions: Vec<_> = (self.versions.values())
            .map(|version| {
                let record = self.records.get(&version.label).map(|stored| &stored.value);
                // Someone else may have deleted ours, and registered the label again.
                let record = record.filter(|r| r.bundle == version.bundle).unwrap_or(&foreign);
                let own = record.own.as_ref().map(|own| own.stamp.clone());
                (own.unwrap_or_else(|| Stamp::created(version.created)), version, record)
            })
            .collect();
        versions.sort_by_key(|(stamp, version, _)| Reverse((stamp.clone(), version.label.clone())));
        let mut place = 0;
        let decide = |(stamp, version, record): (Stamp, &Version, &VersionRecord)| {
            let needed_by = claims.remove(&version.label).unwrap_or_default();
            let eligible =
                record.own.is_some() || self.retention().is_some_and(|rules| rules.adopt);
            // What cannot be deployed must not push out what can.
            let usable = !record.is_deleted() && record.state != VersionState::Failed;
            place += usize::from(eligible && usable);
            let place = if usable { place } else { usize::MAX };
            let fate = match self.retention() {
                _ if !needed_by.is_empty() => Keep(list(&needed_by)),
                None => Keep("the manifest has no `retention` block".into()),
                Some(_) if !eligible => {
                    Keep("someone else registered it, and `adopt` is off".into())
                }
                Some(rules) => self.by_rules(rules, version, record, &stamp, place),
            };
            let (delete, Keep(why) | Delete(why)) = (matches!(fate, Delete(_)), fate);
            let Version { label, description, .. } = version.clone();
            Decision { label, uploaded: stamp.time, delete, why, needed_by, description }
        };
        versions.into_iter().map(decide).collect()
    }

    /// Why the rules keep an unneeded version, or else why it goes.
    fn by_rules(
        &self,
        rules: &Retention,
        version: &Version,
        record: &VersionRecord,
        stamp: &Stamp,
        place: usize,
    ) -> Fate {
        let name = record.own.as_ref().map_or(&version.label, |own| &own.name);
        let pattern =
            rules.keep.iter().find(|glob| glob.matches(name) || glob.matches(&version.label));
        let last = rules.keep_last;
        let age = rules.keep_days;
        let trash = rules.trash_days;
        match record.state {
            _ if record.is_deleted() => Keep("it is deleted, and still listed".into()),
            _ if let Some(glob) = pattern => Keep(format!("it matches {glob} in `keep`")),
            _ if place <= last => Keep(format!("it is among the newest {last}")),
            _ if self.now < stamp.time + days(age) => Keep(format!("it is under {age} days old")),
            _ if record.restored.is_some_and(|at| self.now < at + days(trash)) => {
                Keep(format!("it was restored under {trash} days ago"))
            }
            _ if version.status == VersionStatus::Processing => {
                Keep("it is being processed".into())
            }
            VersionState::Pending => Keep("it is being registered".into()),
            _ if record.is_condemned(self.now) => Keep("another run is deleting it".into()),
            VersionState::Failed => Delete(format!("its processing failed over {age} days ago")),
            _ => Delete(format!(
                "nothing needs it, and `retention` keeps only the newest {last} and those under {age} days old"
            )),
        }
    }
}
