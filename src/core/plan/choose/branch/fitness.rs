//! What keeps a pair from another branch, as far as that can be known before anything is sent.
//!
//! A side is judged by the settings that it will have once the files have arrived, so a remedy can
//! come in the same `apply` as the branch.

use crate::{
    model::{OptionKey, Options, PlatformArn, SettingsRecord, list, options},
    plan::{
        choose::inspection::{comparable_image, image_option},
        input::{EnvInput, Result},
        settings::{DesiredSettings, desired_settings, settled_options},
        wait::{RELAUNCH, Wait},
    },
};

/// The remedy for a value that the files did not give, which beanpole never removes.
const BY_HAND: &str =
    "remove it there with `aws elasticbeanstalk update-environment --options-to-remove`";

/// What has been found against a move.
#[derive(Default)]
pub struct Obstacles {
    /// A sentence for each, with its remedy.
    pub named: Vec<String>,
    /// Why something could not be checked.
    error: Option<String>,
}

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
    let mut obstacles = Obstacles::default();
    obstacles.add_lacking(live, remedies.collect(), to)?;
    obstacles.named.extend(image_in_files(live, idle, &desired, to)?);
    obstacles.add_set_by_hand(idle, record, to)?;
    if !live.is_on(to.branch()) {
        obstacles.named.extend(database([live, idle])?);
    }
    let branch = to.branch().into();
    Ok(if obstacles.named.is_empty() {
        obstacles.error.map(|error| Wait::MoveUnchecked { branch, error })
    } else {
        Some(Wait::MoveRefused { branch, why: obstacles.named.join("; ") })
    })
}

impl Obstacles {
    /// Adds what someone has set on a side itself, if that would have to move in place.
    pub fn add_set_by_hand(
        &mut self,
        cx: EnvInput,
        record: &SettingsRecord,
        to: &PlatformArn,
    ) -> Result<()> {
        let own = cx.platform().filter(|own| !own.shares_branch(to));
        let (Some(entry), Some(own)) = (cx.entry, own) else { return Ok(()) };
        let Ok(desired) = desired_settings(cx.input, entry)? else { return Ok(()) };
        let mut settled = settled_options(cx, &desired, record)?.unwrap_or_default();
        if !entry.settings.get(&image_option()).is_some_and(Option::is_some) {
            self.add_image(cx, &settled, &own)?;
        }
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
        self.add_lacking(cx, remedies.collect(), to)
    }

    /// Adds each of these options that the new platform lacks, with its remedy.
    fn add_lacking(
        &mut self,
        cx: EnvInput,
        in_use: Vec<(&OptionKey, String)>,
        to: &PlatformArn,
    ) -> Result<()> {
        if in_use.is_empty() {
            return Ok(());
        }
        match cx.input.platform_options(to)? {
            Ok(listed) => {
                let lacking = in_use.iter().filter(|(key, _)| !options::is_offered(key, listed));
                self.named.extend(
                    lacking.map(|(key, remedy)| format!("that branch has no {key}: {remedy}")),
                );
            }
            Err(error) => self.error = Some(error.clone()),
        }
        Ok(())
    }

    /// Adds an image that is not its platform's own, and would stay through a move.
    fn add_image(&mut self, cx: EnvInput, settled: &Options, own: &PlatformArn) -> Result<()> {
        let Some(image) = comparable_image(settled) else { return Ok(()) };
        match cx.input.images(own)? {
            Ok(stock) if stock.is_empty() || stock.iter().any(|id| id == image) => {}
            Ok(_) => self.named.push(format!(
                "{} has a custom image of the old branch in ImageId: {BY_HAND}",
                cx.name
            )),
            Err(error) => self.error = Some(error.clone()),
        }
        Ok(())
    }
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
