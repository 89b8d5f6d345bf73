//! What the suite promises whoever gives it an account.

use std::{
    cell::Cell,
    future::pending,
    sync::{Arc, Mutex},
    time::Duration,
};

use beanpole::sandbox::{
    ACCOUNT, Call, Durations, Fault, Health, RateLimit, Service, Setup, Shown, Switches,
};
use clap::Parser;
use libtest_mimic::Trial;
use serde_json::{Value, json};

use super::{
    each, failures, iam,
    stage::{BYSTANDER, Stage, line, stand_in_for_code},
    trial,
};
use crate::{
    args::Args,
    cases::{self, Case},
    files::VALUE,
    report::Verdict,
    scrub::Scrubber,
};

/// The cases that cannot run in the sandbox.
const OUTSIDE: [&str; 2] = ["dns", "chat"];

pub fn trials() -> Vec<Trial> {
    let mut trials = each![trial;
        every_case_passes_and_nothing_else_is_touched,
        an_account_that_is_new_to_beanstalk_keeps_only_beanstalks_bucket,
        a_mistake_is_refused_before_anything_is_made,
        bad_arguments_name_their_fix,
        a_panic_fails_one_case_and_the_next_still_runs,
        an_interruption_at_any_stage_leaves_nothing,
        what_is_left_is_named_and_a_second_clean_up_removes_it,
        a_role_that_beanstalk_added_to_its_buckets_policy_is_taken_out,
        the_report_hides_what_an_error_says_of_the_account,
        a_message_keeps_what_is_needed_to_understand_it,
        the_longest_ttl_counts,
        the_manual_has_every_case,
        each_case_that_runs_here_is_made_to_fail,
    ];
    // It takes as long as all the others together.
    let slow = each![trial; a_slow_and_contrary_aws_fails_no_case];
    trials.extend(slow.into_iter().map(|trial| trial.with_ignored_flag(true)));
    trials
}

async fn every_case_passes_and_nothing_else_is_touched() {
    run_every_case(Setup::default()).await;
}

/// A case must not fail only because AWS is slower, or takes the other side of an open question.
async fn a_slow_and_contrary_aws_fails_no_case() {
    let seconds = Duration::from_secs;
    let switches = Switches {
        stale_ready: seconds(10),
        label_while_updating: Shown::New,
        health_while_updating: Health::Green,
        passing_red: seconds(10)..seconds(130),
        failed_deploy_emits_event: false,
        trail: false,
        restart_shows_updating: true,
        deleted_version_lingers: seconds(120),
        include_deleted_by_default: false,
        inapplicable_options_refused: true,
        rate_limit: Some(RateLimit::REPORTED),
        ..Switches::default()
    };
    let durations = Durations {
        jitter: Duration::from_millis(300),
        launch: seconds(420),
        deploy: seconds(600),
        configure: seconds(600),
        abort: seconds(300),
        terminate: seconds(400),
        ..Durations::default()
    };
    run_every_case(Setup { switches, durations, ..Setup::default() }).await;
}

async fn run_every_case(setup: Setup) {
    let stage = Stage::with(setup).await;
    let sandbox = &stage.sandbox;
    let policy = sandbox.bucket_policy(&sandbox.eb().bucket());
    let report = stage.run("--yes").await.unwrap();
    println!("\n{report}");
    assert_eq!(report.lines.len(), cases::all().count());
    for line in &report.lines {
        let is_outside = OUTSIDE.contains(&line.case.name);
        let expected = if is_outside { Verdict::NotRun } else { Verdict::Passed };
        assert_eq!(line.verdict, expected, "{line}");
    }
    assert!(report.is_fine() && report.to_string().contains("NOT on AWS"));
    stage.assert_as_before();
    iam::assert_allowed(sandbox);
    assert_eq!(sandbox.eb().outages(), [""; 0]);

    assert_eq!(sandbox.bucket_policy(&sandbox.eb().bucket()), policy);
    let bystander = sandbox.eb().environment("payroll-prod").unwrap();
    assert_eq!(bystander.updated, bystander.created);
    for call in sandbox.calls().iter().filter(|call| !call.is_read()) {
        let params = call.params.to_string();
        let is_ledger = call.service == Service::DynamoDb;
        assert!(is_ledger || !params.contains(BYSTANDER), "{call:?}");
        assert!(!params.contains(&bystander.id) && call.operation != "PutBucketPolicy", "{call:?}");
    }
}

async fn an_account_that_is_new_to_beanstalk_keeps_only_beanstalks_bucket() {
    let stage = Stage::unused(Setup::default()).await;
    let report = stage.run("--yes --cases platform").await.unwrap();
    assert!(line(&report, "launch").seen.contains("new to Beanstalk"), "{report}");
    assert_eq!(line(&report, "platform").verdict, Verdict::NotRun, "{report}");
    assert_eq!(stage.difference(), [format!("bucket {}", stage.sandbox.eb().bucket())]);
}

