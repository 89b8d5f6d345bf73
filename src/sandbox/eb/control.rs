//! Sets Beanstalk up, scripts it, and shows its true state.

use serde_json::{Value, json};

use super::{
    Ending, Environment, Event, Health, Hidden, OptionKey, Options, Tier, Version, answer,
    applications, branch::Branch, events, execute, platforms, progress, stacks, state::Step,
};
use crate::{Object, Reply, Service, Shared, World, s3};

/// This describes an environment for `Eb::add_environment`.
#[derive(Clone, Debug, Default)]
pub struct NewEnvironment {
    pub application: String,
    pub name: String,
    pub label: Option<String>,
    pub tier: Tier,
    pub cname_prefix: Option<String>,
    /// The platform is Amazon Linux if not given.
    pub solution_stack: Option<String>,
    pub options: Options,
}

impl NewEnvironment {
    pub fn new(application: &str, name: &str) -> Self {
        Self { application: application.into(), name: name.into(), ..Self::default() }
    }

    pub fn label(self, label: &str) -> Self {
        Self { label: Some(label.into()), ..self }
    }

    pub fn tier(self, tier: Tier) -> Self {
        Self { tier, ..self }
    }

    pub fn cname_prefix(self, prefix: &str) -> Self {
        Self { cname_prefix: Some(prefix.into()), ..self }
    }

    pub fn solution_stack(self, name: &str) -> Self {
        Self { solution_stack: Some(name.into()), ..self }
    }

    /// Turns rolling updates on, which Beanstalk's API does not by default.
    pub fn rolling(self) -> Self {
        self.option("aws:autoscaling:updatepolicy:rollingupdate", "RollingUpdateEnabled", "true")
    }

    pub fn option(mut self, namespace: &str, name: &str, value: &str) -> Self {
        self.options.insert(OptionKey::new(namespace, name), value.into());
        self
    }
}

/// `Eb` steers Beanstalk from outside the record of calls. The `add_` methods set the scene and
/// emit no event; they and the methods that name an environment panic on a mistake.
pub struct Eb<'a>(pub(crate) &'a Shared);

