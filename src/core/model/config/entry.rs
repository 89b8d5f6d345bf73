//! One entry under `environments`, and the rules that need no other entry.

use std::sync::Arc;

use jiff::SignedDuration;

use super::{
    Field, Fields, Kind, Mistake, Pair, Result, checks,
    error::word_or,
    globs::Globs,
    settings,
    stacks::{self, Stacks},
    windows::Windows,
};
use crate::model::{
    Approval, DriftPolicy, Entry, EnvName, Health, HealthPolicy, MAKE_A_PAIR, PlatformRule,
    RollbackPolicy, Source, TemplateRef, Window, numbers, options::is_generated,
};

/// The keys that an entry may have. A test holds the schema and the reference to this list.
pub(super) const KEYS: &[&str] = &[
    "template",
    "layers",
    "follow",
    "version",
    "promote",
    "after",
    "soak",
    "approval",
    "takeover",
    "description",
    "settings",
    "ignore",
    "drift",
    "health",
    "rollback",
    "create",
    "cname_prefix",
    "suspend",
    "pair",
    "windows",
    "platform",
    "branch",
    "allow_downtime",
    "restart_on_rotation",
    "checks",
    "share",
];
pub(super) const HEALTH_KEYS: &[&str] = &["watch", "grace", "accept", "alarms"];

const APPROVALS: &[(&str, Approval)] =
    &[("auto", Approval::Auto), ("manual", Approval::Manual), ("always", Approval::Always)];
const DRIFT_POLICIES: &[(&str, DriftPolicy)] = &[
    ("report", DriftPolicy::Report),
    ("repair", DriftPolicy::Repair),
    ("ignore", DriftPolicy::Ignore),
];
const COLOURS: &[(&str, Health)] = &[
    ("Green", Health::Green),
    ("Yellow", Health::Yellow),
    ("Red", Health::Red),
    ("Grey", Health::Grey),
    ("Gray", Health::Grey),
];

pub(super) const ENVIRONMENT_NAME: &str =
    "an environment's name: 4 to 40 letters, digits and inner hyphens";
/// The most that one call to CloudWatch reads.
const MAX_ALARMS: usize = 100;
const MAX_SOURCES: usize = 10;

/// An entry whose mentions of other environments have yet to be checked.
pub(super) struct Draft<'a> {
    pub name: EnvName,
    pub line: usize,
    pub entry: Entry,
    pub fields: Fields<'a>,
}

/// What the entries of one manifest have in common.
#[derive(Default)]
pub(super) struct Shared {
    pub globs: Globs,
    pub windows: Windows,
    /// The windows of an entry that has none of its own.
    pub default_windows: Arc<[Window]>,
    pub stacks: Stacks,
}

pub(super) fn read<'a>(pair: &'a Pair, shared: &mut Shared) -> Result<Draft<'a>> {
    let name: EnvName = pair.key.parse().map_err(|_| {
        let key = word_or(&pair.key, "this key");
        Mistake::at(pair.line, format!("{key} must be {ENVIRONMENT_NAME}"))
    })?;
    if KEYS.contains(&&*name) && pair.value.pairs().is_none() {
        let cause = format!("`{name}` belongs to an entry: indent it more");
        return Err(Mistake::at(pair.line, cause));
    }
    let fields = Fields::new(&pair.value, &format!("`{name}`"), KEYS)?;
    let entry = entry(&fields, shared)?;
    check_needs(&entry, &fields)?;
    Ok(Draft { name, line: pair.line, entry, fields })
}

