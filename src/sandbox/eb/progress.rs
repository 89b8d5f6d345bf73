//! How an operation goes on after its call has returned.

use std::io::{Cursor, Read};
use std::time::{Duration, SystemTime};

use super::environment::{Change, Operation, Work};
use super::events::{self, error, info, log};
use super::state::Step;
use super::{
    Ending, Environment, Health, Instance, Options, Status, hooks, moves, options, platforms,
    replacement,
};
use crate::{World, clock, s3};

const MAX_VARIABLES: usize = 4096;

/// How often a flapping environment changes colour. The number is odd, so that it ends Red.
const FLAPS: u32 = 41;

/// Takes each step that is due at its own time, so it does not matter how late we look.
pub fn catch_up(world: &mut World, now: SystemTime) {
    while let Some(timer) = world.eb.timers.first_entry().filter(|timer| timer.key().0 <= now) {
        let ((time, _), step) = timer.remove_entry();
        world.now = world.now.max(time);
        match step {
            Step::Process(key) => finish_processing(world, &key),
            Step::Finish(at, epoch) | Step::Turn(at, epoch, _)
                if world.eb.environments[at].epoch != epoch => {}
            Step::Finish(at, _) => finish(world, at),
            Step::Turn(at, _, health) => turn(world, at, health),
            Step::Swap(pair, request_id) => finish_swap(world, pair, &request_id),
        }
    }
    world.now = world.now.max(now);
}

pub fn begin(world: &mut World, at: usize, request_id: &str, work: Work) {
    use Status::{Aborting, Launching, Terminating, Updating};
    let ending = world.eb.script.ending(&world.eb.environments[at], &work);
    platforms::note_use(world, at, &work);
    if let Work::Update(change) = &work
        && replacement::is_an_outage(&world.eb.environments[at], change)
    {
        world.eb.outages.push(request_id.to_owned());
    }
    let (pace, env) = (&world.durations, &mut world.eb.environments[at]);
    let (status, takes, message) = match &work {
        Work::Launch if env.epoch > 0 => {
            (Launching, pace.launch, "rebuildEnvironment is starting.")
        }
        Work::Launch => (Launching, pace.launch, "createEnvironment is starting."),
        Work::Update(change) => {
            let deploy = pace.deploy + evaluation(env);
            let takes = if change.label.is_some() { deploy } else { pace.configure };
            (Updating, takes, "Environment update is starting.")
        }
        Work::Revert => (Updating, pace.revert, "Failed to deploy configuration."),
        Work::Abort(_) => (Aborting, pace.abort, "Aborting the environment update."),
        Work::Restart => {
            let status =
                if world.switches.restart_shows_updating { Updating } else { Status::Ready };
            (status, pace.restart, "restartAppServer is starting.")
        }
        Work::Swap => (Updating, pace.swap, ""),
        Work::Tag => (Updating, pace.swap, "Starting environment tag update."),
        Work::Terminate => (Terminating, pace.terminate, "terminateEnvironment is starting."),
    };
    let before = env.operation.as_ref().map_or((env.health, env.updated), |old| old.before);
    env.health = match work {
        Work::Swap | Work::Tag | Work::Restart => env.health,
        Work::Update(_) => world.switches.health_while_updating,
        _ => Health::Grey,
    };
    (env.status, env.updated, env.epoch) = (status, world.now, env.epoch + 1);
    let (request_id, started) = (request_id.to_owned(), world.now);
    env.operation = Some(Operation { request_id, work: work.clone(), started, before, ending });
    let (name, epoch) = (env.name.clone(), env.epoch);
    if ending != Ending::NeverEnds {
        world.eb.schedule(world.now + takes, Step::Finish(at, epoch));
    }
    match work {
        Work::Swap => {}
        Work::Revert => error(world, at, message),
        _ => info(world, at, message),
    }
    if let Work::Update(change) = work {
        if change.options.is_some() {
            world.eb.environments[at].failed_draft = None;
            let is_a_move =
                moves::is_a_move(&world.eb.environments[at], change.solution_stack.as_deref());
            if !is_a_move || world.switches.move_logs_configuration {
                info(world, at, &format!("Updating environment {name}'s configuration settings."));
            }
        }
        if change.label.is_some() {
            let (opening, _) = deployment_events(&world.eb.environments[at]);
            opening.iter().for_each(|message| info(world, at, message));
        }
    }
}

fn policy(env: &Environment) -> &str {
    env.configuration().get("aws:elasticbeanstalk:command", "DeploymentPolicy")
}

/// How long a canary is left to take its share of the traffic.
fn evaluation(env: &Environment) -> Duration {
    let minutes = env.option("aws:elasticbeanstalk:trafficsplitting", "EvaluationTime");
    let minutes = minutes.and_then(|minutes| minutes.parse().ok()).unwrap_or(5);
    Duration::from_secs(if policy(env) == "TrafficSplitting" { minutes * 60 } else { 0 })
}

