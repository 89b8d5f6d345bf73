//! One run from its checks to its report. It is the same in an account and in the sandbox.

use std::panic::AssertUnwindSafe;

use aws_config::SdkConfig;
use beanpole::cli::Out;
use futures_util::FutureExt;

use crate::{
    args::Args,
    cases::{self, Case, SET_UP, Seen, UNINSTALL},
    cleanup,
    cloud::{Cloud, Name},
    lab::Lab,
    problem::{Problem, Result, fail, not_run},
    report::Report,
    scrub::Scrubber,
};

/// A load balancer, up to two small instances, and their addresses and disks, rounded up.
const DOLLARS_AN_HOUR: f64 = 0.12;

/// Runs the cases and cleans up. An error means that nothing was made.
///
/// `interrupted` returns when the user asks to stop. The first time, the clean-up follows.
pub async fn run(
    config: &SdkConfig,
    args: &Args,
    picked: &[&'static Case],
    out: &Out,
    interrupted: impl AsyncFn(),
) -> Result<Report> {
    let name = args.clean_up.clone().unwrap_or_else(Name::fresh);
    let cloud = &Cloud::new(config, &args.account, name);
    check_account(cloud).await?;
    let mut report = Report::new(cloud, Scrubber::new(args, cloud.applications().await?));
    let mut lab = Lab::new(cloud, args)?;
    let cases = Vec::from_iter(SET_UP.iter().chain(picked.iter().copied()));
    let is_only_clean_up = args.clean_up.is_some();
    if is_only_clean_up {
        out.progress(format!("This removes all that is left of {}.", cloud.name));
    } else {
        check_inputs(&lab).await?;
        announce(cloud, &cases, out);
    }
    if !args.yes {
        out.insist("Go ahead?").or_else(|stop| fail(stop.1))?;
    }

    if !is_only_clean_up {
        let why = tokio::select! {
            biased;
            () = interrupted() => Some("The run was interrupted.".into()),
            ended = run_each(&mut lab, &cases, &mut report, out) => ended.err().map(|it| it.to_string()),
        };
        if let Some(why) = why {
            report.cut_short(&cases, &why);
        }
    }
    out.progress("Cleaning up. Ctrl-C now would leave things that cost money.");
    let clean_up = async {
        if !is_only_clean_up {
            report.add(&UNINSTALL, attempt(&mut lab, &UNINSTALL).await);
        }
        cleanup::run(cloud, out).await
    };
    let left = tokio::select! {
        biased;
        () = interrupted() => vec!["unknown, since the clean-up was interrupted".into()],
        left = clean_up => left,
    };
    if !left.is_empty() {
        out.progress(format!("Something is left. To remove it: {}", clean_up_command(cloud)));
    }
    report.set_left(left);
    Ok(report)
}

async fn check_account(cloud: &Cloud) -> Result {
    let asked = aws_sdk_sts::Client::new(&cloud.config).get_caller_identity().send().await;
    let caller = asked.map_err(Problem::from).or_else(|problem| {
        fail(format!(
            "AWS did not say whose the credentials are ({problem}): sign in, or set AWS_PROFILE"
        ))
    })?;
    let actual = caller.account().unwrap_or_default();
    if actual != cloud.account {
        return fail(format!(
            "nothing was made, since the credentials belong to account {actual} and not to {}: \
             set AWS_PROFILE, or correct --account",
            cloud.account
        ));
    }
    Ok(())
}

/// Finds the mistakes that can be found before any money is spent.
async fn check_inputs(lab: &Lab<'_>) -> Result {
    let from = lab.args.from.clone().unwrap_or_default();
    let zip = "beanpole-reconcile/bootstrap.zip";
    if !from.join(zip).is_file() && !from.join(&lab.args.architecture).join(zip).is_file() {
        return fail(format!(
            "{} has no {zip}: give --from the `functions` folder of a release, or target/lambda \
             after `infra/build-functions arm64 target/lambda`",
            from.display()
        ));
    }
    cases::Branch::read(lab.cloud, &lab.args.branch).await?;
    // The clean-up deletes by name, and needs these listings.
    match cleanup::inventory(lab.cloud).await.first() {
        Some(found) => fail(format!("nothing was made, because of {found}")),
        None => Ok(()),
    }
}

fn announce(cloud: &Cloud, cases: &[&Case], out: &Out) {
    let Cloud { name, account, region, .. } = cloud;
    let minutes = cases.iter().map(|case| case.minutes).sum::<u32>() + UNINSTALL.minutes;
    let dollars = (f64::from(minutes) / 60.0 * DOLLARS_AN_HOUR * 10.0).ceil() / 10.0;
    let names = Vec::from_iter(cases.iter().map(|case| case.name)).join(", ");
    for line in [
        format!("In account {account}, {region}, this runs: {names}, {}.", UNINSTALL.name),
        format!("It makes these, with names that begin with {name}, and then removes them:"),
        "  a beanpole stack, up to three more roles, a secret, an alarm, an application,".into(),
        "  and one environment (two in `move`) with a public load balancer and small instances."
            .into(),
        format!("Estimated time: {} h {} min.", minutes / 60, minutes % 60),
        format!("Estimated cost: {dollars:.2} US dollars, at the list prices of us-east-1."),
        "Neither estimate was measured. The credentials must last to the end.".into(),
        format!("If the run is killed, clean up with: {}", clean_up_command(cloud)),
    ] {
        out.progress(line);
    }
}

fn clean_up_command(Cloud { name, account, region, .. }: &Cloud) -> String {
    format!(
        "cargo test --test acceptance -- --account {account} --region {region} --clean-up {name}"
    )
}

/// Runs the cases in order. An error says why the rest cannot run.
async fn run_each(
    lab: &mut Lab<'_>,
    cases: &[&'static Case],
    report: &mut Report,
    out: &Out,
) -> Result {
    for (at, case) in cases.iter().enumerate() {
        let is_set_up = at < SET_UP.len();
        if !is_set_up && let Err(problem) = guarded(lab.reset()).await {
            return not_run(format!("The environment did not recover: {problem}"));
        }
        out.progress(format!("Running {}, for an estimated {} min.", case.name, case.minutes));
        let seen = attempt(lab, case).await;
        let has_failed = seen.is_err();
        out.progress(report.add(case, seen));
        if is_set_up && has_failed {
            return not_run(format!("It needs {}.", case.name));
        }
    }
    Ok(())
}

async fn attempt(lab: &mut Lab<'_>, case: &Case) -> Seen {
    guarded((case.run)(lab)).await
}

/// Turns a panic into a failure, so that the clean-up still follows.
async fn guarded<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    AssertUnwindSafe(work).catch_unwind().await.unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let text = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or_default();
        fail(format!("a panic: {text}"))
    })
}
