//! `uninstall`: removing the stack and its code, and nothing else.

use aws_config::SdkConfig;
use serde::Serialize;
use serde_json::json;

use super::{
    site::{PROPOSED, Site},
    terraform,
};
use crate::{
    aws::{Bucket, Error, code, iam, stack::Stack},
    cli::{
        Exit, Exited, Out, Stop,
        args::Global,
        rights::{SHARE_WITH, bucket_policy, items},
    },
    controller::Controller,
    model::{App, DENY_SID, EntryRecord, EnvName, EnvRecord, Label, list},
};

/// What stays.
#[derive(Default, Serialize)]
struct Kept {
    bucket: Option<String>,
    table: Option<String>,
    /// The versions whose bundles are in the bucket, unless they could not be listed.
    versions: Option<Vec<Dependent>>,
    /// The bucket whose policy has the Deny on saved configurations.
    deny: Option<String>,
    /// The accounts that the policy of the stack's bucket lets read offers and bundles.
    share_with: Vec<String>,
}

#[derive(Serialize)]
struct Dependent {
    application: App,
    label: Label,
    key: String,
}

pub async fn run(global: &Global, out: &Out, config: Option<SdkConfig>, yes: bool) -> Exited {
    let site = &Site::open(global, out, config).await?;
    let place = site.place().await?;
    let (main, code) = (site.find(&site.main).await?, site.find(&site.code).await?);
    terraform::refuse(main.as_ref(), "remove the module from its configuration, and apply that")?;
    // A proposal has nothing to be known by, but ours follows the stack for the code.
    let main = main.filter(|stack| stack.status != PROPOSED || code.is_some());
    let names = Vec::from_iter(main.iter().chain(&code).map(|stack| &stack.name));
    if names.is_empty() {
        let fix = "check --stack, --region and --profile";
        return Err(Stop::failed(format!("there is no stack {} {place}: {fix}", site.main.name)));
    }
    out.heading(format!("This removes {} {place}. No environment is touched.", list(&names)));
    let mut kept = Kept::default();
    if let Some(stack) = &main {
        kept = tell_what_stays(site, stack).await;
        refuse_attached(site, stack).await?;
    }
    if !yes {
        out.insist("Remove beanpole?")?;
    }
    if let Some(stack) = &main {
        site.delete(stack).await?;
    }
    if let Some(stack) = &code {
        if let Some(name) = stack.outputs.get("Bucket") {
            code::empty(&Bucket::new(&site.config, name)).await?;
        }
        site.delete(stack).await?;
    }
    out.line(match kept.bucket.as_ref().zip(kept.table.as_ref()) {
        Some((bucket, table)) => {
            format!("Removed. The bucket {bucket} and the table {table} stay.")
        }
        None => "Removed.".into(),
    });
    out.value(&json!({ "removed": names, "kept": kept }));
    Ok(Exit::Fine)
}

async fn tell_what_stays(Site { out, config, .. }: &Site<'_>, stack: &Stack) -> Kept {
    let [bucket, table] = ["Bucket", "Table"].map(|name| stack.outputs.get(name).cloned());
    let Some((name, ledger)) = bucket.as_ref().zip(table.as_ref()) else { return Kept::default() };
    let cx = Controller::new(config, name, ledger, false);
    out.line(format!("It keeps the bucket {name} and the table {ledger}."));
    let listed = cx.beanstalk.versions(None).await.inspect_err(|error| {
        out.progress(format!("warning: versions may still need the bucket: {error}"));
    });
    let versions = listed.ok().map(|versions| {
        Vec::from_iter(versions.into_iter().filter_map(|version| {
            let key = version.bundle.filter(|bundle| bundle.bucket == *name)?.key;
            Some(Dependent { application: version.app, label: version.label, key })
        }))
    });
    match versions.as_deref() {
        None => {}
        Some([]) => out.line("No version needs the bucket."),
        Some(all) => {
            out.line("Beanstalk needs the bucket to deploy these, or to rebuild what runs them:");
            let row =
                |it: &Dependent| [it.application.to_string(), it.label.to_string(), it.key.clone()];
            out.table(["APPLICATION", "VERSION", "BUNDLE"], all.iter().map(row));
        }
    }
    match under_way(&cx).await.map(list) {
        Ok(names) if names.is_empty() => {}
        Ok(names) => {
            out.progress(format!("warning: nothing will judge or take back the rollout on {names}"))
        }
        Err(error) => out.progress(format!("warning: a rollout may be under way: {error}")),
    }
    let policy = bucket_policy(&cx.bucket, &stack.id).await.ok();
    let deny = policy.filter(|policy| policy.has_our_deny()).map(|policy| policy.bucket);
    if let Some(bucket) = &deny {
        out.line(format!("It leaves the statement {DENY_SID} in the policy of {bucket}."));
    }
    let share_with = Vec::from_iter(items(stack, SHARE_WITH).into_iter().map(String::from));
    if !share_with.is_empty() {
        out.progress(format!(
            "warning: the bucket keeps its policy, so {} can still read its offers and bundles. To end \
             that, first run `beanpole install` with --no-share-with",
            list(&share_with)
        ));
    }
    Kept { bucket, table, versions, deny, share_with }
}

async fn under_way(Controller { ledger, .. }: &Controller) -> Result<Vec<EnvName>, Error> {
    let mut names = Vec::new();
    for app in ledger.applications().await? {
        let envs = ledger.all::<_, EnvRecord>(&app, EnvName::known).await?.into_iter();
        names.extend(envs.filter(|(_, it)| !it.value.rollout.is_at_rest()).map(|(name, _)| name));
        let pairs = ledger.all::<_, EntryRecord>(&app, EnvName::known).await?.into_iter();
        names.extend(pairs.filter(|(_, it)| !it.value.pair.is_at_rest()).map(|(name, _)| name));
    }
    Ok(names)
}

/// IAM does not delete a policy that is attached, which would leave the stack half removed.
async fn refuse_attached(site: &Site<'_>, stack: &Stack) -> Result<(), Stop> {
    let mut attached = Vec::new();
    for (name, arn) in stack.outputs.iter().filter(|(name, _)| name.ends_with("Policy")) {
        // If this cannot be read, CloudFormation names the policy when it gets there.
        let holders = list(iam::holders(&site.config, arn).await.unwrap_or_default());
        attached.extend((!holders.is_empty()).then(|| format!("{name} from {holders}")));
    }
    match attached.join("; ") {
        none if none.is_empty() => Ok(()),
        all => Err(Stop::failed(format!("nothing was changed: first detach {all}"))),
    }
}