/// What a deployment policy logs as it begins, and as it ends well. A canary's lines are unknown.
fn deployment_events(env: &Environment) -> (&'static [&'static str], &'static [&'static str]) {
    match policy(env) {
        "Immutable" => (
            &["Immutable deployment policy enabled.", "Created temporary auto scaling group."],
            &["Deployment succeeded. Terminating old instances."],
        ),
        "RollingWithAdditionalBatch" => (
            &["Rolling with Additional Batch deployment policy enabled."],
            &["Excess instance(s) terminated."],
        ),
        "TrafficSplitting" => (&[], &[]),
        _ => (&["Deploying new version to instance(s)."], &[]),
    }
}

pub fn finish(world: &mut World, at: usize) {
    let Some(mut operation) = world.eb.environments[at].operation.clone() else { return };
    if hooks::fail(world, at, &operation) {
        operation.ending = Ending::Fails;
    }
    let (ending, before) = (operation.ending, operation.before.0);
    let health = match operation.work.clone() {
        Work::Launch => finish_launch(world, at, ending),
        Work::Update(change) => {
            let Some(health) = finish_update(world, at, change, &operation) else { return };
            health
        }
        Work::Revert => {
            info(world, at, "The environment was reverted to the previous configuration setting.");
            before
        }
        Work::Abort(change) => {
            info(world, at, "Environment update was aborted.");
            if change.label.is_some() {
                spread_partly(world, at, change.label);
            }
            before
        }
        Work::Restart if ending == Ending::Fails => {
            error(world, at, "Failed to restart application server.");
            before
        }
        Work::Restart => {
            info(world, at, "Restarted application server on all ec2 instances.");
            Health::Green
        }
        Work::Swap => world.eb.environments[at].health,
        Work::Tag => {
            info(world, at, "Environment tag update completed successfully.");
            world.eb.environments[at].health
        }
        Work::Terminate => {
            info(world, at, "terminateEnvironment completed successfully.");
            world.eb.environments[at].instances.clear();
            Health::Grey
        }
    };
    let env = &mut world.eb.environments[at];
    (env.operation, env.updated) = (None, world.now);
    if env.status == Status::Terminating {
        env.status = Status::Terminated;
        return;
    }
    (env.status, env.health) = (Status::Ready, before);
    // What stays deployed stays as unhealthy as its script says.
    let (epoch, lasting) = (env.epoch, world.eb.script.lasting(env));
    let is_good = matches!(operation.work, Work::Update(_)) && ending != Ending::Fails;
    let own = Some(ending).filter(|ending| matches!(ending, Ending::Turns(..) | Ending::Flaps(_)));
    let (red, by_turns) = (world.switches.passing_red.clone(), [Health::Green, Health::Red]);
    let turns = match own.into_iter().chain(lasting).min_by_key(|ending| ending.delay()) {
        Some(Ending::Turns(later, after)) => vec![(after, later)],
        Some(Ending::Flaps(each)) => {
            (1..=FLAPS).map(|n| (each * n, by_turns[n as usize % 2])).collect()
        }
        _ if is_good && !red.is_empty() => vec![(red.start, Health::Red), (red.end, health)],
        _ => Vec::new(),
    };
    let at_once = turns.first().filter(|(after, _)| after.is_zero());
    turn(world, at, at_once.map_or(health, |(_, first)| *first));
    for (after, later) in turns.into_iter().filter(|(after, _)| !after.is_zero()) {
        world.eb.schedule(world.now + after, Step::Turn(at, epoch, later));
    }
}

fn finish_launch(world: &mut World, at: usize, ending: Ending) -> Health {
    let env = world.eb.environments[at].clone();
    let too_long = refuse_variables(world, at, &env.options);
    if too_long || !fetch_bundle(world, at, env.label.as_deref()) || ending == Ending::Fails {
        if ending == Ending::Fails {
            let message = format!(
                "Stack named 'awseb-{}-stack' aborted operation. Current state: 'CREATE_FAILED' \
                 Reason: The following resource(s) failed to create: [AWSEBAutoScalingGroup].",
                env.id
            );
            error(world, at, &message);
        }
        error(world, at, "Failed to launch environment.");
        return Health::Red;
    }
    world.eb.environments[at].instances.clear();
    scale(world, at);
    info(world, at, &format!("Successfully launched environment: {}", env.name));
    events::notify(world, at, "INFO", "createEnvironment completed successfully.");
    Health::Green
}

