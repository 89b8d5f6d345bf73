//! The grants that let one stack promote from another: `--share-with` and `--promote-from`.

use super::site::Site;
use crate::{
    aws::{self, stack::Stack},
    cli::{
        Out, Stop,
        args::InstallArgs,
        rights::{PROMOTE_FROM, SHARE_WITH, items},
    },
    model::{Parameters, list},
};

/// One of the two lists, and what a run of `install` changes in it.
pub struct Change {
    /// The accounts, or the buckets' names, once the run has ended.
    pub all: Vec<String>,
    added: Vec<String>,
    removed: Vec<String>,
    /// Those that were to be removed, and are not in the list.
    unknown: Vec<String>,
}

impl Change {
    fn new(flag: &str, kept: Vec<&str>, add: &[String], remove: &[String]) -> Result<Self, Stop> {
        if let Some(item) = add.iter().find(|item| remove.contains(item)) {
            let both = format!("{item} is given to both --{flag} and --no-{flag}: leave one out");
            return Err(Stop::usage(both));
        }
        let kept = kept.into_iter().map(String::from);
        let (removed, mut all): (Vec<_>, Vec<_>) = kept.partition(|item| remove.contains(item));
        let mut added = Vec::new();
        for item in add {
            if !all.contains(item) {
                all.push(item.clone());
                added.push(item.clone());
            }
        }
        let unknown = remove.iter().filter(|item| !removed.contains(item)).cloned().collect();
        Ok(Self { all, added, removed, unknown })
    }
}

pub struct Sharing {
    pub accounts: Change,
    pub buckets: Change,
}

/// Sets both parameters: what the stack has, with what the options add and take back.
pub async fn decide(
    site: &Site<'_>,
    old: Option<&Stack>,
    args: &InstallArgs,
    parameters: &mut Parameters,
) -> Result<Sharing, Stop> {
    let own = old.and_then(|old| old.outputs.get("Bucket"));
    if let Some(bucket) = own.filter(|own| args.promote_from.contains(own)) {
        return Err(Stop::usage(format!(
            "{bucket} is this stack's own bucket: give --promote-from the other stack's"
        )));
    }
    let kept = |parameter| old.map(|old| items(old, parameter)).unwrap_or_default();
    let accounts =
        Change::new("share-with", kept(SHARE_WITH), &args.share_with, &args.no_share_with)?;
    let buckets =
        Change::new("promote-from", kept(PROMOTE_FROM), &args.promote_from, &args.no_promote_from)?;

    // The limits are the template's. The second keeps the two policies within IAM's.
    let values = [
        (SHARE_WITH, accounts.all.join(","), 4096),
        (PROMOTE_FROM, arns(site, &buckets.all).await?, 2500),
    ];
    for (parameter, value, most) in values {
        if value.len() > most {
            return Err(Stop::failed(format!(
                "nothing was changed, since {parameter} would be over its {most} characters: \
                 promote through a chain of stacks"
            )));
        }
        parameters.insert(parameter.into(), value);
    }
    Ok(Sharing { accounts, buckets })
}

/// The buckets' ARNs, with commas between. S3 copies only within the caller's partition.
async fn arns(site: &Site<'_>, buckets: &[String]) -> Result<String, Stop> {
    if buckets.is_empty() {
        return Ok(String::new());
    }
    let caller = aws::stack::caller(&site.config).await?.unwrap_or_default();
    let partition = caller.split(':').nth(1);
    let partition = partition.ok_or(Stop::failed("STS did not say who you are: run this again"))?;
    let arns = buckets.iter().map(|bucket| format!("arn:{partition}:s3:::{bucket}"));
    Ok(Vec::from_iter(arns).join(","))
}

impl Sharing {
    pub fn has_changes(&self) -> bool {
        [&self.accounts, &self.buckets]
            .iter()
            .any(|it| !it.added.is_empty() || !it.removed.is_empty())
    }

    pub fn show(&self, out: &Out) {
        let Self { accounts, buckets } = self;
        for (heading, named) in [
            (
                "It lets these accounts read its offers and every application's bundles:",
                &accounts.added,
            ),
            ("It stops sharing with these accounts:", &accounts.removed),
            ("It may read the offers and bundles in these buckets:", &buckets.added),
            ("It may no longer read these buckets:", &buckets.removed),
        ] {
            if !named.is_empty() {
                out.heading(heading);
                named.iter().for_each(|item| out.line(format!("  {item}")));
            }
        }
        // This is no error, since an interrupted run is finished by running it again.
        for (parameter, change) in [(SHARE_WITH, accounts), (PROMOTE_FROM, buckets)] {
            if !change.unknown.is_empty() {
                let left = if change.all.is_empty() { "nothing".into() } else { list(&change.all) };
                let unknown = list(&change.unknown);
                out.progress(format!(
                    "warning: {parameter} does not have {unknown}. It keeps {left}"
                ));
            }
        }
    }

    /// Says what each new grant needs at its other end.
    pub fn advise(&self, out: &Out, stack: &Stack) {
        if !self.accounts.added.is_empty()
            && let Some(bucket) = stack.outputs.get("Bucket")
        {
            out.line(format!("For each stack that follows this one, run: beanpole install --promote-from {bucket}"));
        }
        if !self.buckets.added.is_empty() {
            let account = stack.account();
            out.line(format!(
                "For each stack that this one follows, run: beanpole install --share-with {account}"
            ));
        }
    }
}
