//! What keeps a pair from another branch, as far as that can be known before anything is sent.
//!
//! It goes by the settings that a side will have once the files have arrived, so a remedy can come in
//! the same `apply` as the branch.

use super::inspection::{comparable_image, image_option};
use crate::{
    model::{OptionKey, Options, PlatformArn, SettingsRecord, list, options},
    plan::{
        input::{EnvInput, Result},
        settings::{DesiredSettings, desired_settings, settled_options},
        wait::{RELAUNCH, Wait},
    },
};

/// The remedy for a value that the files did not give, which beanpole never removes.
const BY_HAND: &str =
    "remove it there with `aws elasticbeanstalk update-environment --options-to-remove`";

/// Every obstacle to the idle side's move, each with its remedy.
pub fn objection(
    live: EnvInput,
    idle: EnvInput,
    record: &SettingsRecord,
    to: &PlatformArn,
) -> Result<Option<Wait>> {
    let Some(entry) = live.entry else { return Ok(None) };
    let Ok(desired) = desired_settings(live.input, entry)? else { return Ok(None) };
    let in_files = desired.options.iter().filter(|(key, _)| options::is_of_branch(key));
    let remedies =
        in_files.map(|(key, option)| (key, format!("remove it from {}", option.origin())));
    let mut obstacles = lacking(live, remedies.collect(), to)?;
    obstacles.extend(image_in_files(live, idle, &desired, to)?);
    obstacles.extend(set_by_hand(idle, record, to)?);
    if !live.is_on(to.branch()) {
        obstacles.extend(database([live, idle])?);
    }
    let why = obstacles.join("; ");
    Ok((!why.is_empty()).then(|| Wait::MoveRefused { branch: to.branch().into(), why }))
}

/// The obstacles that someone has set on a side itself, if it would have to move in place.
pub fn set_by_hand(cx: EnvInput, record: &SettingsRecord, to: &PlatformArn) -> Result<Vec<String>> {
    let (Some(entry), Some(own)) = (cx.entry, cx.platform()) else { return Ok(Vec::new()) };
    let (false, Ok(desired)) = (own.shares_branch(to), desired_settings(cx.input, entry)?) else {
        return Ok(Vec::new());
    };
    let mut settled = settled_options(cx, &desired, record)?.unwrap_or_default();
    let image = custom_image(cx, &settled, &own)?
        .filter(|_| !entry.settings.get(&image_option()).is_some_and(Option::is_some));
    settled.retain(|key, value| {
        options::is_of_branch(key)
            && !desired.options.contains_key(key)
            && !value.expose().is_empty()
    });
    if !settled.is_empty() {
        let defaults = cx.input.defaults(cx.name)?;
        settled.retain(|key, value| defaults.get(key) != Some(value));
    }
    let remedies = settled.keys().map(|key| (key, format!("{} has it, so {BY_HAND}", cx.name)));
    let mut obstacles = lacking(cx, remedies.collect(), to)?;
    obstacles.extend(image);
    Ok(obstacles)
}

/// A sentence for each of these options that the new platform lacks, with its remedy.
fn lacking(
    cx: EnvInput,
    in_use: Vec<(&OptionKey, String)>,
    to: &PlatformArn,
) -> Result<Vec<String>> {
    if in_use.is_empty() {
        return Ok(Vec::new());
    }
    Ok(match cx.input.platform_options(to)? {
        Ok(listed) => (in_use.iter())
            .filter(|(key, _)| !options::is_offered(key, listed))
            .map(|(key, remedy)| format!("that branch has no {key}: {remedy}"))
            .collect(),
        Err(error) => vec![format!("its options cannot be checked: {error}")],
    })
}

/// The obstacle of an image that is not its platform's own, and would stay through a move.
fn custom_image(cx: EnvInput, settled: &Options, own: &PlatformArn) -> Result<Option<String>> {
    let Some(image) = comparable_image(settled) else { return Ok(None) };
    let name = cx.name;
    Ok(match cx.input.images(own)? {
        Ok(stock) if stock.is_empty() || stock.iter().any(|id| id == image) => None,
        Ok(_) => Some(format!("{name} has a custom image of the old branch in ImageId: {BY_HAND}")),
        Err(error) => Some(format!("the image of {name} cannot be checked ({error}): {RELAUNCH}")),
    })
}

/// The obstacle of an image in `settings`. Only a launch can bring a new one along with the branch.
fn image_in_files(
    live: EnvInput,
    idle: EnvInput,
    desired: &DesiredSettings,
    to: &PlatformArn,
) -> Result<Option<String>> {
    let key = image_option();
    let Some(image) = desired.options.get(&key).filter(|option| option.layer.is_none()) else {
        return Ok(None);
    };
    let is_in_place = idle.living().is_some() && !idle.is_on(to.branch());
    let is_old = !live.is_on(to.branch()) && live.held()?.get(&key) == Some(&image.value);
    Ok((is_in_place || is_old).then(|| {
        format!(
            "a custom image belongs to one branch: remove ImageId from `settings`. Or build one from \
             the new branch's, put that there, {RELAUNCH}"
        )
    }))
}

/// The obstacle of a coupled database, which stays with its environment.
fn database(sides: [EnvInput; 2]) -> Result<Option<String>> {
    let mut coupled = Vec::new();
    for side in sides.iter().filter(|side| side.living().is_some()) {
        coupled.extend(options::has_database(&side.held()?).then_some(side.name));
    }
    Ok((!coupled.is_empty()).then(|| {
        format!(
            "the coupled database of {} would not come along: before you add `branch`, set \
             DBDeletionPolicy to Retain, and in a later change HasCoupledDatabase to false",
            list(coupled)
        )
    }))
}
