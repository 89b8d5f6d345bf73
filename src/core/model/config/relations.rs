//! The rules between entries: each name is claimed once, and nothing waits for itself.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use super::{
    Field, Mistake, Result,
    entry::Draft,
    error::nearest,
    groups::{self, GroupDraft},
};
use crate::model::{Entry, EnvName, Group, Source};

/// What has claimed a name, by the entry's position.
#[derive(Clone, Copy)]
enum Owner {
    Entry(usize),
    Pair(usize),
}

/// Each name's owner. Names are in lower case, as Beanstalk's are unique without regard to case.
type Owners = HashMap<String, Owner>;

/// The positions of the entries that one waits for.
type Waits = Vec<usize>;

pub(super) struct Linked {
    pub entries: BTreeMap<EnvName, Entry>,
    pub groups: BTreeMap<EnvName, Arc<Group>>,
}

/// Checks the entries and the `groups` together, and spells each mention of an entry as that entry does.
pub(super) fn link(mut drafts: Vec<Draft>, groups: Option<Field>) -> Result<Linked> {
    let owners = owners(&drafts)?;
    let waits = (0..drafts.len()).map(|at| link_entry(&mut drafts, at, &owners));
    let waits: Vec<_> = waits.collect::<Result<_>>()?;
    if let Some(cycle) = find_cycle(&waits) {
        return Err(circular(&cycle, &drafts));
    }
    let read = |field| groups::read(field, &drafts, |member| target(member, &drafts, &owners));
    let read = groups.map(read).transpose()?.unwrap_or_default();
    check_groups(&read, waits, &owners)?;
    let mut groups = BTreeMap::new();
    for GroupDraft { name, members, .. } in read {
        let names = members.iter().map(|&at| drafts[at].name.clone()).collect();
        let group = Arc::new(Group { name: name.clone(), members: names });
        members.iter().for_each(|&at| drafts[at].entry.group = Some(group.clone()));
        groups.insert(name, group);
    }
    let entries = drafts.into_iter().map(|draft| (draft.name, draft.entry)).collect();
    Ok(Linked { entries, groups })
}

/// Resolves one entry's `promote` and `after`. A source in another stack is no entry of this manifest.
fn link_entry(drafts: &mut [Draft], at: usize, owners: &Owners) -> Result<Waits> {
    let Draft { fields, entry, .. } = &drafts[at];
    let mut sources = entry.source.promoted_from().to_vec();
    let mut waits = Waits::new();
    if let Some(field) = fields.get("promote") {
        for (source, node) in sources.iter_mut().zip(field.node.items()) {
            if !source.contains('/') {
                let position = target(Field { node, ..field }, drafts, owners)?;
                source.clone_from(&drafts[position].name);
                waits.push(position);
            }
        }
        if (1..sources.len()).any(|at| sources[..at].contains(&sources[at])) {
            return Err(field.mistake("names an entry twice: name each once"));
        }
    }
    let after = fields.read("after", |field| target(field, drafts, owners))?;
    drafts[at].entry.after = after.or(waits.first().copied()).map(|at| drafts[at].name.clone());
    if let Source::Promote(written) = &mut drafts[at].entry.source {
        *written = sources;
    }
    waits.extend(after);
    Ok(waits)
}

/// Refuses a group whose name is taken, or that waits for itself. Its members count as one entry here,
/// since none starts until all can.
fn check_groups(groups: &[GroupDraft], waits: Vec<Waits>, owners: &Owners) -> Result<()> {
    let mut first_of = Vec::from_iter(0..waits.len());
    for GroupDraft { name, line, members } in groups {
        if owners.contains_key(&name.to_ascii_lowercase()) {
            let cause =
                format!("`{name}` already names an environment: give the group another name");
            return Err(Mistake::at(*line, cause));
        }
        members.iter().for_each(|&member| first_of[member] = members[0]);
    }
    let mut merged = vec![Waits::new(); waits.len()];
    for (at, earlier) in waits.into_iter().enumerate() {
        merged[first_of[at]].extend(earlier.into_iter().map(|earlier| first_of[earlier]));
    }
    let cycle = find_cycle(&merged).unwrap_or_default();
    let Some(group) = groups.iter().find(|group| cycle.contains(&group.members[0])) else {
        return Ok(());
    };
    let cause = format!(
        "members of the group `{}` wait for each other through `after` or `promote`, and would never \
         start: remove that key, since the group already gives their order",
        group.name
    );
    Err(Mistake::at(group.line, cause))
}

fn owners(drafts: &[Draft]) -> Result<Owners> {
    let mut owners = Owners::new();
    for (at, draft) in drafts.iter().enumerate() {
        let pair_line = draft.fields.get("pair").map_or(draft.line, |field| field.node.line);
        let members = draft.entry.pair.iter().flatten().map(|it| (it, Owner::Pair(at), pair_line));
        let own = (&draft.name, Owner::Entry(at), draft.line);
        for (name, owner, line) in [own].into_iter().chain(members) {
            let claim = match owners.insert(name.to_ascii_lowercase(), owner) {
                None => continue,
                Some(Owner::Entry(first)) => format!("the entry on line {}", drafts[first].line),
                Some(Owner::Pair(first)) => format!("in the pair `{}`", drafts[first].name),
            };
            let cause = format!("`{name}` is already {claim}: name each environment once");
            return Err(Mistake::at(line, cause));
        }
    }
    Ok(owners)
}

fn target(field: Field, drafts: &[Draft], owners: &Owners) -> Result<usize> {
    let name = field.text()?;
    let fix = match owners.get(&name.to_ascii_lowercase()) {
        Some(&Owner::Entry(at)) => return Ok(at),
        Some(&Owner::Pair(at)) => format!("name its pair, `{}`", drafts[at].name),
        None => match nearest(name, drafts.iter().map(|draft| &*draft.name)) {
            Some(near) => format!("did you mean `{near}`?"),
            None => "add it under `environments`".into(),
        },
    };
    Err(field.mistake(&format!("names `{name}`, which is not an entry of this manifest: {fix}")))
}

/// A depth-first search with its own stack, since a chain may be thousands of entries long.
fn find_cycle(waits: &[Waits]) -> Option<Vec<usize>> {
    #[derive(Clone, Copy, PartialEq)]
    enum Visit {
        Due,
        Open,
        Done,
    }
    let mut visits = vec![Visit::Due; waits.len()];
    let mut path = Vec::new();
    for start in 0..waits.len() {
        path.push(start);
        while let Some(&at) = path.last() {
            visits[at] = Visit::Open;
            let mut earlier = waits[at].iter().copied();
            match earlier.find(|&next| visits[next] != Visit::Done) {
                Some(next) if visits[next] == Visit::Open => {
                    return Some(path.into_iter().skip_while(|&step| step != next).collect());
                }
                Some(next) => path.push(next),
                None => {
                    visits[at] = Visit::Done;
                    path.pop();
                }
            }
        }
    }
    None
}

fn circular(cycle: &[usize], drafts: &[Draft]) -> Mistake {
    const SHOWN: usize = 8;
    let first = &drafts[cycle[0]];
    let mut steps: Vec<&str> = cycle.iter().take(SHOWN).map(|&at| &*drafts[at].name).collect();
    steps.extend((cycle.len() > SHOWN).then_some("..."));
    steps.push(&first.name);
    let (name, steps) = (&first.name, steps.join(" -> "));
    let cause = format!("`{name}` waits for itself ({steps}): remove a `promote` or an `after`");
    Mistake::at(first.line, cause)
}
