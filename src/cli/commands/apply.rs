//! `apply` and `export`: an application's files, between a folder and the bucket.

use std::{fs, path::Path, slice};

use serde_json::json;

use super::plan;
use crate::{
    cli::{
        Exit, Exited, Out, Session, Stop,
        args::ApplyArgs,
        follow,
        local::{self, Gathered},
    },
    controller::apply::{self, Contents, Difference},
    model::{App, config::MAX_FILE_BYTES, list},
};

pub async fn apply(session @ Session { cx, out, .. }: &Session, args: &ApplyArgs) -> Exited {
    let (app, dir) = (&args.app, &args.dir);
    if !dir.is_dir() {
        return Err(Stop::failed(format!(
            "{} is no folder: give the one with beanpole.yml",
            dir.display()
        )));
    }
    let local = Gathered::read(slice::from_ref(dir))?;
    let current = apply::read(cx, app).await?;
    let planned = plan::make(session, app, &local, args.show_values).await?;
    let difference = Difference::between(&current.contents, &local.contents);
    planned.show(out, false);
    let mut result = json!({ "plan": planned, "files": difference, "applied": false });
    if planned.is_refused() {
        out.value(&result);
        return Err(Stop::failed(
            "nothing was changed, since the plan above has a refusal: correct the files. `beanpole deploy` and `rollback` work meanwhile",
        ));
    }
    show(out, &difference);
    if !difference.is_empty() && !args.yes {
        out.confirm(&format!("Apply this to {app}?"))?;
    }
    let began = cx.now();
    apply::write(cx, app, &current, &local.contents).await?;
    out.line(if difference.is_empty() {
        "The bucket has these files already."
    } else {
        "Applied."
    });
    result["applied"] = json!(!difference.is_empty());
    let mut exit = Exit::Fine;
    if args.wait {
        let pending = planned.report.environments.iter().filter(|env| env.lacks_files());
        let names = pending.map(|env| env.entry_name().clone()).collect();
        let (_, verdicts) =
            follow::entries(session, app, &names, began, args.patience, true).await?;
        (exit, result["environments"]) = (follow::tell(out, &verdicts), json!(verdicts));
        result["checks"] = json!(follow::open_checks(&verdicts));
    }
    out.value(&result);
    Ok(exit)
}

pub async fn export(
    Session { cx, out, .. }: &Session,
    app: &App,
    dir: &Path,
    force: bool,
) -> Exited {
    let contents = apply::read(cx, app).await?.contents;
    if contents.is_empty() {
        return Err(Stop::failed(format!(
            "the bucket has no files of {app}: start from `beanpole import`"
        )));
    }
    if let Some((path, _)) = contents.iter().find(|(_, bytes)| bytes.len() > MAX_FILE_BYTES) {
        return Err(Stop::failed(format!(
            "{app}/{path} is over 1 MiB, and so of no use: delete it"
        )));
    }
    let failed =
        |path: &String, error| Stop::failed(format!("{}: {error}", dir.join(path).display()));
    let mut local = Contents::new();
    for path in local::listing(dir)?.0 {
        local
            .insert(path.clone(), fs::read(dir.join(&path)).map_err(|error| failed(&path, error))?);
    }
    let difference = Difference::between(&local, &contents);
    let lost = list(difference.changed.iter().chain(&difference.removed));
    if !lost.is_empty() && !force {
        return Err(Stop::failed(format!(
            "it would overwrite or remove {lost}: pass --force, or give another folder"
        )));
    }
    local::write(dir, &contents)?;
    for path in &difference.removed {
        fs::remove_file(dir.join(path)).map_err(|error| failed(path, error))?;
    }
    show(out, &difference);
    out.line(format!("{} has the files of {app}.", dir.display()));
    out.value(&json!({ "application": app, "files": difference }));
    Ok(Exit::Fine)
}

fn show(out: &Out, Difference { added, changed, removed }: &Difference) {
    for (verb, paths) in [("add", added), ("change", changed), ("remove", removed)] {
        paths.iter().for_each(|path| out.line(format!("{verb} {path}")));
    }
}
