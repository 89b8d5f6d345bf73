//! The times at which changes may start.

use croner::{
    Cron,
    parser::{CronParser, Seconds, Year},
};
use jiff::{Span, Timestamp, tz::TimeZone};

/// How many windows in a row are stepped over in search of an opening.
const MAX_STEPS: usize = 200;

/// A stretch of time that begins whenever a cron expression matches.
#[derive(Clone, Debug)]
pub struct Window {
    pub allows: bool,
    pub start: Cron,
    /// Its days are the zone's, which may have 23 or 25 hours.
    pub length: Span,
    pub zone: TimeZone,
}

impl PartialEq for Window {
    fn eq(&self, other: &Self) -> bool {
        (self.allows, &self.start, self.length.fieldwise(), &self.zone)
            == (other.allows, &other.start, other.length.fieldwise(), &other.zone)
    }
}

/// When changes may start.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Opening {
    Now,
    At(Timestamp),
    /// The search found no such time.
    OutOfSight,
}

impl Window {
    /// Reads five fields: minute, hour, day of the month, month, day of the week.
    pub fn cron(text: &str) -> Option<Cron> {
        let parser = CronParser::builder().seconds(Seconds::Disallowed).year(Year::Disallowed);
        parser.build().parse(text).ok()
    }

    /// Its first start after a time.
    pub fn next(&self, after: Timestamp) -> Option<Timestamp> {
        let next =
            self.start.find_next_occurrence(&after.to_zoned_datetime(self.zone.clone()), false);
        Some(next.ok()?.timestamp())
    }

    /// Its end, if it covers this time.
    fn end(&self, time: Timestamp) -> Option<Timestamp> {
        let second =
            Timestamp::from_second(time.as_second()).ok()?.to_zoned_datetime(self.zone.clone());
        let start = self.start.find_previous_occurrence(&second, true).ok()?;
        Some(start.checked_add(self.length).ok()?.timestamp()).filter(|end| time < *end)
    }
}

/// The first time from `now` on that is inside some `allow`, if there is any, and outside every `deny`.
pub fn opening(windows: &[Window], now: Timestamp) -> Opening {
    let (allows, denies): (Vec<_>, Vec<_>) = windows.iter().partition(|window| window.allows);
    let mut time = now;
    for _ in 0..MAX_STEPS {
        let later = match denies.iter().filter_map(|window| window.end(time)).max() {
            None if allows.is_empty() || allows.iter().any(|it| it.end(time).is_some()) => {
                return if time == now { Opening::Now } else { Opening::At(time) };
            }
            None => allows.iter().filter_map(|window| window.next(time)).min(),
            end => end,
        };
        let Some(later) = later else { break };
        time = later;
    }
    Opening::OutOfSight
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::config;

    #[test]
    fn changes_start_inside_an_allow_and_outside_every_deny() {
        const OFFICE: &str = "{allow: '0 9 * * MON-THU', for: 8h, zone: Europe/Berlin}";
        const HOLIDAY: &str = "{deny: '0 0 24 12 *', for: 5d}";
        let both = &*format!("{OFFICE}, {HOLIDAY}");
        let weekend = "{deny: '0 0 * * SAT', for: 2d, zone: Europe/Berlin}";
        let night = "{allow: '30 2 * * *', for: 30m, zone: Europe/Berlin}";
        #[rustfmt::skip]
        let cases = [
            ("no windows", "", "2026-12-24T10:00:00Z", "now"),
            ("the first second", OFFICE, "2026-12-21T08:00:00Z", "now"),
            ("just before it", OFFICE, "2026-12-21T07:59:59.9Z", "2026-12-21T08:00:00Z"),
            ("the last second", OFFICE, "2026-12-21T15:59:59.9Z", "now"),
            ("its end", OFFICE, "2026-12-21T16:00:00Z", "2026-12-22T08:00:00Z"),
            ("over the start of summer time", OFFICE, "2027-03-26T12:00:00Z", "2027-03-29T07:00:00Z"),
            ("a deny alone", HOLIDAY, "2026-12-25T10:00:00Z", "2026-12-29T00:00:00Z"),
            ("outside it", HOLIDAY, "2026-12-23T23:59:00Z", "now"),
            ("a deny over an allow", both, "2026-12-24T10:00:00Z", "2026-12-29T08:00:00Z"),
            ("a day of 25 hours", weekend, "2026-10-25T22:30:00Z", "2026-10-25T23:00:00Z"),
            ("a start that the clocks skip", night, "2027-03-27T23:00:00Z", "2027-03-28T01:00:00Z"),
            ("inside that window", night, "2027-03-28T01:10:00Z", "now"),
            ("a deny without end", "{deny: '0 * * * *', for: 2h}", "2026-12-24T10:00:00Z", "never"),
        ];
        for (situation, windows, now, expected) in cases {
            let text = format!("{{windows: [{windows}], environments: {{shop: {{}}}}}}");
            let manifest = config::manifest("beanpole.yml", text.as_bytes()).unwrap();
            let found = match opening(&manifest.entries["shop"].windows, now.parse().unwrap()) {
                Opening::Now => "now".into(),
                Opening::At(time) => time.to_string(),
                Opening::OutOfSight => "never".into(),
            };
            assert_eq!(found, expected, "{situation}");
        }
    }
}
