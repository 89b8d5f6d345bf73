//! Which applications an installation is for, and what their environments need.

use super::site::Site;
use crate::{
    aws::{Error, iam, stack::Stack},
    cli::{Out, Stop, args::InstallArgs, session::how_to_find},
    controller::{Controller, LocalFiles, Scope, footprints, preview::look},
    model::App,
    plan::rights::{Footprint, Needs},
};

#[derive(Default)]
pub struct Discovery {
    pub apps: Vec<App>,
    /// Whether a person has named them, or will see the list before anything is granted.
    pub may_widen: bool,
    pub needs: Needs,
    /// The ARN of the stack or of any application, which tells where Beanstalk's bucket is.
    pub place: String,
}

pub async fn discover(
    site: &Site<'_>,
    old: Option<&Stack>,
    args: &InstallArgs,
) -> Result<Discovery, Stop> {
    let is_asking = site.out.is_interactive() && !args.yes && !args.check && !args.print_terraform;
    match read(site, old, args, is_asking).await {
        // A list that lacks what could not be read would be taken for the whole.
        read if args.print_terraform => read,
        // An upgrade that was to grant nothing must not need the rights to look.
        Err(Stop(_, why)) if args.apps.is_empty() && (old.is_some() || !is_asking) => {
            site.out.progress(format!(
                "warning: no right and no Deny is added, since nothing could be read: {why}"
            ));
            Ok(Discovery::default())
        }
        read => read,
    }
}

async fn read(
    site: &Site<'_>,
    old: Option<&Stack>,
    args: &InstallArgs,
    is_asking: bool,
) -> Result<Discovery, Stop> {
    let output = |name| old.and_then(|old| old.outputs.get(name)).map_or("", String::as_str);
    let cx = &Controller::new(&site.config, output("Bucket"), output("Table"), false);
    let managed = if old.is_some() { with_a_manifest(cx).await } else { Ok(Vec::new()) };
    // Whoever installs need not be able to read the table or the bucket.
    let managed = managed.unwrap_or_else(|error| {
        site.out.progress(format!("warning: no manifest was read: {error}"));
        Vec::new()
    });
    if args.apps.is_empty() && managed.is_empty() && !is_asking {
        return Ok(Discovery::default());
    }
    let applications = cx.beanstalk.applications(None).await?;
    let existing = Vec::from_iter(applications.iter().map(|it| it.name.clone()));
    let apps = match (&args.apps[..], &managed[..]) {
        ([], []) => pick(site.out, &existing)?,
        ([], managed) => managed.to_vec(),
        (named, _) => named.to_vec(),
    };
    if let Some(app) = apps.iter().find(|app| !existing.contains(app) && !managed.contains(app)) {
        let fix = how_to_find(&existing);
        return Err(Stop::failed(format!("there is no application {app}: {fix}")));
    }
    let mut footprints = Vec::new();
    let to_read = if args.check { &[][..] } else { &apps };
    for app in to_read {
        site.out.progress(format!("Reading the environments of {app}"));
        match of_application(cx, app, managed.contains(app)).await {
            Ok(found) => footprints.extend(found),
            Err(error) if args.apps.is_empty() && !args.print_terraform => {
                site.out.progress(format!(
                    "warning: {app} gets no rights and no Deny, since it cannot be read: {error}"
                ))
            }
            Err(error) => return Err(error.into()),
        }
    }
    let mut needs = Needs::default();
    if !footprints.is_empty() {
        needs.add(&footprints, &iam::roles(&site.config).await?);
    }
    let place = old.map(|old| &old.id).or(applications.first().map(|it| &it.arn));
    Ok(Discovery {
        apps,
        may_widen: is_asking || args.print_terraform || !args.apps.is_empty(),
        needs,
        place: place.cloned().unwrap_or_default(),
    })
}

async fn with_a_manifest(cx: &Controller) -> Result<Vec<App>, Error> {
    let mut apps = Vec::new();
    for app in cx.ledger.applications().await? {
        if cx.files.manifest_in_force(&app).await?.in_force().is_some() {
            apps.push(app);
        }
    }
    Ok(apps)
}

/// What its environments run, and what its files ask for, such as a launch.
async fn of_application(
    cx: &Controller,
    app: &App,
    has_a_manifest: bool,
) -> Result<Vec<Footprint>, Error> {
    if !has_a_manifest {
        return footprints::of_all(cx, app).await;
    }
    let mut snapshot = look(cx, app, &Scope::Whole, &LocalFiles::default()).await?;
    let mut all = footprints::of_all(cx, app).await?;
    all.extend(footprints::of_managed(cx, &mut snapshot).await?);
    Ok(all)
}

/// Asks which applications beanpole is to manage, until the answer names only those that exist.
fn pick(out: &Out, existing: &[App]) -> Result<Vec<App>, Stop> {
    if existing.is_empty() {
        return Ok(Vec::new());
    }
    for (number, app) in (1..).zip(existing) {
        out.progress(format!("{number:>3}  {app}"));
    }
    loop {
        let answer = out.ask(
            "Which applications will beanpole manage? Give their numbers, `all`, or nothing for none yet:",
        )?;
        if answer.eq_ignore_ascii_case("all") {
            return Ok(existing.to_vec());
        }
        let meant = |word: &str| {
            let numbered = (1..).zip(existing).find(|(number, _)| word.parse() == Ok(*number));
            numbered.map(|(_, app)| app).or(existing.iter().find(|app| ***app == *word)).cloned()
        };
        let words = answer.split([',', ' ']).filter(|word| !word.is_empty());
        match words.map(meant).collect() {
            Some(apps) => return Ok(apps),
            None => out.progress(format!("The numbers go from 1 to {}.", existing.len())),
        }
    }
}
