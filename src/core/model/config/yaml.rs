//! Builds the tree from the parser's events, within limits on depth and size.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use granit_parser::{Event, Parser, Span, StrInput, StructureStyle, Tag};

use super::{Kind, Mistake, Node, Pair, Result, syntax, text};

const MAX_DEPTH: usize = 32;
/// Roughly the bytes that the document would take with every alias written out.
pub(super) const MAX_EXPANDED: usize = 12 << 20;
const NODE_BYTES: usize = 32;

pub(super) fn parse(bytes: &[u8]) -> Result<Node> {
    let source = text::decode(bytes)?;
    let options = granit_parser::options! { emit_comments: false };
    let mut builder = Builder {
        source: &source,
        parser: Parser::new_from_str_with_options(&source.text, options),
        anchors: HashMap::new(),
        expanded: 0,
        in_brackets: false,
    };
    let mut root = None;
    loop {
        let (event, span) = builder.next()?;
        if matches!(event, Event::StreamEnd { .. }) {
            break;
        }
        if !event.is_node() {
            continue;
        }
        let node = builder.node(event, span, 0)?.node;
        if !node.is_null() && root.replace(node).is_some() {
            let cause = "a second document starts here: remove the `---` above it";
            return Err(Mistake::at(span.start.line(), cause));
        }
    }
    // An empty file is more often a failed upload than a request to remove every setting.
    root.ok_or_else(|| Mistake::whole_file("the file is empty: write `{}` if that is meant"))
}

struct Builder<'a> {
    source: &'a text::Decoded<'a>,
    parser: Parser<'a, StrInput<'a>>,
    /// Each finished anchor, with what it added to `expanded`.
    anchors: HashMap<usize, (Built, usize)>,
    expanded: usize,
    /// Whether the innermost open collection is between brackets.
    in_brackets: bool,
}

#[derive(Clone)]
struct Built {
    node: Node,
    height: usize,
}

impl<'a> Builder<'a> {
    fn next(&mut self) -> Result<(Event<'a>, Span)> {
        let event = self.parser.next().ok_or_else(|| Mistake::whole_file("the file ends early"))?;
        event.map_err(|error| syntax::explain(&error, &self.source.text))
    }

    fn node(&mut self, event: Event<'a>, span: Span, depth: usize) -> Result<Built> {
        let line = span.start.line();
        if depth > MAX_DEPTH {
            return Err(Mistake::at(line, syntax::TOO_DEEP));
        }
        if let Some(id) = event.alias_id() {
            return self.alias(id, line, depth);
        }
        if event.tag().is_some_and(|tag| !is_known(tag)) {
            let cause = "tags and CloudFormation functions such as `!Ref` are not supported: \
                         write the value itself, in quotes if it starts with `!`";
            return Err(Mistake::at(line, cause));
        }
        let before = self.expanded;
        self.spend(NODE_BYTES, line)?;
        let outer = self.in_brackets;
        if let Event::SequenceStart { style, .. } | Event::MappingStart { style, .. } = &event {
            self.in_brackets = outer || matches!(style, StructureStyle::Flow);
        }
        let (kind, height) = match &event {
            Event::SequenceStart { .. } => self.list(depth + 1)?,
            Event::MappingStart { .. } => self.map(depth + 1)?,
            _ => (self.scalar(&event, line)?, 0),
        };
        self.in_brackets = outer;
        let built = Built { node: Node { line, kind }, height };
        if let Some(id) = event.anchor_id() {
            self.anchors.insert(id, (built.clone(), self.expanded - before));
        }
        Ok(built)
    }

    fn alias(&mut self, id: usize, line: usize, depth: usize) -> Result<Built> {
        let Some((mut built, size)) = self.anchors.get(&id).cloned() else {
            return Err(Mistake::at(line, "an alias is inside its own anchor: move it out"));
        };
        if depth + built.height > MAX_DEPTH {
            return Err(Mistake::at(line, syntax::TOO_DEEP));
        }
        self.spend(size, line)?;
        built.node.line = line;
        Ok(built)
    }

    fn spend(&mut self, size: usize, line: usize) -> Result<()> {
        self.expanded += size;
        if self.expanded > MAX_EXPANDED {
            let cause = "the file is too large with its aliases written out: use fewer of them";
            return Err(Mistake::at(line, cause));
        }
        Ok(())
    }