impl Eb<'_> {
    /// Names Beanstalk's own bucket, which exists from the first application on.
    pub fn bucket(&self) -> String {
        self.0.with(|world| world.storage())
    }

    pub fn add_application(&self, name: &str) {
        self.0.with(|world| _ = applications::ensure(world, name));
    }

    /// Adds a version that somebody else registered, with a bundle in Beanstalk's bucket.
    pub fn add_version(&self, application: &str, label: &str) {
        self.0.with(|world| add_version(world, application, label));
    }

    /// Adds an environment that is Ready at once, and its application and version if need be.
    pub fn add_environment(&self, new: NewEnvironment) -> Environment {
        self.0.with(|world| add_environment(world, &new))
    }

    /// Makes any call as somebody else, CloudTrail event included. Scalars must be strings.
    pub fn call(&self, operation: &str, params: Value) -> Reply {
        self.0.with(|world| {
            let call = world.call("outsider", Service::Beanstalk, operation, params);
            execute(world, &call, "console.amazonaws.com")
        })
    }

    /// Deploys as somebody else.
    pub fn deploy(&self, environment: &str, label: &str) -> Reply {
        let params = json!({ "EnvironmentName": environment, "VersionLabel": label });
        self.call("UpdateEnvironment", params)
    }

    /// Changes one setting as somebody else.
    pub fn configure(&self, environment: &str, namespace: &str, name: &str, value: &str) -> Reply {
        let settings = json!([{ "Namespace": namespace, "OptionName": name, "Value": value }]);
        let params = json!({ "EnvironmentName": environment, "OptionSettings": settings });
        self.call("UpdateEnvironment", params)
    }

    /// Decides every deploy of a label. `Turns` lasts for as long as the label runs.
    pub fn on_label(&self, label: &str, ending: Ending) {
        self.0.with(|world| world.eb.script.labels.insert(label.into(), ending));
    }

    /// Decides every update that gives an option this value. `Turns` lasts while it has it.
    pub fn on_value(&self, namespace: &str, name: &str, value: &str, ending: Ending) {
        let key = (OptionKey::new(namespace, name), value.to_owned());
        self.0.with(|world| world.eb.script.values.insert(key, ending));
    }

    /// Decides every update to a platform version. `Turns` lasts for as long as that runs.
    pub fn on_platform(&self, version: &str, ending: Ending) {
        self.0.with(|world| world.eb.script.platforms.insert(version.into(), ending));
    }

    /// Decides every launch, move or deploy that puts this version, or with none any other, on a
    /// platform branch. `Turns` lasts for as long as it runs there.
    pub fn on_branch(&self, branch: &str, label: Option<&str>, ending: Ending) {
        let key = (branch.to_owned(), label.map(str::to_owned));
        self.0.with(|world| world.eb.script.branches.insert(key, ending));
    }

    /// Sends users to a CNAME prefix, whichever environment holds it.
    pub fn visit(&self, prefix: &str) {
        self.0.with(|world| world.eb.script.visited.insert(prefix.into()));
    }

    /// Makes each change of settings fail for as long as this version runs.
    pub fn break_start(&self, label: &str) {
        self.0.with(|world| world.eb.script.unstartable.insert(label.into()));
    }

    /// Makes a version Red wherever this variable is not set.
    pub fn require_variable(&self, label: &str, name: &str) {
        self.0.with(|world| world.eb.script.needs.insert(label.into(), name.into()));
    }

    /// Decides every restart from now on, as the value of a secret would.
    pub fn on_restart(&self, ending: Ending) {
        self.0.with(|world| world.eb.script.restarts = Some(ending));
    }

    /// Makes a new version the recommended one of the default platform's branch.
    pub fn release_platform(&self, version: &str) {
        self.edit_branch(|branch| branch.versions.push(version.into()));
    }

    /// Makes a version of the default platform's branch one that the account has used.
    pub fn use_platform(&self, version: &str) {
        self.edit_branch(|branch| branch.used.push(version.into()));
    }

    /// Makes a version of the default platform's branch one that no environment can move to.
    pub fn withdraw_platform(&self, version: &str) {
        self.edit_branch(|branch| branch.withdrawn.push(version.into()));
    }

    /// Sets the default platform's branch to `Beta`, `Supported`, `Deprecated` or `Retired`.
    pub fn set_branch_state(&self, state: &'static str) {
        self.edit_branch(|branch| branch.state = state);
    }

    /// Moves an environment to a version of the default platform's branch, as a managed update does.
    pub fn update_platform(&self, environment: &str, version: &str) -> Reply {
        let (_, first) = stacks::split(platforms::STACKS[0]).unwrap_or_default();
        let stack = platforms::STACKS[0].replace(first, version);
        self.call(
            "UpdateEnvironment",
            json!({ "EnvironmentName": environment, "SolutionStackName": stack }),
        )
    }

    fn edit_branch(&self, change: impl FnOnce(&mut Branch)) {
        let (name, first) = stacks::split(platforms::STACKS[0]).unwrap_or_default();
        self.0.with(|world| change(world.eb.branches.entry(name).or_insert(Branch::with(first))));
    }

    /// Decides an environment's next launch, update or restart, whatever it holds. Several queue up.
    pub fn on_next(&self, environment: &str, ending: Ending) {
        self.0.with(|w| w.eb.script.next.entry(environment.into()).or_default().push_back(ending));
    }

    /// Makes the processing of a label fail or never end.
    pub fn on_processing(&self, label: &str, ending: Ending) {
        self.0.with(|world| world.eb.script.processing.insert(label.into(), ending));
    }

    /// Ends an environment's operation now.
    pub fn finish(&self, environment: &str) {
        self.0.with(|world| progress::finish(world, world.eb.scripted(environment)));
    }

    /// Sets an environment's health, which lasts until an update succeeds.
    pub fn set_health(&self, environment: &str, health: Health) {
        self.0.with(|world| {
            let at = world.eb.scripted(environment);
            world.eb.timers.retain(|_, step| !matches!(step, Step::Turn(of, ..) if *of == at));
            progress::turn(world, at, health);
        });
    }

    /// Logs an error among the events of an environment's operation.
    pub fn log_error(&self, environment: &str, message: &str) {
        self.0.with(|world| {
            let at = world.eb.scripted(environment);
            events::error(world, at, message);
        });
    }

    /// Says whether an environment is Red for good, and not just in passing.
    pub fn is_ill(&self, env: &Environment) -> bool {
        self.0.with(|world| {
            let turns = world.eb.timers.values().filter_map(|step| match step {
                Step::Turn(at, epoch, to) => Some((&world.eb.environments[*at].id, *epoch, *to)),
                _ => None,
            });
            let mut own = turns.filter(|(id, epoch, _)| **id == env.id && *epoch == env.epoch);
            let last = own.next_back().map_or(env.health, |(.., to)| to);
            last == Health::Red && !env.is_busy()
        })
    }

    /// Makes an environment answer "Must be Ready" although it is listed as Ready, or ends that.
    pub fn jam(&self, environment: &str, jammed: bool) {
        self.0.with(|world| match jammed {
            true => world.eb.script.jammed.insert(environment.into()),
            false => world.eb.script.jammed.remove(environment),
        });
    }

    /// Changes an environment behind everyone's back: no event, and `DateUpdated` stays.
    pub fn edit(&self, environment: &str, change: impl FnOnce(&mut Environment)) {
        self.0.with(|world| {
            let at = world.eb.scripted(environment);
            change(&mut world.eb.environments[at]);
        });
    }

    /// Has the last word on how each option that was set is described; `None` is no value. The hook
    /// runs inside the sandbox's lock and must not call the sandbox.
    pub fn rewrite(&self, hook: impl Fn(&OptionKey, &str) -> Option<String> + Send + 'static) {
        self.0.with(|world| world.eb.script.rewrite = Some(Box::new(hook)));
    }

    pub fn hide(&self, hidden: Hidden) {
        self.0.with(|world| world.eb.script.hidden.insert(hidden));
    }

    pub fn reveal_all(&self) {
        self.0.with(|world| world.eb.script.hidden.clear());
    }

    /// Lists environments oldest first, terminated ones included.
    pub fn environments(&self) -> Vec<Environment> {
        self.0.with(|world| world.eb.environments.clone())
    }

    /// Returns the live environment of that name, or else the last one that had it.
    pub fn environment(&self, name: &str) -> Option<Environment> {
        self.0.with(|world| {
            let all = &world.eb.environments;
            let at = world.eb.live(name).or(all.iter().rposition(|env| env.name == name))?;
            Some(all[at].clone())
        })
    }

    /// Lists an application's versions by label.
    pub fn versions(&self, application: &str) -> Vec<Version> {
        self.0.with(|world| world.eb.versions_of(application).cloned().collect())
    }

    /// Lists the request ids of the updates that ended all instances of an environment at once.
    pub fn outages(&self) -> Vec<String> {
        self.0.with(|world| world.eb.outages.clone())
    }

    /// Lists the event log, oldest first.
    pub fn events(&self) -> Vec<Event> {
        self.0.with(|world| world.eb.events.clone())
    }
}

