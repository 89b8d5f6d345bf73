//! `history`: what was published about an environment, with causes.

use serde_json::json;

use crate::{
    cli::{Exit, Exited, Named, Session},
    controller::command::target_of,
    model::{EnvName, Notice},
};

pub async fn run(session: &Session, name: &str, limit: usize) -> Exited {
    let (app, names) = match session.named(name).await? {
        Named::Application(app) => (app, vec![EnvName::known("")]),
        Named::Environment(app, name) => {
            let loaded = session.cx.files.manifest_in_force(&app).await?;
            let names = target_of(&loaded, &app, &name).map_or(vec![name], |target| target.names());
            (app, names)
        }
    };
    let mut notices = session.cx.ledger.history(&app, &names, "").await?;
    notices.drain(..notices.len().saturating_sub(limit));
    session.out.value(&json!({ "history": notices }));
    let several = notices.windows(2).any(|pair| pair[0].environment != pair[1].environment);
    let row = |notice: &Notice| {
        let place = notice.environment.as_ref().filter(|_| several).map(|name| format!("{name}: "));
        let text = place.unwrap_or_default() + &sentence(notice);
        [format!("{:.0}", notice.time), notice.event.name().into(), text]
    };
    session.out.table(["TIME", "EVENT", "WHAT AND WHY"], notices.iter().map(row));
    Ok(Exit::Fine)
}

fn sentence(notice: &Notice) -> String {
    match &notice.cause {
        Some(cause) => format!("{}. Cause: {cause}", notice.message.trim_end_matches('.')),
        None => notice.message.clone(),
    }
}
