//! A time on the command line.

use std::str::FromStr;

use jiff::{SignedDuration, Timestamp, ZonedDateTime, civil::DateTime, tz::TimeZone};

use crate::model::config;

#[derive(Clone, Copy, Debug)]
pub enum Moment {
    At(Timestamp),
    /// This far from now. The flag says in which direction.
    Away(SignedDuration),
}

impl Moment {
    pub fn before(self, now: Timestamp) -> Timestamp {
        match self {
            Self::At(time) => time,
            Self::Away(duration) => now - duration,
        }
    }

    pub fn after(self, now: Timestamp) -> Timestamp {
        match self {
            Self::At(time) => time,
            Self::Away(duration) => now + duration,
        }
    }
}

impl FromStr for Moment {
    type Err = &'static str;

    /// A time that names no offset or zone is UTC, like all that beanpole prints.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let time = if text.contains('[') {
            text.parse::<ZonedDateTime>().ok().map(|time| time.timestamp())
        } else {
            let civil = || text.parse::<DateTime>().ok()?.to_zoned_datetime(TimeZone::UTC).ok();
            text.parse().ok().or_else(|| Some(civil()?.timestamp()))
        };
        time.map(Self::At).or(config::duration(text).map(Self::Away)).ok_or(
            "use a duration such as 2h, a date such as 2027-01-04, or a time such as \
             2027-01-04T09:00Z or 2027-01-04T09:00[Europe/Berlin]",
        )
    }
}
