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

    /// The message without `values`, without anything in quotes but the names of options and
    /// permissions, and without the output of commands that ran on an instance.
    pub fn scrubbed<'a>(&self, values: impl IntoIterator<Item = &'a Value>) -> String {
        let text = self.0.expose();
        let secrets = values
            .into_iter()
            .flat_map(|value| [value.expose()].into_iter().chain(value.expose().split([',', '\n'])))
            .map(str::trim)
            // Hiding every "1" or "true" would garble the message and protect nothing.
            .filter(|secret| secret.len() > 3 && !matches!(*secret, "true" | "false"));
        // Marked in place, since replacing one value could break up another that overlaps it.
        let (names, mut secret) = (option_names(text), vec![false; text.len()]);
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
        shorten(&printable(hide_quoted(&out).trim()), 500)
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

fn hide_quoted(mut rest: &str) -> String {
    const NAMES: [&str; 5] =
        ["Namespace: ", "OptionName: ", "perform the ", "Parameter ", "named "];
    let mut out = String::new();
    while let Some(at) = rest.find(['\'', '"']) {
        let (before, quote, after) = (&rest[..at], &rest[at..=at], &rest[at + 1..]);
        out.push_str(before);
        out.push_str(quote);
        rest = after;
        if before.ends_with(char::is_alphanumeric) {
            continue;
        }
        let is_name = NAMES.iter().any(|name| before.ends_with(name));
        // A value may hold quotes itself, so it runs to the last quote that could close it.
        let span = after.rfind(" (Namespace: ").map_or(after, |end| &after[..end]);
        let end = if is_name { after.find(quote) } else { span.rfind(quote) };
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
        Message::new(text).scrubbed(&values)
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
