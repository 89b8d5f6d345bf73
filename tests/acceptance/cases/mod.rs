//! The cases, in the order that they run. Each starts from the baseline, and returns what it saw.

mod branch;
mod deploys;
mod installation;
mod outside;
mod rights;
mod settings;
mod upkeep;

use futures_util::future::LocalBoxFuture;

use crate::{lab::Lab, problem::Result};
pub use outside::longest_ttl;
pub use upkeep::Branch;

/// What a case saw, if that was as expected.
pub type Seen = Result<String>;

pub struct Case {
    pub name: &'static str,
    /// An estimate of how long it takes on AWS, with the way back to the baseline.
    pub minutes: u32,
    /// What a failure means for someone who uses beanpole.
    pub if_it_differs: &'static str,
    pub run: for<'a> fn(&'a mut Lab<'_>) -> LocalBoxFuture<'a, Seen>,
}

/// The cases that make what the others need.
pub static SET_UP: [Case; 2] = [
    Case {
        name: "install",
        minutes: 8,
        if_it_differs: "beanpole cannot be installed here. The message names the resource and the reason.",
        run: |lab| Box::pin(installation::install(lab)),
    },
    Case {
        name: "launch",
        minutes: 8,
        if_it_differs: "`create: true` does not work here. Give a missing right with --extra-deploy-policy.",
        run: |lab| Box::pin(installation::launch(lab)),
    },
];

/// The case that the clean-up begins with.
pub static UNINSTALL: Case = Case {
    name: "uninstall",
    minutes: 12,
    if_it_differs: "A stack must be deleted in CloudFormation. The message names the resource and the reason.",
    run: |lab| Box::pin(installation::uninstall(lab)),
};

static OPTIONAL: [Case; 20] = [
    Case {
        name: "lifecycle-rules",
        minutes: 0,
        if_it_differs: "Earlier settings, which may hold secrets, stay in the bucket for longer than the docs say.",
        run: |lab| Box::pin(installation::lifecycle_rules(lab)),
    },
    Case {
        name: "upgrade",
        minutes: 5,
        if_it_differs: "`install` cannot update a stack, or `--app` misses a role. Name roles with --pass-roles.",
        run: |lab| Box::pin(installation::upgrade(lab)),
    },
    Case {
        name: "ten-deploys",
        minutes: 45,
        if_it_differs: "A good version is rolled back. Raise `health.grace`.",
        run: |lab| Box::pin(deploys::ten(lab)),
    },
    Case {
        name: "additional-batch",
        minutes: 18,
        if_it_differs: deploys::SENT_TWICE,
        run: |lab| Box::pin(deploys::under_policy(lab, "RollingWithAdditionalBatch")),
    },
    Case {
        name: "immutable-deploy",
        minutes: 25,
        if_it_differs: deploys::SENT_TWICE,
        run: |lab| Box::pin(deploys::under_policy(lab, "Immutable")),
    },
    Case {
        name: "traffic-splitting",
        minutes: 28,
        if_it_differs: deploys::SENT_TWICE,
        run: |lab| Box::pin(deploys::under_policy(lab, "TrafficSplitting")),
    },
    Case {
        name: "failing-hook",
        minutes: 8,
        if_it_differs: "`logs` cannot show why a deploy failed. Use `logs --tail`, or the console.",
        run: |lab| Box::pin(deploys::failing_hook(lab)),
    },
    Case {
        name: "alarm",
        minutes: 12,
        if_it_differs: "`health.alarms` does not stop a bad release in time.",
        run: |lab| Box::pin(deploys::alarm(lab)),
    },
    Case {
        name: "abort",
        minutes: 15,
        if_it_differs: "An aborted change is taken as done, until the next comparison finds its values missing.",
        run: |lab| Box::pin(settings::abort(lab)),
    },
    Case {
        name: "immutable-settings",
        minutes: 45,
        if_it_differs: "With immutable updates, change the instances and the load balancer in separate edits.",
        run: |lab| Box::pin(settings::immutable(lab)),
    },
    Case {
        name: "bad-variable",
        minutes: 15,
        if_it_differs: "A harmful setting stays until someone removes it from the template.",
        run: |lab| Box::pin(settings::bad_variable(lab)),
    },
    Case {
        name: "idle-hour",
        minutes: 70,
        if_it_differs: "Beanstalk respells or changes an option. Put the one that is named under `ignore`.",
        run: |lab| Box::pin(settings::idle_hour(lab)),
    },
    Case {
        name: "platform",
        minutes: 30,
        if_it_differs: "If Beanstalk will not go back to an earlier version, no platform update can be rolled back.",
        run: |lab| Box::pin(upkeep::platform(lab)),
    },
    Case {
        name: "rotation",
        minutes: 15,
        if_it_differs: "Instances keep a secret's old value. Run `beanpole restart` after each rotation.",
        run: |lab| Box::pin(upkeep::rotation(lab)),
    },
    Case {
        name: "process",
        minutes: 2,
        if_it_differs: "`process: true` needs a right that the register function lacks. Leave it off.",
        run: |lab| Box::pin(rights::process(lab)),
    },
    Case {
        name: "delete-version",
        minutes: 35,
        if_it_differs: "The cleanup function lacks a right, so versions pile up. Run `beanpole cleanup` yourself.",
        run: |lab| Box::pin(rights::delete_version(lab)),
    },
    Case {
        name: "viewer",
        minutes: 2,
        if_it_differs: "`ViewerPolicy` is not enough for `plan`. The message names what Beanstalk wants of its caller.",
        run: |lab| Box::pin(rights::viewer(lab)),
    },
    Case {
        name: "dns",
        minutes: 0,
        if_it_differs: "A pair's old side may take a change while it has users. Leave longer between releases.",
        run: |lab| Box::pin(outside::dns(lab)),
    },
    Case {
        name: "chat",
        minutes: 0,
        if_it_differs: "A label or a reason can notify a whole channel. Unsubscribe it from `ChatTopic`.",
        run: |_| Box::pin(outside::chat()),
    },
    // The last, since it leaves a pair.
    Case {
        name: "move",
        minutes: 45,
        if_it_differs: "Beanstalk does not move in place. End the idle side, and `create: true` launches it on the branch.",
        run: |lab| Box::pin(branch::move_in_place(lab)),
    },
];

pub fn all() -> impl Iterator<Item = &'static Case> {
    SET_UP.iter().chain(&OPTIONAL).chain([&UNINSTALL])
}

/// The cases to run between the set-up and the clean-up: those that are named, or else all.
pub fn picked(names: &[String]) -> Vec<&'static Case> {
    let is_picked = |case: &&Case| names.is_empty() || names.iter().any(|name| name == case.name);
    OPTIONAL.iter().filter(is_picked).collect()
}
