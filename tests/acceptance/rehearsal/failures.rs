//! Each case against an AWS that differs in the way that it asks about. It must fail, and clean up.

use std::time::Duration;

use beanpole::sandbox::{Call, Ending, Fault, Sandbox};
use libtest_mimic::Trial;

use super::{
    stage::{Stage, line, stand_in_for_code},
    trial,
};
use crate::{
    args::NEXT_BRANCH,
    files::{BALANCER, SICK, VARIABLES},
    report::Verdict,
};

/// A case, how AWS differs, and words that the report must then have.
type Row = (&'static str, fn(&Sandbox), &'static str);

pub const ROWS: &[Row] = &[
    ("install", |it| deny(it, "administrator", "ExecuteChangeSet"), "ExecuteChangeSet"),
    ("launch", |it| it.eb().on_label("v1", Ending::Fails), "Rollout Failed"),
    ("lifecycle-rules", lose_lifecycle_rules, "NoSuchLifecycleConfiguration"),
    ("upgrade", lose_the_instance_profile, "role"),
    ("ten-deploys", stay_red_past_the_grace, "deploy 1: Rollout Failed"),
    ("additional-batch", open_with_another_event, "first event was `Batch 1`"),
    ("immutable-deploy", open_with_another_event, "first event was `Batch 1`"),
    ("traffic-splitting", |it| it.eb().on_label("v2", Ending::Fails), "Rollout Failed"),
    ("failing-hook", lose_deployment_logs, "fetched tail logs"),
    ("alarm", |it| deny(it, "reconcile", "DescribeAlarms"), "Change Refused"),
    ("abort", finish_before_the_abort, "Must be pending deployment"),
    (
        "immutable-settings",
        |it| it.eb().on_value(BALANCER, "IdleTimeout", "90", Ending::Fails),
        "Rollout Failed",
    ),
    ("bad-variable", refuse_removals, "Rollback Failed"),
    ("idle-hour", drift_after_the_edit, "Drift Detected"),
    ("platform", |it| it.eb().on_platform("4.7.0", Ending::Fails), "Rollout Failed"),
    ("rotation", restart_with_the_old_value, "does not have the new value"),
    ("process", |it| it.eb().on_processing("processed2", Ending::Fails), "process"),
    (
        "delete-version",
        |it| deny(it, "cleanup", "DeleteApplicationVersion"),
        "DeleteApplicationVersion",
    ),
    (
        "viewer",
        |it| deny(it, "viewer", "ValidateConfigurationSettings"),
        "ValidateConfigurationSettings",
    ),
    ("move", |it| it.eb().on_branch(NEXT_BRANCH, None, Ending::Fails), "Rollout Failed"),
    ("uninstall", refuse_one_deletion, "DeleteStack"),
];

pub fn trials() -> Vec<Trial> {
    let test =
        |row: &'static Row| trial(&format!("can_fail::{}", row.0), async || check(row).await);
    ROWS.iter().map(test).collect()
}

async fn check((case, differ, words): &Row) {
    let stage = Stage::new().await;
    differ(&stage.sandbox);
    let report = stage.run(&format!("--yes --cases {case}")).await.unwrap();
    let line = line(&report, case);
    assert!(line.verdict == Verdict::Failed && line.seen.contains(words), "{report}");
    assert!(!report.is_fine() && report.left.is_empty(), "{report}");
    stage.assert_as_before();
}

fn deny(sandbox: &Sandbox, caller: &'static str, operation: &'static str) {
    let is_it = move |call: &Call| call.caller == caller && call.operation == operation;
    sandbox.faults(move |call| is_it(call).then_some(Fault::Denied));
}

/// Does something more after each call.
fn after(sandbox: &Sandbox, more: impl Fn(&Sandbox, &Call) + Send + Sync + 'static) {
    sandbox.observe(move |sandbox, call| {
        stand_in_for_code(sandbox, call);
        more(sandbox, call);
    });
}

fn environment(sandbox: &Sandbox) -> String {
    format!("{}-web", sandbox.stack().name)
}

fn lose_lifecycle_rules(sandbox: &Sandbox) {
    let fault = Fault::Error(404, "NoSuchLifecycleConfiguration", "There is none");
    sandbox.fault_once(fault, |call| call.operation == "GetBucketLifecycleConfiguration");
}

fn lose_the_instance_profile(sandbox: &Sandbox) {
    after(sandbox, |sandbox, call| {
        if call.operation == "ExecuteChangeSet" {
            let stack = sandbox.stack();
            if stack.parameters.get("PassRoles").is_some_and(String::is_empty) {
                sandbox
                    .iam()
                    .remove_instance_profile(&format!("{}-fixtures-Profile-SANDBOX", stack.name));
            }
        }
    });
}

fn stay_red_past_the_grace(sandbox: &Sandbox) {
    sandbox.switch(|switches| switches.passing_red = Duration::ZERO..Duration::from_secs(420));
}

fn open_with_another_event(sandbox: &Sandbox) {
    after(sandbox, |sandbox, call| {
        if call.operation == "UpdateEnvironment" && call.param("VersionLabel").is_some() {
            sandbox.reword_event(&call.request_id, "Batch 1");
        }
    });
}

fn lose_deployment_logs(sandbox: &Sandbox) {
    sandbox.faults(|call| {
        let is_log = call.param("Key").is_some_and(|key| key.contains("/eb-deployment-"));
        (is_log && call.is_read()).then_some(Fault::Error(404, "NoSuchKey", "There is none"))
    });
}

fn finish_before_the_abort(sandbox: &Sandbox) {
    let handle = sandbox.handle();
    sandbox.faults(move |call| {
        if call.operation == "AbortEnvironmentUpdate" {
            let sandbox = handle.upgrade()?;
            sandbox.eb().finish(&environment(&sandbox));
        }
        None
    });
}

fn refuse_removals(sandbox: &Sandbox) {
    sandbox.faults(|call| {
        let is_removal = call.params["OptionsToRemove"].to_string().contains(SICK[0]);
        let refusal = Fault::Error(400, "InvalidParameterValue", "It cannot be removed");
        (call.operation == "UpdateEnvironment" && is_removal).then_some(refusal)
    });
}

fn drift_after_the_edit(sandbox: &Sandbox) {
    after(sandbox, |sandbox, call| {
        let text = call.params.to_string();
        if call.operation == "PutEvents"
            && text.contains("Rollout Succeeded")
            && text.contains("GREETING")
        {
            sandbox.eb().configure(&environment(sandbox), VARIABLES, "GREETING", "other").unwrap();
        }
    });
}

fn restart_with_the_old_value(sandbox: &Sandbox) {
    sandbox.observe(|sandbox, call| {
        if call.operation != "RestartAppServer" {
            stand_in_for_code(sandbox, call);
        }
    });
}

fn refuse_one_deletion(sandbox: &Sandbox) {
    sandbox.fault_once(Fault::Denied, |call| call.operation == "DeleteStack");
}
