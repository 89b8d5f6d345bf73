//! What is known of platform branches. Beanstalk is asked once a day for each, and the ledger keeps it.

use jiff::SignedDuration;

use super::context::Controller;
use crate::{
    aws::{Result, platforms},
    model::{Branch, BranchRecord, Manifest, PlatformArn, PlatformRule, ROOT, numbers},
};

const LIFE: SignedDuration = SignedDuration::from_hours(24);
/// How soon it is asked again after a failure, or for a version or a branch that it did not list.
const RETRY: SignedDuration = SignedDuration::from_hours(1);
/// How soon a branch is asked for again after a failure that keeps a move, and so its pair, waiting.
const URGENT: SignedDuration = SignedDuration::from_mins(2);

/// A branch as the functions know it, with any version `of` it that runs. A failure leaves what was known before.
pub async fn refreshed(
    cx: &Controller,
    name: &str,
    of: Option<&PlatformArn>,
    manifest: Option<&Manifest>,
) -> Result<Option<Branch>> {
    let old = cx.ledger.get::<BranchRecord>(ROOT, name).await?;
    let asks_early = is_overtaken(&old.value, of, manifest) && cx.now() >= old.value.asked + RETRY;
    if cx.now() < old.value.expires && !asks_early {
        return Ok(old.value.branch);
    }
    // Whoever writes this first is the one to ask.
    let mut transaction = cx.ledger.transaction(ROOT);
    let retry = if of.is_none() && old.value.branch.is_none() { URGENT } else { RETRY };
    let claimed = transaction.put(
        name,
        &old,
        BranchRecord { expires: cx.now() + retry, asked: cx.now(), ..old.value.clone() },
    );
    let asked = async {
        cx.commit(transaction).await?;
        let branch = Some(platforms::branch(&cx.beanstalk, name, of).await?);
        let mut transaction = cx.ledger.transaction(ROOT);
        transaction.put(
            name,
            &claimed,
            BranchRecord { expires: cx.now() + LIFE, asked: cx.now(), branch: branch.clone() },
        );
        cx.commit(transaction).await.map(|()| branch)
    };
    Ok(asked.await.unwrap_or_else(|error| {
        tracing::warn!(%error, "a platform branch could not be read");
        old.value.branch
    }))
}

/// The same for the command line, which asks Beanstalk only if the functions have not, and writes nothing.
pub async fn known(
    cx: &Controller,
    name: &str,
    of: Option<&PlatformArn>,
    manifest: Option<&Manifest>,
) -> Result<Option<Branch>> {
    let record = cx.ledger.get::<BranchRecord>(ROOT, name).await?.value;
    let is_fresh = cx.now() < record.expires + RETRY && !is_overtaken(&record, of, manifest);
    match record.branch {
        known @ Some(_) if is_fresh => Ok(known),
        _ => platforms::branch(&cx.beanstalk, name, of).await.map(Some),
    }
}

/// Whether the manifest names what may be a branch or a version that came out since this was read.
fn is_overtaken(
    record: &BranchRecord,
    of: Option<&PlatformArn>,
    manifest: Option<&Manifest>,
) -> bool {
    if of.is_none() && record.branch.iter().any(|branch| branch.newest.is_none()) {
        return true;
    }
    let listed = record.branch.iter().flat_map(|branch| &branch.versions);
    let Some(newest) = listed.filter_map(|version| numbers(version)).max() else { return false };
    manifest.iter().flat_map(|it| it.entries.values()).any(|entry| {
        matches!(&entry.platform, Some(PlatformRule::Pinned(pin))
            if numbers(pin).is_some_and(|pin| pin[0] == newest[0] && pin > newest))
    })
}
