//! The top of a manifest, and its `retention` block.

use std::collections::BTreeSet;

use super::{
    Field, Fields, Kind, Mistake, Node, Result,
    entry::{self, Draft, Shared},
    globs::Globs,
    relations::{self, Linked},
    stacks,
};
use crate::model::{MAX_KEEP_PER_ENVIRONMENT, Manifest, Retention};

pub(super) const KEYS: &[&str] = &[
    "environments",
    "groups",
    "max_parallel",
    "process",
    "retention",
    "stacks",
    "suspend",
    "windows",
];
pub(super) const RETENTION_KEYS: &[&str] = &[
    "keep_last",
    "keep_days",
    "keep_per_environment",
    "keep_terminated_days",
    "keep",
    "trash_days",
    "adopt",
    "delete_uploads",
];

const MAX_SETTINGS: usize = 32_000;
const MAX_TEMPLATES: usize = 200;
const MAX_DAYS: u32 = 36_500;
const MAX_COUNT: usize = 1_000_000;

pub(super) fn read(root: Node) -> Result<Manifest> {
    let fields = Fields::top(&root, "a manifest", KEYS)?;

    let shared = &mut Shared::default();
    shared.default_windows =
        fields.read("windows", |it| shared.windows.read(it))?.unwrap_or_default();

    shared.stacks = fields.read("stacks", stacks::read)?.unwrap_or_default();
    let drafts = fields.read("environments", |it| entries(it, shared))?.unwrap_or_default();
    let Linked { entries, groups } = relations::link(drafts, fields.get("groups"))?;
    Ok(Manifest {
        windows: shared.default_windows.clone(),
        max_parallel: fields.read("max_parallel", |it| it.number(1..=MAX_COUNT))?.unwrap_or(1),
        process: fields.flag("process")?.unwrap_or(false),
        suspend: fields.flag("suspend")?.unwrap_or(false),
        entries,
        groups,
        stacks: std::mem::take(&mut shared.stacks),
        retention: fields
            .written("retention")
            .map(|it| retention(it, &mut shared.globs))
            .transpose()?,
    })
}

fn entries<'a>(field: Field<'a>, shared: &mut Shared) -> Result<Vec<Draft<'a>>> {
    let complaint = "must map names to entries: write each as `name:`, with no dash before it";
    let pairs = field.node.pairs().ok_or_else(|| field.mistake(complaint))?;
    let (mut drafts, mut settings, mut templates) = (Vec::new(), 0, BTreeSet::new());
    for pair in pairs {
        let draft = entry::read(pair, shared)?;
        settings += draft.entry.settings.len();
        templates.extend(draft.entry.templates.iter().cloned());
        if settings > MAX_SETTINGS {
            let cause =
                format!("the entries have over {MAX_SETTINGS} settings: share them in a template");
            return Err(Mistake::at(pair.line, cause));
        }
        if templates.len() > MAX_TEMPLATES {
            let cause = format!(
                "the entries name over {MAX_TEMPLATES} templates: share them, and use `settings`"
            );
            return Err(Mistake::at(pair.line, cause));
        }
        drafts.push(draft);
    }
    Ok(drafts)
}

fn retention(field: Field, globs: &mut Globs) -> Result<Retention> {
    // Whoever writes `retention: null` or `false` may well mean that nothing is to be deleted.
    if !matches!(field.node.kind, Kind::Omitted | Kind::Map(_)) {
        let complaint = "must be `key: value` lines, or `{}` for the defaults: \
                         to delete nothing, remove the key";
        return Err(field.mistake(complaint));
    }
    let fields = field.fields(RETENTION_KEYS)?;
    let default = Retention::default();
    let count = |key, most| fields.read(key, |it| it.number(0..=most));
    let days = |key| fields.read(key, |it| it.number(0..=MAX_DAYS));
    let keep = fields.read("keep", |it| it.list(|item| globs.over_labels(item)))?;
    Ok(Retention {
        keep_last: count("keep_last", MAX_COUNT)?.unwrap_or(default.keep_last),
        keep_days: days("keep_days")?.unwrap_or(default.keep_days),
        keep_per_environment: count("keep_per_environment", MAX_KEEP_PER_ENVIRONMENT)?
            .unwrap_or(default.keep_per_environment),
        keep_terminated_days: days("keep_terminated_days")?.unwrap_or(default.keep_terminated_days),
        keep: keep.unwrap_or(default.keep),
        trash_days: days("trash_days")?.unwrap_or(default.trash_days),
        adopt: fields.flag("adopt")?.unwrap_or(default.adopt),
        delete_uploads: fields.flag("delete_uploads")?.unwrap_or(default.delete_uploads),
    })
}
