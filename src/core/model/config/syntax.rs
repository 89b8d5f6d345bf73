//! Says what to do about a file that is not YAML, without quoting it.

use granit_parser::{ErrorKind, ScanError};

use super::Mistake;

pub(super) const TOO_DEEP: &str = "the file is nested more than 32 levels deep: flatten it";
pub(super) const COMMENT: &str =
    "a comment starts with `#`, also in JSON: change it, or quote the text";

/// Whether YAML has folded a JavaScript comment into this text. `/*` alone is a path pattern.
pub(super) fn holds_comment(plain: &str) -> bool {
    let opens = |word: &str| word.starts_with("//") || word.starts_with("/*");
    plain.contains(' ') && plain.split_whitespace().any(opens)
}

pub(super) fn explain(error: &ScanError, source: &str) -> Mistake {
    use ErrorKind::*;
    let line = error.marker().line();
    // The parser often notices a line late, and a stray first line later still.
    let mut suspects = (1..=line).zip(source.lines()).filter(|(n, _)| *n == 1 || n + 1 >= line);
    if let Some((line, cause)) = suspects.find_map(|(n, text)| Some((n, pasted(text)?))) {
        return Mistake::at(line, cause);
    }
    let cause = match error.kind() {
        RecursionLimitExceeded => TOO_DEEP,
        UnexpectedCharacter { character, .. } if character.is_control() => {
            "the file holds a control character: remove it"
        }
        // The parser's own message repeats the character.
        UnexpectedCharacter { .. } => "not valid YAML: quote a value that starts with punctuation",
        UnknownAnchor | MissingAnchorOrAliasName => {
            "an alias has no anchor above it: quote a value that starts with `*` or `&`"
        }
        TabNotAllowed
        | TabInBlockIndentation
        | TabInIndentation
        | TabInPlainScalar
        | TabAtBlockScalarStart => "YAML does not allow a tab here: use spaces",
        UnknownQuotedScalarEscape | InvalidQuotedScalarHexEscape => {
            "a backslash in double quotes starts an escape: double it, or use single quotes"
        }
        SimpleKeyExpected | InvalidSimpleKey => {
            "not valid YAML: write `key: value`, with a space after the colon"
        }
        MappingValueNotAllowed | InvalidColonPlacement => {
            "not valid YAML: check that this line and the one above are `key: value` \
             and rightly indented, and quote a value that holds `: `"
        }
        other => &format!("not valid YAML ({other}): check the indentation, quotes and brackets"),
    };
    Mistake::at(line, cause)
}

/// What comes along with text that is copied from elsewhere.
fn pasted(line: &str) -> Option<&'static str> {
    let line = line.trim_start_matches([' ', '\t']);
    if line.starts_with("```") {
        Some("this line is a Markdown fence: remove it")
    } else if line.starts_with("//") || line.starts_with("/*") {
        Some(COMMENT)
    } else if line.starts_with('\u{a0}') || line.contains(":\u{a0}") {
        Some("this line holds a no-break space: type an ordinary one")
    } else {
        None
    }
}
