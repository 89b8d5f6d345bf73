//! The files that describe what runs today, for `import`. Applying them changes nothing.

use std::collections::BTreeMap;

use serde_json::json;

use super::review::secrets_in_clear;
use crate::model::{
    EnvName, Environment, Layer, OptionKey, Options, VARIABLES,
    options::{self, Context},
};

/// The name of the template that holds what all environments have in common.
pub const SHARED: &str = "shared";

const HEADER: &str = "\
# Each environment is pinned to the version that it runs, so this file changes nothing.
# To release on upload, replace `version` with `follow: \"*\"`.
";
const WITHOUT_SETTINGS: &str =
    "# To have template edits applied, add `template: NAME` or `template: saved:NAME`.\n";

pub struct Adoption {
    pub manifest: String,
    pub template: Option<String>,
    pub warnings: Vec<String>,
}

/// Describes these environments, with their settings if those are given.
pub fn adopt(envs: &[Environment], held: Option<&BTreeMap<EnvName, Options>>) -> Adoption {
    let own = |env: &Environment| Some(adoptable(env, held?.get(&env.name)?));
    let mut layers = Vec::from_iter(envs.iter().map(|env| own(env).unwrap_or_default()));
    let mut shared = layers.first().cloned().unwrap_or_default();
    shared.retain(|key, value| layers.iter().all(|layer| layer.get(key) == Some(value)));
    let secrets = secrets_in_clear(&shared).map(|it| format!("the template {SHARED}: {it}"));
    let mut entries = String::new();
    let mut warnings = Vec::from_iter(secrets);
    for (env, layer) in envs.iter().zip(&mut layers) {
        layer.retain(|key, _| !shared.contains_key(key));
        warnings.extend(secrets_in_clear(layer).map(|it| format!("{}: {it}", env.name)));
        entries += &entry(env, held.is_some(), layer);
    }
    for [live, idle] in pairs(envs) {
        let prefix = live.prefix().unwrap_or_default();
        let live = &live.name;
        let idle = &idle.name;
        let keys = format!("pair: [{live}, {idle}], cname_prefix: {prefix}");
        warnings
            .push(format!("{live} and {idle} look like a blue/green pair: see the manifest's end"));
        entries += &format!(
            "  # {live} and {idle} look like a blue/green pair. If users reach it at {prefix},\n  \
             # replace their entries with one that has the keys of {live}, and these:\n  \
             #   {{{keys}}}\n"
        );
    }
    let hint = held.map_or(WITHOUT_SETTINGS, |_| "");
    let none = if envs.is_empty() { " {}" } else { "" };
    let body =
        if shared.is_empty() { " {}\n".into() } else { format!("\n{}", settings(&shared, "  ")) };
    Adoption {
        manifest: format!("{HEADER}{hint}environments:{none}\n{entries}"),
        template: held.map(|_| format!("OptionSettings:{body}")),
        warnings,
    }
}

fn entry(env: &Environment, has_template: bool, layer: &Layer) -> String {
    let is_plain = env.name.starts_with(char::is_alphabetic) && env.name.contains('-');
    let name = if is_plain { env.name.to_string() } else { json!(env.name).to_string() };
    let mut keys = String::new();
    let mut remark = "";
    match &env.label {
        Some(label) if env.is_ready() => keys += &format!("    version: {}\n", json!(label)),
        Some(_) => remark = " # It is being updated, so it is not pinned.",
        None => {}
    }
    if has_template {
        keys += &format!("    template: {SHARED}\n");
    }
    if !layer.is_empty() {
        keys += &format!("    settings:\n{}", settings(layer, "      "));
    }
    format!("  {name}:{}{remark}\n{keys}", if keys.is_empty() { " {}" } else { "" })
}

/// A JSON string, which is a YAML string too once the controls that JSON leaves bare are escaped.
fn string(text: &str) -> String {
    let escape = |c: char| match c {
        '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' => {
            format!("\\u{:04x}", c as u32)
        }
        c => c.into(),
    };
    json!(text).to_string().chars().map(escape).collect()
}

fn settings(layer: &Layer, indent: &str) -> String {
    let quoted = |text: &str| {
        let is_word = text.starts_with(char::is_alphabetic)
            && text.chars().all(|c| c.is_ascii_alphanumeric() || "_:.".contains(c));
        let is_plain = is_word && !text.ends_with(':') && !text.eq_ignore_ascii_case("null");
        if is_plain { text.into() } else { string(text) }
    };
    let mut text = String::new();
    let mut last = String::new();
    for (OptionKey { namespace, resource, name }, value) in layer {
        let heading = resource.as_ref().map_or(namespace.clone(), |it| format!("{it}.{namespace}"));
        if heading != last {
            text += &format!("{indent}{}:\n", quoted(&heading));
        }
        text += &format!(
            "{indent}  {}: {}\n",
            quoted(name),
            string(value.as_ref().map_or("", |it| it.expose()))
        );
        last = heading;
    }
    text
}

/// The options that are an environment's to set. Beanstalk computes, hides or moves the others.
fn adoptable(env: &Environment, held: &Options) -> Layer {
    let context = Context { tier: env.tier, cname: env.cname.as_deref(), options: held };
    let [one_type, types] = options::instance_types();
    let own = held.iter().filter_map(|(key, value)| {
        if options::check_namespace(key).is_err()
            || options::left_out(key, &context).is_some()
            || options::platform_owned(key)
            || options::hidden(key, Some(value))
            || options::is_scheduled(key, held)
            || (*key == one_type && held.contains_key(&types))
        {
            return None;
        }
        let value = options::without_foreign(key, value, None)?;
        let is_set = key.namespace == VARIABLES || !value.expose().trim().is_empty();
        is_set.then(|| (key.clone(), Some(value)))
    });
    own.collect()
}

/// The environments that look like the two sides of a pair, with the one that looks live first.
/// Their names differ only in a colour, or one has the other's name as its CNAME prefix.
fn pairs(envs: &[Environment]) -> Vec<[&Environment; 2]> {
    let plain = |text: &str| text.to_lowercase().replace("blue", "*").replace("green", "*");
    let looks_idle = |env: &Environment| {
        let prefix = plain(&env.prefix().unwrap_or_default());
        (
            ["*", "idle", "inactive", "standby"].iter().any(|word| prefix.contains(word)),
            prefix.len(),
        )
    };
    let web = Vec::from_iter(envs.iter().filter(|env| env.cname.is_some()));
    let mut found = Vec::new();
    for (at, one) in web.iter().enumerate() {
        for other in &web[at + 1..] {
            if plain(&one.name) == plain(&other.name)
                || one.holds(&other.name)
                || other.holds(&one.name)
            {
                let mut sides = [*one, *other];
                sides.sort_by_key(|side| looks_idle(side));
                found.push(sides);
            }
        }
    }
    found
}
