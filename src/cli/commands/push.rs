//! `push`: upload a bundle, learn its label, and follow it. It needs only the uploader's rights.

use std::{fs::File, io::Seek};

use indicatif::{ProgressBar, ProgressStyle};
use jiff::SignedDuration;

use crate::{
    aws::{Metadata, upload},
    cli::{Exited, Session, Stop, args::PushArgs, follow, local::inspect},
    controller::{Controller, command::CommandError},
    model::{
        BundleKey, EnvName, Label, Location, Outcome, Stamp, UploadRecord, UploadWait, bundle::Form,
    },
    plan::{Target, progress::Followed},
};

pub async fn run(session @ Session { cx, out, .. }: &Session, args: &PushArgs) -> Exited {
    let (app, shown) = (&args.app, args.file.display());
    let name = args.file.file_name().unwrap_or_default().to_string_lossy();
    let form = Form::of(&name);
    if form == Form::Other {
        let forms = "a .zip, .war or .jar file, a Dockerfile or a Dockerrun.aws.json";
        return Err(Stop::usage(format!("{shown} is not {forms}")));
    }
    // An uploader may write only names that say what they are.
    let path = match args.label.as_deref().or((form == Form::Bare).then_some(&*name)) {
        Some(label) => format!("{label}.{}", form.ending()),
        None => name.to_string(),
    };
    let key = BundleKey::parse(&format!("{app}/{path}"));
    let key = key.ok_or_else(|| {
        Stop::usage(format!("{app}/{path} is no place for a bundle: choose a --label"))
    })?;
    let (description, author) = (args.description.clone(), Some(cx.ledger.author.clone()));
    let metadata = &Metadata { description, author, ..Metadata::default() };
    let (began, names, version);
    if let Some(place) = args.file.to_str().and_then(|text| text.strip_prefix("s3://")) {
        let incomplete = || Stop::usage(format!("{shown} names no object: write s3://BUCKET/KEY"));
        let (bucket, from) = place.split_once('/').ok_or_else(incomplete)?;
        let from = Location { bucket: bucket.into(), key: from.into() };
        (names, began) = (followers(cx, args, &key).await?, cx.now());
        let copied = upload::copy(&cx.bucket, &from, &key.key(), metadata).await;
        version =
            copied.map_err(|error| Stop::failed(format!("{shown} cannot be copied: {error}")))?;
    } else {
        let unreadable = |error| Stop::failed(format!("{shown}: {error}"));
        let mut file = File::open(&args.file).map_err(unreadable)?;
        if let Some(refusal) = inspect(&mut file, &name).map_err(unreadable)?.refusal {
            return Err(Stop::failed(format!("{shown}: {refusal}")));
        }
        (names, began) = (followers(cx, args, &key).await?, cx.now());
        version = send(session, file, &key, metadata).await?;
    }

    let (label, stamp) = registered(session, &key, &version, args.patience.timeout).await?;
    out.line(&*label);
    let goal = Followed::Upload(label.clone(), stamp);
    let requests = Vec::from_iter(names.into_iter().map(|name| (name, goal.clone())));
    let verdicts = follow::rollouts(session, app, &requests, began, args.patience).await?;
    Ok(follow::conclude(out, Some(&label), &verdicts))
}

async fn send(
    Session { cx, out, .. }: &Session,
    mut file: File,
    key: &BundleKey,
    metadata: &Metadata,
) -> Result<String, Stop> {
    let size = file.metadata()?.len();
    file.rewind()?;
    let bar = if out.is_interactive() { ProgressBar::new(size) } else { ProgressBar::hidden() };
    bar.set_style(ProgressStyle::with_template("{wide_bar} {bytes}/{total_bytes} {eta}")?);
    let version =
        upload::upload(&cx.bucket, &key.key(), bar.wrap_read(file), size, metadata).await?;
    bar.finish_and_clear();
    Ok(version)
}

