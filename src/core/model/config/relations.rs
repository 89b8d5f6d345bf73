//! The rules between entries: each name is claimed once, and nothing waits for itself.

use std::collections::{BTreeMap, HashMap};

use super::{Field, Mistake, Result, entry::Draft, error::nearest};
use crate::model::{Entry, EnvName, Source};

/// What has claimed a name, by the entry's position.
#[derive(Clone, Copy)]
enum Owner {
    Entry(usize),
    Pair(usize),
}

/// Each name's owner. Names are in lower case, as Beanstalk's are unique without regard to case.
type Owners = HashMap<String, Owner>;

/// The entries that one waits for.
struct Waits {
    promote: Vec<usize>,
    after: Option<usize>,
}

/// Checks the entries together, and spells each mention of an entry as that entry does.
pub(super) fn link(drafts: Vec<Draft>) -> Result<BTreeMap<EnvName, Entry>> {
    let owners = owners(&drafts)?;
    let waits = |draft: &Draft| {
        let find = |field| target(field, &drafts, &owners);
        let promote = draft.fields.read("promote", |field| {
            let sources = field.list(find)?;
            match (1..sources.len()).any(|at| sources[..at].contains(&sources[at])) {
                true => Err(field.mistake("names an entry twice: name each once")),
                false => Ok(sources),
            }
        })?;
        Ok(Waits { promote: promote.unwrap_or_default(), after: draft.fields.read("after", find)? })
    };
    let waits: Vec<_> = drafts.iter().map(waits).collect::<Result<_>>()?;
    if let Some(cycle) = find_cycle(&waits) {
        return Err(circular(&cycle, &drafts));
    }
    let names: Vec<_> = drafts.iter().map(|draft| draft.name.clone()).collect();
    let linked = drafts.into_iter().zip(waits).map(|(Draft { name, mut entry, .. }, waits)| {
        if let Source::Promote(sources) = &mut entry.source {
            *sources = waits.promote.iter().map(|source| names[*source].clone()).collect();
        }
        entry.after = waits.after.iter().chain(&waits.promote).next().map(|at| names[*at].clone());
        (name, entry)
    });
    Ok(linked.collect())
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
            let mut earlier = waits[at].promote.iter().copied().chain(waits[at].after);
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
