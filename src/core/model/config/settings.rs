//! Option settings, as a mapping of namespaces or as a list. No error here repeats a key.

use std::collections::BTreeMap;

use super::fields::{ODD_SPACE, has_odd_space};
use super::{Field, Fields, Kind, Mistake, Node, Pair, Result};
use crate::model::{Layer, OptionKey, VARIABLES, Value, options::Size};

pub(super) const ITEM_KEYS: &[&str] = &[
    "namespace",
    "option_name",
    "value",
    "resource_name",
    "Namespace",
    "OptionName",
    "Value",
    "ResourceName",
];

/// The longest name. Every option keeps a copy of its namespace and resource name.
const MAX_NAME_BYTES: usize = 256;

pub(super) fn read(field: Field) -> Result<Layer> {
    let mut settings = Settings::default();
    match &field.node.kind {
        Kind::Map(blocks) => blocks.iter().try_for_each(|block| settings.block(block))?,
        Kind::List(items) => items.iter().try_for_each(|item| settings.item(item))?,
        _ => return Err(field.mistake("must map namespaces to options, or be a list of options")),
    }
    Ok(settings.0.into_iter().map(|(key, setting)| (key, setting.value)).collect())
}

#[derive(Default)]
struct Settings<'a>(BTreeMap<OptionKey, Setting<'a>>, Size);

struct Setting<'a> {
    line: usize,
    resource: Option<&'a str>,
    value: Option<Value>,
}

impl<'a> Settings<'a> {
    fn block(&mut self, block: &'a Pair) -> Result<()> {
        let (resource, namespace) = split(&block.key);
        check_scope(resource, namespace, block.line)?;
        let cause = "a namespace holds `Name: value` lines, with a space after the colon";
        let options = block.value.pairs().ok_or_else(|| block.value.mistake(cause))?;
        options.iter().try_for_each(|option| {
            let setting = Setting { line: option.line, resource, value: value(&option.value)? };
            self.add(namespace, &option.key, setting)
        })
    }

