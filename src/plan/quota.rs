//! What threatens the region's quota of versions, or the versions themselves.

use std::{cmp::Reverse, collections::BTreeMap};

use crate::model::{
    beanstalk::{Application, Version},
    notice::{Kind, Notice},
    text::list,
};

/// That the quota is full, and who holds it.
pub fn exhausted(quota: usize, versions: &[Version]) -> Option<Notice> {
    let mut holders = BTreeMap::<_, usize>::new();
    versions.iter().for_each(|version| *holders.entry(&version.app).or_default() += 1);
    let mut holders = Vec::from_iter(holders);
    holders.sort_by_key(|(_, count)| Reverse(*count));
    let holders = list(holders.iter().map(|(app, count)| format!("{app} ({count})")));
    let text = format!(
        "All {quota} application versions of the region are in use. They are held by {holders}. \
         Tighten `retention`, delete versions, or ask AWS to raise the quota"
    );
    (versions.len() >= quota).then(|| Notice::new(Kind::QuotaExhausted, text))
}

pub fn is_nearly_full(quota: usize, used: usize) -> bool {
    used >= quota - quota / 5
}

pub fn nearly_full(quota: usize, versions: &[Version]) -> Option<Notice> {
    let text = format!("The region holds 80% or more of its quota of {quota} application versions");
    is_nearly_full(quota, versions.len()).then(|| Notice::new(Kind::CleanupWarning, text))
}

pub fn lifecycle_policy(app: &Application) -> Option<Notice> {
    let text = format!(
        "Beanstalk's own lifecycle policy is on for {}. It knows nothing of pins or rollbacks: \
         turn it off",
        app.name
    );
    app.lifecycle_policy.then(|| Notice::new(Kind::CleanupWarning, text).app(&app.name))
}
