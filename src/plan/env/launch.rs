//! The launch that an entry's templates describe, for `create: true`.

use crate::{
    model::{DesiredVersion, Launch, Options, SettingsRollout, SettingsUpdate, Tier, options},
    plan::{
        input::EnvInput,
        settings::{DesiredSettings, Digests},
        wait::Wait,
    },
};

/// The call, and the settings to record for it. Later layers win.
pub fn compose_launch(
    cx: EnvInput,
    desired: &DesiredSettings,
    version: Option<&DesiredVersion>,
    prefix: Option<&str>,
) -> Result<(Launch, SettingsUpdate), Wait> {
    let refuse = |error: String| Wait::SettingsFailed { error };
    let layers = || desired.templates.iter().rev();
    let tier = layers().find_map(|template| template.tier).unwrap_or(Tier::Web);
    if tier == Tier::Cluster {
        return Err(Wait::Unsupported);
    }
    let platform = layers().find_map(|template| template.platform.clone()).ok_or_else(|| {
        refuse("To launch, give the template a `SolutionStack` or a `Platform`.".into())
    })?;
    let all: Options = desired.flat().into_iter().chain(desired.ignored.clone()).collect();
    let (context, mut options) =
        (options::Context { tier, cname: None, options: &all }, all.clone());
    options.retain(|key, _| options::left_out(key, &context).is_none());
    let changes = options.iter().map(|(key, value)| (key.clone(), Some(value.clone()))).collect();
    if let Some(why) = options::refuse(&changes, &Options::new()) {
        return Err(refuse(why));
    }
    let tags = desired.templates.iter().flat_map(|template| template.tags.clone()).collect();
    let label = version.map(|version| version.label.clone());
    let cname_prefix = if tier == Tier::Web { prefix.map(Into::into) } else { None };
    let launch =
        Launch { env: cx.name.clone(), platform, tier, options, tags, label, cname_prefix };

    let (digests, cause) = (Digests(&cx.input.app.salt), "`create` in the manifest".into());
    let sent = desired.options.iter().filter(|(key, _)| launch.options.contains_key(key));
    let update = SettingsUpdate {
        rollout: SettingsRollout { desired: desired.digest.clone(), cause, ..Default::default() },
        applied: sent
            .map(|(key, one)| (key.clone(), Some(one.record(digests, key, None))))
            .collect(),
        layers: Some(desired.layers.clone()),
        before: digests.of_launch(&launch),
        repair: false,
    };
    Ok((launch, update))
}
