//! The stacks' tags: `--tag` and `--no-tag`.

use std::collections::BTreeMap;

use crate::{
    aws::stack::{Stack, Tags},
    cli::{Out, Stop, args::InstallArgs},
};

/// A function takes 50 tags, and the SAM transform gives it one of its own.
const MOST_TAGS: usize = 49;
const LONGEST_KEY: usize = 128;
const LONGEST_VALUE: usize = 256;
/// The signs that IAM takes in a tag, besides letters and digits.
const SIGNS: &str = " _.:/=+-@";

/// The key and the value in an argument of `--tag`.
pub fn parse(text: &str) -> Result<(String, String), String> {
    let Some((key, value)) = text.split_once('=') else {
        return Err("give it as KEY=VALUE, such as team=shop".into());
    };
    if key.is_empty() || value.is_empty() {
        return Err("give both a key and a value. To remove a tag, pass --no-tag KEY".into());
    }
    if is_reserved(key) {
        return Err("keys that begin with aws: are AWS's own: choose another".into());
    }
    for (part, text, longest) in [("key", key, LONGEST_KEY), ("value", value, LONGEST_VALUE)] {
        if text.chars().count() > longest {
            return Err(format!("its {part} is over {longest} characters: shorten it"));
        }
    }
    if let Some(sign) = text.chars().find(|it| !it.is_alphanumeric() && !SIGNS.contains(*it)) {
        return Err(format!(
            "a tag cannot hold {sign:?}: use letters, digits, spaces and any of{SIGNS}. Repeat \
             the option for another tag"
        ));
    }
    Ok((key.into(), value.into()))
}

fn is_reserved(key: &str) -> bool {
    key.to_lowercase().starts_with("aws:")
}

/// The tags of a stack that a caller may set.
fn of(stack: Option<&Stack>) -> Tags {
    let mut tags = stack.map(|stack| stack.tags.clone()).unwrap_or_default();
    tags.retain(|key, _| !is_reserved(key));
    tags
}

/// The tags that a stack is to have: its own, with what the options set and remove.
pub fn decide(old: Option<&Stack>, args: &InstallArgs) -> Result<Tags, Stop> {
    let mut given = Tags::new();
    for (key, value) in &args.tags {
        if args.no_tags.contains(key) {
            let both = format!("{key} is given to both --tag and --no-tag: leave one out");
            return Err(Stop::usage(both));
        }
        if given.insert(key.clone(), value.clone()).is_some_and(|other| other != *value) {
            return Err(Stop::usage(format!("--tag gives {key} two values: leave one out")));
        }
    }
    let mut tags = of(old);
    tags.retain(|key, _| !args.no_tags.contains(key));
    tags.extend(given);

    let mut spellings = BTreeMap::new();
    for key in tags.keys() {
        if let Some(other) = spellings.insert(key.to_lowercase(), key) {
            return Err(Stop::usage(format!(
                "IAM takes the tags {other} and {key} for the same one: leave one out, or remove \
                 it with --no-tag"
            )));
        }
    }
    if tags.len() > MOST_TAGS {
        return Err(Stop::usage(format!(
            "the stack would have {} tags, and has room for {MOST_TAGS}: give fewer, or remove \
             some with --no-tag",
            tags.len()
        )));
    }
    Ok(tags)
}

/// Warns of each `--no-tag` that removes nothing. It is no error, since an interrupted run is
/// finished by running it again.
pub fn warn_of_unknown(out: &Out, old: Option<&Stack>, args: &InstallArgs) {
    let tags = of(old);
    for key in args.no_tags.iter().filter(|key| !tags.contains_key(*key)) {
        out.progress(format!("warning: the stack has no tag {key}"));
    }
}

/// Shows how a stack's tags would change.
pub fn show(out: &Out, old: Option<&Stack>, new: &Tags) {
    let old = of(old);
    for (key, value) in new.iter().filter(|(key, value)| old.get(*key) != Some(value)) {
        out.line(format!("  set the tag {key} to {value:?}"));
    }
    for key in old.keys().filter(|key| !new.contains_key(*key)) {
        out.line(format!("  remove the tag {key}"));
    }
}
