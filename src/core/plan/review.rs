//! What is wrong or doubtful in files that can each be read. `check` and `plan` show it.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::{
    Entry, EnvName, Environment, Layer, Manifest, OptionKey, Template, TemplateRef, list, options,
    template_name,
};

#[derive(Clone, Debug, Default)]
pub struct Findings {
    pub errors: Vec<String>,
    pub warnings: Vec<String>,
}

impl Findings {
    /// Adds those of one file.
    pub fn add(&mut self, file: &str, of_file: Self) {
        let place = |finding| format!("{file}: {finding}");
        self.errors.extend(of_file.errors.into_iter().map(place));
        self.warnings.extend(of_file.warnings.into_iter().map(place));
    }

    fn add_layer(&mut self, layer: &Layer) {
        for key in layer.keys() {
            if let Err(meant) = options::check_namespace(key) {
                let fix =
                    meant.map_or("correct it".into(), |meant| format!("did you mean {meant}?"));
                self.errors.push(format!("Beanstalk has no namespace {}: {fix}", key.namespace));
            } else if let Some(meant) = options::suggest(key) {
                self.warnings.push(format!("{key}: did you mean {meant}?"));
            }
        }
        self.errors.dedup();
        let set = layer.iter().filter_map(|(key, value)| Some((key.clone(), value.clone()?)));
        self.warnings.extend(options::refuse(layer, &set.collect()));
        self.warnings.extend(secrets_in_clear(layer));
    }
}

/// The warning about a layer's values that look like secrets, if it has any.
pub fn secrets_in_clear(layer: &Layer) -> Option<String> {
    let is_secret =
        |key: &&OptionKey| layer[*key].as_ref().is_some_and(|it| options::looks_secret(key, it));
    let names = list(layer.keys().filter(is_secret).map(|key| &key.name));
    (!names.is_empty()).then(|| {
        format!(
            "these look like secrets in clear: {names}. Keep them in Secrets Manager, and name \
             them under aws:elasticbeanstalk:application:environmentsecrets"
        )
    })
}

/// Of a manifest, with those of its templates that are at hand.
pub fn of_manifest(manifest: &Manifest, templates: &BTreeMap<TemplateRef, &Template>) -> Findings {
    let mut findings = Findings::default();
    let named = manifest.templates();
    let layer = |name: &TemplateRef| Some(&templates.get(name)?.options);
    for (name, entry) in &manifest.entries {
        let layers = entry.templates.iter().filter_map(layer).chain([&entry.settings]);
        let excess = options::Size::of_layers(layers, manifest.entries.len()).err();
        let mut own = Findings { errors: Vec::from_iter(excess), warnings: Vec::new() };
        own.add_layer(&entry.settings);
        if manifest.windows.iter().any(|shared| !shared.allows && !entry.windows.contains(shared)) {
            let warning = "its own `windows` replace the manifest's, so the `deny` there does not \
                           apply to it: repeat that in its own";
            own.warnings.push(warning.into());
        }
        findings.add(&format!("`{name}`"), own);
    }
    for name in &named {
        let excess = layer(name).and_then(|it| options::Size::of_template(it, named.len()).err());
        findings.errors.extend(excess.map(|cause| format!("the template {name}: {cause}")));
    }
    findings
}

/// The warnings about what a new manifest takes away from the one in force. An entry is compared
/// with each that takes over its name or one of its environments.
pub fn of_change(old: &Manifest, new: &Manifest) -> Vec<String> {
    let mut owners = BTreeMap::new();
    for (name, entry) in &new.entries {
        owners.extend(entry.members(name).iter().map(|member| (member, name)));
    }
    let mut warnings = Vec::new();
    for (name, before) in &old.entries {
        let members = before.members(name);
        for lost in members.iter().filter(|member| !owners.contains_key(member)) {
            // A pair may have taken the environment's name.
            let what = if new.entries.contains_key(lost) { "the environment " } else { "" };
            warnings.push(format!("{what}{lost} is no longer managed, and keeps what it runs"));
        }
        let heirs = members.iter().filter_map(|member| owners.get(member).copied());
        for heir in BTreeSet::from_iter(heirs.chain([name])) {
            let Some(after) = new.entries.get(heir) else { continue };
            for warning in of_gates(heir, before, after) {
                if !warnings.contains(&warning) {
                    warnings.push(warning);
                }
            }
        }
    }
    if old.retention.is_some() && new.retention.is_none() {
        warnings.push("this drops `retention`, so cleanup deletes no more versions".into());
    }
    warnings
}

/// The warnings about the gates that an entry loses or changes.
fn of_gates(name: &EnvName, before: &Entry, after: &Entry) -> Vec<String> {
    let mut warnings = Vec::new();
    if after.approval < before.approval {
        warnings
            .push(format!("this loosens the `approval` of {name}, which needs no approval itself"));
    }
    let is_dropped = |name: &&String| after.checks.iter().all(|check| check.name != **name);
    for check in before.checks.iter().map(|check| &check.name).filter(is_dropped) {
        warnings.push(format!(
            "this drops the check {check} of {name}, even for a release that waits for it"
        ));
    }
    if before.share && !after.share {
        warnings.push(format!("{name} stops sharing, so no other stack promotes from it any more"));
    }
    if !before.windows.is_empty() && before.windows != after.windows {
        warnings.push(format!("this changes the `windows` of {name}, at once"));
    }
    warnings
}

/// Of a template, with the manifest and the environments if those are known.
pub fn of_template(
    name: &TemplateRef,
    template: &Template,
    manifest: Option<&Manifest>,
    envs: Option<&BTreeMap<EnvName, Environment>>,
) -> Findings {
    let mut findings = Findings::default();
    // Beanstalk wrote a saved configuration, and it is in no repository.
    if let TemplateRef::File(_) = name {
        findings.add_layer(&template.options);
    }
    let Some(platform) = &template.platform else { return findings };
    let entries = manifest.iter().flat_map(|manifest| &manifest.entries);
    let unmoved = entries
        .filter(|(_, entry)| entry.templates.contains(name) && entry.branch.is_none())
        .flat_map(|(own, entry)| {
            let members = entry.members(own);
            members.iter().filter(move |member| match envs {
                Some(envs) => envs
                    .get(*member)
                    .is_some_and(|it| it.is_alive() && !it.platform.contains(platform)),
                None => !entry.create,
            })
        });
    let unmoved = list(unmoved);
    if !unmoved.is_empty() {
        let warning =
            format!("its platform is used only to launch, and will not be applied to {unmoved}");
        findings.warnings.push(warning);
    }
    findings
}

/// The warning about a file under `templates/` whose name is not a template's.
pub fn ignored(file: &str) -> Option<String> {
    if template_name(file).is_some() {
        return None;
    }
    let stem =
        [".yml", ".yaml", ".json", ".config"].iter().find_map(|end| file.strip_suffix(end))?;
    let name = stem.rsplit('/').next().unwrap_or(stem).trim_end_matches(".cfg");
    (!file.starts_with('.')).then(|| {
        format!("templates/{file} is ignored: to use it, name it templates/{name}.cfg.yml")
    })
}
