//! Reconciling one target: plan, record the intent, call, and record the answer.

use jiff::{SignedDuration, Timestamp};

use super::snapshot::{Snapshot, fetch, plan_input, secrets};
use crate::{
    aws::{Error, Filter, Result, earlier, offer, update, values},
    controller::{
        context::{Controller, until_settled},
        offers::request_import,
        register::version::restore,
        uploads::{announce_uploads, objects},
    },
    model::{
        Answer, App, AppCounters, EntryRecord, EnvName, EnvRecord, FileError, Layer, Message,
        Notice,
    },
    plan::{self, Action, Need, Plan, Secrets, Target, versions::restoration::Restoration},
};

/// What planning one target leaves to do.
#[derive(Default)]
pub struct Sequel {
    pub again: bool,
    pub freed_turn: bool,
    pub wave_changed: bool,
    /// Why its offer could not be published. That holds up nothing in this stack.
    pub unshared: Option<Error>,
}

/// How long an error that may pass is waited out.
const PATIENCE: SignedDuration = SignedDuration::from_secs(90);

const AGAIN: Sequel =
    Sequel { again: true, freed_turn: false, wave_changed: false, unshared: None };

pub async fn reconcile_target(
    cx: &Controller,
    snapshot: &mut Snapshot,
    target: &Target<'_>,
    reread: bool,
) -> Result<Sequel> {
    snapshot.require_records(target)?;
    let planned = match snapshot.require_counters() {
        Ok(()) => plan_target(cx, snapshot, target, reread).await,
        Err(error) => Err(error),
    };
    let mut outcome = Ok(());
    let planned = match planned {
        // Verdicts and rollbacks go on without templates and settings.
        Err(error) if is_held_up(cx, snapshot, target, &error) => {
            let (file, cause) = (target.name.to_string(), error.to_string());
            snapshot.reads.outage =
                Some(FileError { file, line: None, cause, content: String::new() });
            let planned = plan_target(cx, snapshot, target, reread).await;
            (snapshot.reads.outage, outcome) = (None, Err(error));
            planned?
        }
        planned => planned?,
    };
    let Some((plan, at)) = planned else { return outcome.map(|()| AGAIN) };
    if !plan.actions.is_empty() && !cx.clock.has_time() {
        return Ok(AGAIN);
    }
    let (mut sequel, notices) = write(cx, snapshot, &plan).await?;
    cx.publish_recorded(&notices).await;
    for action in &plan.actions {
        let acted = act(cx, snapshot, target, action, at).await;
        outcome = outcome.and(acted.map(|again| sequel.again |= again));
    }
    if let Some(offer) = &plan.offer {
        sequel.unshared = until_settled(|| offer::publish(&cx.bucket, offer, cx.now())).await.err();
    }
    outcome.map(|()| sequel)
}

/// The plan and its time, with the values that it names saved, unless another reconcile has overtaken this.
async fn plan_target(
    cx: &Controller,
    snapshot: &mut Snapshot,
    target: &Target<'_>,
    reread: bool,
) -> Result<Option<(Plan, Timestamp)>> {
    loop {
        let input = plan_input(cx, snapshot, reread);
        match plan::plan(&input, target) {
            Ok(plan) => {
                for action in &plan.actions {
                    if let Action::Configure { env, earlier: (file, values), .. } = action {
                        earlier::save(&cx.bucket, &snapshot.app, env, file, values).await?;
                    }
                }
                let at = input.now;
                for values in &plan.values {
                    if !snapshot.saved_values.contains(&values.id) {
                        let outline = plan::diff::outline(&snapshot.record.value.salt, values);
                        values::save(&cx.bucket, &snapshot.app, values, &outline).await?;
                        snapshot.saved_values.insert(values.id.clone());
                    }
                }
                return Ok(Some((plan, at)));
            }
            Err(Need::Settings(env) | Need::Events { env, .. })
                if is_stale(cx, snapshot, &env).await? =>
            {
                return Ok(None);
            }
            Err(need) => fetch(cx, snapshot, need).await?,
        }
    }
}

