//! `import`: a manifest for what runs today. It names no setting, so it holds no secret.

use serde_json::json;

use crate::{
    aws::Filter,
    cli::{Exit, Exited, Session},
    model::{App, Tier},
};

const HEADER: &str = "\
# Each environment is pinned to the version that it runs, so this file changes nothing.
# To release on upload, replace `version` with `follow: \"*\"`.
# To have template edits applied, add `template: NAME` or `template: saved:NAME`.
";

pub async fn run(session @ Session { cx, out, .. }: &Session, app: &App) -> Exited {
    session.require_application(app).await?;
    let mut envs = cx.beanstalk.environments(&Filter::app(app)).await?;
    envs.retain(|env| env.is_alive());
    envs.sort_by(|a, b| a.name.cmp(&b.name));
    let mut entries = String::new();
    for env in envs {
        // A JSON string is a YAML string too, whatever is in it.
        let is_plain = env.name.starts_with(char::is_alphabetic) && env.name.contains('-');
        let name = if is_plain { env.name.to_string() } else { json!(env.name).to_string() };
        if env.tier == Tier::Cluster {
            out.progress(format!("{name} is left out: the Cluster tier is not supported"));
            continue;
        }
        entries += &match &env.label {
            Some(label) if env.is_ready() => format!("  {name}:\n    version: {}\n", json!(label)),
            Some(_) => format!("  {name}: {{}} # It is being updated, so it is not pinned.\n"),
            None => format!("  {name}: {{}}\n"),
        };
    }
    let manifest =
        format!("{HEADER}environments:{}\n{entries}", if entries.is_empty() { " {}" } else { "" });
    out.value(&json!({ "manifest": manifest }));
    out.raw(if out.json { "" } else { &manifest });
    Ok(Exit::Fine)
}
