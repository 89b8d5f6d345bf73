//! What upkeep needs to know of one environment, and what is said of its platform.

use jiff::Timestamp;

use super::branch;
use crate::{
    model::{
        Alert, Currency, Inspection, Kind, Notice, OptionKey, Options, PlatformArn, PlatformRule,
        Salt, Subject, Urgency, named_secrets,
        options::{Replacement, text_of},
    },
    plan::{env::EnvPlanner, input::Result},
};

/// Notes its platform version, and reads its settings if they may have changed.
pub fn inspect(EnvPlanner { cx, record, out }: &mut EnvPlanner) -> Result<()> {
    let (Some(entry), upkeep) = (cx.entry, &mut record.upkeep) else { return Ok(()) };
    let is_inspected = entry.platform.is_some() || entry.restart_on_rotation;
    if !is_inspected {
        upkeep.inspection = None;
    }
    // Any entry may be the one that proves a branch for another.
    let mut entries = cx.input.manifest.into_iter().flatten().flat_map(|it| it.entries.values());
    if !is_inspected && cx.partner_apart().is_none() && entries.all(|it| it.branch.is_none()) {
        upkeep.platform = None;
    } else if let Some(env) =
        cx.living().filter(|env| env.is_ready() && !record.rollout.is_in_flight())
    {
        let known =
            upkeep.platform.take().filter(|(arn, _)| Some(arn) == env.platform_arn().as_ref());
        upkeep.platform = known.or(env.platform_arn().map(|arn| (arn, cx.now)));
        let is_stale = upkeep.inspection.as_ref().is_none_or(|it| !it.is_current(env.updated));
        if is_inspected
            && is_stale
            && !record.rollout.owes()
            && let Some(held) = cx.held_if_known()?
        {
            upkeep.inspection = Some(of_settings(&held, &cx.input.app.salt, env.updated));
        }
    }
    let is_managed = upkeep.inspection.as_ref().is_some_and(|it| it.has_managed_updates);
    let conflict = match &entry.platform {
        Some(PlatformRule::Pinned(version)) if is_managed => Some(format!(
            "`platform: {version}` conflicts with its managed updates, and each will undo the other: \
             turn ManagedActionsEnabled off, or write `recommended`"
        )),
        _ => None,
    };
    let alert = conflict
        .as_ref()
        .map(|it| Alert::new(Notice::new(Kind::DriftDetected, it).change(Subject::Platform), ()));
    out.notices.extend(record.reported.news("managed updates", alert));
    out.notes.extend(conflict);
    Ok(())
}

fn of_settings(held: &Options, salt: &Salt, at: Timestamp) -> Inspection {
    let text = |namespace, name| text_of(held, namespace, name);
    Inspection {
        at,
        secrets: named_secrets(salt, held),
        has_managed_updates: text("aws:elasticbeanstalk:managedactions", "ManagedActionsEnabled")
            .eq_ignore_ascii_case("true"),
        image: comparable_image(held).map(|image| salt.digest([image])),
        is_custom: None,
        replacement: Some(Replacement::of(held)),
    }
}

pub fn image_option() -> OptionKey {
    OptionKey::new("aws:autoscaling:launchconfiguration", None, "ImageId")
}

/// The image in some options, unless it is for arm64. A platform version lists only the one for x86_64.
pub fn comparable_image(held: &Options) -> Option<&str> {
    let is_arm = text_of(held, "aws:ec2:instances", "SupportedArchitectures").contains("arm64")
        || is_arm_type(text_of(held, "aws:ec2:instances", "InstanceTypes"));
    held.get(&image_option()).map(|image| image.expose()).filter(|it| !it.is_empty() && !is_arm)
}

/// Whether the first of some instance types is a Graviton: those have a `g` after the generation.
fn is_arm_type(types: &str) -> bool {
    let family = types.split('.').next().unwrap_or_default();
    family == "a1" || family.split_once(char::is_numeric).is_some_and(|(_, it)| it.starts_with('g'))
}

/// Finds out how current its platform is, and tells once of each way in which it falls behind.
/// `is_refused` says that beanpole will not update it, whatever the manifest asks.
pub fn note_currency(
    EnvPlanner { cx, record, out }: &mut EnvPlanner,
    is_refused: bool,
) -> Result<()> {
    if !cx.input.reads.is_survey {
        return Ok(());
    }
    let Some(arn) = cx.platform() else { return Ok(()) };
    let branch = cx.input.branch(&arn)?;
    let currency = out.currency.insert(Currency::of(&arn, &branch.cloned().unwrap_or_default()));
    let Some(entry) = cx.entry.filter(|_| branch.is_some()) else { return Ok(()) };
    let users = cx.partner_apart().filter(|_| cx.is_idle());
    let pair = record.identity.entry.as_ref().and_then(|name| cx.input.records.entries.get(name));
    let follows = users
        .as_ref()
        .filter(|_| entry.branch.is_none() && pair.is_some_and(|it| it.value.pair.is_split_by_us));
    let moves_to = branch::lacked(*cx).or(follows.map(PlatformArn::branch));
    if moves_to.is_some() {
        currency.newer = None;
    }
    if let Some(users) = users.as_ref().filter(|_| currency.decline().is_some()) {
        currency.successor = Some(users.branch().into());
    }
    let is_kept_current = currency.newer.as_ref().is_some_and(|newer| {
        let is_asked_for = match &entry.platform {
            Some(PlatformRule::Pinned(version)) => version == newer,
            rule => rule.is_some(),
        };
        is_asked_for && !is_refused && !record.evidence.bars_platform(&arn.at(newer))
    });
    let notice =
        currency.news(cx.name).zip(currency.advice(entry.pair.is_some())).map(|(news, advice)| {
            let notice =
                |rest: &str| Notice::new(Kind::PlatformOutdated, format!("{news}. {rest}"));
            match entry.platform {
                _ if let Some(to) = moves_to => {
                    notice(&format!("It is to move to {to}")).with_urgency(Urgency::Routine)
                }
                _ if currency.decline().is_some() => notice(&advice),
                _ if is_kept_current => {
                    notice("beanpole will update it").with_urgency(Urgency::Routine)
                }
                Some(PlatformRule::Recommended) => {
                    notice("`beanpole status` says why it is not updated")
                }
                _ => notice(&advice),
            }
        });
    let facts = (&currency.newer, currency.decline());
    let alert = notice.map(|notice| match moves_to {
        Some(to) => Alert::new(notice, to),
        None => Alert::new(notice, facts),
    });
    out.notices.extend(record.reported.news("outdated", alert));
    Ok(())
}
