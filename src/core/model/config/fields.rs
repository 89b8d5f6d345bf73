//! A mapping with a fixed set of keys, and the simple values that those take.

use std::{fmt::Display, ops::RangeInclusive, str::FromStr};

use jiff::SignedDuration;

use super::error::{Mistake, Result, nearest, word_or};
use super::{Node, Pair};

pub(super) struct Fields<'a>(&'a [Pair]);

/// A value, with the key that errors call it by.
#[derive(Clone, Copy)]
pub(super) struct Field<'a> {
    pub key: &'static str,
    pub node: &'a Node,
}

impl<'a> Fields<'a> {
    /// Reads a mapping that may hold only `keys`. `place` names it in errors.
    pub fn new(node: &'a Node, place: &str, keys: &[&str]) -> Result<Self> {
        Self::checked(node, place, keys, |_| false)
    }

    /// Reads the top of a file, which may also hold anchors, and name a schema for editors.
    pub fn top(node: &'a Node, place: &str, keys: &[&str]) -> Result<Self> {
        Self::checked(node, place, keys, |key| key.starts_with("x-") || key == "$schema")
    }

    fn checked(node: &'a Node, place: &str, keys: &[&str], free: fn(&str) -> bool) -> Result<Self> {
        let pairs = node.pairs().ok_or_else(|| {
            let keys = keys.join(", ");
            node.mistake(format!("{place} must be `key: value` lines, with keys from: {keys}"))
        })?;
        match pairs.iter().find(|pair| !keys.contains(&&*pair.key) && !free(&pair.key)) {
            Some(pair) => Err(unknown(pair, place, keys)),
            None => Ok(Self(pairs)),
        }
    }

    /// The key's value, even if that is null.
    pub fn written(&self, key: &'static str) -> Option<Field<'a>> {
        self.0.iter().find(|pair| *pair.key == *key).map(|pair| Field { key, node: &pair.value })
    }

    /// The key's value. Null counts as absent, so a mapping can cancel a key that it merged in.
    pub fn get(&self, key: &'static str) -> Option<Field<'a>> {
        self.written(key).filter(|field| !field.node.is_null())
    }

    pub fn read<T>(
        &self,
        key: &'static str,
        read: impl FnOnce(Field<'a>) -> Result<T>,
    ) -> Result<Option<T>> {
        self.get(key).map(read).transpose()
    }

    pub fn flag(&self, key: &'static str) -> Result<Option<bool>> {
        let truth = |text: &str| match text.to_ascii_lowercase().as_str() {
            "true" | "yes" | "on" => Some(true),
            "false" | "no" | "off" => Some(false),
            _ => None,
        };
        self.read(key, |field| field.parse("true or false", truth))
    }

    /// Whichever of some keys that exclude each other is there.
    pub fn one_of(&self, keys: &[&'static str]) -> Result<Option<Field<'a>>> {
        let mut found = keys.iter().filter_map(|key| self.get(key));
        match (found.next(), found.next()) {
            (Some(first), Some(second)) => {
                Err(second.mistake(&format!("cannot be used with `{}`: keep one", first.key)))
            }
            (first, _) => Ok(first),
        }
    }
}

fn unknown(pair: &Pair, place: &str, keys: &[&str]) -> Mistake {
    let key = word_or(&pair.key, "on this line");
    let fix = match nearest(&pair.key, keys.iter().copied()) {
        _ if has_odd_space(&pair.key) => ODD_SPACE.into(),
        Some(near) => format!("did you mean `{near}`?"),
        None => format!("check its indentation, or use one of: {}", keys.join(", ")),
    };
    Mistake::at(pair.line, format!("unknown key {key} in {place}: {fix}"))
}

pub(super) const ODD_SPACE: &str = "it holds a no-break or invisible space, so type it again";

/// Whether the key holds a space that looks like indentation or nothing, as pasted text may.
pub(super) fn has_odd_space(key: &str) -> bool {
    key.contains(|c: char| {
        (c.is_whitespace() && !c.is_ascii())
            || matches!(c, '\u{200b}'..='\u{200f}' | '\u{2060}' | '\u{feff}')
    })
}

impl<'a> Field<'a> {
    /// A mistake in this value. `complaint` is the rest of a sentence that starts with the key.
    pub fn mistake(self, complaint: &str) -> Mistake {
        self.node.mistake(format!("`{}` {complaint}", self.key))
    }

    pub fn parse<T>(self, expected: &str, parse: impl FnOnce(&'a str) -> Option<T>) -> Result<T> {
        self.node.text().and_then(parse).ok_or_else(|| self.mistake(&format!("must be {expected}")))
    }

    pub fn text(self) -> Result<&'a str> {
        self.parse("text: quote it if it holds brackets or a colon", Some)
    }

    pub fn number<T: FromStr + Display + PartialOrd>(self, range: RangeInclusive<T>) -> Result<T> {
        let expected = format!("a whole number from {} to {}", range.start(), range.end());
        self.parse(&expected, |text| text.parse().ok().filter(|number| range.contains(number)))
    }

    pub fn duration(self) -> Result<SignedDuration> {
        self.parse("a duration such as 90s, 30m, 1h30m or 2d, of at most a year", super::duration)
    }

    /// One of some words, in any letter case.
    pub fn choice<T: Copy>(self, choices: &[(&str, T)]) -> Result<T> {
        let words: Vec<_> = choices.iter().map(|(word, _)| *word).collect();
        self.parse(&format!("one of: {}", words.join(", ")), |text| {
            let found = choices.iter().find(|(word, _)| word.eq_ignore_ascii_case(text));
            found.map(|(_, choice)| *choice)
        })
    }

    /// Reads a list, or a single value as a list of one.
    pub fn list<T>(self, mut read: impl FnMut(Self) -> Result<T>) -> Result<Vec<T>> {
        self.node.items().iter().map(|node| read(Self { node, ..self })).collect()
    }

    pub fn fields(self, keys: &[&str]) -> Result<Fields<'a>> {
        Fields::new(self.node, &format!("`{}`", self.key), keys)
    }
}
