//! Noting a rotated secret on each entry that restarts for it. No secret's value is ever read.

use jiff::{SignedDuration, Timestamp};

use crate::{
    aws::Result,
    controller::context::Controller,
    model::{App, AppRecord, EVERY_TICK, EntryRecord, EnvName, EnvRecord, ROOT, secret_digest},
    plan::Target,
};

/// Returns the entries whose environments name this secret or parameter.
pub async fn note_rotation(
    cx: &Controller,
    app: &App,
    arn: &str,
    at: Timestamp,
) -> Result<Vec<EnvName>> {
    let loaded = cx.files.manifest_in_force(app).await?;
    let Some(manifest) =
        loaded.in_force().filter(|it| it.entries.values().any(|it| it.restart_on_rotation))
    else {
        return Ok(Vec::new());
    };
    let salt = cx.ledger.get::<AppRecord>(ROOT, app).await?.value.salt;
    let records = cx.ledger.list::<_, EnvRecord>(app, EnvName::known).await?.records;
    // A secret may be named without the six characters that end its ARN.
    let partial =
        arn.rsplit_once('-').filter(|(_, end)| end.len() == 6 && arn.contains(":secretsmanager:"));
    let secrets = Vec::from_iter(
        [arn].into_iter().chain(partial.map(|it| it.0)).map(|arn| secret_digest(&salt, arn)),
    );
    let names_it = |name: &EnvName| {
        let inspection =
            records.get(name).and_then(|record| record.value.upkeep.inspection.as_ref());
        inspection.is_some_and(|it| it.secrets.iter().any(|secret| secrets.contains(secret)))
    };
    // An event's time is in whole seconds, and is the same when the event is repeated.
    let at = at.min(cx.now()) + SignedDuration::from_secs(1);
    let note = |entry: &mut EntryRecord| {
        entry.rotations.get_or_insert_default().add(&secrets[0], at);
        entry.due = Some(EVERY_TICK);
        Vec::new()
    };
    let mut noted = Vec::new();
    for (name, _) in manifest.entries.iter().filter(|(_, entry)| entry.restart_on_rotation) {
        if Target::named(manifest, name).is_some_and(|target| target.members.iter().any(names_it)) {
            cx.amend(app, name, note).await?;
            noted.push(name.clone());
        }
    }
    Ok(noted)
}
