//! What people do in a history. Each step tells the checker what was asked for or done.

use std::time::Duration;

use beanpole::{
    controller::command,
    plan::command::OperatorCommand,
    sandbox::{Call, Environment, Fault, Health, Service, Status},
};
use serde_json::json;

use super::{
    checker::{Bundle, Order, Outside},
    coverage::Seen,
    faults::QUOTA,
    history::{BYSTANDER, History},
    requests::{APP, EXCLUDED, File, PREFIX, Quality, Requests, Source, VARIABLES, number, secret},
    run,
};

impl History {
    pub fn next_serial(&mut self) -> u32 {
        self.serial += 1;
        self.serial
    }

    pub fn any_entry(&mut self) -> usize {
        self.rng.usize(..self.requests.entries.len())
    }

    pub fn any_environment(&mut self) -> &'static str {
        let sides = self.requests.entries.iter().flat_map(|entry| entry.sides.clone());
        self.rng.choice(sides.chain([BYSTANDER]).collect::<Vec<_>>()).unwrap()
    }

    /// One that is a version, or once was.
    pub fn any_label(&mut self) -> String {
        self.rng.choice(self.checker.lock().labels.keys()).unwrap().clone()
    }

    fn any_upload(&mut self) -> Bundle {
        self.rng.choice(&self.checker.lock().uploads).unwrap().1.clone()
    }

    pub async fn upload(&mut self, quality: Quality) {
        let serial = self.next_serial();
        self.put(Bundle::new(format!("v{serial}"), serial, quality)).await;
    }

    /// A file that must never become a version.
    pub fn upload_rubbish(&mut self) {
        let key = format!("{APP}/v{}.zip", self.next_serial());
        self.sandbox.put_object(&key, "no archive");
        self.checker.lock().coverage.add(Seen::RejectedBundle);
    }

    /// Other bytes under a name that was used before.
    pub async fn overwrite(&mut self) {
        let bundle = Bundle::new(self.any_upload().name, self.next_serial(), Quality::Good);
        self.put(bundle).await;
    }

    pub async fn upload_again(&mut self) {
        let bundle = self.any_upload();
        self.put(bundle).await;
    }

    pub async fn put(&mut self, bundle: Bundle) {
        // S3 tells the time in whole seconds, and so cannot order two keys within one.
        let last = self.checker.lock().uploads.last().map(|(at, _)| *at + Duration::from_secs(1));
        if let Some(gap) = last.and_then(|last| last.duration_since(self.sandbox.now()).ok()) {
            self.sandbox.elapse(gap).await;
        }
        self.sandbox.put_object(&format!("{APP}/{}.zip", bundle.name), bundle.bytes.clone());
        self.checker.lock().on_upload(&self.sandbox, bundle);
    }

    /// Changes the requests, and writes the files that differ.
    pub fn publish(&mut self, change: impl FnOnce(&mut Requests)) {
        let old = self.requests.clone();
        change(&mut self.requests);
        let new = &mut self.requests;
        for (entry, before) in new.entries.iter_mut().zip(&old.entries) {
            let kept = entry.listed && new.manifest != File::Missing;
            entry.rule += u32::from(entry.source != before.source || !kept);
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
                false => Source::Follow,
            },
            _ => Source::Pin(label),
        };
        self.publish(|requests| requests.entries[at].source = source);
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
            self.sandbox.elapse(Duration::from_secs(10)).await;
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

    pub fn mend(&mut self) {
        self.publish(|requests| {
            (requests.manifest, requests.template.file) = (File::Valid, File::Valid);
            requests.entries.iter_mut().for_each(|e| (e.listed, e.suspend) = (true, false));
        });
    }

    pub async fn any_order(&mut self) {
        let at = self.any_entry();
        let entry = &self.requests.entries[at];
        let order = match self.rng.u8(..5) {
            0 => OperatorCommand::Retry,
            4 => OperatorCommand::Revert,
            _ if entry.hold.is_some() || entry.frozen || entry.thaws.is_some() => {
                OperatorCommand::Resume
            }
            1 => OperatorCommand::Rollback,
            _ => OperatorCommand::Deploy(self.any_label().parse().unwrap()),
        };
        self.order(at, order).await;
    }

    /// An operator holds an entry and lets it go again, and then the template is edited.
    pub async fn edit_after_hold(&mut self) {
        let (at, label) = (self.any_entry(), self.any_label());
        self.order(at, OperatorCommand::Deploy(label.parse().unwrap())).await;
        self.sandbox.elapse(Duration::from_secs(self.rng.u64(..150))).await;
        self.order(at, OperatorCommand::Resume).await;
        self.edit_template(Quality::Good);
    }

    /// Approves the newest upload for an entry that needs that.
    pub async fn approve(&mut self) {
        let Some(at) = self.requests.entries.iter().position(|entry| entry.manual) else { return };
        let label = self.checker.lock().uploads.last().unwrap().1.name.clone();
        let (app, name) = (APP.parse().unwrap(), self.requests.entries[at].name.parse().unwrap());
        let order = OperatorCommand::Approve(label.parse().unwrap());
        if Box::pin(command::record(&self.operator, &app, &name, &order)).await.is_ok() {
            self.checker.lock().on_approval(self.sandbox.now(), label);
        }
    }

    /// A change that Beanstalk denied stays refused until someone asks again.
    pub async fn retry_after_denials(&mut self) {
        let is_denied =
            |call: &Call| call.fault == Some(Fault::Denied) && call.service == Service::Beanstalk;
        if self.sandbox.calls().iter().any(is_denied) {
            for at in 0..self.requests.entries.len() {
                self.order(at, OperatorCommand::Retry).await;
            }
        }
    }

    /// For twenty minutes an environment answers "Must be Ready", while there is a version for it.
    pub async fn jam(&mut self) {
        let (name, began) = (self.any_environment(), self.sandbox.now());
        self.tell(format!("{name} is jammed"));
        self.sandbox.eb().jam(name, true);
        self.upload(Quality::Good).await;
        self.sandbox.elapse(Duration::from_secs(20 * 60)).await;
        self.sandbox.eb().jam(name, false);
        self.checker.lock().judge_jam(&self.sandbox, name, began);
    }

    async fn order(&mut self, at: usize, order: OperatorCommand) {
        let entry = self.requests.entries[at].clone();
        let (app, name) = (APP.parse().unwrap(), entry.name.parse().unwrap());
        let Ok(ordered) = Box::pin(command::record(&self.operator, &app, &name, &order)).await
        else {
            return;
        };
        self.tell(format!("an operator orders {order:?} on {name}"));
        let kind = match order {
            OperatorCommand::Deploy(_) | OperatorCommand::Rollback => Order::Hold,
            OperatorCommand::Revert => Order::Revert,
            OperatorCommand::Retry => Order::Retry,
            _ => Order::Resume,
        };
        for side in entry.sides {
            self.checker.lock().on_outside(&self.sandbox, side, Outside::Order(kind));
        }
        let hold = ordered.entry.hold.map(|hold| hold.label.to_string());
        let frozen = ordered.entry.settings_hold.is_some();
        let thaws = entry.thaws.filter(|_| ordered.entry.freeze.is_some());
        self.publish(|it| {
            let entry = &mut it.entries[at];
            (entry.hold, entry.frozen, entry.thaws) = (hold, frozen, thaws);
        });
    }

    pub fn outside_deploy(&mut self, label: &str) {
        let tries = [(); 3].map(|()| self.any_environment());
        if let Some(env) = tries.iter().find(|env| self.sandbox.eb().deploy(env, label).is_ok()) {
            self.checker.lock().on_outside(&self.sandbox, env, Outside::Deploy(label.into()));
        }
    }

    /// Someone else deploys a version that fires an alarm, which is not ours to take back.
    pub async fn outside_alarm(&mut self) {
        let serial = self.next_serial();
        let label = format!("{EXCLUDED}{serial}");
        self.put(Bundle::new(label.clone(), serial, Quality::Alarms)).await;
        self.sandbox.elapse(Duration::from_secs(10)).await;
        self.outside_deploy(&label);
    }

    pub fn outside_settings(&mut self) {
        let env = self.any_environment();
        if self.sandbox.eb().configure(env, VARIABLES, "REVISION", "hush-outside").is_ok() {
            self.checker.lock().on_outside(&self.sandbox, env, Outside::Settings);
        }
    }

    /// Waits a while for a pair's next swap, and returns the side that is then live.
    async fn next_live(&mut self) -> Option<&'static str> {
        let live = |history: &Self| {
            let sides = history.requests.entries[0].sides.iter().copied();
            let is_live = |env: Environment| env.cname_prefix() == Some(PREFIX);
            sides
                .into_iter()
                .find(|side| history.sandbox.eb().environment(side).is_some_and(is_live))
        };
        let before = live(self)?;
        for _ in 0..self.rng.u8(..60) {
            if live(self) != Some(before) {
                break;
            }
            self.sandbox.elapse(Duration::from_secs(5)).await;
        }
        live(self)
    }

    /// The first environment to have the latest revision taken back turns Red all the same.
    pub async fn relapse(&mut self) {
        let (revision, mut had) = (Some(self.requests.template.revision), Vec::new());
        for _ in 0..120 {
            self.sandbox.elapse(Duration::from_secs(5)).await;
            for env in self.sandbox.eb().environments() {
                if number(env.variable("REVISION")) == revision {
                    had.push(env.id);
                } else if had.contains(&env.id) && env.status == Status::Ready {
                    self.sandbox.eb().set_health(&env.name, Health::Red);
                    return self.checker.lock().on_outside(
                        &self.sandbox,
                        &env.name,
                        Outside::Illness,
                    );
                }
            }
        }
    }

    /// An environment turns Red for a reason of its own: for a pair, just as it has gone live.
    pub async fn illness(&mut self) {
        let name = self.next_live().await.unwrap_or_else(|| self.any_environment());
        if self.sandbox.eb().environment(name).is_some_and(|env| env.status == Status::Ready) {
            self.sandbox.eb().set_health(name, Health::Red);
            self.checker.lock().on_outside(&self.sandbox, name, Outside::Illness);
        }
    }

    pub async fn outside_swap(&mut self) {
        self.next_live().await;
        let [blue, green] = self.requests.entries[0].sides[..] else { return };
        let names = json!({ "SourceEnvironmentName": blue, "DestinationEnvironmentName": green });
        if self.sandbox.eb().call("SwapEnvironmentCNAMEs", names).is_ok() {
            for side in [blue, green] {
                self.checker.lock().on_outside(&self.sandbox, side, Outside::Swap);
            }
        }
    }

    /// Someone takes the label that the next upload would get, or deletes one of beanpole's.
    pub fn outside_version(&mut self) {
        let (label, eb) = (self.any_label(), self.sandbox.eb());
        let taken = format!("v{}", self.serial + 1);
        let mut checker = self.checker.lock();
        if checker.labels[&label].upload.is_some() {
            let version = json!({ "ApplicationName": APP, "VersionLabel": label });
            if eb.call("DeleteApplicationVersion", version).is_ok() {
                checker.on_outside_deletion(self.sandbox.now(), &label);
            }
        } else if !checker.labels.contains_key(&taken) && checker.switches.version_quota == QUOTA {
            eb.add_version(APP, &taken);
            checker.tell(self.sandbox.now(), format!("someone registers {taken}"));
            checker.note_foreign_versions(&self.sandbox);
        }
    }

    pub fn terminate(&mut self) {
        let env = self.any_environment();
        let name = json!({ "EnvironmentName": env });
        if self.sandbox.eb().environment(env).is_some_and(|env| env.status == Status::Ready)
            && self.sandbox.eb().call("TerminateEnvironment", name).is_ok()
        {
            self.checker.lock().on_outside(&self.sandbox, env, Outside::Termination);
        }
    }

    /// Holds cleanup on its way to a deletion, while someone comes to need that very version.
    pub async fn race_cleanup(&mut self) {
        let late = self.rng.bool();
        let pause = self.sandbox.pause(move |call| {
            call.caller == "cleanup"
                && victim(call).is_some()
                && late == (call.operation == "DeleteApplicationVersion")
        });
        run::cleanup(&self.sandbox);
        self.sandbox.elapse(Duration::from_secs(1)).await;
        let Some(label) = pause.held().as_ref().and_then(victim) else { return };
        self.tell(format!("cleanup is held on its way to deleting {label}"));
        self.checker.lock().coverage.add(Seen::CleanupRace);
        let at = self.any_entry();
        match self.rng.u8(..7) {
            0..3 => self.outside_deploy(&label),
            3 | 4 => {
                self.publish(|requests| requests.entries[at].source = Source::Pin(label.clone()))
            }
            5 => self.order(at, OperatorCommand::Deploy(label.parse().unwrap())).await,
            _ => {
                let upload = self.checker.lock().labels[&label].upload.clone();
                match upload {
                    Some(bundle) => self.put(bundle).await,
                    None => self.outside_deploy(&label),
                }
            }
        }
        self.sandbox.elapse(Duration::from_millis(self.rng.u64(..12_000))).await;
        pause.release();
        self.sandbox.elapse(Duration::from_secs(1)).await;
        if self.checker.lock().labels[&label].deleted.is_none() {
            self.checker.lock().coverage.add(Seen::CleanupSpared);
        }
    }
}

/// The version that a call condemns or deletes.
fn victim(call: &Call) -> Option<String> {
    let item = &call.params["TransactItems"][0]["Put"]["Item"];
    let condemned = item["data"]["M"]["state"]["M"].get("Condemned").and(item["sk"]["S"].as_str());
    condemned.or(call.param("VersionLabel").filter(|_| !call.is_read())).map(Into::into)
}
