//! `plan`: what would happen, and why.

use indicatif::HumanBytes;
use serde::Serialize;

use crate::{
    aws::{iam, stack::Stack},
    cli::{
        Exit, Exited, Out, Session, Stop,
        args::PlanArgs,
        local::Gathered,
        rights::{self, Shortfall},
    },
    controller::{
        Scope, Snapshot,
        preview::{self, look},
    },
    model::{App, list, options},
    plan::{
        Wait,
        report::{AppReport, Detail, EnvReport, OptionChange, RetentionChange, Verb, WaitReport},
        review,
    },
};

/// A plan of a whole application.
#[derive(Serialize)]
pub struct Planned {
    #[serde(flatten)]
    pub report: AppReport,
    /// Why the files cannot be applied as they are.
    pub errors: Vec<String>,
    pub warnings: Vec<String>,
    pub retention: Option<RetentionChange>,
}

pub async fn run(session: &Session, args: &PlanArgs) -> Exited {
    let planned = make(session, &args.app, &Gathered::read(&args.files)?, args.show_values).await?;
    session.out.value(&planned);
    planned.show(&session.out, args.explain);
    Ok(if planned.is_refused() {
        Exit::Failed
    } else if args.check && planned.report.environments.iter().any(|env| env.pending) {
        Exit::Pending
    } else {
        Exit::Fine
    })
}

/// Plans with the local files in place of the bucket's.
pub async fn make(
    session: &Session,
    app: &App,
    local: &Gathered,
    show_values: bool,
) -> Result<Planned, Stop> {
    let (cx, (files, mut warnings)) = (&session.cx, local.for_plan()?);
    let mut snapshot = look(cx, app, &Scope::Whole, &files).await?;
    let manifest = snapshot.loaded.manifest.clone()?;
    if !manifest.iter().flat_map(|manifest| manifest.entries.values()).any(|entry| entry.create) {
        session.require_application(app).await?;
    }
    let Some(manifest) = manifest else {
        let absent = format!("the bucket has no {app}/beanpole.yml: start from `beanpole import`");
        return Err(Stop::failed(absent));
    };
    if files.manifest.is_some()
        && let Some(old) = cx.files.manifest_in_force(app).await?.in_force()
    {
        warnings.extend(review::of_change(old, &manifest));
    }
    if local.folders.is_empty() {
        let prefix = format!("{app}/templates/");
        let keys = cx.bucket.etags(&cx.bucket.name, &prefix).await?.into_keys();
        warnings.extend(keys.filter_map(|key| review::ignored(&key[prefix.len()..])));
    }
    let mut findings = preview::review(cx, &mut snapshot).await?;
    warnings.append(&mut findings.warnings);
    match of_rights(session, &mut snapshot).await {
        Ok(found) => warnings.extend(found),
        Err(Stop(_, why)) => warnings.push(format!("the stack's rights were not checked: {why}")),
    }
    let mut report = preview::report(cx, snapshot, Detail::full(show_values)).await?;
    report.foresee_promotions(&manifest);
    for env in &report.environments {
        findings.errors.extend(env.errors.iter().map(|error| format!("{}: {error}", env.name)));
    }
    let retention = match &files.manifest {
        Some(manifest) => preview::retention(cx, app, manifest).await?,
        None => None,
    };
    Ok(Planned { report, errors: findings.errors, warnings, retention })
}

/// The warnings about rights that the stack lacks, and about a missing Deny on saved configurations.
async fn of_rights(
    Session { cx, config, stack, place, .. }: &Session,
    snapshot: &mut Snapshot,
) -> Result<Vec<String>, Stop> {
    // The variables may name the bucket of another stack than this one.
    let is_ours =
        |it: &Stack| it.outputs.get("Bucket").is_some_and(|name| *name == *cx.bucket.name);
    let stack = Stack::find(config, stack).await?.filter(is_ours);
    let install = rights::install(stack.as_ref().map_or("STACK", |it| &it.name), place);
    let install = rights::for_application(&install, &snapshot.app);
    let roles = iam::roles(config).await?;
    let Shortfall { lacks, exposures } =
        Shortfall::read(cx, snapshot, &roles, stack.as_ref()).await?;
    let lacks = lacks
        .iter()
        .map(|it| format!("{it}: run `{install}`, which reads what runs and what is applied"));
    let exposures = exposures.iter().map(|it| format!("{it}: run `{install} --protect-saved`"));
    Ok(lacks.chain(exposures).collect())
}

