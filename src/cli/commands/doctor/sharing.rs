//! The checks of promotion between stacks: what this one offers, and what it reads of others.

use super::{
    Faults,
    Level::{self, Failed, Warning},
};
use crate::{
    aws::{Error, offer, stack::Stack},
    cli::rights::{PROMOTE_FROM, SHARE_WITH, items},
    controller::{Controller, offers::known},
    model::{App, EnvName, OfferRecord, Remote, list},
};

/// The offers of the entries with `share`, and whether any other account may read them.
pub async fn offers(cx: &Controller, stack: &Stack, deploy: &str) -> Result<Faults, Error> {
    let mut sharing = Vec::new();
    for app in cx.ledger.applications().await? {
        let loaded = cx.files.manifest_in_force(&app).await?;
        let entries = loaded.in_force().into_iter().flat_map(|manifest| &manifest.entries);
        let shared = entries.filter(|(_, entry)| entry.share);
        sharing.extend(shared.map(|(name, _)| (app.clone(), name.clone())));
    }
    let mut faults = Faults::new();
    if !sharing.is_empty() && items(stack, SHARE_WITH).is_empty() {
        let names = list(sharing.iter().map(|(_, name)| name));
        let what = format!("no other account may read what {names} shares");
        let fix = format!("run {deploy} --share-with ACCOUNT, with each account that follows it");
        faults.push((Warning, what, fix));
    }
    for (app, name) in &sharing {
        let (level, what, fix) = own_offer(cx, stack, deploy, app, name).await?;
        faults.push((level, format!("{name} {what}"), fix));
    }
    Ok(faults)
}

async fn own_offer(
    cx: &Controller,
    stack: &Stack,
    deploy: &str,
    app: &App,
    name: &EnvName,
) -> Result<(Level, String, String), Error> {
    if stack.outputs.get("ObserveOnly").is_some_and(|it| it == "true") {
        let what = "offers nothing while the stack only observes";
        return Ok((Warning, what.into(), format!("run {deploy} --no-observe-only")));
    }
    let what = match offer::own(&cx.bucket, app, name, cx.now()).await? {
        None => "has no offer".into(),
        Some((_, Err(why))) => format!("has an offer that cannot be used: {why}"),
        Some((_, Ok(offer))) if offer.is_silent(cx.now()) => {
            format!("last wrote its offer at {:.0}, so it proves nothing", offer.written)
        }
        Some((_, Ok(offer))) => {
            return Ok((
                Level::Ok,
                format!("wrote its offer at {:.0}", offer.written),
                String::new(),
            ));
        }
    };
    let fix = format!(
        "each resync writes it, so mend any finding under `rules` or `schedules`, or else read the \
         log /aws/lambda/{}-reconcile",
        stack.name
    );
    Ok((Failed, what, fix))
}

/// The entries of other stacks that this one promotes from, as the functions last read them.
pub async fn sources(cx: &Controller, stack: &Stack, deploy: &str) -> Result<Faults, Error> {
    let (granted, mut faults) = (items(stack, PROMOTE_FROM), Faults::new());
    for app in cx.ledger.applications().await? {
        let loaded = cx.files.manifest_in_force(&app).await?;
        for (source, remote) in loaded.in_force().into_iter().flat_map(|it| it.remotes()) {
            let bucket = remote.stack.bucket.as_str();
            let (level, what, fix) = if granted.contains(&bucket) {
                last_read(cx, stack, &remote, known(cx, &app, source, &remote).await?)
            } else {
                let what = format!("is in {bucket}, which this stack may not read");
                (Failed, what, format!("run {deploy} --promote-from {bucket}"))
            };
            faults.push((level, format!("{app}: {source} {what}"), fix));
        }
    }
    Ok(faults)
}

fn last_read(
    cx: &Controller,
    stack: &Stack,
    remote: &Remote,
    record: OfferRecord,
) -> (Level, String, String) {
    let Remote { stack: other, entry } = remote;
    let there = format!("in the account {} and the region {}", other.account, other.region);
    let again = "run `beanpole doctor` again in a few minutes".to_owned();
    if let Some(fault) = record.fault {
        let since = format!("has not been read since {:.0}", fault.since);
        let Some(why) = fault.told else { return (Warning, since, again) };
        let fix = format!(
            "{there}, give {entry} `share: true`, and run `beanpole install --share-with {}` and \
             `beanpole doctor`. If all is well there, correct `stacks` here",
            stack.account()
        );
        return (Failed, format!("{since}: {why}"), fix);
    }
    match record.offer {
        None => (Warning, "has not been read yet".into(), again),
        Some(offer) if offer.is_silent(cx.now()) => {
            let what = format!("has been silent since {:.0}, so it proves nothing", offer.written);
            (
                Failed,
                what,
                format!("{there}, check that {entry} has `share: true`, and run `beanpole doctor`"),
            )
        }
        Some(offer) => {
            (Level::Ok, format!("wrote its offer at {:.0}", offer.written), String::new())
        }
    }
}