/// The entries to wait for. A mistake here is found before anything is uploaded.
async fn followers(
    cx: &Controller,
    args: &PushArgs,
    key: &BundleKey,
) -> Result<Vec<EnvName>, Stop> {
    if !args.wait && args.env.is_empty() {
        return Ok(Vec::new());
    }
    let app = &args.app;
    let manifest = cx.files.manifest(app).await?.manifest.map_err(CommandError::Manifest)?;
    let absent =
        || format!("{app} has no manifest: check the name, or start from `beanpole import {app}`");
    let manifest = manifest.ok_or_else(|| Stop::failed(absent()))?;
    let (name, mut names) = (key.name(), Vec::new());
    let members =
        |env| manifest.groups.get(env).map_or(std::slice::from_ref(env), |it| &it.members);
    for env in args.env.iter().flat_map(members) {
        let target = Target::named(&manifest, env)
            .ok_or_else(|| CommandError::Unmanaged(args.app.clone(), env.clone()))?;
        // A promotion is followed all the way, so that a failure on the way ends the wait.
        let (mut way, mut at) = (vec![target.name], 0);
        while let Some(source) = way.get(at).map(|name| &manifest.entries[name].source) {
            // An upload to this stack is no version of another's.
            let sources =
                source.promoted_from().iter().filter(|it| manifest.entries.contains_key(*it));
            let sources = Vec::from_iter(sources);
            if sources.is_empty() && !source.takes(&name) {
                return Err(Stop::failed(format!(
                    "nothing in the manifest would bring {name} to {env}"
                )));
            }
            let group = manifest.entries[&way[at]].group.as_ref();
            let before = group.map_or(&[][..], |group| group.before(&way[at])).iter().rev();
            for earlier in before.chain(sources) {
                if !way.contains(earlier) {
                    way.push(earlier.clone());
                }
            }
            at += 1;
        }
        way.retain(|name| !names.contains(name));
        names.extend(way.into_iter().rev());
    }
    if names.is_empty() {
        let taking = manifest.entries.iter().filter(|(_, entry)| entry.source.takes(&name));
        names.extend(taking.map(|(name, _)| name.clone()));
    }
    let nobody =
        format!("no environment follows {name}: drop --wait, or add `follow` to the manifest");
    if names.is_empty() { Err(Stop::failed(nobody)) } else { Ok(names) }
}

/// Waits for the upload's label. Only register knows it, since other bytes may have the name.
async fn registered(
    Session { cx, out, .. }: &Session,
    key: &BundleKey,
    version: &str,
    timeout: SignedDuration,
) -> Result<(Label, Stamp), Stop> {
    let (object, until) = (key.key(), cx.now() + timeout);
    let (mut pace, mut told) = (follow::Pace::default(), None);
    loop {
        let record = cx.ledger.get::<UploadRecord>(&key.app, &key.path).await?.value;
        if let Some(handled) = record.handled.iter().find(|it| it.version == version).cloned() {
            let why = match handled.outcome {
                Outcome::Registered { label, warnings } => {
                    warnings.iter().for_each(|warning| out.progress(format!("warning: {warning}")));
                    return Ok((label, handled.stamp));
                }
                Outcome::Rejected { reason } => reason,
                Outcome::Vanished => "it was deleted before it could be read".into(),
            };
            return Err(Stop::failed(format!("{object} was refused: {why}")));
        }
        if let Some(wait) = record.waiting.filter(|wait| told.replace(*wait) != Some(*wait)) {
            let loaded = cx.files.manifest(&key.app).await?;
            let coming = loaded.valid().is_some_and(|m| m.entries.values().any(|e| e.create));
            let message = format!(
                "{object} is uploaded, and waits: {}",
                record.why_waiting(&key.app).unwrap_or_default()
            );
            if matches!(wait, UploadWait::ObserveOnly | UploadWait::Fault)
                || (wait == UploadWait::Application && !coming)
            {
                let place = format!("s3://{}/{object}", cx.bucket.name);
                return Err(Stop::failed(format!("{message}. To withdraw it, delete {place}")));
            }
            out.progress(message);
        }
        if cx.now() > until {
            let late = "is uploaded, but not registered yet: run `beanpole doctor`";
            return Err(Stop::failed(format!("{object} {late}")));
        }
        pace.pause().await;
    }
}
