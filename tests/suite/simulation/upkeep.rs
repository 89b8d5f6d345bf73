//! New platform versions, rotated secrets and restarts in a history.

use std::time::Duration;

use beanpole::{
    plan::command::OperatorCommand,
    sandbox::{NewEnvironment, Sandbox},
};

use super::{checker::Outside, features::Feature, history::History, requests::Quality, run};

fn secret_arn(sandbox: &Sandbox) -> String {
    format!("arn:aws:secretsmanager:{}:123456789012:secret:shop/db-a1B2c3", sandbox.region())
}

pub fn with_secret(sandbox: &Sandbox, new: NewEnvironment) -> NewEnvironment {
    new.option("aws:elasticbeanstalk:application:environmentsecrets", "DB", &secret_arn(sandbox))
}

impl History {
    fn new_platform(&mut self, quality: Quality) -> String {
        let version = format!("4.7.{}", self.next_serial());
        self.sandbox.eb().on_platform(&version, quality.ending());
        self.sandbox.eb().release_platform(&version);
        self.tell(format!("platform {version} comes out: {quality:?}"));
        let causes = &mut self.checker.lock().upkeep;
        causes.platforms.push((version.clone(), quality));
        causes.came_out = Some(self.sandbox.now());
        version
    }

    /// A version comes out, and a day later the controller hears of it.
    pub async fn release_platform(&mut self, bad: Quality) {
        let quality = if self.rng.u8(..3) == 0 { bad } else { Quality::Good };
        self.note(Feature::Platform);
        self.new_platform(quality);
        self.sandbox.settle().await;
        self.checker.lock().skip(&self.sandbox, Duration::from_secs(25 * 3600));
        self.checker.lock().upkeep.is_news = false;
        run::resync(&self.sandbox);
        self.sandbox.elapse(Duration::from_secs(self.rng.u64(..300))).await;
    }

    /// Beanstalk installs a version that the controller has yet to hear of.
    pub fn managed_update(&mut self) {
        let (version, env) = (self.new_platform(Quality::Good), self.any_environment());
        self.checker.lock().upkeep.is_news = true;
        if self.sandbox.eb().update_platform(env, &version).is_ok() {
            self.checker.lock().on_outside(&self.sandbox, env, Outside::Platform);
        }
    }

    /// The secret gets a new value, or several in a row. The last may be a bad one.
    pub async fn rotate(&mut self) {
        self.note(Feature::Rotation);
        let last = if self.rng.u8(..3) == 0 { Quality::Sickens } else { Quality::Good };
        for quality in vec![Quality::Good; self.rng.usize(..3)].into_iter().chain([last]) {
            self.sandbox.eb().on_restart(quality.ending());
            self.sandbox.rotate(&secret_arn(&self.sandbox));
            self.tell(format!("the secret is rotated: {quality:?}"));
            self.checker.lock().upkeep.rotations.push((self.sandbox.now(), quality));
            self.sandbox.elapse(Duration::from_secs(self.rng.u64(2..30))).await;
        }
        self.sandbox.elapse(Duration::from_secs(self.rng.u64(..400))).await;
    }

    pub async fn restart(&mut self, at: usize) {
        if self.order(at, OperatorCommand::Restart).await {
            let name = self.requests.entries[at].name;
            self.checker.lock().upkeep.asked.push((self.sandbox.now(), name));
        }
    }
}
