//! The scene that a history begins with: its entries, and the environments that exist.

use std::{array, sync::LazyLock, time::Duration};

use beanpole::sandbox::{NewEnvironment, OptionKey, Sandbox};
use fastrand::Rng;

use super::{
    requests::{
        APP, Entry, File, KEPT, Quality, Replacement, Requests, Retention, Source, Template,
        VARIABLES, base_text, secret,
    },
    upkeep,
};

/// An environment of the application that no manifest names.
pub const BYSTANDER: &str = "shop-legacy";

const POLICIES: [&str; 6] = [
    "AllAtOnce",
    "AllAtOnce",
    "TrafficSplitting",
    "Rolling",
    "RollingWithAdditionalBatch",
    "Immutable",
];

/// The fewest entries in a wide wave.
pub const WIDE: usize = 25;

static NUMBERED: LazyLock<[String; 30]> =
    LazyLock::new(|| array::from_fn(|at| format!("shop-{at:02}")));

/// What a history is mostly about.
#[derive(Clone, Copy, PartialEq)]
pub enum Theme {
    /// Every feature at once.
    Mixed,
    /// Uploads, versions and their cleanup.
    Versions,
    /// Platforms and restarts, with little in their way.
    Upkeep,
    /// A template that many entries share.
    WideWave,
    /// A template that has harmed several entries from the start, and whose fix fails.
    FailedFix,
}

impl Theme {
    pub fn of(seed: u64) -> Self {
        match (seed % 12, seed % 60) {
            (5 | 11, _) => Self::Versions,
            (2, _) => Self::Upkeep,
            (_, 7) => Self::WideWave,
            (_, 31) => Self::FailedFix,
            _ => Self::Mixed,
        }
    }
}

/// The names that entries take, each with the sides that it has as a pair.
const NAMES: [(&str, [&str; 2]); 6] = [
    ("shop-a", ["shop-a-blue", "shop-a-green"]),
    ("shop-b", ["shop-b-blue", "shop-b-green"]),
    ("shop-c", ["shop-c-blue", "shop-c-green"]),
    ("shop-d", ["shop-d-blue", "shop-d-green"]),
    ("shop-e", ["shop-e-blue", "shop-e-green"]),
    ("shop-f", ["shop-f-blue", "shop-f-green"]),
];

pub fn first_requests(rng: &mut Rng, grace: u32, theme: Theme) -> Requests {
    let is_mixed = theme == Theme::Mixed;
    let mut entries = match theme {
        Theme::WideWave => {
            let names = &NUMBERED[..rng.usize(WIDE..=NUMBERED.len())];
            names.iter().map(|name| entry(rng, name, vec![name], Source::None)).collect()
        }
        Theme::FailedFix => {
            NAMES[..3].iter().map(|(name, _)| entry(rng, name, vec![name], Source::None)).collect()
        }
        Theme::Mixed | Theme::Versions | Theme::Upkeep => any_entries(rng, theme),
    };
    let upkeep = theme == Theme::Upkeep || (is_mixed && rng.bool());
    // A launch would lack the secret.
    entries.iter_mut().for_each(|entry| entry.create &= !upkeep);
    let width = entries.len();
    let last = entries.last_mut().unwrap();
    last.always = is_mixed && !last.manual && rng.u8(..6) == 0;
    let retention = Retention {
        keep_last: rng.u32(..2),
        keep_days: u64::from(rng.u8(..6) == 0),
        keep_per_environment: rng.u32(..2),
        trash_days: rng.u64(..2),
        adopt: rng.bool(),
        delete_uploads: rng.u8(..4) == 0,
    };
    Requests {
        manifest: File::Missing,
        max_parallel: match theme {
            // Either most wait for a turn, or most take the change at once.
            Theme::WideWave => [4, width - 3, width][rng.usize(..3)],
            Theme::FailedFix => rng.usize(2..=width),
            _ => rng.usize(1..width.max(2)),
        },
        entries,
        process: rng.u8(..8) == 0,
        grace,
        reverts: rng.u8(..3) > 0 && theme != Theme::FailedFix,
        alarms: rng.u8(..3) == 0,
        layered: rng.u8(..3) == 0,
        windows: is_mixed && rng.u8(..4) == 0,
        upkeep,
        replacement: match rng.clone().u8(..6) {
            0 => Replacement::AllAtOnce,
            1 => Replacement::DowntimeAllowed,
            _ => Replacement::Rolling,
        },
        retention: (rng.u8(..8) > 0).then_some(retention),
        template: Template {
            file: File::Missing,
            saved: rng.u8(..8) == 0,
            revision: 0,
            quality: Quality::Good,
            extra: false,
        },
        group: Vec::new(),
        check_timeout: 0,
        source_region: None,
        import_soak: Duration::ZERO,
        moves: false,
    }
}

