//! What a pass does for an application as a whole: it reports broken files, keeps the tick's watch
//! on saved configurations, and cross-checks those against Beanstalk.

use std::collections::BTreeSet;

use super::{
    Controller, Round,
    pass::{Job, is_its_turn},
};
use crate::{
    aws::{Cause, Error, Fetched},
    model::{
        key::saved_key,
        manifest::TemplateRef,
        name::TemplateName,
        notice::{Kind, Notice},
        record::{AppRecord, Course, ROOT, SavedFiles},
    },
    plan::{self, Need},
};

impl Controller {
    pub(super) async fn tend_application(&self, round: &mut Round, job: &Job) -> Result<(), Error> {
        let (app, wishes) = (round.app.clone(), round.wishes.clone());
        let entries = wishes.valid().into_iter().flat_map(|manifest| manifest.entries.values());
        for template in entries.flat_map(|entry| &entry.templates).collect::<BTreeSet<_>>() {
            self.fetch(round, Need::Template(template.clone())).await?;
        }
        let mut record = round.record.value.clone();
        let mut notices = plan::file_errors(&mut record, &self.scene(round, false));
        // While the manifest is broken nothing is watched, or one edit would prompt a pass every tick.
        record.saved = match round.saved_etags.is_empty() {
            true => SavedFiles::default(),
            false => SavedFiles {
                bucket: self.saved_bucket(round).await?,
                etags: round.saved_etags.clone(),
            },
        };
        if let Ok(manifest) = &wishes.manifest {
            record.process = manifest.as_ref().is_some_and(|manifest| manifest.process);
            record.described.retain(|name, _| round.saved_etags.contains_key(name));
            for (name, etag) in &round.saved_etags {
                let changed = record.described.get(name).is_none_or(|(known, _)| known != etag);
                if changed || job.saved_edited || (job.resync && is_its_turn(&app, name, round.at))
                {
                    notices.extend(self.cross_check(round, name, &mut record).await?);
                }
            }
        }
        self.rest_courses(round).await?;
        // The tick stops seeing a change once it is noted here, so the pass must be owed until it ends.
        if record.pending.is_some() || record.saved != round.record.value.saved {
            record.pending = Some(self.aws.deadline);
        }
        if record == round.record.value {
            return Ok(());
        }
        let mut transaction = self.aws.transaction(ROOT);
        transaction.say(notices.into_iter().map(|notice| notice.app(&app)));
        let stored = transaction.put(&app, &round.record, record);
        match self.commit(transaction).await {
            Ok(()) => round.record = stored,
            // Another pass has just done the same, or the next one will.
            Err(error) if error.is_conflict() && !job.saved_edited => {}
            Err(error) => return Err(error),
        }
        Ok(())
    }

    async fn cross_check(
        &self,
        round: &Round,
        name: &TemplateName,
        record: &mut AppRecord,
    ) -> Result<Option<Notice>, Error> {
        let file = round.reads.templates.get(&TemplateRef::Saved(name.clone()));
        let etag = round.saved_etags.get(name).cloned().flatten();
        let (Some(Ok(file)), Some(bucket)) = (file, record.saved.bucket.clone()) else {
            return Ok(None);
        };
        let topic = format!("mismatch saved:{name}");
        let mismatch = |message| Notice::new(Kind::TemplateMismatch, message);
        let described = match self.aws.saved(&round.app, name).await {
            Ok(Some(described)) => described,
            Ok(None) => return Ok(None),
            // Environments follow the file, so a check that is refused must not hold them up.
            Err(error @ Error { cause: Cause::Denied | Cause::Refused(_), .. }) => {
                let message = format!("The file of saved:{name} cannot be cross-checked: {error}");
                return Ok(record.said.news(&topic, Some(mismatch(message))));
            }
            Err(error) => return Err(error),
        };
        // A file that was rewritten between the two reads differs for a moment, and the tick sees it.
        let again = self.aws.file(&bucket, &saved_key(&round.app, name), etag.as_deref()).await?;
        if !matches!(again, Fetched::Unchanged) {
            return Ok(None);
        }
        let message = plan::mismatch(record, name, etag, &file.template, &described);
        Ok(record.said.news(&topic, message.map(mismatch)))
    }

    /// An entry that has left the manifest keeps only what an operator asked of it. Under a broken
    /// manifest it keeps everything but its timer, which no plan would ever clear.
    async fn rest_courses(&self, round: &mut Round) -> Result<(), Error> {
        let entries = round.wishes.valid().map(|manifest| &manifest.entries);
        for (name, old) in &round.records.courses {
            if entries.is_some_and(|entries| entries.contains_key(name)) {
                continue;
            }
            let mut transaction = self.aws.transaction(&round.app);
            let kept = match round.wishes.manifest {
                Ok(_) => old.value.let_go(),
                Err(_) => Some(Course { due: None, ..old.value.clone() }),
            };
            match kept {
                Some(kept) if kept == old.value => continue,
                Some(kept) => drop(transaction.put(name, old, kept)),
                None => transaction.delete(name, old),
            }
            self.commit(transaction).await.or_else(Error::unless_conflict)?;
        }
        Ok(())
    }
}
