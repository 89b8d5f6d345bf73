//! The release path of a history: its checks, its group, its ties to other stacks, and its moves
//! between platform branches.

use std::{mem, time::Duration};

use fastrand::Rng;

use super::{
    branches,
    history::History,
    requests::{Entry, Quality, Requests, Source},
    scene::{self, Theme},
};

/// The parts of a release path that a seed uses.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Path {
    pub checks: bool,
    pub group: bool,
    /// Some entries promote from another stack.
    pub imports: bool,
    /// An entry publishes an offer.
    pub shares: bool,
    /// Pairs move between platform branches.
    pub moves: bool,
}

impl Path {
    /// Draws from a stream of its own, so that a seed with no path has the history that it would
    /// have if there were none.
    pub fn of(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed ^ 0x7061_7468);
        if Theme::of(seed) != Theme::Mixed {
            return Self::default();
        }
        let moves = Rng::with_seed(seed ^ 0x6d6f_7665).u8(..3) == 0;
        if rng.bool() {
            return Self { moves, ..Self::default() };
        }
        Self {
            checks: rng.bool(),
            group: rng.bool(),
            imports: rng.bool(),
            shares: rng.bool(),
            moves,
        }
    }

    /// Whether it has the part that `USING` names.
    pub fn uses(self, part: &str) -> bool {
        match part {
            "checks" => self.checks,
            "group" => self.group,
            "imports" => self.imports,
            "shares" => self.shares,
            "moves" => self.moves,
            "any" => self != Self::default(),
            _ => panic!("USING is checks, group, imports, shares, moves or any"),
        }
    }

    /// Adds its parts to a scene.
    pub fn lay(self, rng: &mut Rng, requests: &mut Requests) {
        if (self.group || self.imports || self.shares) && requests.entries[0].source == Source::None
        {
            requests.entries.truncate(3);
            requests.entries[0].source = Source::Follow;
            requests.entries[0].overrides = false;
        }
        let entries = &mut requests.entries;
        let is_short = entries.len() < 3 && entries.iter().all(|it| it.source != Source::Promote);
        if self != Self::default() && is_short && entries[0].source != Source::None && rng.bool() {
            let is_pair = rng.u8(..3) == 0;
            let mut follower = scene::named_entry(rng, entries.len(), is_pair, Source::Promote);
            follower.create &= !requests.upkeep;
            entries.push(follower);
        }
        if self.moves {
            branches::add_pair(rng, requests);
        }
        if self.imports {
            requests.import_soak = Duration::from_secs([40, 40, 300][rng.usize(..3)]);
            let first = &mut requests.entries[0];
            first.source = Source::Import;
            first.imports = true;
            first.manual = rng.u8(..6) == 0 && !first.always;
        }
        if self.group {
            add_group(rng, requests);
        }
        if self.checks {
            add_checks(rng, requests);
        }
        if self.shares {
            let sharing = requests.entries.iter_mut().filter(|it| it.source != Source::None);
            rng.choice(Vec::from_iter(sharing)).unwrap().shares = true;
        }
    }
}

impl History {
    /// Mostly takes away what earlier steps have put in a version's way, since a path is long.
    pub async fn clear_way(&mut self) {
        if self.rng.u8(..4) == 0 {
            return;
        }
        self.mend();
        if self.upstream.is_some() {
            self.mend_source();
        }
        self.resume_all().await;
        if self.requests.template.quality != Quality::Good {
            self.edit_template(Quality::Good);
        }
    }

    /// Waits until so many of these entries serve the last upload, and approves it on the way. It
    /// gives up once nothing has been sent for ten minutes.
    pub async fn until_served(&mut self, among: &[usize], count: usize) {
        let name = self.checker.lock().newest_name();
        let (mut sent, mut idle) = (0, 0);
        while idle < 120 {
            let serving =
                among.iter().filter_map(|at| self.requests.entries[*at].serving(&self.sandbox));
            let labels = serving.filter_map(|env| env.label);
            if labels.filter(|it| it.split('-').next() == Some(&name)).count() >= count {
                return;
            }
            if idle == 60 {
                self.approve_all().await;
            }
            self.pass(5).await;
            let before = mem::replace(&mut sent, self.checker.lock().updates);
            idle = if before == sent { idle + 1 } else { 0 };
        }
    }

    async fn approve_all(&mut self) {
        self.approve().await;
        if self.requests.entries.iter().any(|entry| entry.always) {
            self.approve_change().await;
        }
    }

    /// The places of the entries that pass a test.
    pub fn places(&self, test: fn(&Entry) -> bool) -> Vec<usize> {
        (0..self.requests.entries.len()).filter(|at| test(&self.requests.entries[*at])).collect()
    }

    /// A good version is given the time to go down the whole path.
    pub async fn see_through(&mut self) {
        self.clear_way().await;
        self.upload(Quality::Good).await;
        let takers = self.places(|it| !matches!(it.source, Source::None | Source::Pin(_)));
        self.until_served(&takers, takers.len()).await;
    }
}

/// Gives an entry one or two twins that take the same versions, and groups them in any order.
fn add_group(rng: &mut Rng, requests: &mut Requests) {
    let entries = &mut requests.entries;
    let models = (0..entries.len()).filter(|at| entries[*at].source != Source::None);
    let at = rng.choice(Vec::from_iter(models)).unwrap();
    let model = entries[at].clone();
    let mut group = vec![at];
    for _ in 0..if rng.u8(..3) == 0 { 2 } else { 1 } {
        let is_pair = rng.u8(..3) == 0;
        let mut twin = scene::named_entry(rng, entries.len(), is_pair, model.source.clone());
        twin.manual = model.manual;
        twin.joint = model.joint;
        twin.imports = model.imports;
        twin.create &= !requests.upkeep;
        group.push(entries.len());
        entries.push(twin);
    }
    rng.shuffle(&mut group);
    requests.group = group;
}

/// Gives checks to one entry, and to about half of the others.
fn add_checks(rng: &mut Rng, requests: &mut Requests) {
    let certain = if rng.bool() { 0 } else { rng.usize(..requests.entries.len()) };
    for (at, entry) in requests.entries.iter_mut().enumerate() {
        if at == certain || rng.bool() {
            entry.checks = if rng.u8(..4) == 0 { &["smoke", "load"] } else { &["smoke"] };
        }
    }
    requests.check_timeout = [300, 300, 1800][rng.usize(..3)];
}
