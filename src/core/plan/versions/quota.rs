//! What threatens the region's quota of versions, or the versions themselves.

use std::{cmp::Reverse, collections::BTreeMap};

use crate::model::{Alert, Application, Kind, Notice, Version, list};

/// The alert that the quota is full, with who holds it.
pub fn exhausted(quota: usize, versions: &[Version]) -> Option<Alert> {
    let mut holders = BTreeMap::<_, usize>::new();
    versions.iter().for_each(|version| *holders.entry(&version.app).or_default() += 1);
    let mut holders = Vec::from_iter(holders);
    holders.sort_by_key(|(_, count)| Reverse(*count));
    let held_by = list(holders.iter().map(|(app, count)| format!("{app} ({count})")));
    let text = format!(
        "All {quota} application versions of the region are in use. They are held by {held_by}. \
         Tighten `retention`, delete versions, or ask AWS to raise the quota"
    );
    let notice = Notice::new(Kind::QuotaExhausted, text);
    (versions.len() >= quota).then(|| Alert::new(notice, (quota, holders)))
}

pub fn is_nearly_full(quota: usize, used: usize) -> bool {
    used >= quota - quota / 5
}

pub fn nearly_full(quota: usize, versions: &[Version]) -> Option<Alert> {
    let text = format!("The region holds 80% or more of its quota of {quota} application versions");
    let notice = Notice::new(Kind::CleanupWarning, text);
    is_nearly_full(quota, versions.len()).then(|| Alert::new(notice, quota))
}

pub fn lifecycle_policy(app: &Application) -> Option<Alert> {
    let text = format!(
        "Beanstalk's own lifecycle policy is on for {}. It knows nothing of pins or rollbacks: \
         turn it off",
        app.name
    );
    app.lifecycle_policy
        .then(|| Alert::new(Notice::new(Kind::CleanupWarning, text).app(&app.name), ()))
}
