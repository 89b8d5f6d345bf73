//! What the statements of a policy say about one request.

use serde_json::Value;

use crate::yaml;

pub struct Question<'a> {
    /// The principal is the ARN of a role or a user.
    pub principal: &'a str,
    pub account: &'a str,
    pub action: &'a str,
    pub resource: &'a str,
}

/// An effect overrides those before it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Effect {
    None,
    /// An Allow names the principal's account, which leaves it to the principal's own policies.
    Delegate,
    Allow,
    Deny,
}

pub fn effect(statements: &[Value], question: &Question) -> Effect {
    statements.iter().map(|statement| effect_of(statement, question)).max().unwrap_or(Effect::None)
}

fn effect_of(statement: &Value, question: &Question) -> Effect {
    let covers = |part: &str, text: &str| match statement.get(format!("Not{part}")) {
        Some(excepted) => !any_matches(excepted, text),
        None => any_matches(&statement[part], text),
    };
    let denies = statement["Effect"] == "Deny";
    // A condition that is not modelled counts against the caller.
    let applies = covers("Action", question.action)
        && covers("Resource", question.resource)
        && holds(&statement["Condition"], question).unwrap_or(denies);
    match reach(&statement["Principal"], question) {
        _ if !applies => Effect::None,
        Effect::Allow | Effect::Delegate if denies => Effect::Deny,
        reach => reach,
    }
}

/// Says what an Allow for these principals does for the caller. A role's own policy names none.
fn reach(principals: &Value, question: &Question) -> Effect {
    if principals.is_null() || principals == "*" {
        return Effect::Allow;
    }
    let root = format!(":iam::{}:root", question.account);
    let named = one_or_more(&principals["AWS"]).iter().filter_map(Value::as_str).map(|name| {
        if name == "*" || name == question.principal {
            Effect::Allow
        } else if name == question.account || name.ends_with(&root) {
            Effect::Delegate
        } else {
            Effect::None
        }
    });
    named.max().unwrap_or(Effect::None)
}

/// Evaluates a condition, unless it has an operator or a key that is not modelled.
fn holds(condition: &Value, question: &Question) -> Option<bool> {
    let mut all_hold = true;
    for (operator, keys) in yaml::entries(condition) {
        for (key, wanted) in yaml::entries(keys) {
            let value = match key.as_str() {
                "aws:PrincipalArn" => question.principal,
                "aws:PrincipalAccount" => question.account,
                "aws:SecureTransport" => "true",
                _ => return None,
            };
            all_hold &= match operator.as_str() {
                "ArnEquals" | "ArnLike" | "StringLike" => any_matches(wanted, value),
                "Bool" | "StringEquals" => {
                    one_or_more(wanted).iter().any(|it| yaml::text(it) == value)
                }
                _ => return None,
            };
        }
    }
    Some(all_hold)
}

fn any_matches(patterns: &Value, text: &str) -> bool {
    let mut patterns = one_or_more(patterns).iter().filter_map(Value::as_str);
    patterns.any(|pattern| matches(pattern.as_bytes(), text.as_bytes()))
}

fn matches(pattern: &[u8], text: &[u8]) -> bool {
    match (pattern, text) {
        ([], _) => text.is_empty(),
        ([b'*', rest @ ..], _) => (0..=text.len()).any(|at| matches(rest, &text[at..])),
        ([wanted, rest @ ..], [next, tail @ ..]) => {
            [b'?', *next].contains(wanted) && matches(rest, tail)
        }
        (_, []) => false,
    }
}

pub fn one_or_more(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}
