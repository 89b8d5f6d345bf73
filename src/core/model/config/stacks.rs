//! The manifest's `stacks`, and the sources of promotions that are in them.

use std::collections::BTreeMap;

use super::{
    Field, Fields, Mistake, Pair, Result,
    error::{nearest, word_or},
    is_short_name,
};
use crate::model::{EnvName, OtherStack};

pub(super) const KEYS: &[&str] = &["bucket", "account", "region"];
const MAX_STACKS: usize = 10;

pub(super) type Stacks = BTreeMap<String, OtherStack>;

pub(super) fn read(field: Field) -> Result<Stacks> {
    let form = "must map names to stacks, as in `staging: {bucket: B, account: A, region: R}`";
    let pairs = field.node.pairs().ok_or_else(|| field.mistake(form))?;
    if pairs.len() > MAX_STACKS {
        return Err(field.mistake(&format!("takes at most {MAX_STACKS}: promote through a chain")));
    }
    pairs.iter().map(|pair| Ok((pair.key.to_string(), stack(pair)?))).collect()
}

fn stack(pair: &Pair) -> Result<OtherStack> {
    if !is_short_name(&pair.key) {
        let cause = "a stack's name must be 1 to 40 letters, digits, `-` and `_`";
        return Err(Mistake::at(pair.line, cause));
    }
    let place = format!("the stack `{}`", pair.key);
    let fields = Fields::new(&pair.value, &place, KEYS)?;
    let required = |key, expected, is_valid: fn(&str) -> bool| {
        let lacking = || Mistake::at(pair.line, format!("{place} needs `{key}`: {expected}"));
        let field = fields.get(key).ok_or_else(lacking)?;
        field.parse(expected, |text| is_valid(text).then(|| text.to_owned()))
    };
    Ok(OtherStack {
        bucket: required(
            "bucket",
            "the name in that stack's output Bucket, and no ARN",
            OtherStack::is_bucket,
        )?,
        account: required(
            "account",
            "that stack's account: 12 digits, with no hyphens",
            OtherStack::is_account,
        )?,
        region: required(
            "region",
            "that stack's region, such as eu-west-1",
            OtherStack::is_region,
        )?,
    })
}

/// A source of the form `STACK/ENTRY`, or `None` if the text has no slash.
pub(super) fn source(field: Field, stacks: &Stacks) -> Result<Option<EnvName>> {
    let Some((stack, entry)) = field.node.text().and_then(|text| text.split_once('/')) else {
        return Ok(None);
    };
    if !stacks.contains_key(stack) {
        let fix = match nearest(stack, stacks.keys().map(String::as_str)) {
            Some(near) => format!("did you mean `{near}`?"),
            None => "add it there, with its bucket, account and region".into(),
        };
        let stack = word_or(stack, "a stack");
        return Err(field.mistake(&format!("names {stack}, which is not under `stacks`: {fix}")));
    }
    if entry.parse::<EnvName>().is_err() {
        return Err(field.mistake("must be STACK/ENTRY, with an entry of that stack's manifest"));
    }
    Ok(Some(EnvName::known(format!("{stack}/{entry}"))))
}
