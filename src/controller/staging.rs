//! Which content of a file is in force, given that `beanpole apply` writes several as one.
//!
//! An apply enters its id in the ledger as void, writes each file with that id, and then takes the id
//! out again. A reader passes over the contents of void applies. It reads the ledger before any file,
//! and starts afresh if that has changed since. So it sees all of an apply or none of it.
//!
//! Until then each file has an extra last line, which readers drop. The apply writes it again without
//! that line once it is in force, so no file ever looks applied and is not.

use crate::{
    aws::{Bucket, Cause, Error, Fetched, File, Result},
    ledger::Ledger,
    model::{App, ApplyRecord, FileError, Stored},
};

/// An application's applies, as they were before its files were read.
#[derive(Clone, Debug)]
pub struct Staging(pub Result<Stored<ApplyRecord>>);

impl Staging {
    /// A record that is damaged holds up only the files that an apply has written.
    pub async fn read(ledger: &Ledger, app: &App) -> Result<Self> {
        match ledger.get(app, ApplyRecord::ID).await {
            Err(error) if !error.is_lasting() => Err(error),
            record => Ok(Self(record)),
        }
    }

    pub fn is_same(&self, other: &Self) -> bool {
        self.0.as_ref().ok().map(|it| it.rev) == other.0.as_ref().ok().map(|it| it.rev)
    }

    /// Whether every apply has finished, or been followed by one that has.
    pub fn is_settled(&self) -> bool {
        self.0.as_ref().is_ok_and(|record| record.value.open.is_none())
    }

    /// Fails with a conflict if an apply has begun or finished since this was read.
    pub async fn confirm(&self, ledger: &Ledger, app: &App) -> Result<()> {
        let is_same = self.is_same(&Self::read(ledger, app).await?);
        if is_same { Ok(()) } else { Err(Error::new("reading the files", Cause::Conflict, "")) }
    }

    pub fn is_void(&self, file: &File) -> bool {
        let void = self.0.iter().flat_map(|record| &record.value.void);
        file.metadata.apply.as_ref().is_some_and(|id| void.into_iter().any(|it| it == id))
    }

    /// The content that is in force, given the `current` one.
    pub async fn resolve(
        &self,
        bucket: &Bucket,
        key: &str,
        current: Fetched,
    ) -> Result<Result<Option<File>, FileError>> {
        let Fetched::Found(mut file) = current else { return Ok(Ok(None)) };
        if let (Some(_), Err(error)) = (&file.metadata.apply, &self.0) {
            let cause = format!("it may be part of an unfinished apply, since {error}");
            return Ok(Err(FileError {
                file: key.into(),
                line: None,
                cause,
                content: "unknown".into(),
            }));
        }
        if self.is_void(&file) {
            let versions = bucket.objects(key).await?.remove(key).unwrap_or_default();
            let mut earlier = versions.iter().take_while(|version| !version.deleted);
            while self.is_void(&file) {
                let Some(version) = earlier.next() else { return Ok(Ok(None)) };
                if let Fetched::Found(found) = bucket.former(version).await? {
                    file = found;
                }
            }
        }
        Ok(Ok(Some(file).filter(|file| !file.metadata.is_removal)))
    }
}
