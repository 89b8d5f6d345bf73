//! Edits of the manifest and the templates in a history, by hand or with `apply`.

use std::time::Duration;

use beanpole::{
    controller::apply,
    sandbox::{Call, Service},
};
use serde_json::json;

use super::{
    checker::{Applied, RESYNC},
    coverage::Seen,
    features::Feature,
    history::History,
    requests::{APP, File, Quality, Requests, Source, VARIABLES, secret},
};

impl History {
    /// Changes the requests, and writes the files that differ.
    pub fn publish(&mut self, change: impl FnOnce(&mut Requests)) {
        let old = self.requests.clone();
        change(&mut self.requests);
        self.move_holds(&old);
        let new = &mut self.requests;
        for (entry, before) in new.entries.iter_mut().zip(&old.entries) {
            let kept = entry.listed && new.manifest != File::Missing;
            entry.rule += u32::from(
                entry.source != before.source || entry.renamed != before.renamed || !kept,
            );
        }
        match new.manifest {
            File::Missing if old.manifest == File::Missing => {}
            File::Missing => self.sandbox.delete_object("shop/beanpole.yml"),
            _ if old.manifest == new.manifest && old.manifest_text() == new.manifest_text() => {}
            _ => _ = self.sandbox.put_object("shop/beanpole.yml", new.manifest_text()),
        }
        if new.template != old.template {
            let text = new.template.text();
            match new.template.saved {
                true => {
                    let bucket = self.sandbox.eb().bucket();
                    self.sandbox.put_object_in(&bucket, "resources/templates/shop/web", text)
                }
                false => self.sandbox.put_object("shop/templates/web.cfg.yml", text),
            };
        }
        self.checker.lock().on_requests(self.sandbox.now(), new.clone());
    }

    pub fn edit_template(&mut self, quality: Quality) {
        let (revision, extra) = (self.next_serial(), self.rng.bool());
        self.sandbox.eb().on_value(VARIABLES, "REVISION", &secret(revision), quality.ending());
        self.note_quality(quality);
        let template = &mut self.requests.template;
        if template.saved && template.file == File::Valid && self.rng.bool() {
            let setting = json!({ "Namespace": VARIABLES, "OptionName": "REVISION", "Value": secret(revision) });
            let edit = json!({ "ApplicationName": APP, "TemplateName": "web", "OptionSettings": [setting] });
            let edited = self.sandbox.eb().call("UpdateConfigurationTemplate", edit).is_ok();
            // Environments follow the file.
            if edited && self.checker.lock().switches.api_edit_rewrites_file {
                (template.revision, template.quality) = (revision, quality);
                self.publish(|_| {});
            }
            return;
        }
        self.publish(|Requests { template, .. }| {
            (template.file, template.revision) = (File::Valid, revision);
            (template.quality, template.extra) = (quality, extra);
        });
    }

    pub fn edit_source(&mut self) {
        let (at, label) = (self.any_entry(), self.any_label());
        let entry = &self.requests.entries[at];
        let source = match &entry.source {
            Source::Pin(_) | Source::None if self.rng.bool() => match entry.after {
                true => Source::Promote,
                false if entry.imports => Source::Import,
                false => Source::Follow,
            },
            _ => Source::Pin(label),
        };
        self.set_source(at, source);
    }

    /// Gives an entry a rule for versions, and so the other members of its group too.
    pub fn set_source(&mut self, at: usize, source: Source) {
        let group = self.requests.group.clone();
        let edited = if group.contains(&at) { group } else { vec![at] };
        self.publish(|requests| {
            edited.into_iter().for_each(|at| requests.entries[at].source = source.clone());
        });
    }

    pub fn edit_entry(&mut self) {
        let (at, serial, kind) = (self.any_entry(), self.next_serial(), self.rng.u8(..4));
        let awaited =
            self.requests.entries.iter().any(|it| (at == 0 && it.after) || (at == 1 && it.joint));
        self.publish(|requests| {
            let entry = &mut requests.entries[at];
            match kind {
                0 => entry.suspend ^= true,
                1 if !awaited => entry.listed ^= true,
                _ => entry.own = entry.own.is_none_or(|_| kind == 2).then_some(serial),
            }
        });
    }

    pub async fn break_or_mend(&mut self) {
        if self.requests.manifest != File::Valid || self.requests.template.file != File::Valid {
            return self.mend();
        }
        self.checker.lock().coverage.add(Seen::BrokenFile);
        let kind = self.rng.u8(..4);
        // So that the manifest breaks while a rollback is yet to come.
        if kind > 1 {
            self.sandbox.elapse(Duration::from_secs(150)).await;
            self.upload(Quality::Sickens).await;
            self.until_users_have(&format!("v{}", self.serial)).await;
        }
        self.publish(|requests| match kind {
            0 => requests.manifest = File::Missing,
            1 => requests.template.file = File::Broken,
            _ => requests.manifest = File::Broken,
        });
        if kind > 1 {
            self.sandbox.elapse(Duration::from_secs(240 + u64::from(self.requests.grace))).await;
        }
    }

