//! The checks of the stack and its own resources.

use std::collections::BTreeSet;

use jiff::SignedDuration;

use super::{
    Faults,
    Level::{Failed, Warning},
};
use crate::{
    aws::{
        Error,
        stack::{RuleFault, Stack, is_versioned, rule_fault, sends_events},
    },
    controller::Controller,
    model::{FIRST_RELEASE, ROOT, RunRecord, VERSION, list},
};

/// How long after a stack's update began its old functions may still have run.
const LONGEST_UPDATE: SignedDuration = SignedDuration::from_mins(20);

pub fn status(cx: &Controller, stack: &Stack, deploy: &str) -> Faults {
    let mut faults = Faults::new();
    let output = |name: &str| stack.outputs.get(name).map_or("", String::as_str);
    if !matches!(stack.status.as_str(), "CREATE_COMPLETE" | "UPDATE_COMPLETE") {
        let fix = format!("read its events in CloudFormation, and run {deploy}");
        faults.push((Failed, format!("it is {}", stack.status), fix));
    }
    if output("Bucket") != &*cx.bucket.name || output("Table") != &*cx.ledger.table {
        let what = "BEANPOLE_BUCKET or BEANPOLE_TABLE is not this stack's";
        faults.push((Failed, what.into(), "unset them, or pass --stack".into()));
    }
    if output("ObserveOnly") == "true" {
        let fix = format!("run {deploy} --no-observe-only");
        faults.push((Warning, "it only observes".into(), fix));
    }
    faults
}

pub async fn version(cx: &Controller, stack: &Stack, deploy: &str) -> Result<Faults, Error> {
    let mut releases = BTreeSet::from([stack.release().to_owned()]);
    // `cargo lambda deploy` changes a function, and not its stack.
    for name in ["resync", "cleanup"] {
        let RunRecord { at, release, .. } = cx.ledger.get::<RunRecord>(ROOT, name).await?.value;
        let is_since = at > stack.updated + LONGEST_UPDATE;
        releases.extend(is_since.then(|| release.unwrap_or(FIRST_RELEASE.into())));
    }
    let others = list(releases.iter().filter(|release| *release != VERSION));
    let what = format!("this command line is {VERSION}, and the functions run {others}");
    let fix = format!("get the newer one's command line, and run {deploy}");
    Ok(if others.is_empty() { Faults::new() } else { vec![(Warning, what, fix)] })
}

pub async fn rules(cx: &Controller, stack: &Stack) -> Result<Faults, Error> {
    let put_back =
        "put it back as the stack has it: CloudFormation's drift detection shows the difference";
    let mut faults = Faults::new();
    for name in stack.rules().await? {
        let (what, fix) = match rule_fault(&cx.bus, &name).await? {
            None => continue,
            Some(RuleFault::Disabled) => {
                ("is disabled", format!("aws events enable-rule --name {name}"))
            }
            Some(RuleFault::Gone) => ("is gone", put_back.into()),
            Some(RuleFault::NoTarget) => ("has no target", put_back.into()),
        };
        faults.push((Failed, format!("{name} {what}"), fix));
    }
    Ok(faults)
}

pub async fn storage(cx: &Controller, stack: &Stack) -> Result<Faults, Error> {
    let (mut faults, bucket, table) = (Faults::new(), &cx.bucket.name, &cx.ledger.table);
    if !is_versioned(&cx.bucket).await? {
        let enabled = "--versioning-configuration Status=Enabled";
        let fix = format!("aws s3api put-bucket-versioning --bucket {bucket} {enabled}");
        faults.push((Failed, "the bucket is not versioned".into(), fix));
    }
    if !sends_events(&cx.bucket).await? {
        let what = "the bucket sends no events, so uploads wait for the resync";
        let fix = format!("turn on Amazon EventBridge under the event notifications of {bucket}");
        faults.push((Failed, what.into(), fix));
    }
    if !stack.is_recoverable(table).await? {
        let fix = format!("turn on point-in-time recovery for {table}");
        faults.push((Warning, "the table has no point-in-time recovery".into(), fix));
    }
    Ok(faults)
}

pub async fn schedules(cx: &Controller, stack: &Stack) -> Result<Faults, Error> {
    let mut faults = Faults::new();
    for (name, function, minutes) in [("resync", "reconcile", 15), ("cleanup", "cleanup", 60)] {
        let run = cx.ledger.get::<RunRecord>(ROOT, name).await?.value;
        let log = format!("read the log /aws/lambda/{}-{function}", stack.name);
        if run.at.is_zero() {
            let fix = format!("a new stack needs {minutes} minutes; after that, {log}");
            faults.push((Warning, format!("the {name} has not run yet"), fix));
        } else if let Some(error) = run.error {
            faults.push((Failed, format!("the last {name} failed: {error}"), log));
        } else if cx.now() > run.at + SignedDuration::from_mins(2 * minutes + 5) {
            faults.push((Failed, format!("the {name} last ran at {:.0}", run.at), log));
        }
    }
    Ok(faults)
}

pub async fn trail(stack: &Stack) -> Result<Faults, Error> {
    let what = "none is logging, so outside changes are seen later";
    let fault = (Warning, what.into(), "create a CloudTrail trail of management events".into());
    Ok(if stack.has_trail().await? { Faults::new() } else { vec![fault] })
}

pub async fn dead_letters(stack: &Stack) -> Result<Faults, Error> {
    let mut faults = Faults::new();
    for (output, queue) in &stack.outputs {
        if let Some(function) = output.strip_suffix("DeadLetters").map(str::to_lowercase)
            && let count @ 1.. = stack.messages(queue).await?
        {
            let log = format!("/aws/lambda/{}-{function}", stack.name);
            let purge = format!("`aws sqs purge-queue --queue-url {queue}`");
            let fix =
                format!("find the cause in {log}, then run {purge}. The resync does the work");
            faults.push((Failed, format!("{function} gave up on {count}"), fix));
        }
    }
    Ok(faults)
}
