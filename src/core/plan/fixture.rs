//! A situation for the planner's unit tests. Each case of a table changes the default one.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};

use super::{input::EnvInput, *};
use crate::model::*;

/// A case's change to the default situation.
pub type Given = fn(&mut Situation);

/// By default `shop-prod` is Ready and Green on `v1`, which ran well, and is pinned to `v2`. It
/// holds what its template asks for, and `v1` to `v3` can be deployed.
pub struct Situation {
    pub now: Timestamp,
    pub observe_only: bool,
    pub application: App,
    pub app: AppRecord,
    pub manifest: Manifest,
    pub envs: BTreeMap<EnvName, Environment>,
    pub records: Records,
    pub reads: Reads,
}

pub fn minute(minute: i64) -> Timestamp {
    Timestamp::from_second(1_800_000_000).unwrap() + SignedDuration::from_mins(minute)
}

pub fn prod() -> EnvName {
    EnvName::known("shop-prod")
}

pub fn label(text: &str) -> Label {
    Label::known(text)
}

pub fn pin(text: &str) -> DesiredVersion {
    DesiredVersion { label: label(text), reason: Reason::Pin }
}

pub fn deploy(to: &str, purpose: Purpose) -> Change {
    Change::Deploy(Deploy {
        version: pin(to),
        from: Some(label("v1")),
        purpose,
        cause: "".into(),
        origin: None,
    })
}

pub fn platform(version: &str) -> PlatformArn {
    PlatformArn::parse(&format!("arn:aws:elasticbeanstalk:us-east-1::platform/Python/{version}"))
        .unwrap()
}

pub fn mode() -> OptionKey {
    OptionKey::new(VARIABLES, None, "MODE")
}

/// The name of an enum's variant.
pub fn variant(value: &impl std::fmt::Debug) -> String {
    format!("{value:?}").chars().take_while(char::is_ascii_alphanumeric).collect()
}

pub fn environment(name: &str) -> Environment {
    Environment {
        app: App::known("shop"),
        name: EnvName::known(name),
        id: format!("e-{name}"),
        arn: String::new(),
        status: Status::Ready,
        health: Health::Green,
        label: Some(label("v1")),
        cname: Some(format!("{name}.us-east-1.elasticbeanstalk.com")),
        tier: Tier::Web,
        platform: vec![Platform::Arn(platform("4.7.0").as_str().into())],
        linux: true,
        docker: false,
        description: Value::new(""),
        created: minute(-100),
        updated: minute(-100),
    }
}

pub fn registered(name: &str, at: i64) -> VersionRecord {
    let stamp = Stamp { time: minute(at), rank: 0, key: format!("shop/{name}.zip") };
    let own = Own {
        name: label(name),
        sha256: "aa".into(),
        size: 1,
        stamp,
        uploads: Vec::new(),
        is_imported: false,
    };
    let bundle = Some(Location { bucket: "ours".into(), key: name.into() });
    VersionRecord { own: Some(own), bundle, ..VersionRecord::default() }
}

impl Situation {
    pub fn new(given: Given) -> Self {
        let (app, envs, records, reads) = Default::default();
        let manifest = config::manifest("beanpole.yml", b"environments: {}").unwrap();
        let mut new = Self {
            now: minute(0),
            observe_only: false,
            application: App::known("shop"),
            app,
            manifest,
            envs,
            records,
            reads,
        };
        new.entry("version: v2");
        new.template("a");
        new.add("shop-prod");
        (new.reads.application, new.reads.all_records) = (Some(true), true);
        for (name, at) in [("v1", -30), ("v2", -20), ("v3", -10)] {
            new.reads.records.insert(label(name), registered(name, at));
            new.reads.versions.insert(label(name), None);
            new.reads.bundles.extend(registered(name, at).bundle.map(|place| (place, true)));
        }
        for (at, glob) in [
            ("v3", -10, "*"),
            ("v3", -10, "v*"),
            ("v2", -20, "*"),
            ("v2", -20, "v2"),
            ("v2", -20, "v[12]"),
            ("v1", -30, "v1"),
        ]
        .map(|(name, at, glob)| (registered(name, at).own.unwrap().stamp, glob))
        {
            new.reads.newer.insert((at, glob.into()), None);
        }
        (new.reads.witnesses, new.reads.last_write) = (Some(Vec::new()), Some(minute(-100)));
        let versions = ["4.6.0", "4.7.0", "4.7.1"].map(String::from).into();
        let branch = Branch { recommended: Some("4.7.1".into()), versions, ..Branch::default() };
        new.reads.branches.insert("Python".into(), Some(branch));
        given(&mut new);
        new
    }