fn entry(fields: &Fields, shared: &mut Shared) -> Result<Entry> {
    let Shared { globs, windows, default_windows, stacks } = shared;
    let layers = fields.one_of(&["template", "layers"])?.map(templates).transpose()?;
    let ignore = fields.read("ignore", |it| it.list(|item| globs.read(item)))?;
    Ok(Entry {
        templates: layers.unwrap_or_default(),
        source: source(fields, globs, stacks)?.unwrap_or(Source::Unmanaged),
        after: fields.read("after", environment)?,
        soak: fields.read("soak", Field::duration)?.unwrap_or(SignedDuration::ZERO),
        approval: fields.read("approval", |it| it.choice(APPROVALS))?.unwrap_or(Approval::Auto),
        takeover: fields.flag("takeover")?.unwrap_or(false),
        description: fields.read("description", description)?,
        settings: fields.read("settings", settings::read)?.unwrap_or_default(),
        ignore: ignore.unwrap_or_default(),
        drift: fields.read("drift", |it| it.choice(DRIFT_POLICIES))?.unwrap_or(DriftPolicy::Report),
        health: fields.read("health", health)?.unwrap_or_default(),
        checks: fields.read("checks", checks::read)?.unwrap_or_default(),
        share: fields.flag("share")?.unwrap_or(false),
        group: None,
        rollback: rollback(fields)?,
        platform: fields.read("platform", platform)?,
        branch: fields.read("branch", branch)?,
        allow_downtime: fields.flag("allow_downtime")?.unwrap_or(false),
        restart_on_rotation: fields.flag("restart_on_rotation")?.unwrap_or(false),
        create: fields.flag("create")?.unwrap_or(false),
        cname_prefix: fields.read("cname_prefix", cname_prefix)?,
        suspend: fields.flag("suspend")?.unwrap_or(false),
        pair: fields.read("pair", pair)?,
        windows: fields.read("windows", |it| windows.read(it))?.unwrap_or(default_windows.clone()),
    })
}

fn platform(field: Field) -> Result<PlatformRule> {
    let expected =
        "`recommended`, or a version of its branch such as 4.7.1. Another branch goes in `branch`";
    field.parse(expected, |text| match text.strip_prefix('v').unwrap_or(text) {
        word if word.eq_ignore_ascii_case("recommended") => Some(PlatformRule::Recommended),
        version => numbers(version).map(|_| PlatformRule::Pinned(version.into())),
    })
}

fn branch(field: Field) -> Result<String> {
    let expected = "a branch's name, such as `Python 3.13 running on 64bit Amazon Linux 2023`, \
                    and not an ARN";
    field.parse(expected, |text| {
        let name = Vec::from_iter(text.split_whitespace()).join(" ");
        let is_valid = (1..=100).contains(&name.len())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || " .-_()+".contains(c));
        is_valid.then_some(name)
    })
}

fn rollback(fields: &Fields) -> Result<RollbackPolicy> {
    let Some(field) = fields.get("rollback") else { return Ok(RollbackPolicy::All) };
    match fields.flag("rollback") {
        Ok(Some(false)) => Ok(RollbackPolicy::Off),
        Ok(_) => Ok(RollbackPolicy::All),
        Err(_) => field.parse("true or false, or `version`", |text| {
            text.eq_ignore_ascii_case("version").then_some(RollbackPolicy::Version)
        }),
    }
}

fn check_needs(entry: &Entry, fields: &Fields) -> Result<()> {
    let promotes = matches!(entry.source, Source::Promote(_));
    let has_soak = fields.get("soak").is_some();
    let holds_nothing = entry.approval == Approval::Manual && !promotes;
    let needs_a_pair = format!(
        "needs `pair`, since only a swap is a known way back to the old branch. First {MAKE_A_PAIR}"
    );
    let is_unlaunchable =
        entry.pair.is_none() && entry.cname_prefix.as_deref().is_some_and(is_generated);
    let rules = [
        ("promote", !has_soak, "needs `soak`, such as `soak: 30m` or `soak: 0s`"),
        ("approval", holds_nothing, "holds only promotions: add `promote`, or write `always`"),
        ("create", entry.create && entry.templates.is_empty(), "needs a `template` to launch from"),
        ("pair", entry.cname_prefix.is_none(), "needs `cname_prefix`, which marks the live side"),
        ("branch", entry.pair.is_none(), &needs_a_pair),
        (
            "cname_prefix",
            is_unlaunchable,
            "is one that Beanstalk generated, which only a `pair` can use",
        ),
    ];
    rules.into_iter().try_for_each(|(key, unmet, complaint)| match fields.get(key) {
        Some(field) if unmet => Err(field.mistake(complaint)),
        _ => Ok(()),
    })
}