/// Whether an error that will not pass by itself keeps back something that is under way or asked for,
/// or that other stacks rely on.
fn is_held_up(cx: &Controller, snapshot: &Snapshot, target: &Target<'_>, error: &Error) -> bool {
    let (entry, records) = (snapshot.records.entry(&target.name).value, &snapshot.records);
    let members = || target.members.iter().map(|name| records.env(name).value);
    let lasts = error.is_lasting()
        || members().any(|it| it.failing_since.is_some_and(|since| cx.now() > since + PATIENCE));
    lasts
        && (entry.is_held()
            || entry.shared.is_some()
            || !entry.pair.is_at_rest()
            || members().any(|it| !it.rollout.is_at_rest()))
}

/// Whether another reconcile has overtaken this one. The ledger tells for less than Beanstalk does.
async fn is_stale(cx: &Controller, snapshot: &Snapshot, env: &EnvName) -> Result<bool> {
    let (app, rev) = (&snapshot.app, snapshot.records.env(env).rev);
    let is_old = cx.now() > snapshot.at + SignedDuration::from_secs(1);
    Ok(is_old && cx.ledger.get::<EnvRecord>(app, env).await?.rev != rev)
}

/// Records the plan. One that acts is tied to every record of its target, changed or not.
async fn write(
    cx: &Controller,
    snapshot: &mut Snapshot,
    plan: &Plan,
) -> Result<(Sequel, Vec<Notice>)> {
    let (acts, counters) = (!plan.actions.is_empty(), &snapshot.records.counters);
    let most = snapshot.loaded.in_force().map_or(1, |manifest| manifest.max_parallel);
    let (mut transaction, mut sequel) = (cx.ledger.transaction(&snapshot.app), Sequel::default());
    transaction.limit_turns(most, counters);
    let mut envs = Vec::new();
    for member in &plan.members {
        let (old, new) = (snapshot.records.env(&member.name), &member.record);
        let phantom = plan.entry.is_none() && !old.exists() && new.identity.id.is_none();
        if (acts || old.value != *new) && !phantom {
            let gives_up_turn = old.value.rollout.is_taking() && !new.rollout.is_taking();
            sequel.freed_turn |= gives_up_turn && counters.taking >= most as u64;
            sequel.wave_changed |= plan::may_open(counters, &old.value, new);
            let stored = transaction.put_env(&member.name, &old, new.clone());
            envs.push((member.name.clone(), stored));
        }
    }
    let old = snapshot.records.entry(&plan.name);
    let entry = plan.entry.clone().filter(|new| acts || old.value != *new);
    let entry = entry.map(|new| (plan.name.clone(), transaction.put_entry(&plan.name, &old, new)));
    transaction.say(plan.notices.clone());
    let wave = transaction.changes_wave();
    let notices = cx.record(transaction).await?;
    snapshot.records.envs.extend(envs);
    snapshot.records.entries.extend(entry);
    // The count of uploads must stay as old as the version records that were read after it.
    if wave && let Ok(counters) = cx.ledger.counters(&snapshot.app).await {
        snapshot.records.counters =
            AppCounters { uploads: snapshot.records.counters.uploads, ..counters };
    }
    Ok((sequel, notices))
}