    /// Adds an environment like the default one.
    pub fn add(&mut self, name: &str) {
        let env = environment(name);
        let record = self.record_of(name);
        (record.identity.id, record.health.healthy_since) =
            (Some(env.id.clone()), Some(minute(-100)));
        (record.versions.running, record.versions.good) = (Some(label("v1")), vec![label("v1")]);
        self.reads.settings.insert(env.name.clone(), [(mode(), Value::new("a"))].into());
        self.reads.defaults.insert(env.name.clone(), Options::new());
        self.reads.validation.insert(env.name.clone(), Vec::new());
        self.reads.causes.insert(env.name.clone(), Vec::new());
        self.envs.insert(env.name.clone(), env);
    }

    pub fn manifest(&mut self, text: &str) {
        self.manifest = config::manifest("beanpole.yml", text.as_bytes()).unwrap();
    }

    /// Gives `shop-prod` these keys, besides its template.
    pub fn entry(&mut self, keys: &str) {
        self.manifest(&format!(
            "environments: {{shop-prod: {{template: web, takeover: true, {keys}}}}}"
        ));
    }

    pub fn template(&mut self, value: &str) {
        let options = [(mode(), Some(Value::new(value)))].into();
        let platform = Some(Platform::SolutionStack("Python".into()));
        let template = Template { options, platform, ..Template::default() };
        let name = TemplateRef::File(TemplateName::known("web"));
        self.reads
            .templates
            .insert(name, Ok(Revision { template, id: "web".into(), written: Written::default() }));
    }

    pub fn env(&mut self) -> &mut Environment {
        self.envs.get_mut(&prod()).unwrap()
    }

    pub fn record(&mut self) -> &mut EnvRecord {
        self.record_of("shop-prod")
    }

    pub fn record_of(&mut self, name: &str) -> &mut EnvRecord {
        &mut self.records.envs.entry(EnvName::known(name)).or_default().value
    }

    pub fn entry_record(&mut self) -> &mut EntryRecord {
        &mut self.records.entries.entry(prod()).or_default().value
    }

    pub fn version(&mut self, name: &str) -> &mut VersionRecord {
        self.reads.records.get_mut(name).unwrap()
    }

    /// Intends a change at minute -10. Beanstalk then logs events of these kinds.
    pub fn intend(&mut self, change: Change, kinds: &[EventKind]) {
        self.record().rollout.intend(change, minute(-10), minute(-5), false);
        let (time, message, request) = (minute(-9), Message::new("Boom"), Some("ours".to_owned()));
        let event = |kind: &_| Event {
            time,
            request: request.clone(),
            kind: *kind,
            message: message.clone(),
        };
        self.reads
            .events
            .insert((prod(), minute(-10) - judge::SKEW), kinds.iter().map(event).collect());
    }

    /// Has Beanstalk accept a deploy of `v2`, and log events of these kinds.
    pub fn deploying(&mut self, kinds: &[EventKind]) {
        self.intend(deploy("v2", Purpose::Release), kinds);
        self.record().rollout.accept(Some("ours".into()));
    }

    /// Completes a deploy of `v2`, whose watch runs until this minute.
    pub fn watching(&mut self, until: i64) {
        self.deploying(&[]);
        self.record().rollout.complete(minute(until));
        (self.env().label, self.record().versions.running) = (Some(label("v2")), Some(label("v2")));
    }

    /// Has an environment be Red, and be so at every look for these minutes.
    pub fn red_for(&mut self, name: &str, minutes: i64) {
        self.envs.get_mut(name).unwrap().health = Health::Red;
        let began = self.now - SignedDuration::from_mins(minutes);
        self.record_of(name).health.count(began, true);
    }

    /// Has `v2` fail its watch, with a rollback to `v1` pending.
    pub fn failed(&mut self) {
        self.watching(0);
        self.record().fail_version(&label("v2"));
        self.record().rollout.end_watch(Phase::Failed("it is Red".into()));
        let step = StepBack::Version { to: label("v1"), failed: label("v2") };
        self.record().rollout.owe(step, Baseline::Healthy);
    }