/// Ends an update. Returns the health that it ends with, or `None` when a revert has begun.
fn finish_update(world: &mut World, at: usize, change: Change, op: &Operation) -> Option<Health> {
    let is_a_move = moves::is_a_move(&world.eb.environments[at], change.solution_stack.as_deref());
    let stays = op.ending == Ending::Fails && is_a_move && world.switches.failed_move_stays;
    let (fails, before) = (op.ending == Ending::Fails && !stays, op.before.0);
    let too_long = change.options.as_ref().is_some_and(|new| refuse_variables(world, at, new));
    if too_long || fails && (change.label.is_none() || is_a_move) {
        let env = &mut world.eb.environments[at];

        let mut sent = change.options.iter().flatten();
        let changed = sent.find(|(key, value)| env.options.get(key) != Some(value));
        let (id, quoted) = (&env.id, changed.map_or(String::new(), |(_, value)| value.clone()));
        env.failed_draft = change.options;
        if !too_long {
            // Beanstalk's messages can quote values, which a caller must not pass on.
            let message = format!(
                "Service:AmazonCloudFormation, Message:Stack named 'awseb-{id}-stack' aborted \
                 operation. Reason: The value '{quoted}' could not be applied."
            );
            error(world, at, &message);
        }
        begin(world, at, &op.request_id, Work::Revert);
        return None;
    }
    if !fetch_bundle(world, at, change.label.as_deref()) {
        error(world, at, "Failed to deploy application.");
        return Some(before);
    }
    if fails {
        let instance = world.eb.environments[at].instances.first().map(|first| first.id.clone());
        let message = format!(
            "Unsuccessful command execution on instance id(s) '{}'. Aborting the operation.",
            instance.unwrap_or_default()
        );
        error(world, at, &message);
        error(world, at, "Failed to deploy application.");
        spread_partly(world, at, change.label);
        return Some(before);
    }
    if let Some(options) = change.options {
        let env = &mut world.eb.environments[at];
        env.options = options;
        // A platform update replaces the instances.
        env.instances.retain(|_| change.solution_stack.is_none());
        env.solution_stack = change.solution_stack.or(env.solution_stack.take());
        if is_a_move && world.switches.move_takes_new_defaults {
            env.has_old_defaults =
                env.solution_stack.as_deref().is_some_and(moves::has_old_defaults);
        }
        scale(world, at);
        info(world, at, "Successfully deployed new configuration to environment.");
    }
    if change.label.is_some() {
        let env = &mut world.eb.environments[at];
        env.label = change.label;
        for instance in &mut env.instances {
            instance.label.clone_from(&env.label);
            (instance.deployment, instance.status) = (env.epoch, "Deployed");
        }
        let (_, closing) = deployment_events(env);
        scale(world, at);
        closing.iter().for_each(|message| info(world, at, message));
        info(world, at, "New application version was deployed to running EC2 instances.");
    }
    if op.ending == Ending::AppliedWithErrors || stays {
        let message = "Update environment operation is complete, but with errors. For more \
            information, see troubleshooting documentation.";
        error(world, at, message);
        return Some(Health::Red);
    }
    info(world, at, "Environment update completed successfully.");
    Some(Health::Green)
}

fn refuse_variables(world: &mut World, at: usize, options: &Options) -> bool {
    let too_long = options::variables(options).len() > MAX_VARIABLES;
    if too_long {
        let message = "Service:AmazonCloudFormation, Message:Template format error: Parameter \
            'EnvironmentVariables' default value '[****]' length is greater than 4096.";
        error(world, at, message);
    }
    too_long
}

/// Copies what is now at the version's key into Beanstalk's bucket, and says whether it could.
fn fetch_bundle(world: &mut World, at: usize, label: Option<&str>) -> bool {
    let (env, Some(label)) = (&world.eb.environments[at], label) else { return true };
    let version = world.eb.version(&env.application, label);
    let Some((bucket, key)) = version.and_then(|version| version.bundle.clone()) else {
        return true;
    };
    let Some(mut copy) = world.store.current(&bucket, &key).cloned() else {
        let message = format!(
            "Service:Amazon S3, Message:The specified key does not exist. (Bucket: {bucket}  \
             Key: {key})"
        );
        error(world, at, &message);
        return false;
    };
    let (id, application) = (&env.id, &env.application);
    copy.key = format!("resources/environments/{id}/_runtime/_versions/{application}/{label}");
    copy.modified = clock::whole_seconds(world.now);
    s3::write(world, &world.storage(), copy, "CopyObject");
    true
}

/// Leaves the first instance on a version that the environment does not report.
fn spread_partly(world: &mut World, at: usize, label: Option<String>) {
    let env = &mut world.eb.environments[at];
    if ["Immutable", "TrafficSplitting"].contains(&policy(env)) {
        return;
    }
    if let Some(first) = env.instances.first_mut() {
        (first.label, first.deployment, first.status) = (label, env.epoch, "Failed");
    }
    let message = "During an aborted deployment, some instances may have deployed the new \
        application version. To ensure all instances are running the same version, re-deploy \
        the appropriate application version.";
    error(world, at, message);
}

