//! What is known of platform branches. Beanstalk is asked once a day for each, and the ledger keeps it.

use jiff::SignedDuration;

use super::context::Controller;
use crate::{
    aws::{Result, platforms},
    model::{Branch, BranchRecord, Manifest, PlatformArn, PlatformRule, ROOT, numbers},
};

const LIFE: SignedDuration = SignedDuration::from_hours(24);
/// How soon it is asked again after a failure, or for a version that it did not list.
const RETRY: SignedDuration = SignedDuration::from_hours(1);

/// The branch of a platform version, as the functions know it. A failure leaves what was known before.
pub async fn refreshed(
    cx: &Controller,
    of: &PlatformArn,
    manifest: Option<&Manifest>,
) -> Result<Option<Branch>> {
    let old = cx.ledger.get::<BranchRecord>(ROOT, of.branch()).await?;
    let asks_early = is_overtaken(&old.value, manifest) && cx.now() >= old.value.asked + RETRY;
    if cx.now() < old.value.expires && !asks_early {
        return Ok(old.value.branch);
    }
    // Whoever writes this first is the one to ask.
    let mut transaction = cx.ledger.transaction(ROOT);
    let claimed = transaction.put(
        of.branch(),
        &old,
        BranchRecord { expires: cx.now() + RETRY, asked: cx.now(), ..old.value.clone() },
    );
    let asked = async {
        cx.commit(transaction).await?;
        let branch = Some(platforms::branch(&cx.beanstalk, of).await?);
        let mut transaction = cx.ledger.transaction(ROOT);
        transaction.put(
            of.branch(),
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
    of: &PlatformArn,
    manifest: Option<&Manifest>,
) -> Result<Option<Branch>> {
    let record = cx.ledger.get::<BranchRecord>(ROOT, of.branch()).await?.value;
    let is_fresh = cx.now() < record.expires + RETRY && !is_overtaken(&record, manifest);
    match record.branch {
        known @ Some(_) if is_fresh => Ok(known),
        _ => platforms::branch(&cx.beanstalk, of).await.map(Some),
    }
}

/// Whether an entry is pinned to what may be a version that came out since the branch was read.
fn is_overtaken(record: &BranchRecord, manifest: Option<&Manifest>) -> bool {
    let listed = record.branch.iter().flat_map(|branch| &branch.versions);
    let Some(newest) = listed.filter_map(|version| numbers(version)).max() else { return false };
    manifest.iter().flat_map(|it| it.entries.values()).any(|entry| {
        matches!(&entry.platform, Some(PlatformRule::Pinned(pin))
            if numbers(pin).is_some_and(|pin| pin[0] == newest[0] && pin > newest))
    })
}
