//! What `plan` and `doctor` say of the stack's rights, and of unprotected saved configurations.

use std::collections::{BTreeMap, BTreeSet};

use super::Stop;
use crate::{
    aws::{Bucket, saved_policy, stack::Stack},
    controller::{Controller, Snapshot, footprints},
    model::{App, BucketPolicy, EnvName, Manifest, TemplateRef, list},
    plan::rights::{Needs, Roles},
};

/// The parameter that lists the accounts which may read this stack's offers and bundles.
pub const SHARE_WITH: &str = "ShareWith";
/// The parameter that lists the buckets whose offers and bundles this stack may read.
pub const PROMOTE_FROM: &str = "PromoteFrom";
/// The parameter that names the roles which the stack itself keeps from writing saved configurations.
pub const PROTECTED_ROLES: &str = "ProtectedRoles";

/// The accounts, or the names of the buckets or roles, in one of those. An earlier release has none.
pub fn items<'a>(stack: &'a Stack, parameter: &str) -> Vec<&'a str> {
    let listed = stack.parameters.get(parameter).into_iter().flat_map(|value| value.split(','));
    listed.filter_map(|item| item.rsplit(':').next()).filter(|item| !item.is_empty()).collect()
}

/// What `install` has yet to do for one application, each as a sentence.
#[derive(Default)]
pub struct Shortfall {
    /// The rights that its managed environments need, and the stack does not give.
    pub lacks: Vec<String>,
    /// The saved configurations that an instance could overwrite.
    pub exposures: Vec<String>,
}

impl Shortfall {
    pub async fn read(
        cx: &Controller,
        snapshot: &mut Snapshot,
        roles: &Roles,
        stack: Option<&Stack>,
    ) -> Result<Self, Stop> {
        let loaded = snapshot.loaded.clone();
        let Some(manifest) = loaded.in_force() else { return Ok(Self::default()) };
        let mut needs = Needs::default();
        needs.add(&footprints::of_managed(cx, snapshot).await?, roles);
        Ok(Self {
            lacks: stack.map(|stack| outgrown(&needs, stack)).unwrap_or_default(),
            exposures: unprotected(cx, &snapshot.app, manifest, &needs, stack).await?,
        })
    }
}

/// A sentence for each set of environments that need rights which the stack does not give.
fn outgrown(needs: &Needs, stack: &Stack) -> Vec<String> {
    let mut lacking: BTreeMap<&BTreeSet<EnvName>, Vec<String>> = BTreeMap::new();
    for (grant, envs) in needs.grants.iter().filter(|(grant, _)| !grant.is_in(&stack.parameters)) {
        lacking.entry(envs).or_default().push(grant.to_string());
    }
    let sentence = |(envs, rights): (_, Vec<String>)| {
        format!(
            "changes to {} can be refused, since the stack may not {}",
            list(envs),
            rights.join(", nor ")
        )
    };
    lacking.into_iter().map(sentence).collect()
}

/// The command that updates a stack. Without the stack and its `place`, it could create a second one.
pub fn install(stack: &str, place: &str) -> String {
    format!("beanpole install --stack {stack}{place}")
}

/// The `install` command that grants what an application needs.
pub fn for_application(install: &str, app: &App) -> String {
    format!("{install} --app {}", shell_word(app))
}

/// An application's name may hold spaces and quotes.
fn shell_word(text: &str) -> String {
    if text.chars().all(|it| it.is_ascii_alphanumeric() || "_.-".contains(it)) {
        return text.into();
    }
    format!("'{}'", text.replace('\'', r"'\''"))
}

/// The policy of Beanstalk's bucket, in the account and region of this ARN.
pub async fn bucket_policy(any: &Bucket, arn: &str) -> Result<BucketPolicy, Stop> {
    let text = saved_policy::get(any, arn).await?;
    BucketPolicy::parse(arn, text.as_deref()).map_err(Stop::failed)
}

/// A sentence for each saved configuration of a manifest that an instance could overwrite.
async fn unprotected(
    cx: &Controller,
    app: &App,
    manifest: &Manifest,
    needs: &Needs,
    stack: Option<&Stack>,
) -> Result<Vec<String>, Stop> {
    let saved = manifest.templates().into_iter().filter_map(|template| match template {
        TemplateRef::Saved(name) => Some(name),
        TemplateRef::File(_) => None,
    });
    let saved = Vec::from_iter(saved);
    if saved.is_empty() {
        return Ok(Vec::new());
    }
    let Some(application) = cx.beanstalk.applications(Some(app)).await?.pop() else {
        return Ok(Vec::new());
    };
    let policy = bucket_policy(&cx.bucket, &application.arn).await?;
    let denied = stack.map(|stack| items(stack, PROTECTED_ROLES)).unwrap_or_default();
    let is_denied = |role: &str| {
        let name = role.rsplit('/').next().unwrap_or_default();
        denied.iter().any(|it| it.eq_ignore_ascii_case(name))
    };
    let is_protected = |path: &str| {
        let mut roles = needs.instance_roles.iter();
        (policy.protects(path, None) || !denied.is_empty())
            && roles.all(|role| is_denied(role) || policy.protects(path, Some(role)))
    };
    let open = saved.into_iter().filter(|name| !is_protected(&format!("{app}/{name}")));
    let sentence =
        |name| format!("an instance could overwrite saved:{name}, and beanpole would apply that");
    Ok(open.map(sentence).collect())
}
