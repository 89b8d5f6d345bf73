//! Reading all that `status` shows of one application.

use std::collections::BTreeSet;

use serde::Serialize;

use crate::{
    aws::Error,
    controller::{
        Controller, LocalFiles, Scope, apply,
        faults::standing,
        preview::{look, report_what_can_be_read},
    },
    ledger::Listing,
    model::{App, ApplyRecord, Outcome, UploadRecord, UploadWait, list},
    plan::{
        Wait,
        report::{AppReport, Detail},
        summary::{Summary, summaries},
    },
};

/// One application. This is released JSON output.
#[derive(Serialize)]
pub struct Standing {
    #[serde(flatten)]
    pub report: AppReport,
    pub entries: Vec<Summary>,
    pub faults: Vec<String>,
    pub uploads: Vec<String>,
    /// What could not be read, and why.
    #[serde(skip)]
    pub unread: Vec<String>,
}

impl Standing {
    /// Reads as much as can be read.
    pub async fn read(cx: &Controller, app: &App) -> Result<Self, Error> {
        let snapshot = look(cx, app, &Scope::Whole, &LocalFiles::default()).await?;

        let loaded = snapshot.loaded.clone();
        let record = snapshot.record.value.clone();
        let (report, errors) = report_what_can_be_read(cx, snapshot, Detail::Quick).await;
        let mut unread =
            Vec::from_iter(errors.iter().map(|(name, error)| format!("{name}: {error}")));
        let mut or_note = |lines: Result<Vec<String>, Error>| {
            lines.inspect_err(|error| unread.push(format!("{app}: {error}"))).unwrap_or_default()
        };
        let mut faults = or_note(standing(cx, app).await);
        let uploads = or_note(uploads(cx, app).await);
        faults.extend(unfinished(cx, app, loaded.staging.0.clone().map(|it| it.value)).await);
        // We may be able to read a template that the functions may not.
        let sound = report.environments.iter().filter(|env| !env.waits_for(Wait::is_bad_input));
        for name in BTreeSet::from_iter(sound.flat_map(|env| &env.templates)) {
            faults.extend(record.reported.has(&format!("template {name}")).then(|| {
                format!("The template {name} is held up: the functions could not use it. See `beanpole history {app}/`")
            }));
        }
        let entries = summaries(&report, &record, loaded.in_force(), cx.now());
        Ok(Self { report, entries, faults, uploads, unread })
    }

    /// What is wrong with the application as a whole.
    pub fn troubles(&self) -> Vec<String> {
        let rest = if self.report.environments.iter().any(|env| env.managed) {
            "Watches, rollbacks and commands go by the last good one"
        } else {
            "There is no earlier good one, so rollbacks wait too"
        };
        let manifest =
            self.report.manifest_error.iter().map(|error| {
                format!("The manifest is broken, so nothing new starts. {rest}. {error}")
            });
        // The entries that would take an upload say so, if the stack only observes.
        let observed = UploadWait::ObserveOnly.explain(&self.report.application);
        let uploads = self.uploads.iter().filter(|line| !line.ends_with(&observed));
        let waits = self.report.environments.iter().flat_map(|env| &env.waiting);
        let files = waits.filter_map(|reason| match &reason.wait {
            Wait::BrokenFile { error } if self.report.manifest_error.is_none() => {
                Some(error.clone())
            }
            _ => None,
        });
        manifest
            .chain(BTreeSet::from_iter(files))
            .chain(self.faults.clone())
            .chain(uploads.cloned())
            .collect()
    }
}

/// What is left of any apply that did not finish.
async fn unfinished(
    cx: &Controller,
    app: &App,
    applies: Result<ApplyRecord, Error>,
) -> Option<String> {
    match applies {
        Err(error) => Some(format!("Every file that `beanpole apply` wrote is held up: {error}")),
        Ok(ApplyRecord { open: Some(began), .. }) => Some(format!(
            "An apply that began at {began:.0} has not finished, and has changed nothing. If it was interrupted, run it again"
        )),
        Ok(ApplyRecord { void, .. }) if void.is_empty() => None,
        Ok(_) => {
            let paths = list(apply::read(cx, app).await.ok()?.covered.keys());
            (!paths.is_empty()).then(|| format!(
                "S3 shows {paths} as an unfinished apply left it, which beanpole passes over. Run `beanpole apply` again"
            ))
        }
    }
}

/// The uploads that are waiting, and the newest one if it was refused.
async fn uploads(cx: &Controller, app: &App) -> Result<Vec<String>, Error> {
    let Listing { records, damaged } = cx.ledger.list::<_, UploadRecord>(app, String::from).await?;
    let waiting = records.iter().filter_map(|(path, it)| Some((path, it.value.why_waiting(app)?)));
    let waiting = waiting.chain(damaged.iter().map(|(path, error)| (path, error.to_string())));
    let waiting = waiting.map(|(path, why)| format!("{app}/{path} waits: {why}"));
    let latest = records.values().filter_map(|stored| stored.value.handled.last());
    let newest = latest.max_by_key(|last| &last.stamp);
    let refused = newest.and_then(|last| match &last.outcome {
        Outcome::Rejected { reason } => Some(format!("{} was refused: {reason}", last.stamp.key)),
        _ => None,
    });
    Ok(waiting.chain(refused).collect())
}
