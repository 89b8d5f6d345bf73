//! Uploads, and what others do to Beanstalk in a history. Each step
//! tells the checker what was asked for or done.

use std::time::Duration;

use beanpole::{
    plan::command::OperatorCommand,
    sandbox::{Call, Health, Status},
};
use serde_json::json;

use super::{
    checker::{Bundle, Outside},
    coverage::Seen,
    faults::QUOTA,
    features::Feature,
    history::History,
    requests::{APP, EXCLUDED, OUTSIDE, Quality, Source, VARIABLES, number},
    run,
    scene::BYSTANDER,
};

impl History {
    pub fn next_serial(&mut self) -> u32 {
        self.serial += 1;
        self.serial
    }

    pub fn any_entry(&mut self) -> usize {
        self.rng.usize(..self.requests.entries.len())
    }

    pub fn any_pair(&mut self) -> Option<usize> {
        let entries = &self.requests.entries;
        self.rng.choice(Vec::from_iter((0..entries.len()).filter(|at| entries[*at].is_pair())))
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
        self.note_quality(quality);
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
        if self.upstream.is_some() && bundle.is_followed() {
            self.put_on_path(bundle).await;
        } else {
            self.put_here(bundle).await;
        }
    }

    pub async fn put_here(&mut self, bundle: Bundle) {
        // S3 tells the time in whole seconds, and so cannot order two keys within one.
        let last = self.checker.lock().uploads.last().map(|(at, _)| *at + Duration::from_secs(1));
        if let Some(gap) = last.and_then(|last| last.duration_since(self.sandbox.now()).ok()) {
            self.sandbox.elapse(gap).await;
        }
        self.sandbox.put_object(&format!("{APP}/{}.zip", bundle.name), bundle.bytes.clone());
        self.checker.lock().on_upload(&self.sandbox, bundle);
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

    pub fn outside_deploy(&mut self, label: &str) {
        let tries = [(); 3].map(|()| self.any_environment());
        if let Some(env) = tries.iter().find(|env| self.sandbox.eb().deploy(env, label).is_ok()) {
            self.note(Feature::OutsideChange);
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
        if self.sandbox.eb().configure(env, VARIABLES, "REVISION", OUTSIDE).is_ok() {
            self.note(Feature::OutsideChange);
            self.checker.lock().on_outside(&self.sandbox, env, Outside::Settings);
        }
    }

    /// Waits a while for a pair's next swap, and returns the side that is then live.
    pub async fn next_live(&mut self, at: usize) -> Option<String> {
        let live = |it: &Self| it.requests.entries[at].serving(&it.sandbox).map(|env| env.name);
        let before = live(self)?;
        for _ in 0..self.rng.u8(..60) {
            if live(self).as_ref() != Some(&before) {
                break;
            }
            self.pass(5).await;
        }
        live(self)
    }

    /// A change that fails only under traffic goes to a pair, and an upload follows its swap.
    pub async fn upload_after_swap(&mut self) {
        let Some(at) = self.any_pair() else { return };
        if self.rng.bool() {
            self.upload(Quality::SickensUnderTraffic).await;
        } else {
            self.edit_template(Quality::SickensUnderTraffic);
        }
        self.pass(60).await;
        self.next_live(at).await;
        self.upload(Quality::Good).await;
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
        let live = match self.any_pair() {
            Some(at) => self.next_live(at).await,
            None => None,
        };
        let name = live.unwrap_or_else(|| self.any_environment().into());
        self.sicken(&name);
    }

    pub fn sicken(&mut self, name: &str) {
        if self.sandbox.eb().environment(name).is_some_and(|env| env.status == Status::Ready) {
            self.sandbox.eb().set_health(name, Health::Red);
            self.checker.lock().on_outside(&self.sandbox, name, Outside::Illness);
        }
    }

    pub async fn outside_swap(&mut self) {
        let Some(at) = self.any_pair() else { return };
        self.next_live(at).await;
        self.swap_by_hand(at);
    }

    pub fn swap_by_hand(&mut self, at: usize) {
        let [blue, green] = self.requests.entries[at].sides[..] else { return };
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
            3 | 4 => self.set_source(at, Source::Pin(label.clone())),
            5 => _ = self.order(at, OperatorCommand::Deploy(label.parse().unwrap())).await,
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
