//! The gates of a wave: a template, a platform version or a secret that is on its way to many
//! environments keeps to `after` and `max_parallel`, and stops where it does harm.

use jiff::SignedDuration;

use super::{Ask, Brings, Step};
use crate::{
    model::{self, Digest, EnvName, Manifest},
    plan::{
        evidence::{self, Claim},
        input::Result,
        judge::has_lasting_harm,
        settings::{Content, ContentKind},
        target::{Target, chain},
        wait::Wait,
    },
};

pub const PLATFORM_UPDATE: &str = "the platform update";
const ROTATION: &str = "the restart for a rotated secret";

/// Keeps back a template's [`Content`], a platform version or a secret that did harm on another environment.
pub(super) fn failed_elsewhere(
    ask @ Ask { entry, side, input, brings, .. }: &Ask,
) -> Result<Option<Wait>> {
    // A content that failed on this entry too is judged by that failure, or two entries on which it
    // failed would wait for each other.
    let contents = brings.contents.iter().map(|content| content.digest.clone());
    let untried = Vec::from_iter(contents.filter(|it| !has_failed_here(ask, it)));
    for by in evidence::marked(input, &untried).filter(|by| *by != side.cx.name) {
        if !is_retried_after(ask, by, &untried)? {
            return Ok(Some(Wait::WaveStopped { by: by.clone() }));
        }
    }
    let ours = entry.entry.members(entry.name);
    let stopped = |change: &str, what: Vec<&str>| {
        let marks = Vec::from_iter(what.into_iter().map(Digest::upkeep_stop));
        let by = evidence::marked(input, &marks).find(|by| !ours.contains(by))?.clone();
        Some(Wait::UpkeepStopped { change: change.into(), by })
    };
    let platform = brings.platform.and_then(|arn| stopped(PLATFORM_UPDATE, vec![arn.as_str()]));
    let has_failed_restart =
        ours.iter().any(|name| input.records.env(name).value.upkeep.failed_restart.is_some());
    let secrets = brings.rotation.iter().flat_map(|restart| &restart.secrets);
    let rotation = if has_failed_restart {
        None
    } else {
        stopped(ROTATION, secrets.map(AsRef::as_ref).collect())
    };
    Ok(platform.or(rotation))
}

/// Whether a content has failed on either side of this entry. A launch has no failure of its own.
fn has_failed_here(ask: &Ask, content: &Digest) -> bool {
    let partner = partner(ask).filter(|_| ask.step != Step::Launch);
    let partner = partner.map(|name| ask.input.records.env(name).value);
    partner.iter().chain([&ask.side.record]).any(|record| evidence::stops(record, content))
}

/// Whether these contents were retried on an environment that comes after this one, and so waits for it.
fn is_retried_after(ask: &Ask, other: &EnvName, contents: &[Digest]) -> Result<bool> {
    let Ok(Some(manifest)) = ask.input.manifest else { return Ok(false) };
    if !Target::named(manifest, other).is_some_and(|it| comes_after(ask, manifest, &it)) {
        return Ok(false);
    }
    let (_, record) = ask.input.any_env(other)?;
    Ok(!contents.iter().any(|it| record.evidence.bars(&model::Part::Content(it.clone()))))
}

/// Whether another entry takes its changes after the environment that is asked about.
fn comes_after(ask: &Ask, manifest: &Manifest, other: &Target) -> bool {
    other.earlier(manifest).iter().any(|it| it.members.contains(ask.side.cx.name))
}

/// The other side of a pair.
fn partner<'a>(Ask { entry, side, .. }: &Ask<'a>) -> Option<&'a EnvName> {
    entry.entry.members(entry.name).iter().find(|name| *name != side.cx.name)
}

/// Whether a change goes to an entry where its template is in doubt, on either side of a pair.
fn is_for_a_doubt(ask: &Ask) -> bool {
    let partner = partner(ask).map(|name| ask.input.records.env(name).value);
    let doubts = partner.iter().chain([&ask.side.record]).flat_map(|it| it.evidence.doubts());
    let doubts = Vec::from_iter(doubts);
    let mut templates = ask.brings.contents.iter().filter_map(Content::template);
    templates.any(|template| doubts.contains(&&template.to_string()))
}

/// Whether a change may be the fix for harm that its entry has shown for longer than the grace.
fn is_a_fix(ask: &Ask) -> Result<bool> {
    if !is_for_a_doubt(ask) {
        return Ok(false);
    }
    let partner = partner(ask).map(|name| ask.input.any_env(name)).transpose()?;
    let mut sides = partner.into_iter().chain([(ask.side.cx.env, &ask.side.record)]);
    Ok(sides.any(|(env, record)| has_lasting_harm(env, record)))
}

