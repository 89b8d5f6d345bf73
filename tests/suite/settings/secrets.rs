//! A setting's value goes to Beanstalk, and nowhere else.

use std::{fs, sync::Arc};

use beanpole::sandbox::Ending;
use tracing::Level;
use tracing_subscriber::{filter::Targets, fmt, prelude::*};

use super::*;

const MARK: &str = "hunter2";

#[tokio::test(start_paused = true)]
async fn no_value_reaches_the_ledger_an_event_an_error_or_the_log() {
    // While tracing knows one subscriber only, other tests' threads can switch a log line off for all.
    let _second = tracing::Dispatch::new(tracing_subscriber::registry());
    let log = tempfile::NamedTempFile::new().unwrap();
    let lines = fmt::layer().json().with_writer(Arc::new(log.reopen().unwrap()));
    let ours = Targets::new().with_target("beanpole", Level::TRACE);
    let _logging =
        tracing::subscriber::set_default(tracing_subscriber::registry().with(lines).with(ours));

    let held = [var("OVERRIDE", "hunter2-held"), var("THEIRS", "hunter2-theirs")];
    let rows = [var("OVERRIDE", "hunter2-requested"), var("TOKEN", "hunter2-first")];
    let world = bound(&held, &rows, "description: hunter2-described").await;
    world.eb().on_value(VARIABLES, "TOKEN", "hunter2-fatal", Ending::Fails);
    change_outside(&world, var("TOKEN", "hunter2-drifted")).await;
    let (long, mut seen) = (MARK.repeat(600), String::new());
    for text in [
        template_text(&[(COMMAND, "Timeout", "it's 'hunter2' (Namespace: 'hunter2')")]),
        template_text(&[var("TOKEN", "hunter2-fatal")]),
        template_text(&[var("TOKEN", &long)]),
        template_text(&[(
            "aws:cloudformation:template:parameter",
            "EnvironmentVariables",
            "A=hunter2",
        )]),
        format!("OptionSettings:\n  {VARIABLES}:\n    TOKEN: \"hunter2\n"),
        format!("OptionSettings:\n  {VARIABLES}:\n    TOKEN: !hunter2 hunter2\n"),
        format!("OptionSettings:\n  {VARIABLES}:\n    TOKEN: *hunter2\n"),
        "TOKEN=hunter2: x".into(),
    ] {
        // A plan is there to show the values of ordinary options.
        let plan = Some("plan shop --explain").filter(|_| !text.contains("Timeout"));
        world.put_object("shop/templates/web.cfg.yml", text);
        // Once while the update is under way, and once when it has been judged.
        for minutes in [1, 4] {
            world.minutes(minutes).await;
            seen += &format!("{:?}", world.items());
            for command in ["status shop --json"].into_iter().chain(plan) {
                seen += &format!("{:?}", world.cli(command).await);
            }
        }
    }
    for kind in ["Drift Detected", "Change Refused", "Rollout Failed", "File Rejected"] {
        assert!(!world.said(kind).is_empty(), "{kind}");
    }
    let mut events = world.published();
    events.retain(|event| event["source"] == "beanpole");
    let log = fs::read_to_string(log.path()).unwrap();
    assert!(log.contains("Change Refused"), "{log}");
    seen += &format!("{log}{events:?}{:?}{:?}", world.notifications(), world.invocations());
    let leak = seen.find(MARK).map(|at| &seen[at.saturating_sub(300)..at + MARK.len()]);
    assert_eq!(leak, None);
}
