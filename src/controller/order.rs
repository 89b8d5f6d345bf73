//! Recording an operator's order. The reconcile function carries it out.

use super::{Controller, again_if};
use crate::{
    aws::Error,
    model::{
        beanstalk::VersionStatus,
        name::{App, EnvName, Label},
        notice::{Kind, Notice},
        read::FileError,
        record::{AppRecord, Course, EnvRecord, ROOT, VersionRecord, VersionState},
    },
    plan::{
        Unit,
        steer::{Order, Refusal, steer},
    },
};

#[derive(Debug, thiserror::Error)]
pub enum OrderError {
    #[error(transparent)]
    Aws(#[from] Error),
    #[error("{0}. Nothing changes until the manifest is fixed")]
    Manifest(FileError),
    #[error("{0}/beanpole.yml does not name {1}, and beanpole touches only what it names: add it")]
    Unmanaged(App, EnvName),
    #[error("{0} has no usable version {1}: see `beanpole versions`, or `beanpole restore` it")]
    NoVersion(App, Label),
    #[error(transparent)]
    Refused(#[from] Refusal),
}

pub struct Ordered {
    /// The entry's name, which for one side of a pair is the pair's.
    pub name: EnvName,
    pub course: Course,
    pub message: String,
}

impl Controller {
    pub async fn order(
        &self,
        app: &App,
        name: &EnvName,
        order: &Order,
    ) -> Result<Ordered, OrderError> {
        let lost = |error: &_| matches!(error, OrderError::Aws(error) if error.is_conflict());
        again_if(lost, || self.try_order(app, name, order)).await
    }

    async fn try_order(
        &self,
        app: &App,
        name: &EnvName,
        order: &Order,
    ) -> Result<Ordered, OrderError> {
        let wishes = self.wishes(app).await?;
        let unit = match (&wishes.manifest, wishes.valid().and_then(|m| Unit::named(m, name))) {
            (_, Some(unit)) => unit,
            // Stopping things must work while someone is still fixing the manifest.
            (Err(_), _)
                if matches!(order, Order::Suspend)
                    && self.aws.get::<Course>(app, name).await?.exists() =>
            {
                Unit { name: name.clone(), entry: None, members: Vec::new() }
            }
            (Err(error), _) => return Err(OrderError::Manifest(error.clone())),
            (Ok(_), None) => return Err(OrderError::Unmanaged(app.clone(), name.clone())),
        };
        let old = self.aws.get::<Course>(app, &unit.name).await?;
        let (mut course, mut stored, mut members) = (old.value.clone(), Vec::new(), Vec::new());
        for member in &unit.members {
            let record = self.aws.get::<EnvRecord>(app, member).await?;
            members.push((member.clone(), record.value.clone()));
            stored.push(record);
        }
        let message = steer(order, &mut course, &mut members, self.aws.now())?;
        let label = match order {
            Order::Deploy(_) | Order::Rollback => {
                course.hold.as_ref().map(|hold| hold.label.clone())
            }
            Order::Approve(label) => Some(label.clone()),
            _ => None,
        };
        if let Some(label) = &label {
            let listed = self.aws.version(app, label).await?;
            let mut record = self.aws.get::<VersionRecord>(app, label).await?.value;
            // Someone else may have registered a label that we had deleted.
            if record.is_deleted() && listed.as_ref().is_some_and(|v| v.bundle != record.bundle) {
                self.restore(app, label, false).await?;
                record = self.aws.get::<VersionRecord>(app, label).await?.value;
            }
            if record.state != VersionState::Ready
                || listed.is_none_or(|v| v.status == VersionStatus::Failed)
            {
                return Err(OrderError::NoVersion(app.clone(), label.clone()));
            }
        }
        let mut transaction = self.aws.transaction(app);
        for ((name, record), old) in members.into_iter().zip(&stored) {
            transaction.put_env(&name, old, record);
        }
        transaction.put_course(&unit.name, &old, course.clone());
        transaction.say([Notice {
            label,
            ..Notice::new(Kind::ChangeRequested, &message).environment(&unit.name)
        }]);
        // Environments that a failure had stopped are not due, and must be looked at again.
        if transaction.changes_wave() {
            self.leave_pending(app).await?;
        }
        self.commit(transaction).await?;
        Ok(Ordered { name: unit.name, course, message })
    }

    pub async fn suspend_application(&self, app: &App, suspended: bool) -> Result<String, Error> {
        let message =
            format!("An operator {} {app}", if suspended { "suspended" } else { "resumed" });
        let change = |record: &mut AppRecord| {
            (record.suspended, record.pending) = (suspended, Some(self.aws.now()));
            vec![Notice::new(Kind::ChangeRequested, &message).app(app)]
        };
        self.amend(ROOT, app, change).await?;
        Ok(message)
    }
}