async fn a_mistake_is_refused_before_anything_is_made() {
    for (words, cause) in [
        ("--yes --account 999999999999", "belong to account 123456789012"),
        ("--yes --account 999999999999 --clean-up beanpole-acc-0123abcd", "belong to account"),
        ("--yes --from nowhere", "nowhere has no beanpole-reconcile"),
        ("--yes --branch Cobol", "recommends no version of Cobol"),
        ("--clean-up beanpole-acc-0123abcd", "pass --yes"),
        ("", "pass --yes"),
    ] {
        let stage = Stage::new().await;
        let Err(refusal) = stage.run(words).await else { panic!("{words} was taken") };
        assert!(refusal.to_string().contains(cause), "{words}: {refusal}");
        let calls = stage.sandbox.calls();
        assert!(calls.iter().all(Call::is_read), "{words}");
        if words.contains("--account") {
            assert_eq!(calls.len(), 1, "{words}");
        }
        if words.is_empty() {
            let said = stage.said();
            assert!(said.contains("Estimated cost") && said.contains("Estimated time"), "{said}");
        }
    }
}

async fn bad_arguments_name_their_fix() {
    for (words, fix) in [
        ("--account 1234 --region r --from f", "12 digits"),
        ("--account 123456789012 --from f", "--region"),
        ("--account 123456789012 --region r", "--from"),
        (
            "--account 123456789012 --region r --from f --cases alarms",
            "similar value exists: 'alarm'",
        ),
        ("--account 123456789012 --region r --clean-up beanpole", "the name that the run printed"),
        ("--account 123456789012 --region r --clean-up beanpole-acc-", "the name that the run"),
    ] {
        let parsed = Args::try_parse_from(["acceptance"].into_iter().chain(words.split(' ')));
        let Err(error) = parsed else { panic!("{words} was taken") };
        assert!(error.to_string().contains(fix), "{words}: {error}");
    }
}

async fn a_panic_fails_one_case_and_the_next_still_runs() {
    static PANICS: Case = Case {
        name: "panics",
        minutes: 0,
        if_it_differs: "",
        run: |lab| {
            Box::pin(async {
                lab.push().await?;
                // Unlike `panic!`, this prints nothing among the tests' results.
                std::panic::resume_unwind(Box::new("during a deploy"))
            })
        },
    };
    let stage = Stage::new().await;
    let cases = [&PANICS, cases::picked(&["bad-variable".into()])[0]];
    let report = stage.run_these(&stage.args("--yes"), &cases, async || pending().await).await;
    let report = report.unwrap();
    assert_eq!(line(&report, "panics").seen, "a panic: during a deploy");
    assert_eq!(line(&report, "bad-variable").verdict, Verdict::Passed, "{report}");
    assert!(!report.is_fine());
    stage.assert_as_before();
}

async fn an_interruption_at_any_stage_leaves_nothing() {
    for operation in [
        "CreateStack",
        "CreateChangeSet",
        "PutObject",
        "CreateEnvironment",
        "AssumeRole",
        "UpdateEnvironment",
    ] {
        let stage = Stage::new().await;
        let has_struck = Cell::new(false);
        let reached = Arc::new(tokio::sync::Notify::new());
        let bell = reached.clone();
        stage.sandbox.observe(move |sandbox, call| {
            stand_in_for_code(sandbox, call);
            if call.operation == operation {
                bell.notify_one();
            }
        });
        let interrupted = async || {
            if has_struck.replace(true) {
                pending::<()>().await;
            }
            reached.notified().await;
        };
        let case = if operation == "AssumeRole" { "viewer" } else { "ten-deploys" };
        let cases = cases::picked(&[case.into()]);
        let report = stage.run_these(&stage.args("--yes"), &cases, interrupted).await.unwrap();
        assert_eq!(line(&report, case).seen, "The run was interrupted.", "{operation}");
        assert!(!report.is_fine() && report.left.is_empty(), "{operation}: {report}");
        stage.assert_as_before();
    }
}

async fn what_is_left_is_named_and_a_second_clean_up_removes_it() {
    for (operation, left) in [
        ("TerminateEnvironment", "LEFT: the environment beanpole-acc-"),
        ("DeleteStack", "LEFT: the stack beanpole-acc-"),
        ("DeleteBucket", "LEFT: the bucket beanpole-acc-"),
        ("DeleteTable", "LEFT: the table beanpole-acc-"),
    ] {
        let stage = Stage::new().await;
        stage.sandbox.switch(|switches| switches.page_size = Some(3));
        stage.sandbox.faults(move |call| (call.operation == operation).then_some(Fault::Denied));
        let report = stage.run("--yes --cases launch").await.unwrap();
        assert!(!report.is_fine() && report.to_string().contains(left), "{report}");
        assert_ne!(stage.difference(), [""; 0]);

        stage.sandbox.stop_faults();
        let said = stage.said();
        let (_, words) = said.lines().last().unwrap().split_once(" --clean-up ").unwrap();
        for _ in 0..2 {
            let report = stage.run(&format!("--yes --clean-up {words}")).await.unwrap();
            assert!(report.is_fine() && report.lines.is_empty(), "{operation}: {report}");
            stage.assert_as_before();
        }
    }
}