fn source(fields: &Fields, globs: &mut Globs, stacks: &Stacks) -> Result<Option<Source>> {
    let Some(field) = fields.one_of(&["follow", "version", "promote"])? else { return Ok(None) };
    let label = "a version label: 1 to 100 characters and no slash";
    Ok(Some(match field.key {
        "follow" => Source::Follow(globs.selection(field)?),
        "version" => Source::Pin(field.parse(label, |text| text.parse().ok())?),
        _ if (1..=MAX_SOURCES).contains(&field.node.items().len()) => {
            let source = |it| stacks::source(it, stacks)?.map_or_else(|| environment(it), Ok);
            Source::Promote(field.list(source)?)
        }
        _ => return Err(field.mistake(&format!("must name from 1 to {MAX_SOURCES} entries"))),
    }))
}

fn templates(field: Field) -> Result<Vec<TemplateRef>> {
    if let Kind::Map(pairs) = &field.node.kind
        && field.key == "template"
        && pairs.iter().all(|it| &*it.key != "saved")
    {
        let layers = field.fields(&["layers"])?.read("layers", |it| it.list(template))?;
        return Ok(layers.unwrap_or_default());
    }
    field.list(template)
}

fn template(field: Field) -> Result<TemplateRef> {
    let expected = "NAME or saved:NAME, with no space after the colon; \
                    a name has 1 to 100 characters, and no folder or .cfg.yml";
    field.parse(expected, |text| match text.strip_prefix("saved:") {
        Some(name) => name.trim_start().parse().ok().map(TemplateRef::Saved),
        None if text.ends_with(".cfg.yml") || text.ends_with(".cfg.yaml") => None,
        None => text.parse().ok().map(TemplateRef::File),
    })
}

fn environment(field: Field) -> Result<EnvName> {
    field.parse(ENVIRONMENT_NAME, |text| text.parse().ok())
}

fn description(field: Field) -> Result<String> {
    let text = field.text()?;
    // Beanstalk counts as Java does.
    match text.encode_utf16().count() {
        ..=200 => Ok(text.into()),
        length => Err(field.mistake(&format!("has {length} characters: shorten it to 200"))),
    }
}

fn health(field: Field) -> Result<HealthPolicy> {
    let fields = field.fields(HEALTH_KEYS)?;
    let accept = fields.read("accept", |field| match field.list(|it| it.choice(COLOURS))? {
        colours if colours.is_empty() => Err(field.mistake("needs a colour, such as [Green]")),
        colours => Ok(colours),
    })?;
    let alarms = fields.read("alarms", |field| match field.list(alarm)? {
        names if names.len() > MAX_ALARMS => Err(field.mistake(&format!(
            "takes at most {MAX_ALARMS} names: gather the rest in a composite alarm"
        ))),
        names => Ok(names),
    })?;
    let default = HealthPolicy::default();
    let watch = fields.read("watch", Field::duration)?.unwrap_or(default.watch);
    let grace = if watch.is_zero() { watch } else { default.grace };
    Ok(HealthPolicy {
        watch,
        grace: fields.read("grace", Field::duration)?.unwrap_or(grace),
        accept: accept.unwrap_or(default.accept),
        alarms: alarms.unwrap_or_default(),
    })
}

fn alarm(field: Field) -> Result<String> {
    field.parse("a CloudWatch alarm's name of at most 255 characters, and not its ARN", |text| {
        let valid = (1..=255).contains(&text.chars().count())
            && !text.contains(char::is_control)
            && !text.starts_with("arn:");
        valid.then(|| text.into())
    })
}

fn cname_prefix(field: Field) -> Result<String> {
    let expected = "the part of a CNAME before its region. One that you choose has 4 to 63 letters, \
                    digits and inner hyphens, and does not start with `eba-`";
    field.parse(expected, |text| {
        let chosen = text.split('.').next().filter(|_| is_generated(text)).unwrap_or(text);
        let valid = (4..=63).contains(&chosen.len())
            && chosen.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
            && chosen.trim_matches('-') == chosen
            && !chosen.to_ascii_lowercase().starts_with("eba-");
        valid.then(|| text.into())
    })
}

fn pair(field: Field) -> Result<[EnvName; 2]> {
    let pair = <[EnvName; 2]>::try_from(field.list(environment)?).ok();
    pair.filter(|[one, other]| !one.eq_ignore_ascii_case(other))
        .ok_or_else(|| field.mistake("must list two different environments, as in [blue, green]"))
}