impl Planned {
    /// Whether the files ask for something that will not be done.
    pub fn is_refused(&self) -> bool {
        let is_refusal = |wait: &Wait| wait.is_bad_input() || wait.refuses_platform();
        !self.errors.is_empty()
            || self.report.environments.iter().any(|it| it.waits_for(is_refusal))
    }

    pub fn show(&self, out: &Out, explain: bool) {
        for env in self.report.environments.iter().filter(|env| env.managed) {
            show(out, env, explain);
        }
        if let Some(RetentionChange { versions, deleted_before, deleted, bytes }) = &self.retention
        {
            let (count, size) = (deleted.len(), HumanBytes(*bytes));
            out.heading(format!(
                "retention: the next cleanup deletes {count} of {versions} versions ({size}). The rules in force would delete {deleted_before}"
            ));
            deleted.first().inspect(|_| out.line(format!("  - {}", list(deleted))));
        }
        self.warnings.iter().for_each(|warning| out.line(format!("warning: {warning}")));
        self.errors.iter().for_each(|error| out.trouble(format!("error: {error}")));
    }
}

pub fn show(out: &Out, env: &EnvReport, explain: bool) {
    let idle = if env.pending || env.waits_for(|it| matches!(it, Wait::Approval { .. })) {
        "waits"
    } else if !env.errors.is_empty() {
        "refused"
    } else {
        "no change"
    };
    out.heading(format!("{}: {}", env.name, env.next.as_deref().unwrap_or(idle)));
    let names = options::short_names(env.changes.iter().map(|change| &change.option));
    for (change, option) in env.changes.iter().zip(names) {
        out.line(format!("  {}", line(change, &option)));
    }
    let is_withdrawn = env
        .waits_for(|it| matches!(it, Wait::VersionWithdrawn { .. } | Wait::VersionRejected { .. }));
    let is_behind = env.pending && env.version != env.wanted && !is_withdrawn;
    if is_behind && let Some(wanted) = &env.wanted {
        out.line(format!("  version: {} -> {wanted}", env.version.as_deref().unwrap_or("none")));
    }
    env.upkeep.iter().for_each(|upkeep| out.line(format!("  {upkeep}")));
    explain_state(out, env);
    let names = options::short_names(env.origins.keys());
    for ((option, origin), name) in env.origins.iter().zip(names).filter(|_| explain) {
        let origin = if env.overrides.contains(option) { "its own override" } else { origin };
        out.line(format!("  {name} comes from {origin}"));
    }
}

/// Shows what it waits for, and how it differs from the desired state.
fn explain_state(out: &Out, env: &EnvReport) {
    for WaitReport { wait, message } in &env.waiting {
        match wait {
            Wait::Idle | Wait::Unmanaged => {}
            _ if wait.is_trouble() => out.trouble(format!("  {message}")),
            _ => out.line(format!("  {message}")),
        }
    }
    // An approval is only worth naming when there is something to approve.
    for WaitReport { wait, message } in &env.gates {
        let is_named = env.pending || !matches!(wait, Wait::Unapproved { .. });
        if is_named && !env.waits_for(|it| it == wait) {
            out.line(format!("  {message}"));
        }
    }
    for (lead, names) in
        [("changed from outside", &env.drift), ("kept as its own until `takeover`", &env.overrides)]
    {
        if !names.is_empty() {
            out.line(format!("  {lead}: {}", options::short_names(names).join(", ")));
        }
    }
    env.notes.iter().for_each(|note| out.line(format!("  {note}")));
}

fn line(change: &OptionChange, option: &str) -> String {
    let origin = &change.origin;
    let show =
        |value: &Option<String>| value.as_ref().map_or("(hidden)".into(), |v| format!("{v:?}"));
    let (from, to) = (show(&change.from), show(&change.to));
    let later = if change.deferred { ", later" } else { "" };
    match change.action {
        Verb::Remove => format!("- {option} ({origin}{later})"),
        Verb::Add => format!("+ {option} = {to} ({origin}{later})"),
        Verb::Change => format!("~ {option}: {from} -> {to} ({origin}{later})"),
    }
}
