//! The launch that an entry's templates describe, for `create: true`.

use std::collections::BTreeMap;

use crate::{
    model::{
        DesiredVersion, Launch, OptionKey, Options, Platform, PlatformArn, SettingsRollout,
        SettingsUpdate, Tier, options,
    },
    plan::{
        input::EnvInput,
        settings::{DesiredSettings, Digests},
        wait::Wait,
    },
};

/// The call, and the settings to record for it. Later layers win, and `platform` beats them all.
pub fn compose_launch(
    cx: EnvInput,
    desired: &DesiredSettings,
    version: Option<&DesiredVersion>,
    prefix: Option<&str>,
    platform: Option<PlatformArn>,
) -> Result<(Launch, SettingsUpdate), Wait> {
    let refuse = |error: String| Wait::SettingsFailed { error };
    let layers = || desired.templates.iter().rev();
    let tier = layers().find_map(|template| template.tier).unwrap_or(Tier::Web);
    if tier == Tier::Cluster {
        return Err(Wait::Unsupported);
    }
    let platform = platform.map(|arn| Platform::Arn(arn.as_str().into()));
    let platform =
        platform.or_else(|| layers().find_map(|it| it.platform.clone())).ok_or_else(|| {
            refuse("To launch, give the template a `SolutionStack` or a `Platform`.".into())
        })?;
    let written = || desired.options.iter().chain(&desired.ignored);
    let values = written().map(|(key, option)| (key.clone(), option.value.clone())).collect();
    let as_written = options::Context { tier, cname: None, options: &values };
    if let Some(why) = options::launch_contradiction(&as_written) {
        return Err(refuse(why));
    }
    let own = written().filter_map(|(key, option)| {
        let own = option.own_part(key, None, &as_written).ok()?;
        (own.value == option.value || !own.value.expose().is_empty()).then_some((key, own))
    });
    let own: BTreeMap<_, _> = own.collect();
    let all: Options = own.iter().map(|(key, one)| ((*key).clone(), one.value.clone())).collect();
    if let Some(why) = unmet_extension(desired, &all) {
        return Err(refuse(why.into()));
    }
    let context = options::Context { tier, cname: None, options: &all };
    let mut options = all.clone();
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

    let digests = Digests(&cx.input.app.salt);
    let cause = "`create` in the manifest".into();
    let is_sent = |key| launch.options.contains_key(key) && desired.options.contains_key(key);
    let sent = own.into_iter().filter(|(key, _)| is_sent(*key));
    let update = SettingsUpdate {
        rollout: SettingsRollout { desired: desired.digest.clone(), cause, ..Default::default() },
        applied: sent
            .map(|(key, one)| (key.clone(), Some(one.record(digests, key, None))))
            .collect(),
        layers: Some(desired.layers.clone()),
        before: digests.of_launch(&launch),
        id: Some(desired.digest.clone()),
        ..SettingsUpdate::default()
    };
    Ok((launch, update))
}

/// Why a launch would lack what the templates' `Extensions` stand for. No call can carry those.
fn unmet_extension(desired: &DesiredSettings, options: &Options) -> Option<&'static str> {
    let coupled = OptionKey::new("aws:rds:dbinstance", None, "HasCoupledDatabase");
    let mut names = desired.templates.iter().flat_map(|template| &template.extensions);
    names.find_map(|name| match name.as_str() {
        "RDS.EBConsoleSnippet" if options.contains_key(&coupled) => None,
        "RDS.EBConsoleSnippet" => Some(
            "The template was saved with a database. Set aws:rds:dbinstance:HasCoupledDatabase to \
             true to launch with one, or to false to launch without.",
        ),
        _ => Some(
            "A launch cannot carry the template's `Extensions`. Move them to the bundle's \
             .ebextensions, and remove the key.",
        ),
    })
}
