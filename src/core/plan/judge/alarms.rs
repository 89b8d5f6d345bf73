//! What an environment's CloudWatch alarms say.

use jiff::Timestamp;

use crate::{
    model::{EnvRecord, printable},
    plan::{
        input::{EnvInput, PlanInput, Result},
        wait::Wait,
    },
};

#[derive(Clone, Debug, Default)]
pub struct AlarmReading {
    /// The alarm that was the last to start firing, and when it did.
    pub firing: Option<(String, Timestamp)>,
    /// Why some alarm's state is not known. It never counts as quiet.
    pub doubt: Option<Wait>,
}

impl AlarmReading {
    /// Reads the alarms that judge an environment, unless it is gone.
    pub fn about(cx: EnvInput, record: &EnvRecord) -> Result<Self> {
        Self::of(cx.input, if cx.living().is_some() { &record.health.policy.alarms } else { &[] })
    }

    /// Reads the alarms with these names. With none, CloudWatch is not asked.
    pub fn of(input: &PlanInput, names: &[String]) -> Result<Self> {
        if names.is_empty() {
            return Ok(Self::default());
        }
        let alarms = match input.alarms(names)? {
            Ok(alarms) => alarms,
            Err(wait) => return Ok(Self { firing: None, doubt: Some(wait.clone()) }),
        };
        let firing = alarms.iter().filter(|(_, alarm)| alarm.firing);
        let firing = firing.map(|(name, alarm)| (printable(name), alarm.since));
        let unknown = names.iter().find(|name| !alarms.contains_key(*name));
        Ok(Self {
            firing: firing.max_by_key(|(_, since)| *since),
            doubt: unknown.map(|name| Wait::UnknownAlarm { name: printable(name) }),
        })
    }

    /// The name of an alarm that started firing at this time or later.
    pub fn fired_since(&self, time: Timestamp) -> Option<&String> {
        self.firing.as_ref().filter(|(_, since)| *since >= time).map(|(name, _)| name)
    }
}
