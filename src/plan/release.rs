//! Putting a version on an environment: a release, a repair or a rollback.

use super::{Action, Need, Wait, member::Member};
use crate::model::{
    beanstalk::{Environment, VersionStatus},
    manifest::{DriftPolicy, Entry, Source},
    name::Label,
    notice::{Kind, Notice, Subject},
    record::{Change, Deploy, Purpose, Reason, VersionState, Wish},
};

/// Whether a version can be deployed.
enum Supply {
    Usable,
    Soon,
    Restorable,
    Missing,
}

impl Member<'_> {
    /// Whether the wish asks for a deploy, were nothing in its way.
    pub fn lacks(&self, wish: &Wish) -> bool {
        let record = &self.record;
        // After a failure the label says nothing about what the instances run.
        let mended = record.owed.as_ref().is_some_and(|owed| owed.to == wish.label);
        let unsound = !record.mixed.is_empty() && !record.bad.is_empty() && !mended;
        record.running.as_ref() != Some(&wish.label)
            || record.redo
            || (unsound && record.done.as_ref() != Some(wish))
    }

    pub fn release(
        &mut self,
        env: &Environment,
        entry: &Entry,
        wish: Option<&Wish>,
    ) -> Result<(), Need> {
        let Some(wish) = wish else {
            (self.record.done, self.record.redo) = (None, false);
            return Ok(());
        };
        let label = &wish.label;
        if self.record.bad.contains(label) {
            self.waits.push(Wait::VersionFailed { label: label.clone() });
            return Ok(());
        }
        if !self.lacks(wish) {
            self.record.done = Some(wish.clone());
            self.record.repairs.expire(self.scene.now);
            self.record.said.forget(|topic| topic.starts_with("version"));
            return Ok(());
        }
        if self.record.done.as_ref() != Some(wish) || self.record.redo {
            return self.deploy(env, wish, Purpose::Release, wish.cause());
        }
        if entry.drift == DriftPolicy::Ignore {
            return Ok(());
        }
        let running = self.record.running.as_deref().unwrap_or("no version");
        let message = format!("It has run {running} since {}, not {label}", self.record.since);
        let drift = Notice::new(Kind::DriftDetected, message).change(Subject::Version).label(label);
        self.say_once("version drift", Some(drift.cause(&wish.cause())));
        match entry.drift {
            DriftPolicy::Repair if self.record.repairs.exhausted() => {
                self.stop_repair("version repair", Subject::Version);
            }
            DriftPolicy::Repair => self.deploy(env, wish, Purpose::Repair, "drift".into())?,
            _ => self.waits.push(Wait::VersionDrift { label: label.clone() }),
        }
        Ok(())
    }

    pub fn stop_repair(&mut self, topic: &str, subject: Subject) {
        let notice = Notice::new(Kind::RepairStopped, Wait::RepairStopped.to_string());
        self.say_once(topic, Some(notice.change(subject)));
        self.waits.push(Wait::RepairStopped);
    }

    pub fn roll_back(&mut self, env: &Environment) -> Result<(), Need> {
        let Some(owed) = self.record.owed.clone() else { return Ok(()) };
        let cause = format!("the failure of {}", owed.failed);
        if let Supply::Missing = self.supply(&owed.to)? {
            self.record.owed = None;
            let message = format!("There is no version {} to roll back to", owed.to);
            self.say(Notice::new(Kind::RollbackFailed, message).label(&owed.to).cause(&cause));
            return Ok(());
        }
        self.deploy(env, &Wish { label: owed.to, reason: Reason::Pin }, Purpose::Rollback, cause)
    }

    fn deploy(
        &mut self,
        env: &Environment,
        wish: &Wish,
        purpose: Purpose,
        cause: String,
    ) -> Result<(), Need> {
        if self.can_deploy(&wish.label)? {
            let (from, label) = (self.record.running.clone(), wish.label.clone());
            let action = Action::Deploy { env: self.name.clone(), id: env.id.clone(), label };
            self.start(Change::Deploy(Deploy { wish: wish.clone(), from, purpose, cause }), action);
        }
        Ok(())
    }

    /// Whether the version can go now. If not, says why, and restores it where that helps.
    pub fn can_deploy(&mut self, label: &Label) -> Result<bool, Need> {
        let wait = match self.supply(label)? {
            Supply::Usable => None,
            Supply::Soon => Some(Wait::VersionNotReady { label: label.clone() }),
            Supply::Restorable => {
                self.restore(label);
                Some(Wait::VersionNotReady { label: label.clone() })
            }
            Supply::Missing => Some(Wait::NoVersion { label: label.clone() }),
        };
        let usable = wait.is_none();
        self.refuse("version", wait.as_ref().filter(|wait| wait.is_trouble()));
        self.waits.extend(wait);
        Ok(usable)
    }

    /// Brings back a deleted version that is running or pinned.
    pub fn restore_needed(&mut self) -> Result<(), Need> {
        let running = self.env.filter(|env| env.is_alive()).and_then(|env| env.label.as_ref());
        let pinned = self.entry.and_then(|entry| match &entry.source {
            Source::Pin(label) => Some(label),
            _ => None,
        });
        for label in running.into_iter().chain(pinned) {
            if self.scene.record(label)?.bundle.is_some()
                && let Supply::Restorable = self.supply(label)?
                && (running.is_some() || self.scene.application_exists()?)
            {
                self.restore(label);
            }
        }
        Ok(())
    }

    fn restore(&mut self, label: &Label) {
        if !self.scene.observe_only {
            self.restores.insert(label.clone());
        }
    }

    fn supply(&self, label: &Label) -> Result<Supply, Need> {
        let scene = self.scene;
        let record = scene.record(label)?;
        Ok(match record.state {
            VersionState::Ready if record.own.is_some() => {
                let doubtful = scene.listed.is_some_and(|listed| !listed.contains(label));
                match doubtful && scene.version(label)?.is_none() {
                    true => Supply::Restorable,
                    false => Supply::Usable,
                }
            }
            VersionState::Ready => match scene.version(label)?.map(|version| version.status) {
                Some(VersionStatus::Usable) => Supply::Usable,
                Some(VersionStatus::Processing) => Supply::Soon,
                None if record.restored.is_some() => Supply::Restorable,
                Some(VersionStatus::Failed) | None => Supply::Missing,
            },
            VersionState::Pending if record.restored.is_some() => Supply::Restorable,
            VersionState::Condemned { until, .. } if scene.now <= until => Supply::Soon,
            VersionState::Condemned { forced: false, .. }
            | VersionState::Deleted { forced: false, .. } => Supply::Restorable,
            // Its own event follows when it is registered.
            VersionState::Pending | VersionState::Failed => Supply::Missing,
            VersionState::Condemned { .. }
            | VersionState::Deleted { .. }
            | VersionState::Purged => {
                // Someone else may have registered the label again since.
                let theirs = |bundle| bundle != record.bundle.as_ref();
                match scene.version(label)?.is_some_and(|version| theirs(version.bundle.as_ref())) {
                    true => Supply::Restorable,
                    false => Supply::Missing,
                }
            }
        })
    }
}