/// One entry, a promotion from one or two, or several that share only the template.
fn any_entries(rng: &mut Rng, theme: Theme) -> Vec<Entry> {
    use Source::{Follow, Promote};
    let sources = match rng.u8(..if theme == Theme::Versions { 8 } else { 20 }) {
        0..4 => vec![Follow],
        4..9 => vec![Follow, Promote],
        9..14 => vec![Follow, Follow, Promote],
        14..17 => vec![Follow, Source::None],
        17..19 => vec![Source::None; 3],
        _ => vec![Source::None; 6],
    };
    let width = sources.len();
    let share_of_pairs = if width > 3 { 0.0 } else { [0.0, 0.5, 0.8][rng.usize(..3)] };
    let mut entries = Vec::new();
    for ((name, sides), source) in NAMES.into_iter().zip(sources) {
        let sides = if rng.f64() < share_of_pairs { sides.to_vec() } else { vec![name] };
        let mut new = entry(rng, name, sides, source);
        new.joint = new.source == Promote && width == 3;
        new.after |= new.source == Source::None && !entries.is_empty() && rng.u8(..4) == 0;
        entries.push(new);
    }
    entries
}

/// The entry that has this place among the names.
pub fn named_entry(rng: &mut Rng, at: usize, is_pair: bool, source: Source) -> Entry {
    let (name, sides) = NAMES[at];
    entry(rng, name, if is_pair { sides.to_vec() } else { vec![name] }, source)
}

fn entry(rng: &mut Rng, name: &'static str, sides: Vec<&'static str>, source: Source) -> Entry {
    let is_pair = sides.len() == 2;
    Entry {
        name,
        renamed: false,
        sides,
        listed: true,
        bound: true,
        after: source == Source::Promote,
        create: source != Source::None && rng.u8(..10) == 0,
        manual: source == Source::Promote && rng.u8(..3) == 0,
        overrides: source == Source::None && !is_pair && rng.u8(..4) == 0,
        source,
        rule: 0,
        own: None,
        // The longest outlasts the time for which an old side drains.
        watch: if is_pair && rng.u8(..8) == 0 { 360 } else { [0, 30, 30][rng.usize(..3)] },
        repair: rng.u8(..3) == 0,
        suspend: false,
        suspended: false,
        hold: None,
        or_hold: Vec::new(),
        is_hold_later: false,
        settings_held: false,
        whole: None,
        always: false,
        joint: false,
        thaws: None,
        is_group_hold: false,
        is_held_back: false,
        checks: &[],
        shares: false,
        imports: false,
        branch: None,
    }
}

/// Adds the environments that are not to be launched, and everything that no manifest names.
pub fn build(sandbox: &Sandbox, rng: &mut Rng, requests: &Requests) {
    let policy = POLICIES[rng.usize(..POLICIES.len())];
    let add = |new: NewEnvironment| {
        let new = new.option("aws:elasticbeanstalk:command", "DeploymentPolicy", policy);
        let new = if requests.upkeep { upkeep::with_secret(sandbox, new) } else { new };
        let rolls = requests.upkeep && requests.replacement == Replacement::Rolling;
        let new = if rolls { new.rolling() } else { new };
        sandbox.eb().add_environment(new.option(VARIABLES, "THEIRS", "hush-theirs"))
    };
    // The oldest environments are listed last, and so are on the second page.
    add(NewEnvironment::new(APP, BYSTANDER).label("old"));
    for entry in &requests.entries {
        sandbox.set_alarm(entry.name, false);
        sandbox.eb().visit(&entry.prefix());
    }
    for entry in requests.entries.iter().filter(|entry| !entry.create) {
        for (at, side) in entry.sides.iter().enumerate() {
            let new = NewEnvironment::new(APP, side).label("v0");
            let new = if entry.overrides { new.option(VARIABLES, "EXTRA", KEPT) } else { new };
            let is_live = entry.is_pair() && at == 0;
            let env = add(if is_live { new.cname_prefix(&entry.prefix()) } else { new });
            if !entry.is_pair() {
                sandbox.eb().visit(env.cname_prefix().unwrap());
            }
        }
    }
    add(NewEnvironment::new("blog", "blog-prod").label("v1"));
    sandbox.eb().add_version("blog", "v2");
    sandbox.eb().add_version(APP, "spare");
    sandbox.put_object("shop/templates/base.cfg.yml", base_text());
}

/// Gives the environments the templates' values beforehand, as if these had been imported from them.
pub fn adopt(sandbox: &Sandbox, requests: &Requests) {
    let template = requests.template;
    let values = [
        ("REVISION", Some(template.revision)),
        ("EXTRA", template.extra.then_some(0)),
        ("BASE", requests.layered.then_some(0)),
    ];
    // Without `takeover`, a value would be an override if the template moved on before the first look.
    let existing = requests.entries.iter().filter(|entry| !entry.create && !entry.overrides);
    for side in existing.flat_map(|entry| &entry.sides) {
        sandbox.eb().edit(side, |env| {
            for (name, value) in values {
                if let Some(value) = value {
                    env.options.entry(OptionKey::new(VARIABLES, name)).or_insert(secret(value));
                }
            }
        });
    }
}