/// Adds or removes instances. New ones get the last version that was deployed successfully.
fn scale(world: &mut World, at: usize) {
    let env = &world.eb.environments[at];
    let config = env.configuration();
    let wanted = config.get("aws:autoscaling:asg", "MinSize").parse().ok();
    let wanted = if config.scales() { wanted.unwrap_or(1) } else { 1 };
    let (label, deployment) = (env.label.clone(), env.epoch);
    for _ in env.instances.len()..wanted {
        let id = format!("i-0{}", world.digits(16, 16));
        let instance = Instance { id, label: label.clone(), deployment, status: "Deployed" };
        world.eb.environments[at].instances.push(instance);
    }
    world.eb.environments[at].instances.truncate(wanted);
}

pub fn turn(world: &mut World, at: usize, health: Health) {
    let old = std::mem::replace(&mut world.eb.environments[at].health, health);
    if old != health {
        events::health_changed(world, at, old, health);
    }
}

pub fn begin_swap(world: &mut World, pair: [usize; 2], request_id: &str) {
    world.eb.schedule(world.now + world.durations.swap, Step::Swap(pair, request_id.to_owned()));
    let [a, b] = pair.map(|at| world.eb.environments[at].name.clone());
    log(world, pair[0], "INFO", "swapEnvironmentCNAMEs is starting.", Some(request_id));
    let message = format!("Swapping CNAMEs for environments '{a}' and '{b}'.");
    log(world, pair[0], "INFO", &message, Some(request_id));
    if world.switches.swap_shows_updating {
        pair.into_iter().for_each(|at| begin(world, at, request_id, Work::Swap));
    }
}

fn finish_swap(world: &mut World, pair: [usize; 2], request_id: &str) {
    let Ok([a, b]) = world.eb.environments.get_disjoint_mut(pair) else { return };
    std::mem::swap(&mut a.cname, &mut b.cname);
    (a.updated, b.updated) = (world.now, world.now);
    let done = format!("Completed swapping CNAMEs for environments '{}' and '{}'.", a.name, b.name);
    for at in pair {
        let env = &world.eb.environments[at];
        let cname = env.cname.as_deref().unwrap_or_default();
        let message = format!("'{cname}' now points to '{}'.", env.endpoint(&world.region));
        log(world, at, "INFO", &message, Some(request_id));
    }
    log(world, pair[0], "INFO", &done, Some(request_id));
    pair.into_iter().for_each(|at| move_traffic(world, at));
}

/// Sickens or heals an environment that fails only under traffic, now that its CNAME has changed.
fn move_traffic(world: &mut World, at: usize) {
    let env = &world.eb.environments[at];
    let is_updating = env.work().is_some_and(|work| !matches!(work, Work::Swap));
    if is_updating || !world.eb.script.minds_traffic(env) {
        return;
    }
    let (epoch, lasting) = (env.epoch, world.eb.script.lasting(env));
    world.eb.timers.retain(|_, step| !matches!(step, Step::Turn(of, ..) if *of == at));
    match lasting {
        Some(Ending::Turns(health, after)) => {
            world.eb.schedule(world.now + after, Step::Turn(at, epoch, health))
        }
        _ => turn(world, at, Health::Green),
    }
}

fn finish_processing(world: &mut World, key: &(String, String)) {
    let Some(version) = world.eb.versions.get_mut(key) else { return };
    let bundle = version.bundle.as_ref().and_then(|(b, k)| world.store.current(b, k));
    let broken = bundle.is_some_and(|object| has_broken_yaml(&object.body));
    let scripted = world.eb.script.processing.get(&key.1).copied();
    version.status = match scripted {
        Some(Ending::NeverEnds) => return,
        Some(Ending::Fails) => "FAILED",
        _ if broken => "FAILED",
        _ => "PROCESSED",
    };
    version.updated = world.now;
}

/// Says whether a bundle fails processing. Even a file that is not an archive passes.
fn has_broken_yaml(bundle: &[u8]) -> bool {
    let Ok(mut archive) = zip::ZipArchive::new(Cursor::new(bundle)) else { return false };
    (0..archive.len()).any(|index| {
        let Ok(file) = archive.by_index(index) else { return false };
        let name = file.name_raw();
        let checked = name == b"env.yaml"
            || name.starts_with(b".ebextensions/") && name.ends_with(b".config");
        let mut text = String::new();
        checked
            && (file.take(1 << 20).read_to_string(&mut text).is_err()
                || granit_parser::Parser::new_from_str(&text).any(|event| event.is_err()))
    })
}
