//! `doctor`: what is wrong with the installation, and the fix for each thing.

use std::collections::{BTreeMap, BTreeSet};

use Level::{Failed, Warning};
use jiff::SignedDuration;
use serde::Serialize;
use serde_json::json;

use crate::{
    aws::{
        Cause, Error, Filter, iam,
        stack::{RuleFault, Stack, is_versioned, rule_fault, sends_events},
        wording::Meaning,
    },
    cli::{
        Exit, Exited, Session, Stop,
        rights::{self, Shortfall},
    },
    controller::{Controller, LocalFiles, Scope, branches, preview::look},
    model::{
        Application, Currency, EnvName, EnvRecord, FIRST_RELEASE, ROOT, RunRecord, Stored, VERSION,
        list, topic,
    },
    plan::versions::quota::is_nearly_full,
};

/// How long after a stack's update began its old functions may still have run.
const LONGEST_UPDATE: SignedDuration = SignedDuration::from_mins(20);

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

fn status(cx: &Controller, stack: &Stack, deploy: &str) -> Faults {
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

async fn version(cx: &Controller, stack: &Stack, deploy: &str) -> Result<Faults, Error> {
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

async fn rules(cx: &Controller, stack: &Stack) -> Result<Faults, Error> {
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

async fn storage(cx: &Controller, stack: &Stack) -> Result<Faults, Error> {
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

async fn schedules(cx: &Controller, stack: &Stack) -> Result<Faults, Error> {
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

/// Missing rights, going by the denials met so far: IAM cannot say what Beanstalk will need.
async fn permissions(cx: &Controller, deploy: &str) -> Result<Faults, Error> {
    let mut faults = Faults::new();
    let grant = format!(
        "mend any finding under `rights`, or else put the missing right in a policy and run \
         {deploy} --extra-deploy-policy ARN"
    );
    let resync = cx.ledger.get::<RunRecord>(ROOT, "resync").await?.value;
    let envs = cx.beanstalk.environments(&Filter::default()).await?;
    for app in cx.ledger.applications().await? {
        let records = cx.ledger.all::<_, EnvRecord>(&app, EnvName::known).await?;
        for (name, Stored { value: record, .. }) in &records {
            // Only these quote AWS. A failure does so after it has named the options.
            let error = record.waiting.as_ref().filter(|_| record.reported.has(topic::ERROR));
            let failure = record.settings.failure.as_ref().map(|failure| &failure.message);
            let quoted = failure.and_then(|text| Some((text, text.split_once(": ")?.1)));
            if let Some((text, words)) = error.map(|it| (&it.text, &*it.text)).or(quoted)
                && Meaning::Denial.is_in(words)
            {
                faults.push((Failed, format!("{name}: {text}"), grant.clone()));
            }
        }
        let envs = || envs.iter().filter(|env| env.app == app && env.is_alive());
        let is_seen = |name| {
            let identity = records.get(name).map(|record| &record.value.identity);
            identity.is_some_and(|identity| identity.id.is_some() && identity.gone.is_none())
        };
        let hidden = envs().filter(|env| env.updated < resync.at && !is_seen(&env.name));
        let hidden = list(hidden.map(|env| &env.name));
        if !hidden.is_empty() {
            let what = format!(
                "the functions do not see {hidden}, so cleanup could take their versions for unused"
            );
            let fix = "let them describe every environment: check the permissions boundary and \
                       service control policies";
            faults.push((Failed, what, fix.into()));
        }
    }
    Ok(faults)
}

async fn trail(stack: &Stack) -> Result<Faults, Error> {
    let what = "none is logging, so outside changes are seen later";
    let fault = (Warning, what.into(), "create a CloudTrail trail of management events".into());
    Ok(if stack.has_trail().await? { Faults::new() } else { vec![fault] })
}

async fn dead_letters(stack: &Stack) -> Result<Faults, Error> {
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

async fn room(cx: &Controller) -> Result<Faults, Error> {
    let (mut faults, used) = (Faults::new(), cx.beanstalk.versions(None).await?.len());
    let quota = cx.beanstalk.version_quota().await?.unwrap_or(usize::MAX);
    if is_nearly_full(quota, used) {
        let level = if used >= quota { Failed } else { Warning };
        let fix = "add or tighten `retention` (`beanpole cleanup --dry-run` shows what stays), or \
                   ask AWS for more";
        faults.push((level, format!("the region holds {used} of {quota} versions"), fix.into()));
    }
    let ours = cx.ledger.applications().await?;
    for Application { name, lifecycle_policy, .. } in cx.beanstalk.applications(None).await? {
        if lifecycle_policy && ours.contains(&name) {
            let what =
                format!("Beanstalk's lifecycle policy is on for {name}, and knows nothing of pins");
            faults.push((Warning, what, "turn it off, and use `retention`".into()));
        }
    }
    Ok(faults)
}

async fn manifests(cx: &Controller) -> Result<Faults, Error> {
    let (mut faults, fix) = (Faults::new(), "correct it; `beanpole check` reads it offline");
    for app in cx.ledger.applications().await? {
        let error = cx.files.manifest(&app).await?.manifest.err();
        faults.extend(error.map(|error| (Failed, error.to_string(), fix.into())));
    }
    Ok(faults)
}

async fn alarms(cx: &Controller) -> Result<Faults, Error> {
    let mut faults = Faults::new();
    for app in cx.ledger.applications().await? {
        let loaded = cx.files.manifest(&app).await?;
        for (name, entry) in loaded.valid().into_iter().flat_map(|manifest| &manifest.entries) {
            let known = cx.cloudwatch.alarms(&entry.health.alarms).await?;
            for alarm in entry.health.alarms.iter().filter(|alarm| !known.contains_key(*alarm)) {
                let fix = "create it in this region, or correct `health.alarms`";
                faults.push((
                    Failed,
                    format!("{name}: there is no alarm named {alarm}"),
                    fix.into(),
                ));
            }
        }
    }
    Ok(faults)
}

async fn platforms(cx: &Controller) -> Result<Faults, Error> {
    let (apps, mut known, mut faults) =
        (cx.ledger.applications().await?, BTreeMap::new(), Faults::new());
    for env in cx.beanstalk.environments(&Filter::default()).await? {
        let Some(arn) = env.platform_arn().filter(|_| env.is_alive() && apps.contains(&env.app))
        else {
            continue;
        };
        if !known.contains_key(arn.branch()) {
            known.insert(
                arn.branch().to_owned(),
                branches::known(cx, &arn, None).await?.unwrap_or_default(),
            );
        }
        let currency = Currency::of(&arn, &known[arn.branch()]);
        let current = format!("{} is on {} {}", env.name, currency.branch, currency.version);
        let detail = currency.news(&env.name).unwrap_or(current);
        let advice = currency.advice();
        faults.push((
            advice.map_or(Level::Ok, |_| Warning),
            detail,
            advice.unwrap_or_default().into(),
        ));
    }
    Ok(faults)
}

/// The environments that have outgrown the stack's rights, and the saved configurations that their
/// instances could overwrite.
async fn of_rights(
    Session { cx, config, .. }: &Session,
    stack: &Stack,
    deploy: &str,
) -> Result<[Faults; 2], Error> {
    let roles = iam::roles(config).await?;
    let [mut outgrown, mut unprotected] = [Faults::new(), Faults::new()];
    for app in cx.ledger.applications().await? {
        let read = async {
            let mut snapshot = look(cx, &app, &Scope::Whole, &LocalFiles::default()).await?;
            Shortfall::read(cx, &mut snapshot, &roles, Some(stack)).await
        };
        let install = rights::for_application(deploy, &app);
        match read.await {
            Ok(Shortfall { lacks, exposures }) => {
                let fix = format!("run {install}");
                outgrown.extend(lacks.into_iter().map(|lack| (Warning, lack, fix.clone())));
                let fix = format!("run {install} --protect-saved");
                let named = exposures.into_iter().map(|exposure| format!("{app}: {exposure}"));
                unprotected.extend(named.map(|exposure| (Warning, exposure, fix.clone())));
            }
            Err(Stop(_, why)) => {
                let fix = "mend that, and run `beanpole doctor` again".to_owned();
                let unchecked = (Warning, format!("{app} was not checked: {why}"), fix);
                outgrown.push(unchecked.clone());
                unprotected.push(unchecked);
            }
        }
    }
    Ok([outgrown, unprotected])
}
