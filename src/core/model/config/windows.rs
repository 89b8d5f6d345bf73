//! `windows`, at the top of a manifest or in an entry.

use std::{collections::HashMap, sync::Arc};

use jiff::{Span, Timestamp, tz::TimeZone};

use super::{Field, Result};
use crate::model::Window;

pub(super) const KEYS: &[&str] = &["allow", "deny", "for", "zone"];

const MAX_WINDOWS: usize = 20;
const MAX_LISTS: usize = 100;

/// A manifest's lists of windows, each read once however many entries repeat it.
#[derive(Default)]
pub(super) struct Windows(HashMap<Vec<[Option<String>; 4]>, Arc<[Window]>>);

impl Windows {
    pub fn read(&mut self, field: Field) -> Result<Arc<[Window]>> {
        if field.node.items().len() > MAX_WINDOWS {
            return Err(field.mistake(&format!("takes at most {MAX_WINDOWS} windows: merge some")));
        }
        let texts = field.list(|item| {
            let fields = item.fields(KEYS)?;
            let text = |at| fields.read(KEYS[at], |it| it.text().map(String::from));
            Ok([text(0)?, text(1)?, text(2)?, text(3)?])
        })?;
        if let Some(windows) = self.0.get(&texts) {
            return Ok(windows.clone());
        }
        if self.0.len() == MAX_LISTS {
            let complaint = format!("takes the file past {MAX_LISTS} different lists: share them");
            return Err(field.mistake(&complaint));
        }
        let windows: Arc<[Window]> = field.list(window)?.into();
        self.0.insert(texts, windows.clone());
        Ok(windows)
    }
}

fn window(field: Field) -> Result<Window> {
    let fields = field.fields(KEYS)?;
    let incomplete = || field.mistake("needs `allow` or `deny`, and `for`, in each window");
    let cron = fields.one_of(&["allow", "deny"])?.ok_or_else(incomplete)?;
    let length = |text: &str| {
        super::duration(text).filter(|length| length.as_secs() >= 120)?;
        text.trim().parse::<Span>().ok()
    };
    let zone = fields.read("zone", |it| {
        it.parse("a time zone's name, such as Europe/Berlin", |name| TimeZone::get(name).ok())
    })?;
    let window = Window {
        allows: cron.key == "allow",
        start: cron
            .parse("five cron fields in quotes, such as \"0 9 * * MON-THU\"", Window::cron)?,
        // A shorter one could fall between two ticks.
        length: (fields.get("for").ok_or_else(incomplete)?)
            .parse("a duration such as 8h or 3d, from 2m to a year", length)?,
        zone: zone.unwrap_or(TimeZone::UTC),
    };
    match window.next(Timestamp::UNIX_EPOCH) {
        Some(_) => Ok(window),
        None => Err(cron.mistake("names a date that never comes: check its day and month")),
    }
}
