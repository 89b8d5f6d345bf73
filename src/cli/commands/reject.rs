//! `reject`: shows what withdrawing a version moves, asks, and records it.

use serde_json::json;

use crate::{
    cli::{Exit, Exited, Session, Stop, args::RejectArgs},
    controller::{
        LocalFiles, Scope,
        command::amend_application,
        preview::{look, report_what_can_be_read},
    },
    model::{App, AppRecord, Label, Notice, Signature, VersionRecord},
    plan::{
        command::{Refusal, readmit, reject},
        fallout::{self, Fallout},
        report::{AppReport, Detail},
    },
};

pub async fn run(session @ Session { cx, out, .. }: &Session, args: &RejectArgs) -> Exited {
    let app = &args.app;
    session.require_application(app).await?;
    let label = &session.label(app, &args.label).await?;
    if !args.undo && !is_known(session, app, label).await? {
        return Err(Stop::failed(format!("{app} has no version {label}: see `beanpole versions`")));
    }
    let change = |record: &mut AppRecord, signature| {
        if args.undo { readmit(record, label) } else { Ok(reject(record, label, signature)) }
    };
    let after = foresee(session, app, Some(&change)).await?;
    let fallout = if args.undo {
        fallout::of_undoing(label, &after)
    } else {
        fallout::of_rejection(label, &foresee(session, app, None).await?, &after)
    };
    for Fallout { environment, message, stays, .. } in &fallout {
        let line = format!("{environment} {message}");
        if *stays { out.trouble(line) } else { out.line(line) }
    }
    if fallout.is_empty() {
        out.line("No environment moves.");
    }
    if after.observe_only {
        out.progress("warning: the stack only observes, so nothing moves until that ends");
    }
    if !args.yes {
        out.confirm(&format!(
            "{} {label}?",
            if args.undo { "Undo the rejection of" } else { "Reject" }
        ))?;
    }
    let message = amend_application(cx, app, change).await?;
    out.line(&message);
    out.value(
        &json!({ "application": app, "label": label, "message": message, "environments": fallout }),
    );
    Ok(Exit::Fine)
}

async fn is_known(Session { cx, .. }: &Session, app: &App, label: &Label) -> Result<bool, Stop> {
    Ok(cx.ledger.get::<VersionRecord>(app, label).await?.exists()
        || cx.beanstalk.version(app, label).await?.is_some())
}

type Change<'a> = &'a dyn Fn(&mut AppRecord, Signature) -> Result<Notice, Refusal>;

/// The application's plan, as if this change had been recorded. An entry that cannot be planned must
/// not keep a bad version on the others.
async fn foresee(
    Session { cx, out, .. }: &Session,
    app: &App,
    change: Option<Change<'_>>,
) -> Result<AppReport, Stop> {
    let mut snapshot = look(cx, app, &Scope::Whole, &LocalFiles::default()).await?;
    if let Some(change) = change {
        change(
            &mut snapshot.record.value,
            Signature { at: cx.now(), author: cx.ledger.author.clone() },
        )?;
    }
    let (report, errors) = Box::pin(report_what_can_be_read(cx, snapshot, Detail::Quick)).await;
    for (name, error) in errors.iter().filter(|_| change.is_some()) {
        out.progress(format!("warning: what happens to {name} is not known: {error}"));
    }
    Ok(report)
}
