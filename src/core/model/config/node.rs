//! A YAML document with its line numbers, and its scalars as they were typed.

use std::rc::Rc;

use super::Mistake;

/// A value and its line. It is cheap to clone: an alias shares its anchor's content.
#[derive(Clone)]
pub(super) struct Node {
    pub line: usize,
    pub kind: Kind,
}

#[derive(Clone)]
pub(super) enum Kind {
    /// Nothing was written.
    Omitted,
    Null,
    /// Unquoted, so in JSON it may be a number or a boolean.
    Plain(Rc<str>),
    Quoted(Rc<str>),
    List(Rc<[Node]>),
    Map(Rc<[Pair]>),
}

#[derive(Clone)]
pub(super) struct Pair {
    pub key: Rc<str>,
    /// The key's line.
    pub line: usize,
    pub value: Node,
}

impl Node {
    pub fn is_null(&self) -> bool {
        matches!(self.kind, Kind::Omitted | Kind::Null)
    }

    pub fn text(&self) -> Option<&str> {
        match &self.kind {
            Kind::Plain(text) | Kind::Quoted(text) => Some(text),
            _ => None,
        }
    }

    /// A mapping's pairs. A block whose lines are all commented out has none.
    pub fn pairs(&self) -> Option<&[Pair]> {
        match &self.kind {
            Kind::Map(pairs) => Some(pairs),
            Kind::Omitted | Kind::Null => Some(&[]),
            _ => None,
        }
    }

    /// A list's items. Anything else is a list of one.
    pub fn items(&self) -> &[Node] {
        match &self.kind {
            Kind::List(items) => items,
            _ => std::slice::from_ref(self),
        }
    }

    pub fn mistake(&self, cause: impl Into<String>) -> Mistake {
        Mistake::at(self.line, cause)
    }
}