    fn scalar(&mut self, event: &Event<'a>, line: usize) -> Result<Kind> {
        let fail = |cause| Err(Mistake::at(line, cause));
        let Some((text, style)) = event.scalar() else { return fail("a value is missing") };
        self.spend(text.len(), line)?;
        if self.source.lossy && text.contains(char::REPLACEMENT_CHARACTER) {
            return fail("the text is neither UTF-8 nor UTF-16: save the file as UTF-8");
        }
        if !text.chars().all(text::fits_xml) {
            return fail(
                "an escape gives a control character, which Beanstalk cannot take: \
                 remove it, or use single quotes to keep a backslash",
            );
        }
        if style.is_omitted() && event.anchor_id().is_some() {
            return fail("an anchor has no value: quote a value that starts with `&`");
        }
        if self.in_brackets && style.is_plain() && syntax::holds_comment(text) {
            return fail(syntax::COMMENT);
        }
        let tag = event.tag().and_then(Tag::core_suffix);
        let text = if style.is_omitted() { "" } else { text };
        Ok(match text {
            _ if tag == Some("null") => Kind::Null,
            _ if tag == Some("str") || !style.is_plain() => Kind::Quoted(text.into()),
            "" => Kind::Omitted,
            "~" | "null" | "Null" | "NULL" => Kind::Null,
            _ => Kind::Plain(text.into()),
        })
    }

    fn list(&mut self, depth: usize) -> Result<(Kind, usize)> {
        let (mut items, mut height) = (Vec::new(), 0);
        loop {
            let (event, span) = self.next()?;
            if matches!(event, Event::SequenceEnd { .. }) {
                return Ok((Kind::List(items.into()), height));
            }
            let item = self.node(event, span, depth)?;
            height = height.max(item.height + 1);
            items.push(item.node);
        }
    }

    fn map(&mut self, depth: usize) -> Result<(Kind, usize)> {
        let (mut pairs, mut merged, mut height) = (Vec::new(), None, 0);
        let mut lines = HashMap::new();
        loop {
            let (event, key_span) = self.next()?;
            if matches!(event, Event::MappingEnd { .. }) {
                break;
            }
            let line = key_span.start.line();
            let is_merge = event.scalar().is_some_and(|(key, how)| key == "<<" && how.is_plain());
            let key = self.key(event, key_span, depth)?;
            if let Some(first) = lines.insert(key.clone(), line) {
                let cause = format!("this key is already on line {first}: keep one of the two");
                return Err(Mistake::at(line, cause));
            }
            let (event, span) = self.next()?;
            let omitted = event.scalar().is_some_and(|(_, how)| how.is_omitted());
            // YAML reads `{Subnets: a,b}` as the value `a` and a second key, `b`.
            if omitted && self.in_brackets && !self.colon_follows(key_span) {
                let cause = "a key between braces has no value: \
                             put a space after each colon, and quote a value that holds a comma";
                return Err(Mistake::at(line, cause));
            }
            let Built { node: mut value, height: below } = self.node(event, span, depth)?;
            height = height.max(below + 1);
            if omitted {
                value.line = line;
            }
            match is_merge {
                true => merged = Some(value),
                false => pairs.push(Pair { key, line, value }),
            }
        }
        if let Some(sources) = merged {
            merge(&mut pairs, &sources)?;
        }
        Ok((Kind::Map(pairs.into()), height))
    }

    fn key(&mut self, event: Event<'a>, span: Span, depth: usize) -> Result<Rc<str>> {
        let typed = event.scalar().filter(|(_, how)| !how.is_omitted()).map(|(key, _)| key.into());
        let node = self.node(event, span, depth)?.node;
        let cause = "a key must be text: quote a value that starts with `{`, `[` or `:`";
        typed.or_else(|| node.text().map(Rc::from)).ok_or_else(|| node.mistake(cause))
    }

    fn colon_follows(&self, key: Span) -> bool {
        let rest = key.end.byte_offset().and_then(|end| self.source.text.get(end..));
        rest.is_some_and(|rest| rest.trim_start().starts_with(':'))
    }
}

/// Applies `<<`. A mapping's own keys win over merged ones, and an earlier source over a later one.
fn merge(pairs: &mut Vec<Pair>, sources: &Node) -> Result<()> {
    let mut taken: HashSet<_> = pairs.iter().map(|pair| pair.key.clone()).collect();
    for source in sources.items() {
        let Kind::Map(inherited) = &source.kind else {
            return Err(source.mistake("`<<` takes a mapping or a list of them, as in `<<: *base`"));
        };
        pairs.extend(inherited.iter().filter(|pair| taken.insert(pair.key.clone())).cloned());
    }
    Ok(())
}

fn is_known(tag: &Tag) -> bool {
    matches!(tag.core_suffix(), Some("str" | "int" | "float" | "bool" | "null" | "seq" | "map"))
}
