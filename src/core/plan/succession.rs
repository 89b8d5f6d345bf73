//! What an entry takes over when it is renamed, made a pair, or made of a pair's side.

use crate::model::{EntryRecord, EnvName, Identity, Request};

/// Takes over the stops, releases and swaps of any other entry that these environments belonged to.
/// A plan or a command does this first, whichever comes sooner after the edit.
pub fn succeed<'a, E>(
    record: &mut EntryRecord,
    name: &EnvName,
    members: Vec<(&EnvName, &mut Identity)>,
    former_entry: impl Fn(&EnvName) -> Result<&'a EntryRecord, E>,
) -> Result<(), E> {
    let names = Vec::from_iter(members.iter().map(|(name, _)| (*name).clone()));
    let formers = Vec::from_iter(members.iter().filter_map(|(_, it)| it.entry.as_ref()));
    // An entry that once had this name handed its stops on with its environments. They are stale,
    // unless a command has just come, as one can while the manifest is broken.
    if !formers.is_empty() && !formers.contains(&name) && record.due.is_none() {
        record.end_holds();
        record.end_suspension();
        record.freeze = None;
        record.served = Request::default();
    }
    for (_, identity) in members {
        if let Some(former) = identity.entry.replace(name.clone()).filter(|former| former != name) {
            record.adopt(former_entry(&former)?, &names);
        }
    }
    Ok(())
}
