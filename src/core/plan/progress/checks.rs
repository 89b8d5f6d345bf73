//! How checks bear on a command that follows a rollout. It ends at one, so that its caller can answer.

use jiff::Timestamp;
use serde::Serialize;

use super::{Ending, Stage, Trace, Verdict};
use crate::model::{CheckRequest, EnvName, EnvRecord, Kind, Label};

/// A request for a check that has no answer yet. This is JSON output.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct OpenCheck {
    pub environment: EnvName,
    pub check: String,
    pub id: String,
    pub url: Option<String>,
    pub deadline: Timestamp,
}

impl OpenCheck {
    pub(super) fn sentence(&self) -> String {
        let Self { environment, check, id, url, deadline } = self;
        let place = url.as_ref().map(|url| format!(" of {url}")).unwrap_or_default();
        format!(
            "the check {check}{place} is open until {deadline:.0}. Answer it with `beanpole answer \
             {environment} {check} pass|fail --id {id}`"
        )
    }
}

/// The `stage`, once the checks of the entry with this `name` are counted. An open check ends the
/// following if it is about `label`, or with none, if it was asked for `since` then.
pub fn with_checks(
    trace: &Trace,
    stage: Stage,
    name: &EnvName,
    label: Option<&Label>,
    since: Timestamp,
) -> Stage {
    let is_rollback = label.is_none() && rollback_before_a_check(trace).as_ref() == Some(&stage);
    if is_rollback || matches!(stage, Stage::Ended(ending, _) if ending != Ending::Fine) {
        return stage;
    }
    let is_about_it = |record: &&EnvRecord| label.is_none_or(|it| record.versions.runs(it));
    let checks = || trace.records().filter(is_about_it).map(|record| &record.checks);
    let open = checks().flat_map(|it| it.open()).filter(|it| label.is_some() || it.asked >= since);
    let show = |CheckRequest { check, id, url, deadline, .. }| OpenCheck {
        environment: name.clone(),
        check,
        id,
        url,
        deadline,
    };
    let open = Vec::from_iter(open.cloned().map(show));
    if !open.is_empty() {
        return Stage::AtCheck(open);
    }
    // A launch has no watch, so it succeeds before its checks have passed.
    match (checks().find(|it| it.is_owed), stage) {
        (Some(owed), Stage::Ended(..)) => match &owed.failure {
            Some(why) => Stage::Ended(Ending::Failed, why.clone()),
            None => Stage::Open(String::new()),
        },
        (_, stage) => stage,
    }
}

/// The `stage`, unless another entry has `ended` at a check and nothing is under way here. Whoever
/// follows must be free to answer before that check runs out, and this entry may be waiting for it.
pub fn beside_checks(trace: &Trace, stage: Stage, ended: &[Verdict]) -> Stage {
    match stage {
        Stage::Open(waiting)
            if trace.is_at_rest() && ended.iter().any(|it| !it.checks.is_empty()) =>
        {
            let why = if waiting.is_empty() { "it has yet to start".into() } else { waiting };
            Stage::Ended(Ending::Waiting, why)
        }
        stage => stage,
    }
}

/// The end of a rollback that has succeeded, while an earlier change goes on waiting for its check.
pub(super) fn rollback_before_a_check(trace: &Trace) -> Option<Stage> {
    let is_checking = trace.records().any(|record| record.checks.open().next().is_some());
    let last = trace.history.iter().rfind(|notice| notice.event == Kind::RollbackSucceeded)?;
    is_checking.then(|| Stage::Ended(Ending::Fine, last.message.clone()))
}