fn arrange(world: &mut World, operation: &str, params: Value) {
    let call = world.call("outsider", Service::Beanstalk, operation, params);
    if let Err(error) = answer(world, &call) {
        panic!("the sandbox refused {operation}: {error}");
    }
}

fn add_version(world: &mut World, application: &str, label: &str) {
    applications::ensure(world, application);
    let key = format!("{application}/{label}.zip");
    s3::write(world, &world.storage(), Object::new(&key, label.to_owned().into()), "PutObject");
    let params = json!({
        "ApplicationName": application,
        "VersionLabel": label,
        "SourceBundle": { "S3Bucket": world.storage(), "S3Key": key },
    });
    arrange(world, "CreateApplicationVersion", params);
}

fn add_environment(world: &mut World, new: &NewEnvironment) -> Environment {
    applications::ensure(world, &new.application);
    if let Some(label) = &new.label
        && world.eb.version(&new.application, label).is_none()
    {
        add_version(world, &new.application, label);
    }
    let settings = new.options.iter().map(|(key, value)| key.entry(None, Some(value)));
    let params = json!({
        "ApplicationName": new.application,
        "EnvironmentName": new.name,
        "VersionLabel": new.label,
        "Tier": { "Name": new.tier.wire().0 },
        "CNAMEPrefix": new.cname_prefix,
        "SolutionStackName": new.solution_stack.as_deref().unwrap_or(platforms::STACKS[0]),
        "OptionSettings": Value::from_iter(settings),
    });
    world.bus.muted = true;
    arrange(world, "CreateEnvironment", params);
    let at = world.eb.scripted(&new.name);
    progress::finish(world, at);
    world.bus.muted = false;
    world.eb.environments[at].clone()
}