/// Returns whether the target's next step may follow at once.
async fn act(
    cx: &Controller,
    snapshot: &mut Snapshot,
    target: &Target<'_>,
    action: &Action,
    at: Timestamp,
) -> Result<bool> {
    let (eb, app) = (&cx.beanstalk, &snapshot.app.clone());
    let (env, answer, label, sent) = match action {
        Action::Revert { env, id, files } => match earlier::load(&cx.bucket, app, env, files).await
        {
            Ok(values) => {
                (env, update::configure(eb, app, env, id, &values, None).await, None, values)
            }
            Err(error) if error.is_lasting() => {
                let why = Message::new(format!("the earlier values cannot be read: {error}"));
                (env, Answer::Refused(why), None, Layer::new())
            }
            Err(_) => (env, Answer::NotNow, None, Layer::new()),
        },
        Action::Deploy { env, id, label } => {
            (env, update::deploy(eb, app, env, id, label).await, Some(label), Layer::new())
        }
        Action::Configure { env, id, changes, label, .. } => {
            let answer = update::configure(eb, app, env, id, changes, label.as_ref()).await;
            (env, answer, label.as_ref(), changes.clone())
        }
        Action::Upkeep { env, id, task, label } => {
            let answer = update::upkeep(eb, app, env, id, task, label.as_ref()).await;
            (env, answer, label.as_ref(), Layer::new())
        }
        Action::Launch(launch) => (
            &launch.env,
            update::launch(eb, app, launch).await,
            launch.label.as_ref(),
            Layer::new(),
        ),
        Action::Swap { from, to, prefix } => {
            let answer = swap(cx, app, from, to, prefix).await;
            let secrets = match answer {
                Answer::Refused(_) => secrets(cx, snapshot, target.entry, from).await,
                _ => Secrets::default(),
            };
            let note = |entry: &mut EntryRecord| {
                let notices = plan::record_swap_answer(entry, at, &answer, &secrets, cx.now());
                notices.into_iter().map(|notice| notice.environment(&target.name)).collect()
            };
            let entry = cx.amend(app, &target.name, note).await?;
            snapshot.records.entries.insert(target.name.clone(), entry);
            return Ok(false);
        }
        Action::CreateApplication => {
            cx.beanstalk.create_application(app).await?;
            announce_uploads(cx, app, &objects(cx, &format!("{app}/")).await?).await?;
            return Ok(true);
        }
        Action::Import(request) => {
            request_import(cx, app, request).await?;
            return Ok(false);
        }
        Action::Restore(label) => {
            let outcome = restore(cx, app, label, false).await?;
            return Ok(matches!(outcome, Restoration::Restored | Restoration::Present));
        }
    };
    let secrets = match answer {
        Answer::Refused(_) => {
            secrets(cx, snapshot, target.entry, env).await.and(sent.values().flatten())
        }
        _ => Secrets::default(),
    };
    let stored = until_settled(|| async {
        let old = cx.ledger.get::<EnvRecord>(app, env).await?;
        let (mut new, mut transaction) = (old.value.clone(), cx.ledger.transaction(app));
        let notices = plan::record_answer(&mut new, at, &answer, &secrets, cx.now());
        transaction.say(notices.into_iter().map(|notice| notice.environment(env)));
        let stored = transaction.put_env(env, &old, new);
        cx.commit(transaction).await.map(|()| stored)
    });
    let stored = stored.await?;
    snapshot.records.envs.insert(env.clone(), stored);
    if let (Answer::NoSuchVersion, Some(label)) = (&answer, label) {
        restore(cx, app, label, false).await?;
    }
    // A version and settings that were refused together go one by one.
    let is_both = matches!(action, Action::Configure { label: Some(_), .. });
    Ok(is_both && matches!(answer, Answer::Refused(_)))
}

/// Swaps only if a last look shows the CNAMEs as they were planned on.
async fn swap(cx: &Controller, app: &App, from: &EnvName, to: &EnvName, prefix: &str) -> Answer {
    let filter = Filter { names: vec![from.clone(), to.clone()], ..Filter::app(app) };
    let envs = cx.beanstalk.environments(&filter).await.unwrap_or_default();
    let ready = |name: &EnvName| envs.iter().find(|env| env.name == *name && env.is_ready());
    match ready(from).filter(|from| from.holds(prefix) && cx.clock.has_time()).zip(ready(to)) {
        Some((from, to)) => update::swap(&cx.beanstalk, &from.id, &to.id).await,
        None => Answer::NotNow,
    }
}