    /// Waits until some entry serves this version, for a quarter of an hour at most.
    async fn until_users_have(&self, label: &str) {
        for _ in 0..450 {
            let mut serving =
                self.requests.entries.iter().filter_map(|it| it.serving(&self.sandbox));
            if serving.any(|env| env.label.as_deref() == Some(label)) {
                return;
            }
            self.pass(2).await;
        }
    }

    pub fn mend(&mut self) {
        self.publish(|requests| {
            (requests.manifest, requests.template.file) = (File::Valid, File::Valid);
            requests
                .entries
                .iter_mut()
                .for_each(|e| (e.listed, e.bound, e.suspend) = (true, true, false));
        });
    }

    /// Drops the lower layer from every entry, or adds it.
    pub fn edit_layers(&mut self) {
        self.note(Feature::Layer);
        self.publish(|requests| requests.layered ^= true);
    }

    /// Takes an entry's template away, and mostly gives it back.
    pub async fn unbind(&mut self) {
        let at = self.any_entry();
        self.note(Feature::LettingGo);
        self.publish(|requests| requests.entries[at].bound = false);
        self.wait().await;
        if self.rng.u8(..4) > 0 {
            self.publish(|requests| requests.entries[at].bound = true);
        }
    }

    /// Deletes the manifest and puts it back: at times after a failure, or around an outside deploy.
    pub async fn delete_and_restore(&mut self) {
        let kind = self.rng.u8(..3);
        if kind == 0 {
            self.edit_template(Quality::Fails);
            self.pass(150).await;
        }
        self.note(Feature::LettingGo);
        self.publish(|requests| requests.manifest = File::Missing);
        self.wait().await;
        if kind == 1 {
            let label = self.any_label();
            self.outside_deploy(&label);
            self.pass(17 * 60).await;
        }
        self.publish(|requests| requests.manifest = File::Valid);
    }

    /// Renames a pair's entry. Any other entry has the name of its environment.
    pub fn rename(&mut self) {
        let Some(at) = self.any_pair() else { return };
        if self.requests.manifest == File::Valid {
            self.checker.lock().coverage.add(Seen::Rename);
            self.publish(|requests| requests.entries[at].renamed ^= true);
        }
    }

    /// Changes the template and one entry's own settings in one `apply`, which may be killed halfway.
    pub async fn apply(&mut self, quality: Quality, is_killed: bool) {
        let old = self.requests.clone();
        if old.template.saved || old.manifest != File::Valid {
            return;
        }
        let (at, revision) = (self.any_entry(), self.next_serial());
        let before = old.entries[at].own;
        let after = (before.is_none() || self.rng.bool()).then(|| self.next_serial());
        self.sandbox.eb().on_value(VARIABLES, "REVISION", &secret(revision), quality.ending());
        let mut new = old;
        new.entries[at].own = after;
        new.template.file = File::Valid;
        new.template.revision = revision;
        new.template.quality = quality;

        let app = APP.parse().unwrap();
        let current = Box::pin(apply::read(&self.operator, &app)).await.unwrap();
        let mut contents = current.contents.clone();
        contents.insert("beanpole.yml".into(), new.manifest_text().into());
        contents.insert("templates/web.cfg.yml".into(), new.template.text().into());
        let write = Box::pin(apply::write(&self.operator, &app, &current, &contents));
        if is_killed {
            let mut pause = self.sandbox.pause(writes_template);
            tokio::select! {
                biased;
                _ = pause.reached() => {}
                _ = write => panic!("the apply never wrote the template"),
            }
            self.tell(format!("an apply of revision {revision} is killed"));
            return self.note(Feature::KilledApply);
        }
        write.await.unwrap();
        self.tell(format!("revision {revision} is applied"));
        self.note(Feature::Apply);
        self.note_quality(quality);
        let (time, entry) = (self.sandbox.now(), new.entries[at].name);
        self.requests = new;
        let mut checker = self.checker.lock();
        checker.applies.push(Applied { time, entry, revision, before, after });
        checker.on_requests(time, self.requests.clone());
    }

    /// Moves each hold that returns to the manifest to what someone else has deployed meanwhile.
    fn move_holds(&mut self, old: &Requests) {
        for (at, before) in old.entries.iter().enumerate() {
            let returns = !old.names(before) && self.requests.names(&self.requests.entries[at]);
            let Some(held) = before.hold.clone().filter(|_| returns) else { continue };
            let Some(env) = before.serving(&self.sandbox) else { continue };
            let checker = self.checker.lock();
            let let_go = checker.let_go_at(before.name);
            let Some(deployed) = checker.outside_deploy_since(&env, let_go - RESYNC) else {
                continue;
            };
            let is_certain = deployed >= let_go
                && let_go + RESYNC < self.sandbox.now()
                && env.moving_to().is_none()
                && checker.runs_outside_deploy(&env);
            let entry = &mut self.requests.entries[at];
            entry.hold = env.label.clone();
            if !is_certain {
                entry.or_hold.push(held);
                entry.or_hold.extend(env.moving_to().map(String::from));
            }
        }
    }
}

/// The manifest is the first file that an apply writes, and the template the second.
fn writes_template(call: &Call) -> bool {
    call.caller == "operator"
        && call.service == Service::S3
        && !call.is_read()
        && call.param("Key").is_some_and(|key| key.ends_with("web.cfg.yml"))
}
