//! `doctor`: what is wrong with the installation, and the fix for each thing.

use jiff::SignedDuration;
use serde::Serialize;
use serde_json::{Value, json};

use super::{Exit, Outcome, Session};
use crate::{
    aws::{Cause, Error, Filter, Stack},
    model::{
        key::{SAVED, saved_bucket},
        manifest::Glob,
        name::{App, EnvName},
        record::{AppRecord, EnvRecord, ROOT, RunRecord},
        template::Tier,
        text::list,
    },
    plan::quota::is_nearly_full,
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
type Faults = Result<Vec<(Level, String, String)>, Error>;

fn when(
    wrong: bool,
    level: Level,
    what: impl Into<String>,
    fix: impl Into<String>,
) -> Option<(Level, String, String)> {
    wrong.then(|| (level, what.into(), fix.into()))
}

pub async fn run(session: &Session) -> Outcome {
    let stack = session.find_stack().await?;
    let checks = [
        ("stack", "it is complete, and acts", Ok(status(session, &stack))),
        ("rules", "all are enabled, and have targets", rules(session, &stack).await),
        ("storage", "versioned, announced and recoverable", storage(session).await),
        ("schedules", "the resync and the cleanup have run", schedules(session).await),
        ("permissions", "the functions have met no denial", permissions(session, &stack).await),
        ("trail", "one is logging", trail(&stack).await),
        ("dead letters", "none", dead_letters(&stack).await),
        ("quota", "there is room for versions", quota(session).await),
        ("manifests", "all can be read", manifests(session).await),
        ("saved configurations", "protected, or not used", saved_configurations(session).await),
    ];
    let mut findings = Vec::new();
    for (check, fine, faults) in checks {
        let faults = faults.unwrap_or_else(|error| {
            let fix = match error.cause {
                Cause::Denied => {
                    "attach the stack's OperatorPolicy to the identity that you use".into()
                }
                _ => format!("run `beanpole doctor` again, then {}", deploy(&stack)),
            };
            vec![(Level::Failed, error.to_string(), fix)]
        });
        findings.extend(faults.is_empty().then(|| Finding {
            check,
            level: Level::Ok,
            detail: fine.into(),
            fix: None,
        }));
        findings.extend(faults.into_iter().map(|(level, detail, fix)| Finding {
            check,
            level,
            detail,
            fix: Some(fix),
        }));
    }
    for Finding { check, level, detail, fix } in &findings {
        match level {
            Level::Ok => session.out.line(format!("ok       {check}: {detail}")),
            Level::Warning => session.out.heading(format!("warning  {check}: {detail}")),
            Level::Failed => session.out.trouble(format!("failed   {check}: {detail}")),
        }
        fix.iter().for_each(|fix| session.out.line(format!("         fix: {fix}")));
    }
    session.out.value(&json!({ "checks": findings }));
    Ok(if findings.iter().any(|finding| finding.level == Level::Failed) {
        Exit::Failed
    } else {
        Exit::Fine
    })
}

/// The command that updates this stack. Without `--stack` it could create a second one.
fn deploy(stack: &Stack) -> String {
    format!("infra/deploy --stack {}", stack.name)
}

fn status(session: &Session, stack: &Stack) -> Vec<(Level, String, String)> {
    let sound = matches!(stack.status.as_str(), "CREATE_COMPLETE" | "UPDATE_COMPLETE");
    let output = |name: &str| stack.outputs.get(name).map_or("", String::as_str);
    let elsewhere =
        output("Bucket") != &*session.aws().bucket || output("Table") != &*session.aws().table;
    let faults = [
        when(
            !sound,
            Level::Failed,
            format!("it is {}", stack.status),
            format!("read its events in CloudFormation, and run {}", deploy(stack)),
        ),
        when(
            elsewhere,
            Level::Failed,
            "BEANPOLE_BUCKET or BEANPOLE_TABLE is not this stack's",
            "unset them, or pass --stack",
        ),
        when(
            output("ObserveOnly") == "true",
            Level::Warning,
            "it only observes",
            format!("run {} --no-observe-only", deploy(stack)),
        ),
    ];
    faults.into_iter().flatten().collect()
}

async fn rules(session: &Session, stack: &Stack) -> Faults {
    let mut faults = Vec::new();
    for name in stack.rules().await? {
        let Some(fault) = session.aws().rule_fault(&name).await? else { continue };
        let fix = match fault {
            "is disabled" => format!("aws events enable-rule --name {name}"),
            _ => "put it back as infra/template.yaml has it: the stack's drift detection shows \
                  the difference"
                .into(),
        };
        faults.push((Level::Failed, format!("{name} {fault}"), fix));
    }
    Ok(faults)
}

async fn storage(session: &Session) -> Faults {
    let aws = session.aws();
    let (bucket, table) = (&aws.bucket, &aws.table);
    let faults = [
        when(
            !aws.is_versioned().await?,
            Level::Failed,
            "the bucket is not versioned",
            format!(
                "aws s3api put-bucket-versioning --bucket {bucket} --versioning-configuration Status=Enabled"
            ),
        ),
        when(
            !aws.sends_events().await?,
            Level::Failed,
            "the bucket sends no events, so uploads wait for the resync",
            format!("turn on Amazon EventBridge under the event notifications of {bucket}"),
        ),
        when(
            !aws.is_recoverable().await?,
            Level::Warning,
            "the table has no point-in-time recovery",
            format!("turn on point-in-time recovery for {table}"),
        ),
    ];
    Ok(faults.into_iter().flatten().collect())
}

async fn schedules(session: &Session) -> Faults {
    let mut faults = Vec::new();
    for (name, function, minutes) in [("resync", "reconcile", 15), ("cleanup", "cleanup", 60)] {
        let run = session.aws().get::<RunRecord>(ROOT, name).await?.value;
        let log = format!("read the log /aws/lambda/{}-{function}", session.stack);
        let late = session.aws().now() > run.at + SignedDuration::from_mins(2 * minutes + 5);
        faults.extend(match run.error {
            _ if run.at.is_zero() => {
                let fix = format!("a new stack needs {minutes} minutes; after that, {log}");
                Some((Level::Warning, format!("the {name} has not run yet"), fix))
            }
            Some(error) => Some((Level::Failed, format!("the last {name} failed: {error}"), log)),
            None => when(late, Level::Failed, format!("the {name} last ran at {:.0}", run.at), log),
        });
    }
    Ok(faults)
}

/// IAM cannot say what Beanstalk will need, so this goes by what the functions have met.
async fn permissions(session: &Session, stack: &Stack) -> Faults {
    let aws = session.aws();
    let lacks = |name: &str| stack.parameters.get(name).is_none_or(String::is_empty);
    let deploy = deploy(stack);
    let grant =
        format!("put the missing right in a policy, and run {deploy} --extra-deploy-policy ARN");
    let mut faults = Vec::from_iter(when(
        lacks("PassRoles"),
        Level::Warning,
        "no role may be passed, so a launch or a change that replaces instances can be refused",
        format!("run {deploy} --pass-roles with your instance and service roles"),
    ));
    let (resync, envs) = (
        aws.get::<RunRecord>(ROOT, "resync").await?.value,
        aws.environments(&Filter::default()).await?,
    );
    for app in applications(session).await? {
        let records = aws.all::<_, EnvRecord>(&app, EnvName::known).await?;
        let envs = || envs.iter().filter(|env| env.app == app && env.is_alive());
        for (name, record) in &records {
            let waiting = record.value.waiting.as_ref().map_or("", |waiting| &waiting.text);
            let denied = ["denied", "not authorized", "permission"]
                .iter()
                .any(|word| waiting.contains(word));
            faults.extend(when(
                denied,
                Level::Failed,
                format!("{name}: {waiting}"),
                grant.as_str(),
            ));
        }
        let seen = |name| {
            records
                .get(name)
                .is_some_and(|record| record.value.id.is_some() && record.value.gone.is_none())
        };
        let hidden = list(
            envs().filter(|env| env.updated < resync.at && !seen(&env.name)).map(|env| &env.name),
        );
        faults.extend(when(
            !hidden.is_empty(),
            Level::Failed,
            format!("the functions do not see {hidden}, so cleanup could take their versions for unused"),
            "let them describe every environment: check the permissions boundary and service control policies",
        ));
        let workers = list(envs().filter(|env| env.tier == Tier::Worker).map(|env| &env.name));
        faults.extend(when(
            !workers.is_empty() && lacks("ExtraDeployPolicy"),
            Level::Warning,
            format!("updating the worker {workers} needs the rights of AWSElasticBeanstalkRoleWorkerTier"),
            grant.as_str(),
        ));
    }
    Ok(faults)
}

async fn trail(stack: &Stack) -> Faults {
    Ok(Vec::from_iter(when(
        !stack.has_trail().await?,
        Level::Warning,
        "none is logging, so outside changes are seen later",
        "create a CloudTrail trail of management events",
    )))
}

async fn dead_letters(stack: &Stack) -> Faults {
    let mut faults = Vec::new();
    for (output, queue) in stack.outputs.iter().filter(|(name, _)| name.ends_with("DeadLetters")) {
        let count = stack.messages(queue).await?;
        let function = output.trim_end_matches("DeadLetters").to_lowercase();
        let fix = format!(
            "find the cause in /aws/lambda/{}-{function}, then run `aws sqs purge-queue --queue-url {queue}`. The resync does the work",
            stack.name
        );
        faults.extend(when(
            count > 0,
            Level::Failed,
            format!("{function} gave up on {count}"),
            fix,
        ));
    }
    Ok(faults)
}

async fn quota(session: &Session) -> Faults {
    let aws = session.aws();
    let (used, quota) =
        (aws.versions(None).await?.len(), aws.version_quota().await?.unwrap_or(usize::MAX));
    let mut faults = Vec::from_iter(when(
        is_nearly_full(quota, used),
        if used >= quota { Level::Failed } else { Level::Warning },
        format!("the region holds {used} of {quota} versions"),
        "add or tighten `retention` (`beanpole cleanup --dry-run` shows what stays), or ask AWS for more",
    ));
    let ours = applications(session).await?;
    for app in aws.applications(None).await? {
        let what = format!(
            "Beanstalk's lifecycle policy is on for {}, and knows nothing of pins",
            app.name
        );
        faults.extend(when(
            app.lifecycle_policy && ours.contains(&app.name),
            Level::Warning,
            what,
            "turn it off, and use `retention`",
        ));
    }
    Ok(faults)
}

async fn manifests(session: &Session) -> Faults {
    let mut faults = Vec::new();
    for app in applications(session).await? {
        let error = session.controller.wishes(&app).await?.manifest.err();
        faults.extend(error.map(|error| {
            (
                Level::Failed,
                error.to_string(),
                "correct it; `beanpole check` reads it offline".into(),
            )
        }));
    }
    Ok(faults)
}

async fn saved_configurations(session: &Session) -> Faults {
    let aws = session.aws();
    let records = aws.all::<_, AppRecord>(ROOT, App::known).await?;
    let users = records
        .iter()
        .filter(|(_, record)| !record.value.saved.etags.is_empty())
        .map(|(app, _)| app);
    let arn = aws.applications(None).await?.pop().map(|app| app.arn).unwrap_or_default();
    let Some(bucket) = saved_bucket(&arn).filter(|_| users.clone().next().is_some()) else {
        return Ok(Vec::new());
    };
    let policy = aws
        .bucket_policy(&bucket)
        .await?
        .and_then(|text| serde_json::from_str(&text).ok())
        .unwrap_or_default();
    let partition = arn.split(':').nth(1).unwrap_or_default();
    let open = list(users.filter(|app| {
        !denies_writes(&policy, &format!("arn:{partition}:s3:::{bucket}/{SAVED}{app}/any"))
    }));
    Ok(Vec::from_iter(when(
        !open.is_empty(),
        Level::Warning,
        format!("Beanstalk's stock instance roles can overwrite those of {open}"),
        format!("add the Deny in docs/security.md to the policy of {bucket}"),
    )))
}

/// Whether a statement denies writing the object to some roles. One that is about TLS does not.
fn denies_writes(policy: &Value, object: &str) -> bool {
    let each = |value: &Value| value.as_array().cloned().unwrap_or_else(|| vec![value.clone()]);
    let covers = |patterns: &Value, text: &str| {
        let matches = |pattern: &str| {
            Glob::new(&pattern.to_lowercase()).is_ok_and(|g| g.matches(&text.to_lowercase()))
        };
        each(patterns).iter().filter_map(Value::as_str).any(matches)
    };
    each(&policy["Statement"]).iter().any(|statement| {
        let condition =
            statement.get("Condition").map(|condition| condition.to_string().to_lowercase());
        statement["Effect"] == "Deny"
            && covers(&statement["Action"], "s3:PutObject")
            && covers(&statement["Resource"], object)
            && condition.is_none_or(|text| {
                text.contains("aws:principalarn") || text.contains("ec2:sourceinstancearn")
            })
    })
}

async fn applications(session: &Session) -> Result<Vec<App>, Error> {
    Ok(session.aws().all::<_, AppRecord>(ROOT, App::known).await?.into_keys().collect())
}