async fn a_role_that_beanstalk_added_to_its_buckets_policy_is_taken_out() {
    let stage = Stage::new().await;
    let bucket = stage.sandbox.eb().bucket();
    let before = stage.sandbox.bucket_policy(&bucket);
    let edited = Arc::new(Mutex::new(None));
    let record = edited.clone();
    stage.sandbox.observe(move |sandbox, call| {
        stand_in_for_code(sandbox, call);
        if call.operation == "CreateEnvironment" {
            let roles = &sandbox.stack().parameters["PassRoles"];
            let role = roles.split(',').find(|arn| arn.contains("InstanceRole")).unwrap();
            let bucket = sandbox.eb().bucket();
            let mut policy: Value = sandbox.bucket_policy(&bucket).unwrap().parse().unwrap();
            let statements = policy["Statement"].as_array_mut().unwrap();
            statements[0]["Principal"]["AWS"].as_array_mut().unwrap().push(json!(role));
            statements.push(json!({ "Effect": "Allow", "Principal": { "AWS": role } }));
            sandbox.set_bucket_policy(&bucket, &policy.to_string());
            *record.lock().unwrap() = Some(policy);
        }
    });
    let report = stage.run("--yes --cases launch").await.unwrap();
    assert!(report.is_fine() && edited.lock().unwrap().is_some(), "{report}");
    assert_eq!(stage.sandbox.bucket_policy(&bucket), before);
}

async fn the_report_hides_what_an_error_says_of_the_account() {
    const ERROR: &str = "User: arn:aws:sts::123456789012:assumed-role/Admin/jo@example.com may not \
        set GREETING=acceptance-value-first on i-0123456789abcdef0 (10.1.2.3) of payroll,\n\
        S3Bucket=elasticbeanstalk-us-east-1-123456789012, at https://private.example.com/a";
    let stage = Stage::new().await;
    stage.sandbox.faults(|call| {
        let is_struck = ["SetAlarmState", "DeleteTable"].contains(&call.operation.as_str());
        is_struck.then_some(Fault::Error(403, "AccessDenied", ERROR))
    });
    let report = stage.run("--yes --cases alarm").await.unwrap().to_string();
    assert_eq!(report.matches("AccessDenied: User: ARN may not set").count(), 2, "{report}");
    for private in [ACCOUNT, VALUE, BYSTANDER, "example.com", "i-0123", "10.1.2.3"] {
        assert!(!report.contains(private), "{private} is in {report}");
    }
}

async fn a_message_keeps_what_is_needed_to_understand_it() {
    let words = "acceptance --account 123456789012 --region r --from /home/jo/functions";
    let scrubber = Scrubber::new(&Args::parse_from(words.split(' ')), vec!["web".into()]);
    for (text, scrubbed) in [
        ("/home/jo/functions/a.zip: no such file", "FOLDER/a.zip: no such file"),
        ("choose from web, not web-2 or cobweb.", "choose from APPLICATION, not web-2 or cobweb."),
        (
            "to perform: s3:CreateBucket on 'arn:aws:s3:::a'.",
            "to perform: s3:CreateBucket on 'ARN'.",
        ),
        ("Key=environments/e-abcde12345/log", "Key=environments/ID/log"),
        ("4.7.1 took 120 s at a.eba-b.r.elasticbeanstalk.com.", "4.7.1 took 120 s at ADDRESS."),
    ] {
        assert_eq!(scrubber.scrub(text), scrubbed);
    }
}

async fn the_longest_ttl_counts() {
    let answer = "a.invalid.\t60\tIN\tCNAME\tb.invalid.\nb.invalid. 900 IN A 192.0.2.1\n";
    assert_eq!(cases::longest_ttl(answer), Some(900));
    assert_eq!(cases::longest_ttl(";; 3 servers could not be reached\n"), None);
}

async fn the_manual_has_every_case() {
    let manual = include_str!("../../../docs/dev/acceptance.md");
    for case in cases::all() {
        assert!(manual.contains(&format!("| `{}` |", case.name)), "{}", case.name);
    }
}

async fn each_case_that_runs_here_is_made_to_fail() {
    for case in cases::all().filter(|case| !OUTSIDE.contains(&case.name)) {
        assert!(failures::ROWS.iter().any(|(name, ..)| *name == case.name), "{}", case.name);
    }
}
