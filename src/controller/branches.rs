//! What is known of platform branches. Beanstalk is asked once a day for each, and the ledger keeps it.

use jiff::SignedDuration;

use super::context::Controller;
use crate::{
    aws::{Result, platforms},
    model::{Branch, BranchRecord, PlatformArn, ROOT},
};

const LIFE: SignedDuration = SignedDuration::from_hours(24);
/// How soon a failure is followed by another try.
const RETRY: SignedDuration = SignedDuration::from_hours(1);

/// The branch of a platform version, as the functions know it. A failure leaves what was known before.
pub async fn refreshed(cx: &Controller, of: &PlatformArn) -> Result<Option<Branch>> {
    let old = cx.ledger.get::<BranchRecord>(ROOT, of.branch()).await?;
    if cx.now() < old.value.expires {
        return Ok(old.value.branch);
    }
    // Whoever writes this first is the one to ask.
    let mut transaction = cx.ledger.transaction(ROOT);
    let claimed = transaction.put(
        of.branch(),
        &old,
        BranchRecord { expires: cx.now() + RETRY, ..old.value.clone() },
    );
    let asked = async {
        cx.commit(transaction).await?;
        let branch = Some(platforms::branch(&cx.beanstalk, of).await?);
        let mut transaction = cx.ledger.transaction(ROOT);
        transaction.put(
            of.branch(),
            &claimed,
            BranchRecord { expires: cx.now() + LIFE, branch: branch.clone() },
        );
        cx.commit(transaction).await.map(|()| branch)
    };
    Ok(asked.await.unwrap_or_else(|error| {
        tracing::warn!(%error, "a platform branch could not be read");
        old.value.branch
    }))
}

/// The same for the command line, which asks Beanstalk only if the functions have not, and writes nothing.
pub async fn known(cx: &Controller, of: &PlatformArn) -> Result<Option<Branch>> {
    match cx.ledger.get::<BranchRecord>(ROOT, of.branch()).await?.value {
        BranchRecord { expires, branch: known @ Some(_) } if cx.now() < expires + RETRY => {
            Ok(known)
        }
        _ => platforms::branch(&cx.beanstalk, of).await.map(Some),
    }
}
