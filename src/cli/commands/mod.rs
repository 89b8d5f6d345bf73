//! The commands that read or change an installation, and `check`.

mod answer;
mod apply;
mod approve;
pub mod check;
mod diff;
mod doctor;
mod history;
mod import;
mod logs;
mod operate;
mod plan;
mod push;
mod reject;
mod releases;
mod status;
mod versions;

use super::{Exited, Session, args::Remote, follow};
use crate::plan::command::OperatorCommand;

pub async fn run(session: &Session, command: Remote) -> Exited {
    use OperatorCommand::*;
    match command {
        Remote::Doctor => doctor::run(session).await,
        Remote::Import { app, dir, with_variables } => {
            import::run(session, &app, dir.as_deref(), with_variables).await
        }
        Remote::Apply(args) => apply::apply(session, &args).await,
        Remote::Export { app, dir, force } => apply::export(session, &app, &dir, force).await,
        Remote::Plan(args) => plan::run(session, &args).await,
        Remote::Status { name } => status::run(session, name.as_deref()).await,
        Remote::History { name, limit, since, until } => {
            history::run(session, name.as_deref(), limit, since, until).await
        }
        Remote::Logs(args) => logs::run(session, &args).await,
        Remote::Push(args) => push::run(session, &args).await,
        Remote::Wait { env, patience } => follow::wait(session, &env, patience).await,
        Remote::Deploy { env, label, settings, follow } => {
            operate::deploy(session, &env, label, settings, follow).await
        }
        Remote::Rollback { env, settings, to, follow } => {
            let command = to.map_or(if settings { Revert } else { Rollback }, RollbackTo);
            operate::hold(session, session.entries(&env).await?, command, follow).await
        }
        Remote::Releases { env } => releases::run(session, &env).await,
        Remote::Diff { from, to, show_values } => diff::run(session, &from, &to, show_values).await,
        Remote::Approve(args) => approve::run(session, &args).await,
        Remote::Answer(args) => answer::run(session, &args).await,
        Remote::Reload { env, yes, show_values } => {
            operate::reload(session, &env, yes, show_values).await
        }
        Remote::Restart { env, yes, follow } => operate::restart(session, &env, yes, follow).await,
        Remote::Reject(args) => reject::run(session, &args).await,
        Remote::Retry { env } => operate::give_to(session, &env, Retry).await,
        Remote::Suspend(subject) => operate::pause(session, subject, Suspend).await,
        Remote::Freeze { subject, until } => operate::freeze(session, subject, until).await,
        Remote::Resume(subject) => operate::pause(session, subject, Resume).await,
        Remote::Versions { app } => versions::show(session, &app).await,
        Remote::Cleanup { app, dry_run } => versions::cleanup(session, app.as_ref(), dry_run).await,
        Remote::Delete { app, label, force } => {
            versions::delete(session, &app, &label, force).await
        }
        Remote::Restore { app, label } => versions::restore(session, &app, &label).await,
    }
}
