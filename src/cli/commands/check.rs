//! `check`: the functions' own readers, on local files.

use std::{
    fs::{self, File},
    io::{self, Read, Seek, SeekFrom},
    path::{Path, PathBuf},
    sync::Arc,
};

use serde_json::json;

use crate::{
    cli::{Exit, Exited, Out, Stop},
    controller::LocalFiles,
    model::{
        Layer, Manifest, OptionKey, Template, TemplateName, TemplateRef,
        bundle::{self, Form},
        config, options,
    },
    plan::Revision,
};

enum Local {
    Manifest(Manifest),
    Template(TemplateName, Template),
    Bundle(bundle::Report),
}

pub fn run(out: &Out, paths: &[PathBuf]) -> Exited {
    let mut results = Vec::new();
    let files = Vec::from_iter(expand(paths)?.into_iter().map(|path| (open(&path), path)));
    let layer = |name: &TemplateRef| {
        files.iter().find_map(|(file, _)| match (file, name) {
            (Ok(Local::Template(own, it)), TemplateRef::File(name)) if own == name => {
                Some(&it.options)
            }
            _ => None,
        })
    };
    for (file, path) in &files {
        let (error, warnings) = match file {
            Err(Stop(_, error)) => (Some(error.clone()), Vec::new()),
            Ok(Local::Manifest(manifest)) => {
                let excess = manifest.entries.iter().find_map(|(name, entry)| {
                    let layers = entry.templates.iter().filter_map(layer).chain([&entry.settings]);
                    Some(format!(
                        "{}: `{name}`: {}",
                        path.display(),
                        options::Size::of_layers(layers, manifest.entries.len()).err()?
                    ))
                });
                let templates = manifest.templates();
                let excess = excess.or(templates.iter().find_map(|name| {
                    let cause = options::Size::of_template(layer(name)?, templates.len()).err()?;
                    Some(format!("the template {name}: {cause}"))
                }));
                (excess, manifest.entries.values().flat_map(|e| doubts(&e.settings)).collect())
            }
            Ok(Local::Template(_, template)) => (None, doubts(&template.options)),
            Ok(Local::Bundle(bundle::Report { refusal, backslashes, warnings })) => {
                let warnings = warnings.iter().chain(backslashes).cloned().collect();
                (refusal.as_ref().map(|refusal| format!("{}: {refusal}", path.display())), warnings)
            }
        };
        match &error {
            Some(error) => out.trouble(error),
            None => out.line(format!("{}: ok", path.display())),
        }
        warnings.iter().for_each(|warning| out.line(format!("  warning: {warning}")));
        let file = path.to_string_lossy();
        results.push(json!({ "file": file, "error": error, "warnings": warnings }));
    }
    out.value(&json!({ "files": results }));
    let is_fine = results.iter().all(|result| result["error"].is_null());
    Ok(if is_fine { Exit::Fine } else { Exit::Failed })
}

/// The files for a plan.
pub fn local_files(paths: &[PathBuf]) -> Result<LocalFiles, Stop> {
    let mut files = LocalFiles::default();
    for path in expand(paths)? {
        match open(&path)? {
            Local::Manifest(_) if files.manifest.is_some() => {
                return Err(Stop::usage("give one manifest, not two"));
            }
            Local::Manifest(manifest) => files.manifest = Some(Arc::new(manifest)),
            Local::Template(name, template) => {
                files.templates.insert(name, Revision { template, id: path.display().to_string() });
            }
            Local::Bundle(_) => {
                return Err(Stop::usage("a plan takes manifests and templates, not bundles"));
            }
        }
    }
    Ok(files)
}

pub fn inspect(file: &mut File, name: &str) -> io::Result<bundle::Report> {
    let mut inspection = bundle::Inspection::new(file.metadata()?.len(), name);
    loop {
        match inspection.step() {
            bundle::Step::Done(report) => return Ok(report),
            bundle::Step::Read(range) => {
                let mut bytes = Vec::new();
                file.seek(SeekFrom::Start(range.start))?;
                file.take(range.end - range.start).read_to_end(&mut bytes)?;
                inspection.feed(bytes);
            }
        }
    }
}

/// The files, with each folder replaced by the manifest and templates that it holds.
fn expand(paths: &[PathBuf]) -> Result<Vec<PathBuf>, Stop> {
    let mut files = Vec::new();
    for path in paths {
        if !path.is_dir() {
            files.push(path.clone());
            continue;
        }
        let templates = fs::read_dir(path.join("templates")).into_iter().flatten().flatten();
        let mut found: Vec<_> = templates.map(|entry| entry.path()).collect();
        found.retain(|path| template_name(path).is_some());
        let manifests = ["beanpole.yml", "beanpole.yaml"].map(|name| path.join(name));
        found.extend(manifests.into_iter().filter(|path| path.exists()));
        if found.is_empty() {
            let nothing = "holds no beanpole.yml and no templates/*.cfg.yml";
            return Err(Stop::failed(format!("{} {nothing}", path.display())));
        }
        found.sort();
        files.extend(found);
    }
    Ok(files)
}

fn open(path: &Path) -> Result<Local, Stop> {
    let shown = path.display().to_string();
    let unreadable = |error: io::Error| Stop::failed(format!("{shown}: {error}"));
    let (mut file, mut bytes) = (File::open(path).map_err(unreadable)?, Vec::new());
    (&file).take(config::MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes).map_err(unreadable)?;
    let (stem, name) =
        (path.file_stem().unwrap_or_default().to_string_lossy(), template_name(path));
    let is_compose = name.is_none() && stem.ends_with("compose");
    if !matches!(Form::of(&shown), Form::Bare | Form::Other)
        || bundle::is_archive(&bytes)
        || is_compose
    {
        return Ok(Local::Bundle(inspect(&mut file, &shown).map_err(unreadable)?));
    }
    if name.is_none() && (stem == "beanpole" || !config::is_template(&bytes)) {
        return Ok(Local::Manifest(config::manifest(&shown, &bytes)?));
    }
    let name = name.unwrap_or(TemplateName::known(stem));
    Ok(Local::Template(name, config::template(&shown, &bytes)?))
}

fn template_name(path: &Path) -> Option<TemplateName> {
    let name = path.file_name()?.to_str()?;
    name.strip_suffix(".cfg.yml").or(name.strip_suffix(".cfg.yaml"))?.parse().ok()
}

fn doubts(layer: &Layer) -> Vec<String> {
    let hint = |key: &OptionKey| match options::suggest_namespace(key) {
        Some(meant) => Some(format!("{}: did you mean {meant}?", key.namespace)),
        None => Some(format!("{key}: did you mean {}?", options::suggest(key)?)),
    };
    let mut hints: Vec<_> = layer.keys().filter_map(hint).collect();
    hints.dedup();
    let set = layer.iter().filter_map(|(key, value)| Some((key.clone(), value.clone()?))).collect();
    hints.into_iter().chain(options::refuse(layer, &set)).collect()
}