    fn item(&mut self, item: &'a Node) -> Result<()> {
        let fields = Fields::new(item, "a listed option", ITEM_KEYS)?;
        let text = |keys: [&'static str; 2]| fields.one_of(&keys)?.map(Field::text).transpose();
        let name = text(["option_name", "OptionName"])?
            .ok_or_else(|| item.mistake("a listed option needs `option_name` or `OptionName`"))?;
        let lacks = |key| fields.written(key).is_none();
        let (prefix, namespace) = match text(["namespace", "Namespace"])? {
            Some(namespace) => split(namespace),
            // Only .ebextensions has a default, and only for a namespace that is left out.
            None if lacks("namespace") && lacks("Namespace") && lacks("OptionName") => {
                (None, VARIABLES)
            }
            None => return Err(item.mistake("this option needs its namespace")),
        };
        let named = text(["resource_name", "ResourceName"])?.filter(|name| !name.is_empty());
        if named.zip(prefix).is_some_and(|(named, prefix)| named != prefix) {
            return Err(item.mistake("the namespace names another resource: keep one of the two"));
        }
        let resource = named.or(prefix);
        check_scope(resource, namespace, item.line)?;
        let value = fields.one_of(&["value", "Value"])?.map_or(Ok(None), |it| value(it.node))?;
        self.add(namespace, name, Setting { line: item.line, resource, value })
    }

    fn add(&mut self, namespace: &str, name: &str, new: Setting<'a>) -> Result<()> {
        check_name(name, new.line)?;
        let key = OptionKey::new(namespace, new.resource, name);
        if let Some(old) = self.0.get(&key) {
            // A saved configuration can list an option under two resources, and set it in one.
            let elsewhere = old.resource != new.resource;
            if old.value == new.value || (elsewhere && new.value.is_none()) {
                return Ok(());
            }
            if !elsewhere || old.value.is_some() {
                let first = old.line;
                let cause = format!("this option has another value on line {first}: keep one");
                return Err(Mistake::at(new.line, cause));
            }
        }
        self.1.add(&key, new.value.as_ref()).map_err(|cause| Mistake::at(new.line, cause))?;
        self.0.insert(key, new);
        Ok(())
    }
}

/// Splits `[resource.]namespace`. Both may hold dots, but a namespace has none before its first colon.
fn split(key: &str) -> (Option<&str>, &str) {
    if key.starts_with("aws:") {
        return (None, key);
    }
    let dot = key.find(".aws:").or_else(|| key.split_once(':')?.0.rfind('.'));
    dot.map_or((None, key), |dot| (Some(&key[..dot]), &key[dot + 1..]))
}

fn check_scope(resource: Option<&str>, namespace: &str, line: usize) -> Result<()> {
    let is_odd = |c: char| matches!(c, '=' | '@') || c.is_whitespace() || c.is_control();
    let cause = if has_odd_space(namespace) {
        format!("this is not a namespace: {ODD_SPACE}")
    } else if !namespace.contains(':') || namespace.contains(is_odd) || !fits(namespace) {
        format!(
            "expected a namespace such as aws:autoscaling:asg, with its options indented below it; \
             variables go under {VARIABLES}"
        )
    } else if resource.is_some_and(|name| !fits(name) || name.contains(char::is_control)) {
        format!("a resource name must be one line of 1 to {MAX_NAME_BYTES} characters")
    } else {
        return Ok(());
    };
    Err(Mistake::at(line, cause))
}

/// Refuses a name that may have swallowed its value, since names are printed and logged.
fn check_name(name: &str, line: usize) -> Result<()> {
    let cause = if has_odd_space(name) {
        format!("this is not an option's name: {ODD_SPACE}")
    } else if name.contains('=') || name.contains("://") {
        "an option's name has run into its value: write `Name: value`".into()
    } else if name.starts_with("aws:") {
        "a namespace is inside another: indent it less".into()
    } else if !fits(name) || name.contains(char::is_control) {
        format!("an option's name must be one line of 1 to {MAX_NAME_BYTES} characters")
    } else {
        return Ok(());
    };
    Err(Mistake::at(line, cause))
}

fn fits(name: &str) -> bool {
    (1..=MAX_NAME_BYTES).contains(&name.len())
}

fn value(node: &Node) -> Result<Option<Value>> {
    refuse_functions(node)?;
    let text = match &node.kind {
        Kind::Omitted | Kind::Null => return Ok(None),
        Kind::Plain(text) | Kind::Quoted(text) => text.to_string(),
        Kind::List(items) => {
            let cause = "a list as a value holds only text: to send JSON, put it in quotes";
            let texts = items.iter().map(|item| item.text().ok_or_else(|| item.mistake(cause)));
            texts.collect::<Result<Vec<_>>>()?.join(",")
        }
        Kind::Map(_) => json(node),
    };
    Ok(Some(Value::new(text)))
}

fn refuse_functions(node: &Node) -> Result<()> {
    match &node.kind {
        Kind::Map(pairs) => match &**pairs {
            [only] if &*only.key == "Ref" || only.key.starts_with("Fn::") => Err(Mistake::at(
                only.line,
                "CloudFormation functions such as `Ref` work only in .ebextensions: \
                 write the value itself",
            )),
            pairs => pairs.iter().try_for_each(|pair| refuse_functions(&pair.value)),
        },
        Kind::List(items) => items.iter().try_for_each(refuse_functions),
        _ => Ok(()),
    }
}

/// The node as JSON. Unlike `serde_json::Value`, this keeps the keys' order and numbers' spelling.
fn json(node: &Node) -> String {
    let quote = |text: &str| serde_json::Value::from(text).to_string();
    match &node.kind {
        Kind::Omitted | Kind::Null => "null".into(),
        Kind::Plain(text) if text.parse::<serde_json::Number>().is_ok() => text.to_string(),
        Kind::Plain(text) if ["true", "false"].iter().any(|it| text.eq_ignore_ascii_case(it)) => {
            text.to_ascii_lowercase()
        }
        Kind::Plain(text) | Kind::Quoted(text) => quote(text),
        Kind::List(items) => format!("[{}]", items.iter().map(json).collect::<Vec<_>>().join(",")),
        Kind::Map(pairs) => {
            let member = |pair: &Pair| format!("{}:{}", quote(&pair.key), json(&pair.value));
            format!("{{{}}}", pairs.iter().map(member).collect::<Vec<_>>().join(","))
        }
    }
}
