//! `approve`: a promotion, or under `approval: always` the very change that is shown.

use super::{operate::give, plan::show};
use crate::{
    cli::{Exited, Session, Stop, args::ApproveArgs},
    controller::{
        LocalFiles, Scope,
        command::target_of,
        preview::{self, look},
    },
    model::Approval,
    plan::{Wait, command::OperatorCommand, report::Detail},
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

    let snapshot =
        look(cx, app, &Scope::Only([name.clone()].into()), &LocalFiles::default()).await?;
    let mut envs =
        preview::report(cx, snapshot, Detail::full(args.show_values)).await?.environments;
    envs.retain(|env| env.belongs_to(&target.name));
    envs.iter().for_each(|env| show(out, env, false));
    let gates = envs.iter().filter(|env| env.pending).flat_map(|env| &env.gates);
    let waiting =
        envs.iter().flat_map(|env| &env.waiting).chain(gates).find_map(|it| match &it.wait {
            Wait::Approval { label } => Some((OperatorCommand::Approve(label.clone()), None)),
            Wait::Unapproved { change: Some(id) } => {
                Some((OperatorCommand::ApproveChange(id.clone()), Some(id)))
            }
            _ => None,
        });
    let Some((command, id)) = waiting else {
        return Err(Stop::failed(format!("nothing waits for approval on {name}")));
    };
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
