//! `doctor`: what is wrong with the installation, and the fix for each thing.

mod applications;
mod installation;
mod sharing;

use Level::{Failed, Warning};
use applications::{alarms, manifests, of_rights, permissions, platforms, room};
use installation::{dead_letters, rules, schedules, status, storage, trail, version};
use serde::Serialize;
use serde_json::json;

use crate::{
    aws::Cause,
    cli::{Exit, Exited, Session, rights},
};

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Level {
    Ok,
    Warning,
    Failed,
}

#[derive(Serialize)]
struct Finding {
    check: &'static str,
    level: Level,
    detail: String,
    fix: Option<String>,
}

/// What a check found wrong: how badly, what, and the fix.
type Faults = Vec<(Level, String, String)>;

pub async fn run(session @ Session { cx, out, .. }: &Session) -> Exited {
    let stack = &session.find_stack().await?;
    let deploy = &rights::install(&stack.name, &session.place);
    let [outgrown, unprotected] = match of_rights(session, stack, deploy).await {
        Ok([outgrown, unprotected]) => [Ok(outgrown), Ok(unprotected)],
        Err(error) => [Err(error.clone()), Err(error)],
    };
    let checks = [
        ("stack", "it is complete, and acts", Ok(status(cx, stack, deploy))),
        ("version", "the functions are of this release", version(cx, stack, deploy).await),
        ("rules", "all are enabled, and have targets", rules(cx, stack).await),
        ("storage", "versioned, announced and recoverable", storage(cx, stack).await),
        ("schedules", "the resync and the cleanup have run", schedules(cx, stack).await),
        ("permissions", "the functions have met no denial", permissions(cx, deploy).await),
        ("rights", "they cover every managed environment", outgrown),
        ("trail", "one is logging", trail(stack).await),
        ("dead letters", "none", dead_letters(stack).await),
        ("quota", "there is room for versions", room(cx).await),
        ("manifests", "all can be read", manifests(cx).await),
        ("alarms", "all that are named exist", alarms(cx).await),
        ("platforms", "no environment has one", platforms(cx).await),
        ("saved configurations", "protected, or not used", unprotected),
        ("offers", "no entry shares", sharing::offers(cx, stack, deploy).await),
        ("sources", "none is in another stack", sharing::sources(cx, stack, deploy).await),
    ];
    let mut findings = Vec::new();
    for (check, fine, faults) in checks {
        let faults = faults.unwrap_or_else(|error| {
            let fix = if matches!(error.cause, Cause::Denied) {
                "attach the stack's OperatorPolicy to the identity that you use".into()
            } else {
                format!("run `beanpole doctor` again, then {deploy}")
            };
            vec![(Failed, error.to_string(), fix)]
        });
        if faults.is_empty() {
            findings.push(Finding { check, level: Level::Ok, detail: fine.into(), fix: None });
        }
        for (level, detail, fix) in faults {
            findings.push(Finding {
                check,
                level,
                detail,
                fix: Some(fix).filter(|fix| !fix.is_empty()),
            });
        }
    }
    for Finding { check, level, detail, fix } in &findings {
        match level {
            Level::Ok => out.line(format!("ok       {check}: {detail}")),
            Warning => out.heading(format!("warning  {check}: {detail}")),
            Failed => out.trouble(format!("failed   {check}: {detail}")),
        }
        fix.iter().for_each(|fix| out.line(format!("         fix: {fix}")));
    }
    out.value(&json!({ "checks": findings }));
    Ok(if findings.iter().any(|found| found.level == Failed) { Exit::Failed } else { Exit::Fine })
}
