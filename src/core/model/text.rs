//! Other people's text, made safe to pass on.

use std::ops::Range;

use super::Value;

const HIDDEN: &str = "***";

/// Something Beanstalk said. It may quote a setting's value, so it is only read scrubbed.
#[derive(Clone, Debug)]
pub struct Message(Value);

impl Message {
    pub fn new(text: impl Into<String>) -> Self {
        Self(Value::new(text))
    }

    /// The message without `values`, without anything in quotes that can be a value, and without
    /// the output of commands that ran on an instance. The `plain` names are no secret, and stay.
    pub fn scrubbed<'a>(
        &self,
        plain: &[&str],
        values: impl IntoIterator<Item = &'a Value>,
    ) -> String {
        let text = self.0.expose();
        let secrets = values
            .into_iter()
            .flat_map(|value| [value.expose()].into_iter().chain(value.expose().split([',', '\n'])))
            .map(str::trim)
            // Hiding every "1" or "true" would garble the message and protect nothing.
            .filter(|secret| secret.len() > 3 && !matches!(*secret, "true" | "false"));
        // Marked in place, since replacing one value could break up another that overlaps it.
        let (mut names, mut secret) = (option_names(text), vec![false; text.len()]);
        let found = plain.iter().flat_map(|name| text.match_indices(name));
        names.extend(found.map(|(at, name)| at..at + name.len()));
        for (at, found) in secrets.flat_map(|secret| text.match_indices(secret)) {
            let end = at + found.len();
            if !names.iter().any(|name| name.start <= at && end <= name.end) {
                secret[at..end].fill(true);
            }
        }
        let mut out = String::new();
        for (at, c) in text[..text.find("Output:").unwrap_or(text.len())].char_indices() {
            if !secret[at] {
                out.push(c);
            } else if at == 0 || !secret[at - 1] {
                out.push_str(HIDDEN);
            }
        }
        shorten(&printable(hide_quoted(&out, plain).trim()), 500)
    }
}

/// Where a message names an option. Values such as `Time` and `application` are parts of names.
fn option_names(text: &str) -> Vec<Range<usize>> {
    let name = |(at, lead): (usize, &str)| {
        let start = at + lead.len();
        Some(at..start + text[start..].find('\'')?)
    };
    let leads = ["(Namespace: '", "OptionName: '"].into_iter();
    leads.flat_map(|lead| text.match_indices(lead)).filter_map(name).collect()
}

/// Whether quoted text is one of AWS's own identifiers or states, or a file or tool that its
/// platforms name, or a list of them.
fn is_identifier(text: &str) -> bool {
    const PLATFORMS: &str = "eb-engine.log eb-hooks.log cfn-init.log eb-activity.log Procfile \
        Buildfile Dockerfile Dockerrun.aws.json docker-compose.yml package.json requirements.txt \
        Pipfile Gemfile composer.json go.mod runtimeconfig.json .ebextensions .platform npm pip \
        pipenv yarn composer bundler";
    text.split(',').map(str::trim).all(|word| {
        let is_hex = |id: &str| id.len() >= 8 && id.chars().all(|c| c.is_ascii_hexdigit());
        let is_state =
            ["_FAILED", "_COMPLETE", "_IN_PROGRESS"].iter().any(|end| word.ends_with(end));
        word.strip_prefix("i-").is_some_and(is_hex)
            || PLATFORMS.split(' ').any(|name| name == word)
            || (word.starts_with("awseb-e-") && !word.contains(' '))
            || (is_state && word.chars().all(|c| c.is_ascii_uppercase() || c == '_'))
    })
}

fn hide_quoted(mut rest: &str, plain: &[&str]) -> String {
    const LEADS: &str = "Namespace: |OptionName: |perform the |Parameter |named |Name = |\
                         pplication version |Expected version |nvironments ";
    let mut out = String::new();
    while let Some(at) = rest.find(['\'', '"']) {
        let (before, quote, after) = (&rest[..at], &rest[at..=at], &rest[at + 1..]);
        out.push_str(before);
        out.push_str(quote);
        rest = after;
        if before.ends_with(char::is_alphanumeric) {
            continue;
        }
        let inner = after.find(quote).map(|end| &after[..end]);
        let is_name = LEADS.split('|').any(|lead| before.ends_with(lead))
            || inner.is_some_and(|inner| is_identifier(inner) || plain.contains(&inner));
        // A value may hold quotes itself. An option's runs to the last quote that could close it,
        // and any other to the first that ends a word.
        let span = after.rfind(" (Namespace: ").map_or(after, |end| &after[..end]);
        let ends_word = |at: &usize| !span[at + 1..].starts_with(char::is_alphanumeric);
        let end = if is_name {
            after.find(quote)
        } else if before.ends_with("option value: ") {
            span.rfind(quote)
        } else {
            span.match_indices(quote).map(|(at, _)| at).find(ends_word)
        };
        let end = end.unwrap_or(span.len());
        out.push_str(if is_name { &after[..end] } else { HIDDEN });
        out.push_str(quote);
        rest = after[end..].strip_prefix(quote).unwrap_or(&after[end..]);
    }
    out + rest
}

