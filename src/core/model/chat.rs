//! A notice as a custom notification of Amazon Q Developer in chat applications.

use serde_json::{Value, json};

use super::{BEANPOLE, Kind, Notice, Urgency, printable, sha256, shorten};

/// The message, unless the notice is only routine. `stack` keeps two stacks' threads apart.
pub fn chat_message(notice: &Notice, stack: &str) -> Option<Value> {
    let Notice { event, message, application, environment, cause, actor, reason, .. } = notice;
    if matches!(event, Kind::UploadFound | Kind::QuotaReached | Kind::VersionDeleted) {
        return None;
    }
    let sign = match (notice.urgency(), event) {
        (Urgency::Act | Urgency::Watch, _) => ":warning: ",
        (Urgency::Resolved, _) | (_, Kind::RolloutSucceeded | Kind::RollbackSucceeded) => {
            ":white_check_mark: "
        }
        _ => "",
    };
    // Only an environment's name is sure to hold nothing that a chat would read as markup.
    let place = environment.as_ref().map(|name| format!(": {}", inert(name, 100)));
    let title = format!("{sign}{}{}", event.name(), place.unwrap_or_default());
    let facts = [
        ("Application", application.as_deref()),
        ("Cause", cause.as_deref()),
        ("By", Some(actor.as_str()).filter(|actor| *actor != BEANPOLE)),
        ("Reason", reason.as_deref()),
    ];
    let line = |(name, fact): (_, Option<_>)| Some(format!("\n{name}: {}", inert(fact?, 500)));
    let facts = String::from_iter(facts.into_iter().filter_map(line));
    let description = format!("```\n{}{facts}\n```", inert(message, 1500));
    let thread = json!([stack, application, notice.rollout.as_ref().unwrap_or(&notice.id)]);
    Some(json!({
        "version": "1.0",
        "source": "custom",
        "content": { "textType": "client-markdown", "title": title, "description": description },
        "metadata": { "summary": title, "threadId": sha256(thread.to_string())[..32] },
    }))
}

/// Text that can neither leave a code block nor mention anyone. Slack and Teams read `<@name>`,
/// `<!here>` and `<at>` even there, so those signs become others that look like them.
fn inert(text: &str, most: usize) -> String {
    let harmless = |c| match c {
        '`' => '\'',
        '<' => '‹',
        '>' => '›',
        '@' => '＠',
        '&' => '＆',
        c => c,
    };
    shorten(&printable(text), most).chars().map(harmless).collect()
}
