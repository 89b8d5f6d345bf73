//! The planner alone, facing a Beanstalk that describes whatever a test says.

use std::collections::BTreeMap;

use beanpole::{
    model::{
        beanstalk::{Answer, Environment, Event, EventKind, Status},
        config,
        manifest::Health,
        name::{App, EnvName},
        notice::Notice,
        option::{Layer, OptionKey, Options, Value},
        record::{AppRecord, Stored},
        template::{Template, Tier},
        text::Message,
    },
    plan::{self, Action, Need, Plan, PlanInput, Reads, Records, Revision, Target},
};
use jiff::{SignedDuration, Timestamp};

use super::PROD;

pub struct Planner {
    pub env: Environment,
    pub held: Options,
    pub template: Layer,
    pub notices: Vec<Notice>,
    records: Records,
    now: Timestamp,
}

impl Planner {
    pub fn new(held: Options) -> Self {
        let now = Timestamp::from_second(1_800_000_000).unwrap();
        let env = Environment {
            app: App::known("shop"),
            name: EnvName::known(PROD),
            id: "e-1234567890".into(),
            arn: String::new(),
            status: Status::Ready,
            health: Health::Green,
            label: None,
            cname: None,
            tier: Tier::Web,
            platform: Vec::new(),
            linux: true,
            docker: false,
            description: Value::new(""),
            created: now,
            updated: now,
        };
        let (template, notices, records) = Default::default();
        Self { env, held, template, notices, records, now }
    }

    pub fn describe(&mut self, key: &OptionKey, value: Option<&str>) {
        self.held.remove(key);
        self.held.extend(value.map(|value| (key.clone(), Value::new(value))));
    }

    /// A pass, a day after the last, that reads the settings afresh. Its update succeeds.
    pub fn pass(&mut self) -> Option<Layer> {
        self.now += SignedDuration::from_hours(24);
        let Plan { mut members, mut actions, notices, .. } = self.plan();
        self.notices.extend(notices);
        let mut record = members.remove(0).record;
        let changes = actions.pop().map(|action| {
            let Action::Configure { changes, .. } = action else { panic!("{action:?}") };
            let accepted = Answer::Accepted { request: Some(self.now.to_string()) };
            plan::record_answer(&mut record, self.now, &accepted, &Default::default(), self.now);
            self.env.updated = self.now;
            changes
        });
        self.records
            .envs
            .insert(self.env.name.clone(), Stored { value: record, ..Stored::default() });
        changes
    }

    fn plan(&self) -> Plan {
        let text = b"environments: {shop-prod: {template: web, takeover: true, drift: repair}}";
        let manifest = config::manifest("beanpole.yml", text).unwrap();
        let target = Target::named(&manifest, &self.env.name).unwrap();
        let envs = BTreeMap::from([(self.env.name.clone(), self.env.clone())]);
        let mut reads = Reads::default();
        loop {
            let input = PlanInput {
                application: &"shop".parse().unwrap(),
                now: self.now,
                deadline: self.now,
                observe_only: false,
                app: &AppRecord::default(),
                manifest: Ok(Some(&manifest)),
                broken: None,
                envs: &envs,
                records: &self.records,
                reads: &reads,
                listed: None,
                reread: true,
            };
            match plan::plan(&input, &target) {
                Ok(plan) => return plan,
                Err(need) => self.supply(need, &mut reads),
            }
        }
    }

    fn supply(&self, need: Need, reads: &mut Reads) {
        match need {
            Need::Template(name) => {
                let template = Template { options: self.template.clone(), ..Template::default() };
                reads.templates.insert(
                    name,
                    Ok(Revision { template, id: "web".into(), written: Default::default() }),
                );
            }
            Need::Settings(env) => _ = reads.settings.insert(env, self.held.clone()),
            Need::Validation { env, .. } => _ = reads.validation.insert(env, Vec::new()),
            Need::Events { env, since } => {
                let (time, message) = (self.env.updated, Message::new(""));
                let request = Some(time.to_string());
                let completed = Event { time, request, kind: EventKind::Completed, message };
                reads.events.insert((env, since), vec![completed]);
            }
            Need::Witnesses => reads.witnesses = Some(Vec::new()),
            Need::LastWrite => reads.last_write = Some(Default::default()),
            other => panic!("settings do not depend on {other:?}"),
        }
    }
}
