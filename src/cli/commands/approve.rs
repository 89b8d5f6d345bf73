//! `approve`: a promotion, or under `approval: always` the very change that is shown.

use super::{operate::give, plan::show};
use crate::{
    cli::{Exited, Session, Stop, args::ApproveArgs},
    controller::{command::target_of, preview},
    model::Approval,
    plan::{
        command::OperatorCommand,
        report::{Detail, EnvReport},
    },
};

pub async fn run(session @ Session { cx, out, .. }: &Session, args: &ApproveArgs) -> Exited {
    let (app, name) = &session.environment(&args.env).await?;
    let loaded = cx.files.manifest_in_force(app).await?;
    let target = target_of(&loaded, app, name)?;
    let label = match &args.label {
        Some(typed) => Some(session.label(app, typed).await?),
        None => None,
    };
    let is_always = target.entry.is_some_and(|entry| entry.approval == Approval::Always);
    if let (Some(label), None, false) = (&label, &args.change, is_always) {
        return give(session, app, name, &OperatorCommand::Approve(label.clone())).await;
    }

    let envs =
        Box::pin(preview::of_entry(cx, app, &target.name, None, Detail::full(args.show_values)))
            .await?;
    envs.iter().for_each(|env| show(out, env, false));
    let Some(command) = envs.iter().find_map(EnvReport::awaited_approval) else {
        return Err(Stop::failed(format!("nothing waits for approval on {name}")));
    };
    let id = if let OperatorCommand::ApproveChange(id) = &command { Some(id) } else { None };
    if args.change.as_ref().is_some_and(|asked| Some(asked) != id)
        || label.is_some_and(|label| envs.iter().all(|env| env.wanted.as_ref() != Some(&label)))
    {
        return Err(Stop::failed(
            "another change waits there now, so nothing was approved: look at it, and approve that",
        ));
    }
    if !args.yes {
        out.confirm(&format!("Approve this for {}?", target.name))?;
    }
    give(session, app, name, &command).await
}