/// Keeps back a [`Content`] that has run well nowhere, while its template is in doubt somewhere else.
/// A template is in doubt where its last edit failed, or proved nothing.
pub(super) fn in_doubt(ask @ Ask { entry, input, .. }: &Ask) -> Result<Option<Wait>> {
    let Ok(Some(manifest)) = input.manifest else { return Ok(None) };
    if ask.step != Step::Launch && is_for_a_doubt(ask) {
        return Ok(None);
    }
    for content in ask.brings.contents {
        let Some(template) = content.template() else { continue };
        if evidence::has_run_well(input, &content.digest) {
            continue;
        }
        // An environment that no longer has the template can give no proof.
        let mark = [Digest::suspect(&template.to_string())];
        let doubted = evidence::marked(input, &mark).filter_map(|name| {
            let target = Target::named(manifest, name)?;
            let has_it = target.entry?.templates.contains(template);
            (has_it && target.name != *entry.name).then_some((name, target))
        });
        let doubted = Vec::from_iter(doubted);
        for (name, _) in &doubted {
            if evidence::is_harmed(input, name)? {
                return Ok(Some(Wait::NoProof { on: (*name).clone() }));
            }
        }
        // A doubted entry that is well again may itself be waiting for this entry: if it comes later,
        // or if one of these contents has failed here. The two must not wait for each other.
        let is_awaited = || {
            doubted.iter().any(|(_, target)| comes_after(ask, manifest, target))
                || (ask.step != Step::Launch
                    && ask.brings.contents.iter().any(|it| has_failed_here(ask, &it.digest)))
        };
        if let Some((name, _)) = doubted.first()
            && !is_awaited()
        {
            return Ok(Some(Wait::NoProof { on: (*name).clone() }));
        }
    }
    Ok(None)
}

/// Keeps a content back until the nearest earlier entry with that template has proven it.
pub(super) fn templates_after(ask @ Ask { entry, input, .. }: &Ask) -> Result<Option<Wait>> {
    let Ok(Some(manifest)) = input.manifest else { return Ok(None) };
    // A fix goes first to where the harm is.
    if is_a_fix(ask)? {
        return Ok(None);
    }
    for content in ask.brings.contents {
        let (ours, claim) = match content.kind {
            ContentKind::Edit(template) => {
                (std::slice::from_ref(template), Claim::Content(template, &content.digest))
            }
            ContentKind::List => (&entry.entry.templates[..], Claim::List),
        };
        let mut earlier = chain(manifest, entry.entry);
        let nearest = earlier.find(|(_, it)| it.templates.iter().any(|it| ours.contains(it)));
        if let Some((name, _)) = nearest
            && let Some(wait) = evidence::proven(input, name, claim, entry.entry.soak)?
        {
            return Ok(Some(wait));
        }
    }
    Ok(None)
}

/// Keeps a restart back until each earlier entry with one of those secrets has passed its own.
pub(super) fn rotation_after(Ask { entry, side, input, brings, .. }: &Ask) -> Result<Option<Wait>> {
    let (Some(restart), Some(ours)) = (brings.rotation, &entry.record.rotations) else {
        return Ok(None);
    };
    let Ok(Some(manifest)) = input.manifest else { return Ok(None) };
    let earlier = chain(manifest, entry.entry).map(|(name, _)| name);
    for name in earlier.chain(entry.entry.source.promoted_from()) {
        let members = input.entry(name).map_or(&[][..], |it| it.members(name));
        if members.iter().chain([name]).any(|it| input.records.unread.contains(it)) {
            return Ok(Some(Wait::After { earlier: name.clone() }));
        }
        let Some(theirs) = input.records.entry(name).value.rotations else { continue };
        let Some((env, record)) = input.site(name) else { continue };
        let mut named = record.upkeep.inspection.iter().flat_map(|it| &it.secrets);
        let is_ours = |secret: &Digest| restart.secrets.contains(secret);
        // An entry that has had its restart no longer records which secrets that was for.
        let was_the_same = theirs.secrets.is_empty() && theirs.last == ours.last;
        if !named.any(is_ours) && !theirs.secrets.iter().any(is_ours) && !was_the_same {
            continue;
        }
        if record.upkeep.failed_restart.as_ref().is_some_and(|it| !it.is_asked) {
            return Ok(Some(Wait::UpkeepStopped { change: ROTATION.into(), by: env.name.clone() }));
        }
        // While rotations never pause, nobody has the latest value for long enough to prove it.
        let since = if ours.is_bursting(input.now) {
            ours.first.max(side.record.upkeep.refreshed)
        } else {
            theirs.last.min(ours.last)
        };
        if let Some(wait) =
            evidence::proven(input, name, Claim::Secret(since), SignedDuration::ZERO)?
        {
            return Ok(Some(wait));
        }
    }
    Ok(None)
}

/// Whether a step counts against `max_parallel`.
pub fn is_in_a_wave(brings: Brings) -> bool {
    !brings.contents.is_empty() || brings.platform.is_some() || brings.rotation.is_some()
}

/// Keeps a wave to `max_parallel`.
pub(super) fn turn(Ask { side, input, brings, .. }: &Ask) -> Result<Option<Wait>> {
    let Ok(Some(manifest)) = input.manifest else { return Ok(None) };
    let own = u64::from(input.records.env(side.cx.name).value.rollout.is_taking());
    let is_full = input.records.counters.taking.saturating_sub(own) >= manifest.max_parallel as u64;
    Ok((is_in_a_wave(*brings) && is_full).then_some(Wait::Turn))
}
