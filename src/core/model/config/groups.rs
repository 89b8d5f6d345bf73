//! The manifest's `groups`, whose members must always want the same version.

use std::collections::BTreeSet;

use super::{
    Field, Mistake, Pair, Result,
    entry::{Draft, ENVIRONMENT_NAME},
    error::word_or,
};
use crate::model::{Approval, Entry, EnvName, RollbackPolicy};

/// A command changes all members in one transaction, which holds 100 items.
const MAX_MEMBERS: usize = 10;

/// A group, with its members by their positions among the entries.
pub(super) struct GroupDraft {
    pub name: EnvName,
    pub line: usize,
    pub members: Vec<usize>,
}

/// Reads the groups. `find` gives the position of the entry that a value names.
pub(super) fn read(
    field: Field,
    drafts: &[Draft],
    find: impl Fn(Field) -> Result<usize>,
) -> Result<Vec<GroupDraft>> {
    let form = "must map names to lists of entries, as in `production: [shop-work, shop-web]`";
    let mut groups: Vec<GroupDraft> = Vec::new();
    let mut group_of = vec![None; drafts.len()];
    for pair in field.node.pairs().ok_or_else(|| field.mistake(form))? {
        let group = group(pair, &find)?;
        for &member in &group.members {
            if let Some(other) = group_of[member].replace(group.name.clone()) {
                let name = &drafts[member].name;
                let cause = format!("`{name}` is already in the group `{other}`: list it once");
                return Err(Mistake::at(pair.line, cause));
            }
            check_alike(&group, &drafts[group.members[0]], &drafts[member])?;
        }
        groups.push(group);
    }
    Ok(groups)
}

fn group(pair: &Pair, find: impl Fn(Field) -> Result<usize>) -> Result<GroupDraft> {
    let name: EnvName = pair.key.parse().map_err(|_| {
        let key = word_or(&pair.key, "this group's name");
        Mistake::at(pair.line, format!("{key} must have the form of {ENVIRONMENT_NAME}"))
    })?;
    if !(2..=MAX_MEMBERS).contains(&pair.value.items().len()) {
        let cause = format!(
            "the group `{name}` must list from 2 to {MAX_MEMBERS} entries, as in [shop-work, shop-web]"
        );
        return Err(Mistake::at(pair.line, cause));
    }
    let members = Field { key: "groups", node: &pair.value }.list(find)?;
    Ok(GroupDraft { name, line: pair.line, members })
}

/// Refuses two members that could want different versions.
fn check_alike(group: &GroupDraft, first: &Draft, other: &Draft) -> Result<()> {
    let Some(keys) = difference(&first.entry, &other.entry) else { return Ok(()) };
    let cause = format!(
        "`{}` and `{}` could want different versions, but are both in the group `{}`: give them \
         the same {keys}",
        first.name, other.name, group.name
    );
    Err(Mistake::at(other.line, cause))
}

fn difference(one: &Entry, other: &Entry) -> Option<&'static str> {
    let sources = |entry: &Entry| BTreeSet::from_iter(entry.source.promoted_from().to_vec());
    let promotes = !sources(one).is_empty();
    let stays = |entry: &Entry| entry.rollback == RollbackPolicy::Off;
    if sources(one) != sources(other) || (!promotes && one.source.rule() != other.source.rule()) {
        Some("`follow`, `version` or `promote`")
    } else if promotes && one.soak != other.soak {
        Some("`soak`")
    } else if (one.approval == Approval::Manual) != (other.approval == Approval::Manual) {
        Some("`approval`")
    } else if stays(one) != stays(other) {
        Some("`rollback`")
    } else {
        None
    }
}
