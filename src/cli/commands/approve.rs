//! `approve`: a promotion, or under `approval: always` the very change that is shown. A group's members
//! are approved together.

use super::{operate::give_each, plan::show};
use crate::{
    cli::{Exited, Session, Stop, args::ApproveArgs},
    controller::{command::target_of, preview},
    model::{App, Approval, Label},
    plan::{
        Target,
        command::OperatorCommand,
        report::{Detail, EnvReport},
    },
};

pub async fn run(session @ Session { cx, out, .. }: &Session, args: &ApproveArgs) -> Exited {
    let entries = session.entries(&args.env).await?;
    let app = &entries.app;
    if entries.group.is_some() && args.change.is_some() {
        return Err(Stop::usage(
            "each member's change has an id of its own: name that member, or drop --change",
        ));
    }
    let loaded = cx.files.manifest_in_force(app).await?;
    let label = match &args.label {
        Some(typed) => Some(session.label(app, typed).await?),
        None => None,
    };
    let (mut commands, mut shown) = (Vec::new(), None);
    for name in entries.names() {
        let target = target_of(&loaded, app, name)?;
        let is_always = target.entry.is_some_and(|entry| entry.approval == Approval::Always);
        if let (Some(label), None, false) = (&label, &args.change, is_always) {
            commands.push((name.clone(), OperatorCommand::Approve(label.clone())));
        } else if let Some(command) = awaited(session, app, &target, label.as_ref(), args).await? {
            commands.push((name.clone(), command));
            shown = Some(if entries.group.is_some() { entries.name.clone() } else { target.name });
        }
    }
    if commands.is_empty() {
        return Err(Stop::failed(format!("nothing waits for approval on {}", entries.name)));
    }
    if let (Some(name), false) = (shown, args.yes) {
        out.confirm(&format!("Approve this for {name}?"))?;
    }
    give_each(session, &entries, &commands).await
}

/// Shows an entry's plan, and returns the approval that it waits for, if that is the one that was meant.
async fn awaited(
    Session { cx, out, .. }: &Session,
    app: &App,
    target: &Target<'_>,
    label: Option<&Label>,
    args: &ApproveArgs,
) -> Result<Option<OperatorCommand>, Stop> {
    let envs =
        Box::pin(preview::of_entry(cx, app, &target.name, None, Detail::full(args.show_values)))
            .await?;
    envs.iter().for_each(|env| show(out, env, false));
    let Some(command) = envs.iter().find_map(EnvReport::awaited_approval) else { return Ok(None) };
    let id = if let OperatorCommand::ApproveChange(id) = &command { Some(id) } else { None };
    if args.change.as_ref().is_some_and(|asked| Some(asked) != id)
        || label.is_some_and(|label| envs.iter().all(|env| env.wanted.as_ref() != Some(label)))
    {
        return Err(Stop::failed(
            "another change waits there now, so nothing was approved: look at it, and approve that",
        ));
    }
    Ok(Some(command))
}