/// Escapes whatever could move a terminal's cursor, break a line or reorder text.
pub fn printable(text: &str) -> String {
    let mut out = String::with_capacity(text.len());
    for c in text.chars() {
        let is_risky =
            c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if is_risky { out.extend(c.escape_default()) } else { out.push(c) }
    }
    out
}

pub fn shorten(text: &str, most: usize) -> String {
    let fits = text.chars().count() <= most;
    if fits { text.into() } else { text.chars().take(most - 3).chain("...".chars()).collect() }
}

/// Joins names for a sentence, leaving out the tail of a long list.
pub fn list<T: ToString>(items: impl IntoIterator<Item = T>) -> String {
    let items: Vec<_> = items.into_iter().map(|item| item.to_string()).collect();
    match items.split_at_checked(12) {
        Some((head, tail @ [_, ..])) => format!("{} and {} more", head.join(", "), tail.len()),
        _ => items.join(", "),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn scrub(text: &str, known: &[&str]) -> String {
        let values: Vec<_> = known.iter().map(|value| Value::new(*value)).collect();
        Message::new(text).scrubbed(&[], &values)
    }

    #[test]
    fn a_quoted_value_is_hidden_and_the_option_is_named() {
        let text = "Invalid option value: 'it's 'x' y' (Namespace: 'aws:a', OptionName: 'B'): No.";
        let expected = "Invalid option value: '***' (Namespace: 'aws:a', OptionName: 'B'): No.";
        assert_eq!(scrub(text, &[]), expected);
    }

    #[test]
    fn a_known_value_is_hidden_without_quotes() {
        assert_eq!(scrub("group sg-123 is unknown", &["sg-9, sg-123"]), "group *** is unknown");
    }

    #[test]
    fn a_value_that_is_part_of_an_options_name_leaves_the_name_whole() {
        let text = "(Namespace: 'aws:application', OptionName: 'Timeout'): not Time";
        let expected = "(Namespace: 'aws:application', OptionName: 'Timeout'): not ***";
        assert_eq!(scrub(text, &["Time", "application", "Name"]), expected);
    }

    #[test]
    fn no_part_of_a_value_is_left_over() {
        assert_eq!(scrub("bad abcdefgh.", &["abcdef", "efgh"]), "bad ***.");
        assert_eq!(scrub("bad keyOutput:rest", &["keyOutput:rest"]), "bad ***");
        assert_eq!(scrub("bad second", &["first\nsecond"]), "bad ***");
    }

    #[test]
    fn identifiers_and_plain_names_stay() {
        for text in [
            "Unsuccessful command execution on instance id(s) 'i-0123456789abcdef0, i-0abcdef01'.",
            "Stack named 'awseb-e-abc-stack' aborted operation. Current state: 'CREATE_FAILED'",
            "Incorrect application version \"v1\" (deployment 3). Expected version \"v2\".",
            "Instance deployment: 'npm' failed to install what is in 'package.json'. See 'eb-engine.log'.",
            "The environment 'shop-prod' of shop-prod is ill.",
        ] {
            assert_eq!(Message::new(text).scrubbed(&["shop-prod"], [&Value::new("shop")]), text);
        }
        assert_eq!(scrub("bad 'i-0123456789abcdef0'", &["i-0123456789abcdef0"]), "bad '***'");
    }

    #[test]
    fn what_stands_between_two_quoted_values_stays() {
        assert_eq!(
            scrub("'it's one' failed for lack of 'two'.", &[]),
            "'***' failed for lack of '***'."
        );
    }

    #[test]
    fn an_apostrophe_opens_no_quote() {
        let text = "Updating environment shop's configuration settings.";
        assert_eq!(scrub(text, &[]), text);
    }

    #[test]
    fn command_output_and_an_unclosed_quote_are_dropped() {
        assert_eq!(scrub("Return code: 1 Output: TOKEN=abc", &[]), "Return code: 1");
        assert_eq!(scrub("bad value 'abc", &[]), "bad value '***'");
    }

    #[test]
    fn terminal_controls_become_text() {
        assert_eq!(printable("a\u{1b}[2J\nb\u{202e}"), "a\\u{1b}[2J\\nb\\u{202e}");
    }
}
