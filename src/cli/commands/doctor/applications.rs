//! The checks of the applications, and of the rights that they need.

use std::collections::BTreeMap;

use super::{
    Faults,
    Level::{self, Failed, Warning},
};
use crate::{
    aws::{Error, Filter, iam, stack::Stack, wording::Meaning},
    cli::{
        Session, Stop,
        rights::{self, Shortfall},
    },
    controller::{Controller, LocalFiles, Scope, branches, preview::look},
    model::{Application, Currency, EnvName, EnvRecord, ROOT, RunRecord, Stored, list, topic},
    plan::versions::quota::is_nearly_full,
};

/// Missing rights, going by the denials met so far: IAM cannot say what Beanstalk will need.
pub async fn permissions(cx: &Controller, deploy: &str) -> Result<Faults, Error> {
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

pub async fn room(cx: &Controller) -> Result<Faults, Error> {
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

pub async fn manifests(cx: &Controller) -> Result<Faults, Error> {
    let (mut faults, fix) = (Faults::new(), "correct it; `beanpole check` reads it offline");
    for app in cx.ledger.applications().await? {
        let error = cx.files.manifest(&app).await?.manifest.err();
        faults.extend(error.map(|error| (Failed, error.to_string(), fix.into())));
    }
    Ok(faults)
}

pub async fn alarms(cx: &Controller) -> Result<Faults, Error> {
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

pub async fn platforms(cx: &Controller) -> Result<Faults, Error> {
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
                branches::known(cx, arn.branch(), Some(&arn), None).await?.unwrap_or_default(),
            );
        }
        let currency = Currency::of(&arn, &known[arn.branch()]);
        let current = format!("{} is on {} {}", env.name, currency.branch, currency.version);
        let detail = currency.news(&env.name).unwrap_or(current);
        let loaded = cx.files.manifest(&env.app).await?;
        let mut entries = loaded.valid().into_iter().flat_map(|manifest| manifest.entries.values());
        let pair = entries.find(|entry| entry.pair.iter().flatten().any(|side| *side == env.name));
        let moves_to =
            pair.and_then(|entry| entry.branch.as_ref()).filter(|it| *it != arn.branch());
        let advice = currency
            .advice(pair.is_some())
            .map(|advice| moves_to.map_or(advice, |to| format!("It is to move to {to}")));
        faults.push((
            advice.as_ref().map_or(Level::Ok, |_| Warning),
            detail,
            advice.unwrap_or_default(),
        ));
    }
    Ok(faults)
}

/// The environments that have outgrown the stack's rights, and the saved configurations that their
/// instances could overwrite.
pub async fn of_rights(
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