    /// Has a change of `MODE` from `a` to `b` arrive, with a watch that runs until now.
    pub fn reconfigured(&mut self) {
        self.entry("");
        self.settle();
        self.template("b");
        self.settle();
        let update = self.record().rollout.operation().unwrap().settings().unwrap().clone();
        self.reads.settings.insert(prod(), [(mode(), Value::new("b"))].into());
        *self.record() = self.with(|cx, record| {
            settings::remember(cx, record, &update, false).unwrap();
            record.rollout.complete(minute(0));
            record.clone()
        });
    }

    /// Has an environment run a version since this minute.
    pub fn runs(&mut self, name: &str, version: &str, since: i64) {
        self.envs.get_mut(name).unwrap().label = Some(label(version));
        let versions = &mut self.record_of(name).versions;
        (versions.running, versions.since) = (Some(label(version)), minute(since));
    }

    /// Notes a finding about a version on an environment.
    pub fn find(&mut self, name: &str, version: &str, finding: Finding) {
        self.record_of(name).evidence.note(Part::Version(label(version)), finding);
    }

    pub fn hold(&mut self, version: &str) {
        self.entry_record().hold = Some(Hold::new(label(version), minute(0)));
    }

    /// Has `shop-early` and `shop-prod`, which has these keys, share the template and both take it.
    pub fn two(&mut self, keys: &str) {
        self.add("shop-early");
        self.manifest(&format!(
            "environments: {{shop-early: {{template: web}}, shop-prod: {{template: web, {keys}}}}}"
        ));
        self.now = minute(-50);
        self.settle();
        self.now = minute(0);
    }

    /// Plans every target, and stores the records.
    pub fn settle(&mut self) {
        for name in self.manifest.entries.clone().keys() {
            let plan = self.plan(name);
            self.records.entries.entry(plan.name).or_default().value = plan.entry.unwrap();
            plan.members.into_iter().for_each(|env| *self.record_of(&env.name) = env.record);
        }
    }

    pub fn plan(&self, name: &EnvName) -> Plan {
        plan(&self.input(), &Target::named(&self.manifest, name).unwrap()).unwrap()
    }

    pub fn input(&self) -> PlanInput<'_> {
        let Self { app, envs, records, reads, now, observe_only, .. } = self;
        let (now, deadline, observe_only, manifest) =
            (*now, minute(5), *observe_only, Ok(Some(&self.manifest)));
        PlanInput {
            now,
            deadline,
            observe_only,
            application: &self.application,
            app,
            manifest,
            broken: None,
            envs,
            records,
            reads,
            listed: None,
            reread: false,
        }
    }

    /// Runs a step on `shop-prod` and a copy of its record.
    pub fn with<T>(&self, step: impl FnOnce(EnvInput, &mut EnvRecord) -> T) -> T {
        let (input, name) = (&self.input(), &prod());
        let cx = input.about(name, input.entry(name));
        step(cx, &mut self.records.env(name).value)
    }
}

/// Checks each case of a table, and names every situation whose result is not the expected one.
#[track_caller]
pub fn check(cases: &[(&str, Given, &str)], result: impl Fn(&mut Situation) -> String) {
    let wrong = cases.iter().filter_map(|(situation, given, expected)| {
        let found = result(&mut Situation::new(*given));
        (found != *expected).then(|| format!("{situation}: {found:?}, not {expected:?}"))
    });
    let wrong: Vec<_> = wrong.collect();
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

/// The calls and the waits of `shop-prod`'s plan.
pub fn outline(s: &mut Situation) -> String {
    let plan = s.plan(&prod());
    let calls = plan.actions.iter().map(|action| match action {
        Action::Deploy { env, label, .. } => format!("deploy {label} to {env}"),
        Action::Configure { env, label: Some(label), .. } => {
            format!("configure {env} with {label}")
        }
        Action::Configure { env, .. } => format!("configure {env}"),
        Action::Upkeep { task, .. } => messages::describe_task(task),
        Action::Swap { to, .. } => format!("swap to {to}"),
        other => variant(other),
    });
    let waits = plan.waits.iter().chain(plan.members.iter().flat_map(|env| &env.out.waits));
    list(calls.chain(waits.filter(|wait| !matches!(wait, Wait::InFlight { .. })).map(variant)))
}

/// The names of the variants of several values.
pub fn variants<T: std::fmt::Debug>(values: impl IntoIterator<Item = T>) -> String {
    list(values.into_iter().map(|value| variant(&value)))
}
