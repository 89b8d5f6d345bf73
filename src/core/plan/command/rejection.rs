//! `reject`: withdrawing a version from a whole application, and undoing that.

use super::{Refusal, Setting};
use crate::model::{AppRecord, Hold, Kind, Label, Notice, Signature};

/// How many rejections an application keeps. Past that, the oldest is forgotten.
const MAX_REJECTED: usize = 200;

/// Rejects a version, and returns the notice. A second rejection ends any hold that forced it.
pub fn reject(record: &mut AppRecord, label: &Label, signature: Signature) -> Notice {
    record.rejected.insert(label.clone(), signature);
    if record.rejected.len() > MAX_REJECTED
        && let Some((oldest, _)) = record.rejected.iter().min_by_key(|(_, it)| it.at)
    {
        record.rejected.remove(&oldest.clone());
    }
    let message = format!(
        "An operator rejected {label}. Nothing follows or promotes it, and whatever runs it goes back"
    );
    Notice::new(Kind::VersionWithdrawn, message).label(label)
}

/// Undoes a rejection, and returns the notice.
pub fn readmit(record: &mut AppRecord, label: &Label) -> Result<Notice, Refusal> {
    record.rejected.remove(label).ok_or_else(|| Refusal::NotRejected(label.clone()))?;
    let message = format!("An operator undid the rejection of {label}, which may go out again");
    Ok(Notice::new(Kind::ChangeRequested, message).label(label))
}

/// Has a hold pass the rejection of its version, if there is one, and returns a sentence about that.
pub(super) fn force(at: &Setting, hold: &mut Hold) -> Option<String> {
    let signature = at.whole.rejected.get(&hold.label)?;
    hold.forces = Some(signature.at);
    Some(format!(
        "{} was rejected {signature}. It runs here only until `beanpole resume`",
        hold.label
    ))
}
