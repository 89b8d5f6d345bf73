//! Manifests, templates and bundles on this machine, read with the functions' own readers.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::{self, Read, Seek, SeekFrom},
    path::{Path, PathBuf},
    sync::Arc,
};

use super::Stop;
use crate::{
    controller::{LocalFiles, apply::Contents},
    model::{
        Manifest, Template, TemplateName, TemplateRef,
        bundle::{self, Form},
        config, template_name,
    },
    plan::{
        Revision,
        review::{self, Findings},
    },
};

const MANIFESTS: [&str; 2] = ["beanpole.yml", "beanpole.yaml"];

pub enum Local {
    Manifest(Manifest),
    Template(TemplateName, Template),
    Bundle(bundle::Report),
}

/// Files that were named, or found in folders that were.
#[derive(Default)]
pub struct Gathered {
    pub files: Vec<(PathBuf, Result<Local, String>)>,
    /// What is wrong with each folder as a whole.
    pub folders: Vec<(PathBuf, Findings)>,
    /// The bytes that were read in folders, by their paths there.
    pub contents: Contents,
}

impl Gathered {
    pub fn read(paths: &[PathBuf]) -> Result<Self, Stop> {
        let mut gathered = Self::default();
        for path in paths {
            if path.is_dir() {
                gathered.add_folder(path)?;
            } else {
                gathered.files.push((path.clone(), open(path).map(|(local, _)| local)));
            }
        }
        Ok(gathered)
    }

    /// A folder is all of an application's files.
    fn add_folder(&mut self, folder: &Path) -> Result<(), Stop> {
        let ((paths, others), mut findings) = (listing(folder)?, Findings::default());
        findings.warnings.extend(others.iter().filter_map(|name| review::ignored(name)));
        let has = |path: &str| paths.iter().any(|it| it == path);
        if !MANIFESTS.into_iter().any(has) {
            findings.errors.push("it holds no beanpole.yml: start from `beanpole import`".into());
        }
        for path in &paths {
            if path.strip_suffix(".yaml").is_some_and(|stem| has(&format!("{stem}.yml"))) {
                findings.errors.push(format!("{path} is there as .yml too: delete one"));
            }
            let (local, bytes) = open(&folder.join(path))
                .map(|(it, bytes)| (Ok(it), bytes))
                .unwrap_or_else(|why| (Err(why), Vec::new()));
            let named = if let Ok(Local::Manifest(it)) = &local {
                it.templates()
            } else {
                Default::default()
            };
            for name in named.into_iter().filter(|name| matches!(name, TemplateRef::File(_))) {
                let file = format!("templates/{name}.cfg");
                if !has(&format!("{file}.yml")) && !has(&format!("{file}.yaml")) {
                    findings
                        .errors
                        .push(format!("{path} names the template {name}: add {file}.yml"));
                }
            }
            self.files.push((folder.join(path), local));
            self.contents.insert(path.clone(), bytes);
        }
        self.folders.push((folder.into(), findings));
        Ok(())
    }

    pub fn templates(&self) -> BTreeMap<TemplateRef, &Template> {
        let each = self.files.iter().filter_map(|(_, file)| match file {
            Ok(Local::Template(name, template)) => {
                Some((TemplateRef::File(name.clone()), template))
            }
            _ => None,
        });
        each.collect()
    }

    pub fn manifest(&self) -> Option<&Manifest> {
        self.files.iter().find_map(|(_, file)| match file {
            Ok(Local::Manifest(manifest)) => Some(manifest),
            _ => None,
        })
    }

    /// The files for a plan, and the warnings about their folders.
    pub fn for_plan(&self) -> Result<(LocalFiles, Vec<String>), Stop> {
        let mut files = LocalFiles::default();
        let mut findings = Findings::default();
        self.folders
            .iter()
            .for_each(|(path, it)| findings.add(&path.display().to_string(), it.clone()));
        for (path, file) in &self.files {
            match file {
                Err(error) => findings.errors.push(error.clone()),
                Ok(Local::Manifest(_))
                    if files.manifest.is_some() && findings.errors.is_empty() =>
                {
                    return Err(Stop::usage("give one manifest, not two"));
                }
                Ok(Local::Manifest(manifest)) => files.manifest = Some(Arc::new(manifest.clone())),
                Ok(Local::Template(name, template)) => {
                    let (template, id) = (template.clone(), path.display().to_string());
                    files.templates.insert(
                        name.clone(),
                        Revision { template, id, written: Default::default() },
                    );
                }
                Ok(Local::Bundle(_)) => {
                    return Err(Stop::usage("a plan takes manifests and templates, not bundles"));
                }
            }
        }
        match findings.errors.as_slice() {
            [] => Ok((files, findings.warnings)),
            errors => Err(Stop::failed([errors, &findings.warnings].concat().join("; "))),
        }
    }
}

/// The paths of a folder's manifests and templates, and the other names under `templates/`.
pub fn listing(folder: &Path) -> Result<(Vec<String>, Vec<String>), Stop> {
    let unreadable =
        |error| Stop::failed(format!("{}: {error}", folder.join("templates").display()));
    let (mut paths, mut others) = (Vec::new(), Vec::new());
    paths.extend(MANIFESTS.into_iter().filter(|name| folder.join(name).exists()).map(String::from));
    let entries = match fs::read_dir(folder.join("templates")) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
        entries => entries.and_then(Iterator::collect).map_err(unreadable)?,
    };
    for name in
        entries.iter().map(|entry: &fs::DirEntry| entry.file_name().to_string_lossy().into_owned())
    {
        match template_name(&name) {
            Some(_) if !name.starts_with('.') => paths.push(format!("templates/{name}")),
            _ => others.push(name),
        }
    }
    paths.sort();
    others.sort();
    Ok((paths, others))
}

/// Writes files into a folder, which it creates if need be.
pub fn write(folder: &Path, contents: &Contents) -> Result<(), Stop> {
    for (path, bytes) in contents {
        let path = folder.join(path);
        let written = fs::create_dir_all(path.parent().unwrap_or(folder))
            .and_then(|()| fs::write(&path, bytes));
        written.map_err(|error| Stop::failed(format!("{}: {error}", path.display())))?;
    }
    Ok(())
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

/// What a file is, and its first megabyte.
fn open(path: &Path) -> Result<(Local, Vec<u8>), String> {
    let shown = path.display().to_string();
    let unreadable = |error: io::Error| format!("{shown}: {error}");
    let (mut file, mut bytes) = (File::open(path).map_err(unreadable)?, Vec::new());
    (&file).take(config::MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes).map_err(unreadable)?;
    let stem = path.file_stem().unwrap_or_default().to_string_lossy();
    let name = template_name(&path.file_name().unwrap_or_default().to_string_lossy());
    let is_compose = name.is_none() && stem.ends_with("compose");
    let local = if !matches!(Form::of(&shown), Form::Bare | Form::Other)
        || bundle::is_archive(&bytes)
        || is_compose
    {
        Ok(Local::Bundle(inspect(&mut file, &shown).map_err(unreadable)?))
    } else if name.is_none() && (stem == "beanpole" || !config::is_template(&bytes)) {
        config::manifest(&shown, &bytes).map(Local::Manifest)
    } else {
        let name = name.unwrap_or(TemplateName::known(stem));
        config::template(&shown, &bytes).map(|template| Local::Template(name, template))
    };
    Ok((local.map_err(|error| error.to_string())?, bytes))
}
